//! The order of a survival study's rows, and which of them have the same time.

use super::{STRATUM, TIME, is_event};
use crate::memory::Buffer;
use crate::{Dense, Result};

pub struct Timeline<'a> {
    rows: &'a Dense,
    /// The row numbers by stratum, and within each from the latest time to the earliest.
    order: Buffer<usize>,
    /// Each row's time, or the latest of its stratum that differs from it only by rounding error.
    times: Buffer<f64>,
}

impl<'a> Timeline<'a> {
    pub fn of(rows: &'a Dense) -> Result<Self> {
        let field = |row: usize, field: usize| rows.row(row)[field] + 0.0;
        let mut times = Buffer::collect((0..rows.shape().rows).map(|row| field(row, TIME)))?;
        let mut order = Buffer::collect(0..times.len())?;
        order.sort_unstable_by(|&a, &b| {
            field(a, STRATUM).total_cmp(&field(b, STRATUM)).then(times[b].total_cmp(&times[a])).then(a.cmp(&b))
        });
        let rounding_error = rounding_error_of(&times)?;
        for &[later, row] in order.array_windows() {
            if field(later, STRATUM) == field(row, STRATUM) && times[later] - times[row] <= rounding_error(times[row]) {
                times[row] = times[later];
            }
        }
        Ok(Self { rows, order, times })
    }

    /// For each stratum, the rows at risk at its first event, latest first. A stratum with fewer than two such rows is
    /// left out.
    pub fn strata(&self) -> impl Iterator<Item = &[usize]> {
        let stratum_of = |row: usize| self.rows.row(row)[STRATUM];
        self.order.chunk_by(move |&a, &b| stratum_of(a) == stratum_of(b)).filter_map(|stratum| {
            let first_event = self.times[*stratum.iter().rfind(|&&row| is_event(self.rows, row))?];
            let at_risk = &stratum[..stratum.partition_point(|&row| self.times[row] >= first_event)];
            (at_risk.len() > 1).then_some(at_risk)
        })
    }

    /// Splits the rows of a stratum into runs of tied times.
    pub fn ties<'s>(&'s self, stratum: &'s [usize]) -> impl Iterator<Item = &'s [usize]> {
        stratum.chunk_by(|&a, &b| self.times[a] == self.times[b])
    }
}

/// The tolerance, as a function of a time, within which another time counts as tied with it. `dml/library/survival.dml`
/// has the same rule for grids.
///
/// A time is often a difference of larger numbers, so its error can be far above its last digit. Even a time near zero
/// therefore gets the tolerance of the median time. The range caps the tolerance for times that count from a distant
/// origin.
fn rounding_error_of(times: &[f64]) -> Result<impl Fn(f64) -> f64 + use<>> {
    let mut sizes = Buffer::collect(times.iter().map(|time| time.abs()))?;
    let median = match sizes.len() {
        0 => 0.0,
        count => *sizes.select_nth_unstable_by((count - 1) / 2, f64::total_cmp).1,
    };
    let range =
        times.iter().copied().fold(f64::NEG_INFINITY, f64::max) - times.iter().copied().fold(f64::INFINITY, f64::min);
    Ok(move |time: f64| 1e-8 * time.abs().max(median).min(range) + 1e-13 * time.abs())
}
