//! Built-ins that depend on the order of rows, or change it: running values, `rev`, `removeEmpty`, `order`, and
//! the triangles.

use fedra_common::op::{Axis, Binary, CoordinatorOp, Op, Over, Reduction, Scan, Unary};
use fedra_common::{Shape, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::Invocation;
use super::frames::remove_empty_in_frame;
use crate::exec::frame::with_scalar;
use crate::script::filter;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

pub(super) fn scan(call: &mut Invocation, scan: Scan) -> ScriptResult<Value> {
    let x = call.get("x")?;
    Ok(Value::Matrix(call.cx.graph.scan(scan, &x)?))
}

pub(super) fn row_scan(call: &mut Invocation, scan: Scan) -> ScriptResult<Value> {
    let x: Tensor = call.get("x")?;
    Ok(Value::Matrix(call.cx.graph.scan(scan, &x.t())?.t()))
}

/// Moves each row down, and the last ones round to the top. Only the map of ranges changes.
pub(super) fn roll(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, shift): (Tensor, i64) = (call.get("x")?, call.get("shift")?);
    let (rows, graph) = (x.shape().rows, &mut call.cx.graph);
    let cut = rows - shift.rem_euclid(rows.max(1) as i64) as usize;
    if cut == rows {
        return Ok(Value::Matrix(x));
    }
    let parts = [graph.slice(&x, Axis::Rows, cut..rows)?, graph.slice(&x, Axis::Rows, 0..cut)?];
    Ok(Value::Matrix(graph.bind(Axis::Rows, &parts)?))
}

pub(super) fn reverse(call: &mut Invocation) -> ScriptResult<Value> {
    let x = call.get("x")?;
    Ok(Value::Matrix(call.cx.graph.reverse(&x)?))
}

pub(super) fn remove_empty(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, axis): (Tensor, _) = match call.get("target")? {
        Value::Frame(frame) => return remove_empty_in_frame(call, &frame),
        target => (call.convert("target", target)?, margin(call)?),
    };
    let mask = selection(call, x.shape(), axis, |graph| with_scalar(graph, &x, Binary::NotEqual, 0.0))?;
    let kept = filter::of_matrix(call.cx, &x, axis, &mask)?;
    if axis.length(kept.shape()) > 0 || !fills_empty_result(call, &x)? {
        return Ok(Value::Matrix(kept));
    }
    Ok(Value::Matrix(call.cx.graph.filled(0.0, axis.resize(x.shape(), 1))?))
}

/// Whether a filter that keeps nothing gives one blank row or column, as in SystemDS. In a named data set that would
/// count as a person.
pub(super) fn fills_empty_result(call: &mut Invocation, x: &Tensor) -> ScriptResult<bool> {
    call.get_or("empty.return", !x.keeps_missing())
}

pub(super) fn margin(call: &mut Invocation) -> ScriptResult<Axis> {
    match call.get::<String>("margin")?.as_str() {
        "rows" => Ok(Axis::Rows),
        "cols" => Ok(Axis::Cols),
        other => bail!("`margin` is \"rows\" or \"cols\", not {other:?}"),
    }
}

/// A mask of the rows or columns to keep: those of the `select` argument, or else those with a cell that `is_filled`.
pub(super) fn selection(
    call: &mut Invocation,
    shape: Shape,
    axis: Axis,
    is_filled: impl FnOnce(&mut Graph) -> fedra_common::Result<Tensor>,
) -> ScriptResult<Tensor> {
    let wanted = axis.other().resize(shape, 1);
    let select = match call.optional::<Tensor>("select")? {
        Some(select) => {
            let is_transposed = select.shape() != wanted && select.shape() == wanted.transposed();
            true_where_known(call, if is_transposed { select.t() } else { select }, axis)?
        }
        None => {
            let filled = is_filled(&mut call.cx.graph)?;
            call.cx.graph.reduce(Reduction::Sum, if axis == Axis::Rows { Over::Cols } else { Over::Rows }, &[filled])?
        }
    };
    Ok(with_scalar(&mut call.cx.graph, &select, Binary::NotEqual, 0.0)?)
}

/// The condition with its missing values made false. The analyst is warned if there are any.
fn true_where_known(call: &mut Invocation, condition: Tensor, axis: Axis) -> ScriptResult<Tensor> {
    if !condition.keeps_missing() {
        return Ok(condition);
    }
    let graph = &mut call.cx.graph;
    let holds = with_scalar(graph, &condition, Binary::NotEqualOrMissing, 0.0)?;
    let message = format!("`{}` leaves out the {} whose condition is missing", call.name, axis.noun());
    call.cx.executor.warnings.warn_unless_finite(&mut call.cx.graph, &holds, message)?;
    Ok(with_scalar(&mut call.cx.graph, &holds, Binary::Equal, 1.0)?)
}

/// `order`. Only the columns that are sorted by come to the coordinator for `index.return`.
pub(super) fn order(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, by): (Tensor, Option<Tensor>) = (call.get("target")?, call.optional("by")?);
    let by = by.map_or(Ok(vec![1.0]), |by| Ok::<_, Box<_>>(call.cx.cells(&by)?.to_dense()?.cells().to_vec()))?;
    let cols = x.shape().cols;
    ensure!(
        (1..=cols).contains(&by.len()) && by.iter().all(|&col| col >= 1.0 && col as usize <= cols),
        "`by` must name columns from 1 to {cols}"
    );
    let (decreasing, as_index) = (call.get_or("decreasing", false)?, call.get_or("index.return", false)?);

    let graph = &mut call.cx.graph;
    let keys = by
        .into_iter()
        .map(|col| graph.slice(&x, Axis::Cols, col as usize - 1..col as usize))
        .collect::<Result<Vec<_>, _>>()?;
    let keys = graph.bind(Axis::Cols, &keys)?;
    // NaN sorts as the greatest value, and a missing one goes last in either direction.
    let is_negated = decreasing && keys.keeps_missing();
    let keys = if is_negated { graph.map(Unary::Negate, &keys)? } else { keys };
    let index = graph.apply_at_coordinator(CoordinatorOp::Order { decreasing: decreasing && !is_negated }, &[keys])?;
    let names = x.names().cloned();
    Ok(Value::Matrix(if as_index { index } else { graph.apply(Op::Lookup, &[index, x])?.with_names(names) }))
}

/// `lower.tri` and `upper.tri`. `side` is -1 for the triangle below the diagonal, and 1 for the one above.
pub(super) fn triangle(call: &mut Invocation, side: i64) -> ScriptResult<Value> {
    let x: Tensor = call.get("target")?;
    let (near, far) = (if call.get_or("diag", false)? { 0 } else { side }, side * i64::from(u32::MAX));
    let cells = if call.get_or("values", false)? { x } else { call.cx.graph.filled(1.0, x.shape())? };
    Ok(Value::Matrix(call.cx.graph.band(&cells, near.min(far), near.max(far))?))
}
