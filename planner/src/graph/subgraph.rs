//! A function of the script as a list of ops. It is traced in a scope of its own, over placeholders, so that it can be
//! run on each batch of a training, differentiated or exported.

use std::collections::{BTreeMap, HashMap, HashSet};

use fedra_common::op::{Generator, Instruction, Number, Op};
use fedra_common::{Matrix, Result, Shape};

use super::{Graph, Scope, Tensor};
use crate::{Node, fingerprint};

/// Its values are numbered: the placeholders, the constants, and then the steps.
pub struct Subgraph {
    /// The shapes of the placeholders and the constants.
    pub inputs: Vec<Shape>,
    pub constants: Vec<Matrix>,
    pub steps: Vec<Instruction>,
    pub outputs: Vec<usize>,
}

/// The trace that is set aside while a function's body is traced.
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

    /// A value that is not known while the body is traced, so that all ops on it stay pending.
    pub fn placeholder(&mut self, shape: Shape) -> Tensor {
        let node = self.describe(shape, 1.0);
        let handle = self.insert(node);
        self.annotations.lineages.insert(handle.key, fingerprint::of(&handle.serial));
        handle.into()
    }

    /// A placeholder with the shape and the names of a value from outside the body.
    pub fn placeholder_for(&mut self, x: &Tensor) -> Tensor {
        self.placeholder(x.shape()).described_as(x)
    }

    /// A value from outside the body as one of its constants, if the coordinator has the cells.
    pub fn constant_for(&mut self, x: &Tensor) -> Option<Tensor> {
        let cells = self.cells(&x.node, 0).filter(|_| !x.node.is_federated())?;
        Some(Tensor { node: self.insert_value(cells), ..x.clone() })
    }

    /// The steps from the placeholders to the outputs.
    pub fn subgraph(&mut self, placeholders: &[Tensor], outputs: &[Tensor]) -> Result<Subgraph> {
        let outputs = outputs.iter().map(|output| self.oriented(output, false)).collect::<Result<Vec<_>>>()?;
        let placeholders: Vec<&Node> = placeholders.iter().map(|placeholder| &*placeholder.node).collect();
        let mut seen: HashSet<u64> = placeholders.iter().map(|node| node.serial).collect();
        let mut unvisited: Vec<&Node> = outputs.iter().map(|output| &**output).collect();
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
        Ok(Subgraph {
            inputs: inputs().map(|node| node.shape).collect(),
            constants: constants.iter().map(|node| cells(node)).collect(),
            steps: instructions,
            outputs: outputs.iter().map(|node| numbers[&node.serial]).collect(),
        })
    }
}
