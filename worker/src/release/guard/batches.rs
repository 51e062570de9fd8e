//! Watches a training, and refuses it unless each of its mini-batches has enough of a data set's original rows.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fedra_common::exec::pipeline::{Watcher, WholeRange};
use fedra_common::op::{Axis, BATCHED_INPUTS, Training};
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
        // A member with too few rows for any batch takes part all the same, and the gate counts its people.
        let min_rows =
            if pooled.is_some() && inputs[0].shape.rows < policy.min_rows as usize { 0 } else { policy.min_rows };
        if !policy.model_updates {
            return Err(Error::new(ErrorKind::Refused, "it releases no model updates (`model_updates`)")
                .with_help("its steward can allow them for this data set with `model_updates = true`"));
        }
        if training.stages.iter().any(|stage| stage.batches > 0 && stage.body.batch_rows() < min_rows as usize) {
            return Err(too_few(min_rows));
        }
        let provenance =
            inputs[..BATCHED_INPUTS].iter().filter_map(|input| input.rows_behind(Axis::Rows).cloned()).collect();
        Ok(Self { training: training.clone(), provenance, min_rows, pooled })
    }
}

fn too_few(min_rows: u32) -> Error {
    let message = format!("it trains only on batches of at least {min_rows} different rows (`min_rows`)");
    Error::new(ErrorKind::Refused, message).with_help("raise `batchsize`, or leave out a site with fewer rows")
}

impl Watcher for BatchCheck {
    fn observe(&self, rows: Range<usize>, batch: &[&Matrix]) -> Result<()> {
        // As in a sum, a row of zeros hides no other.
        let is_filled =
            |&row: &usize| batch.iter().any(|input| input.stored_in_row(row).iter().any(|&cell| cell != 0.0));
        let (enough, mut tallies) = (self.pooled.as_ref().map_or(self.min_rows, |(_, count_to)| *count_to), Vec::new());
        for provenance in &self.provenance {
            let mut counter = ContributorCounts::new(Shape::SCALAR, provenance.clone(), enough)?;
            for row in (0..rows.len()).filter(is_filled) {
                if counter.credit(0, rows.start + row)? {
                    break;
                }
            }
            if (1..self.min_rows).contains(&counter.rows_in(0)) {
                return Err(provenance.explain(too_few(self.min_rows)));
            }
            tallies.push(counter.tally(0));
        }
        if let Some(((fullest, _), fewest)) = self.pooled.as_ref().zip(tallies.into_iter().min()) {
            let mut fullest = fullest.lock().expect("never poisoned");
            *fullest = fewest.max(*fullest);
        }
        Ok(())
    }

    /// The blocks of a training are its batches.
    fn observe_range(&self, range: &WholeRange) -> Result<()> {
        for rows in self.training.schedule(range.values).flat_map(|(.., batches)| batches) {
            let batch = range.values[..BATCHED_INPUTS].iter().map(|input| input.rows(rows.clone()));
            self.observe(rows.clone(), &Vec::from_iter(&batch.collect::<Result<Vec<_>>>()?))?;
        }
        Ok(())
    }

    /// A block that is seen twice changes nothing.
    fn reset(&self) {}
}
