//! `exp` and `log` with no branch and no table, so that loops over them vectorise. Both are within one unit in
//! the last place.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// `ln 2` in two parts. The first has 32 bits, so that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0x1f_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// Adding this rounds a small double to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

/// `1 / k!` for `k` from 13 down to 2.
const EXP_SERIES: [f64; 12] = {
    let (mut series, mut factorial, mut k) = ([0.0; 12], 1.0, 2);
    while k <= 13 {
        factorial *= k as f64;
        series[13 - k] = 1.0 / factorial;
        k += 1;
    }
    series
};

/// `2 / k` for odd `k` from 23 down to 3: the series of `2 atanh`.
const ATANH_SERIES: [f64; 11] = {
    let (mut series, mut at) = ([0.0; 11], 0);
    while at < 11 {
        series[at] = 2.0 / (23 - 2 * at) as f64;
        at += 1;
    }
    series
};

#[inline(always)]
fn horner<const N: usize>(series: &[f64; N], x: f64) -> f64 {
    let mut sum = series[0];
    for &coefficient in &series[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// `2^k` for a whole `k` from -1022 to 1023.
#[inline(always)]
fn power_of_two(k: f64) -> f64 {
    f64::from_bits((k + (ROUNDER + 1023.0)).to_bits() << 52)
}

/// `e^x = 2^k e^r`, with `|r|` at most `ln 2 / 2`.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = x.clamp(-750.0, 750.0);
    let k = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let (r, r_lost) = (k.mul_add(-LN_2_HIGH, x), k * -LN_2_LOW);
    let whole = r + r_lost;
    let head = 1.0 + r;
    let tail = (whole * whole).mul_add(horner(&EXP_SERIES, whole), r_lost + ((1.0 - head) + r));
    // `2^k` is applied as two factors, so that the result can be subnormal or infinite.
    let half = k.mul_add(0.5, ROUNDER) - ROUNDER;
    (head + tail) * power_of_two(half) * power_of_two(k - half)
}

/// `log x = k ln 2 + log(1 + f)`, and `log(1 + f) = 2 atanh(s)` for `s = f / (2 + f)`.
#[inline(always)]
pub fn log(x: f64) -> f64 {
    let subnormal = x < f64::MIN_POSITIVE;
    let bits = if subnormal { x * power_of_two(54.0) } else { x }.to_bits();
    let exponent = f64::from_bits(ROUNDER.to_bits() | (bits >> 52)) - (ROUNDER + 1023.0);
    let mantissa = f64::from_bits(bits & ((1 << 52) - 1) | 1f64.to_bits());
    let (k, f) = if mantissa > SQRT_2 { (exponent + 1.0, 0.5 * mantissa - 1.0) } else { (exponent, mantissa - 1.0) };
    let k = if subnormal { k - 54.0 } else { k };

    let s = f / (2.0 + f);
    let half_square = 0.5 * f * f;
    let small = s * (s * s).mul_add(horner(&ATANH_SERIES, s * s), half_square) - half_square;
    let (head, lost) = two_sum(k * LN_2_HIGH, f);
    let result = head + (k.mul_add(LN_2_LOW, lost) + small);

    let otherwise = if x == 0.0 {
        f64::NEG_INFINITY
    } else if x < 0.0 {
        f64::NAN
    } else {
        x
    };
    if (x > 0.0) & (x < f64::INFINITY) { result } else { otherwise }
}

/// The rounded sum `a + b`, and its rounding error (Knuth's TwoSum).
#[inline(always)]
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn assert_within_an_ulp(ours: f64, reference: f64, x: f64) {
        let close = ours.to_bits().abs_diff(reference.to_bits()) <= 1 || (ours.is_nan() && reference.is_nan());
        assert!(close, "at {x:e}: {ours:e} against {reference:e}");
    }

    #[test]
    fn both_are_within_an_ulp_of_the_system_library() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let edges = [0.0, -0.0, 1.0, -1.0, 709.78, 709.79, -745.1, -745.2, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
        let drawn = (0..100_000).flat_map(|_| {
            [random.random_range(-760.0..720.0), random.random_range(0.5..2.0), f64::from_bits(random.random())]
        });
        for x in edges.into_iter().chain([f64::NEG_INFINITY]).chain(drawn) {
            assert_within_an_ulp(exp(x), x.exp(), x);
            assert_within_an_ulp(log(x), x.ln(), x);
        }
    }

    #[test]
    fn familiar_values_are_exact() {
        assert_eq!([exp(0.0), exp(1.0)], [1.0, std::f64::consts::E]);
        assert_eq!([log(1.0), log(2.0), log(10.0)], [0.0, LN_2, std::f64::consts::LN_10]);
        assert_eq!(log(8.0) / log(2.0), 3.0);
    }
}
