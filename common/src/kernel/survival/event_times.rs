//! The distinct times at which a study's rows fail, and the span of them through which each row is at risk.

use std::ops::Range;

use super::timeline::Rounding;
use super::{ENTRY, EVENT, MARK, STRATUM, TIME, WEIGHT};
use crate::Result;
use crate::data::Stored;
use crate::data::streamed::Cursor;
use crate::memory::Buffer;
use crate::op::CoxForm;

#[derive(Clone, Copy, Default)]
pub struct EventTime {
    stratum: f64,
    time: f64,
    pub events: usize,
    /// The events' mean weight.
    pub weight: f64,
    /// What this time's terms are multiplied by.
    pub factor: f64,
    at_risk: isize,
}

impl EventTime {
    /// Whether its terms depend on the features. They do not if the only row at risk is the one that fails.
    pub fn is_compared(&self) -> bool {
        self.at_risk > 1 && self.factor != 0.0
    }
}

pub struct EventTimes {
    /// By stratum, and rising within each.
    pub all: Buffer<EventTime>,
    rounding: Rounding,
}

/// Visits the rows that have any weight, with their positions.
pub fn for_rows(rows: &Stored, mut visit: impl FnMut(usize, &[f64]) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor::new(rows)?;
    for at in 0..rows.shape().rows {
        let row = cursor.row(at)?;
        if row[WEIGHT] > 0.0 {
            visit(at, row)?;
        }
    }
    Ok(())
}

impl EventTimes {
    pub fn of(rows: &Stored, form: CoxForm) -> Result<Self> {
        let (rounding, mut events) = (Rounding::of(rows)?, Buffer::new());
        for_rows(rows, |_, row| {
            let factor = if form == CoxForm::General { row[MARK] } else { 1.0 };
            let (stratum, time, weight) = (row[STRATUM] + 0.0, row[TIME], row[WEIGHT]);
            match row[EVENT] {
                0.0 => Ok(()),
                _ => events.push(EventTime { stratum, time, events: 1, weight, factor, at_risk: 0 }),
            }
        })?;
        events.sort_by(|a, b| a.stratum.total_cmp(&b.stratum).then(a.time.total_cmp(&b.time)));

        let mut all = Buffer::<EventTime>::new();
        for event in events.iter() {
            match all.last_mut() {
                Some(tie) if tie.stratum == event.stratum && event.time - tie.time <= rounding.error_at(tie.time) => {
                    tie.events += 1;
                    tie.weight += (event.weight - tie.weight) / tie.events as f64;
                    tie.factor += (event.factor - tie.factor) / tie.events as f64;
                }
                _ => all.push(*event)?,
            }
        }
        let mut times = Self { all, rounding };
        times.count_at_risk(rows)?;
        Ok(times)
    }

    fn count_at_risk(&mut self, rows: &Stored) -> Result<()> {
        let mut changes = Buffer::filled(self.all.len() + 1, 0)?;
        for_rows(rows, |_, row| {
            let span = self.span(row);
            changes[span.start] += 1;
            changes[span.end] -= 1;
            Ok(())
        })?;
        let mut at_risk = 0;
        for (time, change) in self.all.iter_mut().zip(changes.iter()) {
            at_risk += change;
            time.at_risk = at_risk;
        }
        Ok(())
    }

    /// The positions of the times after a row's entry and up to its exit. A row that fails does so at the last.
    pub fn span(&self, row: &[f64]) -> Range<usize> {
        let up_to = |limit: f64| {
            let is_reached = |time: f64| time - limit <= self.rounding.error_at(time);
            self.all
                .partition_point(|it| it.stratum < row[STRATUM] || (it.stratum == row[STRATUM] && is_reached(it.time)))
        };
        let end = up_to(row[TIME]);
        up_to(row[ENTRY]).min(end.saturating_sub(usize::from(row[EVENT] != 0.0)))..end
    }
}
