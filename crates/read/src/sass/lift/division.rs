//! Finds the divisions in the sequence that ptxas writes for a 32-bit `div` or `rem`.
//!
//! It estimates `2^32 / d` in floating point, refines that with one multiplication, multiplies by `n` for a quotient
//! that may be slightly low, and corrects it twice. Each step is lifted as it is, since a program may write some of them
//! itself. Only the results of the last are taken for a quotient and a remainder.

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
        self.results.get(&value).copied().unwrap_or(value)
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

    /// Notes whether `total`, the unsigned product of two words plus `addend`, refines an estimate or makes use of one.
    pub fn note_division(&mut self, [a, b]: [Value; 2], addend: Value, total: Value) {
        let (zero, high) = (self.word(0), self.build.high(total));
        let [low_addend, high_addend] = self.build.halves(addend);
        for (one, other) in [(a, b), (b, a)].into_iter().filter(|_| low_addend == zero) {
            if let Some(divisor) = self.notes.divisions.divisor(Stage::Estimate, one)
                && [zero, one].contains(&high_addend)
                && self.less_product(zero, one, divisor).contains(&other)
            {
                let refined = if high_addend == one { high } else { self.build.binary(Add, one, high) };
                self.notes.divisions.stages.insert(refined, (Stage::Refined, divisor));
            }
            if let Some(divisor) = self.notes.divisions.divisor(Stage::Refined, one).filter(|_| high_addend == zero) {
                let exact = [DivU, RemU].map(|operator| self.build.binary(operator, other, divisor));
                for remainder in self.less_product(other, high, divisor) {
                    let once = self.corrected([high, remainder], divisor);
                    let twice = self.corrected(once, divisor);
                    self.notes.divisions.results.extend(twice.into_iter().zip(exact));
                }
            }
        }
    }

    fn corrected(&mut self, [quotient, remainder]: [Value; 2], divisor: Value) -> [Value; 2] {
        let is_low = self.build.compare(Comparison::LeU, divisor, remainder);
        let (more, less) = (self.build.binary_with(Add, quotient, 1), self.build.binary(Sub, remainder, divisor));
        [self.build.select(is_low, more, quotient), self.build.select(is_low, less, remainder)]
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
