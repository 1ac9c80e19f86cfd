//! A cubin's variables and constant banks.

use std::borrow::Cow;
use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::elf::{Elf, Relocation, Symbol};

/// The bank of `__constant__` variables, which the host can write.
pub const USER_BANK: u8 = 3;
/// The bank of each kernel's own constants.
pub const KERNEL_BANK: u8 = 2;

pub struct Variable<'a> {
    pub symbol: Symbol<'a>,
    pub name: Cow<'a, str>,
    /// Its initial value, before relocation. Empty where it starts as zeros.
    pub bytes: &'a [u8],
}

impl Variable<'_> {
    /// Whether [`Data::occurrences`] lists each place of a number in it. A large array may be full of small numbers.
    pub fn has_every_occurrence(&self) -> bool {
        self.bytes.len() <= 4096 || crate::vtable::is_vtable(&self.name)
    }
}

/// A section of data in the GPU's memory.
pub struct Region<'a> {
    pub bytes: &'a [u8],
    pub relocations: Vec<Relocation>,
    /// By offset.
    pub variables: Vec<Variable<'a>>,
    /// Whether it belongs to one kernel rather than to the module.
    pub is_private: bool,
    /// The constant bank that it is, if any.
    pub bank: Option<u8>,
}

impl<'a> Region<'a> {
    pub fn variable_at(&self, offset: u64) -> Option<&Variable<'a>> {
        Some(&self.variables[self.variable_index(offset)?])
    }

    pub fn variable_index(&self, offset: u64) -> Option<usize> {
        let index = self.variables.partition_point(|variable| variable.symbol.value <= offset).checked_sub(1)?;
        let symbol = self.variables[index].symbol;
        (offset - symbol.value < symbol.size).then_some(index)
    }

    pub fn relocation_at(&self, offset: u64) -> Option<Relocation> {
        self.relocations.binary_search_by_key(&offset, |found| found.offset).ok().map(|at| self.relocations[at])
    }

    pub fn word_at(&self, offset: u64) -> Option<u32> {
        self.bytes.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(u32::from_le_bytes)
    }
}

/// Where a number stands in the variables: the region, the variable's index in it, and the offset in the variable.
pub type Occurrence = (usize, usize, u64);

pub struct Data<'a> {
    pub regions: Vec<Region<'a>>,
    by_section: FxHashMap<usize, usize>,
    /// By bank, and by the code section that it belongs to or 0.
    banks: FxHashMap<(u8, usize), usize>,
    numbers: OnceCell<FxHashMap<u32, Vec<Occurrence>>>,
}

impl<'a> Data<'a> {
    pub fn read(elf: &Elf<'a>) -> Self {
        let mut data = Self {
            regions: Vec::new(),
            by_section: FxHashMap::default(),
            banks: FxHashMap::default(),
            numbers: OnceCell::new(),
        };
        for section in elf.sections().filter(|section| section.is_loaded() && !section.is_code()) {
            let name = elf.section_name(section);
            if let Some(bank) = bank_of(name) {
                data.banks.insert((bank, section.owner()), data.regions.len());
            } else if !name.starts_with(b".nv.global") {
                continue;
            }
            data.by_section.insert(section.index, data.regions.len());
            data.regions.push(Region {
                bytes: if name == b".nv.global" { &[] } else { elf.data(section).unwrap_or_default() },
                relocations: elf.relocations(section.index),
                variables: Vec::new(),
                is_private: section.owner() != 0,
                bank: bank_of(name),
            });
        }
        for symbol in elf.symbols().filter(|symbol| symbol.is_variable()) {
            if let Some(&index) = data.by_section.get(&symbol.section) {
                let region = &mut data.regions[index];
                let bytes = region.bytes.get(symbol.value as usize..).and_then(|rest| rest.get(..symbol.size as usize));
                region.variables.push(Variable { symbol, name: elf.name(symbol), bytes: bytes.unwrap_or_default() });
            }
        }
        for region in &mut data.regions {
            region.variables.sort_by_key(|variable| (variable.symbol.value, variable.symbol.size));
        }
        data
    }

    pub fn region_of(&self, symbol: Symbol) -> Option<&Region<'a>> {
        Some(&self.regions[*self.by_section.get(&symbol.section)?])
    }

    /// The constant bank that the code in `section` sees.
    pub fn bank(&self, bank: u8, section: usize) -> Option<&Region<'a>> {
        Some(&self.regions[*self.banks.get(&(bank, section)).or_else(|| self.banks.get(&(bank, 0)))?])
    }

    /// Where a variable is initialised with `number` as an aligned 64-bit word.
    pub fn occurrences(&self, number: u32) -> &[Occurrence] {
        self.numbers.get_or_init(|| self.index_numbers()).get(&number).map_or(&[], Vec::as_slice)
    }

    fn index_numbers(&self) -> FxHashMap<u32, Vec<Occurrence>> {
        let mut numbers: FxHashMap<u32, Vec<Occurrence>> = FxHashMap::default();
        for (region_index, region) in self.regions.iter().enumerate().filter(|(_, region)| !region.is_private) {
            // Variables don't overlap, unless the file is damaged; the work must stay linear even then.
            let mut covered = 0;
            for (index, variable) in region.variables.iter().enumerate() {
                if variable.symbol.value < covered {
                    continue;
                }
                covered = variable.symbol.value + variable.bytes.len() as u64;
                let lists_all = variable.has_every_occurrence();
                for (word, offset) in variable.bytes.as_chunks().0.iter().zip((0..).step_by(8)) {
                    let Ok(number @ 1..) = u32::try_from(u64::from_le_bytes(*word)) else { continue };
                    let found = numbers.entry(number).or_default();
                    if lists_all || found.last().is_none_or(|last| (last.0, last.1) != (region_index, index)) {
                        found.push((region_index, index, offset));
                    }
                }
            }
        }
        numbers
    }
}

/// The number in `.nv.constant3` or `.nv.constant2.KERNEL`.
pub fn bank_of(section_name: &[u8]) -> Option<u8> {
    let number = section_name.strip_prefix(b".nv.constant")?.split(|byte| matches!(byte, b'.' | 0)).next()?;
    str::from_utf8(number).ok()?.parse().ok()
}
