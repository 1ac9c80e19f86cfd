//! Operands, and how they are read and written.

use custack_model::body::{Builder, Register, Symbol, Value, Width};

use super::decode::{Code, Guard, Instruction};
use super::names::Param;
use crate::ptx::syntax::number;

#[derive(Clone)]
pub enum Operand {
    /// With its bits. Where it has 8 or 16, the rest of its value is garbage.
    Register(Register, u32),
    /// A vector or a register of 128 bits. It holds one unknown word, computed from all that was put in it.
    Opaque(Register),
    Number(u64),
    Address(Symbol, u64),
    Param(Param),
    /// `[base+offset]`
    Memory(Box<Operand>, u64),
    /// `{a, b}` or `(a, b)`
    List(Vec<Operand>),
    /// `p|q`
    Both(Box<[Operand; 2]>),
    /// `!p`
    Not(Box<Operand>),
    /// Any other form, with the names in it.
    Unknown(Vec<Operand>),
}

impl Operand {
    pub fn register(register: Register, bits: Option<u32>) -> Self {
        bits.map_or(Self::Opaque(register), |bits| Self::Register(register, bits))
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Memory(inner, _) | Self::Not(inner) => std::slice::from_ref(inner),
            Self::List(parts) | Self::Unknown(parts) => parts,
            Self::Both(parts) => &parts[..],
            _ => &[],
        }
    }

    /// The items of a list, or else the operand itself.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// Visits the parameters that it names other than as `[name+offset]`.
    pub fn each_addressed_param(&self, visit: &mut impl FnMut(Param)) {
        match self {
            Self::Param(param) => visit(*param),
            Self::Memory(base, _) if matches!(**base, Self::Param(_)) => {}
            _ => self.parts().iter().for_each(|part| part.each_addressed_param(visit)),
        }
    }
}

/// The type that an instruction gives an operand.
#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub bits: u32,
    pub is_signed: bool,
}

impl From<Width> for Type {
    fn from(width: Width) -> Self {
        Self::unsigned(width.bits())
    }
}

impl Type {
    pub fn unsigned(bits: u32) -> Self {
        Self { bits, is_signed: false }
    }

    /// `s32`, `b8`, `pred` and the like.
    pub fn integer(modifier: &[u8]) -> Option<Self> {
        match (modifier, modifier.get(1..).and_then(number)) {
            (b"pred", _) => Some(Self::unsigned(1)),
            ([kind @ (b'b' | b'u' | b's'), ..], Some(bits @ (8 | 16 | 32 | 64))) => {
                Some(Self { bits: bits as u32, is_signed: *kind == b's' })
            }
            _ => None,
        }
    }

    /// For an instruction that only moves bits, a float's type will do too.
    pub fn moved(modifier: &[u8]) -> Option<Self> {
        match modifier {
            b"f32" => Some(Self::unsigned(32)),
            b"f64" => Some(Self::unsigned(64)),
            _ => Self::integer(modifier),
        }
    }

    pub fn width(self) -> Width {
        match self.bits {
            1 => Width::Bit,
            ..=32 => Width::W32,
            _ => Width::W64,
        }
    }
}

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
