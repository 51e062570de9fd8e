//! Comparisons of a frame with another value, which give a frame of booleans.

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::op::{Binary, Unary};
use fedra_common::{Error, Result};

use crate::exec::frame::{Columns, Frame, WORDS_HELP};
use crate::script::Context;
use crate::script::operators::ensure_no_outer;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// The most levels that an error lists.
const MAX_LEVELS_SHOWN: usize = 20;

/// Compares a frame, on the left, with another value. Only numbers and dates have an order.
pub fn compare_frames(cx: &mut Context, function: Binary, frame: &Frame, other: Value) -> ScriptResult<Value> {
    let is_equality = matches!(function, Binary::Equal | Binary::NotEqual);
    let other = if other.is_string() { other.materialise(cx)? } else { other };
    // Equality with a written `""` or `NaN` asks which cells are missing.
    let asks_for_missing = other.is_blank();
    if !asks_for_missing {
        ensure_comparable(frame, &other, is_equality)?;
        if is_equality && other.numeric().is_some() {
            warn_of_codes(cx, &frame.columns);
        }
    }
    let other = match other {
        Value::PendingNumber(cell, _) => Frame::of_numbers(&mut cx.graph, cell, ColumnType::Fp64)?,
        // A column with no value has no type either, so it takes a date as it takes any number.
        Value::String(text) if !is_equality && frame.columns.are_all(ColumnType::Unknown) && date_in(&text).is_ok() => {
            Value::Date(date_in(&text)?).into_frame(cx)?
        }
        other => pattern(cx, other, &frame.columns)?,
    };
    let graph = &mut cx.graph;
    ensure_no_outer(&[frame.shape(), other.shape()])?;
    let holds = if is_equality {
        let equal = frame.equals(graph, &other)?;
        let holds = if function == Binary::Equal { equal } else { graph.map(Unary::Not, &equal)? };
        if holds.keeps_missing() && !asks_for_missing {
            let either = vec![frame.is_missing(graph)?, other.is_missing(graph)?];
            let (is_missing, missing) = (graph.zip(Binary::Or, either)?, graph.scalar(f64::NAN)?);
            graph.select(is_missing, missing, holds)?
        } else {
            holds
        }
    } else {
        let sides = vec![frame.to_matrix(graph, 0)?, other.to_matrix(graph, 0)?];
        graph.zip_with_missing(function, sides)?
    };
    Ok(Frame::of_numbers(graph, holds, ColumnType::Boolean)?.into())
}

/// Warns that a number is compared with a site's categories. Those who know the file tend to write a label's code.
fn warn_of_codes(cx: &Context, columns: &Columns) {
    if columns.len() == 1 && columns[0].kind == ColumnType::Category && columns.levels(0).is_none() {
        let message = format!(
            "the column {:?} holds categories, so the number is compared with their labels and not with their codes; \
             write the label in quotes",
            columns[0].name
        );
        cx.log.warn_once(cx.graph.reported_span(), &message);
    }
}

/// Warns if a value that is taken as dates is a data set's column of numbers. A date that lost its format in an export
/// counts from another day than 1970.
pub fn warn_of_plain_days(cx: &Context, days: &Value) {
    let Value::Frame(frame) = days else { return };
    if let Some(column) = frame.columns.iter().find(|column| column.kind.noun() == "number")
        && frame.layers[0].keeps_missing()
    {
        let message = format!(
            "the column {:?} holds numbers and not dates, so they are taken as days since 1970; state the day that \
             they count from with `as.Date(x, origin=)`: \"1899-12-30\" for Excel, \"1960-01-01\" for SAS and Stata",
            column.name
        );
        cx.log.warn_once(cx.graph.reported_span(), &message);
    }
}

/// A value as the cells to look for in these columns. A number gets no text, so that it is found by its value.
pub fn pattern(cx: &mut Context, value: Value, columns: &Columns) -> ScriptResult<Frame> {
    if value.numeric().is_none() {
        return value.into_frame_like(cx, columns);
    }
    let like = columns.retyped(|_, it| Ok(if it.kind.holds_text() { ColumnType::Fp64 } else { it.kind }))?;
    value.into_frame_row(cx, &like)
}

/// Whether a category's name is what a materialised scalar stands for: its spelling, or else its value.
pub fn is_level(name: &str, scalar: &Value) -> bool {
    match scalar {
        Value::String(text) => name == &**text,
        _ => scalar.as_cell().is_some_and(|number| ColumnType::Boolean.parse(name) == Some(number)),
    }
}

/// The days of a date that a script has written out.
pub fn date_in(text: &str) -> Result<f64> {
    date::parse(text.trim()).ok_or_else(|| {
        Error::invalid(format!("{text:?} is not a date")).with_help(
            "write it as \"2020-03-01\", or state its form, as in `as.Date(\"1/3/2020\", format=\"%d/%m/%Y\")`",
        )
    })
}

/// Fails for a comparison that could hold for no cell, whatever the data, since that is a mistake in the script.
fn ensure_comparable(frame: &Frame, other: &Value, is_equality: bool) -> Result<()> {
    let mismatches = (0..frame.columns.len()).map(|at| mismatch(frame, at, other, is_equality));
    // A whole table can be searched for a word that only some of its columns could hold.
    let mismatches = if is_equality { mismatches.collect() } else { Some(mismatches.flatten().collect()) };
    mismatches.and_then(|errors: Vec<Error>| errors.into_iter().next()).map_or(Ok(()), Err)
}

/// Why a column cannot be compared with a value, if it cannot.
fn mismatch(frame: &Frame, at: usize, other: &Value, is_equality: bool) -> Option<Error> {
    let (name, kind) = (&frame.columns[at].name, frame.columns[at].kind);
    let is_text = |frame: &Frame| frame.columns.iter().all(|column| column.kind.holds_text());
    if (kind.holds_text() && other.is_date())
        || (kind == ColumnType::Date && matches!(other, Value::Frame(it) if is_text(it)))
    {
        let message = format!("the comparison of the column {name:?} has dates on one side, and text on the other");
        return Some(Error::invalid(message).with_help(WORDS_HELP));
    }
    if let (Some(levels), Some(shown), true) = (frame.columns.levels(at), other.printed(), is_equality) {
        return (!levels.iter().any(|level| is_level(level, other))).then(|| {
            Error::invalid(format!("the column {name:?} has no category {shown:?}"))
                .with_help(format!("its categories are {:?}", &levels[..levels.len().min(MAX_LEVELS_SHOWN)]))
        });
    }
    let Value::String(text) = other else { return None };
    let text: &str = text;
    match kind {
        ColumnType::Date => {
            date_in(text).err().map(|error| error.within(format_args!("the column {name:?} holds dates")))
        }
        ColumnType::Unknown if is_equality || date_in(text).is_ok() => None,
        _ if kind.parse(text).is_some_and(|number| !number.is_nan()) => None,
        _ if kind.holds_text() && is_equality => None,
        _ if kind.holds_text() => {
            let message = format!("the column {name:?} holds text, and only numbers and dates have an order");
            Some(Error::invalid(message).with_help(WORDS_HELP))
        }
        // In SystemDS a number is simply unequal to a word.
        _ if is_equality && !frame.layers[0].keeps_missing() => None,
        _ => {
            let message =
                format!("the column {name:?} is of type {}, so it cannot be compared with {text:?}", kind.noun());
            Some(
                Error::invalid(message)
                    .with_help("compare it with a number, TRUE or FALSE; `is.na` finds missing values"),
            )
        }
    }
}
