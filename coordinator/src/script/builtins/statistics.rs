//! Sums, means and moments.

use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::placement::Placement;

use super::Invocation;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

pub(super) fn reduce(call: &mut Invocation, reduction: Reduction, over: Over) -> ScriptResult<Value> {
    let (x, skips_missing) = (call.get("x")?, call.skips_missing()?);
    reduced(call, reduction, over, &[x], skips_missing)
}

/// A reduction's result: a scalar if it is over all cells, and else a matrix.
pub(super) fn reduced(
    call: &mut Invocation,
    reduction: Reduction,
    over: Over,
    inputs: &[Tensor],
    skips_missing: bool,
) -> ScriptResult<Value> {
    let result = trace_reduction(call, reduction, over, inputs, skips_missing)?;
    Ok(if over == Over::All {
        Value::scalar(&mut call.cx.graph, &result, Numeric::Double)?
    } else {
        Value::Matrix(result)
    })
}

fn trace_reduction(
    call: &mut Invocation,
    reduction: Reduction,
    over: Over,
    inputs: &[Tensor],
    skips_missing: bool,
) -> Result<Tensor> {
    let graph = &mut call.cx.graph;
    if skips_missing {
        graph.reduce_present(reduction, over, inputs)
    } else {
        graph.reduce_with_missing(reduction, over, inputs)
    }
}

pub(super) fn mean(call: &mut Invocation, over: Over) -> ScriptResult<Value> {
    let (skips_missing, inputs): (_, Vec<Tensor>) = (call.skips_missing()?, call.all()?);
    reduced(call, Reduction::Mean, over, &inputs, skips_missing)
}

/// `moment`. All orders come from one reduction. It is traced before the order is asked for, so an order that is itself
/// pending shares its round trip.
pub(super) fn moment(call: &mut Invocation) -> ScriptResult<Value> {
    let x: Tensor = call.get("x")?;
    let (weights, order) = weights_and(call, "k")?;
    let inputs: Vec<Tensor> = [x].into_iter().chain(weights).collect();
    let skips_missing = call.skips_missing()?;
    let moments = trace_reduction(call, Reduction::Moments, Over::All, &inputs, skips_missing)?;
    let order: f64 = call.convert("k", order)?;
    ensure!([2.0, 3.0, 4.0].contains(&order), "the order of a moment is 2, 3 or 4, not {order}");
    let moment = call.cx.graph.slice(&moments, Axis::Rows, order as usize - 2..order as usize - 1)?;
    Ok(Value::scalar(&mut call.cx.graph, &moment, Numeric::Double)?)
}

/// Takes the arguments of `f(x, last)` and `f(x, w, last)`, in which the second argument is the weights only if there
/// is a third.
pub(super) fn weights_and(call: &mut Invocation, last: &str) -> ScriptResult<(Option<Tensor>, Value)> {
    Ok(match (call.optional("w")?, call.optional(last)?) {
        (Some(weights), Some(last)) => (Some(call.convert("w", weights)?), last),
        (Some(last), None) | (None, Some(last)) => (None, last),
        (None, None) => (None, call.get(last)?),
    })
}

pub(super) fn row_index(call: &mut Invocation, index: Reduction, extreme: Reduction) -> ScriptResult<Value> {
    let (x, graph): (Tensor, _) = (call.get("x")?, &mut call.cx.graph);
    let position = extreme_position(graph, x.clone(), index, extreme)?;
    if !x.keeps_missing() {
        return Ok(Value::Matrix(position));
    }
    // The missing value could be the extreme.
    let best = graph.reduce(extreme, Over::Cols, &[x])?;
    Ok(Value::Matrix(graph.missing_where(&best, position)?))
}

pub(super) fn covariance(call: &mut Invocation) -> ScriptResult<Value> {
    let (skips_missing, inputs): (_, Vec<Tensor>) = (call.skips_missing()?, call.all()?);
    ensure!(inputs[0].shape().cols == 1, "`cov` takes columns, not a {} matrix", inputs[0].shape());
    reduced(call, Reduction::Covariance, Over::All, &inputs, skips_missing)
}

/// The column of each row's extreme. Where a row lies across sites, its extreme is found first, and then the last
/// column that has it.
pub(super) fn extreme_position(graph: &mut Graph, x: Tensor, index: Reduction, extreme: Reduction) -> Result<Tensor> {
    if x.placement() != Placement::Columns {
        return graph.reduce(index, Over::Cols, &[x]);
    }
    let worst = if extreme == Reduction::Min { f64::INFINITY } else { f64::NEG_INFINITY };
    let (is_missing, worst, none) = (graph.map(Unary::IsNan, &x)?, graph.scalar(worst)?, graph.scalar(f64::NAN)?);
    let candidates = graph.select(is_missing, worst, x.clone())?;
    let (best, columns) = (graph.reduce(extreme, Over::Cols, &[candidates])?, graph.positions(x.shape().cols)?);
    let is_best = graph.zip(Binary::Equal, vec![x, best])?;
    let positions = graph.zip(Binary::Multiply, vec![is_best, columns.t()])?;
    let last = graph.reduce(Reduction::Max, Over::Cols, &[positions])?;
    graph.select(last.clone(), last, none)
}

/// `allFinite(x)`, which tells nothing of how many cells are not.
pub(super) fn all_finite(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, graph): (Tensor, _) = (call.get("x")?, &mut call.cx.graph);
    let total = graph.nan_unless_finite(&x.with_names(None).into_plain())?;
    let is_nan = graph.map(Unary::IsNan, &total)?;
    let holds = graph.map(Unary::Not, &is_nan)?;
    Ok(Value::scalar(graph, &holds, Numeric::Boolean)?)
}
