//! Lifts a cubin's functions on demand, and tells the lifter what the cubin says about their code.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use custack_model::body::{Binary, Builder, Global, Lifter, Symbol, Value, Width};
use custack_model::{Arch, Body, FunctionId, names};
use rustc_hash::FxHashMap;

use super::data::USER_BANK;
use super::elf::{self, Relocation};
use super::section::{CodeSection, Extent};
use super::{Cubin, address, attributes, globals};
use crate::sass::lift::{self, Context, Convention, OwnCode, Part};
use crate::sass::{Code, SectionContext, Target};

/// How deep the calls of functions that keep to no standard are followed.
const MAX_NESTING: usize = 32;

pub struct CubinLifter<'a> {
    cubin: Cubin<'a>,
    arch: Arch,
    /// The symbol of each function. They are sorted by section and offset.
    symbols: Vec<elf::Symbol<'a>>,
    /// The function of each symbol.
    ids: Vec<Option<FunctionId>>,
    conventions: RefCell<FxHashMap<FunctionId, Rc<Convention>>>,
    nesting: Cell<usize>,
}

impl<'a> CubinLifter<'a> {
    pub fn new(cubin: Cubin<'a>, arch: Arch, symbols: Vec<elf::Symbol<'a>>, ids: Vec<Option<FunctionId>>) -> Self {
        Self { cubin, arch, symbols, ids, conventions: RefCell::default(), nesting: Cell::new(0) }
    }

    /// The section that holds a function. The reader has checked its symbols by now.
    fn section_of(&self, function: FunctionId) -> Option<Section<'_, 'a>> {
        let index = self.symbols.get(function.index())?.section;
        let bytes = self.cubin.elf.data(self.cubin.elf.section(index).filter(|_| index != 0)?).ok()?;
        let first = self.symbols.partition_point(|symbol| symbol.section < index);
        let mut functions = Vec::new();
        for (id, symbol) in self.symbols.iter().enumerate().skip(first).take_while(|(_, it)| it.section == index) {
            let range = symbol.value as u32..bytes.len() as u32;
            Extent::append(&mut functions, Extent { id: FunctionId::new(id), symbol: symbol.index, range });
        }
        let code = CodeSection::new(&self.cubin, index, Code::new(bytes, self.arch)?, functions);
        Some(Section { lifter: self, code, parameters: attributes::parameter_start(self.cubin.elf.attributes(index)) })
    }

    fn convention(&self, function: FunctionId) -> Rc<Convention> {
        if let Some(known) = self.conventions.borrow().get(&function) {
            return known.clone();
        }
        // A function that keeps to no standard can't recurse, so a cycle of them is damage.
        if self.nesting.get() == MAX_NESTING {
            return Rc::new(Convention::unknown());
        }
        self.nesting.set(self.nesting.get() + 1);
        let name = self.cubin.elf.name(self.symbols[function.index()]);
        let own = self.section_of(function).and_then(|section| {
            let range = section.code.function_around(self.symbols[function.index()].value as u32)?.range.clone();
            let is_private = range.start > 0 || name.contains("__cuda_");
            Some(
                OwnCode { code: section.code.code, range, is_private }
                    .convention(|offset, target| section.convention(offset, target)),
            )
        });
        self.nesting.set(self.nesting.get() - 1);
        let convention = Rc::new(own.unwrap_or_else(Convention::standard).of_symbol(&name));
        self.conventions.borrow_mut().insert(function, convention.clone());
        convention
    }

    fn relocated(&self, builder: &mut Builder, relocation: Relocation) -> Value {
        let symbol = match self.ids.get(relocation.symbol) {
            // With an addend it is a return address or a label.
            Some(Some(_)) if relocation.addend != 0 => return builder.unknown(Width::W64, &[]),
            Some(&Some(function)) => Symbol::Function(function),
            _ => Symbol::Variable(self.cubin.symbol_name(relocation.symbol).into()),
        };
        let start = builder.address(symbol);
        builder.binary_with(Binary::Add, start, relocation.addend as u64)
    }
}

impl Lifter for CubinLifter<'_> {
    fn lift(&self, function: FunctionId) -> Option<Body> {
        let section = self.section_of(function).filter(|_| !self.cubin.prototypes().moves_parameters)?;
        let symbol = self.symbols[function.index()];
        let extent = section.code.function_around(symbol.value as u32).filter(|extent| extent.id == function)?;
        let convention = (!symbol.is_kernel()).then(|| self.convention(function));
        let mut body = lift::lift(section.code.code, extent.range.clone(), convention.as_deref(), &section)?;
        if symbol.is_kernel() {
            body.parameters = attributes::parameter_offsets(self.cubin.elf.attributes(symbol.section));
        }
        // Each parameter may take two registers, and so may `this` and the place for the result.
        let fits = |count: usize| 2 * (count + 2) <= lift::PASSED.len();
        body.stack_arguments.take_if(|_| names::scalar_parameters(&self.cubin.elf.name(symbol)).is_some_and(fits));
        Some(body)
    }

    fn globals(&self) -> Option<Vec<Global>> {
        globals::read(&self.cubin, &self.ids)
    }

    fn code_bytes(&self) -> usize {
        self.cubin.elf.sections().filter(|section| section.is_code()).map(|section| section.size() as usize).sum()
    }

    fn pointee(&self, caller: FunctionId, pointer: u64) -> Option<FunctionId> {
        Some(self.section_of(caller)?.code.pointee(pointer.try_into().ok()?)?.id)
    }
}

struct Section<'l, 'a> {
    lifter: &'l CubinLifter<'a>,
    code: CodeSection<'l, 'a>,
    /// Where the kernel's parameters start in bank 0.
    parameters: Option<u32>,
}

impl Section<'_, '_> {
    fn relocation_at(&self, offset: u32) -> Option<Relocation> {
        let all = self.code.relocations();
        Some(all[all.binary_search_by_key(&offset.into(), |found| found.offset).ok()?])
    }
}

impl Context for Section<'_, '_> {
    fn relocation(&self, builder: &mut Builder, offset: u32) -> Option<(Value, Part)> {
        let relocation = self.relocation_at(offset)?;
        let part = match relocation.kind {
            // R_CUDA_ABS32_32, ABS32_LO_32, ABS16_32, FUNC_DESC32_LO_32, UNIFIED32_LO_32
            55 | 56 | 59 | 62 | 112 => Part::Low,
            // R_CUDA_ABS32_HI_32, FUNC_DESC32_HI_32, UNIFIED32_HI_32
            57 | 63 | 113 => Part::High,
            _ => Part::Other,
        };
        Some((self.lifter.relocated(builder, relocation), part))
    }

    fn constant(&self, builder: &mut Builder, bank: u8, offset: u32) -> Option<Value> {
        // Bank 0 is filled at each launch, and the host can write the user's.
        let region = self.code.cubin.data().bank(bank, self.code.index).filter(|_| bank != 0 && bank != USER_BANK)?;
        for half in 0..2 {
            if let Some(relocation) = offset.checked_sub(4 * half).and_then(|start| region.relocation_at(start.into()))
            {
                let address = self.lifter.relocated(builder, relocation);
                return Some(builder.halves(address)[half as usize]);
            }
        }
        Some(builder.constant(Width::W32, region.word_at(offset.into())?.into()))
    }

    fn bank_address(&self, builder: &mut Builder, bank: u8, index: Option<Value>, offset: i64) -> Value {
        let cubin = self.code.cubin;
        let variable = || cubin.data().bank(bank, self.code.index)?.variable_at(offset.try_into().ok()?);
        let (symbol, start) = match (bank, index, self.parameters.map(i64::from)) {
            (0, _, Some(start)) if offset >= start => (Some(Symbol::Parameters), start),
            // Before the link, the index holds the variable's address.
            (USER_BANK, Some(_), _) if cubin.elf.is_relocatable() => (None, 0),
            (USER_BANK, None, _) => variable().map_or((Some(Symbol::Bank(bank)), 0), |variable| {
                (Some(Symbol::Variable(variable.name.as_ref().into())), variable.symbol.value as i64)
            }),
            _ => (Some(Symbol::Bank(bank)), 0),
        };
        let parts = [symbol.map(|symbol| builder.address(symbol)), index.map(|index| builder.extend(index, true))];
        let offset = builder.constant(Width::W64, offset.wrapping_sub(start) as u64);
        parts.into_iter().flatten().fold(offset, |sum, part| builder.binary(Binary::Add, sum, part))
    }

    fn jump_table(&self, offset: u32) -> &[u32] {
        self.code.jump_table(offset)
    }

    fn function_table(&self) -> Option<u32> {
        self.code.function_table()
    }

    fn function_at(&self, builder: &mut Builder, offset: u32) -> Option<Value> {
        let function = self.code.function_around(offset).filter(|function| function.range.start == offset)?;
        Some(builder.address(Symbol::Function(function.id)))
    }

    fn convention(&self, offset: u32, target: Target) -> Rc<Convention> {
        let callee = match (target, self.relocation_at(offset)) {
            (Target::Pointer { .. }, _) if self.code.is_standard_call(offset) => return Rc::new(Convention::standard()),
            (Target::Pointer { .. }, _) => None,
            (_, Some(relocation)) => self.lifter.ids.get(relocation.symbol).copied().flatten(),
            (Target::Offset(label), None) => self.code.function_around(label).map(|function| function.id),
            (Target::Relocated, None) => None,
        };
        callee.map_or_else(|| Rc::new(Convention::unknown()), |callee| self.lifter.convention(callee))
    }

    fn address(&self, offset: u32) -> u64 {
        address(self.code.index, offset)
    }
}
