//! Reads an instruction's operands from the registers, and writes its results to them.

use custack_model::body::{self, Binary, Builder, Op, Space, Value, Width};

use super::context::{Context, Part};
use super::notes::Notes;
use super::registers::{PREDICATES, TRUE, UNIFORM_PREDICATES, width_of};
use crate::sass::instruction::{Operand, Register};
use crate::sass::volta::Encoded;
use crate::sass::{Code, Operation};

/// Lifts the instructions of one block.
pub struct Machine<'m> {
    pub build: &'m mut Builder,
    pub code: Code<'m>,
    pub context: &'m dyn Context,
    pub notes: &'m mut Notes,
    /// The current instruction.
    pub at: Encoded,
    /// Set when the instruction takes effect.
    guard: Value,
    /// Its relocation, until an operand has used it.
    pub relocation: Option<(Value, Part)>,
    /// They are written once every operand has been read.
    pub results: Vec<(Register, Value)>,
}

impl Encoded {
    /// Whether the architecture adds and compares 64-bit integers in one instruction.
    pub fn has_wide_integers(&self) -> bool {
        self.sm == 107 || self.sm >= 120
    }
}

impl<'m> Machine<'m> {
    pub fn new(build: &'m mut Builder, code: Code<'m>, context: &'m dyn Context, notes: &'m mut Notes) -> Self {
        let guard = build.constant(Width::Bit, 1);
        Self { build, code, context, notes, at: Encoded::default(), guard, relocation: None, results: Vec::new() }
    }

    /// Makes the instruction at `offset` the current one, and returns its guard.
    pub fn fetch(&mut self, offset: u32) -> Value {
        self.at = self.code.encoded(offset).unwrap_or_default();
        self.relocation = self.context.relocation(self.build, offset);
        self.forget_guard();
        self.guard = self.predicate_of(self.at.is_uniform(), 12);
        self.guard
    }

    /// Has registers read as they are, whether or not the last instruction took effect.
    pub fn forget_guard(&mut self) {
        self.guard = self.truth(true);
    }

    /// Lifts an instruction that goes on to the next. `is_guarded` says that its guard is known to hold.
    pub fn step(&mut self, offset: u32, is_guarded: bool) {
        let guard = self.fetch(offset);
        if self.build[guard].constant() == Some(0) && self.notes.footprint.is_none() {
            return;
        }
        let (instruction, is_other) = (self.code.instruction(offset), self.at.is_other_instruction());
        if let Operation::Call(target) = instruction.operation {
            self.call(offset, target);
        } else {
            let mut model =
                || self.sum().or_else(|| self.bitwise()).or_else(|| self.comparison()).or_else(|| self.memory());
            if is_other || model().is_none() {
                self.results.clear();
                self.opaque(instruction);
            }
            self.finish_results();
        }
        let guard = if is_guarded { self.truth(true) } else { guard };
        for (register, mut value) in std::mem::take(&mut self.results) {
            if register == Register::STACK_POINTER {
                value = self.stack_pointer(value);
            }
            if self.build[guard].constant() != Some(1) {
                let old = self.held(register);
                value = self.build.select(guard, value, old);
            }
            self.set(register, self.notes.divisions.exact_form(value));
        }
    }

    /// Whatever the model of the instruction left out is unknown.
    fn finish_results(&mut self) {
        if let Some((address, _)) = self.relocation.take() {
            for (register, value) in &mut self.results {
                *value = self.build.unknown(width_of(*register), &[address, *value]);
            }
        }
        for register in self.written_predicates() {
            if self.results.iter().all(|(written, _)| *written != register) {
                let unknown = self.build.unknown(Width::Bit, &[]);
                self.results.push((register, unknown));
            }
        }
    }

    pub fn set(&mut self, register: Register, value: Value) {
        if let Some(footprint) = &mut self.notes.footprint {
            footprint.written.insert(register.0);
        }
        self.build.set(body::Register(register.0.into()), value);
    }

    fn held(&mut self, register: Register) -> Value {
        if let Some(footprint) = &mut self.notes.footprint {
            footprint.read.insert(register.0);
        }
        self.build.get(body::Register(register.0.into()), width_of(register))
    }

    /// What a register holds when the instruction takes effect.
    pub fn get(&mut self, register: Register) -> Value {
        let value = self.held(register);
        self.build.given(self.guard, value)
    }

    pub fn is_undefined(&self, value: Value) -> bool {
        self.build[value].op == Op::Undefined
    }

    pub fn word(&mut self, number: u32) -> Value {
        self.build.constant(Width::W32, number.into())
    }

    pub fn truth(&mut self, is_set: bool) -> Value {
        self.build.constant(Width::Bit, is_set.into())
    }

    pub fn field(&self, first: u32, length: u32) -> u64 {
        self.at.bits.field(first, length)
    }

    pub fn flag(&self, bit: u32) -> bool {
        self.at.bits.flag(bit)
    }

    /// The word that is `index` words after an operand. An immediate is sign-extended.
    pub fn word_of(&mut self, operand: Operand, index: u16) -> Value {
        match operand {
            Operand::Register(Register(first)) if first + index < PREDICATES => self.get(Register(first + index)),
            Operand::Immediate(number) => self.word(if index == 0 { number } else { (number as i32 >> 31) as u32 }),
            Operand::Constant { bank, offset } => self.constant_word(bank, offset + 4 * u32::from(index)),
            Operand::Register(_) | Operand::Unknown => self.build.unknown(Width::W32, &[]),
        }
    }

    pub fn read(&mut self, operand: Operand, width: Width) -> Value {
        let low = self.word_of(operand, 0);
        if width == Width::W32 {
            return low;
        }
        let high = self.word_of(operand, 1);
        self.build.pair(low, high)
    }

    /// The operand that can be other than a register, which is the one that a relocation changes.
    pub fn flexible(&mut self, width: Width) -> Value {
        let operand = self.at.flexible();
        let relocated = match (operand, self.relocation) {
            (Operand::Immediate(0), Some((address, Part::Low))) if width == Width::W32 => self.build.low(address),
            (Operand::Immediate(0), Some((address, Part::High))) if width == Width::W32 => self.build.high(address),
            (Operand::Constant { offset: 0, .. }, Some((address, Part::Other))) => {
                self.build.load(Space::Constant, address, width.bits() as u8 / 8)
            }
            _ => return self.read(operand, width),
        };
        self.relocation = None;
        relocated
    }

    /// One of the three source operands, without its sign.
    pub fn source(&mut self, index: usize, width: Width) -> Value {
        match self.at.source_field(index) {
            32 => self.flexible(width),
            field => self.read(self.at.register(field), width),
        }
    }

    /// The first two or all three source operands.
    pub fn sources<const N: usize>(&mut self, width: Width) -> [Value; N] {
        std::array::from_fn(|index| self.source(index, width))
    }

    /// Whether a source operand has a minus sign.
    pub fn is_negated(&self, index: usize) -> bool {
        self.at.is_negated(self.at.source_field(index))
    }

    /// The predicate at this bit, or `None` for the one that is always set.
    pub fn predicate_register(&self, is_uniform: bool, first: u32) -> Option<Register> {
        let number = self.field(first, 3);
        (number != TRUE).then_some(Register(number as u16 + if is_uniform { UNIFORM_PREDICATES } else { PREDICATES }))
    }

    /// The predicate operand at this bit, with its sign.
    pub fn predicate_of(&mut self, is_uniform: bool, first: u32) -> Value {
        let bit = match self.predicate_register(is_uniform, first) {
            Some(register) => self.get(register),
            None => self.truth(true),
        };
        self.build.binary_with(Binary::Xor, bit, self.flag(first + 3).into())
    }

    /// A predicate operand of the kind that the instruction works on.
    pub fn predicate(&mut self, first: u32) -> Value {
        self.predicate_of(self.at.is_uniform(), first)
    }

    pub fn write_predicate(&mut self, first: u32, bit: Value) {
        self.results.extend(self.predicate_register(self.at.is_uniform(), first).map(|register| (register, bit)));
    }

    /// Writes a value of 32 or 64 bits, `index` words into the destination.
    pub fn write_at(&mut self, destination: Operand, index: u16, value: Value) {
        let Operand::Register(Register(first)) = destination else { return };
        let words = if self.build[value].width == Width::W64 { &self.build.halves(value)[..] } else { &[value] };
        self.results.extend((first + index..PREDICATES).map(Register).zip(words.iter().copied()));
    }

    /// Writes the instruction's result. It returns what a model does when it has succeeded.
    pub fn write(&mut self, value: Value) -> Option<()> {
        self.write_at(self.at.register(16), 0, value);
        Some(())
    }
}

pub fn width_if(is_wide: bool) -> Width {
    if is_wide { Width::W64 } else { Width::W32 }
}
