//! The 16-byte instructions of sm_70 and later.
//!
//! The low 9 bits name the operation, and the next 3 say which operands are registers, immediates or constants.

use fearless_simd::prelude::*;

use super::filter::{Batch, Filter, is_between};
use super::instruction::{Access, Bits, Instruction, Operand, Operation, Register, Space, Target, relative, result};

pub const INSTRUCTION_BYTES: u32 = 16;
/// The first bit of the size of a load or store.
pub const SIZE_FIELD: u32 = 73;

const ALWAYS: u64 = 7;
/// Set where an operand is a uniform register.
pub const UNIFORM_OPERAND: u32 = 91;

pub const CALL_ABS: u16 = 0x143;
pub const CALL_REL: u16 = 0x144;
const BRA: u16 = 0x147;
const WARPSYNC: u16 = 0x148;
const BRX: u16 = 0x149;
const JMP: u16 = 0x14a;
const JMX: u16 = 0x14c;
const EXIT: u16 = 0x14d;
pub const RET: u16 = 0x150;
const BRXU: u16 = 0x158;
const JMXU: u16 = 0x159;
pub const BPT: u16 = 0x15c;

/// Which instructions of the batch pass the filter.
#[inline(always)]
pub fn passes<S: Simd>(batch: Batch<S>, filter: Filter, sm: u16) -> S::mask32s {
    let Batch { low, high, .. } = batch;
    let operation = low & 0x1ff;
    match filter {
        Filter::Notable => {
            let distance = if sm < 90 { high & !3 } else { (high & !3) << 8 | (low >> 14 & 0x3fc) };
            (low & 0xff_0000).simd_eq(1 << 16)
                | is_between::<S>(operation, CALL_ABS, CALL_REL)
                | is_between::<S>(operation, JMP, JMX)
                | operation.simd_eq(u32::from(JMXU))
                | (operation.simd_eq(u32::from(BRA)) & batch.leaves(distance))
        }
        Filter::Branch => is_between::<S>(operation, BRA, BRX) | operation.simd_eq(u32::from(BRXU)),
        Filter::LocalAccess => (low & 0x1fb).simd_eq(0x183),
    }
}

/// The fields of the instruction's first 8 bytes that may be an immediate. 0 stands for none.
pub fn immediates(word: u64) -> [u32; 2] {
    let (operation, form) = (word as u16 & 0x1ff, word >> 9 & 7);
    let computes = operation < 0x100;
    if computes && matches!(form, 2 | 4) { [(word >> 32) as u32, (word >> 24) as u32] } else { [0, 0] }
}

pub fn decode(bytes: [u8; 16], offset: u32, sm: u16) -> Instruction {
    let encoded = Encoded::new(bytes, offset, sm);
    let guarded = encoded.bits.field(12, 4) != ALWAYS;
    if let Some((operation, conditional)) = encoded.control() {
        return Instruction { operation, result: None, conditional: guarded || conditional };
    }
    if let Some((source, destination)) = encoded.return_address_move() {
        return Instruction {
            operation: Operation::copy(source),
            result: result(destination, 1),
            conditional: guarded,
        };
    }
    let (operation, written) = if encoded.is_other_instruction() {
        (Operation::Unknown, 1)
    } else {
        encoded.arithmetic().or_else(|| encoded.memory()).unwrap_or_else(|| encoded.other())
    };
    let first = if written == 0 { Operand::ZERO } else { encoded.register(16) };
    Instruction { operation, result: result(first, written), conditional: guarded }
}

/// The fields of one instruction.
#[derive(Clone, Copy, Default)]
pub struct Encoded {
    pub bits: Bits,
    next: u32,
    pub sm: u16,
}

impl Encoded {
    pub fn new(bytes: [u8; 16], offset: u32, sm: u16) -> Self {
        Self { bits: Bits(u128::from_le_bytes(bytes)), next: offset.saturating_add(INSTRUCTION_BYTES), sm }
    }

    pub fn operation(&self) -> u16 {
        self.bits.field(0, 9) as u16
    }

    pub fn form(&self) -> u64 {
        self.bits.field(9, 3)
    }

    pub fn uniform_register(&self, first: u32) -> Operand {
        let zero = if self.sm < 100 { 63 } else { 255 };
        match self.bits.field(first, 8) & zero {
            number if number == zero => Operand::ZERO,
            number => Operand::Register(Register(Register::UNIFORM + number as u16)),
        }
    }

    /// Whether it runs once for the warp, on uniform registers and predicates.
    pub fn is_uniform(&self) -> bool {
        match self.operation() {
            // VOTEU
            0x086 => false,
            0x049..=0x05f => self.sm >= 120,
            operation => matches!(operation, 0x080..=0x0bf | 0x0cb | 0x1ac | 0x1b2 | 0x1b4..=0x1bc | 0x1c3 | 0x1e3),
        }
    }

    fn writes_uniform_registers(&self) -> bool {
        self.is_uniform() || matches!(self.operation(), 0x02f | 0x086 | 0x0ca | 0x0cc | 0x1c2 | 0x1c4)
    }

    /// A register of the kind that the instruction works on.
    pub fn register(&self, first: u32) -> Operand {
        if self.writes_uniform_registers() { self.uniform_register(first) } else { self.bits.register(first) }
    }

    fn constant(&self) -> Operand {
        if self.bits.flag(UNIFORM_OPERAND) {
            return Operand::Unknown;
        }
        Operand::Constant { bank: self.bits.field(54, 5) as u8, offset: self.bits.field(38, 16) as u32 }
    }

    pub fn has_immediate(&self) -> bool {
        matches!(self.form(), 2 | 4)
    }

    /// The operand in bits 32 to 63, the only one that can be other than a register.
    pub fn flexible(&self) -> Operand {
        match self.form() {
            1 => self.register(32),
            2 | 4 => Operand::Immediate(self.bits.field(32, 32) as u32),
            3 | 5 => self.constant(),
            6 | 7 => self.uniform_register(32),
            _ => Operand::Unknown,
        }
    }

    /// The first bit of one of the three source operands.
    pub fn source_field(&self, index: usize) -> u32 {
        (if matches!(self.form(), 2 | 3 | 7) { [24, 64, 32] } else { [24, 32, 64] })[index]
    }

    /// Whether the source operand that starts at this bit has a minus sign.
    pub fn is_negated(&self, field: u32) -> bool {
        match field {
            24 => self.bits.flag(72),
            32 => !self.has_immediate() && self.bits.flag(63),
            _ => self.bits.flag(75),
        }
    }

    /// The three source operands, with their signs.
    fn sources(&self) -> [Operand; 3] {
        let source = |index| {
            let field = self.source_field(index);
            let operand = if field == 32 { self.flexible() } else { self.register(field) };
            operand.negated_if(self.is_negated(field))
        };
        [source(0), source(1), source(2)]
    }

    /// Whether a modifier makes it compute or write something else than the tables have for its operation.
    pub fn is_other_instruction(&self) -> bool {
        match self.operation() {
            // IADD.XOR, IMUL.XOR, SHF.XOR
            0x010 | 0x024 | 0x025 => self.sm >= 100 && self.bits.flag(76),
            0x019 => self.sm >= 100 && self.bits.flag(77),
            // FMNMX.IS_A and its kin, which also say which operand they chose
            0x009 | 0x040 | 0x050 => self.sm >= 90 && self.bits.flag(65),
            // LDCU of 256 bits, or one that unpacks a texture's handle
            0x1ac => self.form() < 3 || self.bits.field(80, 2) != 0,
            _ => false,
        }
    }

    /// Whether a `SEL` or `USEL` chooses between pairs of registers.
    pub fn selects_pair(&self) -> bool {
        matches!((self.operation(), self.form()), (0x007 | 0x087, 2) | (0x007, 3 | 7) | (0x087, 6 | 7))
    }

    /// The operations that pointers pass through, with how many registers they write.
    fn arithmetic(&self) -> Option<(Operation, u16)> {
        let bits = self.bits;
        let [a, b, c] = self.sources();
        let adds_carry = bits.flag(74);
        let pair_if = |wide: bool| 1 + u16::from(wide);
        let sum = |terms| if adds_carry { Operation::Other } else { Operation::Sum(terms) };
        Some(match self.operation() {
            // MOV.64 and UMOV.64 with an immediate
            0x002 | 0x082 if self.form() == 2 => (Operation::copy(Operand::Immediate(bits.field(24, 32) as u32)), 2),
            // MOV, UMOV
            0x002 | 0x082 => (Operation::copy(self.flexible()), pair_if(bits.flag(80))),
            // SEL.64 with a register
            0x007 if self.form() == 3 => (Operation::Select(a, bits.register(32)), 2),
            // SEL, USEL
            0x007 | 0x087 => (Operation::Select(a, self.flexible()), pair_if(self.selects_pair())),
            // IADD3, UIADD3, UIADD3.64
            0x010 | 0x090 | 0x097 => (sum([a, b, c]), pair_if(self.operation() == 0x097)),
            // LEA and ULEA, unless they give the high half
            0x011 | 0x091 if !bits.flag(80) => (sum([a.shifted_by(bits.field(75, 5)), b, Operand::ZERO]), 1),
            // LOP3 as an AND with an immediate
            0x012 | 0x092 if self.form() == 4 && bits.field(72, 8) == 0xc0 => {
                (Operation::And(self.register(24), bits.field(32, 32) as u32), 1)
            }
            // IMAD, IMAD.WIDE and their uniform twins, which also serve as moves and adds
            0x024 | 0x025 | 0x0a4 | 0x0a5 => {
                let product = match (a, b) {
                    (Operand::ZERO, _) | (_, Operand::ZERO) => Operand::ZERO,
                    (_, Operand::Immediate(1)) => a,
                    _ => Operand::Unknown,
                };
                (sum([product, c, Operand::ZERO]), pair_if(self.operation() & 1 == 1))
            }
            // HFMA2 of zeros, which serves as a move of an immediate
            0x031 | 0x035 if self.form() == 2 && a == Operand::ZERO && b == Operand::ZERO => (Operation::copy(c), 1),
            // IADD, IADD.64
            0x035 if self.sm >= 100 && matches!(self.form(), 1 | 4 | 6) => {
                (sum([a, b, Operand::ZERO]), pair_if(bits.flag(73)))
            }
            // VIADD, unless it adds halves
            0x036 if self.sm >= 90 && bits.field(73, 3) == 0 => (Operation::Sum([a, b, Operand::ZERO]), 1),
            // R2UR
            0x0ca | 0x1c2 => (Operation::copy(bits.register(24)), 1),
            _ => return None,
        })
    }

    /// The source and destination of an `RPCMOV.32` of the low half.
    pub fn return_address_move(&self) -> Option<(Operand, Operand)> {
        let special = Operand::Register(Register::RETURN_ADDRESS);
        match (self.bits.field(0, 12), self.bits.field(24, 8)) {
            (0x352, 0) => Some((self.bits.register(32), special)),
            (0x353, 0) => Some((special, self.bits.register(16))),
            _ => None,
        }
    }

    /// The address and size of a load or store, whose uniform register, if it has one, is at bit `uniform_at`.
    pub fn access(&self, space: Space, uniform_at: u32) -> Access {
        let bits = self.bits;
        let has_uniform = bits.flag(UNIFORM_OPERAND);
        let is_descriptor = bits.flag(76) && self.sm >= 80 && matches!(space, Space::Global | Space::Generic);
        let offset = if space == Space::Generic && !has_uniform { bits.signed(32, 32) } else { bits.signed(40, 24) };
        Access {
            space,
            base: bits.register(24),
            index: if has_uniform && !is_descriptor { self.uniform_register(uniform_at) } else { Operand::ZERO },
            offset: offset as i32,
            words: Access::words(bits.field(SIZE_FIELD, 3)),
        }
    }

    pub fn memory(&self) -> Option<(Operation, u16)> {
        let bits = self.bits;
        let words = Access::words(bits.field(SIZE_FIELD, 3));
        let load = |access| Some((Operation::Load(access), words.max(1)));
        let constant = |base, offset: i64| {
            let space = Space::Constant(bits.field(54, 5) as u8);
            load(Access { space, base, index: Operand::ZERO, offset: offset as i32, words })
        };
        let has_uniform = bits.flag(UNIFORM_OPERAND);
        let access = |space, uniform_at| self.access(space, uniform_at);
        match (self.operation(), self.form()) {
            // ULDC, ULDC with an index, LDCU, LDC
            (0x0b9, 5) if !has_uniform => constant(Operand::ZERO, bits.signed(38, 16)),
            (0x0bb, 5) => constant(self.uniform_register(24), bits.signed(38, 16)),
            (0x1ac, 3) => constant(self.uniform_register(24), bits.signed(37, 17)),
            (0x182, 5) if !has_uniform && bits.field(78, 2) == 0 => constant(bits.register(24), bits.signed(38, 16)),
            // LD, LDG, LDL, LDS
            (0x180, _) => load(access(Space::Generic, 32)),
            (0x181, _) => load(access(Space::Global, 32)),
            (0x183, _) => load(access(Space::Local, 32)),
            (0x184, _) => load(access(Space::Shared, 32)),
            // ST, STL
            (0x185, _) => {
                let stored = bits.register(if has_uniform { 32 } else { 64 });
                Some((Operation::Store(access(Space::Generic, 64), stored), 0))
            }
            (0x187, _) => Some((Operation::Store(access(Space::Local, 64), bits.register(32)), 0)),
            _ => None,
        }
    }

    /// The instructions of which only the width of the result matters.
    fn other(&self) -> (Operation, u16) {
        let written = match self.operation() {
            // Comparisons, which write predicates
            0x004 | 0x00b | 0x00c | 0x01c | 0x02a | 0x034 | 0x102 => 0,
            // BMOV from one barrier register to another
            0x155 if self.form() == 7 => 0,
            // Barriers, fences and hints
            0x02d | 0x02e | 0x118 | 0x11a | 0x11b | 0x11d | 0x141 | 0x142 | 0x145 | 0x146 | WARPSYNC | 0x156 => 0,
            0x15c | 0x15d | 0x18f | 0x192 | 0x1ab | 0x1af..=0x1b1 | 0x1c5..=0x1c9 => 0,
            // Stores and copies that can't reach the stack
            0x044 | 0x17f | 0x186 | 0x188 | 0x18e | 0x1a6 | 0x1ae | 0x1b4..=0x1b7 | 0x1ba | 0x1bd => 0,
            // 32-bit integer and logic
            0x003 | 0x006 | 0x00f | 0x011..=0x016 | 0x019..=0x01b | 0x026 | 0x027 | 0x039 | 0x046 | 0x048 => 1,
            0x100 | 0x101 | 0x109 | 0x119 | 0x11c | 0x155 | 0x189 | 0x1a1 | 0x1aa => 1,
            // 16- and 32-bit floating point
            0x008..=0x00a | 0x020..=0x023 | 0x030..=0x033 | 0x035 | 0x03e | 0x040 | 0x043 | 0x045 | 0x104..=0x108 => 1,
            // 64-bit results
            0x005 | 0x017 | 0x028 | 0x029 | 0x02b | 0x049..=0x04b | 0x110..=0x113 | 0x14e => 2,
            // Atomics on shared and global memory
            0x18c | 0x18d | 0x1a3 | 0x1a8 | 0x1a9 => 4,
            _ if self.writes_uniform_registers() => 4,
            _ => return (Operation::Unknown, 1),
        };
        (Operation::Other, written)
    }

    fn relative_target(&self) -> u32 {
        let high = self.bits.signed(34, 48);
        let words = if self.sm < 90 { high } else { high << 8 | self.bits.field(16, 8) as i64 };
        relative(self.next, words << 2)
    }

    pub fn pointer(&self) -> Operand {
        match self.form() {
            _ if self.bits.flag(UNIFORM_OPERAND) => self.uniform_register(24),
            5 => self.constant(),
            _ => self.bits.register(24),
        }
    }

    /// The operations that send a thread elsewhere, with whether an operand can keep it from going.
    fn control(&self) -> Option<(Operation, bool)> {
        let bits = self.bits;
        let has_operand = self.form() != 4 || bits.flag(UNIFORM_OPERAND);
        let conditional = bits.field(87, 4) != ALWAYS;
        let operation = match self.operation() {
            CALL_REL if !has_operand => Operation::Call(Target::Offset(self.relative_target())),
            CALL_ABS | JMP if !has_operand => Operation::Call(Target::Relocated),
            CALL_REL => {
                let counts_from_section = self.relative_target() == 0;
                let pointer = if counts_from_section { self.pointer() } else { Operand::Unknown };
                Operation::Call(Target::Pointer { pointer, relative: true })
            }
            CALL_ABS | JMP | JMX | JMXU => {
                Operation::Call(Target::Pointer { pointer: self.pointer(), relative: false })
            }
            BRA => {
                let tests_divergence = bits.field(32, 2) != 0;
                return Some((
                    Operation::Branch(self.relative_target()),
                    conditional || has_operand || tests_divergence,
                ));
            }
            BRX | BRXU => Operation::Switch,
            EXIT | RET => Operation::Leave,
            _ => return None,
        };
        Some((operation, conditional))
    }
}
