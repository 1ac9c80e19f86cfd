//! Where an ELF, PE or COFF file keeps its device code.

use std::ops::Range;

use memchr::memmem;
use object::{Object, ObjectKind, ObjectSection, SectionKind};
use rustc_hash::FxHashSet;

use super::error::Cause;
use super::image::Unreadable;
use super::{foreign, registration};

/// What a part of a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Fatbins of linked code, back to back.
    Linked,
    /// Fatbins of code that was compiled with `-dc`.
    Relocatable,
    /// Data, in which a program may keep fatbins and cubins to load by itself.
    Data,
}

/// The parts of a file that may hold device code.
#[derive(Default)]
pub struct Layout {
    /// In the order of the file. They don't overlap.
    pub regions: Vec<(Role, Range<usize>)>,
    pub modules: Modules,
    /// Whether the file also holds the linked form of its relocatable code.
    pub is_device_linked: bool,
    /// If it does and that code is there too, where the fatbins of its device links start.
    pub device_links: Vec<usize>,
    /// Whether the file is a program or a shared library, which no device link takes in.
    pub is_program: bool,
    /// Whether clang, and not nvcc, compiled its device code.
    pub is_clang: bool,
    /// Where the data starts that follows a program, as the package of a self-extracting one does.
    pub appended: Option<usize>,
    /// The sections that hold device code which can't be read, by their offsets.
    pub foreign: Vec<(usize, Unreadable)>,
}

/// Stands for any module of LLVM's offloading, which has no identifiers.
pub const LLVM_MODULE: &[u8] = b"";

/// nvcc gives each relocatable translation unit an identifier, and the device link lists those that it took in.
#[derive(Default)]
pub struct Modules {
    pub compiled: Vec<Box<[u8]>>,
    pub linked: Vec<Box<[u8]>>,
}

impl Layout {
    /// A file that is all of one role.
    pub fn whole(role: Role, bytes: &[u8]) -> Self {
        Self { regions: vec![(role, 0..bytes.len())], ..Self::default() }
    }

    pub fn of(bytes: &[u8]) -> Result<Self, Cause> {
        if foreign::is_amd(bytes) {
            return Ok(Self { foreign: vec![(0, Unreadable::Amd)], ..Self::default() });
        }
        let file = object::File::parse(bytes)
            .map_err(|error| Cause::Truncated(format!("its tables can't be read ({error})")))?;
        if file.sections().next().is_none() {
            return Ok(Self::whole(Role::Data, bytes));
        }
        let (mut layout, mut module_list, mut others) = (Self::default(), None, Vec::new());
        for section in file.sections() {
            let Some((start, size @ 1..)) = section.file_range() else { continue };
            let Some(end) = start.checked_add(size).filter(|&end| end <= bytes.len() as u64) else {
                return Err(Cause::Truncated(format!("section {} ends past the last byte", section.index())));
            };
            let range = start as usize..end as usize;
            // A PE file cuts names to eight bytes.
            match section.name_bytes().unwrap_or_default() {
                b".nv_fatbin" | b".nv_fatb" => layout.regions.push((Role::Linked, range)),
                b"__nv_relfatbin" | b"__nv_rel" => layout.regions.push((Role::Relocatable, range)),
                b"__nv_module_id" | b"__nv_mod" => module_list = Some(range),
                name => others.push((name, section.kind(), range)),
            }
        }
        let has_fatbin = !layout.regions.is_empty();
        let is_llvm_offloading = others.iter().any(|(name, ..)| {
            name.ends_with(b"_offloading_entries") || *name == b"llvm_offload_entries" || *name == b".llvm.offloading"
        });
        let has_lto = others.iter().any(|(name, ..)| name.starts_with(foreign::GCC_LTO));
        let is_slim_lto = has_lto && !has_fatbin && file.symbol_by_name("__gnu_lto_slim").is_some();
        for (name, kind, range) in others {
            let foreign = foreign::section(name, &bytes[range.clone()], is_slim_lto);
            if holds_data(name, kind) && foreign != Some(Unreadable::Amd) {
                layout.regions.push((Role::Data, range.clone()));
            }
            // GCC's LTO form is one thing, in however many sections it shows device code.
            let is_listed = |what: &Unreadable| is_slim_lto && layout.foreign.iter().any(|(_, other)| other == what);
            layout.foreign.extend(foreign.filter(|what| !is_listed(what)).map(|what| (range.start, what)));
        }
        let is_by_clang = file
            .section_by_name(".comment")
            .and_then(|it| it.data().ok())
            .is_some_and(|it| memmem::find(it, b"clang").is_some());
        // nvcc can use clang for the host code, but names its constructors otherwise.
        layout.is_clang =
            is_llvm_offloading || (has_fatbin && is_by_clang && file.symbol_by_name("__cuda_module_ctor").is_some());
        layout.modules = module_list.map(|range| Modules::parse(&bytes[range])).unwrap_or_default();
        layout.regions.sort_by_key(|(_, range)| range.start);
        if layout.regions.windows(2).any(|pair| pair[0].1.end > pair[1].1.start) {
            return Err(Cause::damaged("its sections overlap"));
        }
        layout.is_program = file.kind() != ObjectKind::Relocatable;
        layout.appended = Some(end_of_contents(&file)).filter(|&end| layout.is_program && end < bytes.len());
        layout.is_device_linked = layout.links_its_modules(file.kind());
        if layout.is_device_linked && layout.regions.iter().any(|(role, _)| *role == Role::Relocatable) {
            layout.device_links = registration::device_links(&file).unwrap_or_default();
        }
        if is_llvm_offloading {
            let Modules { compiled, linked } = &mut layout.modules;
            if file.kind() == ObjectKind::Relocatable { compiled } else { linked }.push(LLVM_MODULE.into());
        }
        Ok(layout)
    }

    /// `ld -r` can join linked code and unrelated relocatable code in an object, but a program can't start so.
    fn links_its_modules(&self, kind: ObjectKind) -> bool {
        let linked: FxHashSet<_> = self.modules.linked.iter().collect();
        let program_with_link = kind != ObjectKind::Relocatable && !linked.is_empty();
        self.regions.iter().any(|(role, _)| *role == Role::Linked)
            && (program_with_link || self.modules.compiled.iter().all(|module| linked.contains(module)))
    }
}

/// Where the last section ends, or the table of them.
fn end_of_contents(file: &object::File) -> usize {
    let table = match file {
        object::File::Elf64(elf) => Some((
            elf.elf_header().e_shoff.get(elf.endian()),
            size_of_val(elf.elf_section_table().iter().as_slice()) as u64,
        )),
        _ => None,
    };
    let parts = file.sections().filter_map(|section| section.file_range()).chain(table);
    parts.map(|(start, size)| start.saturating_add(size) as usize).max().unwrap_or_default()
}

/// Symbols and debug information need no search. Code does, since `.incbin` puts its bytes there unless told otherwise.
fn holds_data(name: &[u8], kind: SectionKind) -> bool {
    use SectionKind::*;
    let tables = [".debug", ".zdebug", ".eh_frame", ".gcc_except_table", ".gnu.", ".pdata", ".xdata"];
    (!matches!(kind, Metadata | Debug | DebugString | Linker) || name == b".llvm.offloading")
        && !tables.iter().any(|table| name.starts_with(table.as_bytes()))
}

impl Modules {
    fn parse(list: &[u8]) -> Self {
        let mut modules = Self::default();
        for name in list.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            match name.strip_prefix(b"def ") {
                Some(name) => modules.linked.push(name.into()),
                None => modules.compiled.push(name.into()),
            }
        }
        modules
    }
}
