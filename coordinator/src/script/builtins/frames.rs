//! Built-ins that make frames, or that treat them otherwise than matrices.

use std::rc::Rc;

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::memory::Buffer;
use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Error, Result, Shape, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::reporting::names_of;
use super::rows::{fills_empty_result, margin, selection};
use super::{Invocation, by_name};
use crate::exec::frame::{Columns, Frame, columns, layers, with_scalar};
use crate::script::Context;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// `frame`, whose `data` is one value for all cells, one row for all rows, or all cells row by row.
pub(super) fn frame(call: &mut Invocation) -> ScriptResult<Value> {
    let (data, rows, cols): (Vec<Value>, usize, usize) = (call.get("data")?, call.get("rows")?, call.get("cols")?);
    let schema = strings(call, "schema")?.unwrap_or_else(|| vec!["STRING".into()]);
    let kinds = schema.iter().flat_map(|list| list.split_terminator(',')).map(str::parse);
    let kinds = kinds.collect::<Result<Vec<ColumnType>>>()?;
    ensure!([1, cols].contains(&kinds.len()), "`schema` needs one type or {cols}, not {}", kinds.len());
    let columns = columns::unnamed(cols, |col| kinds[col % kinds.len()])?;

    let (given, shape) = (data.len(), Shape::new(rows, cols));
    let is_whole = given == shape.cells();
    ensure!(is_whole || given == 1 || given == cols, "{given} values do not fill a {shape} frame or its rows");
    let mut cells = Buffer::new();
    for at in 0..if is_whole { given } else { cols } {
        let (scalar, kind) = (data[at % given].clone().materialise(call.cx)?, columns[at % cols].kind);
        let Some(cell) = scalar.to_frame_cell(&mut call.cx.strings, kind)? else {
            bail!("{:?} does not fit column {}, of type {kind}", scalar.printed().unwrap_or_default(), at % cols + 1)
        };
        cells.push(cell)?;
    }
    let graph = &mut call.cx.graph;
    let frame = Frame::of_cells(graph, columns, if is_whole { rows } else { 1 }, &cells)?;
    Ok(if is_whole { frame } else { frame.repeated(graph, rows)? }.into())
}

/// `as.frame`. A list of several scalars becomes a column.
pub(super) fn as_frame(call: &mut Invocation) -> ScriptResult<Value> {
    let entries: Vec<Value> = call.get("x")?;
    ensure!(!entries.is_empty(), "an empty list makes no frame");
    let joined = join_frames(call, Axis::Rows, entries)?;
    let Some(names) = strings(call, "colnames")? else { return Ok(joined) };
    Ok(joined.into_frame(call.cx)?.named(names)?.into())
}

/// Binds frames along an axis. Matrices and scalars among the values become frames.
pub(super) fn join_frames(call: &mut Invocation, axis: Axis, values: Vec<Value>) -> ScriptResult<Value> {
    let parts = values.into_iter().map(|value| value.into_frame(call.cx)).collect::<ScriptResult<Vec<_>>>()?;
    let graph = &mut call.cx.graph;
    let mut parts = if axis == Axis::Rows { by_name::frames(graph, parts)? } else { parts };
    // The first frame is moved and not cloned, so that a loop which adds columns to it takes linear time.
    Ok(parts.remove(0).followed_by(graph, axis, &parts)?.into())
}

/// Takes an argument that is a list of strings, or a frame of them.
fn strings(call: &mut Invocation, parameter: &str) -> ScriptResult<Option<Vec<String>>> {
    match call.optional(parameter)? {
        Some(Value::Frame(frame)) => Ok(Some(call.cx.fetch(&frame)?.texts()?)),
        other => other.map(|value| call.convert(parameter, value)).transpose(),
    }
}

pub(super) fn column_names(call: &mut Invocation) -> ScriptResult<Value> {
    let frame: Rc<Frame> = match call.get("x")? {
        Value::Matrix(x) => Value::Matrix(x.clone()).into_frame(call.cx)?.named(names_of(&x)?)?.into(),
        other => call.convert("x", other)?,
    };
    Ok(row_of_texts(call.cx, &frame.columns, frame.columns.distinct()?.iter().map(|column| column.name.clone()))?)
}

pub(super) fn set_names(call: &mut Invocation) -> ScriptResult<Value> {
    let names = strings(call, "names")?.unwrap_or_default();
    Ok(match call.get("x")? {
        Value::Matrix(x) => Value::Matrix(x.named(&names)?),
        other => Rc::unwrap_or_clone(call.convert::<Rc<Frame>>("x", other)?).named(names)?.into(),
    })
}

/// The narrowest type that holds each column, from counts that all come in one round.
pub(super) fn detect_schema(call: &mut Invocation) -> ScriptResult<Value> {
    let frame: Rc<Frame> = call.get("x")?;
    let mut booleans = Vec::new();
    for word in ["TRUE", "FALSE", "true", "false", "True", "False"] {
        let word = Value::string(word)?.into_frame(call.cx)?;
        // Compare the codes of the texts, since as numbers these words equal 1 and 0.
        let codes = vec![frame.layers[1].clone(), word.layers[1].clone()];
        booleans.push(call.cx.graph.zip(Binary::Equal, codes)?);
    }
    let graph = &mut call.cx.graph;
    let [numbers, ..] = frame.canonical(graph)?;
    let (size, whole) = (graph.map(Unary::Abs, &numbers)?, graph.map(Unary::Floor, &numbers)?);
    let tests = [
        frame.is_word(graph)?,
        graph.zip(Binary::Or, booleans)?,
        with_scalar(graph, &size, Binary::GreaterOrEqual, 0.0)?,
        graph.zip(Binary::Less, vec![whole, numbers])?,
        with_scalar(graph, &size, Binary::GreaterOrEqual, 2f64.powi(53))?,
        with_scalar(graph, &size, Binary::Greater, i32::MAX.into())?,
    ];
    let count = |test| graph.reduce(Reduction::Sum, Over::Rows, &[test]).and_then(|sums| Ok(graph.local(&sums)?.0));
    let nodes = tests.into_iter().map(count).collect::<Result<_>>()?;
    let counts = call.cx.resolve(nodes)?;
    let kinds = frame.columns.iter().enumerate().map(|(col, column)| {
        let [words, booleans, numbers, fractions, huge, large] = std::array::from_fn(|at| counts[at].get(0, col));
        if column.kind == ColumnType::Boolean || words + numbers == 0.0 {
            column.kind
        } else if booleans == words + numbers {
            ColumnType::Boolean
        } else if words + booleans > 0.0 {
            ColumnType::String
        } else if fractions + huge > 0.0 {
            ColumnType::Fp64
        } else if large > 0.0 {
            ColumnType::Int64
        } else {
            ColumnType::Int32
        }
    });
    Ok(row_of_texts(call.cx, &frame.columns, kinds.map(|kind| kind.to_string()))?)
}

/// `replace` in a frame. A column in which the pattern could occur widens its type to hold the replacement.
pub(super) fn replace_in_frame(call: &mut Invocation, frame: &Frame) -> ScriptResult<Value> {
    let [pattern, replacement]: [Value; 2] = [call.get("pattern")?, call.get("replacement")?];
    let (pattern, new) =
        (pattern.into_frame_row(call.cx, &frame.columns)?, replacement.into_frame_row(call.cx, &frame.columns)?);
    let graph = &mut call.cx.graph;
    let found = frame.equals(graph, &pattern)?;
    let mut result = frame.map(|at, layer| graph.select(found.clone(), new.layers[at].clone(), layer.clone()))?;
    result.columns = result.columns.retyped(|col, column| match pattern.columns[col].kind == column.kind {
        true => column.kind.widened(new.columns[col].kind).map_err(|error| error.within(&column.name)),
        false => Ok(column.kind),
    })?;
    Ok(result.into())
}

/// `removeEmpty` of a frame. A cell is empty if it is missing or zero.
pub(super) fn remove_empty_in_frame(call: &mut Invocation, frame: &Frame) -> ScriptResult<Value> {
    let axis = margin(call)?;
    let filled = is_filled(&mut call.cx.graph, frame)?;
    let select = selection(call, &filled, axis)?;
    let mask = with_scalar(&mut call.cx.graph, &select, Binary::NotEqual, 0.0)?;
    let mut kept = keep(call.cx, frame, axis, &mask)?;
    if axis == Axis::Cols {
        let mask = call.cx.cells(&mask)?;
        let cols = (0..frame.columns.len()).filter(|&col| mask.get(0, col) != 0.0);
        kept.columns = columns::side_by_side(cols.map(|col| (&frame.columns[col..=col], col)))?;
    }
    if axis.length(kept.shape()) > 0 || !fills_empty_result(call, &frame.layers[0])? {
        return Ok(kept.into());
    }
    let graph = &mut call.cx.graph;
    let missing = graph.filled(f64::NAN, axis.resize(frame.shape(), 1))?;
    let blank = Frame::of_numbers(graph, missing, ColumnType::String)?;
    Ok(if axis == Axis::Rows { Frame { columns: kept.columns, ..blank } } else { blank }.into())
}

/// A frame of one row, with a text for each of these columns.
fn row_of_texts(cx: &mut Context, of: &Columns, texts: impl Iterator<Item = String>) -> Result<Value> {
    let cells = texts.map(|text| cx.strings.encode(&text)).collect::<Result<Vec<Cell>>>()?;
    Ok(Frame::of_cells(&mut cx.graph, of.retyped(|_, _| Ok(ColumnType::String))?, 1, &cells)?.into())
}

fn is_filled(graph: &mut Graph, frame: &Frame) -> Result<Tensor> {
    let size = graph.map(Unary::Abs, &frame.layers[0])?;
    let either = vec![with_scalar(graph, &size, Binary::Greater, 0.0)?, frame.is_word(graph)?];
    graph.zip(Binary::Or, either)
}

/// The cells of the rows or columns at which `mask` is one. The layers' counts share one round.
fn keep(cx: &mut Context, frame: &Frame, axis: Axis, mask: &Tensor) -> ScriptResult<Frame> {
    let filters = layers(|at| cx.graph.filter(&frame.layers[at], axis, mask))?;
    let counts = cx.resolve(filters.iter().flat_map(|filter| filter.counts.clone()).collect())?;
    let (mut counts, mut filters) = (counts.iter().map(|count| count.get(0, 0) as usize), filters.into_iter());
    Ok(frame.map(|_, _| {
        let filter = filters.next().expect("one for each layer");
        let kept: Vec<usize> = counts.by_ref().take(filter.counts.len()).collect();
        cx.graph.filtered(filter, &kept)
    })?)
}

/// A comparison with a frame on either side gives a frame of booleans. Only numbers have an order.
pub fn compare_frames(cx: &mut Context, function: Binary, a: Value, b: Value) -> ScriptResult<Value> {
    use Binary::*;
    if !matches!(function, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual) {
        let error = Error::invalid(format!("`{}` cannot take a frame", function.name()));
        return Err(error.with_help("`as.matrix` gives its numbers, and `toString` its text").into());
    }
    let ((Value::Frame(model), _) | (_, Value::Frame(model))) = (a.clone(), b.clone()) else {
        unreachable!("one is a frame")
    };
    let mut side = |value| match value {
        Value::Frame(_) | Value::Matrix(_) => value.into_frame(cx),
        scalar => scalar.into_frame_row(cx, &model.columns),
    };
    // Equality with a written `""` or `NaN` asks which cells are missing.
    let is_blank =
        |it: &Value| it.as_cell().is_some_and(f64::is_nan) || it.printed().is_some_and(|text| text.is_empty());
    let asks_for_missing = is_blank(&a) || is_blank(&b);
    let (a, b) = (side(a)?, side(b)?);
    let graph = &mut cx.graph;
    crate::script::operators::ensure_no_outer(&[a.shape(), b.shape()])?;
    let holds = match function {
        Equal | NotEqual => {
            let equal = a.equals(graph, &b)?;
            let holds = if function == Equal { equal } else { graph.map(Unary::Not, &equal)? };
            if holds.keeps_missing() && !asks_for_missing {
                let either = vec![a.is_missing(graph)?, b.is_missing(graph)?];
                let (is_missing, missing) = (graph.zip(Or, either)?, graph.scalar(f64::NAN)?);
                graph.select(is_missing, missing, holds)?
            } else {
                holds
            }
        }
        _ => {
            let sides = vec![a.to_matrix(graph, 0)?, b.to_matrix(graph, 0)?];
            graph.zip_with_missing(function, sides)?
        }
    };
    Ok(Frame::of_numbers(graph, holds, ColumnType::Boolean)?.into())
}
