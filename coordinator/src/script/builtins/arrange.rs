//! Built-ins that move cells.

use fedra_common::op::{Axis, Op, Over, Reduction};
use fedra_common::{Result, ensure};
use fedra_planner::graph::Tensor;

use super::frames::join_frames;
use super::statistics::reduced;
use super::{Invocation, by_name};
use crate::script::value::Value;
use crate::script_error::ScriptResult;

pub(super) fn transpose(call: &mut Invocation) -> ScriptResult<Value> {
    Ok(Value::Matrix(call.get::<Tensor>("x")?.t()))
}

pub(super) fn bind(call: &mut Invocation, axis: Axis) -> ScriptResult<Value> {
    let values = call.all()?;
    join(call, axis, values)
}

/// Binds matrices or frames along an axis. A list stands for its entries.
pub(super) fn join(call: &mut Invocation, axis: Axis, values: Vec<Value>) -> ScriptResult<Value> {
    let groups = values.into_iter().map(|value| call.convert::<Vec<Value>>("x", value));
    let values = groups.collect::<ScriptResult<Vec<_>>>()?.concat();
    if values.iter().any(|value| matches!(value, Value::Frame(_))) {
        return join_frames(call, axis, values);
    }
    let inputs = values.into_iter().map(|value| call.convert("x", value)).collect::<ScriptResult<Vec<Tensor>>>()?;
    let graph = &mut call.cx.graph;
    let inputs = if axis == Axis::Rows { by_name::matrices(graph, inputs)? } else { inputs };
    Ok(Value::Matrix(graph.bind(axis, &inputs)?))
}

/// Spreads a column along a diagonal, or picks a square matrix's.
pub(super) fn diag(call: &mut Invocation) -> ScriptResult<Value> {
    let x: Tensor = call.get("x")?;
    Ok(Value::Matrix(if x.shape().cols == 1 { call.cx.graph.diagonal_matrix(x)? } else { diagonal(call, x)? }))
}

pub(super) fn trace(call: &mut Invocation) -> ScriptResult<Value> {
    let x = call.get("x")?;
    let diagonal = diagonal(call, x)?;
    reduced(call, Reduction::Sum, Over::All, &[diagonal], false)
}

fn diagonal(call: &mut Invocation, x: Tensor) -> Result<Tensor> {
    ensure!(x.shape().rows == x.shape().cols, "`{}` needs a square matrix, not {}", call.name, x.shape());
    // A transpose has the same diagonal.
    let stored = if x.is_transposed() { x.t() } else { x };
    call.cx.graph.apply(Op::Diagonal { first_col: 0 }, &[stored])
}
