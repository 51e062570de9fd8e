//! The partial likelihood of rows that are all at risk from the start, and have one weight. Each risk set is the next
//! one with some rows added, so one scan builds them all, with nothing in memory for each row or time.

use super::EVENT;
use super::timeline::{Tie, Timeline};
use crate::data::streamed::{Collector, Cursor};
use crate::data::{BLOCK_ROWS, Stored, spans};
use crate::kernel::cross::{self, CrossSum};
use crate::memory::Buffer;
use crate::op::{CoxForm, Ties};
use crate::{Dense, Matrix, Result, Shape};

pub const FIELDS: usize = CoxForm::Plain.fields();
pub const SCORE: usize = FIELDS - 1;

pub fn terms(ties: Ties, rows: &Stored, shape: Shape) -> Result<Matrix> {
    let (count, width) = (rows.shape().rows, shape.cols - 1);
    let timeline = Timeline::of(rows, FIELDS + width)?;
    let mut scan = RiskSets {
        ties,
        likelihood: 0.0,
        gradient: Buffer::filled(width, 0.0)?,
        survivors: Group::empty(width)?,
        failing: Group::empty(width)?,
        highest: f64::NEG_INFINITY,
        deviations: Collector::new(Shape::new(count, width + 1), rows.spill())?,
        steps: Collector::new(Shape::new(count, Step::FIELDS), rows.spill())?,
    };
    timeline.for_ties(|tie, entered_before, cursor| scan.add(tie, entered_before, cursor))?;
    drop(timeline);

    let information = information(&scan.deviations.finish()?, &scan.steps.finish()?)?;
    let result = Dense::from_fn(shape, |row, col| match (row, col) {
        (0, 0) => scan.likelihood + 0.0,
        (0, at) | (at, 0) => scan.gradient[at - 1] + 0.0,
        _ => information.get(row - 1, col - 1),
    });
    Ok(result?.into())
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

    /// Adds a row or another group. It writes the deviation from the mean so far to `out`, and after that the factor
    /// by which the square of the deviation adds to the group's weighted sum of squares.
    fn add(&mut self, weight: f64, features: &[f64], out: &mut [f64]) {
        let total = self.weight + weight;
        let (old_share, new_share) = if total > 0.0 { (self.weight / total, weight / total) } else { (0.0, 1.0) };
        for ((mean, &feature), deviation) in self.mean.iter_mut().zip(features).zip(&mut *out) {
            *deviation = feature - *mean;
            // Starting from the side with more weight keeps its digits, however far off the other lies.
            *mean =
                if new_share > old_share { feature - old_share * *deviation } else { *mean + new_share * *deviation };
        }
        (self.weight, out[self.mean.len()]) = (total, weight * old_share);
    }
}

/// One distinct time of a stratum. Weights are relative to `highest`, the highest score at risk, so none overflows and
/// not all underflow.
///
/// It has a deviation for each of its rows: those of the survivors, those of the events but the first, and last that
/// of the events' mean from the survivors'.
#[derive(Clone, Copy, Default)]
struct Step {
    highest: f64,
    /// The sum, over the events at this time, of one over the total weight at risk.
    hazard: f64,
    /// The same sum, with each term times the share of the events that are still at risk.
    failing_hazard: f64,
    /// How much the square of the last deviation adds to the information at this time.
    between_groups: f64,
    survivors: usize,
    events: usize,
    /// Whether it has the latest time of its stratum.
    is_latest: bool,
}

impl Step {
    const FIELDS: usize = 7;

    fn write(self, out: &mut [f64]) {
        let Self { highest, hazard, failing_hazard, between_groups, survivors, events, is_latest } = self;
        let counts = [survivors, events, is_latest.into()].map(|count| count as f64);
        out.copy_from_slice(&[highest, hazard, failing_hazard, between_groups, counts[0], counts[1], counts[2]]);
    }

    fn read(row: &[f64]) -> Self {
        let (survivors, events, is_latest) = (row[4] as usize, row[5] as usize, row[6] != 0.0);
        Self {
            highest: row[0],
            hazard: row[1],
            failing_hazard: row[2],
            between_groups: row[3],
            survivors,
            events,
            is_latest,
        }
    }
}

/// The scan over the risk sets from the latest time on, which accumulates the likelihood and its gradient.
struct RiskSets<'a> {
    ties: Ties,
    likelihood: f64,
    gradient: Buffer<f64>,
    survivors: Group,
    failing: Group,
    /// The highest score so far in the stratum.
    highest: f64,
    /// What [`Group::add`] has written, and a [`Step`] for each tie, for the [`information`].
    deviations: Collector<'a>,
    steps: Collector<'a>,
}

impl RiskSets<'_> {
    /// Adds the rows of one time to the survivors.
    fn add(&mut self, tie: &Tie, entered_before: usize, cursor: &mut Cursor) -> Result<()> {
        if entered_before == 0 {
            (self.survivors.weight, self.highest) = (0.0, f64::NEG_INFINITY);
            self.survivors.mean.fill(0.0);
        }
        let highest = self.highest.max(tie.highest_score);
        self.survivors.weight *= (std::mem::replace(&mut self.highest, highest) - highest).exp();
        for at in tie.rows.clone() {
            let row = cursor.row(at)?;
            if row[EVENT] == 0.0 {
                self.survivors.add((row[SCORE] - highest).exp(), &row[FIELDS..], self.deviations.next_rows(1)?);
            }
        }
        let (survivors, events, is_latest) = (tie.rows.len() - tie.events, tie.events, entered_before == 0);
        let mut step = Step { highest, survivors, events, is_latest, ..Step::default() };
        if events > 0 {
            self.add_events(tie, entered_before + tie.rows.len(), cursor, &mut step)?;
        }
        step.write(self.steps.next_rows(1)?);
        Ok(())
    }

    fn add_events(&mut self, tie: &Tie, at_risk: usize, cursor: &mut Cursor, step: &mut Step) -> Result<()> {
        let Self { survivors, failing, highest, .. } = self;
        let (width, mut is_first) = (failing.mean.len(), true);
        for at in tie.rows.clone() {
            let row = cursor.row(at)?;
            let (weight, features) = (|| (row[SCORE] - *highest).exp(), &row[FIELDS..][..width]);
            if row[EVENT] != 0.0 && std::mem::take(&mut is_first) {
                failing.weight = weight();
                failing.mean.copy_from_slice(features);
            } else if row[EVENT] != 0.0 {
                failing.add(weight(), features, self.deviations.next_rows(1)?);
            }
        }

        let (count, at_risk) = (tie.events as f64, at_risk as f64);
        let correction = match self.ties {
            Ties::Hypergeometric => (at_risk - count) / (at_risk - 1.0).max(1.0),
            Ties::Efron | Ties::Breslow => 1.0,
        };
        let (mut gone, mut survivor_shares) = (0.0, 0.0);
        for at in tie.rows.clone() {
            let row = cursor.row(at)?;
            if row[EVENT] == 0.0 {
                continue;
            }
            let left = if self.ties == Ties::Efron { 1.0 - gone / count } else { 1.0 };
            let total = survivors.weight + left * failing.weight;
            self.likelihood += row[SCORE] - *highest - total.ln();
            step.hazard += correction / total;
            step.failing_hazard += correction * left / total;
            step.between_groups += correction * (survivors.weight / total) * (left * failing.weight / total);
            (gone, survivor_shares) = (gone + 1.0, survivor_shares + survivors.weight / total);
            for ((slope, feature), mean) in self.gradient.iter_mut().zip(&row[FIELDS..]).zip(failing.mean.iter()) {
                *slope += feature - mean;
            }
        }

        let between = self.deviations.next_rows(1)?;
        survivors.add(failing.weight, &failing.mean, between);
        for (slope, deviation) in self.gradient.iter_mut().zip(between) {
            *slope += survivor_shares * *deviation;
        }
        Ok(())
    }
}

/// The information matrix, from the earliest time on. It is a sum of the risk sets' covariances. Those grow by one
/// squared deviation for each row, so the whole is the Gram matrix of the scaled deviations. Nothing is subtracted from
/// it, so an outlier cannot cancel the digits of the others.
fn information(deviations: &Stored, steps: &Stored) -> Result<Matrix> {
    let Shape { rows, cols } = deviations.shape();
    let (width, mut steps_left) = (cols - 1, steps.shape().rows);
    let (mut deviations, mut steps) = (Cursor::new(deviations)?, Cursor::new(steps)?);
    let mut gram = CrossSum::new(cross::empty(Shape::new(width, width))?, true);
    // The hazard of the earlier times, in the weights of the step, and how many of the step's deviations are to come.
    let (mut step, mut cumulative, mut left) = (Step { is_latest: true, ..Step::default() }, 0.0, 0);
    for block in spans(0..rows, BLOCK_ROWS).rev() {
        let mut scaled = Buffer::filled(block.len() * width, 0.0)?;
        for (at, out) in block.clone().rev().zip(scaled.chunks_exact_mut(width)) {
            if left == 0 {
                steps_left -= 1;
                let later = Step::read(steps.row(steps_left)?);
                cumulative = if step.is_latest {
                    0.0
                } else {
                    (cumulative + step.hazard) * (later.highest - step.highest).exp()
                };
                (step, left) = (later, later.survivors + later.events);
            }
            left -= 1;
            let (deviation, factor) = deviations.row(at)?.split_at(width);
            let at_own_time = match left.checked_sub(step.survivors) {
                None => factor[0] * step.hazard,
                Some(event) if event + 1 < step.events => factor[0] * step.failing_hazard,
                Some(_) => step.between_groups,
            };
            let root = (at_own_time + factor[0] * cumulative).sqrt();
            out.iter_mut().zip(deviation).for_each(|(out, cell)| *out = cell * root);
        }
        let scaled = Dense::new(Shape::new(block.len(), width), scaled).into();
        gram.update(&scaled, &scaled)?;
    }
    gram.finish()
}
