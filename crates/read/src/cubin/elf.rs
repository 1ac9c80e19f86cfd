//! The ELF container of a cubin: its sections, symbols and relocations.

use std::borrow::Cow;

use custack_model::{Arch, Linkage};
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian, SectionIndex, SymbolIndex};

use super::Error;

const LE: LittleEndian = LittleEndian;
const SHT_CUDA_INFO: u32 = 0x7000_0000;
/// The `st_other` bit of a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;
/// The OS ABI of CUDA 12 and earlier, up to sm_90.
const OLD_ABI: u8 = 0x33;

type Header = FileHeader64<LittleEndian>;

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub index: usize,
    header: &'a SectionHeader64<LittleEndian>,
}

impl Section<'_> {
    pub fn size(self) -> u64 {
        self.header.sh_size(LE)
    }

    /// The code section that this one belongs to, or 0.
    pub fn owner(self) -> usize {
        self.header.sh_info(LE) as usize
    }

    pub fn is_code(self) -> bool {
        self.header.sh_flags.get(LE).0 & elf::SHF_EXECINSTR.0 != 0
    }

    /// Whether it ends up in the GPU's memory.
    pub fn is_loaded(self) -> bool {
        self.header.sh_flags.get(LE).0 & elf::SHF_ALLOC.0 != 0
    }

    /// The barriers that this code uses, where older toolkits record them.
    pub fn barriers(self) -> u32 {
        (self.header.sh_flags.get(LE).0 >> 20 & 0x1f) as u32
    }

    /// The registers that this code uses, where older toolkits record them.
    pub fn registers(self) -> u32 {
        self.header.sh_info(LE) >> 24
    }

    fn kind(self) -> u32 {
        self.header.sh_type.get(LE).0
    }
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub index: usize,
    /// 0 where it is undefined.
    pub section: usize,
    pub value: u64,
    pub size: u64,
    entry: &'a elf::Sym64<LittleEndian>,
}

impl Symbol<'_> {
    pub fn is_function(self) -> bool {
        self.entry.st_type() == elf::STT_FUNC
    }

    pub fn is_kernel(self) -> bool {
        self.is_function() && self.entry.st_other.0 & STO_CUDA_ENTRY != 0
    }

    /// Relocatable cubins give their variables a type of NVIDIA's own.
    pub fn is_variable(self) -> bool {
        ![elf::STT_FUNC, elf::STT_SECTION, elf::STT_NOTYPE, elf::STT_FILE].contains(&self.entry.st_type())
    }

    pub fn linkage(self) -> Linkage {
        match self.entry.st_bind() {
            elf::STB_LOCAL => Linkage::Local,
            elf::STB_WEAK => Linkage::Weak,
            _ => Linkage::Global,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub symbol: usize,
    pub addend: i64,
    /// Which bits of the address go where.
    pub kind: u32,
}

/// The indices of the sections that describe another one. 0 stands for none.
#[derive(Clone, Copy, Default)]
struct Attachments {
    attributes: usize,
    relocations: [usize; 2],
}

pub struct Elf<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    section_names: &'a [u8],
    attachments: Vec<Attachments>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.get(4) == Some(&elf::ELFCLASS32.0) {
            return Err(Error::ThirtyTwoBit);
        }
        let header = Header::parse(bytes)?;
        header.endian()?;
        let sections = header.sections(LE, bytes)?;
        let symbols = sections.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        let names = header.shstrndx(LE, bytes).and_then(|index| sections.section(SectionIndex(index as usize)));
        let section_names = names.and_then(|names| names.data(LE, bytes)).unwrap_or_default();
        let mut file = Self { bytes, header, sections, symbols, section_names, attachments: Vec::new() };
        let mut attachments = vec![Attachments::default(); sections.len()];
        for section in file.sections() {
            // A description that can't be read must not pass for one that says nothing.
            let slot = match (section.kind(), attachments.get_mut(section.owner())) {
                (SHT_CUDA_INFO, Some(owner)) => &mut owner.attributes,
                (kind, Some(owner)) if kind == elf::SHT_REL.0 => &mut owner.relocations[0],
                (kind, Some(owner)) if kind == elf::SHT_RELA.0 => &mut owner.relocations[1],
                _ => continue,
            };
            section.header.data(LE, bytes)?;
            *slot = section.index;
        }
        file.attachments = attachments;
        Ok(file)
    }

    /// Fails unless the sections that are read lie apart, and the code is aligned.
    pub fn check_layout(&self) -> Result<(), Error> {
        // The second encoding that sm_100 brought shares its data with the first, and is never read.
        let is_read = |section: &Section| !self.section_name_onward(*section).starts_with(b".nv.merc");
        let stored = [elf::SHT_PROGBITS, elf::SHT_SYMTAB, elf::SHT_STRTAB, elf::SHT_REL, elf::SHT_RELA, elf::SHT_NOTE];
        let has_bytes = |section: &Section| {
            section.is_code() || section.kind() == SHT_CUDA_INFO || stored.iter().any(|kind| kind.0 == section.kind())
        };
        let sections = self.sections().filter(|section| section.size() > 0 && has_bytes(section) && is_read(section));
        let mut extents: Vec<_> = sections.map(|section| (section.header.sh_offset(LE), section.index)).collect();
        extents.sort_unstable();
        let mut end = 0;
        for (start, section) in extents.into_iter().filter_map(|(start, index)| Some((start, self.section(index)?))) {
            if start < end || (section.is_code() && !start.is_multiple_of(section.header.sh_addralign(LE).max(1))) {
                return Err(Error::Misplaced(section.index));
            }
            end = start.saturating_add(section.size());
        }
        // Every cubin has a symbol table, so without one the table of sections itself is misplaced.
        if self.symbols.is_empty() { Err(Error::NoSymbols) } else { Ok(()) }
    }

    /// Reads no more than the file header.
    pub fn is_relocatable_file(bytes: &[u8]) -> bool {
        Header::parse(bytes).is_ok_and(|header| header.e_type(LE) == elf::ET_REL)
    }

    pub fn is_relocatable(&self) -> bool {
        Self::is_relocatable_file(self.bytes)
    }

    fn has_old_abi(&self) -> bool {
        self.header.e_ident.os_abi.0 == OLD_ABI
    }

    pub fn arch(&self) -> Arch {
        let flags = self.header.e_flags.get(LE).0;
        if self.has_old_abi() {
            let sm = (flags & 0xff) as u16;
            return Arch { sm, suffix: (sm == 90 && flags & 0x800 != 0).then_some('a') };
        }
        // Only the assembler's command line, which is kept in a note, tells every suffix.
        let sm = (flags >> 8 & 0xff) as u16;
        let note = self.named(".note.nv.tkinfo").unwrap_or_default();
        let is_noted = |suffix| memchr::memmem::find(note, format!("-arch sm_{sm}{suffix}").as_bytes()).is_some();
        Arch { sm, suffix: ['a', 'f'].into_iter().find(|&suffix| is_noted(suffix)) }
    }

    /// The `sm` number of the PTX that it was assembled from.
    pub fn virtual_sm(&self) -> Option<u16> {
        if self.has_old_abi() {
            return Some((self.header.e_flags.get(LE).0 >> 16 & 0xff) as u16);
        }
        Some(u16::from_le_bytes(*self.named(".note.nv.cuinfo")?.get(26..)?.first_chunk()?))
    }

    /// The toolkit's release times ten, where the header holds it.
    pub fn release(&self) -> Option<u32> {
        self.has_old_abi().then(|| self.header.e_version(LE))
    }

    pub fn sections(&self) -> impl Iterator<Item = Section<'a>> + use<'a> {
        self.sections.iter().enumerate().map(|(index, header)| Section { index, header })
    }

    pub fn section(&self, index: usize) -> Option<Section<'a>> {
        self.sections.section(SectionIndex(index)).ok().map(|header| Section { index, header })
    }

    pub fn section_name(&self, section: Section<'a>) -> &'a [u8] {
        self.sections.section_name(LE, section.header).unwrap_or_default()
    }

    /// A section's name and all that follows it in the table, for tests of how a long name starts.
    pub fn section_name_onward(&self, section: Section<'a>) -> &'a [u8] {
        self.section_names.get(section.header.sh_name(LE) as usize..).unwrap_or_default()
    }

    pub fn data(&self, section: Section<'a>) -> Result<&'a [u8], Error> {
        Ok(section.header.data(LE, self.bytes)?)
    }

    /// The section of exactly this name. It compares no more of each name than it must, since names are long.
    pub fn section_named(&self, name: &str) -> Option<Section<'a>> {
        self.sections().find(|&section| {
            let own = self.section_name_onward(section);
            own.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
        })
    }

    /// The bytes of the section of exactly this name.
    pub fn named(&self, name: &str) -> Option<&'a [u8]> {
        self.data(self.section_named(name)?).ok()
    }

    /// The attribute records of a code section, or with 0 those of the whole cubin.
    pub fn attributes(&self, section: usize) -> &'a [u8] {
        let attached = self.attachments.get(section).and_then(|attached| self.section(attached.attributes));
        attached.and_then(|attached| self.data(attached).ok()).unwrap_or_default()
    }

    pub fn has_relocations(&self, section: usize) -> bool {
        let attached = self.attachments.get(section).into_iter().flat_map(|attached| attached.relocations);
        attached.filter(|&index| index != 0).filter_map(|index| self.section(index)).any(|table| table.size() > 0)
    }

    /// The relocations that write a symbol's address into a section, by offset.
    pub fn relocations(&self, section: usize) -> Vec<Relocation> {
        let mut all = Vec::new();
        let attached = self.attachments.get(section).into_iter().flat_map(|attached| attached.relocations);
        for header in attached.filter_map(|index| Some(self.section(index)?.header)) {
            if let Ok(Some((entries, _))) = header.rel(LE, self.bytes) {
                let read = |entry: &elf::Rel64<_>| (entry.r_offset(LE), entry.r_sym(LE), 0, entry.r_type(LE).0);
                all.extend(entries.iter().map(read));
            }
            if let Ok(Some((entries, _))) = header.rela(LE, self.bytes) {
                let read = |entry: &elf::Rela64<_>| {
                    (entry.r_offset(LE), entry.r_sym(LE, false), entry.r_addend(LE), entry.r_type(LE, false).0)
                };
                all.extend(entries.iter().map(read));
            }
        }
        all.sort_unstable();
        let with_symbols = all.into_iter().filter(|&(_, symbol, ..)| symbol != 0);
        with_symbols
            .map(|(offset, symbol, addend, kind)| Relocation { offset, symbol: symbol as usize, addend, kind })
            .collect()
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'a>> {
        (1..self.symbols.len()).filter_map(|index| self.symbol(index))
    }

    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    pub fn symbol(&self, index: usize) -> Option<Symbol<'a>> {
        let entry = self.symbols.symbol(SymbolIndex(index)).ok()?;
        // With extended numbering, ptxas leaves some real section numbers looking like reserved ones.
        let section = match entry.st_shndx.get(LE).0 {
            short @ ..0xff00 => short.into(),
            _ => self.symbols.shndx(LE, SymbolIndex(index)).unwrap_or(0) as usize,
        };
        Some(Symbol { index, section, value: entry.st_value(LE), size: entry.st_size(LE), entry })
    }

    pub fn name(&self, symbol: Symbol<'a>) -> Cow<'a, str> {
        self.string(symbol.entry.st_name(LE))
    }

    /// The text at an offset in the table of symbol names.
    pub fn string(&self, offset: u32) -> Cow<'a, str> {
        let bytes = self.symbols.strings().get(offset).unwrap_or_default();
        // The strict check is several times faster than the lossy one.
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    }
}

/// The little-endian 32-bit words of `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

/// The model's address for an offset in a section.
pub fn address(section: usize, offset: u32) -> u64 {
    (section as u64) << 32 | u64::from(offset)
}

/// The section of such an address.
pub fn section_of(address: u64) -> usize {
    (address >> 32) as usize
}
