//! What each name in a function stands for.

use custack_model::body::{Register, Symbol};
use rustc_hash::FxHashMap;

use super::operand::{Operand, Param};
use super::symbols::PtxLifter;
use crate::ptx::declarators::Declarator;
use crate::ptx::syntax::number;

/// The largest parameter that a kernel can have.
const MAX_PARAMETER_BYTES: u64 = 32 << 10;

#[derive(Clone)]
enum Meaning {
    One(Operand),
    /// `%r<9>`: how many there are, their bits, and the registers of those that were used so far.
    Numbered(u64, Option<u32>, FxHashMap<u64, Register>),
}

/// The names in scope while a function is read.
#[derive(Default)]
pub struct Names<'a> {
    pub register_count: u32,
    pub kernel_parameters: Vec<u32>,
    /// The innermost block is last.
    scopes: Vec<FxHashMap<&'a str, Meaning>>,
    frame_bytes: u64,
    parameter_bytes: u64,
}

impl<'a> Names<'a> {
    pub fn open(&mut self) {
        self.scopes.push(FxHashMap::default());
    }

    pub fn close(&mut self) {
        self.scopes.pop();
    }

    fn registers(&mut self, count: u32) -> Option<Register> {
        let first = Register(self.register_count);
        self.register_count = self.register_count.checked_add(count)?;
        Some(first)
    }

    /// `None` if the declaration is of a form that is not lifted.
    pub fn declare(&mut self, variable: &Declarator<'_, 'a>, is_kernel_parameter: bool) -> Option<()> {
        let is_numbered = variable.extents.first().is_some_and(|token| token == b"<");
        let meaning = if variable.has(b".reg") {
            let is_scalar = !variable.modifiers.iter().any(|modifier| modifier.starts_with(b".v"));
            let bits = if variable.has(b".pred") { 1 } else { variable.element_bytes() as u32 * 8 };
            let bits = (is_scalar && (1..=64).contains(&bits)).then_some(bits);
            match variable.extents {
                [] => Meaning::One(Operand::register(self.registers(1)?, bits)),
                // `r1<2>` would give names that `r<20>` gives too.
                [b"<", count, b">"] if !variable.name.ends_with(|last: char| last.is_ascii_digit()) => {
                    Meaning::Numbered(number(count)?, bits, FxHashMap::default())
                }
                _ => return None,
            }
        } else if is_numbered {
            return None;
        } else if is_kernel_parameter {
            let offset = place(&mut self.parameter_bytes, variable)?;
            self.kernel_parameters.push(offset.try_into().ok()?);
            Meaning::One(Operand::Address(Symbol::Parameters, offset))
        } else if variable.has(b".param") {
            let words = Some(variable.bytes()).filter(|&bytes| bytes <= MAX_PARAMETER_BYTES)?.div_ceil(4) as u32;
            let frame_offset = place(&mut self.frame_bytes, variable)?;
            Meaning::One(Operand::Param(Param { first: self.registers(words)?, words, frame_offset }))
        } else if variable.has(b".local") {
            Meaning::One(Operand::Address(Symbol::Frame, place(&mut self.frame_bytes, variable)?))
        } else {
            Meaning::One(Operand::Address(Symbol::Variable(variable.name.into()), 0))
        };
        self.scopes.last_mut()?.insert(variable.name, meaning);
        Some(())
    }

    /// A special register, or any other name that was never declared, could be anything.
    pub fn resolve(&mut self, name: &str, module: &PtxLifter) -> Operand {
        let (prefix, digits) = name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len());
        let index = digits.parse::<u64>().ok();
        for scope in self.scopes.iter_mut().rev() {
            if let Some(Meaning::One(operand)) = scope.get(name) {
                return operand.clone();
            }
            if let Some(Meaning::Numbered(count, bits, used)) = scope.get_mut(prefix)
                && let Some(index) = index.filter(|index| index < count)
            {
                let register = *used.entry(index).or_insert(Register(self.register_count));
                self.register_count = self.register_count.max(register.0.saturating_add(1));
                return Operand::register(register, *bits);
            }
        }
        match module.functions.get(name) {
            Some(&function) => Operand::Address(Symbol::Function(function), 0),
            None if module.variables.contains(name) => Operand::Address(Symbol::Variable(name.into()), 0),
            None => Operand::Unknown(Vec::new()),
        }
    }
}

/// Gives `variable` the next room after `end`.
fn place(end: &mut u64, variable: &Declarator) -> Option<u64> {
    // After `.ptr`, an alignment is that of what the parameter points to.
    let own = variable.modifiers.iter().take_while(|modifier| **modifier != b".ptr");
    let stated = own.skip_while(|modifier| **modifier != b".align").nth(1).and_then(|token| number(token));
    let offset = end.checked_next_multiple_of(stated.unwrap_or(0).max(variable.element_bytes()).max(1))?;
    *end = offset.checked_add(variable.bytes())?;
    Some(offset)
}
