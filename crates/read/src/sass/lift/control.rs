//! Entering and leaving a function, branches and calls.

use custack_model::body::Binary::{Add, And, ShrU, Sub};
use custack_model::body::{Op, Port, Space, Symbol, Terminator, Value, Width};

use super::convention::Convention;
use super::machine::Machine;
use super::registers::{PREDICATES, width_of};
use crate::sass::instruction::{Operand, Register};
use crate::sass::volta::UNIFORM_OPERAND;
use crate::sass::{Operation, Target};

/// The bank of a kernel's own constants, which holds its jump tables and its table of functions.
const KERNEL_BANK: u8 = 2;

impl Machine<'_> {
    /// A kernel has no `convention`.
    pub fn enter(&mut self, convention: Option<&Convention>) {
        let Some(convention) = convention else {
            self.notes.entry_stack = Some(self.build.unknown(Width::W32, &[]));
            return;
        };
        for &number in &convention.arguments {
            let value = if number < PREDICATES {
                self.build.argument(Port(number))
            } else {
                self.build.unknown(Width::Bit, &[])
            };
            self.set(Register(number), value);
        }
        self.notes.entry_stack = Some(self.build.argument(Port(Register::STACK_POINTER.0)));
    }

    pub fn leave(&mut self, convention: Option<&Convention>) -> Terminator {
        let Some(convention) = convention else { return Terminator::Exit };
        self.forget_guard();
        let results = self.defined_words(convention.results.iter().copied());
        Terminator::Return(self.build.pass(&results))
    }

    fn defined_words(&mut self, registers: impl Iterator<Item = u16>) -> Vec<(Port, Value)> {
        let words =
            registers.filter(|&number| number < PREDICATES).map(|number| (Port(number), self.get(Register(number))));
        let mut words: Vec<_> = words.collect();
        words.retain(|&(_, value)| !self.is_undefined(value));
        words
    }

    /// Whether the instruction at `offset` takes effect.
    pub fn condition(&mut self, offset: u32) -> Value {
        let guard = self.fetch(offset);
        let operation = self.code.instruction(offset).operation;
        if !matches!(operation, Operation::Branch(_) | Operation::Switch | Operation::Leave | Operation::Call(_)) {
            return guard;
        }
        let operand = self.predicate(87);
        let both = self.build.binary(And, guard, operand);
        let of_warp = match (operation, self.at.form(), self.field(32, 2)) {
            (Operation::Branch(_), ..) if self.flag(84) => return self.build.unknown(Width::Bit, &[]),
            (Operation::Branch(_), 4, 0) if !self.flag(UNIFORM_OPERAND) => return both,
            // BRA.U on a uniform predicate
            (Operation::Branch(_), 2, 1) => self.predicate_of(true, 24),
            (Operation::Branch(_), ..) => self.build.unknown(Width::Bit, &[]),
            _ => return both,
        };
        self.build.binary(And, both, of_warp)
    }

    /// The index and the offset, if `word` is read from a table in the kernel's own bank.
    fn table_entry(&mut self, word: Value) -> Option<(Value, u32)> {
        let Op::Load(access) = self.build[word].op else { return None };
        let bank = self.build.address(Symbol::Bank(KERNEL_BANK));
        let (element, offset) = self.build.base_and_offset(access.address);
        let Op::Binary(Add, one, other) = self.build[element?].op else { return None };
        (access.space == Space::Constant && access.bytes == 4 && [one, other].contains(&bank)).then_some(())?;
        let index = self.build.binary(Sub, element?, bank);
        Some((self.build.low(index), offset.try_into().ok()?))
    }

    /// The index of the label that the jump at `offset` goes to.
    pub fn selector(&mut self, offset: u32) -> Value {
        self.fetch(offset);
        let label = self.read(self.at.pointer(), Width::W32);
        let labels = self.context.jump_table(offset);
        if let Some(index) = labels.iter().position(|&known| self.build[label].constant() == Some(known.into())) {
            return self.word(index as u32);
        }
        if let Some((index, start)) = self.table_entry(label)
            && (start..)
                .step_by(4)
                .zip(labels)
                .all(|(entry, &label)| self.constant_word(KERNEL_BANK, entry & 0xff_ffff) == self.word(label))
        {
            return self.build.binary_with(ShrU, index, 2);
        }
        self.build.unknown(Width::W32, &[])
    }

    /// In whole-program code the call goes to an offset in the section. This is the pointer that led to that offset.
    fn pointer_before_look_up(&mut self, operand: Operand) -> Option<Value> {
        let offset = self.read(operand, Width::W32);
        if let Some(offset) = self.build[offset].constant() {
            return self.context.function_at(self.build, offset as u32);
        }
        let Some(table) = self.context.function_table() else { return Some(self.read(operand, Width::W64)) };
        let (pointer, _) = self.table_entry(offset).filter(|&(_, start)| start == table)?;
        Some(if let Op::Low(whole) = self.build[pointer].op { whole } else { self.build.extend(pointer, false) })
    }

    pub fn call(&mut self, offset: u32, target: Target) {
        if let Some(footprint) = &mut self.notes.footprint {
            footprint.calls.push((offset, target));
            if let Target::Pointer { pointer, .. } = target {
                self.read(pointer, Width::W64);
            }
            return;
        }
        let callee = match (target, self.relocation.take()) {
            (Target::Pointer { pointer, relative: true }, None) => self.pointer_before_look_up(pointer),
            (Target::Pointer { pointer, relative: false }, None) => Some(self.read(pointer, Width::W64)),
            (Target::Offset(_) | Target::Relocated, Some((address, _))) => Some(address),
            (Target::Offset(label), None) => self.context.function_at(self.build, label),
            _ => None,
        };
        let callee = callee.unwrap_or_else(|| self.build.unknown(Width::W64, &[]));
        let convention = self.context.convention(offset, target);
        let arguments = self.defined_words(convention.arguments.iter().copied());
        let division = convention.division.map(|operator| {
            let [a, b] = [4, 6].map(|number| self.read(Operand::Register(Register(number)), Width::W64));
            self.build.binary(operator, a, b)
        });
        let call = self.build.call(self.context.address(offset), callee, &arguments);
        for register in convention.changed.iter().copied().map(Register) {
            let value = if register.0 < PREDICATES && convention.results.contains(&register.0) {
                self.build.result(call, Port(register.0))
            } else {
                let old = self.get(register);
                self.build.unknown(width_of(register), &[old])
            };
            self.results.push((register, value));
        }
        if let Some(quotient) = division {
            self.write_at(Operand::Register(Register(4)), 0, quotient);
        }
    }
}
