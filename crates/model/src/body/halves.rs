//! Splits 64-bit values into words, and finds them again from their words.
//!
//! Each 64-bit value is split when it is made, into the words that 32-bit code would compute for it. So joining two
//! words is mostly a look-up.

use super::Binary::*;
use super::value::converted;
use super::{Access, Builder, Op, Port, Space, Symbol, Value, Width};

/// How far into two words their common shape is followed.
const MAX_DEPTH: u32 = 6;
/// No GPU gives a thread more stack.
const MAX_FRAME_BYTES: i64 = 1 << 20;

impl Builder {
    /// The low and the high word of a 64-bit value.
    pub fn halves(&self, whole: Value) -> [Value; 2] {
        self.halves[&whole]
    }

    /// The low word of a 64-bit value.
    pub fn low(&self, whole: Value) -> Value {
        self.halves(whole)[0]
    }

    /// The high word of a 64-bit value.
    pub fn high(&self, whole: Value) -> Value {
        self.halves(whole)[1]
    }

    pub(super) fn split(&mut self, whole: Value) {
        let [low, high] = self.simple_halves(whole);
        let low = low.unwrap_or_else(|| self.intern(Op::Low(whole), Width::W32));
        let high = high.unwrap_or_else(|| self.intern(Op::High(whole), Width::W32));
        self.halves.insert(whole, [low, high]);
        self.wholes.entry([low, high]).or_insert(whole);
    }

    /// Records that `low` is another way to write the low word of `whole`.
    pub fn note_low(&mut self, whole: Value, low: Value) {
        self.wholes.entry([low, self.high(whole)]).or_insert(whole);
    }

    fn simple_halves(&mut self, whole: Value) -> [Option<Value>; 2] {
        let words = match self[whole].op {
            Op::Constant(number) => [number, number >> 32].map(|word| self.constant(Width::W32, word)),
            Op::Argument(Port(first)) => [first, first + 1].map(|port| self.argument(Port(port))),
            Op::Result(call, Port(first)) => [first, first + 1].map(|port| self.result(call, Port(port))),
            Op::Parameter(first) => [first, first + 4].map(|offset| self.intern(Op::Parameter(offset), Width::W32)),
            Op::Load(Access { space: Space::Constant, address, .. }) => [0, 4].map(|offset| {
                let address = self.binary_with(Add, address, offset);
                self.load(Space::Constant, address, 4)
            }),
            Op::Pair(low, high) => [low, high],
            Op::ZeroExtend(low) => [low, self.constant(Width::W32, 0)],
            Op::SignExtend(low) => [low, self.binary_with(ShrS, low, 31)],
            Op::Select(bit, a, b) => [0, 1].map(|half| self.select(bit, self.halves(a)[half], self.halves(b)[half])),
            Op::Binary(operator @ (And | Or | Xor), a, b) => {
                [0, 1].map(|half| self.binary(operator, self.halves(a)[half], self.halves(b)[half]))
            }
            Op::Binary(operator @ (Add | Sub | Mul), a, b) => {
                return [Some(self.binary(operator, self.low(a), self.low(b))), None];
            }
            Op::Binary(Shl, a, count) => {
                let beyond = self[count].constant().and_then(|count| count.checked_sub(32));
                let high = beyond.map(|count| self.binary_with(Shl, self.low(a), count));
                return [Some(self.binary(Shl, self.low(a), count)), high];
            }
            Op::Binary(operator @ (ShrU | ShrS), a, count) => {
                let beyond = self[count].constant().and_then(|count| count.checked_sub(32));
                let low = beyond.map(|count| self.binary_with(operator, self.high(a), count));
                return [low, Some(self.binary(operator, self.high(a), count))];
            }
            _ => return [None; 2],
        };
        words.map(Some)
    }

    /// A word as a 64-bit value. One that is already that wide stays as it is.
    pub fn extend(&mut self, word: Value, signed: bool) -> Value {
        match self[word].constant() {
            _ if self[word].width == Width::W64 => word,
            Some(number) => self.constant(Width::W64, if signed { Width::W32.signed(number) as u64 } else { number }),
            None if signed => self.intern(Op::SignExtend(word), Width::W64),
            None => {
                // Nothing that is this near to the frame wraps around.
                let (base, offset) = self.base_and_offset(word);
                let is_near = base.is_some_and(|base| matches!(self[base].op, Op::Low(_)))
                    && Width::W32.signed(offset).abs() < MAX_FRAME_BYTES;
                let whole = is_near.then(|| self.frame_address(word, 0));
                whole.flatten().unwrap_or_else(|| self.intern(Op::ZeroExtend(word), Width::W64))
            }
        }
    }

    /// The whole address, if `word` adds something to the low word of the frame's.
    fn frame_address(&mut self, word: Value, depth: u32) -> Option<Value> {
        match self[word].op {
            Op::Low(whole) if self[whole].op == Op::Address(Symbol::Frame) => Some(whole),
            Op::Binary(Add, a, b) if depth < MAX_DEPTH && self[word].width == Width::W32 => {
                [(a, b), (b, a)].into_iter().find_map(|(base, offset)| {
                    let base = self.frame_address(base, depth + 1)?;
                    let offset = self.extend(offset, true);
                    Some(self.binary(Add, base, offset))
                })
            }
            _ => None,
        }
    }

    /// An address of 32 or 64 bits as one of 64, without a window and with its constant offset still last.
    pub(super) fn widen_address(&mut self, address: Value) -> Value {
        let (Some(mut base), offset) = self.base_and_offset(address) else { return self.extend(address, false) };
        while let Some(inner) = converted(&self.nodes, base) {
            base = inner;
        }
        let whole = if let Op::Low(whole) = self[base].op { Some(whole) } else { self.frame_address(base, 0) };
        let base = whole.unwrap_or_else(|| self.extend(base, false));
        self.binary_with(Add, base, self[address].width.signed(offset) as u64)
    }

    /// The 64-bit value with these words.
    pub fn pair(&mut self, low: Value, high: Value) -> Value {
        self.pair_within(low, high, 0)
    }

    fn pair_within(&mut self, low: Value, high: Value, depth: u32) -> Value {
        if self[high].constant() == Some(0) {
            return self.extend(low, false);
        }
        if let Some(&whole) = self.wholes.get(&[low, high]) {
            return whole;
        }
        let whole = if depth < MAX_DEPTH { self.common_shape(low, high, depth + 1) } else { None };
        let whole = whole.unwrap_or_else(|| self.intern(Op::Pair(low, high), Width::W64));
        self.wholes.insert([low, high], whole);
        whole
    }

    fn common_shape(&mut self, low: Value, high: Value, depth: u32) -> Option<Value> {
        let is_next = |first: Port, second: Port| first.0.is_multiple_of(2) && second.0 == first.0 + 1;
        let op = match (&self[low].op, &self[high].op) {
            (&Op::Constant(low), &Op::Constant(high)) => Op::Constant(high << 32 | low),
            (&Op::Argument(first), &Op::Argument(second)) if is_next(first, second) => Op::Argument(first),
            (&Op::Result(call, first), &Op::Result(same, second)) if call == same && is_next(first, second) => {
                Op::Result(call, first)
            }
            (&Op::Parameter(first), &Op::Parameter(second)) if first % 8 == 0 && second == first + 4 => {
                Op::Parameter(first)
            }
            (&Op::Load(first @ Access { space: Space::Constant, bytes: 4, .. }), &Op::Load(second)) => {
                let next = Access { address: self.binary_with(Add, first.address, 4), ..first };
                (second == next).then_some(Op::Load(Access { bytes: 8, ..first }))?
            }
            _ => return self.common_operation(low, high, depth),
        };
        Some(self.intern(op, Width::W64))
    }

    fn common_operation(&mut self, low: Value, high: Value, depth: u32) -> Option<Value> {
        if high == self.binary_with(ShrS, low, 31) {
            return Some(self.extend(low, true));
        }
        match (&self[low].op, &self[high].op) {
            (&Op::Phi(block, _), &Op::Phi(same, _)) if block == same => {
                let whole = self.push(Op::Phi(block, Vec::new()), Width::W64);
                self.halves.insert(whole, [low, high]);
                self.paired_phis.push(whole);
                Some(whole)
            }
            (&Op::Select(bit, ..), _) | (_, &Op::Select(bit, ..)) => {
                let [one, other] = [bit, self.not(bit)].map(|bit| {
                    let (low, high) = (self.given(bit, low), self.given(bit, high));
                    self.pair_within(low, high, depth)
                });
                Some(self.select(bit, one, other))
            }
            _ => [(And, u32::MAX.into()), (Or, 0), (Xor, 0)].into_iter().find_map(|(operator, neutral)| {
                let [masked_low, masked_high] = [low, high].map(|word| self.constant_operand(operator, word));
                masked_low.or(masked_high)?;
                let (low, low_mask) = masked_low.unwrap_or((low, neutral));
                let (high, high_mask) = masked_high.unwrap_or((high, neutral));
                let whole = self.pair_within(low, high, depth);
                Some(self.binary_with(operator, whole, high_mask << 32 | low_mask))
            }),
        }
    }
}
