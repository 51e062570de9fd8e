//! Watches a training, and refuses it unless each of its mini-batches has enough of a data set's original rows.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fedra_common::exec::pipeline::{Watcher, WholeRange};
use fedra_common::exec::training::{Batch, for_each_batch};
use fedra_common::op::{Axis, BATCHED_INPUTS, Batching, Training};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};
use fedra_masking::Tally;

use super::PrivacyLabel;
use super::contributors::ContributorCounts;
use super::row_provenance::RowProvenance;

/// The `min_rows` rule, for a training.
pub struct BatchCheck {
    training: Arc<Training>,
    /// The rows behind the features, and those behind the labels. Each must have enough rows of its own.
    provenance: Vec<RowProvenance>,
    min_rows: u32,
    /// In a cohort, where to put the tally of the fullest batch, and how far to count for it.
    pooled: Option<(Arc<Mutex<Tally>>, u32)>,
}

impl BatchCheck {
    /// The watcher, or why the site will not train like this whatever the data.
    pub fn new(training: &Arc<Training>, inputs: &[&PrivacyLabel], result: &PrivacyLabel) -> Result<Self> {
        let (policy, pooled) = (result.policy, result.pooled_people.clone().zip(result.counted_to));
        let (rows, min_rows) = (inputs[0].shape.rows, policy.min_rows);
        let is_too_small = |(size, count): (usize, usize)| match training.batching {
            Batching::InOrder { .. } => {
                count > 0 && size < min_rows as usize && (pooled.is_none() || rows >= min_rows as usize)
            }
            Batching::Shuffled { .. } => size < min_rows as usize,
        };
        if training.batches(rows).any(is_too_small) {
            return Err(too_few(min_rows));
        }
        let provenance =
            inputs[..BATCHED_INPUTS].iter().filter_map(|input| input.rows_behind(Axis::Rows).cloned()).collect();
        Ok(Self { training: training.clone(), provenance, min_rows, pooled })
    }
}

fn too_few(min_rows: u32) -> Error {
    let message = format!("it trains only on batches of at least {min_rows} different rows (`min_rows`)");
    Error::new(ErrorKind::Refused, message).with_help("take larger batches, or leave out a site with fewer rows")
}

impl BatchCheck {
    fn check(&self, batch: &Batch, min_rows: u32) -> Result<()> {
        // As in a sum, a row of zeros hides no other.
        let is_filled = |place: u32| {
            batch.source.iter().any(|input| input.stored_in_row(place as usize).iter().any(|&cell| cell != 0.0))
        };
        // A range that is shorter than the batch is repeated in it.
        let distinct = batch.rows.iter().skip(1).position(|&row| row == batch.rows[0]).map_or(usize::MAX, |at| at + 1);
        let (enough, mut tallies) = (self.pooled.as_ref().map_or(self.min_rows, |(_, count_to)| *count_to), Vec::new());
        for provenance in &self.provenance {
            let mut counter = ContributorCounts::new(Shape::SCALAR, provenance.clone(), enough)?;
            for (&row, _) in batch.rows.iter().zip(batch.places).take(distinct).filter(|(_, place)| is_filled(**place))
            {
                if counter.credit(0, row as usize)? {
                    break;
                }
            }
            if (1..min_rows).contains(&counter.rows_in(0)) {
                return Err(provenance.explain(too_few(min_rows)));
            }
            tallies.push(counter.tally(0));
        }
        if let Some(((fullest, _), fewest)) = self.pooled.as_ref().zip(tallies.into_iter().min()) {
            let mut fullest = fullest.lock().expect("never poisoned");
            *fullest = fewest.max(*fullest);
        }
        Ok(())
    }
}

impl Watcher for BatchCheck {
    fn observe(&self, _: Range<usize>, _: &[&Matrix]) -> Result<()> {
        unreachable!("a training takes its range whole")
    }

    fn observe_range(&self, range: &WholeRange) -> Result<()> {
        // A member with too few people for any batch takes part all the same, and the gate counts them.
        let mut min_rows = self.min_rows;
        for provenance in self.provenance.iter().filter(|_| self.pooled.is_some()) {
            let all = ContributorCounts::people_in(provenance.clone(), range.values[0].shape().rows, self.min_rows)?;
            if all.people < self.min_rows {
                min_rows = 0;
            }
        }
        for_each_batch(&self.training, range.values, range.cancelled, |batch| self.check(batch, min_rows))
    }

    /// A block that is seen twice changes nothing.
    fn reset(&self) {}
}
