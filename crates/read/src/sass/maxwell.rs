//! The 8-byte instructions of sm_50 to sm_62. Each three follow a control word.
//!
//! The top bits name the operation. Most operations have three encodings, for a register, a constant and an immediate.

use fearless_simd::prelude::*;

use super::filter::{Batch, Filter, is_between};
use super::instruction::{Access, Bits, Instruction, Operand, Operation, Space, Target, Token, relative, result};

pub const INSTRUCTION_BYTES: u32 = 8;
/// The first bit of the size of a load or store that names its space.
pub const SIZE_FIELD: u32 = 48;

const ALWAYS: u64 = 7;
const ANY_CONDITION_CODE: u64 = 15;

const JMX: u16 = 0xe200;
const JMP: u16 = 0xe210;
const JCAL: u16 = 0xe220;
const BRA: u16 = 0xe240;
const BRX: u16 = 0xe250;
const CAL: u16 = 0xe260;
const PRET: u16 = 0xe270;
const SSY: u16 = 0xe290;
const PBK: u16 = 0xe2a0;
const PCNT: u16 = 0xe2b0;

pub fn is_control_word(offset: u32) -> bool {
    offset.is_multiple_of(32)
}

fn control_opcode(word: u64) -> u16 {
    (word >> 48) as u16 & 0xfff0
}

/// Which instructions of the batch pass the filter.
#[inline(always)]
pub fn passes<S: Simd>(batch: Batch<S>, filter: Filter) -> S::mask32s {
    const SIGN: u32 = 1 << 23;
    let Batch { low, high, .. } = batch;
    let opcode = high >> 16 & 0xfff0;
    match filter {
        Filter::Notable => {
            let distance = (((high << 12 | low >> 20) & 0xff_ffff) ^ SIGN) - SIGN;
            let stays = opcode.simd_eq(u32::from(BRA)) & !batch.leaves(distance);
            (low & 0xff).simd_eq(1) | (is_between::<S>(opcode, JMX, CAL) & !stays)
        }
        Filter::Branch => is_between::<S>(opcode, BRA, PCNT),
        Filter::LocalAccess => (high >> 16 & 0xffe8).simd_eq(0xef40),
    }
}

/// The fields of the instruction that may be an immediate. 0 stands for none.
pub fn immediates(word: u64) -> [u32; 2] {
    let field = (word >> 20) as u32;
    if word >> 48 < 0x4000 { [field, field & 0x7ffff] } else { [0, 0] }
}

/// `earlier` gives the instructions before this one, nearest first.
pub fn decode(word: u64, offset: u32, earlier: impl Iterator<Item = u64>) -> Instruction {
    let encoded = Encoded { bits: Bits(word.into()), top: (word >> 48) as u16, next: offset.saturating_add(8) };
    let guarded = encoded.bits.field(16, 4) != ALWAYS;
    if let Some((operation, conditional)) = encoded.control(guarded, earlier) {
        return Instruction { operation, result: None, conditional };
    }
    let (operation, written) = encoded.arithmetic().or_else(|| encoded.memory()).unwrap_or_else(|| encoded.other());
    let first = if written == 0 { Operand::ZERO } else { encoded.bits.register(0) };
    Instruction { operation, result: result(first, written), conditional: guarded }
}

/// A `BRX` is a call when a `PRET` has just pushed an address to return to.
fn follows_return_push(earlier: impl Iterator<Item = u64>) -> bool {
    earlier.map(control_opcode).find(|opcode| matches!(*opcode, JMX | JMP | JCAL | BRX | CAL | PRET)) == Some(PRET)
}

struct Encoded {
    bits: Bits,
    top: u16,
    next: u32,
}

impl Encoded {
    /// The opcode of the register encoding, and the second operand of this one.
    fn opcode_and_operand(&self) -> (u16, Operand) {
        let bits = self.bits;
        let opcode = self.top & 0xfff8;
        let immediate = Operand::Immediate(bits.field(20, 19) as u32 | if bits.flag(56) { !0 << 19 } else { 0 });
        let constant = Operand::Constant { bank: bits.field(34, 5) as u8, offset: bits.field(20, 14) as u32 * 4 };
        match opcode >> 8 {
            0x36 | 0x37 => (0x5b00 | opcode & 0xff, immediate),
            0x38 | 0x39 => (0x5c00 | opcode & 0xff, immediate),
            0x4b | 0x4c => (opcode + 0x1000, constant),
            _ => (opcode, bits.register(20)),
        }
    }

    /// The operations that pointers pass through, with how many registers they write.
    fn arithmetic(&self) -> Option<(Operation, u16)> {
        let bits = self.bits;
        let (a, (opcode, b)) = (bits.register(8), self.opcode_and_operand());
        let negated = |operand: Operand, bit| operand.negated_if(bits.flag(bit));
        let sum = |a, b| Operation::Sum([a, b, Operand::ZERO]);
        let long_immediate = bits.field(20, 32) as u32;
        let operation = match (opcode, b) {
            // MOV32I, LOP32I.AND, IADD32I
            (0x0100 | 0x0108, _) => Operation::copy(Operand::Immediate(long_immediate)),
            (0x0400..=0x0418, _) => Operation::And(a, long_immediate),
            (0x1c00..=0x1df8, _) if !bits.flag(53) => sum(negated(a, 56), Operand::Immediate(long_immediate)),
            // MOV, SEL, LOP.AND
            (0x5c98, _) => Operation::copy(b),
            (0x5ca0, _) => Operation::Select(a, b),
            (0x5c40, Operand::Immediate(mask)) if bits.field(39, 4) == 0 => Operation::And(a, mask),
            // LOP.OR, and I2I between whole words, with which debug code forms stack addresses
            (0x5c40, _) if bits.field(39, 4) == 0b0100 => Operation::Or(a, b),
            (0x5ce0, _) if bits.field(8, 4) == 0b1010 && bits.field(41, 10) == 0 => Operation::copy(b),
            // IADD, ISCADD and LEA, unless they add a carry
            (0x5c10, _) if !bits.flag(43) => sum(negated(a, 49), negated(b, 48)),
            (0x5c18, _) => sum(negated(a, 49).shifted_by(bits.field(39, 5)), negated(b, 48)),
            (0x5bd0, _) if !bits.flag(46) => sum(negated(a, 45).shifted_by(bits.field(39, 5)), b),
            // IADD3, unless it adds a carry or takes halves of its registers
            (0x5cc0, _) if !bits.flag(48) && (self.top >> 8 != 0x5c || bits.field(31, 8) == 0) => {
                Operation::Sum([negated(a, 51), negated(b, 50), negated(bits.register(39), 49)])
            }
            _ => return None,
        };
        Some((operation, 1))
    }

    fn memory(&self) -> Option<(Operation, u16)> {
        let bits = self.bits;
        let access = |space, offset: i64, size_at| Access {
            space,
            base: bits.register(8),
            index: Operand::ZERO,
            offset: offset as i32,
            words: Access::words(bits.field(size_at, 3)),
        };
        let within = |space| access(space, bits.signed(20, 24), SIZE_FIELD);
        let generic = access(Space::Generic, bits.signed(20, 32), 53);
        let load = |access: Access| Some((Operation::Load(access), access.words.max(1)));
        match self.top & 0xfff8 {
            // LD, LDG, LDL, LDS, LDC
            0x8000..=0x9ff8 => load(generic),
            0xeed0 => load(within(Space::Global)),
            0xef40 => load(within(Space::Local)),
            0xef48 => load(within(Space::Shared)),
            0xef90 if bits.field(44, 2) == 0 => {
                load(access(Space::Constant(bits.field(36, 5) as u8), bits.signed(20, 16), 48))
            }
            // ST, STL
            0xa000..=0xbff8 => Some((Operation::Store(generic, bits.register(0)), 0)),
            0xef50 => Some((Operation::Store(within(Space::Local), bits.register(0)), 0)),
            _ => None,
        }
    }

    /// The instructions of which only the width of the result matters.
    fn other(&self) -> (Operation, u16) {
        let written = match self.opcode_and_operand().0 {
            // Comparisons, which write predicates
            0x5090 | 0x50a0 | 0x5b60 | 0x5b68 | 0x5b80 | 0x5b88 | 0x5bb0 | 0x5bb8 | 0x5c88 | 0x5cf0 | 0x5d20 => 0,
            0x7e00..=0x7ff8 => 0,
            // NOP, BPT, barriers, and stores that can't reach the stack
            0x50b0 | 0xe3a0 | 0xef98 | 0xf0a8 | 0xf0f0 | 0xebf8 | 0xeed8 | 0xef58 => 0,
            // Doubles and conversions
            0x5b70 | 0x5b78 | 0x5370 | 0x5378 | 0x5c50 | 0x5c70 | 0x5c80 | 0x5ca8 | 0x5cb0 | 0x5cb8 => 2,
            // The other arithmetic, in all its encodings
            0x0200..=0x1ff8 | 0x2800..=0x5df8 | 0x6000..=0x7df8 => 1,
            // SHFL, B2R, S2R
            0xef10 | 0xf0b8 | 0xf0c8 => 1,
            _ => return (Operation::Unknown, 1),
        };
        (Operation::Other, written)
    }

    /// The operations that send a thread elsewhere, with whether it may pass over them.
    fn control(&self, guarded: bool, earlier: impl Iterator<Item = u64>) -> Option<(Operation, bool)> {
        let bits = self.bits;
        let label = relative(self.next, bits.signed(20, 24));
        let conditional = guarded || bits.field(0, 5) != ANY_CONDITION_CODE;
        let through = |pointer, relative| Operation::Call(Target::Pointer { pointer, relative });
        let reads_constant = bits.flag(5);
        Some(match self.top & 0xfff0 {
            CAL | JCAL | JMP if reads_constant => (through(Operand::Unknown, self.top & 0xfff0 == CAL), true),
            CAL => (Operation::Call(Target::Offset(label)), false),
            JCAL | JMP => (Operation::Call(Target::Relocated), false),
            JMX => (through(bits.register(8), false), conditional),
            BRX if follows_return_push(earlier) => {
                (through(if label == 0 { bits.register(8) } else { Operand::Unknown }, true), conditional)
            }
            BRX => (Operation::Switch, conditional),
            BRA if reads_constant => (Operation::Switch, conditional),
            BRA => (Operation::Branch(label), conditional),
            PRET => (Operation::Other, false),
            SSY => (Operation::Push(Token::Sync, label), false),
            PBK => (Operation::Push(Token::Break, label), false),
            PCNT => (Operation::Push(Token::Continue, label), false),
            // EXIT, RET, BRK, CONT, SYNC
            0xe300 | 0xe320 => (Operation::Leave, conditional),
            0xe340 => (Operation::Resume(Token::Break), conditional),
            0xe350 => (Operation::Resume(Token::Continue), conditional),
            0xf0f0 if self.top & 8 != 0 => (Operation::Resume(Token::Sync), conditional),
            _ => return None,
        })
    }
}
