//! Training. What is done for one batch is traced in a graph of its own, over placeholders, and read off as a
//! [`Body`]. The script's graph then gets one node for each round.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use fedra_common::op::{Body, Generator, Instruction, Number, Op, Training};
use fedra_common::{Matrix, Result, Shape, ensure};

use super::{Graph, Kind, Node, PendingOp, Task, Tensor, lineage};

/// One worker's part in a round.
pub struct TrainingTask {
    /// Of the features and labels.
    pub range: usize,
    pub training: Training,
    /// Those of each stage in turn.
    pub constants: Vec<Tensor>,
}

impl Graph {
    /// An empty graph for tracing a body. It must never be forced.
    pub fn for_body(&self) -> Self {
        Self { is_body: true, span: self.span, library_call: self.library_call, ..Self::default() }
    }

    pub fn is_body(&self) -> bool {
        self.is_body
    }

    /// A value that differs from batch to batch, so that all ops on it stay pending.
    pub fn placeholder(&mut self, shape: Shape) -> Tensor {
        let node = self.blank(shape, 1.0);
        node.lineage.set(Some(lineage::of(&node.serial)));
        Rc::new(node).into()
    }

    /// The steps from the placeholders to `next`, and the constants that they read.
    pub fn body(&mut self, placeholders: &[Tensor], next: &[Tensor]) -> Result<(Body, Vec<Matrix>)> {
        let next = next.iter().map(|next| self.oriented(next, false)).collect::<Result<Vec<_>>>()?;
        let placeholders: Vec<_> = placeholders.iter().map(|placeholder| placeholder.node.clone()).collect();
        let mut seen: HashSet<u64> = placeholders.iter().map(|node| node.serial).collect();
        let (mut unvisited, mut reached) = (next.clone(), BTreeMap::new());
        while let Some(node) = unvisited.pop() {
            if seen.insert(node.serial) {
                unvisited.extend(node.pending_op().iter().flat_map(|pending_op| pending_op.inputs.iter().cloned()));
                reached.insert(node.serial, node);
            }
        }
        // A single number travels as a step, which costs less than an operand.
        let (steps, constants): (Vec<_>, Vec<_>) =
            reached.into_values().partition(|node| node.is_pending() || node.shape == Shape::SCALAR);

        let inputs = || placeholders.iter().chain(&constants);
        let numbers: HashMap<u64, usize> = inputs().chain(&steps).map(|node| node.serial).zip(0..).collect();
        let number_all = |nodes: &[Rc<Node>]| nodes.iter().map(|node| numbers[&node.serial]).collect();
        let cells = |node: &Rc<Node>| node.part(0).expect("it is neither pending nor a placeholder");
        let steps = steps.iter().map(|node| match node.pending_op() {
            Some(pending_op) => {
                Ok(Instruction { op: pending_op.op.for_body()?.clone(), inputs: number_all(&pending_op.inputs) })
            }
            None => {
                let generator = Generator::Fill(Number(cells(node).get(0, 0)));
                Ok(Instruction { op: Op::Generate { generator, first_row: 0, shape: node.shape }, inputs: Vec::new() })
            }
        });
        let body =
            Body::new(inputs().map(|node| node.shape).collect(), steps.collect::<Result<_>>()?, number_all(&next))?;
        Ok((body, constants.iter().map(cells).collect()))
    }

    /// Features and labels in the same ranges of rows.
    pub fn training_rows(&mut self, features: &Tensor, labels: &Tensor) -> Result<[Rc<Node>; 2]> {
        let [rows, labelled] = [features, labels].map(|input| input.shape().rows);
        ensure!(rows == labelled, "there are {rows} rows of features, and {labelled} of labels");
        ensure!(rows > 0, "there are no rows to train on");
        let mut upright = |input| self.oriented(input, false).and_then(|node| self.as_drawn(&node));
        let (features, labels) = (upright(features)?, upright(labels)?);
        self.pair([&features, &labels]);
        match features.map.as_ref().or(labels.map.as_ref()) {
            Some(map) => Ok([self.align(&features, map)?, self.align(&labels, map)?]),
            None => Ok([features, labels]),
        }
    }

    /// The sum of the trainees' results, in their order. All start from the same values.
    pub fn train(&mut self, rows: &[Rc<Node>; 2], start: &[Tensor], trainees: Vec<TrainingTask>) -> Result<Tensor> {
        let mut inputs = rows.to_vec();
        for value in start {
            inputs.push(self.oriented(value, false)?);
        }
        let (shared, mut tasks, mut shape) = (inputs.len(), Vec::new(), Shape::SCALAR);
        for TrainingTask { range, training, constants } in trainees {
            let first_constant = inputs.len();
            inputs.extend(constants.into_iter().map(|constant| constant.node));
            let positions = (0..shared).chain(first_constant..inputs.len());
            let read: Vec<_> = positions.map(|at| (at, if at < rows.len() { range } else { 0 })).collect();
            let op = Op::Train(Arc::new(training));
            shape = op.shape(&read.iter().map(|&(at, range)| inputs[at].shape_of(range)).collect::<Vec<_>>())?;
            tasks.push(Task { site: rows[0].home(range), op, inputs: read });
        }
        let op = tasks[0].op.clone().into();
        let pending_op = PendingOp { op, inputs, kind: Kind::Merge, tasks, symbolic: None, withholds: false };
        Ok(self.trace(pending_op, shape, None)?.into())
    }
}
