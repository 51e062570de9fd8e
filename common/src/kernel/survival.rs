//! The partial likelihood of Cox (1972), with tied events by Breslow (1974) or Efron (1977), and the terms of the
//! log-rank test (Mantel, 1966).
//!
//! One op sorts, scans and reduces. The sums over a risk set mix a few rows at a time, so they never become a value
//! that another op could read.

mod timeline;

use self::timeline::Timeline;
use crate::memory::Buffer;
use crate::op::{COX_FIELDS, Ties};
use crate::{Dense, Matrix, Result, Shape};

const STRATUM: usize = 0;
const TIME: usize = 1;
const EVENT: usize = 2;
const SCORE: usize = 3;

/// A row whose score is further than this below the highest of a risk set counts as having no weight there.
const MAX_SCORE_GAP: f64 = 600.0;

/// The log-likelihood in the first cell, its gradient beside and below that, and the information matrix in the
/// rest. All is NaN if an input is not finite. `gram` computes `t(X) %*% X`, which the caller can do on all threads.
pub(crate) fn partial_likelihood(
    ties: Ties,
    rows: &Matrix,
    shape: Shape,
    gram: impl FnOnce(&Matrix) -> Result<Matrix>,
) -> Result<Matrix> {
    let rows = &*rows.to_dense()?;
    if !are_finite(rows) {
        return Ok(Dense::filled(shape, f64::NAN)?.into());
    }
    let (timeline, width) = (Timeline::of(rows)?, shape.cols - 1);
    let mut scan = RiskSets {
        rows,
        timeline: &timeline,
        ties,
        likelihood: 0.0,
        gradient: Buffer::filled(width, 0.0)?,
        deviations: Buffer::with_capacity(rows.shape().rows * width)?,
    };
    for stratum in timeline.strata() {
        scan.stratum(stratum)?;
    }

    let deviations = Dense::new(Shape::new(scan.deviations.len() / width, width), scan.deviations).into();
    let information = gram(&deviations)?;
    let result = Dense::from_fn(shape, |row, col| match (row, col) {
        (0, 0) => scan.likelihood + 0.0,
        (0, at) | (at, 0) => scan.gradient[at - 1] + 0.0,
        _ => information.get(row - 1, col - 1),
    });
    Ok(result?.into())
}

/// The contributions of the rows, which a site's threshold check counts. The first matrix marks the events at which
/// rows are compared. The second has the score and features of the rows that affect the result, and zeros for the
/// others. An event with no weight affects only the gradient, so if there is one, those columns are repeated for just
/// the rows that have weight.
pub fn contributions(rows: &Matrix) -> Result<[Matrix; 2]> {
    let rows = &*rows.to_dense()?;
    let (count, width) = (rows.shape().rows, rows.shape().cols - SCORE);
    let (mut events, mut has_weight) = (Buffer::filled(count, 0.0)?, Buffer::filled(count, false)?);
    let timeline = Timeline::of(rows)?;
    for stratum in timeline.strata() {
        let (mut highest, mut entered, mut classified) = (f64::NEG_INFINITY, 0, 0);
        for tied in timeline.ties(stratum) {
            highest = tied.iter().map(|&row| score(rows, row)).fold(highest, f64::max);
            entered += tied.len();
            let failing = || tied.iter().copied().filter(|&row| is_event(rows, row));
            if entered == 1 || failing().next().is_none() {
                continue;
            }
            for row in failing() {
                events[row] = 1.0;
            }
            // A row weighs most in the smallest risk set that it is in.
            for &row in &stratum[classified..entered] {
                let is_outweighed = highest - score(rows, row) > MAX_SCORE_GAP;
                has_weight[row] = !is_outweighed;
            }
            classified = entered;
        }
    }
    let moves_result = |row: usize| has_weight[row] || events[row] != 0.0;
    let copies = 1 + usize::from((0..count).any(|row| moves_result(row) && !has_weight[row]));
    let cells = Dense::from_fn(Shape::new(count, copies * width), |row, col| {
        let counts = if col < width { moves_result(row) } else { has_weight[row] };
        if counts { rows.row(row)[SCORE + col % width] } else { 0.0 }
    })?;
    Ok([Dense::new(Shape::new(count, 1), events).into(), cells.into()])
}

fn are_finite(rows: &Dense) -> bool {
    rows.cells().iter().all(|cell| cell.is_finite())
}

fn is_event(rows: &Dense, row: usize) -> bool {
    rows.row(row)[EVENT] != 0.0
}

fn score(rows: &Dense, row: usize) -> f64 {
    rows.row(row)[SCORE]
}

/// The total weight of some rows, and the weighted mean of their features.
struct Group {
    weight: f64,
    mean: Buffer<f64>,
}

impl Group {
    fn empty(width: usize) -> Result<Self> {
        Ok(Self { weight: 0.0, mean: Buffer::filled(width, 0.0)? })
    }

    /// Adds a row or another group, and appends its deviation from the mean so far to `deviations`. The group's
    /// weighted sum of squares grows by the square of that deviation times the factor that this returns.
    fn add(&mut self, weight: f64, features: &[f64], deviations: &mut Buffer<f64>) -> Result<f64> {
        let total = self.weight + weight;
        let (old_share, new_share) = if total > 0.0 { (self.weight / total, weight / total) } else { (0.0, 1.0) };
        for (mean, &feature) in self.mean.iter_mut().zip(features) {
            let deviation = feature - *mean;
            deviations.push(deviation)?;
            // Starting from the side with more weight keeps its digits, however far off the other lies.
            *mean = if new_share > old_share { feature - old_share * deviation } else { *mean + new_share * deviation };
        }
        self.weight = total;
        Ok(weight * old_share)
    }
}

/// One distinct time of a stratum. Weights are relative to `highest`, the highest score at risk, so none overflows and
/// not all underflow.
#[derive(Clone, Copy)]
struct Step {
    highest: f64,
    /// The sum, over the events at this time, of one over the total weight at risk.
    hazard: f64,
    /// How many rows leave the risk set here.
    rows: usize,
}

/// How much the square of a row's deviation adds to the information.
#[derive(Clone, Copy)]
struct Factor {
    at_own_time: f64,
    /// The factor for each unit of cumulative hazard at earlier times.
    earlier: f64,
}

/// The scan over the risk sets, which accumulates the likelihood and its derivatives. The information matrix is a sum
/// of the risk sets' covariances. Those grow by one squared deviation for each row, so the whole is one Gram matrix.
/// Nothing is subtracted from it, so an outlier cannot cancel the digits of the others.
struct RiskSets<'a> {
    rows: &'a Dense,
    timeline: &'a Timeline<'a>,
    ties: Ties,
    likelihood: f64,
    gradient: Buffer<f64>,
    /// The scaled deviations `D`, row by row, such that the information matrix is `t(D) %*% D`.
    deviations: Buffer<f64>,
}

impl RiskSets<'_> {
    fn stratum(&mut self, latest_first: &[usize]) -> Result<()> {
        let (rows, width) = (self.rows, self.gradient.len());
        let (mut survivors, mut failing) = (Group::empty(width)?, Group::empty(width)?);
        let (mut steps, mut factors) = (Buffer::<Step>::new(), Buffer::<Factor>::with_capacity(latest_first.len())?);
        for tied in self.timeline.ties(latest_first) {
            let before = steps.last().map_or(f64::NEG_INFINITY, |step| step.highest);
            let highest = tied.iter().map(|&row| score(rows, row)).fold(before, f64::max);
            survivors.weight *= (before - highest).exp();
            let hazard = self.time(tied, highest, [&mut survivors, &mut failing], &mut factors)?;
            steps.push(Step { highest, hazard, rows: tied.len() })?;
        }

        let mut deviations = self.deviations.chunks_exact_mut(width).rev().zip(factors.iter().rev());
        let (mut cumulative, mut highest) = (0.0, f64::INFINITY);
        for step in steps.iter().rev() {
            cumulative *= (step.highest - highest).exp();
            for (deviation, factor) in deviations.by_ref().take(step.rows) {
                let root = (factor.at_own_time + factor.earlier * cumulative).sqrt();
                deviation.iter_mut().for_each(|cell| *cell *= root);
            }
            (cumulative, highest) = (cumulative + step.hazard, step.highest);
        }
        Ok(())
    }

    /// Adds the rows of one time to the `survivors`, and records a deviation and a factor for each. Returns the hazard
    /// at that time.
    fn time(
        &mut self,
        tied: &[usize],
        highest: f64,
        [survivors, failing]: [&mut Group; 2],
        factors: &mut Buffer<Factor>,
    ) -> Result<f64> {
        let (rows, width, first) = (self.rows, self.gradient.len(), factors.len());
        let features = |row: usize| &rows.row(row)[COX_FIELDS..];
        let weight = |row: usize| (score(rows, row) - highest).exp();
        let events = || tied.iter().copied().filter(|&row| is_event(rows, row));
        for row in tied.iter().copied().filter(|&row| !is_event(rows, row)) {
            let earlier = survivors.add(weight(row), features(row), &mut self.deviations)?;
            factors.push(Factor { at_own_time: 0.0, earlier })?;
        }
        let Some(first_event) = events().next() else { return Ok(0.0) };
        let first_failing = factors.len();
        failing.weight = weight(first_event);
        failing.mean.copy_from_slice(features(first_event));
        for row in events().skip(1) {
            let earlier = failing.add(weight(row), features(row), &mut self.deviations)?;
            factors.push(Factor { at_own_time: 0.0, earlier })?;
        }

        let (count, at_risk) = (events().count() as f64, (first + tied.len()) as f64);
        let correction = match self.ties {
            Ties::Hypergeometric => (at_risk - count) / (at_risk - 1.0).max(1.0),
            Ties::Efron | Ties::Breslow => 1.0,
        };
        let (mut hazard, mut failing_hazard, mut between_groups, mut survivor_shares) = (0.0, 0.0, 0.0, 0.0);
        for (gone, row) in events().enumerate() {
            let left = if self.ties == Ties::Efron { 1.0 - gone as f64 / count } else { 1.0 };
            let total = survivors.weight + left * failing.weight;
            self.likelihood += score(rows, row) - highest - total.ln();
            hazard += correction / total;
            failing_hazard += correction * left / total;
            between_groups += correction * (survivors.weight / total) * (left * failing.weight / total);
            survivor_shares += survivors.weight / total;
            for ((slope, feature), mean) in self.gradient.iter_mut().zip(features(row)).zip(failing.mean.iter()) {
                *slope += feature - mean;
            }
        }
        for (at, factor) in factors.iter_mut().enumerate().skip(first) {
            factor.at_own_time = factor.earlier * if at < first_failing { hazard } else { failing_hazard };
        }

        let earlier = survivors.add(failing.weight, &failing.mean, &mut self.deviations)?;
        factors.push(Factor { at_own_time: between_groups, earlier })?;
        for (slope, deviation) in self.gradient.iter_mut().zip(&self.deviations[self.deviations.len() - width..]) {
            *slope += survivor_shares * deviation;
        }
        Ok(hazard)
    }
}
