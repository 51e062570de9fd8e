//! What a node computes: an op that any party can run, or one that only the coordinator has.

use std::fmt;

use fedra_common::op::{Body, CoordinatorOp, Cost, Density, Op, Over};
use fedra_common::policy::Exposure;
use fedra_common::{Result, Shape};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeOp {
    /// An op of the vocabulary that the coordinator shares with the sites.
    Shared(Op),
    Coordinator(CoordinatorOp),
}

impl NodeOp {
    pub fn shared(&self) -> Option<&Op> {
        match self {
            Self::Shared(op) => Some(op),
            Self::Coordinator(_) => None,
        }
    }

    pub fn shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match self {
            Self::Shared(op) => op.shape(inputs),
            Self::Coordinator(op) => op.shape(inputs),
        }
    }

    pub fn is_random(&self) -> bool {
        self.shared().is_some_and(Op::is_random)
    }

    pub fn density(&self) -> Density {
        match self {
            Self::Shared(op) => op.properties().density,
            Self::Coordinator(op) => op.density(),
        }
    }

    pub fn cost(&self) -> Cost<'_> {
        match self {
            Self::Shared(op) => op.cost(),
            Self::Coordinator(op) => op.cost(),
        }
    }

    /// The op as a step of a training's body, which the sites run.
    pub fn for_body(&self) -> Result<&Op> {
        match self {
            Self::Shared(op) => Body::check_op(op).map(|()| op),
            Self::Coordinator(op) => Err(Body::unsupported_op(op)),
        }
    }

    /// The exposure of the result, or why a site that releases only aggregates stands in the way.
    pub fn exposure(&self, inputs: &[Exposure], shape: Shape) -> Result<Exposure> {
        match self {
            Self::Shared(op) => Exposure::after(op, inputs, shape),
            // A range's own carry is merged from the partial result of its total.
            Self::Coordinator(CoordinatorOp::Carry(scan)) => {
                Exposure::after(&Op::Reduce(scan.total(), Over::Rows), inputs, shape)
            }
            Self::Coordinator(_) => {
                for input in inputs {
                    input.may_leave()?;
                }
                Ok(Exposure::of_shape(shape))
            }
        }
    }
}

impl From<Op> for NodeOp {
    fn from(op: Op) -> Self {
        Self::Shared(op)
    }
}

impl From<CoordinatorOp> for NodeOp {
    fn from(op: CoordinatorOp) -> Self {
        Self::Coordinator(op)
    }
}

impl fmt::Display for NodeOp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shared(op) => op.fmt(out),
            Self::Coordinator(op) => op.fmt(out),
        }
    }
}
