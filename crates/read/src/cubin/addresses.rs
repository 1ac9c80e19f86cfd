//! Finds the functions whose address is taken, and the tables that hold those addresses.

use std::collections::BTreeMap;

use custack_model::{AddressTaken, Callee, Frame, FunctionId, Module, Scope, Table, TableEntry};
use memchr::memmem;
use rustc_hash::FxHashSet;

use super::Cubin;
use super::data::{KERNEL_BANK, Region, Variable};
use super::section::{CodeSection, Extent, TABLE_ENTRY_BYTES};
use crate::sass::Operation;
use crate::vtable::{Vtable, Word, is_vtable};

/// Records the addresses that relocations write: those of debug and relocatable code.
pub fn mark_relocated<'a>(
    cubin: &Cubin<'a>,
    sections: &[CodeSection<'_, 'a>],
    ids: &[Option<FunctionId>],
    module: &mut Module<'a>,
) {
    let mut takers = AddressTakenSet::new(Scope::Module);
    // With an addend it is a return address. A pointer that the program offsets is listed in the call graph, below.
    let function_at = |symbol: usize, addend| ids.get(symbol).copied().flatten().filter(|_| addend == 0);
    for region in &cubin.data().regions {
        for found in &region.relocations {
            let Some(function) = function_at(found.symbol, found.addend) else { continue };
            match region.variable_at(found.offset) {
                Some(variable) => takers.in_variable(function, region, variable, found.offset - variable.symbol.value),
                // This is how every call of printf gets its target.
                None if module[function].frame == Frame::Driver => {}
                None => takers.elsewhere(function),
            }
        }
    }
    for section in sections {
        for found in section.relocations() {
            let is_call = || matches!(section.code.instruction(found.offset as u32).operation, Operation::Call(_));
            if let Some(function) = function_at(found.symbol, found.addend).filter(|_| !is_call()) {
                takers.elsewhere(function);
            }
        }
    }
    let listed = || cubin.prototypes().of_targets.iter().filter_map(|(&at, found)| Some((function_at(at, 0)?, found)));
    for (function, _) in listed() {
        takers.only_in_vtables.entry(function).or_insert(false);
    }
    takers.record(cubin, module);
    for (function, prototype) in listed() {
        if let Some(taken) = &mut module.functions[function.index()].address_taken {
            taken.prototype.clone_from(prototype);
        }
    }
}

/// Records the addresses of a whole-program kernel's clones. They are bare numbers, with no relocations.
pub fn mark_clones<'a>(section: &CodeSection<'_, 'a>, module: &mut Module<'a>) {
    let data = section.cubin.data();
    let mut takers = AddressTakenSet::new(Scope::Kernel(section.functions[0].id));
    let pointers = clone_pointers(section, module);
    for &(function, pointer) in &pointers {
        for &(region, variable, offset) in data.occurrences(pointer) {
            let region = &data.regions[region];
            takers.in_variable(function, region, &region.variables[variable], offset);
        }
    }
    // A word that must be a function names a virtual one. C++ gives no way to take the address of those, so any other
    // number like it is a coincidence.
    takers.only_in_vtables = pointers.iter().map(|&(function, _)| (function, false)).collect();
    for PointerTable { region, variable, entries } in takers.tables.values() {
        if let Some(vtable) = vtable_of(section.cubin, region, variable) {
            let sure = entries.iter().filter(|(offset, _)| vtable.must_be_function(*offset));
            takers.only_in_vtables.extend(sure.map(|&(_, function)| (function, true)));
        }
    }
    takers.record(section.cubin, module);
}

/// Each clone that a pointer may lead to, with the value of that pointer.
///
/// A kernel with a function table can call no other clones than it lists. Without one, a pointer is the clone's offset,
/// which ptxas fills in after it has optimised the code. So it stands whole in an instruction or in the data.
fn clone_pointers(section: &CodeSection, module: &Module) -> Vec<(FunctionId, u32)> {
    let own_bank = section.cubin.data().bank(KERNEL_BANK, section.index).map_or(&[][..], |bank| bank.bytes);
    let calls = section.functions.iter().flat_map(|function| &module[function.id].calls);
    let called: FxHashSet<_> = calls.filter_map(|call| call.callee.direct()).collect();
    // A clone that nothing calls directly has no other reason to be there.
    let uncalled = section.functions[1..].iter().filter(|clone| !called.contains(&clone.id));

    if let Some(table) = section.function_table() {
        let pointers = (0..own_bank.len() as u32 - table).step_by(TABLE_ENTRY_BYTES as usize).skip(1);
        let listed = pointers.filter_map(|pointer| Some((section.pointee(pointer)?.id, pointer)));
        return listed.chain(uncalled.map(|clone| (clone.id, 0))).collect();
    }
    let whole = section.functions[0].range.start..section.functions[section.functions.len() - 1].range.end;
    let immediates: FxHashSet<_> = section.code.immediates(whole).collect();
    let is_mentioned = |clone: &&Extent| {
        [clone.range.start, section.code.landing(clone.range.start)].into_iter().any(|number| {
            let mut shared = section.cubin.data().regions.iter().filter(|region| !region.is_private);
            immediates.contains(&number)
                || memmem::find(own_bank, &number.to_le_bytes()).is_some()
                || shared.any(|region| memmem::find(region.bytes, &u64::from(number).to_le_bytes()).is_some())
        })
    };
    let mentioned = section.functions[1..].iter().filter(|clone| called.contains(&clone.id)).filter(is_mentioned);
    uncalled.chain(mentioned).map(|clone| (clone.id, clone.range.start)).collect()
}

fn vtable_of(cubin: &Cubin, region: &Region, variable: &Variable) -> Option<Vtable> {
    let word = |(bytes, offset): (&[u8; 8], u64)| match region.relocation_at(offset) {
        Some(found) if cubin.elf.symbol(found.symbol).is_some_and(|symbol| symbol.is_function()) => Word::Function,
        Some(_) => Word::Data,
        None => Word::Number(i64::from_le_bytes(*bytes)),
    };
    is_vtable(&variable.name).then(|| {
        let offsets = (0..).step_by(8).map(|offset| variable.symbol.value.wrapping_add(offset));
        let words: Vec<_> = variable.bytes.as_chunks().0.iter().zip(offsets).map(word).collect();
        Vtable::new(&variable.name, &words)
    })
}

/// The functions in one variable, each with its offset.
struct PointerTable<'d, 'a> {
    region: &'d Region<'a>,
    variable: &'d Variable<'a>,
    entries: Vec<(u64, FunctionId)>,
}

/// Who takes whose address, within one scope.
struct AddressTakenSet<'d, 'a> {
    scope: Scope,
    /// Has every function whose address is taken.
    only_in_vtables: BTreeMap<FunctionId, bool>,
    /// By the variable's symbol.
    tables: BTreeMap<usize, PointerTable<'d, 'a>>,
}

impl<'d, 'a> AddressTakenSet<'d, 'a> {
    fn new(scope: Scope) -> Self {
        Self { scope, only_in_vtables: BTreeMap::new(), tables: BTreeMap::new() }
    }

    fn elsewhere(&mut self, function: FunctionId) {
        self.only_in_vtables.insert(function, false);
    }

    fn in_variable(&mut self, function: FunctionId, region: &'d Region<'a>, variable: &'d Variable<'a>, offset: u64) {
        *self.only_in_vtables.entry(function).or_insert(true) &= is_vtable(&variable.name);
        let table =
            self.tables.entry(variable.symbol.index).or_insert(PointerTable { region, variable, entries: vec![] });
        table.entries.push((offset, function));
    }

    fn record(mut self, cubin: &Cubin, module: &mut Module<'a>) {
        for PointerTable { region, variable, entries: found } in self.tables.into_values() {
            let vtable = vtable_of(cubin, region, variable);
            let offsets: FxHashSet<_> = found.iter().map(|&(offset, _)| offset).collect();
            let is_full = offsets.len() as u64 >= variable.symbol.size.div_ceil(8);
            let mut entries = Vec::new();
            // A kernel's address serves to launch it, which starts a stack of its own.
            for (offset, function) in found.into_iter().filter(|&(_, function)| !module[function].is_kernel) {
                let before = entries.len();
                let slots = vtable.iter().flat_map(|vtable| vtable.slots(offset));
                entries.extend(slots.map(|slot| TableEntry { function, offset: Some(offset), slot: Some(slot) }));
                if vtable.is_none() {
                    let offset = variable.has_every_occurrence().then_some(offset);
                    entries.push(TableEntry { function, offset, slot: None });
                } else if entries.len() == before && self.scope == Scope::Module {
                    // The layout is not one that we know, so any slot may hold it.
                    self.only_in_vtables.insert(function, false);
                }
            }
            module.tables.push(Table { symbol: variable.name.clone(), scope: self.scope, entries, is_full });
        }
        for (function, only_in_vtables) in self.only_in_vtables {
            let function = &mut module.functions[function.index()];
            if !function.is_kernel && function.address_taken.is_none() {
                function.address_taken = Some(AddressTaken { scope: self.scope, prototype: None, only_in_vtables });
            }
        }
    }
}

/// Whether the section's code calls through a pointer that is an offset in it.
pub fn calls_clones(section: &CodeSection, module: &Module) -> bool {
    let mut calls = section.functions.iter().flat_map(|function| &module[function.id].calls);
    calls.any(|call| matches!(&call.callee, Callee::Indirect(pointer) if pointer.scope != Scope::Module))
}
