//! Tells whether a device link holds the very code of an object, which may have been compiled again since.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader};
use rustc_hash::{FxHashMap, FxHashSet};

/// A relocation rewrites at most one instruction, or one of Maxwell's with its neighbour.
const INSTRUCTION_BYTES: usize = 16;

/// The functions of a cubin that has a section for each, by their symbols.
pub struct LinkedCode<'a> {
    functions: FxHashMap<&'a [u8], Vec<Code<'a>>>,
    /// The symbols whose addresses stand in its data.
    in_data: Vec<&'a [u8]>,
}

#[derive(Default)]
struct Code<'a> {
    bytes: &'a [u8],
    /// The symbols that each instruction with a relocation refers to, by its index.
    relocations: FxHashMap<usize, Vec<&'a [u8]>>,
}

impl<'a> LinkedCode<'a> {
    /// Reads a cubin, before or after the link.
    pub fn read(cubin: &'a [u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(cubin).ok()?.sections(LE, cubin).ok()?;
        let symbols = sections.symbols(LE, cubin, object::elf::SHT_SYMTAB).ok()?;
        let (mut code, mut in_data) = (FxHashMap::default(), Vec::new());
        for (index, section) in sections.enumerate() {
            if let Some(name) = sections.section_name(LE, section).ok()?.strip_prefix(b".text.") {
                code.insert(index, (name, Code { bytes: section.data(LE, cubin).ok()?, ..Code::default() }));
            }
        }
        for section in sections.iter() {
            let plain = section.rel(LE, cubin).ok()?.into_iter().flat_map(|(all, _)| all);
            let with_addend = section.rela(LE, cubin).ok()?.into_iter().flat_map(|(all, _)| all);
            let plain = plain.map(|entry| (entry.r_offset.get(LE), entry.r_sym(LE)));
            let with_addend = with_addend.map(|entry| (entry.r_offset.get(LE), entry.r_sym(LE, false)));
            for (offset, symbol) in plain.chain(with_addend) {
                let symbol = symbols.symbols().get(symbol as usize)?;
                let function = (symbol.st_type() == STT_FUNC).then(|| symbols.symbol_name(LE, symbol).ok()).flatten();
                let target = section.info_link(LE);
                if let Some((_, code)) = code.get_mut(&target) {
                    code.relocations.entry(offset as usize / INSTRUCTION_BYTES).or_default().extend(function);
                } else {
                    let name = sections.section_name(LE, sections.section(target).ok()?).ok()?;
                    in_data.extend(
                        function.filter(|_| name.starts_with(b".nv.global") || name.starts_with(b".nv.constant")),
                    );
                }
            }
        }
        let mut functions: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (name, code) in code.into_values() {
            functions.entry(name).or_default().push(code);
        }
        Some(Self { functions, in_data })
    }

    /// Whether it has code for this symbol.
    pub fn defines(&self, symbol: &[u8]) -> bool {
        self.functions.contains_key(symbol)
    }

    /// Its functions.
    pub fn symbols(&self) -> impl Iterator<Item = &'a [u8]> {
        self.functions.keys().copied()
    }

    /// Whether this link is what nvlink makes of `object`: it has each function as it is, or dropped it as unused.
    pub fn is_made_from(&self, object: &LinkedCode) -> bool {
        let mut used: FxHashSet<&[u8]> = object.in_data.iter().copied().collect();
        for (symbol, versions) in &object.functions {
            let Some(linked) = self.functions.get(symbol) else { continue };
            for code in versions {
                if !linked.iter().any(|linked| linked.is_made_from(code)) {
                    return false;
                }
                used.extend(code.relocations.values().flatten());
            }
        }
        used.iter().all(|symbol| self.defines(symbol) || !object.defines(symbol))
    }
}

impl Code<'_> {
    fn is_made_from(&self, original: &Code) -> bool {
        let mut instructions =
            self.bytes.chunks(INSTRUCTION_BYTES).zip(original.bytes.chunks(INSTRUCTION_BYTES)).enumerate();
        self.bytes.len() == original.bytes.len()
            && instructions.all(|(index, (linked, compiled))| match original.relocations.get(&index) {
                // The link leaves the addresses of functions to the driver, so it still names them.
                Some(functions) => {
                    self.relocations.get(&index).into_iter().flatten().all(|kept| functions.contains(kept))
                }
                None => linked == compiled,
            })
    }
}
