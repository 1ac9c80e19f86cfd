//! Makes arithmetic, in one form for the many ways that compilers write the same thing.

use super::Binary::{self, *};
use super::value::is_window;
use super::{Builder, Comparison, Op, Value, Width};

impl Builder {
    /// `a operator b`.
    pub fn binary(&mut self, operator: Binary, a: Value, b: Value) -> Value {
        let width = self[a].width;
        let rank = |value: Value| (self[value].constant().is_some(), is_window(&self.nodes, value), value);
        let (a, b) = if operator.commutes() && rank(a) > rank(b) { (b, a) } else { (a, b) };
        let simpler = match (self[a].constant(), self[b].constant()) {
            (Some(a), Some(b)) => operator.apply(width, a, b).map(|number| self.constant(width, number)),
            (None, Some(number)) => self.with_constant(operator, a, number),
            (Some(0), None) if matches!(operator, Shl | ShrU | ShrS) => Some(a),
            _ => self.with_variable(operator, a, b),
        };
        simpler.unwrap_or_else(|| self.intern(Op::Binary(operator, a, b), width))
    }

    /// `a operator number`.
    pub fn binary_with(&mut self, operator: Binary, a: Value, number: u64) -> Value {
        let width = if matches!(operator, Shl | ShrU | ShrS) { Width::W32 } else { self[a].width };
        let b = self.constant(width, number);
        self.binary(operator, a, b)
    }

    /// Every bit flipped.
    pub fn not(&mut self, a: Value) -> Value {
        self.binary_with(Xor, a, u64::MAX)
    }

    /// `0 - a`.
    pub fn negate(&mut self, a: Value) -> Value {
        let zero = self.constant(self[a].width, 0);
        self.binary(Sub, zero, a)
    }

    /// `length` bits of `a` from bit `first` on, extended to the width of `a`. They must lie within it.
    pub fn bit_field(&mut self, a: Value, first: u32, length: u32, signed: bool) -> Value {
        let spare = self[a].width.bits() - length;
        if signed {
            let at_top = self.binary_with(Shl, a, (spare - first).into());
            return self.binary_with(ShrS, at_top, spare.into());
        }
        let at_bottom = self.binary_with(ShrU, a, first.into());
        if first == spare { at_bottom } else { self.binary_with(And, at_bottom, !u64::MAX.unbounded_shl(length)) }
    }

    /// The other operand and the constant, if `value` applies `operator` to those.
    pub fn constant_operand(&self, operator: Binary, value: Value) -> Option<(Value, u64)> {
        match self[value].op {
            Op::Binary(found, a, b) if found == operator => Some((a, self[b].constant()?)),
            _ => None,
        }
    }

    fn with_constant(&mut self, operator: Binary, a: Value, number: u64) -> Option<Value> {
        let width = self[a].width;
        let is_all_ones = number == width.mask();
        let inner = self.constant_operand(operator, a);
        Some(match (operator, number) {
            (Add | Sub | Or | Xor | Shl | ShrU | ShrS, 0) | (Mul | DivU | DivS, 1) => a,
            (And, _) if is_all_ones => a,
            (Mul | And, 0) => self.constant(width, 0),
            (Or, _) if is_all_ones => self.constant(width, number),
            (Shl | ShrU, _) if number >= width.bits().into() => self.constant(width, 0),
            (Sub, _) => self.binary_with(Add, a, number.wrapping_neg()),
            (Mul, _) if is_all_ones => self.negate(a),
            (Mul, _) if number.is_power_of_two() => self.binary_with(Shl, a, number.ilog2().into()),
            (DivU, _) if number.is_power_of_two() => self.binary_with(ShrU, a, number.ilog2().into()),
            (RemU, _) if number.is_power_of_two() => self.binary_with(And, a, number - 1),
            (Shl | ShrU | ShrS, _) => self.binary_with(operator, inner?.0, (inner?.1 + number).min(64)),
            (Add | Mul | And | Or | Xor, _) if inner.is_some() => {
                self.binary_with(operator, inner?.0, operator.apply(width, inner?.1, number)?)
            }
            (Xor, _) => match self[a].op {
                Op::Compare(test, left, right) => self.compare(test.negated_and_swapped(), right, left),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn with_variable(&mut self, operator: Binary, a: Value, b: Value) -> Option<Value> {
        match operator {
            Sub | Xor if a == b => Some(self.constant(self[a].width, 0)),
            // Debug code swaps two registers with three of these.
            Xor => [(a, b), (b, a)].into_iter().find_map(|(both, one)| match self[both].op {
                Op::Binary(Xor, same, other) | Op::Binary(Xor, other, same) if same == one => Some(other),
                _ => None,
            }),
            And | Or | MinU | MinS | MaxU | MaxS if a == b => Some(a),
            Add | Sub => self.sum(operator, a, b),
            _ => None,
        }
    }

    fn negated(&self, value: Value) -> Option<Value> {
        match self[value].op {
            Op::Binary(Sub, zero, operand) if self[zero].constant() == Some(0) => Some(operand),
            _ => None,
        }
    }

    /// Adds constants last, subtracts rather than adds a negation, and cancels a term against itself.
    fn sum(&mut self, operator: Binary, a: Value, b: Value) -> Option<Value> {
        let width = self[a].width;
        let ((base_a, offset_a), (base_b, offset_b)) = (self.base_and_offset(a), self.base_and_offset(b));
        if offset_a != 0 || offset_b != 0 {
            let zero = self.constant(width, 0);
            let rest = self.binary(operator, base_a.unwrap_or(zero), base_b.unwrap_or(zero));
            return Some(self.binary_with(Add, rest, operator.apply(width, offset_a, offset_b)?));
        }
        if let Some(negated) = self.negated(b) {
            return Some(self.binary(if operator == Add { Sub } else { Add }, a, negated));
        }
        if let Some(negated) = self.negated(a).filter(|_| operator == Add) {
            return Some(self.binary(Sub, b, negated));
        }
        match (operator, &self[a].op, &self[b].op) {
            (Sub, &Op::Binary(Add, kept, gone) | &Op::Binary(Add, gone, kept), _) if gone == b => Some(kept),
            (Add, &Op::Binary(Sub, kept, gone), _) if gone == b => Some(kept),
            (Add, _, &Op::Binary(Sub, kept, gone)) if gone == a => Some(kept),
            _ => None,
        }
    }

    /// Whether `a test b`.
    pub fn compare(&mut self, test: Comparison, a: Value, b: Value) -> Value {
        let width = self[a].width;
        let rank = |value: Value| (self[value].constant().is_some(), value);
        let swaps = matches!(test, Comparison::Eq | Comparison::Ne) && rank(a) > rank(b);
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let outcomes = |value: Value| match self[value].op {
            Op::Constant(number) => Some((None, [number; 2])),
            Op::Select(bit, one, other) => Some((Some(bit), [self[one].constant()?, self[other].constant()?])),
            _ => None,
        };
        match (outcomes(a), outcomes(b)) {
            _ if a == b => self.constant(Width::Bit, test.holds(width, 0, 0).into()),
            // A truth value that was kept as a number is tested again.
            (Some((bit, left)), Some((None, right))) | (Some((None, left)), Some((bit, right))) => {
                let [one, other] =
                    [0, 1].map(|side| self.constant(Width::Bit, test.holds(width, left[side], right[side]).into()));
                bit.map_or(one, |bit| self.select(bit, one, other))
            }
            _ => self.intern(Op::Compare(test, a, b), Width::Bit),
        }
    }

    /// `one` if `bit` is set, and otherwise `other`.
    pub fn select(&mut self, bit: Value, one: Value, other: Value) -> Value {
        let inverse = self.not(bit);
        let (one, other) = (self.given(bit, one), self.given(inverse, other));
        let width = self[one].width;
        match (self[bit].constant(), self[one].constant(), self[other].constant()) {
            (Some(0), ..) => other,
            (Some(_), ..) => one,
            _ if one == other => one,
            (_, Some(1), _) if width == Width::Bit => self.binary(Or, bit, other),
            (_, Some(0), _) if width == Width::Bit => self.binary(And, inverse, other),
            (_, _, Some(1)) if width == Width::Bit => self.binary(Or, inverse, one),
            (_, _, Some(0)) if width == Width::Bit => self.binary(And, bit, one),
            _ if inverse < bit => self.intern(Op::Select(inverse, other, one), width),
            _ => self.intern(Op::Select(bit, one, other), width),
        }
    }

    /// What `value` is where `bit` is set.
    pub fn given(&mut self, bit: Value, value: Value) -> Value {
        let Op::Select(found, one, other) = self[value].op else { return value };
        match found {
            _ if found == bit => one,
            _ if found == self.not(bit) => other,
            _ => value,
        }
    }
}
