//! Distribution functions and quantiles, element-wise. A parameter or probability that is out of range gives NaN.

use std::cmp::Ordering;
use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

use super::tails::{self, Tails};
use crate::op::{Distribution, Probability};
use crate::{Dense, Matrix, Result, Shape};

/// The cap on degrees of freedom, which also stands in for infinity. More would change no digit of a t or F
/// distribution.
const MAX_FREEDOM: f64 = 1e40;

pub fn probability(function: Probability, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let cells = Dense::from_fn(shape, |row, col| {
        let [x, a, b] = [0, 1, 2].map(|position| {
            inputs.get(position).map_or(1.0, |input| input.get(row % input.shape().rows, col % input.shape().cols))
        });
        of(function, x, a, b) + 0.0
    });
    Ok(cells?.into())
}

fn of(Probability { distribution, inverse, upper }: Probability, x: f64, a: f64, b: f64) -> f64 {
    let is_valid = (a > 0.0 || distribution == Distribution::Normal) && b > 0.0 && !x.is_nan();
    if !is_valid || (inverse && !(0.0..=1.0).contains(&x)) {
        return f64::NAN;
    }
    let facing = |tails: Tails| if upper { tails.mirrored() } else { tails };
    if inverse {
        quantile(distribution, facing(Tails::from_lower(x)), a, b)
    } else {
        facing(tails_at(distribution, x, a, b)).lower
    }
}

fn tails_at(distribution: Distribution, x: f64, a: f64, b: f64) -> Tails {
    match distribution {
        Distribution::Normal => tails::normal((x - a) / b),
        Distribution::Student => {
            let below = Tails::from_lower(absolute_student(x.abs(), a).upper / 2.0);
            if x < 0.0 { below } else { below.mirrored() }
        }
        _ if x <= 0.0 => Tails::from_lower(0.0),
        Distribution::ChiSquared => tails::gamma(a / 2.0, x / 2.0),
        Distribution::Fisher => fisher(x, a.min(MAX_FREEDOM), b.min(MAX_FREEDOM)),
        Distribution::Exponential => Tails { lower: -(-a * x).exp_m1(), upper: (-a * x).exp() },
    }
}

fn fisher(x: f64, above: f64, below: f64) -> Tails {
    // Outside `1 / FAR..=FAR` the odds may leave the range of doubles, and the tail follows a power law.
    const FAR: f64 = 1e200;
    let near = x.clamp(1.0 / FAR, FAR);
    let tails = tails::beta(above / 2.0, below / 2.0, above / below * near);
    let shrunk = |tails: Tails, log_factor: f64| Tails {
        lower: tails.lower * log_factor.exp(),
        upper: tails.upper - tails.lower * log_factor.exp_m1(),
    };
    match x.total_cmp(&near) {
        Ordering::Less => shrunk(tails, (x / near).ln() * above / 2.0),
        Ordering::Equal => tails,
        Ordering::Greater => shrunk(tails.mirrored(), (near / x).ln() * below / 2.0).mirrored(),
    }
}

/// The tails of the absolute value of a t variable.
fn absolute_student(t: f64, freedom: f64) -> Tails {
    // Above this the square of `t` may overflow, and the tail follows a power law.
    const FAR: f64 = 1e100;
    let freedom = freedom.min(MAX_FREEDOM);
    if t > FAR {
        return Tails::from_lower(absolute_student(FAR, freedom).upper * (FAR / t).powf(freedom)).mirrored();
    }
    tails::beta(0.5, freedom / 2.0, t * t / freedom)
}

fn quantile(distribution: Distribution, wanted: Tails, a: f64, b: f64) -> f64 {
    let both_ends = 2.0 * wanted.lower.min(wanted.upper);
    let signed = |distance: f64| distance.copysign(wanted.lower - wanted.upper);
    match distribution {
        Distribution::Normal => a + b * signed(SQRT_2 * erfc_inv(both_ends)),
        Distribution::Student => signed(bisect(Tails::from_lower(both_ends).mirrored(), |t| absolute_student(t, a))),
        Distribution::ChiSquared | Distribution::Fisher => bisect(wanted, |x| tails_at(distribution, x, a, b)),
        Distribution::Exponential if wanted.lower < 0.5 => -(-wanted.lower).ln_1p() / a,
        Distribution::Exponential => -wanted.upper.ln() / a,
    }
}

/// The least value from zero up that has these tails. Doubles are ordered as their bits are, so halving the range
/// of bits ends after 63 steps for any distribution.
fn bisect(wanted: Tails, tails_at: impl Fn(f64) -> Tails) -> f64 {
    if wanted.lower == 0.0 || wanted.upper == 0.0 {
        return if wanted.lower == 0.0 { 0.0 } else { f64::INFINITY };
    }
    let (mut below, mut reached) = (0, f64::INFINITY.to_bits());
    while reached - below > 1 {
        let middle = u64::midpoint(below, reached);
        let found = tails_at(f64::from_bits(middle));
        let excess = if wanted.lower < 0.5 { found.lower - wanted.lower } else { wanted.upper - found.upper };
        if excess.is_nan() {
            return f64::NAN;
        }
        *(if excess >= 0.0 { &mut reached } else { &mut below }) = middle;
    }
    f64::from_bits(reached)
}
