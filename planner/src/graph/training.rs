//! Training. What is done for one batch is traced in a scope of its own, over placeholders, and read off as a [`Body`].
//! The script's own trace then gets one node for each round.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use fedra_common::op::{Body, Generator, Instruction, Number, Op, Training};
use fedra_common::{Matrix, Result, Shape, ensure};

use super::trace::NewOp;
use super::{Graph, Handle, Scope, Tensor};
use crate::{Node, Pattern, Task, fingerprint};

/// One worker's part in a round.
pub struct TrainingTask {
    /// The range of the features and labels that it trains on.
    pub range: usize,
    pub training: Training,
    /// The constants of each of the training's stages in turn.
    pub constants: Vec<Tensor>,
}

/// The script's trace, set aside while a body is traced.
#[must_use = "`leave_body` needs it"]
pub struct OuterScope(Scope);

impl Graph {
    /// Starts to trace a body. Until [`leave_body`](Self::leave_body) the graph must not be forced.
    pub fn enter_body(&mut self) -> OuterScope {
        OuterScope(std::mem::replace(&mut self.scope, Scope::new(true, self.memory_limit)))
    }

    pub fn leave_body(&mut self, outer: OuterScope) {
        self.scope = outer.0;
    }

    /// Whether a body is being traced.
    pub fn is_body(&self) -> bool {
        self.scope.is_body
    }

    /// A value that differs from batch to batch, so that all ops on it stay pending.
    pub fn placeholder(&mut self, shape: Shape) -> Tensor {
        let node = self.describe(shape, 1.0);
        let handle = self.insert(node);
        self.annotations.lineages.insert(handle.key, fingerprint::of(&handle.serial));
        handle.into()
    }

    /// The steps from the placeholders to `next`, and the constants that they read.
    pub fn body(&mut self, placeholders: &[Tensor], next: &[Tensor]) -> Result<(Body, Vec<Matrix>)> {
        let next = next.iter().map(|next| self.oriented(next, false)).collect::<Result<Vec<_>>>()?;
        let placeholders: Vec<&Node> = placeholders.iter().map(|placeholder| &*placeholder.node).collect();
        let mut seen: HashSet<u64> = placeholders.iter().map(|node| node.serial).collect();
        let mut unvisited: Vec<&Node> = next.iter().map(|next| &**next).collect();
        let mut reached = BTreeMap::new();
        while let Some(node) = unvisited.pop() {
            if seen.insert(node.serial) {
                reached.insert(node.serial, node);
                if let Some(op) = self.pending_op(node) {
                    unvisited.extend(op.inputs.iter().map(|input| &**input));
                }
            }
        }
        // A single number travels as a step, which costs less than an operand.
        let (steps, constants): (Vec<_>, Vec<_>) =
            reached.into_values().partition(|node| self.is_pending(node) || node.shape == Shape::SCALAR);

        let inputs = || placeholders.iter().chain(&constants);
        let numbers: HashMap<u64, usize> = inputs().chain(&steps).map(|node| node.serial).zip(0..).collect();
        let cells = |node: &Node| self.cells(node, 0).expect("it is neither pending nor a placeholder");
        let mut instructions = Vec::with_capacity(steps.len());
        for node in &steps {
            instructions.push(if let Some(pending) = self.pending_op(node) {
                let inputs = pending.inputs.iter().map(|input| numbers[&input.serial]).collect();
                Instruction { op: pending.op.for_body()?.clone(), inputs }
            } else {
                let generator = Generator::Fill(Number(cells(node).get(0, 0)));
                Instruction { op: Op::Generate { generator, first_row: 0, shape: node.shape }, inputs: Vec::new() }
            });
        }
        let next = next.iter().map(|node| numbers[&node.serial]).collect();
        let body = Body::new(inputs().map(|node| node.shape).collect(), instructions, next)?;
        Ok((body, constants.iter().map(|node| cells(node)).collect()))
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
}
