//! Finds the high half of a 64-bit product in the four 32-bit ones that make it up. Division by a constant needs it.

use custack_model::body::Binary::{Mul, MulHighU};
use custack_model::body::{Value, Width};

use super::machine::Machine;
use super::notes::Middle;

impl Machine<'_> {
    /// The 64-bit product of two words.
    pub fn product(&mut self, factors: [Value; 2], is_signed: bool) -> Value {
        let [a, b] = factors.map(|factor| self.build.extend(factor, is_signed));
        let product = self.build.binary(Mul, a, b);
        if !is_signed {
            self.notes.products.factors.insert(product, factors);
        }
        product
    }

    /// Notes that `sum` and `carry` come of adding the product of `factors` to `addend`.
    pub fn note_middle(&mut self, factors: [Value; 2], addend: Value, sum: Value, carry: Value) {
        if let Some(&others) = self.notes.products.factors.get(&addend) {
            self.notes.products.middles.insert(self.build.high(sum), Middle { factors: [factors, others], sum, carry });
        }
    }

    /// The high half of a product of two 64-bit values, if that is the product of `highs` plus `addend` and `carry`.
    pub fn high_product(&mut self, highs: [Value; 2], addend: Value, carry: Value) -> Option<Value> {
        let [low, high] = self.build.halves(addend);
        let middle = *self.notes.products.middles.get(&low)?;
        let terms = self.terms_of(carry)?;
        (high == self.as_number(middle.carry, Width::W32)).then_some(())?;
        let beside =
            |[one, other]: [Value; 2], known| (one == known).then_some(other).or((other == known).then_some(one));
        [highs, [highs[1], highs[0]]].into_iter().find_map(|[a_high, b_high]| {
            let (a_low, b_low) = (beside(middle.factors[0], b_high)?, beside(middle.factors[1], a_high)?);
            let lowest = self.product([a_low, b_low], false);
            (beside(terms, self.build.high(lowest))? == self.build.low(middle.sum)).then(|| {
                let (a, b) = (self.build.pair(a_low, a_high), self.build.pair(b_low, b_high));
                self.build.binary(MulHighU, a, b)
            })
        })
    }
}
