//! Watches a minimum or maximum over rows, and finds whether fewer than `min_rows` people have that value. The largest
//! of a column of zeros and ones is no single person's.

use std::ops::Range;
use std::sync::Mutex;

use fedra_common::exec::pipeline::{Watcher, apply};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::op::{Op, Over, Reduction};
use fedra_common::{Dense, Matrix, Result, Shape};

use super::persons::Persons;
use crate::release::delegated::Tallying;
use crate::release::guard::RowProvenance;
use serde::{Deserialize, Serialize};

/// Finds the people who hold the extremes of one step.
pub struct ExtremeHolders {
    reduction: Reduction,
    over: Over,
    pub persons: Persons,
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
        let (persons, min_rows) = (Persons::Traced(row_provenance), min_rows as usize);
        Self { reduction, over, persons, min_rows, found: Mutex::default() }
    }

    /// Whether some cell of the `released` partial result is the value of too few people.
    pub fn has_rare_extreme(&self, released: &Matrix) -> bool {
        let found = self.found.lock().expect("never poisoned");
        let is_few =
            |(cell, people): (usize, &Vec<_>)| released.get(0, cell).is_finite() && people.len() < self.min_rows;
        found.iter().flat_map(|found| found.people.iter().enumerate()).any(is_few)
    }

    /// Takes in the extremes of more rows. `holders` adds to a cell's people those who have this value there.
    fn update(&self, own: &[f64], mut holders: impl FnMut(usize, f64, &mut Vec<usize>) -> Result<()>) -> Result<()> {
        let (cells, mut found) = (own.len(), self.found.lock().expect("never poisoned"));
        let Found { extremes, people, .. } = match &mut *found {
            Some(found) => found,
            unset => unset.insert(Found {
                _reservation: Reservation::of::<usize>(cells.saturating_mul(self.min_rows + 4))?,
                extremes: Buffer::filled(cells, f64::NAN)?,
                people: vec![Vec::new(); cells],
            }),
        };
        for (cell, ((extreme, people), &value)) in extremes.iter_mut().zip(people).zip(own).enumerate() {
            let is_beyond = if self.reduction == Reduction::Max { value > *extreme } else { value < *extreme };
            if is_beyond || extreme.is_nan() {
                *extreme = value;
                people.clear();
            }
            if value == *extreme && people.len() < self.min_rows {
                holders(cell, value, people)?;
            }
        }
        Ok(())
    }

    fn add_holder(&self, people: &mut Vec<usize>, person: Option<usize>) {
        people.extend(person.filter(|person| people.len() < self.min_rows && !people.contains(person)));
    }

    pub fn spec(&self) -> ExtremesSpec {
        let (is_max, is_by_column) = (self.reduction == Reduction::Max, self.over == Over::Rows);
        ExtremesSpec { is_max, is_by_column, min_rows: self.min_rows }
    }
}

/// What a task on a cluster needs in order to go on with [`ExtremeHolders`], apart from their persons.
#[derive(Serialize, Deserialize)]
pub struct ExtremesSpec {
    is_max: bool,
    is_by_column: bool,
    min_rows: usize,
}

impl ExtremesSpec {
    pub fn build(&self, persons: Persons) -> ExtremeHolders {
        let reduction = if self.is_max { Reduction::Max } else { Reduction::Min };
        let over = if self.is_by_column { Over::Rows } else { Over::All };
        ExtremeHolders { reduction, over, persons, min_rows: self.min_rows, found: Mutex::default() }
    }
}

/// The tally is a row of the extremes, and a matrix with a row of people for each, filled up with NaN.
impl Tallying for ExtremeHolders {
    fn tally(&self) -> Result<Vec<Matrix>> {
        let Some(Found { extremes, people, .. }) = &*self.found.lock().expect("never poisoned") else {
            return Ok(Vec::new());
        };
        let person = |cell: usize, at: usize| people[cell].get(at).map_or(f64::NAN, |&person| person as f64);
        let people = Dense::from_fn(Shape::new(extremes.len(), self.min_rows), person)?;
        Ok(vec![Matrix::from_cells(Shape::new(1, extremes.len()), extremes)?, people.into()])
    }

    fn absorb(&self, tally: &[Matrix]) -> Result<()> {
        let [extremes, holders] = tally else { return Ok(()) };
        self.update(extremes.stored(), |cell, _, people| {
            for &person in holders.stored_in_row(cell).iter().filter(|person| !person.is_nan()) {
                self.add_holder(people, Some(person as usize));
            }
            Ok(())
        })
    }
}

impl Watcher for ExtremeHolders {
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        let (block, own) = (inputs[0], apply(&Op::Reduce(self.reduction, self.over), inputs)?);
        self.update(own.to_dense()?.cells(), |cell, value, people| {
            let has_it = |&row: &usize| match (self.over, block.stored_in_row(row)) {
                (Over::All, stored) => stored.contains(&value) || (value == 0.0 && stored.len() < block.shape().cols),
                _ => block.get(row, cell) == value,
            };
            for row in (0..block.shape().rows).filter(has_it).map(|row| rows.start + row) {
                self.add_holder(people, self.persons.at(row..row + 1)?[0]);
                if people.len() == self.min_rows {
                    break;
                }
            }
            Ok(())
        })
    }

    fn reset(&self) {
        *self.found.lock().expect("never poisoned") = None;
    }
}
