//! Reads and writes operands, and lifts one instruction at a time.

use custack_model::body::{Builder, Register, Symbol, Value, Width};

use super::decode::{Code, Guard, Instruction};
use super::operand::{Operand, Type};

/// Writes one block of a function.
pub struct Emitter<'e, 'a> {
    pub builder: &'e mut Builder,
    pub code: &'e Code<'a>,
}

impl Emitter<'_, '_> {
    pub fn instruction(&mut self, instruction: &Instruction) {
        let guard = instruction.guard.map(|guard| self.guard(guard));
        if self.access(instruction).is_some() {
            return;
        }
        let Some((destination, sources)) = instruction.operands.split_first() else { return };
        if let Some(results) = self.arithmetic(instruction) {
            return results.into_iter().for_each(|(place, kind, value)| self.write(place, kind, value, guard));
        }
        // Every instruction of PTX writes its first operand or none, and reaches memory only through brackets.
        let mut inputs = self.inputs(sources);
        inputs.extend(guard);
        if instruction.operands.iter().any(|operand| matches!(operand, Operand::Memory(..))) {
            let inputs = self.inputs(&instruction.operands);
            self.builder.unknown_effect(inputs);
        }
        self.clobber(destination, &inputs, guard);
    }

    pub fn guard(&mut self, (register, is_negated): Guard) -> Value {
        let bit = self.builder.get(register, Width::Bit);
        if is_negated { self.builder.not(bit) } else { bit }
    }

    /// The value of an operand. One of 8 or 16 bits is extended to 32.
    pub fn read(&mut self, operand: &Operand, kind: Type) -> Value {
        let value = match *operand {
            Operand::Register(register, bits) if bits >= kind.bits && (bits == 1) == (kind.bits == 1) => {
                self.builder.get(register, Type::unsigned(bits).width())
            }
            Operand::Number(number) if kind.bits == 1 => self.builder.constant(Width::Bit, (number != 0).into()),
            Operand::Number(number) => self.builder.constant(kind.width(), number),
            Operand::Address(ref symbol, offset) if kind.bits > 1 => self.address(symbol.clone(), offset),
            Operand::Param(param) if kind.bits > 1 => self.address(Symbol::Frame, param.frame_offset),
            Operand::Not(ref inner) if kind.bits == 1 => {
                let bit = self.read(inner, kind);
                self.builder.not(bit)
            }
            _ => {
                let inputs = self.inputs(std::slice::from_ref(operand));
                self.builder.unknown(kind.width(), &inputs)
            }
        };
        self.convert(value, kind, kind.width())
    }

    /// Takes the low bits of `value` as a number of this type, and extends or cuts that to `width`.
    pub fn convert(&mut self, mut value: Value, kind: Type, width: Width) -> Value {
        if self.builder[value].width == Width::W64 && (kind.bits < 64 || width < Width::W64) {
            value = self.builder.low(value);
        }
        if matches!(kind.bits, 8 | 16) {
            value = self.builder.bit_field(value, 0, kind.bits, kind.is_signed);
        }
        if width == Width::W64 { self.builder.extend(value, kind.is_signed) } else { value }
    }

    /// Gives a register a value of this type, unless the guard fails.
    pub fn write(&mut self, place: &Operand, kind: Type, value: Value, guard: Option<Value>) {
        match *place {
            Operand::Register(register, bits) if (bits == 1) == (kind.bits == 1) => {
                let width = Type::unsigned(bits).width();
                let value = if bits == kind.bits { value } else { self.convert(value, kind, width) };
                self.assign(register, value, guard);
            }
            _ => self.clobber(place, &[value], guard),
        }
    }

    fn assign(&mut self, register: Register, mut value: Value, guard: Option<Value>) {
        if let Some(guard) = guard {
            let old = self.builder.get(register, self.builder[value].width);
            value = self.builder.select(guard, value, old);
        }
        self.builder.set(register, value);
    }

    /// Gives every register in `place` an unknown value.
    pub fn clobber(&mut self, place: &Operand, inputs: &[Value], guard: Option<Value>) {
        match *place {
            Operand::Register(register, bits) => {
                let value = self.builder.unknown(Type::unsigned(bits).width(), inputs);
                self.assign(register, value, guard);
            }
            Operand::Opaque(register) => {
                let inputs = [inputs, &[self.builder.get(register, Width::W32)]].concat();
                let value = self.builder.unknown(Width::W32, &inputs);
                self.builder.set(register, value);
            }
            Operand::Memory(..) => {}
            _ => place.parts().iter().for_each(|part| self.clobber(part, inputs, guard)),
        }
    }

    /// All that an instruction could learn from these operands.
    pub fn inputs(&mut self, operands: &[Operand]) -> Vec<Value> {
        let inputs = |operand: &Operand| match *operand {
            Operand::Register(register, bits) => vec![self.builder.get(register, Type::unsigned(bits).width())],
            Operand::Opaque(register) => vec![self.builder.get(register, Width::W32)],
            Operand::Address(..) | Operand::Param(_) => vec![self.read(operand, Width::W64.into())],
            _ => self.inputs(operand.parts()),
        };
        operands.iter().flat_map(inputs).collect()
    }
}
