//! The order of a survival study's rows, and which of them have the same time.

use std::ops::Range;

use super::plain::SCORE;
use super::{EVENT, STRATUM, TIME};
use crate::Result;
use crate::data::Stored;
use crate::data::streamed::{Collector, Cursor};
use crate::kernel::quantile::{self, key};
use crate::kernel::sort::sorted_rows;
use crate::{Matrix, Shape};

pub struct Timeline {
    /// The rows by stratum, and within each from the latest time to the earliest. The last column is a row's position
    /// before the sort.
    pub rows: Stored,
    rounding: Rounding,
}

/// The rows of a stratum that have one time, or times that differ from the latest of them only by rounding error.
pub struct Tie {
    /// Their positions in the timeline.
    pub rows: Range<usize>,
    pub events: usize,
    pub highest_score: f64,
}

impl Timeline {
    /// Sorts the first `cols` columns of the rows.
    pub fn of(rows: &Stored, cols: usize) -> Result<Self> {
        let rounding = Rounding::of(rows)?;
        Ok(Self { rows: sorted_rows(rows, cols, |row| (key(row[STRATUM]), !key(row[TIME])), rows.spill())?, rounding })
    }

    /// Visits the ties of the rows that are at risk at their stratum's first event, with the number of such rows that
    /// came before each in its stratum. A stratum with fewer than two such rows is left out.
    pub fn for_ties(&self, mut visit: impl FnMut(&Tie, usize, &mut Cursor) -> Result<()>) -> Result<()> {
        let (mut cursor, mut first) = (Cursor::new(&self.rows)?, 0);
        while first < self.rows.shape().rows {
            let (stratum, mut end, mut end_of_risk) = (cursor.row(first)?[STRATUM], first, first);
            while end == first || (end < self.rows.shape().rows && cursor.row(end)?[STRATUM] == stratum) {
                let tie = self.tie_at(end, &mut cursor)?;
                end = tie.rows.end;
                end_of_risk = if tie.events > 0 { end } else { end_of_risk };
            }
            let mut next = first;
            while next < end_of_risk && end_of_risk - first > 1 {
                let tie = self.tie_at(next, &mut cursor)?;
                visit(&tie, next - first, &mut cursor)?;
                next = tie.rows.end;
            }
            first = end;
        }
        Ok(())
    }

    fn tie_at(&self, first: usize, cursor: &mut Cursor) -> Result<Tie> {
        let mut tie = Tie { rows: first..first, events: 0, highest_score: f64::NEG_INFINITY };
        let [stratum, latest] = cursor.row(first).map(|row| [row[STRATUM], row[TIME]])?;
        while tie.rows.end < self.rows.shape().rows {
            let row = cursor.row(tie.rows.end)?;
            let is_tied = row[TIME] == latest || latest - row[TIME] <= self.rounding.error_at(row[TIME]);
            if !(tie.rows.is_empty() || (row[STRATUM] == stratum && is_tied)) {
                break;
            }
            tie.rows.end += 1;
            tie.events += usize::from(row[EVENT] != 0.0);
            tie.highest_score = tie.highest_score.max(row[SCORE]);
        }
        Ok(tie)
    }
}

/// The tolerance within which one time counts as tied with another. `dml/library/survival.dml` has the same rule for
/// grids.
///
/// A time is often a difference of larger numbers, so its error can be far above its last digit. Even a time near zero
/// therefore gets the tolerance of the median time. The range caps the tolerance for times that count from a distant
/// origin.
pub struct Rounding {
    median_size: f64,
    range: f64,
}

impl Rounding {
    pub fn of(rows: &Stored) -> Result<Self> {
        let mut sizes = Collector::new(Shape::new(rows.shape().rows, 1), rows.spill())?;
        let (mut earliest, mut latest) = (f64::INFINITY, f64::NEG_INFINITY);
        for piece in rows.pieces() {
            let (span, piece): (_, Matrix) = piece?;
            for (row, size) in sizes.next_rows(span.len())?.iter_mut().enumerate() {
                let time = piece.get(row, TIME);
                (*size, earliest, latest) = (time.abs(), earliest.min(time), latest.max(time));
            }
        }
        Ok(Self { median_size: quantile::lower_median(&sizes.finish()?)?, range: latest - earliest })
    }

    pub fn error_at(&self, time: f64) -> f64 {
        1e-8 * time.abs().max(self.median_size).min(self.range) + 1e-13 * time.abs()
    }
}
