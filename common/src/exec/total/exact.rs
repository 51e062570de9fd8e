//! Numbers that add and multiply with no rounding.

use std::iter::Sum;
use std::ops::{Add, Mul, Sub};

use num_bigint::{BigInt, Sign};

use crate::kernel::wide::Wide;
use crate::op::two_sum;

const DOUBLE_BITS: i64 = f64::MANTISSA_DIGITS as i64;

/// No kernel gives a power of two beyond this. A peer could send one, and its sum with 1 would fill the memory.
const MAX_POWER: f64 = 65_536.0;

#[derive(Clone, Debug)]
pub struct Exact(Form);

#[derive(Clone, Debug)]
enum Form {
    /// The sum of two doubles, which holds most totals and needs no allocation. The first may be infinite or NaN.
    Pair(f64, f64),
    /// An integer, times a power of two.
    Big(BigInt, i64),
}

impl From<f64> for Exact {
    #[inline]
    fn from(value: f64) -> Self {
        Self(Form::Pair(value, 0.0))
    }
}

impl From<Wide> for Exact {
    #[inline]
    fn from(value: Wide) -> Self {
        if let Some(value) = value.as_f64() {
            return value.into();
        }
        let (fraction, power) = value.split();
        if power.abs() <= MAX_POWER {
            let (integer, exponent) = integer_and_power(fraction);
            Self::scaled(integer, exponent + power as i64)
        } else {
            f64::NAN.into()
        }
    }
}

impl Exact {
    pub const ZERO: Self = Self(Form::Pair(0.0, 0.0));

    /// `integer * 2^power`
    pub fn scaled(integer: BigInt, power: i64) -> Self {
        Self(Form::Big(integer, power))
    }

    /// The number itself, if it is infinite or NaN.
    #[inline]
    pub fn non_finite(&self) -> Option<f64> {
        if let Form::Pair(value, _) = self.0 { Some(value).filter(|value| !value.is_finite()) } else { None }
    }

    pub fn is_zero(&self) -> bool {
        match &self.0 {
            Form::Pair(high, low) => high + low == 0.0,
            Form::Big(integer, _) => integer.sign() == Sign::NoSign,
        }
    }

    /// A finite number as a whole multiple of `2^unit`, if it is one.
    pub fn in_units(&self, unit: i64) -> Option<BigInt> {
        let (integer, power) = self.parts();
        let spare_bits = integer.trailing_zeros().map_or(i64::MAX, |zeros| zeros as i64);
        match unit - power {
            ..=0 => Some(integer << (power - unit)),
            dropped => (dropped <= spare_bits).then(|| integer >> dropped),
        }
    }

    /// The least `m` for which a finite number that is not zero is below `2^m` in size.
    pub(super) fn magnitude(&self) -> i64 {
        let (integer, power) = self.parts();
        integer.bits() as i64 + power
    }

    /// The nearest number with the 53 bits of a double.
    #[inline]
    pub(super) fn round(&self) -> Wide {
        match self.0 {
            Form::Pair(high, low) if (high + low).is_finite() || !high.is_finite() => (high + low).into(),
            _ => self.round_big(),
        }
    }

    fn round_big(&self) -> Wide {
        let last_place = self.magnitude() - DOUBLE_BITS;
        let (integer, _) = self.divided(&1.0.into(), last_place).parts();
        Wide::new(i64::try_from(integer).expect("it has 54 bits at most") as f64, last_place as f64)
    }

    /// The [rounded](Self::round) number, and what that leaves out.
    pub(super) fn round_with_rest(&self) -> [Wide; 2] {
        let rounded = self.round();
        [rounded, if rounded.is_finite() { (self - &rounded.into()).round() } else { Wide::ZERO }]
    }

    /// The quotient of two finite numbers, as a double has it.
    pub(super) fn ratio(&self, divisor: &Self) -> Wide {
        self.divided(divisor, self.magnitude() - divisor.magnitude() - 2 * DOUBLE_BITS).round()
    }

    /// The quotient of two finite numbers, rounded to the nearest multiple of `2^last_place`, and at a tie to the even
    /// one. The divisor is not zero.
    pub(super) fn divided(&self, divisor: &Self, last_place: i64) -> Self {
        let ((above, above_power), (below, below_power)) = (self.parts(), divisor.parts());
        let (shift, sign) = (above_power - below_power - last_place, above.sign() * below.sign());
        let (above, below) = (above.magnitude() << shift.max(0), below.magnitude() << (-shift).max(0));
        let quotient = &above / &below;
        let twice_the_rest = (above - &quotient * &below) << 1;
        let rounds_up = twice_the_rest > below || (twice_the_rest == below && quotient.bit(0));
        Self::scaled(BigInt::from_biguint(sign, quotient + u32::from(rounds_up)), last_place)
    }

    /// A finite number as an integer and its power of two.
    fn parts(&self) -> (BigInt, i64) {
        match self.0 {
            Form::Pair(high, 0.0) => integer_and_power(high),
            Form::Pair(high, low) => aligned_sum(integer_and_power(high), integer_and_power(low)),
            Form::Big(ref integer, power) => (integer.clone(), power),
        }
    }

    #[cold]
    fn add_big(&self, other: &Self) -> Self {
        if self.non_finite().is_some() || other.non_finite().is_some() {
            return (self.non_finite().unwrap_or(0.0) + other.non_finite().unwrap_or(0.0)).into();
        }
        let (integer, power) = aligned_sum(self.parts(), other.parts());
        Self::scaled(integer, power)
    }
}

fn integer_and_power(value: f64) -> (BigInt, i64) {
    let (fraction, exponent) = libm::frexp(value);
    (BigInt::from(libm::ldexp(fraction, DOUBLE_BITS as i32) as i64), i64::from(exponent) - DOUBLE_BITS)
}

fn aligned_sum((a, a_power): (BigInt, i64), (b, b_power): (BigInt, i64)) -> (BigInt, i64) {
    let power = a_power.min(b_power);
    ((a << (a_power - power)) + (b << (b_power - power)), power)
}

impl Add<&Exact> for Exact {
    type Output = Self;

    #[inline]
    fn add(self, other: &Self) -> Self {
        if let (&Form::Pair(a, a_low), &Form::Pair(b, b_low)) = (&self.0, &other.0) {
            let ((high, carried), (lows, lost)) = (two_sum(a, b), two_sum(a_low, b_low));
            let (low, lost_too) = two_sum(lows, carried);
            if lost == 0.0 && lost_too == 0.0 {
                return Self(Form::Pair(high, low));
            }
        }
        self.add_big(other)
    }
}

impl Sub for &Exact {
    type Output = Exact;

    fn sub(self, other: Self) -> Exact {
        let negated = match other.0 {
            Form::Pair(high, low) => Form::Pair(-high, -low),
            Form::Big(ref integer, power) => Form::Big(-integer, power),
        };
        Exact(negated) + self
    }
}

/// The product of two finite numbers.
impl Mul for &Exact {
    type Output = Exact;

    fn mul(self, other: Self) -> Exact {
        let ((a, a_power), (b, b_power)) = (self.parts(), other.parts());
        Exact::scaled(a * b, a_power + b_power)
    }
}

impl Sum for Exact {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, |total, term| total + &term)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn total(terms: &[f64]) -> f64 {
        terms.iter().map(|&term| Exact::from(term)).sum::<Exact>().round().to_f64()
    }

    #[test]
    fn a_sum_is_rounded_once() {
        let half = f64::EPSILON / 2.0;
        assert_eq!(total(&[1.0, half]), 1.0);
        assert_eq!(total(&[1.0, half, 1e-300]), 1.0 + f64::EPSILON);
        assert_eq!(total(&[-1.0, -half, -1e-300]), -1.0 - f64::EPSILON);
        assert_eq!(total(&[1e308, 1e308, 5e-324, -1e308, -1e308]), 5e-324);
        assert_eq!(total(&[f64::MAX, f64::MAX]), f64::INFINITY);
        assert_eq!(total(&[1e300, 1.0, 1e-300, f64::NEG_INFINITY]), f64::NEG_INFINITY);
        assert!(total(&[f64::INFINITY, 1.0, f64::NEG_INFINITY]).is_nan());
    }

    #[test]
    fn single_operations_round_as_doubles_do() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut draw = || random.random_range(-1.0..1.0) * 2_f64.powi(random.random_range(-70..70));
        for _ in 0..2000 {
            let (a, b) = (draw(), draw());
            let (exact_a, exact_b) = (Exact::from(a), Exact::from(b));
            assert_eq!(exact_a.add_big(&exact_b).round().to_f64(), a + b);
            assert_eq!((&exact_a * &exact_b).round().to_f64(), a * b);
            assert_eq!(exact_a.ratio(&exact_b).to_f64(), a / b);
        }
    }

    #[test]
    fn only_a_whole_multiple_is_given_in_units() {
        assert_eq!(Exact::from(-0.75).in_units(-2), Some((-3).into()));
        assert_eq!(Exact::from(0.0).in_units(500), Some(0.into()));
        assert_eq!(Exact::from(0.75).in_units(-1), None);
        assert!(Exact::from(Wide::new(1.0, 1e15)).non_finite().is_some());
    }
}
