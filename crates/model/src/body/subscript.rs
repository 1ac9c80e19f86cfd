//! Tells the index in an address from the pointer.

use super::{Binary, Body, Op, Value};

/// A wider mask may only align a distance, or cut it to a word.
const MAX_MASK: u64 = 0xfff;
/// The values that are looked at for one answer.
const MAX_STEPS: u32 = 64;

impl Body {
    /// Whether an offset is scaled, masked or counted from a constant. Any other may be a pointer, or the distance to
    /// another object.
    pub fn is_subscript(&self, offset: Value) -> bool {
        self.is_subscript_within(offset, &mut Vec::new(), &mut { MAX_STEPS })
    }

    fn is_subscript_within(&self, offset: Value, phis: &mut Vec<Value>, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        match self[offset].op {
            Op::Constant(_) | Op::Binary(Binary::Mul | Binary::Shl, ..) => true,
            Op::Binary(Binary::And, _, mask) => self.constant(mask).is_some_and(|mask| mask <= MAX_MASK),
            Op::Low(inner) | Op::Pair(inner, _) | Op::ZeroExtend(inner) | Op::SignExtend(inner) => {
                self.is_subscript_within(inner, phis, steps)
            }
            Op::Binary(Binary::Add, a, b) | Op::Select(_, a, b) => {
                [a, b].iter().all(|&it| self.is_subscript_within(it, phis, steps))
            }
            Op::Phi(..) if phis.contains(&offset) => true,
            Op::Phi(_, ref inputs) => {
                phis.push(offset);
                inputs.iter().all(|&input| self.is_subscript_within(input, phis, steps))
            }
            _ => false,
        }
    }
}
