//! Built-ins that make frames, or that treat them otherwise than matrices.

use std::rc::Rc;

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::memory::Buffer;
use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Dense, Result, Shape, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::reporting::names_of;
use super::rows::{fills_empty_result, margin, selection};
use super::{Invocation, by_name};
use crate::exec::frame::{Columns, Frame, Levels, columns, with_scalar};
use crate::script::compare::{is_level, pattern};
use crate::script::operators::ensure_no_outer;
use crate::script::value::{List, Value};
use crate::script::{Context, filter};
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

pub(super) fn column_types(call: &mut Invocation) -> ScriptResult<Value> {
    Ok(List::of_texts(&Vec::from_iter(call.table("x")?.columns.iter().map(|column| column.kind.to_string())))?)
}

/// `is.numeric`: a row with 1 for each column that holds no text.
pub(super) fn is_numeric(call: &mut Invocation) -> ScriptResult<Value> {
    let (flags, names) = match call.get("x")? {
        Value::Frame(frame) => {
            let is_numeric = |_, col: usize| f64::from(!frame.columns[col].kind.holds_text());
            let flags = Dense::from_fn(frame.shape().with_rows(1), is_numeric)?;
            (call.cx.graph.constant(flags.into()), frame.columns.names()?)
        }
        Value::Matrix(x) => (call.cx.graph.filled(1.0, x.shape().with_rows(1))?, x.names().cloned()),
        other => return Ok(Value::Boolean(other.numeric().is_some())),
    };
    Ok(Value::Matrix(flags.with_names(names).boolean_if(true)))
}

/// `detectSchema`. A column keeps a type that its cells alone would not show, and its cells are not looked at.
pub(super) fn detect_schema(call: &mut Invocation) -> ScriptResult<Value> {
    use ColumnType::{Category, Date, Duration, Text, Unknown};
    let frame: Rc<Frame> = call.get("x")?;
    let mut kinds: Vec<ColumnType> = frame.columns.iter().map(|column| column.kind).collect();
    let is_open = |col: usize| !matches!(frame.columns[col].kind, Text | Category | Date | Duration | Unknown);
    let runs: Vec<_> = frame.columns.runs_by(is_open).into_iter().filter(|run| is_open(run.start)).collect();
    if !runs.is_empty() {
        let graph = &mut call.cx.graph;
        let parts = runs.iter().map(|run| frame.slice(graph, Axis::Cols, run.clone())).collect::<Result<Vec<_>>>()?;
        let open = Frame::bind(graph, Axis::Cols, &parts)?;
        for (col, kind) in runs.into_iter().flatten().zip(narrowest_types(call, &open)?) {
            kinds[col] = kind;
        }
    }
    Ok(row_of_texts(call.cx, &frame.columns, kinds.iter().map(ColumnType::to_string))?)
}

/// The narrowest type that holds each column, from counts that all come in one round.
fn narrowest_types(call: &mut Invocation, frame: &Frame) -> ScriptResult<Vec<ColumnType>> {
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
    Ok(kinds.collect())
}

/// `ifelse` of texts or dates. A scalar takes the type of the other side, if it fits.
pub(super) fn if_else_in_frame(cx: &mut Context, test: &Tensor, yes: Value, no: Value) -> ScriptResult<Value> {
    let like = match (&yes, &no) {
        (Value::Frame(frame), _) | (_, Value::Frame(frame)) => frame.columns.clone(),
        _ if yes.is_date() || no.is_date() => columns::unnamed(1, |_| ColumnType::Date)?,
        _ => columns::unnamed(1, |_| ColumnType::Text)?,
    };
    let yes_is_frame = matches!(yes, Value::Frame(_));
    let (yes, no, graph) = (yes.into_frame_like(cx, &like)?, no.into_frame_like(cx, &like)?, &mut cx.graph);
    ensure_no_outer(&[test.shape(), yes.shape(), no.shape()])?;
    // The result has the names of the frame that it starts from, and that frame's levels come first.
    let chosen = if yes_is_frame {
        let fails = graph.map(Unary::Not, test)?;
        yes.unless(graph, &fails, &no)?
    } else {
        no.unless(graph, test, &yes)?
    };
    if !test.keeps_missing() {
        return Ok(chosen.into());
    }
    let (is_missing, missing) = (graph.map(Unary::IsNan, test)?, graph.scalar(f64::NAN)?);
    let missing = Frame::of_numbers(graph, missing, ColumnType::Unknown)?;
    Ok(chosen.unless(graph, &is_missing, &missing)?.into())
}

/// `replace` in a frame. A column in which the pattern could occur widens its type to hold the replacement, and no
/// other column is computed on.
pub(super) fn replace_in_frame(call: &mut Invocation, frame: &Frame) -> ScriptResult<Value> {
    let [sought, replacement]: [Value; 2] = [call.get("pattern")?, call.get("replacement")?];
    let (sought, cx) = (sought.materialise(call.cx)?, &mut *call.cx);
    ensure!(!sought.has_cells(), "the pattern of `replace` must be one value");
    let replacement = if replacement.has_cells() { replacement } else { replacement.materialise(cx)? };
    let (pattern, new) =
        (pattern(cx, sought.clone(), &frame.columns)?, replacement.clone().into_frame_like(cx, &frame.columns)?);
    // In a table with other columns, a code such as 999 does not mean the date that has as many days.
    let is_code = sought.numeric().is_some() && !sought.is_date() && !sought.is_blank();
    let skips_dates = is_code && !frame.columns.are_all(ColumnType::Date);
    let may_occur = |col: usize| match frame.columns[col].kind {
        ColumnType::Date if skips_dates => false,
        kind => kind.holds_text() || kind == pattern.columns[col].kind,
    };

    let (graph, mut parts) = (&mut cx.graph, Vec::new());
    for run in frame.columns.runs_by(may_occur) {
        let mut part = frame.slice(graph, Axis::Cols, run.clone())?;
        if may_occur(run.start) {
            let pattern = pattern.slice(graph, Axis::Cols, run.clone())?;
            let new = if new.columns.len() == 1 { new.clone() } else { new.slice(graph, Axis::Cols, run)? };
            let found = part.equals(graph, &pattern)?;
            part = part.unless(graph, &found, &new)?;
        }
        parts.push(part);
    }
    let mut result = if parts.is_empty() { frame.clone() } else { Frame::bind(graph, Axis::Cols, &parts)? };
    // A level that is replaced gives its place to the replacement.
    for col in (0..frame.columns.len()).filter(|_| !sought.is_blank() && !replacement.has_cells()) {
        let Some(levels) = frame.columns.levels(col) else { continue };
        let name = replacement.text_in(ColumnType::Category)?;
        let renamed = levels.iter().map(|level| if is_level(level, &sought) { name.as_str() } else { level });
        result.columns.set_levels(col, Some(Levels::new(renamed)?))?;
    }
    Ok(result.into())
}

/// `removeEmpty` of a frame. A cell is empty if it is missing or zero.
pub(super) fn remove_empty_in_frame(call: &mut Invocation, frame: &Frame) -> ScriptResult<Value> {
    let axis = margin(call)?;
    let mask = selection(call, frame.shape(), axis, |graph| is_filled(graph, frame))?;
    let kept = filter::of_frame(call.cx, frame, axis, &mask)?;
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
