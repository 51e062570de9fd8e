//! The reference for extreme values: sums and products in whole numbers, and moments of rescaled values.
//!
//! Each function gives `None` where rounding could make a right answer depend on the order of the terms.

/// `x * 2^power`, in steps that each fit a double. The smallest comes first, so that only the last one rounds.
pub fn scaled(x: f64, power: i32) -> f64 {
    let step = 2_f64.powi(1000 * power.signum());
    (0..power.abs() / 1000).fold(x * 2_f64.powi(power % 1000), |x, _| x * step)
}

/// A finite double as an odd number, or zero, and its power of two.
fn parts(x: f64) -> (i128, i32) {
    let (field, fraction) = ((x.to_bits() >> 52 & 0x7ff) as i32, i128::from(x.to_bits() & ((1 << 52) - 1)));
    let whole = if field == 0 { fraction } else { fraction | 1 << 52 };
    let zeros = whole.trailing_zeros().min(53);
    ((whole >> zeros) * x.signum() as i128, field.max(1) - 1075 + zeros as i32)
}

/// The power of two just above a number's size.
fn magnitude((whole, power): (i128, i32)) -> i32 {
    power + 128 - whole.abs().leading_zeros() as i32
}

fn fits_a_double(whole: i128) -> Option<i128> {
    (whole.abs() < 1 << 53).then_some(whole)
}

/// The sum of the terms, each of which is a list of factors.
pub fn sum_of_products<'a>(terms: impl Iterator<Item = &'a [f64]>) -> Option<f64> {
    let (finite, others): (Vec<_>, Vec<_>) = terms.partition(|factors| factors.iter().all(|x| x.is_finite()));
    if !others.is_empty() {
        let sign = |&x: &f64| if x.is_finite() && x != 0.0 { x.signum() } else { x };
        return Some(others.iter().map(|factors| factors.iter().map(sign).product::<f64>()).sum());
    }
    let times = |(a, a_power): (i128, i32), (b, b_power): (i128, i32)| Some((fits_a_double(a * b)?, a_power + b_power));
    let terms = finite.iter().filter(|factors| !factors.contains(&0.0));
    let terms = terms.map(|factors| factors.iter().copied().map(parts).try_fold((1, 0), times));
    let terms = terms.collect::<Option<Vec<_>>>()?;
    let Some(top) = terms.iter().copied().map(magnitude).max().filter(|&top| top > -1100) else { return Some(0.0) };

    // Terms that are far smaller than the rest vanish in any order, unless the rest cancel.
    let (large, small): (Vec<(i128, i32)>, Vec<_>) = terms.into_iter().partition(|&term| magnitude(term) > top - 130);
    let unit = large.iter().map(|&(_, power)| power).min().filter(|&unit| unit >= (top - 53).max(-1074))?;
    let wholes = large.iter().map(|&(whole, power)| whole << (power - unit));
    fits_a_double(wholes.clone().map(i128::abs).sum())?;
    let total: i128 = wholes.sum();
    (total != 0 || small.is_empty()).then(|| scaled(total as f64, unit))
}

/// Values that are at most 1 in size, and the power of two that gives `x` back.
fn rescaled(x: &[f64]) -> (Vec<f64>, i32) {
    let power = x.iter().filter(|&&x| x != 0.0).map(|&x| magnitude(parts(x))).max().unwrap_or(0);
    (x.iter().map(|&x| scaled(x, -power)).collect(), power)
}

fn sum_unless_cancelled(terms: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let sum: f64 = terms.clone().sum();
    (sum.abs() >= 1e-3 * terms.map(f64::abs).sum::<f64>()).then_some(sum)
}

fn with_weight(x: &[f64], w: &[f64]) -> Vec<f64> {
    x.iter().zip(w).filter(|&(_, &w)| w != 0.0).map(|(&x, _)| x).collect()
}

pub fn mean(x: &[f64], w: &[f64]) -> Option<f64> {
    let (x, w) = (with_weight(x, w), with_weight(w, w));
    if x.iter().any(|x| !x.is_finite()) {
        return Some(x.iter().filter(|x| !x.is_finite()).sum());
    }
    let (x, power) = rescaled(&x);
    Some(scaled(sum_unless_cancelled(x.iter().zip(&w).map(|(x, w)| x * w))? / w.iter().sum::<f64>(), power))
}

/// The weighted sum of the products of the columns' distances from their means, and its power of two.
fn centred_products(columns: &[&[f64]], w: &[f64]) -> Option<(f64, i32)> {
    let (mut terms, mut total_power) = (with_weight(w, w), 0);
    for column in columns {
        let x = with_weight(column, w);
        if x.is_empty() || x.iter().any(|x| !x.is_finite()) {
            return Some((f64::NAN, 0));
        }
        let (x, power) = rescaled(&x);
        let x: Vec<f64> = x.iter().map(|cell| cell - x[0]).collect();
        let mean = x.iter().zip(with_weight(w, w)).map(|(x, w)| x * w).sum::<f64>() / w.iter().sum::<f64>();
        // A distance that is lost in the rounding of the mean could still decide the sum.
        if mean != 0.0 && columns[0] != columns[columns.len() - 1] && x.iter().any(|x| (x - mean).abs() < 1e-6) {
            return None;
        }
        for (term, x) in terms.iter_mut().zip(&x) {
            *term *= x - mean;
        }
        total_power += power;
    }
    Some((sum_unless_cancelled(terms.into_iter())?, total_power))
}

/// The weights less 1, or NaN if that leaves nothing.
fn freedom(w: &[f64]) -> f64 {
    Some(w.iter().sum::<f64>() - 1.0).filter(|&freedom| freedom > 0.0).unwrap_or(f64::NAN)
}

pub fn covariance(x: &[f64], y: &[f64], w: &[f64]) -> Option<f64> {
    centred_products(&[x, y], w).map(|(sum, power)| scaled(sum / freedom(w), power))
}

/// The variance, or with a `root` of 2 the deviation. That of a single value is zero.
pub fn spread(x: &[f64], w: &[f64], root: i32) -> Option<f64> {
    let (sum, power) = centred_products(&[x, x], w)?;
    let variance = if sum == 0.0 && w.iter().sum::<f64>() == 1.0 { 0.0 } else { sum / freedom(w) };
    Some(scaled(variance.powf(1.0 / f64::from(root)), power / root))
}

pub fn moment(x: &[f64], w: &[f64], order: usize) -> Option<f64> {
    centred_products(&vec![x; order], w).map(|(sum, power)| scaled(sum / w.iter().sum::<f64>(), power))
}

pub fn median(x: &[f64]) -> Option<f64> {
    let mut x = x.to_vec();
    x.sort_by(f64::total_cmp);
    if x.iter().any(|x| x.is_nan()) { Some(f64::NAN) } else { mean(&[x[(x.len() - 1) / 2], x[x.len() / 2]], &[1.0; 2]) }
}
