//! A value as JSON, with its names and its type. Named results and model files hold such objects.

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::text::double;
use fedra_common::{Matrix, ensure};
use fedra_planner::graph::{Names, Tensor};
use serde_json::json;

use super::categories;
use crate::exec::JsonText;
use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// The deepest list that JSON parsers are sure to read back.
const MAX_DEPTH: usize = 50;

pub(super) fn write(cx: &mut Context, out: &mut JsonText, name: Option<&str>, value: Value) -> ScriptResult<()> {
    write_nested(cx, out, name, value, 0)
}

fn write_nested(
    cx: &mut Context,
    out: &mut JsonText,
    name: Option<&str>,
    value: Value,
    depth: usize,
) -> ScriptResult<()> {
    ensure!(depth <= MAX_DEPTH, "a list that is written may be nested {MAX_DEPTH} deep");
    out.push(&format!(r#"{{"name":{},"#, json!(name)))?;
    match value {
        Value::Matrix(matrix) => write_matrix(cx, out, &matrix)?,
        Value::Frame(frame) => write_frame(cx, out, &frame)?,
        Value::Groups(_) => return Err(value.type_error("a scalar, matrix, frame or list").into()),
        Value::List(list) => {
            out.push(r#""type":"list","entries":["#)?;
            for (at, (name, entry)) in list.entries().enumerate() {
                out.push(comma(at))?;
                write_nested(cx, out, name.as_deref(), entry.clone(), depth + 1)?;
            }
            out.push("]")?;
        }
        scalar => {
            let (kind, value) = match scalar.materialise(cx)? {
                Value::Integer(integer) => ("integer", json!(integer)),
                Value::Double(cell) => ("double", number(cell)),
                Value::Boolean(boolean) => ("boolean", json!(boolean)),
                Value::Date(days) => ("date", json!((!days.is_nan()).then(|| date::format(days)))),
                text => ("string", json!(text.printed())),
            };
            out.push(&format!(r#""type":"{kind}","value":{value}"#))?;
        }
    }
    Ok(out.push("}")?)
}

fn write_matrix(cx: &mut Context, out: &mut JsonText, matrix: &Tensor) -> ScriptResult<()> {
    let shape = matrix.shape();
    JsonText::check_cells(shape)?;
    let cells: Matrix = cx.cells(matrix)?;
    let labels = |names: Option<&Names>, count| json!(names.map(|names| categories::labels(Some(names), count)));
    out.push(&format!(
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
        out.push(&format!("{}{}", comma(row), json!(own)))?;
    }
    Ok(out.push("]")?)
}

fn write_frame(cx: &mut Context, out: &mut JsonText, frame: &Frame) -> ScriptResult<()> {
    JsonText::check_cells(frame.shape())?;
    let frame = cx.fetch(frame)?;
    out.push(r#""type":"frame","columns":["#)?;
    for (col, column) in frame.columns.iter().enumerate() {
        out.push(&format!(r#"{}{{"name":{},"type":"{}","cells":["#, comma(col), json!(column.name), column.kind))?;
        for row in 0..frame.shape().rows {
            let cell = match (frame.cell(row, col), column.kind) {
                (cell, _) if cell.is_missing() => json!(null),
                (_, kind) if kind.holds_text() || kind == ColumnType::Date => json!(frame.text(row, col)),
                (cell, ColumnType::Boolean) => json!(cell.number != 0.0),
                (cell, ColumnType::Int32 | ColumnType::Int64) => json!(cell.number as i64),
                (cell, _) => number(cell.number),
            };
            out.push(&format!("{}{cell}", comma(row)))?;
        }
        out.push("]}")?;
    }
    Ok(out.push("]")?)
}

/// JSON has no NaN and no infinity, so those are strings.
fn number(cell: f64) -> serde_json::Value {
    if cell.is_finite() { json!(cell) } else { json!(double(cell)) }
}

fn comma(position: usize) -> &'static str {
    if position > 0 { "," } else { "" }
}
