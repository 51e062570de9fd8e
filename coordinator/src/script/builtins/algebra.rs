//! Decompositions. Each is one op whose result stacks the factors.

use fedra_common::op::{Algebra, Axis, CoordinatorOp};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

/// A built-in that is one op with one result, on all its arguments.
pub(super) fn algebra(call: &mut Invocation, algebra: Algebra) -> ScriptResult<Value> {
    let inputs: Vec<Tensor> = call.all()?;
    Ok(Value::Matrix(call.cx.graph.apply_at_coordinator(CoordinatorOp::Algebra(algebra), &inputs)?))
}

pub(super) fn determinant(call: &mut Invocation) -> ScriptResult<Value> {
    let a = call.get("A")?;
    let cell = call.cx.graph.apply_at_coordinator(CoordinatorOp::Algebra(Algebra::Determinant), &[a])?;
    Ok(Value::scalar(&mut call.cx.graph, &cell, Numeric::Double)?)
}

pub(super) fn decompose(call: &mut Invocation, algebra: Algebra) -> ScriptResult<Vec<Value>> {
    let a: Tensor = call.get("A")?;
    let (heights, graph) = (algebra.factor_rows(a.shape()), &mut call.cx.graph);
    let stacked = graph.apply_at_coordinator(CoordinatorOp::Algebra(algebra), &[a])?;
    let (mut factors, mut first) = (Vec::new(), 0);
    for (position, rows) in heights.into_iter().enumerate() {
        let factor = graph.slice(&stacked, Axis::Rows, first..first + rows)?;
        first += rows;
        factors.push(Value::Matrix(match (algebra, position) {
            (Algebra::Eigen, 0) => factor.t(),
            (Algebra::Svd, 1) => graph.diagonal_matrix(factor.t())?,
            _ => factor,
        }));
    }
    Ok(factors)
}
