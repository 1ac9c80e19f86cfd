//! What an instruction does, as far as calls and the stack pointer depend on it.

/// A general register, or from [`Register::UNIFORM`] up a uniform one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u16);

impl Register {
    pub const STACK_POINTER: Self = Self(1);
    /// Holds a return address, and serves to park another register for a moment.
    pub const RETURN_ADDRESS: Self = Self(255);
    /// The first of the two in which the standard convention passes the return address.
    pub const LINK: Self = Self(20);
    pub const UNIFORM: u16 = 256;

    /// Whether the calling convention has a callee leave it as it was.
    pub fn survives_call(self) -> bool {
        matches!(self.0, 1 | 2 | 16..=19 | 22..=31) || ((32..255).contains(&self.0) && self.0 % 8 >= 4)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    /// The zero register too.
    Immediate(u32),
    /// A word of a constant bank.
    Constant {
        bank: u8,
        offset: u32,
    },
    Unknown,
}

impl Operand {
    pub const ZERO: Self = Self::Immediate(0);

    /// A general register, of which number 255 always reads as zero.
    pub fn general(number: u64) -> Self {
        if number == 255 { Self::ZERO } else { Self::Register(Register(number as u16)) }
    }

    /// The operand as a term of a sum. Nothing is tracked through a negation.
    pub fn negated_if(self, negated: bool) -> Self {
        if negated && self != Self::ZERO { Self::Unknown } else { self }
    }

    pub fn shifted_by(self, bits: u64) -> Self {
        self.negated_if(bits != 0)
    }
}

/// The memory that a load or store reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    /// The thread's stack.
    Local,
    /// Any of the above.
    Generic,
    Constant(u8),
}

/// The address `base + index + offset`, and how many 32-bit words are moved (0 for less than one).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub space: Space,
    pub base: Operand,
    pub index: Operand,
    pub offset: i32,
    pub words: u16,
}

impl Access {
    /// The words that a size field stands for. Every architecture encodes it alike.
    pub fn words(size_field: u64) -> u16 {
        match size_field {
            0..=3 => 0,
            4 => 1,
            5 => 2,
            _ => 4,
        }
    }
}

/// An entry of the hardware's reconvergence stack, before sm_70.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Sync,
    Break,
    Continue,
}

/// Where a call instruction gets its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// An offset in the same section.
    Offset(u32),
    /// An address that the loader fills in.
    Relocated,
    /// A pointer: an offset in the same section if `relative`, and otherwise an address.
    Pointer { pointer: Operand, relative: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A move is a sum with zeros.
    Sum([Operand; 3]),
    And(Operand, u32),
    Or(Operand, Operand),
    Select(Operand, Operand),
    Load(Access),
    /// Stores a register and those after it, or zeros.
    Store(Access, Operand),
    Call(Target),
    /// Goes to an offset in the same section.
    Branch(u32),
    /// Goes to one of the labels of a jump table.
    Switch,
    /// Leaves the function or ends the thread.
    Leave,
    /// Notes where a later [`Operation::Resume`] goes.
    Push(Token, u32),
    Resume(Token),
    /// Known to change nothing but its result.
    Other,
    /// May change any register, and the stack's contents.
    Unknown,
}

impl Operation {
    pub fn copy(operand: Operand) -> Self {
        Self::Sum([operand, Operand::ZERO, Operand::ZERO])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub operation: Operation,
    /// The first register that it writes, and how many.
    pub result: Option<(Register, u16)>,
    /// Whether a thread may pass over it.
    pub conditional: bool,
}

impl Instruction {
    pub fn writes(&self, register: Register) -> bool {
        self.result.is_some_and(|(first, count)| (first.0..first.0 + count).contains(&register.0))
    }
}

/// The result of an instruction that writes at most `most` registers. A run of registers is aligned to its length.
pub fn result(first: Operand, most: u16) -> Option<(Register, u16)> {
    let Operand::Register(first) = first else { return None };
    Some((first, most.clamp(1, 1 << first.0.trailing_zeros().min(3))))
}

/// The bit fields of an encoded instruction.
#[derive(Clone, Copy, Default)]
pub struct Bits(pub u128);

impl Bits {
    pub fn field(self, first: u32, length: u32) -> u64 {
        (self.0 >> first) as u64 & (u64::MAX >> (64 - length))
    }

    pub fn signed(self, first: u32, length: u32) -> i64 {
        (self.field(first, length) << (64 - length)) as i64 >> (64 - length)
    }

    pub fn flag(self, bit: u32) -> bool {
        self.field(bit, 1) == 1
    }

    pub fn register(self, first: u32) -> Operand {
        Operand::general(self.field(first, 8))
    }
}

/// The offset that lies `distance` bytes from `next`. One that lies outside any section matches no function.
pub fn relative(next: u32, distance: i64) -> u32 {
    u32::try_from(i64::from(next).saturating_add(distance)).unwrap_or(u32::MAX)
}
