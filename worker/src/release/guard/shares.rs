//! Each row's share of a person, which a site adds to the inputs of a histogram of gradients.
//!
//! A person with four rows has a quarter in each. So the shares of any set of rows add up to no more than its people,
//! at one site or at all together, and a leaf whose shares reach `min_rows` has that many.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fedra_common::exec::pipeline::Watcher;
use fedra_common::memory::Buffer;
use fedra_common::op::ONE_PERSON;
use fedra_common::{Dense, Matrix, Result, Shape};

use super::PrivacyLabel;
use super::row_provenance::RowProvenance;
use super::rows::Listing;

pub struct PersonShares {
    provenance: RowProvenance,
    rows: usize,
    /// The shares stay with the label of the bins, since every level of every tree needs them.
    known: Arc<OnceLock<(RowProvenance, Matrix)>>,
}

impl PersonShares {
    /// None if each row is a person of its own. `provenance` has the rows behind all of the histogram's inputs.
    pub fn of(provenance: &RowProvenance, bins: &PrivacyLabel) -> Option<Self> {
        (provenance.positions_per_counted_row() != Some(1)).then(|| Self {
            provenance: provenance.clone(),
            rows: bins.shape.rows,
            known: bins.person_shares.clone(),
        })
    }

    /// A row that stands for several people, as a joined one does, takes the least of its shares in them.
    fn compute(&self) -> Result<Matrix> {
        let shape = Shape::new(self.rows, 1);
        if let Some(positions) = self.provenance.positions_per_counted_row() {
            return Ok(Dense::filled(shape, (ONE_PERSON / f64::from(positions)).floor())?.into());
        }
        let (mut listing, mut pairs) = (Listing::default(), Buffer::new());
        for position in 0..self.rows {
            listing.people_at(&self.provenance, position).try_for_each(|person| pairs.push((person, position)))?;
        }
        pairs.sort_unstable();
        let mut most_rows = Buffer::filled(self.rows, 0)?;
        for of_person in pairs.chunk_by(|a, b| a.0 == b.0) {
            let rows = of_person.chunk_by(|a, b| a == b).count();
            of_person.iter().for_each(|&(_, position)| most_rows[position] = most_rows[position].max(rows));
        }
        let share =
            |row: usize, _| if most_rows[row] == 0 { 0.0 } else { (ONE_PERSON / most_rows[row] as f64).floor() };
        Ok(Dense::from_fn(shape, share)?.into())
    }
}

impl Watcher for PersonShares {
    fn observe(&self, _: Range<usize>, _: &[&Matrix]) -> Result<()> {
        Ok(())
    }

    fn reset(&self) {}

    fn is_done(&self) -> bool {
        true
    }

    fn added_input(&self) -> Result<Option<Matrix>> {
        if let Some((_, shares)) = self.known.get().filter(|(provenance, _)| *provenance == self.provenance) {
            return Ok(Some(shares.clone()));
        }
        let shares = self.compute()?;
        self.known.get_or_init(|| (self.provenance.clone(), shares.clone()));
        Ok(Some(shares))
    }
}
