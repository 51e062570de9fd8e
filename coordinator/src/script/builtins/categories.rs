//! `table` of categories, which keep their names, and the distinct texts of a column.

use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Axis, Op};
use fedra_common::{Result, Shape, ensure};
use fedra_planner::graph::{Names, Tensor};

use super::groups::{column, warn_of_missing_labels};
use super::{Invocation, factors, transform};
use crate::exec::frame::{Columns, Frame, columns};
use crate::script::Context;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// What a file calls the column with the names of a table's rows, unless the table says what they are.
pub(super) const HEADING: &str = "category";

/// `table(a)`, with a row for each category, and `table(a, b)`, with a column for each of `b` too.
pub(super) fn table(call: &mut Invocation, a: Value, b: Option<Value>, weights: Option<Value>) -> ScriptResult<Value> {
    let sides = [a].into_iter().chain(b).map(|side| {
        ensure!(side.has_cells(), "`{}` takes columns, not {}", call.name, side.describe());
        side.into_frame_like(call.cx, &Columns::new([])?)
    });
    let sides = sides.collect::<ScriptResult<Vec<_>>>()?;
    let mut frame = Frame::bind(&mut call.cx.graph, Axis::Cols, &sides)?;
    let Shape { rows, cols } = frame.shape();
    ensure!(matches!(cols, 1 | 2), "`{}` counts by one column or by two, not by {cols}", call.name);
    factors::state_boolean_levels(&mut frame)?;
    let (mut names, codes) = transform::recode(call.cx, &frame)?;
    let weights = match weights {
        Some(weights) => column(call, "weights", weights, rows)?,
        None => call.cx.graph.scalar(1.0)?,
    };
    warn_of_missing_labels(call, &codes, "leaves out")?;

    let graph = &mut call.cx.graph;
    let down = graph.slice(&codes, Axis::Cols, 0..1)?;
    let across = if cols == 2 { graph.slice(&codes, Axis::Cols, 1..2)? } else { graph.filled(1.0, down.shape())? };
    names.resize(2, vec!["count".into()]);
    let counts = graph.apply(Op::Table(Shape::new(names[0].len(), names[1].len())), &[down, across, weights])?;
    Ok(Value::Matrix(counts.into_table(HEADING, Names::new(names[0].iter())?, Names::new(names[1].iter())?)))
}

/// A name for each of a table's rows or columns. One that has none gets an empty text.
pub(super) fn labels(names: Option<&Names>, count: usize) -> Vec<String> {
    (0..count)
        .map(|at| names.and_then(|names| names.get(at)).map(|name| name.to_string()).unwrap_or_default())
        .collect()
}

/// A table as a frame, whose first column has the names of its rows.
pub(super) fn with_row_names(cx: &mut Context, table: &Tensor) -> Result<Frame> {
    let Shape { rows, cols } = table.shape();
    let cells = labels(table.row_names(), rows).into_iter().map(|name| cx.strings.encode_in(&name, ColumnType::Text));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    let graph = &mut cx.graph;
    let first = Frame::of_cells(graph, columns::unnamed(1, |_| ColumnType::Text)?, rows, &cells)?;
    let counts = Frame::of_numbers(graph, table.clone(), ColumnType::Fp64)?;
    let headings = [table.heading().unwrap_or(HEADING).into()].into_iter().chain(labels(table.names(), cols)).collect();
    first.followed_by(graph, Axis::Cols, &[counts])?.named(headings)
}

/// The texts that a column holds, in their order, and then a missing cell if it has any.
pub(super) fn distinct_texts(call: &mut Invocation, frame: &Frame) -> ScriptResult<Frame> {
    ensure!(frame.columns.len() == 1, "`{}` takes one column of text, not {}", call.name, frame.columns.len());
    let cx = &mut *call.cx;
    let is_missing = frame.is_missing(&mut cx.graph)?;
    // Only whether a cell is missing matters, and a count of a few would be refused.
    let (nan, zero) = (cx.graph.scalar(f64::NAN)?, cx.graph.scalar(0.0)?);
    let gaps = cx.graph.select(is_missing, nan, zero)?;
    let nan_if_missing = cx.graph.nan_unless_finite(&gaps)?;

    // With its levels, the column would be taken to hold all of them.
    let mut plain = frame.clone();
    plain.columns.set_levels(0, None)?;
    let mut names = transform::category_names(cx, &plain)?.remove(0);
    if let Some(levels) = frame.columns.levels(0) {
        names.sort_unstable();
        names = levels.iter().filter(|level| names.binary_search(level).is_ok()).cloned().collect();
    }
    if cx.cells(&nan_if_missing)?.get(0, 0).is_nan() {
        names.push(String::new());
    }
    let cells = names.iter().map(|name| cx.strings.encode_in(name, frame.columns[0].kind));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    let distinct = Frame::of_cells(&mut cx.graph, frame.columns.clone(), cells.len(), &cells)?;
    Ok(distinct.map(|_, layer| Ok(layer.clone().keeping_missing(frame.layers[0].keeps_missing())))?)
}
