//! Nodes as the script has them. A node that the script sees transposed runs the mirror image of the written op,
//! which plans and statistics undo.

use fedra_common::Shape;
use fedra_common::op::{Axis, Op};

use super::{Kind, Node, PendingOp, Tensor};

/// For the ops that only rearrange a value, which no line of the script asks for.
pub(super) fn inherits_mirror(pending_op: &PendingOp) -> bool {
    match (pending_op.kind, pending_op.op.shared()) {
        (Kind::Gather, _) => pending_op.inputs[0].mirrored.get(),
        (Kind::Ranges, Some(Op::Transpose)) => !pending_op.inputs[0].mirrored.get(),
        _ => false,
    }
}

impl Tensor {
    /// Notes that the script sees the node as this tensor, if the node was traced at `serial` or later.
    pub(super) fn written_since(self, serial: u64) -> Self {
        if self.node.serial >= serial
            && self.node.pending_op().is_some_and(|pending_op| pending_op.op.shared() != Some(&Op::Transpose))
        {
            self.node.mirrored.set(self.transposed);
        }
        self
    }

    /// Whether the script has transposed it since it was made.
    pub(super) fn is_written_transposed(&self) -> bool {
        self.transposed != self.node.mirrored.get()
    }
}

impl Node {
    pub fn written_shape(&self) -> Shape {
        if self.mirrored.get() { self.shape.transposed() } else { self.shape }
    }

    /// The axis that its ranges divide.
    pub fn written_split(&self) -> Option<Axis> {
        self.map.as_ref().map(|_| if self.mirrored.get() { Axis::Cols } else { Axis::Rows })
    }

    /// What plans and statistics call a pending node.
    pub fn written_name(&self) -> Option<String> {
        let (pending_op, mirrored) = (self.pending_op()?, self.mirrored.get());
        let Some(op) = pending_op.op.shared() else { return Some(pending_op.op.to_string()) };
        let written = match *op {
            _ if pending_op.kind == Kind::Gather => return Some("gather".into()),
            _ if pending_op.kind == Kind::Scatter => return Some("scatter".into()),
            Op::Product | Op::Cross { symmetric: false } if mirrored => Op::Product,
            Op::Cross { symmetric: false } if pending_op.inputs[0].mirrored.get() => Op::Product,
            Op::Product if pending_op.inputs[0].mirrored.get() => Op::Cross { symmetric: false },
            Op::Reduce(reduction, over) if mirrored => Op::Reduce(reduction, over.transposed()),
            Op::Slice(axis, ref range) if mirrored => Op::Slice(axis.other(), range.clone()),
            Op::Bind(axis) if mirrored => Op::Bind(axis.other()),
            Op::Reverse(axis) if mirrored => Op::Reverse(axis.other()),
            ref op => return Some(op.to_string()),
        };
        Some(written.to_string())
    }
}
