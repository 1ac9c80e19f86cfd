//! What the operators compute.

/// How many bits a value has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    /// A truth value.
    Bit,
    /// A word.
    W32,
    /// Two words.
    W64,
}

impl Width {
    /// 1, 32 or 64.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bit => 1,
            Self::W32 => 32,
            Self::W64 => 64,
        }
    }

    /// The number with all of its bits set.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads a number of this width as two's complement.
    pub fn signed(self, number: u64) -> i64 {
        (number << (64 - self.bits())) as i64 >> (64 - self.bits())
    }
}

/// An operator on two numbers. `U` reads them as unsigned and `S` as signed.
///
/// A shift by the width or more leaves zeros, or the sign. Division rounds towards zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    MulHighU,
    MulHighS,
    DivU,
    DivS,
    RemU,
    RemS,
    And,
    Or,
    Xor,
    Shl,
    ShrU,
    ShrS,
    MinU,
    MinS,
    MaxU,
    MaxS,
}

impl Binary {
    /// The result for two zero-extended numbers. `None` for a division by zero, which can give anything.
    pub fn apply(self, width: Width, a: u64, b: u64) -> Option<u64> {
        let (signed_a, signed_b) = (i128::from(width.signed(a)), i128::from(width.signed(b)));
        let count = b.min(64) as u32;
        let result = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::MulHighU => ((u128::from(a) * u128::from(b)) >> width.bits()) as u64,
            Self::MulHighS => ((signed_a * signed_b) >> width.bits()) as u64,
            Self::DivU => a.checked_div(b)?,
            Self::DivS => signed_a.checked_div(signed_b)? as u64,
            Self::RemU => a.checked_rem(b)?,
            Self::RemS => signed_a.checked_rem(signed_b)? as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.unbounded_shl(count),
            Self::ShrU => a.unbounded_shr(count),
            Self::ShrS => (signed_a >> count) as u64,
            Self::MinU => a.min(b),
            Self::MinS => signed_a.min(signed_b) as u64,
            Self::MaxU => a.max(b),
            Self::MaxS => signed_a.max(signed_b) as u64,
        };
        Some(result & width.mask())
    }

    pub(super) fn commutes(self) -> bool {
        use Binary::*;
        !matches!(self, Sub | DivU | DivS | RemU | RemS | Shl | ShrU | ShrS)
    }
}

/// A test of two numbers. `U` reads them as unsigned and `S` as signed. "Greater" is "less" with the operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    Eq,
    Ne,
    LtU,
    LeU,
    LtS,
    LeS,
}

impl Comparison {
    /// Whether it holds of two zero-extended numbers.
    pub fn holds(self, width: Width, a: u64, b: u64) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::LtU => a < b,
            Self::LeU => a <= b,
            Self::LtS => width.signed(a) < width.signed(b),
            Self::LeS => width.signed(a) <= width.signed(b),
        }
    }

    /// The test of `(b, a)` that holds just when this one fails for `(a, b)`.
    pub fn negated_and_swapped(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::LtU => Self::LeU,
            Self::LeU => Self::LtU,
            Self::LtS => Self::LeS,
            Self::LeS => Self::LtS,
        }
    }
}
