//! Training. The script's trace gets one node for each round.

use std::sync::Arc;

use fedra_common::op::{Axis, Binary, Body, Op, Training};
use fedra_common::{Result, Shape, ensure};

use super::trace::NewOp;
use super::{Graph, Handle, Subgraph, Tensor};
use crate::{Pattern, Task};

/// One worker's part in a round.
pub struct TrainingTask {
    /// The range of the features and labels that it trains on.
    pub range: usize,
    pub training: Training,
    /// The constants of each of the training's stages in turn.
    pub constants: Vec<Tensor>,
}

impl Graph {
    /// A traced step as the body of a training, with its constants as values of this graph.
    pub fn training_body(&mut self, step: Subgraph) -> Result<(Arc<Body>, Vec<Tensor>)> {
        let body = Arc::new(Body::new(step.inputs, step.steps, step.outputs)?);
        Ok((body, step.constants.into_iter().map(|cells| self.constant(cells)).collect()))
    }

    /// Features and labels in the same ranges of rows.
    pub fn training_rows(&mut self, features: &Tensor, labels: &Tensor) -> Result<[Handle; 2]> {
        let [rows, labelled] = [features, labels].map(|input| input.shape().rows);
        ensure!(rows == labelled, "there are {rows} rows of features, and {labelled} of labels");
        ensure!(rows > 0, "there are no rows to train on");
        let mut untransposed = |input| self.oriented(input, false).and_then(|node| self.resolved(node));
        let both = [untransposed(features)?, untransposed(labels)?];
        self.pair(&both);
        match both.iter().find(|node| node.is_masked()).or(both.iter().find(|node| node.is_federated())) {
            Some(leader) => Ok([self.align_with(&both[0], leader)?, self.align_with(&both[1], leader)?]),
            None => Ok(both),
        }
    }

    /// One round of training: the sum of the workers' results, in their order. All start from the same values.
    pub fn train(&mut self, rows: &[Handle; 2], start: &[Tensor], workers: Vec<TrainingTask>) -> Result<Tensor> {
        let mut inputs = rows.to_vec();
        for value in start {
            inputs.push(self.oriented(value, false)?);
        }
        let (shared, mut tasks, mut shape) = (inputs.len(), Vec::new(), Shape::SCALAR);
        for TrainingTask { range, training, constants } in workers {
            let first_constant = inputs.len();
            inputs.extend(constants.into_iter().map(|constant| constant.node));
            let positions = (0..shared).chain(first_constant..inputs.len());
            let reads: Vec<_> = positions.map(|at| (at, if at < rows.len() { range } else { 0 })).collect();
            let op = Op::Train(Arc::new(training));
            shape = op.shape(&reads.iter().map(|&(at, range)| inputs[at].shape_of(range)).collect::<Vec<_>>())?;
            tasks.push(Task { site: rows[0].site_of(range), op, inputs: reads });
        }
        let op = tasks[0].op.clone();
        Ok(self.trace(NewOp::new(op, Pattern::Reduce, tasks, inputs, shape))?.into())
    }

    /// The values of these shapes whose cells are in a round's sum, over the total weight. The weights are whole numbers,
    /// so a counter on which all workers agree comes out exact.
    pub fn weighted_means(&mut self, sum: Tensor, weight: f64, shapes: &[Shape]) -> Result<Vec<Tensor>> {
        let quotient = vec![sum, self.scalar(weight)?];
        let (cells, mut end) = (self.zip(Binary::Divide, quotient)?, 0);
        let means = shapes.iter().map(|&shape| {
            end += shape.cells();
            self.slice(&cells, Axis::Rows, end - shape.cells()..end).and_then(|part| self.reshape(&part, shape))
        });
        means.collect()
    }
}
