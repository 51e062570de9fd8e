//! `read`, `write` and `federated`.

use std::path::{Path, PathBuf};

use fedra_common::data::frame::ColumnType;
use fedra_common::{Error, Matrix, Result, bail, ensure};
use fedra_source::{Contents, Options, Reader};
use serde_json::Value as Json;

use super::{Invocation, categories, model_file};
use crate::exec::Tile;
use crate::exec::frame::Frame;
use crate::folder::Folder;
use crate::script::Context;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

/// Builds a file's contents from the cells that its write waited for.
type MakeContents = dyn FnOnce(&[Matrix]) -> Result<Contents>;

pub(super) fn read(call: &mut Invocation) -> ScriptResult<Value> {
    let (path, options) = (PathBuf::from(call.get::<String>("path")?), options(call)?);
    let cx = &mut *call.cx;
    cx.executor.flush_writes(&mut cx.graph)?;
    cx.executor.dispatcher.check_read(&mut cx.graph, &path)?;
    let in_file = |error: Error| error.within(format_args!("cannot read {path:?}"));
    let file = cx.folder.open(&path).map_err(in_file)?;
    if options.get("format").is_some_and(|format| format == "model") || model_file::is_model(&file) {
        return Ok(model_file::read(cx, &file).map_err(in_file)?);
    }
    if let Some(parts) = fedra_source::federated_parts(&file, &options).map_err(in_file)? {
        let as_frame = parts.iter().any(|part| part.is_frame);
        let tiles = parts.into_iter().map(|part| Tile {
            address: format!("{}/{}", part.address, part.filepath),
            rows: part.begin[0]..part.end[0],
            cols: part.begin[1]..part.end[1],
        });
        return Ok(open_tiles(cx, tiles.collect(), as_frame)?);
    }
    match Reader::open(file, &options).and_then(|reader| reader.read(&[])).map_err(in_file)? {
        Contents::Matrix { cells, names } => {
            Ok(Value::Matrix(cx.graph.constant(cells).named(&names.unwrap_or_default())?))
        }
        Contents::Frame(frame) => Ok(cx.strings.import(&mut cx.graph, frame).map_err(in_file)?.into()),
        Contents::Scalar { text, value_type } => Ok(scalar(text, &value_type).map_err(in_file)?),
    }
}

pub(super) fn write(call: &mut Invocation) -> ScriptResult<()> {
    let (value, path, mut options): (Value, _, _) =
        (call.get("x")?, PathBuf::from(call.get::<String>("path")?), options(call)?);
    let cx = &mut *call.cx;
    let value = match value {
        Value::List(model) => {
            let is_stated = |(name, value): (&String, &Json)| name == "format" && value == "model";
            ensure!(options.iter().all(is_stated), "a list is written as a model file, which takes no options");
            return model_file::write(cx, model, &path);
        }
        Value::Matrix(table) if table.is_table() && !states_matrix_format(&options) => {
            options.entry("header").or_insert(true.into());
            categories::with_row_names(cx, &table)?.into()
        }
        // A site writes only matrices, and these rows may go nowhere else.
        Value::Frame(ref frame)
            if is_plain_numbers(frame) && cx.graph.stored_node(&frame.layers[0])?.restricted_by.is_some() =>
        {
            value.into_numbers(cx)?
        }
        other => other,
    };
    if let Value::Matrix(matrix) = &value
        && cx.outputs.write(&mut cx.graph, &mut cx.executor, &cx.opener, matrix, &path, &options)?
    {
        return Ok(());
    }
    let (needs, contents): (_, Box<MakeContents>) = match value {
        Value::Matrix(matrix) => {
            let (node, names) = (cx.graph.local(&matrix)?.0, matrix.header());
            (vec![node], Box::new(|cells| Ok(Contents::Matrix { cells: cells[0].clone(), names })))
        }
        Value::Frame(frame) => {
            let frame = cx.fetch(&frame)?.for_file()?;
            (Vec::new(), Box::new(|_| Ok(Contents::Frame(frame))))
        }
        scalar => {
            let value_type = scalar.numeric().map_or("string", |numeric| match numeric {
                Numeric::Integer => "int",
                Numeric::Double => "double",
                Numeric::Boolean => "boolean",
                Numeric::Date => "string",
            });
            let text = scalar.into_text(cx)?;
            (
                text.needs(),
                Box::new(move |cells| {
                    Ok(Contents::Scalar { text: text.render(cells)?, value_type: value_type.into() })
                }),
            )
        }
    };
    cx.executor.dispatcher.sessions.study.record_write(&path);
    let folder = cx.folder.clone();
    cx.executor.queue_write(
        &mut cx.graph,
        needs,
        Box::new(move |cells| store(&folder, &path, &contents(cells)?, &options).map(|()| None)),
    )
}

/// Whether a table is to be read back as a matrix, and so goes without the names of its rows.
fn states_matrix_format(options: &Options) -> bool {
    let format = options.get("format").and_then(Json::as_str).map(str::to_lowercase);
    matches!(format.as_deref(), Some("binary" | "text" | "mm" | "libsvm"))
}

fn is_plain_numbers(frame: &Frame) -> bool {
    !frame.has_texts() && frame.columns.iter().all(|column| column.kind != ColumnType::Date)
}

/// The named arguments of `read` and `write`, in the form of a `.mtd` file's keys.
fn options(call: &mut Invocation) -> ScriptResult<Options> {
    let options = call.rest().into_iter().map(|(name, value)| {
        let Some(name) = name else { bail!("the options of `{}` need names, as in `format=\"csv\"`", call.name) };
        Ok((name.to_string(), json(call, value, true)?))
    });
    options.collect()
}

fn json(call: &mut Invocation, value: Value, may_be_list: bool) -> ScriptResult<Json> {
    Ok(match value.materialise(call.cx)? {
        Value::Integer(integer) => integer.into(),
        Value::Double(double) if double.is_finite() => double.into(),
        Value::Boolean(boolean) => boolean.into(),
        Value::List(list) if may_be_list => {
            Json::Array(list.values().map(|entry| json(call, entry.clone(), false)).collect::<ScriptResult<_>>()?)
        }
        other => other.printed().ok_or_else(|| other.type_error("a scalar as an option"))?.into(),
    })
}

pub(super) fn federated(call: &mut Invocation) -> ScriptResult<Value> {
    let kind: String = call.get_or("type", "matrix".into())?;
    let as_frame = kind.eq_ignore_ascii_case("frame");
    ensure!(as_frame || kind.eq_ignore_ascii_case("matrix"), "`type` is \"matrix\" or \"frame\", not {kind:?}");
    let (columns, sites) = (call.optional::<Vec<String>>("columns")?, call.optional("sites")?);
    let name = call.optional::<String>("name")?;
    let (addresses, corners) = (call.optional("addresses")?, call.optional::<Vec<Vec<usize>>>("ranges")?);
    match (name, addresses, corners) {
        (Some(name), None, None) => {
            ensure!(
                columns.as_ref().is_none_or(|columns| !columns.is_empty()),
                "`columns` must name at least one column"
            );
            let (Context { graph, executor, opener, .. }, columns) = (&mut *call.cx, columns.unwrap_or_default());
            Ok(opener.open_data_set(graph, &mut executor.dispatcher, &name, columns, sites, as_frame)?.into())
        }
        (None, Some(addresses), Some(corners)) if columns.is_none() && sites.is_none() => {
            Ok(open_tiles(call.cx, tiles(addresses, &corners)?, as_frame)?)
        }
        _ => bail!(
            "`federated` takes a data set's name, perhaps with `columns` and `sites`, or else `addresses` and `ranges`"
        ),
    }
}

fn open_tiles(cx: &mut Context, tiles: Vec<Tile>, as_frame: bool) -> Result<Value> {
    Ok(cx.opener.open_tiles(&mut cx.graph, &mut cx.executor.dispatcher, tiles, as_frame)?.into())
}

fn tiles(addresses: Vec<String>, corners: &[Vec<usize>]) -> Result<Vec<Tile>> {
    let (needed, given) = (2 * addresses.len(), corners.len());
    ensure!(needed == given, "`ranges` needs a begin and an end for each address: {needed} entries, not {given}");
    let tile = |(address, corners): (String, &[Vec<usize>])| match (&corners[0][..], &corners[1][..]) {
        (&[top, left], &[bottom, right]) => Ok(Tile { address, rows: top..bottom, cols: left..right }),
        _ => bail!("each entry of `ranges` is `list(row, column)`"),
    };
    addresses.into_iter().zip(corners.chunks(2)).map(tile).collect()
}

fn store(folder: &Folder, path: &Path, contents: &Contents, options: &Options) -> Result<()> {
    folder.write(path, contents, options).map_err(|error| error.within(format_args!("cannot write {path:?}")))
}

fn scalar(text: String, value_type: &str) -> Result<Value> {
    let (numeric, parsed) = match value_type.to_lowercase().as_str() {
        "string" => return Value::string(text),
        "boolean" => (Numeric::Boolean, Value::parse(&text.to_uppercase())?),
        "int" | "integer" | "int64" | "int32" => (Numeric::Integer, Value::parse(&text)?),
        _ => (Numeric::Double, Value::parse(&text)?),
    };
    match parsed.as_cell() {
        Some(_) if parsed.numeric() == Some(numeric) => Ok(parsed),
        Some(cell) => numeric.value(cell),
        None => bail!("it does not hold a scalar of type {value_type}"),
    }
}
