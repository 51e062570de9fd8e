//! Both tails of the normal, gamma and beta distributions. The small one is computed directly, so it keeps its digits
//! down to the least double, whatever the degrees of freedom.

use std::f64::consts::{SQRT_2, TAU};

/// The most terms of a series. Shapes that would need more are so large that the distribution is expanded around the
/// normal.
const MAX_TERMS: u32 = 20_000;

/// From this shape on, two terms of the gamma distribution's expansion around the normal are exact.
const LARGE_SHAPE: f64 = 1e5;

/// Below this shape nearly all the mass is next to zero, and the upper tail is the small one even there.
const SMALL_SHAPE: f64 = 0.01;

/// When both shapes are at least this, one term of the beta distribution's expansion around the normal is exact.
const LARGE_SHAPES: f64 = 1e9;

/// The deviance above which a tail is zero: `exp(-deviance)` underflows, even times the largest factor that goes with
/// it.
const VANISHING_DEVIANCE: f64 = 800.0;

/// The probabilities of smaller and of larger values.
#[derive(Clone, Copy)]
pub struct Tails {
    pub lower: f64,
    pub upper: f64,
}

impl Tails {
    pub fn from_lower(lower: f64) -> Self {
        Self { lower, upper: 1.0 - lower }
    }

    pub fn mirrored(self) -> Self {
        Self { lower: self.upper, upper: self.lower }
    }
}

pub fn normal(z: f64) -> Tails {
    Tails { lower: libm::erfc(-z / SQRT_2) / 2.0, upper: libm::erfc(z / SQRT_2) / 2.0 }
}

pub fn gamma(shape: f64, x: f64) -> Tails {
    let distance = deviance(shape, x);
    if distance > VANISHING_DEVIANCE || x == f64::INFINITY || shape == f64::INFINITY {
        return Tails::from_lower(if x < shape { 0.0 } else { 1.0 });
    }
    if shape >= LARGE_SHAPE {
        return gamma_near_normal(shape, (2.0 * distance).sqrt().copysign(x - shape));
    }
    if shape < SMALL_SHAPE && x < shape + 1.0 {
        return of_small_shape(shape, shape * x.ln(), |k| -x / k);
    }
    // x^shape e^-x / Γ(shape + 1)
    let front = (-stirling_error(shape) - distance).exp() / (TAU * shape).sqrt();
    if x < shape + 1.0 {
        let terms = (1..MAX_TERMS).scan(1.0, |term, k| {
            *term *= x / (shape + f64::from(k));
            (*term > 1e-18).then_some(*term)
        });
        return Tails::from_lower((front * (1.0 + terms.sum::<f64>())).min(1.0));
    }
    let fraction = continued_fraction(x - shape + 1.0, |k| (k * (shape - k), x - shape + 1.0 + 2.0 * k));
    Tails::from_lower(shape * front / fraction).mirrored()
}

/// The gamma and beta lower tails are `front / Γ(1 + shape)` times `1 + shape * Σ c(k) / (shape + k)`, where each
/// `c(k)` is the one before times `ratio(k)`. That is nearly 1, which is taken off exactly to give the upper tail.
fn of_small_shape(shape: f64, log_front: f64, ratio: impl Fn(f64) -> f64) -> Tails {
    // Adding 1 rounds the shape, so the logarithm is scaled back to it.
    let rounded = (1.0 + shape).max(1.0_f64.next_up());
    let log_front = log_front - libm::lgamma(rounded) * (shape / (rounded - 1.0));
    let terms = (1..60).map(f64::from).scan(1.0, |coefficient, k| {
        *coefficient *= ratio(k);
        Some(*coefficient / (shape + k))
    });
    let rest = log_front.exp() * shape * terms.sum::<f64>();
    Tails { lower: log_front.exp() + rest, upper: -log_front.exp_m1() - rest }
}

/// `ln Γ(b + a) - ln Γ(b)` for a small `a`, by Stirling's formula at a larger `b`.
fn log_gamma_step(b: f64, a: f64) -> f64 {
    const SHIFT: u32 = 40;
    let far = b + f64::from(SHIFT);
    let shifted: f64 = (0..SHIFT).map(|k| (a / (b + f64::from(k))).ln_1p()).sum();
    let correction = polynomial(&[0.0, -1.0 / 12.0, 1.0 / 120.0, -1.0 / 252.0], 1.0 / (far * (far + a)));
    (far - 0.5) * (a / far).ln_1p() + a * ((far + a).ln() - 1.0 + correction) - shifted
}

/// Temme's uniform expansion (DLMF 8.12), where `z` is the signed root of twice the deviance.
fn gamma_near_normal(shape: f64, z: f64) -> Tails {
    const FIRST: [f64; 8] = [
        -1.0 / 3.0,
        1.0 / 12.0,
        -2.0 / 135.0,
        1.0 / 864.0,
        1.0 / 2835.0,
        -139.0 / 777_600.0,
        1.0 / 25515.0,
        -571.0 / 261_273_600.0,
    ];
    const SECOND: [f64; 4] = [-1.0 / 540.0, -1.0 / 288.0, 1.0 / 378.0, -77.0 / 77760.0];
    let eta = z / shape.sqrt();
    let series = polynomial(&FIRST, eta) + polynomial(&SECOND, eta) / shape;
    shifted_normal(z, series / shape.sqrt())
}

/// The normal distribution's tails, with this multiple of its density moved from the lower to the upper.
fn shifted_normal(z: f64, multiple: f64) -> Tails {
    let (shift, normal) = ((-z * z / 2.0).exp() / TAU.sqrt() * multiple, normal(z));
    Tails { lower: (normal.lower - shift).max(0.0), upper: (normal.upper + shift).max(0.0) }
}

/// The tails of the beta distribution at `x = odds / (1 + odds)`. The odds give both `x` and `1 - x` without
/// cancellation.
pub fn beta(a: f64, b: f64, odds: f64) -> Tails {
    let (x, y) = if odds == f64::INFINITY { (1.0, 0.0) } else { (odds / (1.0 + odds), 1.0 / (1.0 + odds)) };
    if a.min(b) >= LARGE_SHAPES {
        // The first term of the uniform expansion, to first order around the mean.
        let (distance, gap) = beta_deviance(a, b, x, y);
        let (z, spread) = ((2.0 * distance).sqrt().copysign(-gap), 1.0 / a + 1.0 / b);
        shifted_normal(z, (1.0 / b - 1.0 / a) / (3.0 * spread.sqrt()) + z * (spread - 1.0 / (a + b)) / 12.0)
    } else if x * (b + 1.0) < y * (a + 1.0) {
        beta_below_mean(a, b, x, y)
    } else {
        beta_below_mean(b, a, y, x).mirrored()
    }
}

/// The deviance of `x` from the mean, and the gap `(a + b) * (mean - x)`. `y` is `1 - x`.
fn beta_deviance(a: f64, b: f64, x: f64, y: f64) -> (f64, f64) {
    let (total, gap) = (a + b, a * y - b * x);
    (deviance_with_gap(a, total * x, gap) + deviance_with_gap(b, total * y, -gap), gap)
}

/// DiDonato and Morris's continued fraction (ACM algorithm 708), which stays exact when one shape is huge.
fn beta_below_mean(a: f64, b: f64, x: f64, y: f64) -> Tails {
    if a < SMALL_SHAPE {
        return of_small_shape(a, a * x.ln() + log_gamma_step(b, a), |k| (k - b) * x / k);
    }
    // x^a y^b / B(a, b)
    let (total, (distance, gap)) = (a + b, beta_deviance(a, b, x, y));
    let corrections = stirling_error(total) - stirling_error(a) - stirling_error(b);
    let front = (a * b / (TAU * total)).sqrt() * (corrections - distance).exp();
    if front == 0.0 {
        return Tails::from_lower(0.0);
    }
    let fraction = continued_fraction(a * (gap + 1.0) / (a + 1.0), |k| {
        let step = k * (b - k) * x / (a + 2.0 * k - 1.0);
        let above = (a + k - 1.0) * (total + k - 1.0) * step * x / (a + 2.0 * k - 1.0);
        (above, k + step + (a + k) * (gap + 1.0 + k * (1.0 + y)) / (a + 2.0 * k + 1.0))
    });
    Tails::from_lower((front / fraction).clamp(0.0, 1.0))
}

/// `first + a1 / (b1 + a2 / (b2 + ...))`, by Lentz's method.
fn continued_fraction(first: f64, term: impl Fn(f64) -> (f64, f64)) -> f64 {
    let (mut value, mut c, mut d) = (first, first, 0.0);
    for k in 1..MAX_TERMS {
        let (a, b) = term(f64::from(k));
        (c, d) = (b + a / c, 1.0 / (b + a * d));
        value *= c * d;
        if (c * d - 1.0).abs() <= 2.0 * f64::EPSILON {
            return value;
        }
    }
    f64::NAN
}

/// `ln Γ(a + 1)` minus Stirling's approximation of it. With the deviance it gives densities without subtracting large
/// logarithms (Loader, 2000).
fn stirling_error(a: f64) -> f64 {
    if a < 15.0 {
        return libm::lgamma(a + 1.0) - (a + 0.5) * a.ln() + a - TAU.ln() / 2.0;
    }
    polynomial(&[1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0], 1.0 / (a * a)) / a
}

/// `a ln(a / mean) + mean - a`
fn deviance(a: f64, mean: f64) -> f64 {
    deviance_with_gap(a, mean, a - mean)
}

/// The deviance, for a caller that knows `a - mean` better than a subtraction would.
fn deviance_with_gap(a: f64, mean: f64, gap: f64) -> f64 {
    let v = gap / (a + mean);
    if v.abs() < 0.25 {
        let odd_powers = (1..16).rev().fold(0.0, |sum, k| (sum + 1.0 / f64::from(2 * k + 1)) * v * v);
        return gap * v + 2.0 * a * v * odd_powers;
    }
    a * if (a / mean).is_normal() { (a / mean).ln() } else { a.ln() - mean.ln() } - gap
}

fn polynomial(rising: &[f64], x: f64) -> f64 {
    rising.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
}
