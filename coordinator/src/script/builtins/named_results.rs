//! `output`, which gives a script's results their names, and keeps their types.

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::text::double;
use fedra_common::{Matrix, bail};
use fedra_planner::graph::{Names, Tensor};
use serde_json::json;

use super::{Invocation, categories};
use crate::exec::NamedResults;
use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

pub(super) fn output(call: &mut Invocation) -> ScriptResult<()> {
    for (name, value) in call.rest() {
        let Some(name) = name else { bail!("each result of `output` needs a name, as in `output(model=summary)`") };
        call.cx.results.begin(&name)?;
        let written = write_value(call.cx, value).map_err(|error| error.with_subject(format_args!("`{name}`")));
        call.cx.results.end(written.is_ok());
        written?;
    }
    Ok(())
}

/// Writes the members of a value's object, and the brace that closes it.
fn write_value(cx: &mut Context, value: Value) -> ScriptResult<()> {
    match value {
        Value::Matrix(matrix) => write_matrix(cx, &matrix)?,
        Value::Frame(frame) => write_frame(cx, &frame)?,
        Value::Groups(_) => return Err(value.type_error("a scalar, matrix, frame or list").into()),
        Value::List(list) => {
            cx.results.push(r#""type":"list","entries":["#)?;
            for (at, (name, entry)) in list.entries().enumerate() {
                cx.results.push(&format!(r#"{}{{"name":{},"#, comma(at), json!(name.as_deref())))?;
                write_value(cx, entry.clone())?;
            }
            cx.results.push("]")?;
        }
        scalar => {
            let (kind, value) = match scalar.materialise(cx)? {
                Value::Integer(integer) => ("integer", json!(integer)),
                Value::Double(cell) => ("double", number(cell)),
                Value::Boolean(boolean) => ("boolean", json!(boolean)),
                Value::Date(days) => ("date", json!((!days.is_nan()).then(|| date::format(days)))),
                text => ("string", json!(text.printed())),
            };
            cx.results.push(&format!(r#""type":"{kind}","value":{value}"#))?;
        }
    }
    Ok(cx.results.push("}")?)
}

fn write_matrix(cx: &mut Context, matrix: &Tensor) -> ScriptResult<()> {
    let shape = matrix.shape();
    NamedResults::check_cells(shape)?;
    let cells: Matrix = cx.cells(matrix)?;
    let labels = |names: Option<&Names>, count| json!(names.map(|names| categories::labels(Some(names), count)));
    cx.results.push(&format!(
        r#""type":"{}","shape":[{},{}],"heading":{},"rowNames":{},"columnNames":{},"cells":["#,
        if matrix.is_table() { "table" } else { "matrix" },
        shape.rows,
        shape.cols,
        json!(matrix.heading()),
        labels(matrix.row_names(), shape.rows),
        labels(matrix.names(), shape.cols),
    ))?;
    for row in 0..shape.rows {
        let own = Vec::from_iter((0..shape.cols).map(|col| number(cells.get(row, col))));
        cx.results.push(&format!("{}{}", comma(row), json!(own)))?;
    }
    Ok(cx.results.push("]")?)
}

fn write_frame(cx: &mut Context, frame: &Frame) -> ScriptResult<()> {
    NamedResults::check_cells(frame.shape())?;
    let Context { graph, executor, strings, results, .. } = cx;
    let frame = strings.fetch(graph, executor, frame)?;
    results.push(r#""type":"frame","columns":["#)?;
    for (col, column) in frame.columns.iter().enumerate() {
        results.push(&format!(
            r#"{}{{"name":{},"type":"{}","cells":["#,
            comma(col),
            json!(column.name),
            column.kind
        ))?;
        for row in 0..frame.shape().rows {
            let cell = match (frame.cell(row, col), column.kind) {
                (cell, _) if cell.is_missing() => json!(null),
                (_, kind) if kind.holds_text() || kind == ColumnType::Date => json!(frame.text(row, col)),
                (cell, ColumnType::Boolean) => json!(cell.number != 0.0),
                (cell, ColumnType::Int32 | ColumnType::Int64) => json!(cell.number as i64),
                (cell, _) => number(cell.number),
            };
            results.push(&format!("{}{cell}", comma(row)))?;
        }
        results.push("]}")?;
    }
    Ok(results.push("]")?)
}

/// JSON has no NaN and no infinity, so those are strings.
fn number(cell: f64) -> serde_json::Value {
    if cell.is_finite() { json!(cell) } else { json!(double(cell)) }
}

fn comma(position: usize) -> &'static str {
    if position > 0 { "," } else { "" }
}
