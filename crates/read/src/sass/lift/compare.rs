//! Comparisons, and the instructions that choose between values.

use custack_model::body::Binary::{Add, And, MaxS, MaxU, MinS, MinU, Or, Sub, Xor};
use custack_model::body::Comparison::{self, Eq, LeS, LeU, LtS, LtU, Ne};
use custack_model::body::{Op, Value, Width};

use super::machine::{Machine, width_if};

/// A predicate operand that is never set.
const NEVER: u64 = 15;

impl Machine<'_> {
    pub fn comparison(&mut self) -> Option<()> {
        let sm = self.at.sm;
        let value = match self.at.operation() {
            // ISETP, UISETP
            0x00c | 0x08c => return self.set_predicates(),
            // SEL, USEL
            0x007 | 0x087 => self.choose(),
            // FSEL, which also moves the halves of a double
            0x008 if self.field(72, 15) == 0 && (self.at.has_immediate() || self.field(62, 2) == 0) => self.choose(),
            // IABS, UIABS
            operation @ (0x013 | 0x04d) if operation == 0x013 || sm >= 120 => {
                let (value, zero) = (self.flexible(Width::W32), self.word(0));
                let (is_negative, negated) = (self.build.compare(LtS, value, zero), self.build.negate(value));
                self.build.select(is_negative, negated, value)
            }
            // IMNMX, UIMNMX
            0x017 | 0x085 if !self.at.has_wide_integers() || self.field(77, 4) == NEVER => {
                let [a, b] = self.sources(width_if(self.flag(74)));
                self.extreme(a, b, self.flag(73))
            }
            _ => self.combined_extreme()?,
        };
        self.write(value)
    }

    /// The minima and maxima that came with sm_90, on whole words. They can also raise a negative result to 0.
    fn combined_extreme(&mut self) -> Option<Value> {
        let (is_signed, clamps) = (self.flag(72), self.flag(76));
        (self.at.sm >= 90 && self.field(73, 2) == 0 && (is_signed || !clamps)).then_some(())?;
        let [a, b] = match self.at.operation() {
            // VIMNMX, UVIMNMX
            0x048 => self.sources(Width::W32),
            0x04a if self.at.is_uniform() => self.sources(Width::W32),
            // VIMNMX3
            0x00f => {
                let [a, b, c] = self.sources(Width::W32);
                [self.extreme(a, b, is_signed), c]
            }
            // VIADDMNMX
            0x046 if !self.is_negated(2) => {
                let [a, b, c] = self.sources(Width::W32);
                [self.build.binary(if self.is_negated(1) { Sub } else { Add }, a, b), c]
            }
            _ => return None,
        };
        let value = self.extreme(a, b, is_signed);
        Some(if clamps { self.build.binary_with(MaxS, value, 0) } else { value })
    }

    fn choose(&mut self) -> Value {
        let width = width_if(self.at.selects_pair());
        let other = match (width, self.at.form()) {
            (Width::W64, 2) => self.build.constant(width, self.at.bits.signed(32, 33) as u64),
            (Width::W64, 3) => self.read(self.at.register(32), width),
            _ => self.flexible(width),
        };
        let (bit, one) = (self.predicate(87), self.source(0, width));
        self.build.select(bit, one, other)
    }

    /// The smaller value if the predicate operand is set, and otherwise the larger.
    fn extreme(&mut self, a: Value, b: Value, is_signed: bool) -> Value {
        let operators = if is_signed { [MinS, MaxS] } else { [MinU, MaxU] };
        let [least, most] = operators.map(|operator| self.build.binary(operator, a, b));
        let wants_least = self.predicate(87);
        self.build.select(wants_least, least, most)
    }

    fn set_predicates(&mut self) -> Option<()> {
        let joined_by = *[And, Or, Xor].get(self.field(74, 2) as usize)?;
        let [a, b] = self.sources(width_if(self.flag(80)));
        let (less, at_most) = if self.flag(73) { (LtS, LeS) } else { (LtU, LeU) };
        let (test, a, b) = match self.field(76, 3) {
            1 => (less, a, b),
            2 => (Eq, a, b),
            3 => (at_most, a, b),
            4 => (less, b, a),
            5 => (Ne, a, b),
            6 => (at_most, b, a),
            _ => return None,
        };
        let holds = match (self.flag(72), self.flag(80)) {
            (true, true) => return None,
            (true, false) => self.compare_high(test, a, b),
            (false, _) => self.build.compare(test, a, b),
        };
        let other = self.predicate(87);
        for (destination, bit) in [(81, holds), (84, self.build.not(holds))] {
            let joined = self.build.binary(joined_by, bit, other);
            self.write_predicate(destination, joined);
        }
        Some(())
    }

    /// Compares two high words. Where they are equal, the outcome is that of the low words, which is an operand.
    fn compare_high(&mut self, test: Comparison, a: Value, b: Value) -> Value {
        let of_lows = self.predicate(68);
        let unsigned = match test {
            LtS => LtU,
            LeS => LeU,
            other => other,
        };
        if let Op::Compare(found, low_a, low_b) = self.build[of_lows].op
            && found == unsigned
            && self.build[low_a].width == Width::W32
        {
            let mut join = |lows: [Value; 2]| {
                let wholes = [self.build.pair(lows[0], a), self.build.pair(lows[1], b)];
                (wholes.iter().filter(|&&whole| matches!(self.build[whole].op, Op::Pair(..))).count(), wholes)
            };
            let straight = join([low_a, low_b]);
            // The operands of an equality may have been put in another order.
            let crossed = matches!(test, Eq | Ne).then(|| join([low_b, low_a]));
            let (_, [a, b]) = crossed.filter(|crossed| crossed.0 < straight.0).unwrap_or(straight);
            return self.build.compare(test, a, b);
        }
        let (are_equal, of_highs) = (self.build.compare(Eq, a, b), self.build.compare(test, a, b));
        self.build.select(are_equal, of_lows, of_highs)
    }
}
