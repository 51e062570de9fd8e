//! `table`, and what it shares with `aggregate`: columns of labels. A row with a NaN label is in no group.

use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Axis, Op, Over, Reduction};
use fedra_common::policy::suppress::Withholding;
use fedra_common::{Result, Shape, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::{Invocation, categories, filled};
use crate::script::value::{Groups, Numeric, Value};
use crate::script_error::ScriptResult;

/// `table(a, b [, weights] [, rows, cols])`. `outputEmpty` tunes how SystemDS stores the result.
pub(super) fn table(call: &mut Invocation) -> ScriptResult<Value> {
    let [first, second, rows, cols] = ["odim1", "odim2", "rows", "cols"].map(|name| call.optional::<usize>(name));
    let sizes = [first?, second?, rows?, cols?];
    let (a, b, weights): (Value, Option<Value>, _) = (call.get("A")?, call.optional("B")?, call.optional("weights")?);
    let has_size = sizes.iter().any(Option::is_some);
    let b = match b {
        Some(b) if has_size || !are_categories(&call.cx.graph, [&a, &b]) => b,
        None if has_size => bail!("`table` needs `B` if it has sizes"),
        b => return categories::table(call, a, b, weights),
    };
    let (a, b) = (a.into_numbers(call.cx)?, b.into_numbers(call.cx)?);
    let (weights, size) = match (weights, sizes) {
        // With four arguments the third is a size, and not the weights.
        (
            Some(rows),
            [Some(cols), None, None, None] | [None, Some(cols), None, None] | [None, None, None, Some(cols)],
        ) => (None, Some(Shape::new(call.convert("rows", rows)?, cols))),
        (
            weights,
            [Some(rows), Some(cols), None, None]
            | [Some(rows), None, None, Some(cols)]
            | [None, None, Some(rows), Some(cols)],
        ) => (weights, Some(Shape::new(rows, cols))),
        (weights, [None, None, None, None]) => (weights, None),
        _ => bail!("`table` takes both of its sizes or neither"),
    };
    let length = [&a, &b]
        .into_iter()
        .find_map(|labels| if let Value::Matrix(labels) = labels { Some(labels.shape().cells()) } else { None });
    let length = length.unwrap_or(1);
    let (a, b) = (column(call, "A", a, length)?, column(call, "B", b, length)?);
    let weights = weights.map(|weights| column(call, "weights", weights, length)).transpose()?;

    let is_one_hot = [&a, &b].map(|labels| call.cx.graph.is_positions(labels));
    let treatment = if is_one_hot.contains(&true) { "gives NaN, or in a product zeros, for" } else { "leaves out" };
    warn_of_missing_labels(call, &a, treatment)?;
    warn_of_missing_labels(call, &b, treatment)?;
    let size = match size {
        Some(size) => size,
        None => {
            let [rows, cols] = largest_labels(call, [&a, &b])?;
            Shape::new(rows, cols)
        }
    };
    let graph = &mut call.cx.graph;
    Ok(Value::Matrix(match is_one_hot {
        [true, _] => one_hot(graph, b, weights, size)?,
        [_, true] => one_hot(graph, a, weights, size.transposed())?.t(),
        _ => {
            let weights = weights.map_or_else(|| graph.scalar(1.0), Ok)?;
            graph.apply(Op::Table(size), &[a, b, weights])?
        }
    }))
}

/// Whether two arguments of `table` hold categories, and not labels from 1. A scalar or `seq(1, n)` beside a frame's
/// column shows that labels are meant.
fn are_categories(graph: &Graph, sides: [&Value; 2]) -> bool {
    let is_categories = |side: &&Value| match side {
        Value::Matrix(x) => x.is_boolean() && x.keeps_missing(),
        other => other.has_cells(),
    };
    let is_labels = |side: &&Value| match side {
        Value::Matrix(x) => graph.is_positions(x),
        other => !other.has_cells(),
    };
    sides.iter().any(is_categories) && !sides.iter().any(is_labels)
}

/// `groupSums` and `groupValues`.
pub(super) fn by_group(
    call: &mut Invocation,
    apply: fn(&Groups, &mut Graph, &Tensor) -> Result<Tensor>,
) -> ScriptResult<Value> {
    match (call.get::<Tensor>("x")?, call.get("groups")?) {
        (x, Value::Groups(groups)) => Ok(Value::Matrix(apply(&groups, &mut call.cx.graph, &x.with_names(None))?)),
        (_, other) => Err(other.type_error("the `groups` that `modelFrame` gives").into()),
    }
}

pub(super) fn withheld(call: &mut Invocation) -> ScriptResult<Value> {
    let way = if call.optional("byColumn")?.unwrap_or(false) { Withholding::Alone } else { Withholding::WithPartners };
    Ok(match call.get("x")? {
        Value::Matrix(x) => Value::Matrix(call.cx.graph.withheld(&x, way)?),
        Value::PendingNumber(x, numeric @ (Numeric::Double | Numeric::Date)) => {
            Value::PendingNumber(call.cx.graph.withheld(&x, way)?, numeric)
        }
        Value::Frame(dates) if dates.columns.are_all(ColumnType::Date) => {
            dates.map(|at, layer| if at == 0 { call.cx.graph.withheld(layer, way) } else { Ok(layer.clone()) })?.into()
        }
        // The value is materialised, or of a type that has no NaN.
        other => other,
    })
}

/// An argument as a column of this length: its cells row by row, or a number repeated.
pub(super) fn column(call: &mut Invocation, parameter: &str, value: Value, length: usize) -> ScriptResult<Tensor> {
    let value = value.into_numbers(call.cx)?;
    let Value::Matrix(cells) = value else { return filled(call.cx, value, Shape::new(length, 1)) };
    ensure!(
        cells.shape().cells() == length,
        "`{parameter}` of `{}` needs {length} values, and is {}",
        call.name,
        cells.shape()
    );
    Ok(call.cx.graph.reshape(&cells, Shape::new(length, 1))?)
}

/// Warns if a label from a named data set is missing. The library checks its own labels.
pub(super) fn warn_of_missing_labels(call: &mut Invocation, labels: &Tensor, treatment: &str) -> Result<()> {
    if !labels.keeps_missing() || call.cx.graph.library_call.is_some() {
        return Ok(());
    }
    call.cx.executor.warnings.warn_unless_finite(
        &mut call.cx.graph,
        labels,
        format!("`{}` {treatment} the rows whose label is missing", call.name),
    )
}

/// The largest label in each column. They decide the result's shape, so they are forced, together.
pub(super) fn largest_labels<const N: usize>(call: &mut Invocation, columns: [&Tensor; N]) -> ScriptResult<[usize; N]> {
    let graph = &mut call.cx.graph;
    let pending = columns.map(|labels| {
        if graph.is_positions(labels) {
            return graph.scalar(labels.shape().rows as f64);
        }
        let present = graph.nan_as(labels, 0.0)?;
        graph.reduce(Reduction::Max, Over::All, &[present])
    });
    let mut largest = [0; N];
    for (largest, pending) in largest.iter_mut().zip(pending.into_iter().collect::<Result<Vec<_>>>()?) {
        *largest = call.cx.cells(&pending)?.get(0, 0) as usize;
    }
    Ok(largest)
}

/// `table(seq(1, n), labels)` needs no row numbers, so it runs at the sites whatever their policy.
fn one_hot(graph: &mut Graph, labels: Tensor, weights: Option<Tensor>, size: Shape) -> Result<Tensor> {
    let (length, rows) = (labels.shape().rows, graph.one_hot_or_missing(labels, weights, size.cols)?);
    if size.rows <= length {
        return graph.slice(&rows, Axis::Rows, 0..size.rows);
    }
    let padding = graph.constant(fedra_common::Matrix::zeros(size.with_rows(size.rows - length).checked()?)?);
    graph.bind(Axis::Rows, &[rows, padding])
}
