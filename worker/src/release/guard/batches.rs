//! Watches a training, and refuses it unless each of its mini-batches has enough of a data set's original rows.

use std::ops::Range;
use std::sync::Arc;

use fedra_common::exec::pipeline::Watcher;
use fedra_common::op::{Axis, BATCHED_INPUTS, Training};
use fedra_common::policy::Policy;
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape};

use super::Standing;
use super::origins::Origins;
use super::tally::Tally;

pub struct Batches {
    training: Arc<Training>,
    /// Of the features and of the labels. Each must have enough rows of its own.
    origins: Vec<Origins>,
    min_rows: u32,
}

impl Batches {
    /// The watcher, or why the site will not train like this whatever the data.
    pub fn new(training: &Arc<Training>, inputs: &[&Standing], policy: Policy) -> Result<Self> {
        if !policy.model_updates {
            return Err(Error::new(ErrorKind::Refused, "it releases no model updates (`model_updates`)")
                .with_help("its steward can allow them for this data set with `model_updates = true`"));
        }
        if training.stages.iter().any(|stage| stage.body.batch_rows() < policy.min_rows as usize) {
            return Err(too_few(policy.min_rows));
        }
        let origins = inputs[..BATCHED_INPUTS].iter().filter_map(|input| input.origins(Axis::Rows).cloned()).collect();
        Ok(Self { training: training.clone(), origins, min_rows: policy.min_rows })
    }
}

fn too_few(min_rows: u32) -> Error {
    let message = format!("it trains only on batches of at least {min_rows} different rows (`min_rows`)");
    Error::new(ErrorKind::Refused, message).with_help("raise `batchsize`, or leave out a site with fewer rows")
}

impl Watcher for Batches {
    fn see(&self, _: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        // As in a sum, a row of zeros hides no other.
        let is_filled = |&row: &usize| {
            inputs[..BATCHED_INPUTS].iter().any(|input| input.stored_in_row(row).iter().any(|&cell| cell != 0.0))
        };
        for rows in self.training.schedule(inputs).flat_map(|(.., batches)| batches) {
            for origins in &self.origins {
                let mut tally = Tally::new(Shape::SCALAR, origins.clone(), self.min_rows)?;
                for row in rows.clone().filter(is_filled) {
                    if tally.credit(0, row)? {
                        break;
                    }
                }
                if tally.has_small_cell(self.min_rows) {
                    return Err(origins.explain(too_few(self.min_rows)));
                }
            }
        }
        Ok(())
    }
}
