//! Watches a training, and refuses it unless each of its mini-batches has enough of a data set's original rows.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::exec::pipeline::{Watcher, WholeRange};
use fedra_common::op::{Axis, BATCHED_INPUTS, Training};
use fedra_common::policy::Policy;
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};

use super::PrivacyLabel;
use super::contributors::ContributorCounts;
use super::row_provenance::RowProvenance;

/// The `min_rows` rule, for a training.
pub struct BatchCheck {
    training: Arc<Training>,
    /// The rows behind the features, and those behind the labels. Each must have enough rows of its own.
    provenance: Vec<RowProvenance>,
    min_rows: u32,
}

impl BatchCheck {
    /// The watcher, or why the site will not train like this whatever the data.
    pub fn new(training: &Arc<Training>, inputs: &[&PrivacyLabel], policy: Policy) -> Result<Self> {
        if !policy.model_updates {
            return Err(Error::new(ErrorKind::Refused, "it releases no model updates (`model_updates`)")
                .with_help("its steward can allow them for this data set with `model_updates = true`"));
        }
        if training.stages.iter().any(|stage| stage.batches > 0 && stage.body.batch_rows() < policy.min_rows as usize) {
            return Err(too_few(policy.min_rows));
        }
        let provenance =
            inputs[..BATCHED_INPUTS].iter().filter_map(|input| input.rows_behind(Axis::Rows).cloned()).collect();
        Ok(Self { training: training.clone(), provenance, min_rows: policy.min_rows })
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
        for provenance in &self.provenance {
            let mut counter = ContributorCounts::new(Shape::SCALAR, provenance.clone(), self.min_rows)?;
            for row in (0..rows.len()).filter(is_filled) {
                if counter.credit(0, rows.start + row)? {
                    break;
                }
            }
            if counter.has_small_cell(self.min_rows) {
                return Err(provenance.explain(too_few(self.min_rows)));
            }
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

    /// The check keeps nothing between blocks.
    fn reset(&self) {}
}
