//! The partial likelihood of Cox (1972), with tied events by Breslow (1974) or Efron (1977).
//!
//! One op sorts, scans and reduces. The sums over a risk set mix a few rows at a time, so they never become a value
//! that another op could read.

use std::ops::Range;

use crate::memory::Buffer;
use crate::op::{COX_FIELDS, Op, Ties};
use crate::{Dense, Matrix, Result, Shape, pipeline};

const STRATUM: usize = 0;
const TIME: usize = 1;
const EVENT: usize = 2;
const SCORE: usize = 3;

/// Within this range of scores, every row keeps a weight above zero.
const MAX_SCORE_RANGE: f64 = 600.0;

/// The log-likelihood in the first cell, its gradient beside and below that, and the information matrix in the
/// rest. All is NaN if an input is not finite, or if the scores lie too far apart.
pub(super) fn partial_likelihood(ties: Ties, rows: &Matrix, shape: Shape) -> Result<Matrix> {
    let rows = &*rows.to_dense()?;
    let scores = || (0..rows.shape().rows).map(|row| rows.row(row)[SCORE]);
    let (lowest, highest) = (scores().fold(f64::INFINITY, f64::min), scores().fold(f64::NEG_INFINITY, f64::max));
    if highest - lowest > MAX_SCORE_RANGE || !rows.cells().iter().all(|cell| cell.is_finite()) {
        return Ok(Dense::filled(shape, f64::NAN)?.into());
    }

    let (order, width) = (latest_first(rows)?, shape.cols - 1);
    let mut scan = RiskSets {
        rows,
        ties,
        highest,
        likelihood: 0.0,
        expected: Buffer::filled(rows.shape().rows, 0.0)?,
        means: Buffer::new(),
    };
    compared(rows, &order).try_for_each(|(stratum, _)| scan.stratum(stratum))?;

    let cross = |symmetric, a: &Matrix, b: &Matrix| pipeline::apply(&Op::Cross { symmetric }, &[a, b]);
    let features = |scale: &dyn Fn(usize) -> f64| {
        Dense::from_fn(Shape::new(rows.shape().rows, width), |row, col| scale(row) * rows.row(row)[COX_FIELDS + col])
    };
    let mut residuals = Buffer::filled(rows.shape().rows, 0.0)?;
    for &row in compared(rows, &order).flat_map(|(stratum, _)| stratum) {
        residuals[row] = f64::from(is_event(rows, row)) - scan.expected[row];
    }
    let residuals = Dense::new(Shape::new(rows.shape().rows, 1), residuals).into();
    let gradient = cross(false, &features(&|_| 1.0)?.into(), &residuals)?;
    let weighted = features(&|row| scan.expected[row].sqrt())?.into();
    let means = Dense::new(Shape::new(scan.means.len() / width, width), scan.means).into();
    let (squares, squared_means) = (cross(true, &weighted, &weighted)?, cross(true, &means, &means)?);
    let result = Dense::from_fn(shape, |row, col| match (row, col) {
        (0, 0) => scan.likelihood + 0.0,
        (0, at) | (at, 0) => gradient.get(at - 1, 0),
        _ => squares.get(row - 1, col - 1) - squared_means.get(row - 1, col - 1),
    });
    Ok(result?.into())
}

/// What a site's guard counts: for each row that is compared with another, whether it is an event at which that
/// happens, and then its score and features. The other rows leave the result as it is, and are zeros here.
pub fn contributions(rows: &Matrix) -> Result<[Matrix; 2]> {
    let rows = &*rows.to_dense()?;
    let (order, Shape { rows: count, cols }) = (latest_first(rows)?, rows.shape());
    let (mut events, mut takes_part) = (Buffer::filled(count, 0.0)?, Buffer::filled(count, false)?);
    for (stratum, in_company) in compared(rows, &order) {
        stratum.iter().for_each(|&row| takes_part[row] = true);
        stratum[in_company].iter().for_each(|&row| events[row] = f64::from(is_event(rows, row)));
    }
    let cell = |row: usize, col: usize| if takes_part[row] { rows.row(row)[SCORE + col] } else { 0.0 };
    Ok([Dense::new(Shape::new(count, 1), events).into(), Dense::from_fn(Shape::new(count, cols - SCORE), cell)?.into()])
}

fn is_event(rows: &Dense, row: usize) -> bool {
    rows.row(row)[EVENT] != 0.0
}

/// The row numbers by stratum, and within each from the latest time to the earliest.
fn latest_first(rows: &Dense) -> Result<Buffer<usize>> {
    let mut order = Buffer::collect(0..rows.shape().rows)?;
    let by = |field: usize, a: usize, b: usize| (rows.row(a)[field] + 0.0).total_cmp(&(rows.row(b)[field] + 0.0));
    order.sort_unstable_by(|&a, &b| by(STRATUM, a, b).then(by(TIME, b, a)).then(a.cmp(&b)));
    Ok(order)
}

/// Of each stratum, the rows that are at risk at its first event, if they are several. With them, the positions at
/// which a row is not the only one at risk.
fn compared<'a>(rows: &'a Dense, order: &'a [usize]) -> impl Iterator<Item = (&'a [usize], Range<usize>)> {
    let time = |row: usize| rows.row(row)[TIME];
    order.chunk_by(|&a, &b| rows.row(a)[STRATUM] == rows.row(b)[STRATUM]).filter_map(move |stratum| {
        let first_event = time(*stratum.iter().rfind(|&&row| is_event(rows, row))?);
        let at_risk = &stratum[..stratum.partition_point(|&row| time(row) >= first_event)];
        let [last, before, ..] = *at_risk else { return None };
        Some((at_risk, usize::from(time(last) != time(before))..at_risk.len()))
    })
}

struct RiskSets<'a> {
    rows: &'a Dense,
    ties: Ties,
    /// Weights are relative to this score, so that none overflows.
    highest: f64,
    likelihood: f64,
    /// For each row, the number of events that the model expects of it.
    expected: Buffer<f64>,
    /// For each event, the weighted mean features of those at risk.
    means: Buffer<f64>,
}

impl RiskSets<'_> {
    fn stratum(&mut self, latest_first: &[usize]) -> Result<()> {
        let (rows, highest) = (self.rows, self.highest);
        let same_time = |&a: &usize, &b: &usize| rows.row(a)[TIME] == rows.row(b)[TIME];
        let weight = |row: usize| (rows.row(row)[SCORE] - highest).exp();
        // The total weight, and then the weighted totals of the features.
        let add = |totals: &mut [f64], row: usize| {
            let (weight, terms) = (weight(row), [&1.0].into_iter().chain(&rows.row(row)[COX_FIELDS..]));
            totals.iter_mut().zip(terms).for_each(|(total, term)| *total += weight * term);
        };
        let zeros = || Buffer::filled(1 + rows.shape().cols - COX_FIELDS, 0.0);
        let (mut at_risk, mut failing) = (zeros()?, zeros()?);
        // At each time, the hazard, and the part of it that the failing rows are spared.
        let mut hazards = Buffer::<[f64; 2]>::new();
        for tied in latest_first.chunk_by(same_time) {
            let events = || tied.iter().copied().filter(|&row| is_event(rows, row));
            failing.fill(0.0);
            tied.iter().for_each(|&row| add(&mut at_risk, row));
            events().for_each(|row| add(&mut failing, row));
            let (count, mut hazard, mut spared) = (events().count() as f64, 0.0, 0.0);
            for (earlier, row) in events().enumerate() {
                let gone = if self.ties == Ties::Efron { earlier as f64 / count } else { 0.0 };
                let left = |field: usize| at_risk[field] - gone * failing[field];
                self.likelihood += rows.row(row)[SCORE] - highest - left(0).ln();
                (1..at_risk.len()).try_for_each(|field| self.means.push(left(field) / left(0)))?;
                (hazard, spared) = (hazard + 1.0 / left(0), spared + gone / left(0));
            }
            hazards.push([hazard, spared])?;
        }

        let mut cumulative = 0.0;
        for (tied, [hazard, spared]) in latest_first.chunk_by(same_time).rev().zip(hazards.iter().rev()) {
            cumulative += hazard;
            for &row in tied {
                self.expected[row] = weight(row) * (cumulative - if is_event(rows, row) { *spared } else { 0.0 });
            }
        }
        Ok(())
    }
}
