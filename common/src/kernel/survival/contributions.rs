//! Which rows of a survival study bear on its partial likelihood, for a site's threshold check to count.

use super::event_times::{EventTimes, for_rows};
use super::plain::{FIELDS, SCORE};
use super::timeline::Timeline;
use super::{EVENT, is_finite};
use crate::data::Stored;
use crate::memory::Buffer;
use crate::op::CoxForm;
use crate::{Dense, Matrix, Result, Shape};

/// A row whose score is further than this below the highest of a risk set counts as having no weight there.
const MAX_SCORE_GAP: f64 = 600.0;

/// The bits of a row's role: it is an event at which rows are compared, and it has weight in some risk set.
const IS_COMPARED: u8 = 1;
const HAS_WEIGHT: u8 = 2;

pub struct Contributions {
    form: CoxForm,
    roles: Buffer<u8>,
    /// Whether some event has no weight, and so affects only the gradient.
    has_weightless_event: bool,
}

impl Contributions {
    pub fn of(rows: &Stored, form: CoxForm) -> Result<Self> {
        let mut roles = Buffer::filled(rows.shape().rows, 0)?;
        match form {
            CoxForm::Plain => Self::find_in_order(rows, &mut roles)?,
            CoxForm::General | CoxForm::Residuals if is_finite(rows)? => Self::find_by_span(rows, form, &mut roles)?,
            // The result is then NaN, whatever the other rows hold.
            CoxForm::General | CoxForm::Residuals => roles.fill(IS_COMPARED + HAS_WEIGHT),
        }
        Ok(Self { form, has_weightless_event: roles.contains(&IS_COMPARED), roles })
    }

    fn find_by_span(rows: &Stored, form: CoxForm, roles: &mut [u8]) -> Result<()> {
        let times = EventTimes::of(rows, form)?;
        let mut compared_before = Buffer::filled(times.all.len() + 1, 0)?;
        for (at, time) in times.all.iter().enumerate() {
            compared_before[at + 1] = compared_before[at] + usize::from(time.is_compared());
        }
        for_rows(rows, |at, row| {
            let span = times.span(row);
            let is_compared = row[EVENT] != 0.0 && times.all[span.end - 1].is_compared();
            let has_weight = compared_before[span.end] > compared_before[span.start];
            roles[at] = u8::from(is_compared) * IS_COMPARED + u8::from(has_weight) * HAS_WEIGHT;
            Ok(())
        })
    }

    fn find_in_order(rows: &Stored, roles: &mut [u8]) -> Result<()> {
        let (mut highest, mut unclassified) = (f64::NEG_INFINITY, 0);
        Timeline::of(rows, FIELDS)?.for_ties(|tie, entered_before, cursor| {
            if entered_before == 0 {
                (highest, unclassified) = (f64::NEG_INFINITY, tie.rows.start);
            }
            highest = highest.max(tie.highest_score);
            if entered_before + tie.rows.len() == 1 || tie.events == 0 {
                return Ok(());
            }
            // A row weighs most in the smallest risk set that it is in.
            for at in unclassified..tie.rows.end {
                let row = cursor.row(at)?;
                let (is_compared, is_outweighed) =
                    (at >= tie.rows.start && row[EVENT] != 0.0, highest - row[SCORE] > MAX_SCORE_GAP);
                roles[row[FIELDS] as usize] =
                    u8::from(is_compared) * IS_COMPARED + u8::from(!is_outweighed) * HAS_WEIGHT;
            }
            unclassified = tie.rows.end;
            Ok(())
        })
    }

    /// The most columns that the second matrix of a block has, for rows of this width.
    pub fn most_columns(form: CoxForm, cols: usize) -> usize {
        2 * (cols + 1 - form.fields())
    }

    /// Two matrices for a block of the rows that starts at `first`. One marks the events at which rows are compared.
    /// The other has the score and features of the rows that affect the result, and zeros for the others. If some event
    /// has no weight, those columns are repeated for just the rows that have.
    pub fn in_block(&self, first: usize, block: &Matrix) -> Result<[Matrix; 2]> {
        let (block, roles) = (block.to_dense()?, &self.roles[first..]);
        let score = self.form.fields() - 1;
        let (rows, width) = (block.shape().rows, block.shape().cols - score);
        let events = Dense::from_fn(Shape::new(rows, 1), |row, _| f64::from(roles[row] & IS_COMPARED))?;
        let copies = 1 + usize::from(self.has_weightless_event);
        let cells = Dense::from_fn(Shape::new(rows, copies * width), |row, col| {
            let counts = if col < width { roles[row] != 0 } else { roles[row] & HAS_WEIGHT != 0 };
            if counts { block.row(row)[score + col % width] } else { 0.0 }
        })?;
        Ok([events.into(), cells.into()])
    }
}
