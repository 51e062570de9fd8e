//! Doubles whose exponent has no limit. Totals are kept in them, so that no order of the terms or factors overflows or
//! underflows on the way to a result that fits.

use std::ops::{Add, Div, Mul, Sub};

use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape};

/// `value * 2^power`, rounded as a double is. The power is zero for every number that a double can hold, and
/// arithmetic on those costs one comparison more than usual.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wide {
    value: f64,
    power: f64,
}

impl From<f64> for Wide {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self { value, power: 0.0 }
    }
}

impl Wide {
    pub const ZERO: Self = Self { value: 0.0, power: 0.0 };
    pub const NAN: Self = Self { value: f64::NAN, power: 0.0 };

    /// `value * 2^power`
    #[inline(always)]
    pub fn new(value: f64, power: f64) -> Self {
        if power == 0.0 { value.into() } else { Self::scaled(value, power) }
    }

    #[cold]
    fn scaled(value: f64, power: f64) -> Self {
        if value == 0.0 || !value.is_finite() {
            return value.into();
        }
        let (fraction, power) = Self { value, power }.split();
        let wide = Self { value: fraction, power };
        let fits = (f64::from(f64::MIN_EXP)..=f64::from(f64::MAX_EXP)).contains(&power);
        if fits { wide.to_f64().into() } else { wide }
    }

    /// A fraction between 0.5 and 1 in size, and its power of two.
    pub fn split(self) -> (f64, f64) {
        let (fraction, exponent) = libm::frexp(self.value);
        (fraction, self.power + f64::from(exponent))
    }

    /// The nearest double, which may be infinite or zero but is never a negative zero.
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        (if self.power == 0.0 { self.value } else { libm::ldexp(self.value, self.power as i32) }) + 0.0
    }

    /// The number itself, if a double can hold it.
    #[inline(always)]
    pub fn as_f64(self) -> Option<f64> {
        (self.power == 0.0).then_some(self.value)
    }

    pub fn times_two_to(self, power: f64) -> Self {
        Self::new(self.value, self.power + power)
    }

    #[inline(always)]
    pub fn is_finite(self) -> bool {
        self.value.is_finite()
    }

    #[inline(always)]
    pub fn is_nan(self) -> bool {
        self.value.is_nan()
    }

    pub fn sqrt(self) -> Self {
        let odd = self.power.rem_euclid(2.0);
        Self::new((self.value * (1.0 + odd)).sqrt(), (self.power - odd) / 2.0)
    }

    /// The rounded product `a * b`, and its rounding error.
    pub fn two_product(a: f64, b: f64) -> [Self; 2] {
        // For a product in this range, the rounding error fits a double too.
        if (1e-280..=f64::MAX).contains(&(a * b).abs()) {
            return [a * b, a.mul_add(b, -(a * b))].map(Self::from);
        }
        let ((a, a_power), (b, b_power)) = (Self::from(a).split(), Self::from(b).split());
        let lost = if (a * b).is_finite() { a.mul_add(b, -(a * b)) } else { 0.0 };
        [a * b, lost].map(|value| Self::new(value, a_power + b_power))
    }

    #[cold]
    fn add_aligned(self, other: Self) -> Self {
        if !self.is_finite() || !other.is_finite() {
            return (self.value + other.value).into();
        }
        if self.value == 0.0 || other.value == 0.0 {
            return if self.value == 0.0 { other } else { self };
        }
        let parts = [self.split(), other.split()];
        let top = parts[0].1.max(parts[1].1);
        let [a, b] = parts.map(|(fraction, power)| libm::ldexp(fraction, (power - top) as i32));
        Self::new(a + b, top)
    }

    #[cold]
    fn multiply_fractions(self, other: Self) -> Self {
        let ((a, a_power), (b, b_power)) = (self.split(), other.split());
        Self::new(a * b, a_power + b_power)
    }

    #[cold]
    fn divide_fractions(self, other: Self) -> Self {
        let ((a, a_power), (b, b_power)) = (self.split(), other.split());
        Self::new(a / b, a_power - b_power)
    }

    #[inline(always)]
    fn are_doubles(self, other: Self) -> bool {
        (self.power == 0.0) & (other.power == 0.0)
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = self.value + other.value;
        if self.are_doubles(other) && !sum.is_infinite() { sum.into() } else { self.add_aligned(other) }
    }
}

impl Sub for Wide {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.add(Self { value: -other.value, ..other })
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = self.value * other.value;
        let is_right = (self.are_doubles(other) && product.is_normal()) || self.value == 0.0 || other.value == 0.0;
        if is_right { product.into() } else { self.multiply_fractions(other) }
    }
}

impl Div for Wide {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let quotient = self.value / other.value;
        let is_right = (self.are_doubles(other) && quotient.is_normal()) || self.value == 0.0;
        if is_right { quotient.into() } else { self.divide_fractions(other) }
    }
}

/// The shape of packed numbers when some do not fit a double: their values, and below those their powers of two.
pub fn with_powers(shape: Shape) -> Shape {
    shape.with_rows(2 * shape.rows)
}

/// Packs wide numbers into a matrix of `shape`, or [with their powers](with_powers) if any does not fit a double.
pub fn pack(shape: Shape, cell: impl Fn(usize, usize) -> Wide) -> Result<Matrix> {
    let mut needs_powers = false;
    let values = Dense::from_fn(shape, |row, col| {
        let Wide { value, power } = cell(row, col);
        needs_powers |= power != 0.0;
        value
    })?;
    if needs_powers { pack_with_powers(shape, cell) } else { Ok(values.into()) }
}

pub fn pack_with_powers(shape: Shape, cell: impl Fn(usize, usize) -> Wide) -> Result<Matrix> {
    let part = |row: usize, col| match row.checked_sub(shape.rows) {
        None => cell(row, col).value,
        Some(row) => cell(row, col).power,
    };
    Ok(Dense::from_fn(with_powers(shape), part)?.into())
}

/// Reads one number from the result of [`pack`]. `rows` is the number of rows without the powers.
#[inline]
pub fn packed_cell(packed: &Matrix, rows: usize, row: usize, col: usize) -> Wide {
    Wide::new(packed.get(row, col), if packed.shape().rows > rows { packed.get(rows + row, col) } else { 0.0 })
}

/// Unpacks the result of [`pack`] in column-major order. `shape` is the shape without the powers.
pub fn unpack_columns(packed: &Matrix, shape: Shape) -> Result<Buffer<Wide>> {
    Buffer::collect((0..shape.cells()).map(|at| packed_cell(packed, shape.rows, at % shape.rows, at / shape.rows)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_rounds_as_doubles_do_at_any_scale() {
        let values = [0.1, -3.0, 7e15, 1.0 + f64::EPSILON, -1e-9, 0.0];
        for power in [0.0, 1020.0, -1060.0, 5001.0, -1e6] {
            let up = |value: f64| Wide::new(value, power);
            for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
                assert_eq!((up(a) + up(b)).times_two_to(-power).to_f64(), a + b);
                assert_eq!((up(a) - up(b)).times_two_to(-power).to_f64(), a - b);
                assert_eq!((up(a) * up(b)).times_two_to(-2.0 * power).to_f64(), a * b);
                assert_eq!((up(a) * up(a)).sqrt(), up(a.abs()));
                assert!(b == 0.0 || (up(a) / up(b)).to_f64() == a / b);
            }
        }
    }

    #[test]
    fn only_a_true_infinity_is_infinite() {
        let (huge, infinity) = (Wide::from(1e308) * Wide::from(1e308), Wide::from(f64::INFINITY));
        assert_eq!((huge.to_f64(), (huge - huge).to_f64(), (huge * Wide::ZERO).to_f64()), (f64::INFINITY, 0.0, 0.0));
        assert_eq!((huge - infinity).to_f64(), f64::NEG_INFINITY);
        assert!((infinity * Wide::ZERO).is_nan() && (huge + Wide::NAN).is_nan());
        assert_eq!(Wide::from(1.0) / huge * infinity, infinity);
    }
}
