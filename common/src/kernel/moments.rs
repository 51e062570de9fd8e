//! Central moments and co-moments as objects that merge, by the pairwise formulas of Chan, Golub and LeVeque
//! (1979) and Pébay (2008). Each block is centred on its own mean, so a large offset costs no digits.
//!
//! They merge in [wide](Wide) numbers, so a deviation is right even where its square is out of range. A block is
//! summed in doubles unless its spread or weight is extreme; then its values are merged one by one.

use std::ops::RangeInclusive;

use super::arrange::transpose;
use super::simd::{fold_columns, plus, sum_terms, vectorised};
use super::sum::{self, Sum};
use super::weights::check_weights;
use super::wide::Wide;
use crate::op::{Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// The range of a block's spread and total weight in which its fourth powers stay well within the range of doubles.
const MODERATE: RangeInclusive<f64> = 1e-50..=1e50;

/// Degrees of freedom up to this count as none, since weights that were scaled to sum to 1 may sum to a little more.
const LEAST_FREEDOM: f64 = 1e-9;

/// A mean as the sum of two numbers. Near 1e9 one double resolves only 1e-7, which would blur the distance between two
/// means.
type Mean = Sum;

#[inline(always)]
fn distance_between(from: Mean, to: Mean) -> Wide {
    (to[0] - from[0]) + (to[1] - from[1])
}

/// The state of one cell of the result: its weight and mean, then the sums of its centred powers.
#[derive(Clone, Copy, Default)]
struct Moments {
    weight: Wide,
    mean: Mean,
    /// The sum of the centred squares or, for a covariance, of the centred products.
    m2: Wide,
    /// The sums of the third and fourth powers or, for a covariance, the second column's mean.
    rest: [Wide; 2],
}

impl Moments {
    #[inline(always)]
    fn merge(self, other: Self, reduction: Reduction) -> Self {
        if self.weight == Wide::ZERO || other.weight == Wide::ZERO {
            return if other.weight == Wide::ZERO { self } else { other };
        }
        let weight = self.weight + other.weight;
        let (a, b) = (self.weight / weight, other.weight / weight);
        // The merged mean starts from the mean with more weight, which needs the smaller correction and so loses fewer
        // digits.
        let between = |ours: Mean, theirs: Mean| {
            let (from, to, share) = if a.to_f64() >= 0.5 { (ours, theirs, b) } else { (theirs, ours, a) };
            sum::add([from[0], Wide::ZERO], [from[1] + distance_between(from, to) * share, Wide::ZERO])
        };
        let d = distance_between(self.mean, other.mean);
        let is_pair = reduction == Reduction::Covariance;
        let spread = weight * a * b * d * if is_pair { distance_between(self.rest, other.rest) } else { d };
        let rest = match reduction {
            Reduction::Covariance => between(self.rest, other.rest),
            Reduction::Moments => {
                let ([m3, m4], [their_m3, their_m4]) = (self.rest, other.rest);
                let [three, four, six] = [3.0, 4.0, 6.0].map(Wide::from);
                let third = spread * d * (a - b) + three * d * (a * other.m2 - b * self.m2);
                let fourth = spread * d * d * (a * a - a * b + b * b)
                    + six * d * d * (a * a * other.m2 + b * b * self.m2)
                    + four * d * (a * their_m3 - b * m3);
                [m3 + their_m3 + third, m4 + their_m4 + fourth]
            }
            _ => sum::EMPTY,
        };
        Self { weight, mean: between(self.mean, other.mean), m2: self.m2 + other.m2 + spread, rest }
    }

    /// The moments from the sums of the first four powers of the distances to `centre`, a point close to the mean.
    #[inline(always)]
    fn from_powers(weight: f64, centre: f64, [s1, s2, s3, s4]: [f64; 4]) -> Self {
        let d = s1 / weight;
        let m3 = s3 - 3.0 * d * s2 + 2.0 * s1 * d * d;
        let m4 = s4 - 4.0 * d * s3 + 6.0 * d * d * s2 - 3.0 * s1 * d * d * d;
        Self {
            weight: weight.into(),
            mean: [centre.into(), d.into()],
            m2: (s2 - s1 * d).max(0.0).into(),
            rest: [m3.into(), m4.max(0.0).into()],
        }
    }

    /// The moments of rows that each hold a value, its partner if this is a covariance, and a weight.
    #[cold]
    fn one_by_one(rows: impl Iterator<Item = [f64; 3]> + Clone, reduction: Reduction) -> Self {
        let present = rows.filter(|&[.., weight]| weight != 0.0);
        if present.clone().flatten().any(|value| !value.is_finite()) {
            return Self { weight: Wide::NAN, mean: [Wide::NAN; 2], m2: Wide::NAN, rest: [Wide::NAN; 2] };
        }
        present.fold(Self::default(), |so_far, [x, partner, weight]| {
            let row = Self { weight: weight.into(), mean: sum::term(x), m2: Wide::ZERO, rest: sum::term(partner) };
            so_far.merge(row, reduction)
        })
    }

    /// The moments of `x`, with weights that `weigh` makes from `w`.
    #[inline(always)]
    fn of(x: &[f64], w: &[f64], weigh: impl Fn(f64) -> f64 + Copy, reduction: Reduction) -> Self {
        let Some((weight, centre)) = centre(x, w, weigh) else {
            return Self::one_by_one(x.iter().zip(w).map(|(&x, &w)| [x, 0.0, weigh(w)]), reduction);
        };
        let sums = sum_terms(
            [x, w],
            #[inline(always)]
            |[x, w]| powers(distance(x, centre, weigh(w)), weigh(w)),
        );
        Self::from_powers(weight, centre, sums)
    }

    #[inline(always)]
    fn of_pair(x: &[f64], y: &[f64], w: &[f64], weigh: impl Fn(f64) -> f64 + Copy) -> Self {
        let (Some((weight, cx)), Some((_, cy))) = (centre(x, w, weigh), centre(y, w, weigh)) else {
            return Self::one_by_one((0..x.len()).map(|at| [x[at], y[at], weigh(w[at])]), Reduction::Covariance);
        };
        let [sx, sy, sxy] = sum_terms(
            [x, y, w],
            #[inline(always)]
            |[x, y, w]| {
                let (w, dx, dy) = (weigh(w), distance(x, cx, weigh(w)), distance(y, cy, weigh(w)));
                [w * dx, w * dy, w * dx * dy]
            },
        );
        let (mean, rest) = ([cx, sx / weight].map(Wide::from), [cy, sy / weight].map(Wide::from));
        Self { weight: weight.into(), mean, m2: (sxy - sx * (sy / weight)).into(), rest }
    }

    /// The moments of `stored`, and as many zeros as make up `count` values.
    fn of_stored(stored: &[f64], count: usize, reduction: Reduction) -> Self {
        let zeros = Self { weight: ((count - stored.len()) as f64).into(), ..Self::default() };
        if stored.is_empty() {
            return zeros;
        }
        vectorised(
            #[inline(always)]
            || Self::of(stored, stored, |_| 1.0, reduction),
        )
        .merge(zeros, reduction)
    }

    /// The moments of one row of [`checked_lines`].
    fn of_line(lines: &[Dense], at: usize, reduction: Reduction) -> Self {
        let (x, y, w) = (lines[0].row(at), lines[1].row(at), lines[lines.len() - 1].row(at));
        vectorised(
            #[inline(always)]
            || match (reduction, lines.len()) {
                (Reduction::Covariance, 2) => Self::of_pair(x, y, w, |_| 1.0),
                (Reduction::Covariance, _) => Self::of_pair(x, y, w, |w| w),
                _ => Self::of(x, w, |w| w, reduction),
            },
        )
    }

    /// The finished statistic. For [`Reduction::Moments`], `row` picks the order: 2, 3 or 4. Weights count occurrences,
    /// so a variance needs them to sum to more than 1. The variance of a single value is zero.
    fn finish(self, reduction: Reduction, row: usize) -> f64 {
        if reduction == Reduction::Moments {
            return ([self.m2, self.rest[0], self.rest[1]][row] / self.weight).to_f64();
        }
        let freedom = self.weight - Wide::from(1.0);
        match reduction {
            _ if freedom == Wide::ZERO && self.m2 == Wide::ZERO && reduction != Reduction::Covariance => 0.0,
            _ if freedom.to_f64() <= LEAST_FREEDOM => f64::NAN,
            Reduction::Deviation => (self.m2 / freedom).sqrt().to_f64(),
            _ => (self.m2 / freedom).to_f64(),
        }
    }

    #[inline(always)]
    fn read(state: &[Wide]) -> Self {
        let rest = if let [_, _, _, _, fifth, sixth] = *state { [fifth, sixth] } else { sum::EMPTY };
        Self { weight: state[0], mean: [state[1], state[2]], m2: state[3], rest }
    }

    #[inline(always)]
    fn merge_into(self, state: &mut [Wide], reduction: Reduction) {
        Self::read(state).merge(self, reduction).write(state);
    }

    #[inline(always)]
    fn write(self, state: &mut [Wide]) {
        let Self { weight, mean, m2, rest } = self;
        state.copy_from_slice(&[weight, mean[0], mean[1], m2, rest[0], rest[1]][..state.len()]);
    }
}

/// Writes the state of one result cell from its weight, and the sums of the powers of the distances to a `centre` near the
/// mean. Gives whether that can be trusted, for which `spread` is the sum of the distances' sizes.
pub fn write_powers(state: &mut [Wide], weight: f64, centre: f64, powers: [f64; 4], spread: f64) -> bool {
    if weight != 0.0 {
        Moments::from_powers(weight, centre, powers).write(state);
    }
    weight == 0.0 || (is_moderate(spread) && MODERATE.contains(&weight))
}

/// The first four powers of a distance, each times the weight.
#[inline(always)]
pub fn powers(d: f64, w: f64) -> [f64; 4] {
    [w * d, w * d * d, w * d * (d * d), w * d * d * (d * d)]
}

/// The distance of `x` from the centre. A value with no weight is absent, even if it is NaN.
#[inline(always)]
pub fn distance(x: f64, centre: f64, weight: f64) -> f64 {
    if weight == 0.0 { 0.0 } else { x - centre }
}

#[inline(always)]
fn is_moderate(spread: f64) -> bool {
    spread == 0.0 || MODERATE.contains(&spread)
}

/// The total weight and the rounded mean, if the block can be summed in doubles. The mean is computed as an offset from
/// the first value with weight, so that the mean of equal values is exact.
#[inline(always)]
fn centre(x: &[f64], w: &[f64], weigh: impl Fn(f64) -> f64 + Copy) -> Option<(f64, f64)> {
    let origin = x[w.iter().position(|&w| weigh(w) != 0.0)?];
    let [weight, moved, spread] = sum_terms(
        [x, w],
        #[inline(always)]
        |[x, w]| {
            let d = distance(x, origin, weigh(w));
            [weigh(w), weigh(w) * d, d.abs()]
        },
    );
    (is_moderate(spread) && MODERATE.contains(&weight)).then_some((weight, origin + moved / weight))
}

/// How many numbers the state of one result cell has. They leave the site, so there are no more than the reduction
/// needs.
pub fn fields(reduction: Reduction) -> usize {
    if matches!(reduction, Reduction::Variance | Reduction::Deviation) { 4 } else { 6 }
}

/// For each input, a matrix with a row for each cell of the result, which is a single cell unless it is `over` columns.
fn checked_lines(reduction: Reduction, over: Over, inputs: &[&Matrix]) -> Result<Vec<Dense>> {
    if let Some(weights) = inputs.get(if reduction == Reduction::Covariance { 2 } else { 1 }) {
        check_weights(weights)?;
    }
    let Shape { rows, cols } = inputs[0].shape();
    let shape = if over == Over::Cols { Shape::new(rows, cols) } else { Shape::new(1, rows * cols) };
    inputs.iter().map(|input| Ok(input.to_dense()?.reshaped(shape))).collect()
}

pub fn update(reduction: Reduction, over: Over, state: &mut [Wide], inputs: &[&Matrix]) -> Result<()> {
    let Shape { rows, cols } = inputs[0].shape();
    match inputs {
        _ if rows * cols == 0 => {}
        [x] if over == Over::All || cols == 1 => {
            Moments::of_stored(x.stored(), rows * cols, reduction).merge_into(state, reduction)
        }
        [Matrix::Dense(x)] => update_columns(state, x, x, |_| 1.0)?,
        [x, weights] if over == Over::Rows && cols > 1 => {
            check_weights(weights)?;
            update_columns(state, &*x.to_dense()?, &*weights.to_dense()?, |w| w)?;
        }
        [x] => {
            let columns = transpose(x)?;
            for (col, state) in state.chunks_exact_mut(fields(reduction)).enumerate() {
                Moments::of_stored(columns.stored_in_row(col), rows, reduction).merge_into(state, reduction);
            }
        }
        _ => Moments::of_line(&checked_lines(reduction, over, inputs)?, 0, reduction).merge_into(state, reduction),
    }
    Ok(())
}

/// Adds weighted values to the state of one result cell.
pub fn add_weighted(reduction: Reduction, state: &mut [Wide], values: &[f64], weights: &[f64]) {
    vectorised(
        #[inline(always)]
        || Moments::of(values, weights, |w| w, reduction),
    )
    .merge_into(state, reduction);
}

/// Whether the total weight in the state of one result cell is zero.
pub fn is_empty(state: &[Wide]) -> bool {
    state[0] == Wide::ZERO
}

/// The variances of all columns at once, with weights that `weigh` makes from `w`. It takes the two passes of
/// [`Moments::of`], and a column's first accumulator only holds the point from which distances are taken.
fn update_columns(state: &mut [Wide], x: &Dense, w: &Dense, weigh: impl Fn(f64) -> f64 + Copy) -> Result<()> {
    const REDUCTION: Reduction = Reduction::Variance;
    let (cols, cells) = (x.shape().cols, [x.cells(), w.cells()]);
    let rows = |col| x.column(col).zip(w.column(col)).map(move |(x, w)| [x, 0.0, weigh(w)]);
    let origin = |col| rows(col).find(|&[.., weight]| weight != 0.0).map_or(0.0, |[x, ..]| x);
    let firsts = vectorised(
        #[inline(always)]
        || {
            fold_columns(
                cells,
                cols,
                |col| [origin(col), 0.0, 0.0, 0.0],
                #[inline(always)]
                |[origin, weight, moved, spread], [x, w]| {
                    let d = distance(x, origin, weigh(w));
                    [origin, weight + weigh(w), moved + weigh(w) * d, spread + d.abs()]
                },
                |a, [_, weight, moved, spread]| plus(a, [0.0, weight, moved, spread]),
            )
        },
    )?;
    let seconds = vectorised(
        #[inline(always)]
        || {
            fold_columns(
                cells,
                cols,
                |col| [firsts[col][0] + firsts[col][2] / firsts[col][1], 0.0, 0.0],
                #[inline(always)]
                |[centre, s1, s2], [x, w]| {
                    let d = distance(x, centre, weigh(w));
                    [centre, s1 + weigh(w) * d, s2 + weigh(w) * d * d]
                },
                |a, [_, s1, s2]| plus(a, [0.0, s1, s2]),
            )
        },
    )?;
    for (col, state) in state.chunks_exact_mut(fields(REDUCTION)).enumerate().filter(|(_, state)| !state[0].is_nan()) {
        let ([_, weight, _, spread], [centre, s1, s2]) = (firsts[col], seconds[col]);
        let moments = if is_moderate(spread) && MODERATE.contains(&weight) {
            Moments::from_powers(weight, centre, [s1, s2, 0.0, 0.0])
        } else {
            Moments::one_by_one(rows(col), REDUCTION)
        };
        moments.merge_into(state, REDUCTION);
    }
    Ok(())
}

pub fn merge(reduction: Reduction, state: &mut [Wide], next: &[Wide]) {
    for (state, next) in state.chunks_exact_mut(fields(reduction)).zip(next.chunks_exact(fields(reduction))) {
        Moments::read(next).merge_into(state, reduction);
    }
}

/// The finished statistic from the state of one result column. Only [`Reduction::Moments`] has a `row` other than 0.
pub fn finish(reduction: Reduction, state: &[Wide], row: usize) -> f64 {
    Moments::read(state).finish(reduction, row)
}

/// One variance or deviation for each row.
pub fn rows(reduction: Reduction, inputs: &[&Matrix]) -> Result<Matrix> {
    let Shape { rows, cols } = inputs[0].shape();
    let lines = (inputs.len() > 1).then(|| checked_lines(reduction, Over::Cols, inputs)).transpose()?;
    let of_row = |row| match &lines {
        Some(lines) => Moments::of_line(lines, row, reduction),
        None => Moments::of_stored(inputs[0].stored_in_row(row), cols, reduction),
    };
    Ok(Dense::from_fn(Shape::new(rows, 1), |row, _| of_row(row).finish(reduction, 0))?.into())
}
