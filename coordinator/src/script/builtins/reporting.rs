//! The built-ins that the library's reports stand on: column names, tables, warnings, each row's site, and Cox's
//! likelihood.

use fedra_common::op::{Axis, Op, Ties};
use fedra_common::text::double;
use fedra_common::{Error, ErrorKind, Matrix, Result, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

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
    let entries = names_of(&layout(call)?)?.into_iter().map(|name| Ok((None, Value::string(name)?)));
    Ok(List::value(entries.collect::<Result<_>>()?)?)
}

pub(super) fn site_indicator(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, pools_cohort) = (layout(call)?, call.get_or("poolCohort", false)?);
    call.cx.executor.dispatcher.audit_notes.note_site_indicator(&mut call.cx.graph, &x)?;
    Ok(Value::Matrix(call.cx.graph.site_indicator(&x, pools_cohort)?))
}

pub(super) fn cox_likelihood(call: &mut Invocation) -> ScriptResult<Value> {
    let ties = match call.get_or("ties", String::from("efron"))?.as_str() {
        "efron" => Ties::Efron,
        "breslow" => Ties::Breslow,
        "hypergeometric" => Ties::Hypergeometric,
        other => bail!("`ties` is \"efron\", \"breslow\" or \"hypergeometric\", not {other:?}"),
    };
    let [strata, time, event, score, x]: [Tensor; 5] =
        [call.get("strata")?, call.get("time")?, call.get("event")?, call.get("score")?, call.get("X")?];
    let are_columns = [&strata, &time, &event, &score].iter().all(|column| column.shape().cols == 1);
    ensure!(are_columns, "`score`, `time`, `event` and `strata` must be columns");
    let graph = &mut call.cx.graph;
    let rows = graph.bind(Axis::Cols, &[strata, time, event, score, x])?;
    let rows = graph.grouped_by_site(&rows)?;
    Ok(Value::Matrix(graph.apply(Op::PartialLikelihood(ties), &[rows])?))
}

pub(super) fn warning(call: &mut Invocation) -> ScriptResult<()> {
    let message: Text = call.get("message")?;
    call.cx.log.warn(call.cx.graph.reported_span(), &message);
    Ok(())
}

pub(super) fn tabulate(call: &mut Invocation) -> ScriptResult<Value> {
    let x: Tensor = call.get("x")?;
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
    let mut add_column = |heading: &str, texts: Vec<String>, is_label: bool| {
        // A name comes from a site's file, and must not steer the terminal.
        let texts: Vec<String> =
            [heading.into()].into_iter().chain(texts).map(|it| it.replace(char::is_control, " ")).collect();
        let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0);
        Text::check_length((lines[0].len() + width).saturating_mul(lines.len()))?;
        for (line, text) in lines.iter_mut().zip(texts) {
            let (gap, padding) = (if line.is_empty() { "" } else { "  " }, " ".repeat(width - text.chars().count()));
            line.extend(if is_label { [gap, &text, &padding] } else { [gap, &padding, &text] });
        }
        Ok::<_, Error>(())
    };
    if !labels.is_empty() {
        add_column("", labels.to_vec(), true)?;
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
        add_column(heading, column().enumerate().map(show).collect(), false)?;
    }
    Ok(lines.join("\n"))
}
