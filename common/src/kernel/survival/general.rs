//! The partial likelihood of rows that enter late or have weights (Andersen and Gill, 1982), and the squares of its
//! score residuals (Lin and Wei, 1989).
//!
//! A row that enters late leaves the risk sets at both ends, so no single scan builds them. This kernel holds a few
//! rows of sums in memory for each time of an event, and goes through the study's rows in their own order.

use super::event_times::{EventTimes, for_rows};
use super::span_tree::{SpanTree, add_scaled};
use super::{EVENT, MARK, WEIGHT};
use crate::data::streamed::{Collector, Cursor};
use crate::data::{BLOCK_ROWS, Stored};
use crate::kernel::cross::{self, CrossSum};
use crate::kernel::quantile::key;
use crate::kernel::sort::sorted_rows;
use crate::memory::Buffer;
use crate::op::{CoxForm, Ties};
use crate::{Dense, Matrix, Result, Shape};

const FIELDS: usize = CoxForm::General.fields();
const SCORE: usize = FIELDS - 1;

/// If the logarithms of two rows' risks differ by more than this, the lesser could vanish, and all terms are NaN. So
/// every row that is at risk has a share in the result, and a site can count it.
const MAX_RISK_GAP: f64 = 500.0;

pub fn terms(ties: Ties, form: CoxForm, rows: &Stored, shape: Shape) -> Result<Matrix> {
    let (mut lowest, mut highest) = (f64::INFINITY, f64::NEG_INFINITY);
    for_rows(rows, |_, row| {
        (lowest, highest) = (lowest.min(log_risk(row)), highest.max(log_risk(row)));
        Ok(())
    })?;
    if highest - lowest > MAX_RISK_GAP {
        return Ok(Dense::filled(shape, f64::NAN)?.into());
    }
    let (times, width) = (EventTimes::of(rows, form)?, shape.cols - 1);
    if !times.all.iter().any(|time| time.is_compared()) {
        return Matrix::zeros(shape);
    }
    let mut study = Study::new(rows, times, width, highest)?;
    let mut squares = Squares::new(width)?;
    let mut likelihood = study.estimate_hazards(ties, (form == CoxForm::General).then_some(&mut squares))?;
    let mut gradient = Buffer::filled(width, 0.0)?;
    if form == CoxForm::General {
        study.for_residuals(|row, own| {
            likelihood += own.observed * (row[SCORE] - highest);
            add_scaled(&mut gradient, 1.0, own.scores);
            squares.add(own.expected, &row[FIELDS..])
        })?;
    } else {
        likelihood = 0.0;
        study.square_clusters(&mut squares)?;
    }
    let squares = squares.finish()?;
    let result = Dense::from_fn(shape, |row, col| match (row, col) {
        (0, 0) => likelihood + 0.0,
        (0, at) | (at, 0) => gradient[at - 1] + 0.0,
        _ => squares.get(row.min(col) - 1, row.max(col) - 1),
    });
    Ok(result?.into())
}

fn log_risk(row: &[f64]) -> f64 {
    row[SCORE] + row[WEIGHT].ln()
}

/// Each row of sums has a total, and then that total weighted by each feature.
struct Study<'a> {
    rows: &'a Stored,
    times: EventTimes,
    width: usize,
    /// The logarithm of the risk that all others are relative to.
    highest: f64,
    /// For each time, the baseline hazard of a row that survives it, with the mean features at risk.
    hazards: SpanTree,
    /// The same for a row that fails at that time, which under Efron's rule is at risk for only a part of it.
    failing_hazards: Buffer<f64>,
    /// For each time, the features that its events are compared with.
    means: Buffer<f64>,
}

/// What one row adds to the likelihood's derivatives.
struct Residual<'a> {
    /// Its weighted number of events, and the number that the model expects.
    observed: f64,
    expected: f64,
    scores: &'a [f64],
}

impl<'a> Study<'a> {
    fn new(rows: &'a Stored, times: EventTimes, width: usize, highest: f64) -> Result<Self> {
        let count = times.all.len();
        let hazards = SpanTree::new(count, width + 1)?;
        let (failing_hazards, means) = (Buffer::filled(count * (width + 1), 0.0)?, Buffer::filled(count * width, 0.0)?);
        Ok(Self { rows, times, width, highest, hazards, failing_hazards, means })
    }

    fn risk(&self, row: &[f64]) -> f64 {
        (log_risk(row) - self.highest).exp()
    }

    /// For each time, the risk of those who survive it and that of those who fail.
    fn risk_sets(&self) -> Result<(SpanTree, Buffer<f64>)> {
        let (count, stride) = (self.times.all.len(), self.width + 1);
        let (mut survivors, mut failing) = (SpanTree::new(count, stride)?, Buffer::filled(count * stride, 0.0)?);
        let mut own = Buffer::filled(stride, 0.0)?;
        for_rows(self.rows, |_, row| {
            let (mut span, risk) = (self.times.span(row), self.risk(row));
            own[0] = risk;
            own[1..].iter_mut().zip(&row[FIELDS..]).for_each(|(own, feature)| *own = risk * feature);
            if row[EVENT] != 0.0 {
                span.end -= 1;
                add_scaled(&mut failing[span.end * stride..], 1.0, &own);
            }
            survivors.add(span, &own);
            Ok(())
        })?;
        survivors.push_down();
        Ok((survivors, failing))
    }

    /// Gives the risk sets' part of the log-likelihood, and takes the squares of their means off the `information`.
    fn estimate_hazards(&mut self, ties: Ties, mut information: Option<&mut Squares>) -> Result<f64> {
        let ((mut survivors, failing), stride) = (self.risk_sets()?, self.width + 1);
        let (mut likelihood, mut mean) = (0.0, Buffer::filled(stride, 0.0)?);
        for (at, time) in self.times.all.iter().enumerate() {
            let (weight, count) = (time.factor * time.weight, time.events as f64);
            if !time.is_compared() {
                likelihood -= weight * time.weight.ln();
                continue;
            }
            for gone in 0..time.events {
                let left = if ties == Ties::Efron { 1.0 - gone as f64 / count } else { 1.0 };
                mean.copy_from_slice(survivors.leaf(at));
                add_scaled(&mut mean, left, &failing[at * stride..]);
                let total = mean[0];
                mean.iter_mut().for_each(|sum| *sum /= total);
                likelihood -= weight * total.ln();
                add_scaled(self.hazards.leaf(at), weight / total, &mean);
                add_scaled(&mut self.failing_hazards[at * stride..], left * weight / total, &mean);
                add_scaled(&mut self.means[at * self.width..], 1.0 / count, &mean[1..]);
                if let Some(information) = &mut information {
                    information.add(-weight, &mean[1..])?;
                }
            }
        }
        self.hazards.pull_up();
        Ok(likelihood)
    }

    fn for_residuals(&self, mut visit: impl FnMut(&[f64], Residual) -> Result<()>) -> Result<()> {
        let (mut hazard, mut scores) = (Buffer::filled(self.width + 1, 0.0)?, Buffer::filled(self.width, 0.0)?);
        for_rows(self.rows, |_, row| {
            let (mut span, features, mut observed) = (self.times.span(row), &row[FIELDS..], 0.0);
            hazard.fill(0.0);
            scores.fill(0.0);
            if row[EVENT] != 0.0 {
                span.end -= 1;
                let time = &self.times.all[span.end];
                observed = if time.is_compared() { time.factor * row[WEIGHT] } else { 0.0 };
                add_scaled(&mut hazard, 1.0, &self.failing_hazards[span.end * (self.width + 1)..]);
                add_scaled(&mut scores, observed, features);
                add_scaled(&mut scores, -observed, &self.means[span.end * self.width..]);
            }
            self.hazards.sum(span, &mut hazard);
            let risk = self.risk(row);
            let expected = risk * hazard[0];
            add_scaled(&mut scores, -expected, features);
            add_scaled(&mut scores, risk, &hazard[1..]);
            visit(row, Residual { observed, expected, scores: &scores })
        })
    }

    /// Sums the residuals of each cluster, and adds their squares. A row whose mark is 0 is a cluster of its own.
    fn square_clusters(&self, squares: &mut Squares) -> Result<()> {
        let (spill, stride) = (self.rows.spill(), self.width + 1);
        let mut clustered = Collector::new(Shape::new(self.rows.shape().rows, stride), spill)?;
        self.for_residuals(|row, own| {
            if row[MARK] == 0.0 {
                return squares.add(1.0, own.scores);
            }
            let out = clustered.next_rows(1)?;
            out[0] = row[MARK];
            out[1..].copy_from_slice(own.scores);
            Ok(())
        })?;
        let sorted = sorted_rows(&clustered.finish()?, stride, |row| key(row[0]), spill)?;
        let (mut cursor, mut cluster, mut sum) = (Cursor::new(&sorted)?, 0.0, Buffer::filled(self.width, 0.0)?);
        for at in 0..sorted.shape().rows {
            let row = cursor.row(at)?;
            if std::mem::replace(&mut cluster, row[0]) != row[0] {
                squares.add(1.0, &sum)?;
                sum.fill(0.0);
            }
            add_scaled(&mut sum, 1.0, &row[1..]);
        }
        squares.add(1.0, &sum)
    }
}

/// A weighted sum of the outer squares of rows, which are multiplied a block at a time.
struct Squares {
    total: CrossSum,
    width: usize,
    rows: Buffer<f64>,
    weighted: Buffer<f64>,
}

impl Squares {
    fn new(width: usize) -> Result<Self> {
        let total = CrossSum::new(cross::empty(Shape::new(width, width))?, false);
        Ok(Self { total, width, rows: Buffer::new(), weighted: Buffer::new() })
    }

    fn add(&mut self, weight: f64, row: &[f64]) -> Result<()> {
        self.rows.extend_from_slice(row)?;
        row.iter().try_for_each(|cell| self.weighted.push(weight * cell))?;
        if self.rows.len() < BLOCK_ROWS * self.width { Ok(()) } else { self.multiply() }
    }

    fn multiply(&mut self) -> Result<()> {
        let shape = Shape::new(self.rows.len() / self.width, self.width);
        let [rows, weighted] = [&mut self.rows, &mut self.weighted]
            .map(|cells| Dense::new(shape, std::mem::replace(cells, Buffer::new())));
        if shape.rows == 0 { Ok(()) } else { self.total.update(&rows.into(), &weighted.into()) }
    }

    fn finish(mut self) -> Result<Matrix> {
        self.multiply()?;
        self.total.finish()
    }
}
