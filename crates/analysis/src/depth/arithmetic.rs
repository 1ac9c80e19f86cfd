//! Arithmetic on numbers whose bits are diagrams. It wraps around exactly as the GPU's does.

use custack_model::body::{Binary, Comparison};

use super::bdd::{Bdd, Diagrams};

/// A number, least significant bit first.
pub type Bits = Vec<Bdd>;

/// A product's diagram grows with the factor, and a quotient's with the divisor. Larger ones are not tried.
const MAX_FACTOR: i128 = 1 << 12;

pub fn constant(number: i128, width: usize) -> Bits {
    (0..width).map(|bit| Bdd::from(number >> bit.min(127) & 1 == 1)).collect()
}

/// Cuts or extends `a` to `width` bits.
pub fn resize(a: &[Bdd], width: usize, is_signed: bool) -> Bits {
    let mut bits = a.to_vec();
    bits.resize(width, if is_signed { sign(a) } else { Bdd::FALSE });
    bits
}

fn sign(a: &[Bdd]) -> Bdd {
    a.last().copied().unwrap_or(Bdd::FALSE)
}

pub fn as_number(a: &[Bdd], is_signed: bool) -> Option<i128> {
    let top = -i128::from(is_signed && sign(a) == Bdd::TRUE);
    a.iter().rev().try_fold(top, |number, &bit| bit.is_constant().then(|| 2 * number + i128::from(bit == Bdd::TRUE)))
}

fn shifted_left(a: &[Bdd], count: usize) -> Bits {
    std::iter::repeat_n(Bdd::FALSE, count).chain(a.iter().copied()).take(a.len()).collect()
}

impl Diagrams {
    /// `None` where the result has no small diagram: a product or quotient of two variables, for one. A minimum or maximum is
    /// left to the caller, as a comparison and a choice.
    pub fn binary(&mut self, operator: Binary, a: &[Bdd], b: &[Bdd]) -> Option<Bits> {
        use Binary::*;
        let is_signed = matches!(operator, MulHighS | DivS | RemS | ShrS);
        let mut each =
            |join: fn(&mut Self, Bdd, Bdd) -> Bdd| a.iter().zip(b).map(|(&a, &b)| join(self, a, b)).collect();
        Some(match operator {
            And => each(Self::and),
            Or => each(Self::or),
            Xor => each(Self::xor),
            Add => self.add(a, b, false),
            Sub => self.add(a, b, true),
            Mul => self.multiply(a, as_number(b, true)?, a.len(), 0)?,
            MulHighU | MulHighS => {
                let wide = resize(a, 2 * a.len(), is_signed);
                self.multiply(&wide, as_number(b, is_signed)?, a.len(), a.len())?
            }
            DivU | DivS => self.divide(a, as_number(b, is_signed)?, is_signed)?.0,
            RemU | RemS => self.divide(a, as_number(b, is_signed)?, is_signed)?.1,
            Shl | ShrU | ShrS => self.shift(a, b, operator == Shl, is_signed),
            MinU | MinS | MaxU | MaxS => return None,
        })
    }

    pub fn compare(&mut self, test: Comparison, a: &[Bdd], b: &[Bdd]) -> Bdd {
        use Comparison::*;
        match test {
            Eq | Ne => a.iter().zip(b).fold(Bdd::from(test == Eq), |lower, (&a, &b)| {
                let differs = self.xor(a, b);
                self.choose(differs, Bdd::from(test == Ne), lower)
            }),
            _ => self.less(a, b, matches!(test, LtS | LeS), matches!(test, LeU | LeS)),
        }
    }

    pub fn select(&mut self, test: Bdd, a: &[Bdd], b: &[Bdd]) -> Bits {
        a.iter().zip(b).map(|(&a, &b)| self.choose(test, a, b)).collect()
    }

    fn less(&mut self, a: &[Bdd], b: &[Bdd], is_signed: bool, or_equal: bool) -> Bdd {
        (0..a.len()).fold(Bdd::from(or_equal), |lower, bit| {
            let differs = self.xor(a[bit], b[bit]);
            self.choose(differs, if is_signed && bit + 1 == a.len() { a[bit] } else { b[bit] }, lower)
        })
    }

    fn add(&mut self, a: &[Bdd], b: &[Bdd], subtracts: bool) -> Bits {
        let mut carry = Bdd::from(subtracts);
        let column = |(&a, &b): (&Bdd, &Bdd)| {
            let b = b.negated_if(subtracts);
            let differs = self.xor(a, b);
            let sum = self.xor(differs, carry);
            carry = self.choose(differs, carry, a);
            sum
        };
        a.iter().zip(b).map(column).collect()
    }

    fn negate_if(&mut self, test: Bdd, a: &[Bdd]) -> Bits {
        if test == Bdd::FALSE {
            return a.to_vec();
        }
        let negated = self.add(&constant(0, a.len()), a, true);
        self.select(test, &negated, a)
    }

    fn shift(&mut self, a: &[Bdd], count: &[Bdd], is_left: bool, is_signed: bool) -> Bits {
        count.iter().enumerate().fold(a.to_vec(), |a, (bit, &is_set)| {
            let by = a.len().min(1 << bit.min(8));
            let moved = if is_left { shifted_left(&a, by) } else { resize(&a, a.len() + by, is_signed).split_off(by) };
            self.select(is_set, &moved, &a)
        })
    }

    /// Adds or subtracts a shifted `a` for each run of ones in `factor`.
    fn scale(&mut self, a: &[Bdd], mut factor: i128) -> Bits {
        let mut product = constant(0, a.len());
        for bit in 0..a.len() {
            if factor & 1 == 1 {
                let subtracts = factor & 2 == 2;
                product = self.add(&product, &shifted_left(a, bit), subtracts);
                factor += if subtracts { 1 } else { -1 };
            }
            factor >>= 1;
        }
        product
    }

    /// `width` bits of a product, from bit `first` on.
    ///
    /// Compilers divide by multiplying with a rounded fraction: `factor = (p·2ˢ + e) / d`, where p, e and d are small.
    /// Sums of shifts would have huge diagrams, but `(a·p·2ˢ + a·e) / d` is the same number and has a small one.
    fn multiply(&mut self, a: &[Bdd], factor: i128, width: usize, first: usize) -> Option<Bits> {
        if (factor >> factor.trailing_zeros().min(127)).abs() <= MAX_FACTOR {
            return Some(self.scale(a, factor).split_off(first));
        }
        let mut fractions = (1..=MAX_FACTOR).flat_map(|d| [32, 64].map(|s| (d, s, (factor * d + (1 << (s - 1))) >> s)));
        let (d, s, p) = fractions.find(|&(d, s, p)| (factor * d - (p << s)).abs() <= MAX_FACTOR)?;
        let significant = a.len() - a.iter().rev().take_while(|&&bit| bit == sign(a)).count() + 1;
        let top = (significant + 64).max(first + width);
        let a = resize(a, top + 2 + MAX_FACTOR.ilog2() as usize, true);
        let (whole, error) = (self.scale(&shifted_left(&a, s), p), self.scale(&a, factor * d - (p << s)));
        let sum = self.add(&whole, &error, false);
        // A multiple of the divisor, above the bits that are asked for, makes the dividend positive.
        let dividend = self.add(&sum, &shifted_left(&constant(d, a.len()), top), false);
        Some(resize(&self.long_division(&dividend[first..], d).0, width, false))
    }

    /// The quotient, which is rounded towards zero, and the remainder.
    fn divide(&mut self, a: &[Bdd], divisor: i128, is_signed: bool) -> Option<(Bits, Bits)> {
        let is_negative = if is_signed { sign(a) } else { Bdd::FALSE };
        let magnitude = self.negate_if(is_negative, a);
        let (quotient, remainder) = self.long_division(&magnitude, Some(divisor.abs()).filter(|&it| it > 0)?);
        let flips = self.xor(is_negative, Bdd::from(divisor < 0));
        Some((self.negate_if(flips, &quotient), self.negate_if(is_negative, &resize(&remainder, a.len(), false))))
    }

    fn long_division(&mut self, a: &[Bdd], divisor: i128) -> (Bits, Bits) {
        let width = divisor.ilog2() as usize + 3;
        let (divisor, mut remainder, mut quotient) = (constant(divisor, width), constant(0, width), a.to_vec());
        for bit in quotient.iter_mut().rev() {
            remainder = shifted_left(&remainder, 1);
            remainder[0] = *bit;
            let reduced = self.add(&remainder, &divisor, true);
            *bit = !sign(&reduced);
            remainder = self.select(*bit, &reduced, &remainder);
        }
        (quotient, remainder)
    }
}

#[cfg(test)]
mod tests {
    use custack_model::body::Width;

    use super::*;

    fn evaluate(diagrams: &Diagrams, bits: &[Bdd], input: u64) -> u64 {
        let holds = |mut bit: Bdd| {
            while !bit.is_constant() {
                let decision = diagrams.decision(bit);
                bit = if input >> (63 - decision.variable) & 1 == 1 { decision.if_set } else { decision.if_clear };
            }
            bit == Bdd::TRUE
        };
        bits.iter().rev().fold(0, |number, &bit| 2 * number + u64::from(holds(bit)))
    }

    #[test]
    fn arithmetic_with_a_constant_agrees_with_that_on_numbers() {
        use Binary::*;
        let small = [0, 1, 3, 8, 33, u64::MAX, u64::MAX - 2];
        let fractions = [0x5555_5556, 0xaaaa_aaab, 0xcccc_cccd];
        let cases = [Add, Sub, Mul, MulHighU, MulHighS, DivU, DivS, RemU, RemS, Shl, ShrU, ShrS]
            .into_iter()
            .flat_map(|operator| small.map(|number| (Width::W32, operator, number & Width::W32.mask())))
            .chain(
                [Mul, MulHighU, MulHighS]
                    .into_iter()
                    .flat_map(|operator| fractions.map(|it| (Width::W32, operator, it))),
            )
            .chain([MulHighU, MulHighS].map(|operator| (Width::W64, operator, 0xaaaa_aaaa_aaaa_aaab)));
        for (width, operator, number) in cases {
            let mut diagrams = Diagrams::new(u64::MAX);
            let a: Bits = (0..width.bits()).map(|bit| diagrams.variable(63 - bit)).collect();
            let result = diagrams.binary(operator, &a, &constant(number.into(), a.len()));
            let random = (0..200_u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (index % 64));
            for input in
                random.chain([width.mask(), width.mask() / 2, width.mask() / 2 + 1]).map(|it| it & width.mask())
            {
                let found = result.as_ref().map(|bits| evaluate(&diagrams, bits, input));
                assert_eq!(found, operator.apply(width, input, number), "{input} {operator:?} {number}");
            }
        }
    }
}
