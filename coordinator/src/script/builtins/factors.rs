//! Columns as factors: their levels, and each row's number among those.

use fedra_common::data::frame::{ColumnType, spelling};
use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::{Invocation, transform};
use crate::exec::frame::{Frame, Levels};
use crate::script::Context;
use crate::script::value::{List, Value};
use crate::script_error::ScriptResult;

/// `factorCodes`: a table as numbers, and a list of each column's levels, which is empty for a column of numbers.
pub(super) fn factor_codes(call: &mut Invocation) -> ScriptResult<Vec<Value>> {
    let (table, stated): (Frame, Vec<String>) = (call.table("data")?, call.get_or("factors", Vec::new())?);
    let stated = stated.iter().map(|name| table.columns.position(name)).collect::<Result<Vec<_>>>()?;
    let (cx, count) = (&mut *call.cx, table.columns.len());
    ensure!(count > 0, "the table has no columns");
    let columns =
        (0..count).map(|col| table.slice(&mut cx.graph, Axis::Cols, col..col + 1)).collect::<Result<Vec<_>>>()?;
    let are_numbers = hold_numbers(cx, &table, &Vec::from_iter(&columns))?;
    let is_factor = |col: &usize| !are_numbers[*col] || stated.contains(col);
    let factors = Vec::from_iter((0..count).filter(is_factor).map(|col| columns[col].clone()));
    let (mut found, mut numbers, mut lists) = (levels(cx, &factors)?.into_iter(), Vec::new(), Vec::new());
    for (col, column) in columns.iter().enumerate() {
        let own = if is_factor(&col) { found.next().expect("one list for each factor") } else { Vec::new() };
        numbers.push(if is_factor(&col) { codes(cx, column, &own)? } else { column.to_matrix(&mut cx.graph, col)? });
        lists.push((table.columns[col].name.as_str(), List::of_texts(&own)?));
    }
    let numbers = cx.graph.bind(Axis::Cols, &numbers)?.with_names(table.columns.names()?);
    Ok(vec![Value::Matrix(numbers.keeping_missing(true).boolean_if(false)), List::named(lists)?])
}

/// Whether each of a table's columns holds numbers. A named data set has types. A file that was read with none has only
/// text, and as in R such a column holds numbers if it has no word.
pub(super) fn hold_numbers(cx: &mut Context, table: &Frame, columns: &[&Frame]) -> ScriptResult<Vec<bool>> {
    let verdicts = columns.iter().map(|column| match column.columns[0].kind {
        ColumnType::String if !table.layers[0].keeps_missing() => {
            column.is_word(&mut cx.graph).and_then(|is_word| nan_if_any(&mut cx.graph, &is_word))
        }
        kind => cx.graph.scalar(if kind.holds_text() || kind == ColumnType::Boolean { f64::NAN } else { 0.0 }),
    });
    let verdicts = verdicts.collect::<Result<Vec<_>>>()?;
    verdicts.iter().map(|verdict| Ok(!cx.cells(verdict)?.get(0, 0).is_nan())).collect()
}

/// The levels that some row of each column has, in their order. All columns share the round trips.
pub(super) fn levels(cx: &mut Context, columns: &[Frame]) -> ScriptResult<Vec<Vec<String>>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let mut all = Frame::bind(&mut cx.graph, Axis::Cols, columns)?;
    state_boolean_levels(&mut all)?;
    let mut verdicts = Vec::new();
    for (col, column) in columns.iter().enumerate() {
        // Where the possible levels are known, no site need tell how many rows have each.
        let verdict = all.columns.levels(col).map(|known| {
            let codes = codes(cx, column, known)?;
            let has_level = cx.graph.one_hot(codes, None, known.len())?;
            ScriptResult::Ok(nan_if_any(&mut cx.graph, &has_level)?)
        });
        verdicts.push(verdict.transpose()?);
    }
    let mut names = transform::category_names(cx, &all)?;
    for (names, verdict) in names.iter_mut().zip(verdicts) {
        if let Some(verdict) = verdict.map(|verdict| cx.cells(&verdict)).transpose()? {
            let mut is_present = (0..verdict.shape().cols).map(|level| verdict.get(0, level).is_nan());
            names.retain(|_| is_present.next() == Some(true));
        }
    }
    Ok(names)
}

/// Each row's position among the levels, from 1. It is NaN if the row has none of them.
pub(super) fn codes(cx: &mut Context, column: &Frame, levels: &[String]) -> ScriptResult<Tensor> {
    Ok(transform::recode_as(cx, column, levels)?.with_names(None).keeping_missing(true))
}

/// A column of categories that has the label of each code from 1.
pub(super) fn of_codes(cx: &mut Context, codes: &Tensor, labels: &[String]) -> Result<Frame> {
    let kind = ColumnType::Category;
    let cells = labels.iter().zip(1..).map(|(label, code)| Ok((f64::from(code), cx.strings.encode_in(label, kind)?)));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    let mut frame = Frame::of_codes(&mut cx.graph, codes, kind, &cells)?;
    frame.columns.set_levels(0, Some(Levels::new(labels.iter().map(String::as_str))?))?;
    Ok(frame)
}

/// The name of the level that a constant stands for.
pub(super) fn level_name(constant: &Value) -> Result<String> {
    match *constant {
        Value::Double(number) => Ok(spelling(number)),
        _ => constant.printed().ok_or_else(|| constant.type_error("a level")),
    }
}

/// For each column of zeros and ones, a cell that is NaN if it has a one. Every row adds to the cell, so no site tells
/// how many ones it has.
pub(super) fn nan_if_any(graph: &mut Graph, flags: &Tensor) -> Result<Tensor> {
    let is_clear = graph.map(Unary::Not, flags)?.with_names(None);
    let one_or_nan = graph.zip(Binary::Divide, vec![is_clear.clone(), is_clear])?;
    graph.reduce(Reduction::Sum, Over::Rows, &[one_or_nan])
}

/// No site need be asked which values a boolean has, so a rare one can still be withheld.
pub(super) fn state_boolean_levels(frame: &mut Frame) -> Result<()> {
    for col in 0..frame.shape().cols {
        if frame.columns[col].kind == ColumnType::Boolean {
            frame.columns.set_levels(col, Some(Levels::new(["FALSE", "TRUE"])?))?;
        }
    }
    Ok(())
}
