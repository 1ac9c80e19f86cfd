//! What arithmetic makes of the addresses in its operands.
//!
//! Pointer arithmetic is followed. Anything else lets an address escape, and gives an outside value. Only a 32-bit sum,
//! product or quotient is taken for a mere integer.

use custack_model::body::{Binary, Value, Width};

use super::atom::{Atom, Change, Set, may_be_function};
use super::evaluate::Run;
use super::memory::Words;
use super::shape;

/// A mask that clears more low bits than this does more than align.
const MAX_ALIGNMENT: u32 = 1 << 16;

impl Run<'_, '_> {
    /// What `value` may be, which is `one operator other`.
    pub fn binary(&mut self, value: Value, operator: Binary, one: Value, other: Value) -> Words {
        let [low, high] = self.words(value, operator, one, other);
        let is_low_word = self.body[value].width == Width::W64 || self.body.low_words.contains(&value);
        if !is_low_word || !self.solver.memory.sets.any(low, |atom| atom == Atom::Integer) {
            return [low, high];
        }
        let mark = self.solver.memory.sets.of(Atom::LowWord);
        [self.union(low, mark), high]
    }

    fn words(&mut self, value: Value, operator: Binary, one: Value, other: Value) -> Words {
        use Binary::*;
        let is_wide = self.body[value].width == Width::W64;
        match operator {
            Add | Sub => {
                let may_be_address = is_wide || self.body.low_words.contains(&value);
                self.sum(operator, one, other, !may_be_address && !shape::joins_bytes(self.body, value, 0))
            }
            MinU | MinS | MaxU | MaxS => self.join(self.values[one.index()], other),
            And | Or | Xor => [0, 1].map(|half| self.bitwise(operator, one, other, half)),
            Shl | Mul if is_wide => {
                let factor = self.body.constant(other).map_or(self.low(other), |_| Set::EMPTY);
                let lows = self.union(self.low(one), factor);
                let is_integer = shape::is_narrow(self.body, value) && !shape::joins_bytes(self.body, value, 0);
                let high = if is_integer { Set::INTEGER } else { self.mangled(&[one, other], Set::EMPTY) };
                [self.apply(lows, Change::Mangle), high]
            }
            _ => {
                let count = self.body.constant(other);
                let all = self.mangled(&[one, other][..if count.is_some() { 1 } else { 2 }], Set::EMPTY);
                let moves_bytes = matches!(operator, Shl | ShrU | ShrS) && count.is_none_or(|count| count % 8 == 0);
                [if is_wide || moves_bytes { all } else { self.apply(all, Change::Narrow) }; 2]
            }
        }
    }

    /// What may come of any word of some values, besides `more`. Bits carry no pointer.
    pub fn mangled(&mut self, inputs: &[Value], more: Set) -> Set {
        let words: Vec<_> = inputs.iter().flat_map(|input| self.values[input.index()]).collect();
        words.into_iter().fold(more, |all, word| {
            let word = self.apply(word, Change::Mangle);
            self.union(all, word)
        })
    }

    fn bitwise(&mut self, operator: Binary, one: Value, other: Value, half: usize) -> Set {
        let mask = self.body.constant(other).map(|mask| (mask >> (32 * half)) as u32);
        let change = match (operator, mask) {
            (Binary::And, Some(u32::MAX)) | (Binary::Or | Binary::Xor, Some(0)) => Change::Displace(0),
            (Binary::And, Some(mask)) if !mask < MAX_ALIGNMENT => Change::Index,
            (Binary::Or, Some(bits @ ..8)) => Change::SetBits(bits as i32),
            _ => Change::Mangle,
        };
        let is_plain_mask = mask.is_some_and(|mask| !may_be_function(mask as i32));
        let other = if is_plain_mask { Set::EMPTY } else { self.values[other.index()][half] };
        // A datum that is masked may become a part of an address.
        let read = if change == Change::Index { Change::ReadWord } else { Change::Displace(0) };
        let one = self.apply(self.values[one.index()][half], read);
        let [one, other] = [one, other].map(|word| self.apply(word, change));
        self.union(one, other)
    }

    fn sum(&mut self, operator: Binary, one: Value, other: Value, is_integer: bool) -> Words {
        let mut terms = [one, other].map(|term| self.values[term.index()]);
        if operator == Binary::Sub {
            terms[1] = terms[1].map(|word| self.apply(word, Change::Mangle));
        }
        if is_integer {
            terms = terms.map(|term| term.map(|word| self.apply(word, Change::Narrow)));
        }
        if let Some(bytes) = self.body.constant(other) {
            let added = if i32::try_from(bytes as i64).is_ok() { Set::EMPTY } else { terms[1][1] };
            let high = self.union(terms[0][1], added);
            return [self.apply(terms[0][0], Change::Displace(bytes as i32)), self.apply(high, Change::Index)];
        }
        let highs = self.union(terms[0][1], terms[1][1]);
        let high = self.apply(highs, Change::Index);
        let is_index = [one, other].map(|term| self.body[term].width == Width::W64 && shape::is_index(self.body, term));
        let low = match is_index {
            [false, true] => self.indexed(terms[0][0], terms[1][0]),
            [true, false] if operator == Binary::Add => self.indexed(terms[1][0], terms[0][0]),
            // A pointer plus a number points into the same object. Only two numbers make a number.
            _ => {
                let [ours, theirs] = [[0, 1], [1, 0]].map(|[own, other]| {
                    let change = if self.has_number(terms[other][0]) { Change::Index } else { Change::KeepPointers };
                    self.apply(terms[own][0], change)
                });
                self.union(ours, theirs)
            }
        };
        [low, high]
    }

    fn has_number(&self, set: Set) -> bool {
        self.solver.memory.sets.any(set, |atom| !matches!(atom, Atom::Pointer(..)))
    }

    /// Where `base` is a number, the index may itself be the pointer.
    fn indexed(&mut self, base: Set, index: Set) -> Set {
        let may_be_pointer = self.has_number(base);
        let (base, carried) = (self.apply(base, Change::Index), self.apply(index, Change::KeepObjects));
        let known = self.union(base, carried);
        self.union(known, if may_be_pointer { Set::ANYWHERE } else { Set::EMPTY })
    }
}
