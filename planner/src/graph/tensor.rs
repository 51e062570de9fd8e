//! Matrices as a script sees them, and the plain ops on them.
//!
//! A transpose is a flag until something needs its bytes. Each op here passes the flags of its inputs on to its
//! result where it can, which also makes every op on rows work on matrices that are split by columns.

use std::ops::Range;

use fedra_common::op::{Axis, Binary, CoordinatorOp, Generator, Number, Op, Over, Reduction, Scan, Unary};
use fedra_common::{Matrix, Result, Shape};

use super::metadata::Metadata;
use super::trace::NewOp;
use super::{Graph, Handle};
use crate::placement::Placement;
use crate::placement::rules::{self, View};
use crate::{Node, Pattern};

/// A script's matrix: a node or its transpose, with the names of its columns. It is a [root](Handle) of the graph.
#[derive(Clone)]
pub struct Tensor {
    pub(super) node: Handle,
    pub(super) transposed: bool,
    pub(super) metadata: Metadata,
}

impl From<Handle> for Tensor {
    fn from(node: Handle) -> Self {
        Self { node, transposed: false, metadata: Metadata::default() }
    }
}

impl Tensor {
    #[inline]
    pub fn shape(&self) -> Shape {
        self.view().shape()
    }

    pub fn t(&self) -> Self {
        Self { node: self.node.clone(), transposed: !self.transposed, metadata: self.metadata.transposed() }
    }

    /// Whether its cells are stored as those of its transpose.
    pub fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// Whether it is local, or split by rows or by columns.
    pub fn placement(&self) -> Placement {
        self.view().placement()
    }

    /// Whether it has rows that a cohort releases only as masked shares of a total.
    pub fn is_masked(&self) -> bool {
        self.node.is_masked()
    }

    pub(super) fn view(&self) -> View<'_> {
        View { node: &self.node, transposed: self.transposed }
    }
}

/// Conversions between tensors and nodes.
impl Graph {
    /// The local node for a tensor, with its cells if the coordinator has them already.
    pub fn local(&mut self, tensor: &Tensor) -> Result<(Handle, Option<Matrix>)> {
        let gathered = Tensor { transposed: tensor.transposed, ..self.gather(&tensor.node)?.into() };
        let node = self.oriented(&gathered, false)?;
        let cells = self.materialise(&node)?;
        Ok((node, cells))
    }

    /// The node that holds a tensor's cells, or those of its transpose, wherever they are.
    pub fn stored_node(&mut self, tensor: &Tensor) -> Result<Handle> {
        self.resolved(tensor.node.clone())
    }

    /// The node that holds a tensor's cells as the script sees them or, if `transposed`, as they are in its transpose.
    pub(super) fn oriented(&mut self, tensor: &Tensor, transposed: bool) -> Result<Handle> {
        if tensor.transposed == transposed || tensor.node.shape == Shape::SCALAR {
            return Ok(tensor.node.clone());
        }
        if let Some((Op::Generate { generator: fill @ Generator::Fill(_), shape, .. }, _)) =
            self.symbolic_op(&tensor.node)
        {
            return Ok(self.generate(fill, shape.transposed())?.node);
        }
        self.add_op(Op::Transpose, vec![tensor.node.clone()])
    }

    /// Whether a node stores the transpose of the value that the script asked for. Such a node runs the mirror image of
    /// the script's op, but plans and statistics show the script's op.
    pub(super) fn was_made_transposed(&self, node: &Node) -> bool {
        self.annotations.transposed.contains_key(node.key)
    }

    /// Records whether a tensor's node was [made transposed](Self::was_made_transposed), if the node is pending and its
    /// serial number is at least `since`.
    pub(super) fn record_orientation(&mut self, tensor: &Tensor, since: u64) {
        let node = &tensor.node;
        if node.serial < since || self.pending_op(node).is_none_or(|op| op.op.shared() == Some(&Op::Transpose)) {
            return;
        }
        if tensor.transposed {
            self.annotations.transposed.insert(node.key, ());
        } else {
            self.annotations.transposed.remove(node.key);
        }
    }

    /// Records the orientation of a new node that only moves its input's cells, which no line of the script asks for.
    pub(super) fn inherit_orientation(&mut self, node: &Node, new: &NewOp) {
        let is_transposed = match (new.pattern, new.op.shared()) {
            (Pattern::Gather, _) => self.was_made_transposed(&new.inputs[0]),
            (Pattern::Map, Some(Op::Transpose)) => !self.was_made_transposed(&new.inputs[0]),
            _ => false,
        };
        if is_transposed {
            self.annotations.transposed.insert(node.key, ());
        }
    }
}

/// Ops.
impl Graph {
    pub fn constant(&mut self, matrix: Matrix) -> Tensor {
        self.insert_value(matrix).into()
    }

    pub fn scalar(&mut self, value: f64) -> Result<Tensor> {
        Ok(self.constant(Matrix::scalar(value)?))
    }

    pub fn generate(&mut self, generator: Generator, shape: Shape) -> Result<Tensor> {
        Ok(self.add_op(Op::Generate { generator, first_row: 0, shape }, Vec::new())?.into())
    }

    pub fn filled(&mut self, value: f64, shape: Shape) -> Result<Tensor> {
        self.generate(Generator::Fill(Number(value)), shape)
    }

    /// Applies an op to its inputs as the script sees them, so a transposed input is really transposed first.
    pub fn apply(&mut self, op: Op, inputs: &[Tensor]) -> Result<Tensor> {
        let result = self.apply_oriented(op.clone(), inputs, false)?;
        Ok(Tensor { metadata: Metadata::after(&op, inputs, result.shape())?, ..result })
    }

    /// An op that only the coordinator has.
    pub fn apply_at_coordinator(&mut self, op: CoordinatorOp, inputs: &[Tensor]) -> Result<Tensor> {
        let nodes = inputs.iter().map(|input| self.oriented(input, false)).collect::<Result<_>>()?;
        let result = Tensor::from(self.add_op(op, nodes)?);
        Ok(result.keeping_missing(inputs.iter().any(Tensor::keeps_missing)))
    }

    /// Either `op` on the inputs, or `on_transposes` on their transposes, which must give the transpose of the same
    /// result. The [rules](rules::runs_transposed) choose.
    pub fn apply_either(&mut self, op: Op, on_transposes: Op, inputs: &[Tensor]) -> Result<Tensor> {
        if !rules::runs_transposed(inputs.iter().map(Tensor::view), |node| self.is_symbolic(node)) {
            return self.apply(op, inputs);
        }
        // An error should give the shapes that the script sees.
        let shape = op.shape(&inputs.iter().map(Tensor::shape).collect::<Vec<_>>())?;
        let metadata = Metadata::after(&op, inputs, shape)?;
        Ok(Tensor { metadata, ..self.apply_oriented(on_transposes, inputs, true)? })
    }

    fn apply_oriented(&mut self, op: Op, inputs: &[Tensor], transposed: bool) -> Result<Tensor> {
        let inputs = inputs.iter().map(|input| self.oriented(input, transposed)).collect::<Result<_>>()?;
        let since = self.next_serial;
        let result = Tensor { transposed, ..self.add_op(op, inputs)?.into() };
        self.record_orientation(&result, since);
        Ok(result)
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

    /// Running values down the columns.
    pub fn scan(&mut self, scan: Scan, x: &Tensor) -> Result<Tensor> {
        let (op, x) = (Op::Scan(scan, Axis::Rows), std::slice::from_ref(x));
        if scan == Scan::Recurrence { self.apply(op, x) } else { self.apply_either(op, Op::Scan(scan, Axis::Cols), x) }
    }

    pub fn slice(&mut self, x: &Tensor, axis: Axis, range: Range<usize>) -> Result<Tensor> {
        if range == (0..axis.length(x.shape())) {
            return Ok(x.clone());
        }
        self.apply_either(Op::Slice(axis, range.clone()), Op::Slice(axis.other(), range), std::slice::from_ref(x))
    }

    /// The rows in the opposite order.
    pub fn reverse(&mut self, x: &Tensor) -> Result<Tensor> {
        self.apply_either(Op::Reverse(Axis::Rows), Op::Reverse(Axis::Cols), std::slice::from_ref(x))
    }

    /// The cells whose column less their row is within `from..=to`, and zeros elsewhere.
    pub fn band(&mut self, x: &Tensor, from: i64, to: i64) -> Result<Tensor> {
        self.apply_either(Op::Band { from, to }, Op::Band { from: -to, to: -from }, std::slice::from_ref(x))
    }

    pub fn reshape(&mut self, x: &Tensor, shape: Shape) -> Result<Tensor> {
        // A row and a column have their cells in the same order.
        let is_vector = x.shape().rows == 1 || x.shape().cols == 1;
        let x = Tensor { node: x.node.clone(), transposed: x.transposed && !is_vector, metadata: x.metadata.unnamed() };
        match x.shape() {
            same if same == shape => Ok(x),
            flipped if is_vector && flipped == shape.transposed() => Ok(x.t()),
            _ => self.apply(Op::Reshape(shape), &[x]),
        }
    }
}
