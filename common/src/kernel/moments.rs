//! Central moments and co-moments as objects that merge, by the pairwise formulas of Chan, Golub and LeVeque
//! (1979) and Pébay (2008). Each block is centred on its own mean, so a large offset costs no digits.

use super::arrange::transpose;
use super::simd::{sum_terms, two_sum, vectorised};
use crate::op::{Over, Reduction};
use crate::{Dense, Matrix, Result, Shape, ensure};

/// A mean in two parts. Near 1e9 one double resolves only 1e-7, which would blur the distance between two means.
#[derive(Clone, Copy, Default)]
struct Mean {
    high: f64,
    low: f64,
}

impl Mean {
    fn distance_to(self, other: Self) -> f64 {
        (other.high - self.high) + (other.low - self.low)
    }

    fn moved_towards(self, other: Self, share: f64) -> Self {
        let distance = self.distance_to(other);
        let (high, low) = two_sum(self.high, self.low + distance * share);
        if distance.is_finite() { Self { high, low } } else { Self { high: self.high + other.high, low: 0.0 } }
    }
}

/// The state of one column: its weight and mean, then the sums of its centred powers. For a covariance, `m2`
/// sums the centred products with the second column, whose mean is `partner`.
#[derive(Clone, Copy, Default)]
struct Moments {
    weight: f64,
    mean: Mean,
    m2: f64,
    m3: f64,
    m4: f64,
    partner: Option<Mean>,
}

impl Moments {
    fn merge(self, other: Self) -> Self {
        if self.weight == 0.0 || other.weight == 0.0 {
            return if other.weight == 0.0 { self } else { other };
        }
        let weight = self.weight + other.weight;
        let (a, b) = (self.weight / weight, other.weight / weight);
        let d = self.mean.distance_to(other.mean);
        let partners = self.partner.zip(other.partner);
        let spread = weight * a * b * d * partners.map_or(d, |(ours, theirs)| ours.distance_to(theirs));
        let m3 = spread * d * (a - b) + 3.0 * d * (a * other.m2 - b * self.m2);
        let m4 = spread * d * d * (a * a - a * b + b * b)
            + 6.0 * d * d * (a * a * other.m2 + b * b * self.m2)
            + 4.0 * d * (a * other.m3 - b * self.m3);
        Self {
            weight,
            mean: self.mean.moved_towards(other.mean, b),
            m2: self.m2 + other.m2 + spread,
            m3: self.m3 + other.m3 + m3,
            m4: self.m4 + other.m4 + m4,
            partner: partners.map(|(ours, theirs)| ours.moved_towards(theirs, b)),
        }
    }

    /// From the sums of the first four powers of the distances to `centre`, a point close to the mean.
    fn from_powers(weight: f64, centre: f64, [s1, s2, s3, s4]: [f64; 4]) -> Self {
        let d = s1 / weight;
        Self {
            weight,
            mean: Mean { high: centre, low: if centre.is_finite() { d } else { 0.0 } },
            m2: s2 - s1 * d,
            m3: s3 - 3.0 * d * s2 + 2.0 * s1 * d * d,
            m4: s4 - 4.0 * d * s3 + 6.0 * d * d * s2 - 3.0 * s1 * d * d * d,
            partner: None,
        }
    }

    /// Of `x`, with weights that `weigh` makes from `w`.
    #[inline(always)]
    fn of(x: &[f64], w: &[f64], weigh: impl Fn(f64) -> f64 + Copy) -> Self {
        let Some((weight, centre)) = centre(x, w, weigh) else { return Self::default() };
        let powers = sum_terms(
            [x, w],
            #[inline(always)]
            |[x, w]| {
                let (w, d) = (weigh(w), distance(x, centre, weigh(w)));
                [w * d, w * d * d, w * d * (d * d), w * d * d * (d * d)]
            },
        );
        Self::from_powers(weight, centre, powers)
    }

    #[inline(always)]
    fn of_pair(x: &[f64], y: &[f64], w: &[f64], weigh: impl Fn(f64) -> f64 + Copy) -> Self {
        let (Some((weight, cx)), Some((_, cy))) = (centre(x, w, weigh), centre(y, w, weigh)) else {
            return Self::default();
        };
        let [sx, sy, sxy] = sum_terms(
            [x, y, w],
            #[inline(always)]
            |[x, y, w]| {
                let (w, dx, dy) = (weigh(w), distance(x, cx, weigh(w)), distance(y, cy, weigh(w)));
                [w * dx, w * dy, w * dx * dy]
            },
        );
        let (mean, partner) = (Mean { high: cx, low: sx / weight }, Mean { high: cy, low: sy / weight });
        Self { weight, mean, m2: sxy - sx * sy / weight, partner: Some(partner), ..Self::default() }
    }

    /// Of `stored`, and as many zeros as make up `count` values.
    fn of_stored(stored: &[f64], count: usize) -> Self {
        let zeros = Self { weight: (count - stored.len()) as f64, ..Self::default() };
        vectorised(
            #[inline(always)]
            || Self::of(stored, stored, |_| 1.0),
        )
        .merge(zeros)
    }

    fn variance(self) -> f64 {
        match self.weight {
            0.0 => f64::NAN,
            1.0 => self.m2 * 0.0,
            weight => self.m2 / (weight - 1.0),
        }
    }

    /// A state holds only as many fields as its reduction needs, since it is what leaves a site.
    fn read(reduction: Reduction, state: &[f64], col: usize) -> Self {
        let width = state.len() / fields(reduction);
        let [weight, high, low, m2, m3, m4] =
            std::array::from_fn(|k| state.get(k * width + col).copied().unwrap_or(0.0));
        let partner = (reduction == Reduction::Covariance).then_some(Mean { high: m3, low: m4 });
        Self { weight, mean: Mean { high, low }, m2, m3, m4, partner }
    }

    fn merge_into(self, reduction: Reduction, state: &mut [f64], col: usize) {
        let Self { weight, mean, m2, m3, m4, partner } = Self::read(reduction, state, col).merge(self);
        let [fifth, sixth] = partner.map_or([m3, m4], |partner| [partner.high, partner.low]);
        let width = state.len() / fields(reduction);
        let cells = state[col..].iter_mut().step_by(width);
        cells.zip([weight, mean.high, mean.low, m2, fifth, sixth]).for_each(|(cell, value)| *cell = value);
    }
}

/// A value with no weight is absent, even if it is NaN.
#[inline(always)]
fn distance(x: f64, centre: f64, weight: f64) -> f64 {
    if weight == 0.0 { 0.0 } else { x - centre }
}

/// Means are taken from a value that is present, so that the mean of equal values is exact.
#[inline(always)]
fn origin(first: f64) -> f64 {
    if first.is_finite() { first } else { 0.0 }
}

/// The total weight and the rounded mean; `None` if nothing has weight.
#[inline(always)]
fn centre(x: &[f64], w: &[f64], weigh: impl Fn(f64) -> f64 + Copy) -> Option<(f64, f64)> {
    let origin = origin(x[w.iter().position(|&w| weigh(w) != 0.0)?]);
    let [weight, moved] = sum_terms(
        [x, w],
        #[inline(always)]
        |[x, w]| [weigh(w), weigh(w) * distance(x, origin, weigh(w))],
    );
    Some((weight, origin + moved / weight))
}

/// The number of rows in a state.
pub fn fields(reduction: Reduction) -> usize {
    match reduction {
        Reduction::Mean => 3,
        Reduction::Variance => 4,
        _ => 6,
    }
}

pub fn update(reduction: Reduction, over: Over, state: &mut [f64], inputs: &[&Matrix]) -> Result<()> {
    let Shape { rows, cols } = inputs[0].shape();
    match inputs {
        _ if rows * cols == 0 => {}
        [x] if over == Over::All || cols == 1 => {
            Moments::of_stored(x.stored(), rows * cols).merge_into(reduction, state, 0)
        }
        [Matrix::Dense(x)] => update_columns(state, x)?,
        [x] => {
            let columns = transpose(x)?;
            (0..cols)
                .for_each(|col| Moments::of_stored(columns.stored_in_row(col), rows).merge_into(reduction, state, col));
        }
        _ => of_several(reduction, inputs)?.merge_into(reduction, state, 0),
    }
    Ok(())
}

fn of_several(reduction: Reduction, inputs: &[&Matrix]) -> Result<Moments> {
    let dense = inputs.iter().map(|input| input.to_dense()).collect::<Result<Vec<_>>>()?;
    let (x, y, w) = (dense[0].cells(), dense[1].cells(), dense[dense.len() - 1].cells());
    let paired = reduction == Reduction::Covariance;
    let weighted = !paired || inputs.len() == 3;
    ensure!(!weighted || !w.iter().any(|&w| w < 0.0), "a weight is negative; weights count how often a row occurs");
    Ok(vectorised(
        #[inline(always)]
        || match (paired, weighted) {
            (false, _) => Moments::of(x, w, |w| w),
            (true, true) => Moments::of_pair(x, y, w, |w| w),
            (true, false) => Moments::of_pair(x, y, w, |_| 1.0),
        },
    ))
}

/// The variances of all columns at once, with one vector lane for each column.
fn update_columns(state: &mut [f64], block: &Dense) -> Result<()> {
    let Shape { rows, cols } = block.shape();
    let mut scratch = crate::memory::Buffer::filled(3 * cols, 0.0)?;
    let (centres, sums) = scratch.split_at_mut(cols);
    let (s1, s2) = sums.split_at_mut(cols);
    centres.iter_mut().zip(block.row(0)).for_each(|(centre, &first)| *centre = origin(first));
    for is_last_pass in [false, true] {
        vectorised(
            #[inline(always)]
            || {
                for row in block.cells().chunks_exact(cols) {
                    for (((s1, s2), &centre), &x) in s1.iter_mut().zip(s2.iter_mut()).zip(centres.iter()).zip(row) {
                        *s1 += x - centre;
                        *s2 += (x - centre) * (x - centre);
                    }
                }
            },
        );
        for col in 0..cols {
            if is_last_pass {
                let moments = Moments::from_powers(rows as f64, centres[col], [s1[col], s2[col], 0.0, 0.0]);
                moments.merge_into(Reduction::Variance, state, col);
            } else {
                (centres[col], s1[col], s2[col]) = (centres[col] + s1[col] / rows as f64, 0.0, 0.0);
            }
        }
    }
    Ok(())
}

pub fn merge(reduction: Reduction, state: &mut [f64], other: &[f64]) {
    for col in 0..state.len() / fields(reduction) {
        Moments::read(reduction, other, col).merge_into(reduction, state, col);
    }
}

pub fn finish(reduction: Reduction, state: &Dense, shape: Shape) -> Result<Dense> {
    Dense::from_fn(shape, |row, col| {
        let moments = Moments::read(reduction, state.cells(), col);
        match reduction {
            _ if moments.weight == 0.0 => f64::NAN,
            Reduction::Mean => moments.mean.high + moments.mean.low,
            Reduction::Moments => [moments.m2, moments.m3, moments.m4][row] / moments.weight,
            Reduction::Covariance => moments.m2 / (moments.weight - 1.0),
            _ => moments.variance(),
        }
    })
}

pub fn row_variances(block: &Matrix) -> Result<Matrix> {
    let Shape { rows, cols } = block.shape();
    Ok(Dense::from_fn(Shape::new(rows, 1), |row, _| Moments::of_stored(block.stored_in_row(row), cols).variance())?
        .into())
}
