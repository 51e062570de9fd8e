//! A model file: any list, with its matrices, frames, names and types. The list is written as `output` writes one.

use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use fedra_common::data::frame::{Cell, Column, ColumnType, date};
use fedra_common::memory::Reservation;
use fedra_common::{Dense, Error, Result, Shape, bail, ensure};
use fedra_planner::graph::Names;
use fedra_source::SourceFile;
use serde::Deserialize;
use serde_json::Value as Json;

use super::typed_json;
use crate::exec::JsonText;
use crate::exec::frame::{Columns, Frame};
use crate::script::Context;
use crate::script::value::{List, Value};
use crate::script_error::ScriptResult;

const VERSION: u64 = 1;

/// The first member of the file, by which it is told from a table.
const MARK: &str = "\"fedraModel\"";

/// The memory that an entry of a JSON array takes once it is parsed.
const PARSED_BYTES: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    fedra_model: u64,
}

#[derive(Deserialize)]
struct Document {
    model: Entry,
}

/// Any value. Its type says which of the members it has.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: Option<String>,
    r#type: String,
    value: Json,
    shape: [usize; 2],
    heading: Option<String>,
    row_names: Option<Vec<String>>,
    column_names: Option<Vec<String>>,
    cells: Vec<Json>,
    columns: Vec<Entry>,
    entries: Vec<Entry>,
}

pub(super) fn write(cx: &mut Context, model: Rc<List>, path: &Path) -> ScriptResult<()> {
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) {
        return Err(Error::invalid("`write` stores a model in fedra's own format")
            .with_help("`exportOnnx(fit, path)` writes ONNX")
            .into());
    }
    let mut json = JsonText::default();
    json.push(&format!("{{{MARK}:{VERSION},\"model\":"))?;
    typed_json::write(cx, &mut json, None, Value::List(model))?;
    json.push("}\n")?;
    cx.write_document(path, json.into_bytes())
}

pub(super) fn is_model(file: &SourceFile) -> bool {
    let mut start = Vec::new();
    let is_read = file.text().is_ok_and(|text| text.take(64).read_to_end(&mut start).is_ok());
    let members = start.trim_ascii_start().strip_prefix(b"{");
    is_read && members.is_some_and(|members| members.trim_ascii_start().starts_with(MARK.as_bytes()))
}

pub(super) fn read(cx: &mut Context, file: &SourceFile) -> Result<Value> {
    let mut bytes = Vec::new();
    file.text()?.take(JsonText::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(fedra_disk::unreadable)?;
    ensure!(bytes.len() <= JsonText::MAX_BYTES, "a model file may take {} MB", JsonText::MAX_BYTES >> 20);
    let commas = bytes.iter().filter(|&&byte| matches!(byte, b',' | b'[')).count();
    let objects = bytes.iter().filter(|&&byte| byte == b'{').count();
    let _room = Reservation::of::<u8>(2 * (bytes.len() + commas * PARSED_BYTES + objects * size_of::<Entry>()))?;
    let damaged = |cause: serde_json::Error| Error::invalid(format!("the model file is damaged or cut short: {cause}"));
    let version = serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.fedra_model;
    if version != VERSION {
        let message = format!("the model file has version {version}, and this fedra reads version {VERSION}");
        return Err(Error::invalid(message).with_help("upgrade fedra"));
    }
    let Document { model } = serde_json::from_slice(&bytes).map_err(damaged)?;
    value(cx, &model).map_err(|error| error.within("the model file is damaged"))
}

fn value(cx: &mut Context, entry: &Entry) -> Result<Value> {
    Ok(match (entry.r#type.as_str(), &entry.value) {
        ("integer", json) if let Some(integer) = json.as_i64() => Value::Integer(integer),
        ("double", json) => Value::Double(number(json)?),
        ("boolean", &Json::Bool(boolean)) => Value::Boolean(boolean),
        ("string", Json::String(text)) => Value::string(text)?,
        ("date", json) => Value::Date(days(json)?),
        ("matrix" | "table", _) => matrix(cx, entry)?,
        ("frame", _) => frame(cx, &entry.columns)?.into(),
        ("list", _) => {
            let entries =
                entry.entries.iter().map(|entry| Ok((entry.name.as_deref().map(Rc::from), value(cx, entry)?)));
            List::value(entries.collect::<Result<_>>()?)?
        }
        _ => bail!("an entry does not fit its type"),
    })
}

fn number(json: &Json) -> Result<f64> {
    let spelled = || json.as_str()?.parse().ok().filter(|number: &f64| !number.is_finite());
    json.as_f64().or_else(spelled).ok_or_else(|| Error::invalid("a cell is no number"))
}

fn days(json: &Json) -> Result<f64> {
    let days = if json.is_null() { Some(f64::NAN) } else { json.as_str().and_then(date::parse) };
    days.ok_or_else(|| Error::invalid("a cell is no date"))
}

fn matrix(cx: &mut Context, entry: &Entry) -> Result<Value> {
    let shape = Shape::new(entry.shape[0], entry.shape[1]).checked()?;
    let rows = entry.cells.iter().filter_map(Json::as_array).filter(|row| row.len() == shape.cols);
    ensure!(rows.clone().count() == shape.rows && entry.cells.len() == shape.rows, "a matrix does not fit its shape");
    let mut cells = Dense::filled(shape, 0.0)?;
    for (cell, json) in cells.cells_mut()?.iter_mut().zip(rows.flatten()) {
        *cell = number(json)?;
    }
    let names = |names: &Option<Vec<String>>, count: usize| {
        ensure!(names.as_ref().is_none_or(|names| names.len() == count), "a matrix does not fit its names");
        names.as_ref().map(|names| Names::new(names.iter())).transpose()
    };
    let (row_names, column_names) = (names(&entry.row_names, shape.rows)?, names(&entry.column_names, shape.cols)?);
    let matrix = cx.graph.constant(cells.into());
    Ok(Value::Matrix(match (&entry.heading, row_names, column_names) {
        (Some(heading), Some(rows), Some(cols)) => matrix.into_table(heading, rows, cols),
        (_, rows, cols) => matrix.t().with_names(rows).t().with_names(cols),
    }))
}

fn frame(cx: &mut Context, columns: &[Entry]) -> Result<Frame> {
    let rows = columns.first().map_or(0, |column| column.cells.len());
    ensure!(columns.iter().all(|column| column.cells.len() == rows), "a frame's columns differ in length");
    let heads =
        columns.iter().map(|it| Ok(Column { name: it.name.clone().unwrap_or_default(), kind: it.r#type.parse()? }));
    let heads = heads.collect::<Result<Vec<_>>>()?;
    let cell = |at: usize| {
        let (json, kind) = (&columns[at % heads.len()].cells[at / heads.len()], heads[at % heads.len()].kind);
        match json {
            Json::Null => Ok(Cell::MISSING),
            Json::String(text) if kind.holds_text() => cx.strings.encode_in(text, kind),
            &Json::Bool(boolean) => Ok(Cell::of_number(boolean.into())),
            _ if kind == ColumnType::Date => days(json).map(Cell::of_number),
            _ => number(json).map(Cell::of_number),
        }
    };
    let cells = (0..rows * heads.len()).map(cell).collect::<Result<Vec<_>>>()?;
    Frame::of_cells(&mut cx.graph, Columns::new(heads)?, rows, &cells)
}
