//! The module's variables and vtables, each of which becomes an object when code first takes its address.

use custack_model::body::{Global, Initial};
use custack_model::{DeclaredTypes, FunctionId, Module, Scope, TableEntry};
use rustc_hash::FxHashMap;

use super::atom::{Atom, ObjectId, Offset, Set};
use super::memory::{Kind, Memory};

pub struct Variables<'m> {
    globals: FxHashMap<&'m str, &'m Global>,
    types: &'m DeclaredTypes,
    objects: FxHashMap<&'m str, ObjectId>,
    /// The functions in each vtable, by its symbol and their scope.
    entries: FxHashMap<(&'m str, Scope), &'m [TableEntry]>,
    /// The vtables whose address reachable code or data holds. No object of any other class can exist.
    pub vtables: FxHashMap<ObjectId, &'m str>,
}

impl<'m> Variables<'m> {
    /// `None` if a name does not tell two variables apart.
    pub fn new(
        module: &'m Module,
        globals: &'m [Global],
        types: &'m DeclaredTypes,
        memory: &mut Memory,
    ) -> Option<Self> {
        let mut variables = Self {
            globals: globals.iter().map(|global| (&*global.symbol, global)).collect(),
            types,
            objects: FxHashMap::default(),
            entries: module.tables.iter().map(|it| ((&*it.symbol, it.scope), &it.entries[..])).collect(),
            vtables: FxHashMap::default(),
        };
        if variables.globals.len() < globals.len() {
            return None;
        }
        // The host can read these, whether or not the code names them.
        for global in globals.iter().filter(|global| global.host_can_write && !global.words.is_empty()) {
            variables.object(&global.symbol, memory)?;
        }
        Some(variables)
    }

    /// `None` for a symbol that is no variable.
    pub fn object(&mut self, symbol: &str, memory: &mut Memory) -> Option<ObjectId> {
        let mut uninitialised = Vec::new();
        let wanted = self.declare(symbol, memory, &mut uninitialised)?;
        while let Some((id, global)) = uninitialised.pop() {
            let is_listed = global.lists_numbers || self.is_constant_table(global);
            let rest = if is_listed { memory.sets.of(Atom::Number(0)) } else { Set::OUTSIDE };
            (0..2).for_each(|half| memory.write(id, None, half, rest));
            for (offset, initial) in &global.words {
                let atom = match *initial {
                    Initial::Number(number) => Atom::Number(number),
                    Initial::Function(function) => Atom::Function(function),
                    Initial::Address(ref symbol, addend) => {
                        Atom::object(self.declare(symbol, memory, &mut uninitialised)?, addend)
                    }
                };
                // A packed pointer is read byte by byte.
                let (value, is_aligned) = (memory.sets.of(atom), offset % 4 == 0);
                (0..2).for_each(|half| memory.write(id, is_aligned.then_some(*offset), half, value));
            }
        }
        Some(wanted)
    }

    /// Namesakes have no size. A table whose entries are not relocated holds them as numbers, which are not listed.
    fn is_constant_table(&self, global: &Global) -> bool {
        global.bytes > 0 && !global.words.is_empty() && self.types.is_constant_table.get(&global.symbol) == Some(&true)
    }

    /// The object that holds the addresses in a constant bank, if that has any.
    pub fn bank(&mut self, bank: u8, memory: &mut Memory) -> Option<Option<ObjectId>> {
        let symbol = Global::bank_symbol(bank);
        if self.globals.contains_key(&*symbol) { self.object(&symbol, memory).map(Some) } else { Some(None) }
    }

    fn declare(
        &mut self,
        symbol: &str,
        memory: &mut Memory,
        new: &mut Vec<(ObjectId, &'m Global)>,
    ) -> Option<ObjectId> {
        if let Some(&known) = self.objects.get(symbol) {
            return Some(known);
        }
        let global = *self.globals.get(symbol)?;
        let id = memory.add(match (global.is_vtable, global.host_can_write && !self.is_constant_table(global)) {
            (true, _) => Kind::Vtable,
            (_, true) => Kind::Open,
            (_, false) => Kind::Private,
        });
        memory.object(id).is_scalar = (1..=8).contains(&global.bytes);
        self.objects.insert(&global.symbol, id);
        if global.is_vtable {
            self.vtables.insert(id, &global.symbol);
        } else {
            new.push((id, global));
        }
        Some(id)
    }

    /// The functions of a vtable that a call in `scope` can reach.
    pub fn entries(&self, vtable: ObjectId, scope: Scope) -> &'m [TableEntry] {
        let of_scope = |scope| self.entries.get(&(self.vtables[&vtable], scope)).copied();
        of_scope(scope).or_else(|| of_scope(Scope::Module)).unwrap_or_default()
    }

    /// Those at an offset in it.
    pub fn methods(&self, vtable: ObjectId, at: Offset, scope: Scope) -> impl Iterator<Item = FunctionId> + use<'m> {
        let is_there = move |entry: &&TableEntry| at.zip(entry.offset).is_none_or(|(at, own)| own == at as u64);
        self.entries(vtable, scope).iter().filter(is_there).map(|entry| entry.function)
    }

    /// The functions that can be reached through something of a vtable's which the program keeps in memory. A pointer to
    /// its first slot is what every object keeps.
    pub fn exposed_by(&self, kept: Atom, memory: &Memory, scope: Scope) -> Vec<FunctionId> {
        if let Atom::Method(vtable, at) = kept {
            return self.methods(vtable, at, scope).collect();
        }
        let Some((vtable, at)) = memory.as_vtable(kept) else { return Vec::new() };
        let entries = self.entries(vtable, scope);
        let is_at =
            |offset: Option<u64>, less: i64| offset.zip(at).is_some_and(|(it, at)| it as i64 - less == at.into());
        let is_inside = at.is_none() || entries.iter().any(|entry| is_at(entry.offset, 0));
        let is_start = entries.iter().any(|entry| is_at(entry.offset, entry.slot.unwrap_or(0)));
        entries.iter().filter(|_| is_inside && !is_start).map(|entry| entry.function).collect()
    }
}
