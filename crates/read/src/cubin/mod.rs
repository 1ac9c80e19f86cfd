//! Reads a cubin into the model.
//!
//! Calls and frames come from the instructions, since the cubin's own records of them are empty or wrong in the default
//! build. An address is a section's index in the high 32 bits and an offset in the low ones.

mod addresses;
mod attributes;
mod calls;
mod clobbers;
mod damage;
mod data;
mod elf;
mod error;
mod file;
mod globals;
mod inlining;
mod lifter;
mod lines;
mod prototypes;
mod resources;
mod section;
mod stack_fields;
mod types;

use custack_model::{
    Arch, Call, Callee, CompilerStack, Frame, FrameLayout, Function, FunctionId, Module, ModuleKind, is_driver_function,
};
use elf::{Elf, Symbol, address, section_of};
pub use error::Error;
use file::Cubin;
pub use resources::read_resources;
use section::{CodeSection, Extent};
pub(crate) use stack_fields::stack_fields;

use super::markers::Markers;
pub use super::sass::lift::changed_registers;
use super::sass::{self, Code};

/// The architecture of a cubin that still needs the device link, and that can be decoded.
pub fn relocatable_arch(bytes: &[u8], arch: Option<Arch>) -> Option<Arch> {
    Elf::is_relocatable_file(bytes)
        .then(|| arch.or_else(|| Some(Elf::parse(bytes).ok()?.arch())))?
        .filter(|it| it.is_decoded())
}

/// The `sm` number of the PTX that a cubin was assembled from, where it is recorded.
pub fn virtual_sm(bytes: &[u8]) -> Option<u16> {
    Elf::parse(bytes).ok()?.virtual_sm()
}

/// Reads a cubin. `arch` is what its fatbin says that it is for.
pub fn read(bytes: &[u8], arch: Option<Arch>) -> Result<Module<'_>, Error> {
    let cubin = Cubin::parse(bytes)?;
    cubin.elf.check_layout()?;
    let arch = arch.unwrap_or_else(|| cubin.elf.arch());
    let kind = match (arch.is_decoded(), cubin.elf.is_relocatable()) {
        (false, _) => ModuleKind::Undecoded,
        (true, true) => ModuleKind::Relocatable,
        (true, false) => ModuleKind::Linked,
    };
    let mut module = Module::new(kind, Some(arch));
    module.source_maps.push(Box::new(lines::Lines::new(bytes)));

    let mut symbols: Vec<_> = cubin.elf.symbols().filter(|symbol| symbol.is_function()).collect();
    symbols.sort_by_key(|symbol| (symbol.section, symbol.value, !symbol.is_kernel()));
    let mut ids = vec![None; cubin.elf.symbol_count()];
    for &symbol in &symbols {
        ids[symbol.index] = Some(module.add(cubin.declare(symbol)));
    }
    cubin.read_figures(&ids, &mut module);
    module.toolkit = cubin.toolkit(&symbols);
    module.is_debug = cubin.is_debug();
    if kind != ModuleKind::Undecoded {
        cubin.read_code(arch, &symbols, &ids, &mut module)?;
    }
    cubin.markers().attach(&mut module);
    if arch.sm >= 70 && kind != ModuleKind::Undecoded {
        module.set_lifter(lifter::CubinLifter::new(cubin, arch, symbols, ids));
    }
    Ok(module)
}

impl<'a> Cubin<'a> {
    fn declare(&self, symbol: Symbol<'a>) -> Function<'a> {
        let name = self.elf.name(symbol);
        Function {
            is_kernel: symbol.is_kernel() && symbol.section != 0,
            linkage: symbol.linkage(),
            address: address(symbol.section, symbol.value as u32),
            frame: match symbol.section {
                0 if is_driver_function(&name) => Frame::Driver,
                0 => Frame::External,
                _ => Frame::Unread,
            },
            symbol: name,
            ..Function::default()
        }
    }

    fn read_figures(&self, ids: &[Option<FunctionId>], module: &mut Module) {
        for (attribute, data) in attributes::records(self.elf.attributes(0)) {
            let mut words = elf::words(data);
            let (Some(symbol), Some(value)) = (words.next(), words.next()) else { continue };
            let Some(&Some(id)) = ids.get(symbol as usize) else { continue };
            let function = &mut module.functions[id.index()];
            match attribute {
                attributes::REGISTER_COUNT => function.resources.registers = Some(value),
                attributes::FRAME_SIZE => function.resources.frame_bytes = Some(value.into()),
                attributes::MIN_STACK_SIZE if !self.elf.is_relocatable() => {
                    function.compiler_stack = CompilerStack::of_field(value);
                }
                _ => {}
            }
        }
    }

    fn markers(&self) -> Markers {
        let mut markers = Markers::default();
        for symbol in self.elf.symbols().filter(|symbol| symbol.size == 8 && symbol.is_variable()) {
            markers.note(&self.elf.name(symbol), || {
                let bytes = self.elf.data(self.elf.section(symbol.section)?).ok()?;
                Some(u64::from_le_bytes(*bytes.get(symbol.value as usize..)?.first_chunk()?))
            });
        }
        markers
    }

    fn toolkit(&self, functions: &[Symbol]) -> Option<String> {
        let recorded = || {
            let section = functions.iter().find(|function| function.section != 0)?.section;
            attributes::of(self.elf.attributes(section), attributes::CUDA_API_VERSION).flat_map(elf::words).next()
        };
        self.elf.release().or_else(recorded).map(|release| format!("{}.{}", release / 10, release % 10))
    }

    /// `symbols` are sorted by section and offset, and are the module's functions in order.
    fn read_code(
        &self,
        arch: Arch,
        symbols: &[Symbol],
        ids: &[Option<FunctionId>],
        module: &mut Module<'a>,
    ) -> Result<(), Error> {
        let groups = symbols.chunk_by(|one, next| one.section == next.section).filter(|group| group[0].section != 0);
        let mut sections = Vec::with_capacity(symbols.len());
        // What was unpacked last is still in the processor's cache.
        for group in groups.rev() {
            let section = self.code_section(arch, group, ids, module)?;
            for extent in &section.functions {
                read_function(&section, extent, ids, &mut module.functions[extent.id.index()]);
            }
            damage::check(&section, module)?;
            sections.push(section);
        }
        sections.reverse();
        let is_covered = |index| sections.binary_search_by_key(&index, |section| section.index).is_ok();
        if let Some(bare) = self.elf.sections().find(|any| any.is_code() && any.size() > 0 && !is_covered(any.index)) {
            return Err(Error::Unnamed(bare.index));
        }

        if module.kind == ModuleKind::Relocatable || module.functions.iter().any(Function::calls_pointer) {
            addresses::mark_relocated(self, &sections, ids, module);
            for section in &sections {
                if addresses::calls_clones(section, module) {
                    addresses::mark_clones(section, module);
                }
            }
        }
        Ok(())
    }

    /// Divides a section among its symbols. A kernel's own size covers its clones, so only the starts count.
    fn code_section(
        &self,
        arch: Arch,
        symbols: &[Symbol],
        ids: &[Option<FunctionId>],
        module: &mut Module,
    ) -> Result<CodeSection<'_, 'a>, Error> {
        let index = symbols[0].section;
        let damaged = || Error::Function(index);
        let bytes = self.elf.data(self.elf.section(index).ok_or_else(damaged)?)?;
        let code = Code::new(bytes, arch).ok_or_else(damaged)?;
        let mut functions: Vec<Extent> = Vec::new();
        for symbol in symbols {
            let id = ids[symbol.index].ok_or_else(damaged)?;
            let range = u32::try_from(symbol.value).map_err(|_| damaged())?..bytes.len() as u32;
            if !code.holds(&range) || range.is_empty() {
                return Err(damaged());
            }
            if let Some(original) = Extent::append(&mut functions, Extent { id, symbol: symbol.index, range }) {
                let alias = &mut module.functions[id.index()];
                alias.frame = Frame::Known(FrameLayout::default());
                alias.calls.push(Call { address: alias.address, callee: Callee::Direct(original) });
            }
        }
        Ok(CodeSection::new(self, index, code, functions))
    }
}

fn read_function<'a>(
    section: &CodeSection<'_, 'a>,
    extent: &Extent,
    ids: &[Option<FunctionId>],
    function: &mut Function<'a>,
) {
    let body = sass::read(section.code, extent.range.clone(), function.is_kernel, section);
    let whole = |offset: u64| address(section.index, offset as u32);
    function.frame = body.frame;
    function.alloca_sites = body.alloca_sites.into_iter().map(|offset| whole(offset.into())).collect();
    match &mut function.frame {
        Frame::NotUnderstood(offset) => *offset = whole(*offset),
        Frame::Known(FrameLayout { alloca: Some(alloca), .. }) => alloca.address = whole(alloca.address),
        _ => {}
    }
    let resolver = calls::Resolver { section, caller: extent, ids };
    let call =
        |(offset, destination): (u32, _)| Call { address: whole(offset.into()), callee: resolver.callee(destination) };
    function.calls = body.calls.into_iter().map(call).collect();
}
