//! Single bits that steer arithmetic, such as a sign that rounds a division.
//!
//! Such a bit depends on every bit of some number, and would make each bit of the result do so too. So the arithmetic
//! is done with a variable that stands in for it, and the bit is put back once a set has been worked out.

use super::arithmetic::Bits;
use super::bdd::Bdd;
use super::encode::Encoder;
use super::words::{Fate, Leaf};

impl Encoder<'_, '_> {
    /// From now on, results need be right only for the states in `set`.
    pub fn assume(&mut self, set: Bdd) {
        if std::mem::replace(&mut self.assumed, set) != set {
            self.forget_encodings();
        }
    }

    /// A constant where the assumption decides `bit`, and otherwise the word for `leaf` if the bit needs a stand-in.
    fn stand_in(&mut self, bit: Bdd, leaf: Leaf, is_high: bool) -> Bdd {
        match self.words.diagrams.and(self.assumed, bit) {
            Bdd::FALSE => Bdd::FALSE,
            both if both == self.assumed => Bdd::TRUE,
            _ if self.words.diagrams.is_compound(bit) => self.words.bits(None, leaf, 1, is_high)[0],
            _ => bit,
        }
    }

    /// What to choose by in place of `bit`.
    pub fn choice(&mut self, bit: Bdd) -> Bdd {
        self.stand_in(bit, Leaf::Choice(bit), false)
    }

    /// What to add in place of `number`, if all of its bits that vary are the same.
    pub fn addend(&mut self, number: Bits, is_high: bool) -> Bits {
        let mut varying = number.iter().copied().filter(|bit| !bit.is_constant());
        let Some(bit) = varying.next().filter(|&bit| varying.all(|other| other == bit)) else { return number };
        let carry = self.stand_in(bit, Leaf::Carry(bit), is_high && self.strategy.orders_halves);
        number.into_iter().map(|it| if it == bit { carry } else { it }).collect()
    }

    /// `set` without stand-ins. It may gain states, so it must not be negated afterwards.
    pub fn put_back(&mut self, mut set: Bdd) -> Bdd {
        let is_stand_in = |leaf| matches!(leaf, Leaf::Choice(_) | Leaf::Carry(_));
        // The bit of a stand-in holds only older ones, so the youngest goes first.
        while self.words.diagrams.has_budget() && self.words.iter().any(|word| is_stand_in(word.leaf)) {
            let Some(id) = self.words.support(set).into_iter().rfind(|&id| is_stand_in(self.words[id].leaf)) else {
                break;
            };
            let leaf = self.words[id].leaf;
            let fate = match leaf {
                Leaf::Carry(bit) if self.depends_on_left_out(bit) => Fate::Forget,
                Leaf::Carry(bit) | Leaf::Choice(bit) => Fate::Replace(vec![bit]),
                _ => Fate::Forget,
            };
            set = self.words.rewrite(set, vec![(id, fate)]);
        }
        set
    }

    fn depends_on_left_out(&mut self, bit: Bdd) -> bool {
        self.words.support(bit).into_iter().any(|id| self.leaves_out(&self.words[id]))
    }
}
