//! Which code of a `-G` build was inlined. Its line table does not say, and its `.debug_info` does.

use std::ops::Range;

use custack_model::Linkage;
use gimli::{AttributeValue, EndianSlice, LittleEndian, UnitOffset};
use rustc_hash::{FxHashMap, FxHashSet};

use super::address;
use super::elf::{Elf, Symbol};

pub type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The code of each function, with that of the calls which were inlined into it.
pub struct InlinedRanges {
    /// By address.
    functions: Vec<Subprogram>,
}

#[derive(PartialEq)]
struct Subprogram {
    code: Range<u64>,
    /// Each with the symbol of the inlined function, outermost first.
    inlined: Vec<(Range<u64>, String)>,
    /// Whether every inlined call has a range and a name, and the code is what was described.
    is_complete: bool,
}

impl InlinedRanges {
    /// `None` without debug information, or with any that is damaged.
    pub fn read(elf: &Elf) -> Option<Self> {
        let info = relocated(elf, ".debug_info")?;
        let dwarf = load(elf, &info)?;
        let mut functions: Vec<Subprogram> = Vec::new();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().ok()? {
            let unit = dwarf.unit(header).ok()?;
            let mut entries = unit.entries();
            // Other compilers describe optimised code too, where a call may stand for those of several functions.
            let producer = entries.next_dfs().ok()??.attr_value(gimli::DW_AT_producer);
            if !producer.and_then(|it| dwarf.attr_string(&unit, it).ok()).is_some_and(|it| it.starts_with(b"lgenfe")) {
                continue;
            }
            // The depth of each function that the entry lies in, and its index if it has code.
            let mut around: Vec<(isize, Option<usize>)> = Vec::new();
            while let Some(entry) = entries.next_dfs().ok()? {
                let code = || dwarf.die_ranges(&unit, entry).ok()?.next().ok()?.map(|range| range.begin..range.end);
                around.truncate(around.partition_point(|&(depth, _)| depth < entry.depth()));
                match (entry.tag(), around.last()) {
                    (gimli::DW_TAG_subprogram, _) => {
                        let function = code().map(|code| Subprogram { code, inlined: Vec::new(), is_complete: true });
                        around.push((entry.depth(), function.is_some().then_some(functions.len())));
                        functions.extend(function);
                    }
                    (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(index)))) => {
                        let is_one_range = entry.attr_value(gimli::DW_AT_ranges).is_none();
                        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
                        let call = code().zip(origin.and_then(|origin| name(&dwarf, &unit, reference(&unit, origin)?)));
                        functions[index].is_complete &= is_one_range && call.is_some();
                        functions[index].inlined.extend(call);
                    }
                    _ => {}
                }
            }
        }
        functions.sort_by_key(|function| function.code.start);
        // The description of a weak function that was replaced is given the address of its replacement.
        for alike in functions.chunk_by_mut(|one, next| one.code.start == next.code.start) {
            let do_agree = alike.iter().all(|function| *function == alike[0]);
            alike.iter_mut().for_each(|function| function.is_complete &= do_agree);
        }
        distrust_weak_functions(elf, &mut functions);
        Some(Self { functions })
    }

    fn function_at(&self, address: u64) -> Option<&Subprogram> {
        let function = self.functions[..self.functions.partition_point(|it| it.code.start <= address)].last();
        function.filter(|it| it.is_complete && it.code.contains(&address))
    }

    /// The code of the function that has this address.
    pub fn code_around(&self, address: u64) -> Option<&Range<u64>> {
        Some(&self.function_at(address)?.code)
    }

    /// As [`SourceMap::proved_inlining`](custack_model::SourceMap::proved_inlining).
    pub fn functions_at(&self, address: u64) -> Option<Vec<String>> {
        let around = self.function_at(address)?.inlined.iter().rev().filter(|(code, _)| code.contains(&address));
        Some(around.map(|it| it.1.clone()).collect())
    }
}

/// nvlink keeps the description of a weak function even where it takes the code from an optimised object. Such an object
/// shows by a kernel or a global function that is not described, or by a function that is described with another size.
fn distrust_weak_functions(elf: &Elf, functions: &mut [Subprogram]) {
    let symbols = || elf.symbols().filter(|symbol| symbol.is_function() && symbol.section != 0);
    let code = |symbol: Symbol| {
        let start = address(symbol.section, symbol.value as u32);
        start..start.saturating_add(symbol.size)
    };
    let ends: FxHashMap<_, _> = functions.iter().map(|function| (function.code.start, function.code.end)).collect();
    let is_foreign = |symbol: Symbol| match ends.get(&code(symbol).start) {
        Some(&end) => end != code(symbol).end,
        // Thunks and the routines that ptxas adds are never described.
        None => symbol.is_kernel() || symbol.linkage() == Linkage::Global,
    };
    if symbols().any(is_foreign) {
        let weak: FxHashSet<_> =
            symbols().filter(|it| it.linkage() == Linkage::Weak).map(|it| code(it).start).collect();
        functions.iter_mut().for_each(|function| function.is_complete &= !weak.contains(&function.code.start));
    }
}

/// The debug information, with this `.debug_info`.
pub fn load<'a>(elf: &Elf<'a>, info: &'a [u8]) -> Option<gimli::Dwarf<Slice<'a>>> {
    let section = |id: gimli::SectionId| {
        let bytes = if id == gimli::SectionId::DebugInfo { info } else { elf.named(id.name()).unwrap_or_default() };
        Ok::<_, ()>(Slice::new(bytes, LittleEndian))
    };
    gimli::Dwarf::load(section).ok()
}

/// The entry that an attribute refers to, if that is in the same unit.
pub fn reference(unit: &gimli::Unit<Slice>, attribute: AttributeValue<Slice>) -> Option<UnitOffset> {
    match attribute {
        AttributeValue::UnitRef(offset) => Some(offset),
        AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&unit.header),
        _ => None,
    }
}

/// The symbol of an entry, or else its name.
pub fn name(dwarf: &gimli::Dwarf<Slice>, unit: &gimli::Unit<Slice>, offset: UnitOffset) -> Option<String> {
    let entry = unit.entry(offset).ok()?;
    let names = [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name, gimli::DW_AT_name];
    let name = names.into_iter().find_map(|name| entry.attr_value(name))?;
    Some(dwarf.attr_string(unit, name).ok()?.to_string_lossy().into_owned())
}

/// A section of debug information with each code address made whole: its section and its offset.
pub fn relocated(elf: &Elf, name: &str) -> Option<Vec<u8>> {
    let section = elf.section_named(name)?;
    let mut bytes = elf.data(section).ok()?.to_vec();
    for relocation in elf.relocations(section.index) {
        let symbol = elf.symbol(relocation.symbol)?;
        if symbol.is_function() || elf.section(symbol.section).is_some_and(|section| section.is_code()) {
            let field = bytes.get_mut(usize::try_from(relocation.offset).ok()?..)?.first_chunk_mut()?;
            // Beside an addend, the field holds an offset from before the code was scheduled.
            let addend = if relocation.addend == 0 { i64::from_le_bytes(*field) } else { relocation.addend };
            let offset = symbol.value.wrapping_add_signed(addend);
            *field = address(symbol.section, offset as u32).to_le_bytes();
        }
    }
    Some(bytes)
}
