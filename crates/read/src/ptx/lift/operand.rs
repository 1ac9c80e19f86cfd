//! Operands and their types.

use custack_model::body::{Register, Symbol, Width};

use crate::ptx::syntax::number;

/// A `.param` variable of a device function or of a call. Each of its words is a register.
#[derive(Clone, Copy)]
pub struct Param {
    pub first: Register,
    pub words: u32,
    /// Where it is copied to in the frame, if the function takes its address.
    pub frame_offset: u64,
}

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
