//! The built-ins that the library's reports stand on: column names, tables, warnings, and each row's site.

use fedra_common::text::double;
use fedra_common::{Error, ErrorKind, Matrix, Result, ensure};
use fedra_planner::graph::{Graph, Names, Tensor};

use super::{Invocation, categories};
use crate::exec::frame::columns;
use crate::script::value::{List, PendingText, Text, Value};
use crate::script_error::ScriptResult;

/// The most cells in a printed table, which is far more than anyone reads.
const MAX_TABLE_CELLS: usize = 1 << 20;

/// A matrix's column names. A column with no name goes by its position, as `x3`.
pub fn names_of(x: &Tensor) -> Result<Vec<String>> {
    ensure!(x.shape().cols <= MAX_TABLE_CELLS, "at most {MAX_TABLE_CELLS} columns can be named");
    columns::distinct(x.names(), x.shape().cols, |col| format!("x{}", col + 1))
}

/// The argument `x`, of which only the names and the sites matter. A frame may then hold text.
fn layout(call: &mut Invocation) -> ScriptResult<Tensor> {
    match call.get("x")? {
        Value::Frame(frame) => Ok(frame.layers[0].clone().with_names(frame.columns.names()?)),
        other => call.convert("x", other),
    }
}

pub(super) fn name_list(call: &mut Invocation) -> ScriptResult<Value> {
    Ok(List::of_texts(&names_of(&layout(call)?)?)?)
}

pub(super) fn site_indicator(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, pools_cohort) = (layout(call)?, call.get_or("poolCohort", false)?);
    call.cx.executor.dispatcher.audit_notes.note_site_indicator(&mut call.cx.graph, &x)?;
    Ok(Value::Matrix(call.cx.graph.site_indicator(&x, pools_cohort)?))
}

pub(super) fn warning(call: &mut Invocation) -> ScriptResult<()> {
    let message: Text = call.get("message")?;
    call.cx.log.warn(call.cx.graph.reported_span(), &message);
    Ok(())
}

pub(super) fn as_table(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, rows): (Tensor, Vec<String>) = (call.get("x")?, call.get("rowNames")?);
    let heading = call.get_or("heading", String::from(categories::HEADING))?;
    ensure!(rows.len() == x.shape().rows, "{} names do not fit {} rows", rows.len(), x.shape().rows);
    let columns = Names::new(names_of(&x)?.iter())?;
    Ok(Value::Matrix(x.into_table(&heading, Names::new(rows.iter())?, columns)))
}

pub(super) fn tabulate(call: &mut Invocation) -> ScriptResult<Value> {
    let x: Tensor = match call.get("x")? {
        rows @ Value::List(_) => return Ok(Value::string(render_texts(&call.convert::<Vec<_>>("x", rows)?)?)?),
        cells => call.convert("x", cells)?,
    };
    let own_labels = if x.is_table() { categories::labels(x.row_names(), x.shape().rows) } else { Vec::new() };
    let labels: Vec<String> = call.get_or("rowNames", own_labels)?;
    let (missing, shape): (String, _) = (call.get_or("missing", "NaN".into())?, x.shape());
    ensure!(labels.is_empty() || labels.len() == shape.rows, "{} names do not fit {} rows", labels.len(), shape.rows);
    if shape.cells().max(shape.rows) > MAX_TABLE_CELLS {
        let message = format!("a {shape} table is too large: it may have at most {MAX_TABLE_CELLS} cells or rows");
        return Err(Error::new(ErrorKind::TooLarge, message).into());
    }
    let (headings, (cells, _)) = (names_of(&x)?, call.cx.graph.local(&x)?);
    let mut nodes = vec![cells];
    if let Some(marks) = call.optional::<Tensor>("where")? {
        ensure!(marks.shape() == shape, "`where` must be {shape} like the table, not {}", marks.shape());
        nodes.push(call.cx.graph.local(&marks)?.0);
    }
    let text = PendingText::deferred(nodes, move |cells| {
        let is_marked = |row, col| cells.get(1).is_none_or(|marks| marks.get(row, col) != 0.0);
        render_table(&cells[0], &headings, &labels, |row, col| if is_marked(row, col) { &missing } else { "NaN" })
    });
    Ok(text.into_value(&call.cx.graph)?)
}

/// The text of a table of categories.
pub(super) fn show_table(graph: &mut Graph, table: &Tensor) -> Result<PendingText> {
    let shape = table.shape();
    ensure!(
        shape.cells().max(shape.rows) <= MAX_TABLE_CELLS,
        "at most {MAX_TABLE_CELLS} cells of a table can be shown"
    );
    let (labels, headings) =
        (categories::labels(table.row_names(), shape.rows), categories::labels(table.names(), shape.cols));
    let render = move |cells: &[Matrix]| Ok(render_table(&cells[0], &headings, &labels, |_, _| "NaN")? + "\n");
    Ok(PendingText::deferred(vec![graph.local(table)?.0], render))
}

/// Lays out a table. Labels stand to the left, and numbers to the right. `missing` gives the text for a NaN by its row
/// and column. There is no final line break.
fn render_table<'a>(
    cells: &Matrix,
    headings: &[String],
    labels: &[String],
    missing: impl Fn(usize, usize) -> &'a str,
) -> Result<String> {
    let mut lines = vec![String::new(); cells.shape().rows + 1];
    if !labels.is_empty() {
        add_column(&mut lines, [String::new()].into_iter().chain(labels.to_vec()), true)?;
    }
    for (col, heading) in headings.iter().enumerate() {
        let column = || (0..cells.shape().rows).map(|row| cells.get(row, col));
        let is_whole = column().all(|cell| !cell.is_finite() || cell.fract() == 0.0);
        let longest_mark = (0..cells.shape().rows)
            .filter(|&row| cells.get(row, col).is_nan())
            .map(|row| missing(row, col).len())
            .max();
        Text::check_length(longest_mark.unwrap_or(0).saturating_mul(cells.shape().rows))?;
        let show = |(row, cell): (usize, f64)| match cell.abs() {
            _ if cell.is_nan() => missing(row, col).into(),
            f64::INFINITY => double(cell),
            ..1e15 if is_whole => format!("{cell:.0}"),
            0.0 | 1e-3..1e9 => format!("{cell:.4}"),
            _ => format!("{cell:.2e}"),
        };
        add_column(&mut lines, [heading.clone()].into_iter().chain(column().enumerate().map(show)), false)?;
    }
    Ok(lines.join("\n"))
}

/// Lays out rows of texts, whose first column has the labels.
fn render_texts(rows: &[Vec<String>]) -> Result<String> {
    let (mut lines, cols) = (vec![String::new(); rows.len()], rows.first().map_or(0, Vec::len));
    ensure!(rows.iter().all(|row| row.len() == cols), "the rows of a table must have one length");
    for col in 0..cols {
        add_column(&mut lines, rows.iter().map(|row| row[col].clone()), col == 0)?;
    }
    Ok(Vec::from_iter(lines.iter().map(|line| line.trim_end())).join("\n"))
}

fn add_column(lines: &mut [String], texts: impl Iterator<Item = String>, is_label: bool) -> Result<()> {
    // A name comes from a site's file, and must not steer the terminal.
    let texts: Vec<String> = texts.map(|text| text.replace(char::is_control, " ")).collect();
    let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0);
    Text::check_length((lines[0].len() + width).saturating_mul(lines.len()))?;
    for (line, text) in lines.iter_mut().zip(texts) {
        let (gap, padding) = (if line.is_empty() { "" } else { "  " }, " ".repeat(width - text.chars().count()));
        line.extend(if is_label { [gap, &text, &padding] } else { [gap, &padding, &text] });
    }
    Ok(())
}
