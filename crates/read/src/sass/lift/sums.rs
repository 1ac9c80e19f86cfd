//! Additions and multiplications. A sum that takes in the carry of another is the high word of one 64-bit sum.

use custack_model::body::Binary::{self, Add, Mul, Shl, Sub};
use custack_model::body::{Comparison, Op, Value, Width};

use super::machine::{Machine, width_if};
use super::notes::Term;
use super::registers::TRUE;

/// With this bit a sum takes in carries, and a minus sign flips the bits of its term.
const EXTENDED: u32 = 74;
const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 1, 0], [1, 2, 0], [2, 0, 1]];

fn sorted([one, other]: [Value; 2]) -> [Value; 2] {
    [one.min(other), one.max(other)]
}

impl Machine<'_> {
    pub fn sum(&mut self) -> Option<()> {
        let (sm, operation) = (self.at.sm, self.at.operation());
        let none = Term { value: self.word(0), is_negated: false };
        match operation {
            // IADD3, UIADD3
            0x010 | 0x090 => {
                let terms = [0, 1, 2].map(|index| self.term(index, Width::W32));
                self.add(terms, true)
            }
            // UIADD3.64
            0x097 => self.add_wide(3),
            // IADD, IADD.64
            0x035 if sm >= 100 && matches!(self.at.form(), 1 | 4 | 6) => {
                if self.flag(73) {
                    return self.add_wide(2);
                }
                let [a, b] = [0, 1].map(|index| self.term(index, Width::W32));
                self.add([a, b, none], false)
            }
            // VIADD and UVIADD, unless they add halves or saturate
            0x036 | 0x049 if sm >= if operation == 0x036 { 90 } else { 120 } => {
                (self.field(73, 3) == 0 && !self.flag(80)).then_some(())?;
                let total = self.signed_sum(2, Width::W32);
                self.write(total)
            }
            // LEA, ULEA
            0x011 | 0x091 => {
                let shifted = Term { value: self.shifted_term(), is_negated: self.is_negated(0) };
                // The shift's field overlaps the sign of the last register.
                let addend = self.term(1, Width::W32);
                (self.at.source_field(1) == 32 && (!self.flag(80) || !shifted.is_negated || self.flag(EXTENDED)))
                    .then_some(())?;
                self.add([shifted, addend, none], false)
            }
            // IMAD, UIMAD
            0x024 | 0x0a4 => {
                let [a, b] = self.sources(Width::W32);
                let product = Term { value: self.build.binary(Mul, a, b), is_negated: false };
                let addend = self.term(2, Width::W32);
                let total = self.total([product, addend, none], false);
                self.write(total)
            }
            // IMAD.WIDE, IMAD.HI and their uniform twins
            0x025 | 0x0a5 | 0x027 | 0x0a6 if self.at.form() != 2 => {
                self.multiply_wide(matches!(operation, 0x027 | 0x0a6))
            }
            _ => None,
        }
    }

    fn term(&mut self, index: usize, width: Width) -> Term {
        Term { value: self.source(index, width), is_negated: self.is_negated(index) }
    }

    fn shifted_term(&mut self) -> Value {
        let (low, count) = (self.source(0, Width::W32), self.field(75, 5));
        if !self.flag(80) {
            return self.build.binary_with(Shl, low, count);
        }
        let high =
            if self.flag(73) { self.build.binary_with(Binary::ShrS, low, 31) } else { self.source(2, Width::W32) };
        let whole = self.build.pair(low, high);
        let shifted = self.build.binary_with(Shl, whole, count);
        self.build.high(shifted)
    }

    fn fold(&mut self, terms: impl IntoIterator<Item = Term>, width: Width) -> Value {
        let zero = self.build.constant(width, 0);
        terms
            .into_iter()
            .fold(zero, |sum, term| self.build.binary(if term.is_negated { Sub } else { Add }, sum, term.value))
    }

    /// The sum of the first `count` sources, with their signs.
    pub fn signed_sum(&mut self, count: usize, width: Width) -> Value {
        let terms: Vec<_> = (0..count).map(|index| self.term(index, width)).collect();
        self.fold(terms, width)
    }

    fn add_wide(&mut self, count: usize) -> Option<()> {
        (!self.flag(EXTENDED)).then_some(())?;
        let total = self.signed_sum(count, width_if(true));
        self.write(total)
    }

    fn carries_in(&mut self, has_two: bool) -> [Value; 2] {
        let clear = self.truth(false);
        match (self.flag(EXTENDED), has_two) {
            (false, _) => [clear; 2],
            (true, false) => [self.predicate(87), clear],
            (true, true) => [self.predicate(87), self.predicate(77)],
        }
    }

    pub fn as_number(&mut self, bit: Value, width: Width) -> Value {
        let [one, zero] = [1, 0].map(|number| self.build.constant(width, number));
        self.build.select(bit, one, zero)
    }

    /// What is really added for a term: its flipped bits, if it has a minus sign.
    fn addend(&mut self, term: Term) -> Value {
        if term.is_negated { self.build.not(term.value) } else { term.value }
    }

    fn total(&mut self, terms: [Term; 3], has_two_carries: bool) -> Value {
        if !self.flag(EXTENDED) {
            return self.fold(terms, Width::W32);
        }
        let carries = self.carries_in(has_two_carries);
        if let Some(&(lows, low)) = self.notes.carries.0.get(&sorted(carries)) {
            let whole = self.whole_sum(lows, terms);
            self.build.note_low(whole, low);
            return self.build.high(whole);
        }
        let mut addends = terms.map(|term| self.addend(term)).to_vec();
        addends.extend(carries.map(|carry| self.as_number(carry, Width::W32)));
        self.fold(addends.into_iter().map(|value| Term { value, is_negated: false }), Width::W32)
    }

    /// Any way to pair the low terms with the high ones gives the same sum. This takes the one that looks meant.
    fn whole_sum(&mut self, lows: [Term; 3], highs: [Term; 3]) -> Value {
        let pairs = lows.map(|low| {
            highs.map(|high| {
                let word = self.addend(Term { is_negated: high.is_negated != low.is_negated, ..high });
                let value = self.build.pair(low.value, word);
                let merit = match self.build[value].op {
                    Op::Pair(..) => 0,
                    Op::ZeroExtend(_) => 2,
                    Op::Constant(number) if i32::try_from(number as i64).is_err() => 1,
                    _ => 4,
                };
                (Term { value, ..low }, merit + u32::from(high.is_negated == low.is_negated))
            })
        });
        let chosen = |order: &[usize; 3]| [0, 1, 2].map(|low| pairs[low][order[low]]);
        let best =
            ORDERS.iter().rev().map(chosen).max_by_key(|pairs| pairs.iter().map(|(_, merit)| merit).sum::<u32>());
        self.fold(best.into_iter().flatten().map(|(term, _)| term), Width::W64)
    }

    fn add(&mut self, terms: [Term; 3], has_two_carries: bool) -> Option<()> {
        let total = self.total(terms, has_two_carries);
        let gives_two = has_two_carries && self.field(84, 3) != TRUE;
        if self.field(81, 3) != TRUE {
            let carries = self.carries_out(terms, total, has_two_carries, gives_two);
            if !self.flag(EXTENDED) && carries.iter().any(|&carry| self.build[carry].constant().is_none()) {
                self.notes.carries.0.insert(sorted(carries), (terms, total));
            }
            self.write_predicate(81, carries[0]);
            if gives_two {
                self.write_predicate(84, carries[1]);
            }
        }
        self.write(total)
    }

    /// Two bits that add up to the carry. Code only ever uses the two of a three-term sum together.
    fn carries_out(&mut self, terms: [Term; 3], total: Value, takes_two: bool, gives_two: bool) -> [Value; 2] {
        let clear = self.truth(false);
        let is_extended = self.flag(EXTENDED);
        let present: Vec<_> =
            terms.into_iter().filter(|term| term.is_negated || self.build[term.value].constant() != Some(0)).collect();
        match present[..] {
            [a, b] if !is_extended && !a.is_negated && !b.is_negated => {
                return [self.build.compare(Comparison::LtU, total, a.value), clear];
            }
            [a, b] | [b, a] if !is_extended && !a.is_negated => {
                return [self.build.compare(Comparison::LeU, b.value, a.value), clear];
            }
            [_, _, _] if !gives_two => return [self.build.unknown(Width::Bit, &[]), clear],
            _ => {}
        }
        let negations = if is_extended { 0 } else { present.iter().filter(|term| term.is_negated).count() };
        let mut wide = self.build.constant(Width::W64, negations as u64);
        for term in present {
            let addend = self.addend(term);
            let addend = self.build.extend(addend, false);
            wide = self.build.binary(Add, wide, addend);
        }
        for carry in self.carries_in(takes_two) {
            let addend = self.as_number(carry, Width::W64);
            wide = self.build.binary(Add, wide, addend);
        }
        let [first, second] = [1, 2].map(|least| {
            let least = self.word(least);
            self.build.compare(Comparison::LeU, least, self.build.high(wide))
        });
        [first, if gives_two { second } else { clear }]
    }

    /// The two words that were added, if `carry` is from their plain sum.
    pub fn terms_of(&mut self, carry: Value) -> Option<[Value; 2]> {
        let carries = sorted([carry, self.truth(false)]);
        let ([a, b, c], _) = *self.notes.carries.0.get(&carries)?;
        let is_plain = [a, b, c].iter().all(|term| !term.is_negated) && self.build[c.value].constant() == Some(0);
        is_plain.then_some([a.value, b.value])
    }

    fn multiply_wide(&mut self, keeps_high: bool) -> Option<()> {
        let is_signed = self.flag(73);
        let (factors, term) = (self.sources(Width::W32), self.term(2, Width::W64));
        let product = self.product(factors, is_signed);
        let total = if self.flag(EXTENDED) {
            let (addend, [carry, _]) = (self.addend(term), self.carries_in(false));
            self.high_product(factors, addend, carry).filter(|_| !is_signed).unwrap_or_else(|| {
                let (sum, carry) = (self.build.binary(Add, product, addend), self.as_number(carry, Width::W64));
                self.build.binary(Add, sum, carry)
            })
        } else {
            let total = self.build.binary(if term.is_negated { Sub } else { Add }, product, term.value);
            if !is_signed && !term.is_negated {
                let carry = self.build.compare(Comparison::LtU, total, term.value);
                self.note_middle(factors, term.value, total, carry);
                self.note_division(factors, term.value, total);
                self.write_predicate(81, carry);
            }
            total
        };
        self.write(if keeps_high { self.build.high(total) } else { total })
    }
}
