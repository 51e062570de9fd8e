//! Watches a minimum or maximum over rows, and finds whether fewer than `min_rows` people have that value. The largest
//! of a column of zeros and ones is no single person's.

use std::ops::Range;
use std::sync::Mutex;

use fedra_common::exec::pipeline::{Watcher, apply};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::op::{Op, Over, Reduction};
use fedra_common::{Matrix, Result};

use crate::release::guard::{Listing, RowProvenance};

/// Finds the people who hold the extremes of one step.
pub struct ExtremeHolders {
    reduction: Reduction,
    over: Over,
    row_provenance: RowProvenance,
    min_rows: usize,
    found: Mutex<Option<Found>>,
}

struct Found {
    /// For each cell of the result, the extreme so far.
    extremes: Buffer<f64>,
    /// For each cell, up to `min_rows` of the people who have its extreme.
    people: Vec<Vec<usize>>,
    _reservation: Reservation,
}

impl ExtremeHolders {
    /// A watcher for `Min` or `Max`, over `Rows` or `All`.
    pub fn new(reduction: Reduction, over: Over, row_provenance: RowProvenance, min_rows: u32) -> Self {
        Self { reduction, over, row_provenance, min_rows: min_rows as usize, found: Mutex::default() }
    }

    /// Whether some cell of the `released` partial result is the value of too few people.
    pub fn has_rare_extreme(&self, released: &Matrix) -> bool {
        let found = self.found.lock().expect("never poisoned");
        let is_few =
            |(cell, people): (usize, &Vec<_>)| released.get(0, cell).is_finite() && people.len() < self.min_rows;
        found.iter().flat_map(|found| found.people.iter().enumerate()).any(is_few)
    }
}

impl Watcher for ExtremeHolders {
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        let (block, own) = (inputs[0], apply(&Op::Reduce(self.reduction, self.over), inputs)?);
        let (cells, mut found) = (own.shape().cols, self.found.lock().expect("never poisoned"));
        let Found { extremes, people, .. } = match &mut *found {
            Some(found) => found,
            unset => unset.insert(Found {
                _reservation: Reservation::of::<usize>(cells.saturating_mul(self.min_rows + 4))?,
                extremes: Buffer::filled(cells, f64::NAN)?,
                people: vec![Vec::new(); cells],
            }),
        };
        let mut behind = Listing::default();
        for (cell, (extreme, people)) in extremes.iter_mut().zip(people).enumerate() {
            let value = own.get(0, cell);
            let is_beyond = if self.reduction == Reduction::Max { value > *extreme } else { value < *extreme };
            if is_beyond || extreme.is_nan() {
                *extreme = value;
                people.clear();
            }
            let has_it = |&row: &usize| match (self.over, block.stored_in_row(row)) {
                (Over::All, stored) => stored.contains(&value) || (value == 0.0 && stored.len() < block.shape().cols),
                _ => block.get(row, cell) == value,
            };
            let candidates = if value == *extreme { 0..block.shape().rows } else { 0..0 };
            for row in candidates.filter(has_it) {
                if people.len() == self.min_rows {
                    break;
                }
                let person = self.row_provenance.person_at(rows.start + row, &mut behind);
                people.extend(person.filter(|person| !people.contains(person)));
            }
        }
        Ok(())
    }

    fn reset(&self) {
        *self.found.lock().expect("never poisoned") = None;
    }
}
