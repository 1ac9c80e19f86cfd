//! Finds the divisions in the sequence that ptxas writes for a 32-bit `div` or `rem`.
//!
//! It estimates `2^32 / d` in floating point, refines that with one multiplication, multiplies by `n` for a quotient
//! that may be slightly low, and corrects it twice. Taking that quotient to be exact gives the same final results, and
//! leaves nothing to correct.

use custack_model::body::Binary::{Add, DivU, Mul, RemU, Sub};
use custack_model::body::{Comparison, Value, Width};

use super::machine::Machine;
use super::notes::{Divisions, Stage};

/// Added to the bits of a float, this multiplies it by a little less than 2^32.
const SCALE: u64 = 0xfff_fffe;

impl Divisions {
    fn divisor(&self, stage: Stage, value: Value) -> Option<Value> {
        self.stages.get(&value).filter(|(found, _)| *found == stage).map(|&(_, divisor)| divisor)
    }

    pub fn exact_form(&self, value: Value) -> Value {
        self.remainders.get(&value).copied().unwrap_or(value)
    }

    /// The outcome, if this tests whether a remainder needs correcting.
    pub fn outcome(&self, test: Comparison, a: Value, b: Value) -> Option<bool> {
        match test {
            Comparison::LtU if self.divisor(Stage::Remainder, a) == Some(b) => Some(true),
            Comparison::LeU if self.divisor(Stage::Remainder, b) == Some(a) => Some(false),
            _ => None,
        }
    }
}

impl Machine<'_> {
    /// Notes whether the floating-point instruction that gives `result` is a step towards an estimate.
    pub fn note_estimate(&mut self, result: Value) -> Option<()> {
        (matches!(self.at.operation(), 0x105 | 0x106 | 0x108) && (self.at.has_immediate() || self.field(62, 2) == 0))
            .then_some(())?;
        let (operand, modifiers) = (self.flexible(Width::W32), self.field(72, 16));
        let divisions = &self.notes.divisions;
        let stage = match self.at.operation() {
            // I2F.RP from 32 bits, signed or not: a signed divisor is an absolute value by now.
            0x106 if modifiers & !0x4 == 0x2090 => (Stage::Float, operand),
            // MUFU.RCP
            0x108 if modifiers == 0x10 => (Stage::Reciprocal, divisions.divisor(Stage::Float, operand)?),
            // F2I.FTZ.U32.TRUNC.NTZ
            0x105 if modifiers == 0x21f0 => {
                let (reciprocal, _) = self.build.constant_operand(Add, operand).filter(|(_, added)| *added == SCALE)?;
                (Stage::Estimate, divisions.divisor(Stage::Reciprocal, reciprocal)?)
            }
            _ => return None,
        };
        self.notes.divisions.stages.insert(result, stage);
        Some(())
    }

    /// What to take as the 64-bit product of these words, if one is an estimate.
    pub fn division_step(&mut self, [a, b]: [Value; 2]) -> Option<Value> {
        let estimate_of = |value| self.notes.divisions.divisor(Stage::Estimate, value);
        let (estimate, other, divisor) =
            [(a, b), (b, a)].into_iter().find_map(|(one, other)| Some((one, other, estimate_of(one)?)))?;
        let zero = self.word(0);
        if self.less_product(zero, estimate, divisor).contains(&other) {
            return Some(self.build.constant(Width::W64, 0));
        }
        let [quotient, remainder] = [DivU, RemU].map(|operator| self.build.binary(operator, other, divisor));
        for form in self.less_product(other, quotient, divisor) {
            self.notes.divisions.remainders.insert(form, remainder);
        }
        self.notes.divisions.stages.insert(remainder, (Stage::Remainder, divisor));
        let fraction = self.build.unknown(Width::W32, &[]);
        Some(self.build.pair(fraction, quotient))
    }

    /// The ways in which the code may write `from - a * b`.
    fn less_product(&mut self, from: Value, a: Value, b: Value) -> [Value; 3] {
        let [minus_a, minus_b] = [a, b].map(|factor| self.build.negate(factor));
        [(Sub, a, b), (Add, minus_a, b), (Add, a, minus_b)].map(|(operator, a, b)| {
            let product = self.build.binary(Mul, a, b);
            self.build.binary(operator, from, product)
        })
    }
}
