//! Turns the destinations that the instructions give into calls of the model.

use custack_model::{Callee, FunctionId, IndirectCall, PointerSource, Scope};

use super::data::USER_BANK;
use super::prototypes::Prototypes;
use super::section::{CodeSection, Extent};
use crate::sass::{AbstractValue, Destination, Place};
use crate::vtable::is_vtable;

/// Resolves the calls of one function.
pub struct Resolver<'r, 'a> {
    pub section: &'r CodeSection<'r, 'a>,
    pub caller: &'r Extent,
    /// The function of each symbol.
    pub ids: &'r [Option<FunctionId>],
}

impl<'a> Resolver<'_, 'a> {
    pub fn callee(&self, destination: Destination) -> Callee<'a> {
        let direct = match destination {
            Destination::Offset(offset) => self.section.function_around(offset).map(|function| function.id),
            Destination::Symbol(symbol) => self.function_of(symbol),
            Destination::Pointer { relative, origins } => return self.through_pointer(relative, origins.as_deref()),
        };
        direct.map_or(Callee::Unresolved, Callee::Direct)
    }

    fn function_of(&self, symbol: usize) -> Option<FunctionId> {
        *self.ids.get(symbol)?
    }

    fn through_pointer(&self, relative: bool, origins: Option<&[AbstractValue]>) -> Callee<'a> {
        let mut sources: Vec<_> =
            origins.into_iter().flatten().flat_map(|&from| self.sources(from, relative)).collect();
        sources.sort();
        sources.dedup();
        if sources.is_empty() || sources.contains(&PointerSource::Unknown) {
            sources = vec![PointerSource::Unknown];
        }
        let scope = if relative { Scope::Kernel(self.section.functions[0].id) } else { Scope::Module };
        let Prototypes { of_calls, .. } = self.section.cubin.prototypes();
        let prototypes = of_calls.get(&self.caller.symbol).and_then(|all| all.iter().cloned().collect());
        Callee::Indirect(Box::new(IndirectCall { scope, prototypes: prototypes.unwrap_or_default(), sources }))
    }

    fn sources(&self, origin: AbstractValue, relative: bool) -> Vec<PointerSource<'a>> {
        let function = |id: Option<FunctionId>| id.map_or(PointerSource::Unknown, PointerSource::Function);
        vec![match origin {
            // The null pointer, before and after the look-up in a function table
            AbstractValue::Number(0 | 1) => return Vec::new(),
            AbstractValue::Number(offset) if relative => function(self.section.clone_at(offset).map(|clone| clone.id)),
            AbstractValue::Address(symbol, Some(0)) if !relative => function(self.function_of(symbol)),
            AbstractValue::Loaded(Place::Slot(slot), 0) => PointerSource::Slot(slot.into()),
            AbstractValue::Loaded(Place::Symbol(symbol, offset), 0) => match self.section.cubin.symbol_name(symbol) {
                name if is_vtable(&name) => function(offset.and_then(|offset| self.vtable_entry(symbol, offset))),
                name => PointerSource::Variable(name, offset.and_then(|offset| offset.try_into().ok())),
            },
            AbstractValue::Loaded(Place::Bank(USER_BANK), 0) => return self.constant_variables(),
            _ => PointerSource::Unknown,
        }]
    }

    /// A vtable is never written, so the function at a known offset in one is a constant.
    fn vtable_entry(&self, symbol: usize, offset: i32) -> Option<FunctionId> {
        let cubin = self.section.cubin;
        let symbol = cubin.elf.symbol(symbol)?;
        let region = cubin.data().region_of(symbol)?;
        let at = symbol.value.checked_add(u64::try_from(offset).ok().filter(|&offset| offset < symbol.size)?)?;
        match region.relocation_at(at) {
            Some(relocation) => self.function_of(relocation.symbol),
            None => Some(self.section.pointee(region.word_at(at)?)?.id),
        }
    }

    /// An indexed load from the bank of `__constant__` variables does not say which of them it reads.
    fn constant_variables(&self) -> Vec<PointerSource<'a>> {
        /// With more, the list says nothing that is worth its cost.
        const MAX_VARIABLES: usize = 32;
        let cubin = self.section.cubin;
        let variables = cubin.data().bank(USER_BANK, self.section.index).map_or(&[][..], |bank| &bank.variables);
        let is_listed = (1..=MAX_VARIABLES).contains(&variables.len()) && !cubin.elf.is_relocatable();
        if !is_listed || variables.iter().any(|variable| is_vtable(&variable.name)) {
            return vec![PointerSource::Unknown];
        }
        let large_enough = variables.iter().filter(|variable| variable.symbol.size >= 8);
        large_enough.map(|variable| PointerSource::Variable(variable.name.clone(), None)).collect()
    }
}
