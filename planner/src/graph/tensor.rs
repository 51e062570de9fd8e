//! Matrices as a script sees them: a node, perhaps transposed.
//!
//! A transpose is a flag until something needs its bytes. Each op here passes the flags of its inputs on to its
//! result where it can, which also makes every op on rows work on matrices that are split by columns.

use std::ops::Range;
use std::rc::Rc;

use fedra_common::op::{Axis, Binary, CoordinatorOp, Generator, Number, Op, Over, Reduction, Unary};
use fedra_common::{Matrix, Result, Shape};

use super::labels::Labels;
use super::{Graph, Node};

#[derive(Clone)]
pub struct Tensor {
    pub(super) node: Rc<Node>,
    pub(super) transposed: bool,
    pub(super) labels: Labels,
}

impl From<Rc<Node>> for Tensor {
    fn from(node: Rc<Node>) -> Self {
        Self { node, transposed: false, labels: Labels::default() }
    }
}

impl Tensor {
    pub fn shape(&self) -> Shape {
        if self.transposed { self.node.shape.transposed() } else { self.node.shape }
    }

    pub fn t(&self) -> Self {
        Self { node: self.node.clone(), transposed: !self.transposed, labels: self.labels.transposed() }
    }

    /// Whether its cells are stored as those of its transpose.
    pub fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// The axis along which it is federated.
    pub fn split(&self) -> Option<Axis> {
        self.node.map.as_ref().map(|_| if self.transposed { Axis::Cols } else { Axis::Rows })
    }
}

/// The orientation in which an op on these inputs need not transpose the one that is dearest to move.
fn orientation(inputs: &[Tensor]) -> bool {
    let weight =
        |input: &&Tensor| (input.node.map.is_some(), input.node.shape.cells(), input.node.symbolic().is_none());
    inputs.iter().rev().max_by_key(weight).is_some_and(|input| input.transposed)
}

impl Graph {
    pub fn constant(&mut self, matrix: Matrix) -> Tensor {
        self.at_hand(matrix).into()
    }

    pub fn scalar(&mut self, value: f64) -> Result<Tensor> {
        Ok(self.constant(Matrix::scalar(value)?))
    }

    pub fn generate(&mut self, generator: Generator, shape: Shape) -> Result<Tensor> {
        Ok(self.node(Op::Generate { generator, first_row: 0, shape }, Vec::new())?.into())
    }

    pub fn filled(&mut self, value: f64, shape: Shape) -> Result<Tensor> {
        self.generate(Generator::Fill(Number(value)), shape)
    }

    /// The node that holds a tensor's cells as they stand, or as they stand in its transpose.
    pub(super) fn oriented(&mut self, tensor: &Tensor, transposed: bool) -> Result<Rc<Node>> {
        if tensor.transposed == transposed || tensor.node.shape == Shape::SCALAR {
            return Ok(tensor.node.clone());
        }
        let op = tensor.node.pending_op().and_then(|pending_op| pending_op.as_symbolic());
        if let Some((Op::Generate { generator: fill @ Generator::Fill(_), shape, .. }, _)) = op {
            return Ok(self.generate(fill, shape.transposed())?.node);
        }
        self.node(Op::Transpose, vec![tensor.node.clone()])
    }

    /// The node that will hold a tensor's cells at the coordinator, with the cells if they are there already.
    pub fn local(&mut self, tensor: &Tensor) -> Result<(Rc<Node>, Option<Matrix>)> {
        let gathered = Tensor { node: self.gather(&tensor.node)?, ..tensor.clone() };
        let node = self.oriented(&gathered, false)?;
        let cells = self.settle(&node)?;
        Ok((node, cells))
    }

    /// The node that holds a tensor's cells, or those of its transpose, where they are.
    pub fn in_place(&mut self, tensor: &Tensor) -> Result<Rc<Node>> {
        self.as_drawn(&tensor.node)
    }

    /// An op that needs its inputs the way the script sees them.
    pub fn apply(&mut self, op: Op, inputs: &[Tensor]) -> Result<Tensor> {
        let result = self.apply_oriented(op.clone(), inputs, false)?;
        Ok(Tensor { labels: Labels::after(&op, inputs, result.shape())?, ..result })
    }

    /// An op that only the coordinator has.
    pub fn apply_at_coordinator(&mut self, op: CoordinatorOp, inputs: &[Tensor]) -> Result<Tensor> {
        let nodes = inputs.iter().map(|input| self.oriented(input, false)).collect::<Result<_>>()?;
        let result = Tensor::from(self.coordinator_node(op, nodes)?);
        Ok(result.keeping_missing(inputs.iter().any(Tensor::keeps_missing)))
    }

    fn apply_oriented(&mut self, op: Op, inputs: &[Tensor], transposed: bool) -> Result<Tensor> {
        let inputs = inputs.iter().map(|input| self.oriented(input, transposed)).collect::<Result<_>>()?;
        let since = self.now();
        Ok(Tensor { node: self.node(op, inputs)?, transposed, labels: Labels::default() }.written_since(since))
    }

    /// `op` on the inputs, or else `mirrored` on their transposes, which gives the transpose of that.
    pub fn apply_either(&mut self, op: Op, mirrored: Op, inputs: &[Tensor]) -> Result<Tensor> {
        if !orientation(inputs) {
            return self.apply(op, inputs);
        }
        // An error should give the shapes that the script sees.
        let shape = op.shape(&inputs.iter().map(Tensor::shape).collect::<Vec<_>>())?;
        Ok(Tensor { labels: Labels::after(&op, inputs, shape)?, ..self.apply_oriented(mirrored, inputs, true)? })
    }

    pub fn map(&mut self, function: Unary, x: &Tensor) -> Result<Tensor> {
        self.apply_either(Op::Map(function), Op::Map(function), std::slice::from_ref(x))
    }

    pub fn zip(&mut self, function: Binary, inputs: Vec<Tensor>) -> Result<Tensor> {
        let inputs = self.fold_nary(function, inputs);
        self.apply_either(Op::Zip(function), Op::Zip(function), &inputs)
    }

    pub fn select(&mut self, test: Tensor, yes: Tensor, no: Tensor) -> Result<Tensor> {
        self.apply_either(Op::Select, Op::Select, &[test, yes, no])
    }

    pub fn reduce(&mut self, reduction: Reduction, over: Over, inputs: &[Tensor]) -> Result<Tensor> {
        let op = Op::Reduce(reduction, over);
        if matches!(reduction, Reduction::IndexMin | Reduction::IndexMax) {
            return self.apply(op, inputs);
        }
        let result = self.apply_either(op, Op::Reduce(reduction, over.transposed()), inputs)?;
        Ok(Tensor { transposed: result.transposed && over != Over::All, ..result })
    }

    pub fn slice(&mut self, x: &Tensor, axis: Axis, range: Range<usize>) -> Result<Tensor> {
        if range == (0..axis.length(x.shape())) {
            return Ok(x.clone());
        }
        self.apply_either(Op::Slice(axis, range.clone()), Op::Slice(axis.other(), range), std::slice::from_ref(x))
    }

    pub fn reshape(&mut self, x: &Tensor, shape: Shape) -> Result<Tensor> {
        // A row and a column have their cells in the same order.
        let is_vector = x.shape().rows == 1 || x.shape().cols == 1;
        let x = Tensor { transposed: x.transposed && !is_vector, labels: x.labels.unnamed(), ..x.clone() };
        match x.shape() {
            same if same == shape => Ok(x),
            flipped if is_vector && flipped == shape.transposed() => Ok(x.t()),
            _ => self.apply(Op::Reshape(shape), &[x]),
        }
    }
}
