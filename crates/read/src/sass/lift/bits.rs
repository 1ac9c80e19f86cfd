//! Moves, logic, shifts and the other instructions that rearrange bits.

use custack_model::body::Binary::{And, MinU, Or, Shl, ShrS, ShrU, Xor};
use custack_model::body::{Comparison, Space, Value, Width};

use super::machine::{Machine, width_if};
use super::registers::{PREDICATES, TRUE, UNIFORM_PREDICATES};
use crate::sass::instruction::{Operand, Register};

/// The numbers of three special registers.
const ZERO_REGISTER: u64 = 255;
const STACK_LIMIT_REGISTER: u64 = 55;
const SHARED_WINDOW_REGISTER: u64 = 47;

impl Machine<'_> {
    pub fn bitwise(&mut self) -> Option<()> {
        let value = match (self.at.operation(), self.at.form()) {
            // MOV.64 and UMOV.64 with an immediate
            (0x002 | 0x082, 2) => self.build.constant(Width::W64, self.field(24, 64)),
            // MOV to every lane, UMOV
            (0x002, _) if self.field(72, 4) != 0xf => return None,
            (0x002 | 0x082, _) => self.flexible(width_if(self.flag(80))),
            // HFMA2 of zeros, which serves as a move of an immediate
            (0x031 | 0x035, 2) if self.field(24, 8) == 255 && self.field(64, 24) == 0x1ff => self.flexible(Width::W32),
            // R2UR
            (0x0ca | 0x1c2, _) if self.field(84, 4) == 0 => self.read(self.at.bits.register(24), Width::W32),
            // RPCMOV
            (0x152 | 0x153, _) => {
                let (source, destination) = self.at.return_address_move()?;
                let value = self.read(source, Width::W32);
                self.write_at(destination, 0, value);
                return Some(());
            }
            // CS2R
            (0x005, _) if self.field(72, 8) == ZERO_REGISTER => self.build.constant(width_if(self.flag(80)), 0),
            // S2R of the stack's limit. Debug code traps below it, and a body is about the runs that fit.
            (0x119, _) if self.field(72, 8) == STACK_LIMIT_REGISTER => self.word(0),
            // S2R and S2UR of the high word of shared memory's address. Older code reads it from the driver's bank, so
            // it is given a place just before that.
            (0x119 | 0x1c3, _) if self.field(72, 8) == SHARED_WINDOW_REGISTER => {
                let address = self.context.bank_address(self.build, 0, None, -4);
                self.build.load(Space::Constant, address, 4)
            }
            // LOP3, ULOP3
            (0x012 | 0x092, _) => self.logic(),
            // SHF, USHF
            (0x019 | 0x099, _) => self.funnel_shift(),
            // PRMT, UPRMT
            (0x016 | 0x096, _) if self.field(72, 3) == 0 => self.permute()?,
            // SGXT, USGXT
            (0x01a | 0x09a, _) => {
                let [value, length] = self.sources(Width::W32);
                let length = self.build[length].constant().filter(|length| (1..32).contains(length))?;
                self.build.bit_field(value, 0, length as u32, self.flag(73))
            }
            // P2R, UP2UR
            (0x003 | 0x083, 4) if self.field(76, 2) == 0 && self.field(39, 25) == 0 => self.pack_predicates(),
            // R2P, UR2UP
            (0x004 | 0x084, 4) => return self.unpack_predicates(),
            // PLOP3, UPLOP3
            (0x01c | 0x09c, 4) => return self.predicate_logic(),
            _ => return None,
        };
        self.write(value)
    }

    /// The function of `inputs` with this truth table, in which the first input is the most significant.
    fn look_up(&mut self, table: u64, inputs: &[Value], width: Width) -> Value {
        let Some((&first, rest)) = inputs.split_first() else {
            return self.build.constant(width, table.wrapping_neg());
        };
        let half = 1 << rest.len();
        let all = (1 << half) - 1;
        let (when_clear, when_set) = (table & all, table >> half);
        let inverse = self.build.not(first);
        let (operator, operand, table) = match (when_clear, when_set) {
            _ if when_clear == when_set => return self.look_up(when_set, rest, width),
            (0, _) => (And, first, when_set),
            (_, 0) => (And, inverse, when_clear),
            _ if when_set == all => (Or, first, when_clear),
            _ if when_clear == all => (Or, inverse, when_set),
            _ if when_clear ^ when_set == all => (Xor, first, when_clear),
            _ => {
                let [one, other] = [when_set << half, when_clear].map(|table| self.look_up(table, inputs, width));
                return self.build.binary(Or, one, other);
            }
        };
        let other = self.look_up(table, rest, width);
        self.build.binary(operator, operand, other)
    }

    fn logic(&mut self) -> Value {
        let inputs: [_; 3] = self.sources(Width::W32);
        let value = self.look_up(self.field(72, 8), &inputs, Width::W32);
        if self.field(81, 3) != TRUE {
            let (zero, extra) = (self.word(0), self.predicate(87));
            let is_set = self.build.compare(Comparison::Ne, value, zero);
            let bit = self.build.binary(if self.flag(80) { And } else { Or }, is_set, extra);
            self.write_predicate(81, bit);
        }
        value
    }

    fn predicate_logic(&mut self) -> Option<()> {
        let last = self.predicate_of(self.at.is_uniform() || self.flag(67), 68);
        let inputs = [self.predicate(87), self.predicate(77), last];
        for (destination, table) in [(81, self.field(72, 5) << 3 | self.field(64, 3)), (84, self.field(16, 8))] {
            let bit = self.look_up(table, &inputs, Width::Bit);
            self.write_predicate(destination, bit);
        }
        Some(())
    }

    /// Shifts the 64 bits of two words, and keeps one word of that.
    fn funnel_shift(&mut self) -> Value {
        let [low, mut count, high] = self.sources(Width::W32);
        let (is_narrow, wraps, keeps_high) = (self.flag(74), self.flag(75), self.flag(80));
        let operator = match (self.flag(76), self.flag(73)) {
            (false, _) => Shl,
            (true, true) => ShrU,
            (true, false) => ShrS,
        };
        if wraps {
            count = self.build.binary_with(And, count, if is_narrow { 31 } else { 63 });
        }
        if keeps_high == (operator != Shl) {
            return self.build.binary(operator, if keeps_high { high } else { low }, count);
        }
        if is_narrow && !wraps {
            count = self.build.binary_with(MinU, count, 32);
        }
        let whole = self.build.pair(low, high);
        let shifted = self.build.binary(operator, whole, count);
        self.build.halves(shifted)[usize::from(keeps_high)]
    }

    /// Each digit of the selector picks one of the eight bytes of two words, or with its top bit that byte's sign.
    fn permute(&mut self) -> Option<Value> {
        let [first, selector, second] = self.sources(Width::W32);
        let selector = self.build[selector].constant()? as u32;
        let digit = |byte: u32| if byte < 4 { selector >> (4 * byte) & 15 } else { u32::MAX };
        let (mut result, mut byte) = (self.word(0), 0);
        while byte < 4 {
            let start = digit(byte);
            let source = if start & 4 == 0 { first } else { second };
            let is_sign = start >= 8;
            let continues = |more: &u32| digit(byte + more) == if is_sign { start } else { start + more };
            let length = (0..if is_sign { 4 } else { 4 - start % 4 }).take_while(continues).count() as u32;
            let field = if is_sign {
                let sign = self.build.bit_field(source, start % 4 * 8 + 7, 1, true);
                self.build.bit_field(sign, 0, length * 8, false)
            } else if byte == 0 && length < 4 && (length..4).all(|later| digit(later) == start + length - 1 + 8) {
                return Some(self.build.bit_field(source, start % 4 * 8, length * 8, true));
            } else {
                self.build.bit_field(source, start % 4 * 8, length * 8, false)
            };
            let placed = self.build.binary_with(Shl, field, (byte * 8).into());
            result = self.build.binary(Or, result, placed);
            byte += length;
        }
        Some(result)
    }

    /// The predicates that the immediate picks, each with its bit.
    pub fn picked_predicates(&self) -> impl Iterator<Item = (Register, u32)> + use<> {
        let first = if self.at.is_uniform() { UNIFORM_PREDICATES } else { PREDICATES };
        let mask = if let Operand::Immediate(mask) = self.at.flexible() { mask } else { u32::MAX };
        (0..TRUE as u32).filter(move |bit| mask >> bit & 1 == 1).map(move |bit| (Register(first + bit as u16), bit))
    }

    fn pack_predicates(&mut self) -> Value {
        let others = self.source(0, Width::W32);
        let mut result = self.build.binary_with(And, others, !self.field(32, 32));
        for (register, bit) in self.picked_predicates() {
            let (is_set, one, zero) = (self.get(register), self.word(1 << bit), self.word(0));
            let packed = self.build.select(is_set, one, zero);
            result = self.build.binary(Or, result, packed);
        }
        result
    }

    fn unpack_predicates(&mut self) -> Option<()> {
        let (packed, zero) = (self.source(0, Width::W32), self.word(0));
        for (register, bit) in self.picked_predicates() {
            let masked = self.build.binary_with(And, packed, 1 << (u64::from(bit) + 8 * self.field(76, 2)));
            let is_set = self.build.compare(Comparison::Ne, masked, zero);
            self.results.push((register, is_set));
        }
        Some(())
    }
}
