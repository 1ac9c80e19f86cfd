//! One code section, with what the rest of the cubin says about it.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use custack_model::{FunctionId, names};
use rustc_hash::FxHashMap;

use super::clobbers::{self, Walk};
use super::data::{KERNEL_BANK, USER_BANK};
use super::elf::Relocation;
use super::{Cubin, attributes};
use crate::sass::{AbstractValue, Code, Place, Registers, SectionContext, Target};

/// The entry that stands for the null pointer at the start of a kernel's function table.
const NULL_ENTRY: u32 = 1;
pub const TABLE_ENTRY_BYTES: u32 = 8;

/// A function's code.
#[derive(Clone)]
pub struct Extent {
    pub id: FunctionId,
    pub symbol: usize,
    pub range: Range<u32>,
}

impl Extent {
    /// Adds the next function of a section, and ends the previous one where it starts. If that one starts there too,
    /// this is another name for it, and its id is returned instead.
    pub fn append(functions: &mut Vec<Self>, next: Self) -> Option<FunctionId> {
        match functions.last_mut() {
            Some(original) if original.range.start == next.range.start => return Some(original.id),
            Some(previous) => previous.range.end = next.range.start,
            None => {}
        }
        functions.push(next);
        None
    }
}

/// Everything but the code is read on first use, since few sections need any of it.
pub struct CodeSection<'c, 'a> {
    pub cubin: &'c Cubin<'a>,
    pub index: usize,
    pub code: Code<'a>,
    /// In address order, and without gaps.
    pub functions: Vec<Extent>,
    relocations: OnceCell<Vec<Relocation>>,
    driver_calls: OnceCell<Vec<u32>>,
    jump_tables: OnceCell<FxHashMap<u32, Vec<u32>>>,
    function_table: OnceCell<Option<u32>>,
    changed_by_calls: RefCell<FxHashMap<u32, Option<Registers>>>,
}

impl<'c, 'a> CodeSection<'c, 'a> {
    pub fn new(cubin: &'c Cubin<'a>, index: usize, code: Code<'a>, functions: Vec<Extent>) -> Self {
        let (relocations, driver_calls, jump_tables, function_table, changed_by_calls) = Default::default();
        Self { cubin, index, code, functions, relocations, driver_calls, jump_tables, function_table, changed_by_calls }
    }

    pub fn relocations(&self) -> &[Relocation] {
        self.relocations.get_or_init(|| self.cubin.elf.relocations(self.index))
    }

    pub fn function_around(&self, offset: u32) -> Option<&Extent> {
        let candidate = self.functions.get(self.functions.partition_point(|function| function.range.end <= offset))?;
        candidate.range.contains(&offset).then_some(candidate)
    }

    /// The function, other than the section's first, that starts at `offset`.
    pub fn clone_at(&self, offset: u32) -> Option<&Extent> {
        let starts_there = |function: &&Extent| self.code.landing(function.range.start) == self.code.landing(offset);
        self.function_around(offset).filter(starts_there).filter(|function| function.range.start > 0)
    }

    /// With several kernels in a whole-program module, a function pointer is an offset into a table of code offsets in
    /// the kernel's own constant bank. This is where that table starts.
    pub fn function_table(&self) -> Option<u32> {
        *self.function_table.get_or_init(|| {
            let bank = self.cubin.data().bank(KERNEL_BANK, self.index)?;
            let entry = |offset: u32| bank.word_at(offset.into());
            let offsets = (0..u32::try_from(bank.bytes.len()).ok()?).step_by(4);
            offsets.filter(|&offset| entry(offset) == Some(NULL_ENTRY)).find(|&start| {
                let first = entry(start + TABLE_ENTRY_BYTES);
                entry(start + 4) == Some(0) && first.is_some_and(|first| self.clone_at(first).is_some())
            })
        })
    }

    /// Whether the call through a pointer at `offset` keeps to the standard convention, which `#pragma nv_abi` changes.
    pub fn is_standard_call(&self, offset: u32) -> bool {
        self.code.has_standard_return(offset) && !self.cubin.prototypes().moves_parameters
    }

    /// The function that a pointer with this value leads to, in whole-program code.
    pub fn pointee(&self, pointer: u32) -> Option<&Extent> {
        let Some(table) = self.function_table() else { return self.clone_at(pointer) };
        let bank = self.cubin.data().bank(KERNEL_BANK, self.index)?;
        self.clone_at(bank.word_at(u64::from(table) + u64::from(pointer))?)
    }
}

impl SectionContext for CodeSection<'_, '_> {
    fn relocation(&self, offset: u32) -> Option<(usize, i32)> {
        let relocations = self.relocations();
        let found = relocations[relocations.binary_search_by_key(&offset.into(), |found| found.offset).ok()?];
        Some((found.symbol, found.addend as i32))
    }

    fn jump_table(&self, offset: u32) -> &[u32] {
        let tables = self.jump_tables.get_or_init(|| attributes::jump_tables(self.cubin.elf.attributes(self.index)));
        tables.get(&offset).map_or(&[], Vec::as_slice)
    }

    fn is_driver_call(&self, offset: u32) -> bool {
        let calls = self.driver_calls.get_or_init(|| attributes::driver_calls(self.cubin.elf.attributes(self.index)));
        calls.binary_search(&offset).is_ok()
    }

    fn changed_by_call(&self, offset: u32, target: Target) -> Option<Registers> {
        let around = |label| self.function_around(label).map(|function| function.range.clone());
        *self.changed_by_calls.borrow_mut().entry(offset).or_insert_with(|| match (target, self.relocation(offset)) {
            (Target::Pointer { .. }, _) => self.is_standard_call(offset).then(Registers::of_convention),
            (_, Some((symbol, _))) if self.cubin.symbol_name(symbol).contains("__cuda_") => {
                Walk::new(self.cubin).of_symbol(self.code, symbol)
            }
            (_, Some(_)) => (!self.cubin.prototypes().moves_parameters).then(Registers::of_convention),
            (Target::Offset(label), None) => {
                let callee = clobbers::Place { code: self.code, section: self.index, range: around(label)? };
                Walk::new(self.cubin).of_range(callee, &around)
            }
            (Target::Relocated, None) => None,
        })
    }

    fn constant(&self, bank: u8, offset: u32) -> AbstractValue {
        let Some(region) = self.cubin.data().bank(bank, self.index) else {
            return AbstractValue::Loaded(Place::Bank(bank), 0);
        };
        let offset = u64::from(offset);
        let place = match (bank, region.relocation_at(offset), region.word_at(offset)) {
            (USER_BANK, ..) => match region.variable_at(offset) {
                Some(variable) => Place::Symbol(variable.symbol.index, Some((offset - variable.symbol.value) as i32)),
                None => Place::Bank(bank),
            },
            (_, Some(found), _) => return AbstractValue::Address(found.symbol, Some(found.addend as i32)),
            // Bank 0 is filled at each launch.
            (1.., None, Some(number)) => return AbstractValue::Number(number),
            _ => Place::Anywhere,
        };
        AbstractValue::Loaded(place, 0)
    }

    fn is_function_table(&self, bank: u8, offset: i32) -> bool {
        bank == KERNEL_BANK && self.function_table() == u32::try_from(offset).ok() && offset >= 0
    }

    fn is_constructor_or_destructor(&self, symbol: usize) -> bool {
        let is_function = self.cubin.elf.symbol(symbol).is_some_and(|symbol| symbol.is_function());
        is_function && names::is_constructor_or_destructor(&self.cubin.symbol_name(symbol))
    }
}
