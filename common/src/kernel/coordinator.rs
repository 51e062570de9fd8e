//! Runs the ops that only the coordinator has.

use super::{algebra, pick, quantile, scan};
use crate::op::CoordinatorOp;
use crate::{Matrix, Result};

/// Checks the inputs' shapes, and computes the op on them whole.
pub fn run_at_coordinator(op: CoordinatorOp, inputs: &[&Matrix]) -> Result<Matrix> {
    let shape = op.shape(&Vec::from_iter(inputs.iter().map(|input| input.shape())))?;
    // Billions of rows with no columns take no memory, and no kernel should walk through them.
    if shape.cells() == 0 && inputs.iter().any(|input| input.shape().cols == 0) {
        return Matrix::zeros(shape);
    }
    match op {
        CoordinatorOp::Order { decreasing } => pick::order(inputs[0], decreasing),
        CoordinatorOp::Carry(running) => scan::carry(running, shape, inputs.iter().copied()),
        CoordinatorOp::QuantileUpdate(update) => quantile::update(update, inputs, shape),
        CoordinatorOp::Algebra(algebra) => algebra::run(algebra, inputs, shape),
    }
}
