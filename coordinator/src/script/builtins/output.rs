//! `print`, `toString`, `stop` and `assert`.

use std::fmt::Write;

use fedra_common::op::Axis;
use fedra_common::text::double;
use fedra_common::{Error, Matrix, Result, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::reporting::show_table;
use super::{Invocation, format};
use crate::exec::frame::Frame;
use crate::script::value::{Numeric, PendingText, Text, Value};
use crate::script_error::ScriptResult;

/// A double has no more decimals than this.
const MAX_DECIMALS: usize = 1074;

/// The most entries that are shown. Lists can share their entries, and so stand for far more than they hold.
const MAX_SHOWN_ENTRIES: usize = 100_000;

#[derive(Clone)]
struct Layout {
    limit: Shape,
    decimals: usize,
    separator: Text,
    line_end: Text,
    sparse: bool,
    /// Whether a table is shown with the names of its categories.
    is_labelled: bool,
}

impl Layout {
    fn usual() -> Result<Self> {
        let (separator, line_end) = (Text::new(" ".into())?, Text::new("\n".into())?);
        Ok(Self { limit: Shape::new(100, 100), decimals: 3, separator, line_end, sparse: false, is_labelled: true })
    }
}

pub(super) fn print(call: &mut Invocation) -> ScriptResult<()> {
    let text = message(call)?.shared()?;
    call.cx.queue_effect(text.needs(), Box::new(move |cells| text.render(cells).map(Some)))
}

/// `sprintf`
pub(super) fn formatted(call: &mut Invocation) -> ScriptResult<Value> {
    let (pattern, arguments): (Text, Vec<Value>) = (call.get("format")?, call.all()?);
    Ok(format::apply(call.cx, &pattern, &arguments)?.into_value(&call.cx.graph)?)
}

pub(super) fn stop(call: &mut Invocation) -> ScriptResult<()> {
    let message = message(call)?.into_value(&call.cx.graph)?;
    Err(Error::invalid(call.cx.get::<String>(message)?).into())
}

/// `assert`. A pending condition waits in the queue of effects, so it costs no round trip of its own.
pub(super) fn assert(call: &mut Invocation) -> ScriptResult<()> {
    let message = call.get_or("message", Text::new("the assertion does not hold".into())?)?;
    let check = move |holds: bool| if holds { Ok(()) } else { Err(Error::invalid(&*message)) };
    match call.get("condition")? {
        Value::PendingNumber(cell, Numeric::Boolean) => {
            let (node, _) = call.cx.graph.local(&cell)?;
            call.cx.queue_effect(vec![node], Box::new(move |cells| check(cells[0].get(0, 0) == 1.0).map(|()| None)))
        }
        condition => Ok(check(call.convert("condition", condition)?)?),
    }
}

pub(super) fn stringify(call: &mut Invocation) -> ScriptResult<Value> {
    let default = Layout::usual()?;
    let layout = Layout {
        is_labelled: !["decimal", "sep", "linesep", "sparse"].into_iter().any(|option| call.has(option)),
        limit: Shape::new(call.get_or("rows", default.limit.rows)?, call.get_or("cols", default.limit.cols)?),
        decimals: call.get_or("decimal", default.decimals)?,
        separator: call.get_or("sep", default.separator)?,
        line_end: call.get_or("linesep", default.line_end)?,
        sparse: call.get_or("sparse", default.sparse)?,
    };
    ensure!(layout.decimals <= MAX_DECIMALS, "`decimal` may be at most {MAX_DECIMALS}");
    let target = call.get("target")?;
    Ok(show(call, target, &layout, &mut 0)?.into_value(&call.cx.graph)?)
}

/// The text for `print` or `stop`, whose arguments are one value, or a format and its values.
fn message(call: &mut Invocation) -> ScriptResult<PendingText> {
    let mut arguments: Vec<Value> = call.all()?;
    let first = arguments.remove(0);
    if arguments.is_empty() {
        return show(call, first, &Layout::usual()?, &mut 0);
    }
    let pattern: Text = call.convert("the format", first)?;
    format::apply(call.cx, &pattern, &arguments)
}

fn show(call: &mut Invocation, value: Value, layout: &Layout, entries_shown: &mut usize) -> ScriptResult<PendingText> {
    match value {
        Value::Matrix(matrix) => Ok(show_matrix(call, &matrix, layout.clone())?),
        Value::Frame(frame) => show_frame(call, &frame, layout),
        Value::List(list) => {
            *entries_shown += list.len();
            ensure!(
                *entries_shown <= MAX_SHOWN_ENTRIES,
                "a list of more than {MAX_SHOWN_ENTRIES} entries cannot be shown"
            );
            let mut text = PendingText::ready("[")?;
            for (position, (name, entry)) in list.entries().enumerate() {
                let (comma, name) =
                    (if position > 0 { ", " } else { "" }, name.as_ref().map(|name| format!("{name}=")));
                text.append(PendingText::ready(format!("{comma}{}", name.unwrap_or_default()))?);
                text.append(show(call, entry.clone(), layout, entries_shown)?);
            }
            text.append(PendingText::ready("]")?);
            Ok(text)
        }
        Value::Groups(groups) => Ok(PendingText::ready(format!("<{} groups>", groups.count()))?),
        scalar => scalar.into_text(call.cx),
    }
}

/// The text of a frame. A missing string is shown as `null`.
fn show_frame(call: &mut Invocation, frame: &Frame, layout: &Layout) -> ScriptResult<PendingText> {
    let (Shape { rows, cols }, limit) = (frame.shape(), layout.limit);
    let (separator, line_end) = (&*layout.separator, &*layout.line_end);
    let top = 0..shown_along(&frame.layers[0], Axis::Rows, limit);
    let top = frame.slice(&mut call.cx.graph, Axis::Rows, top)?;
    let shown = top.slice(&mut call.cx.graph, Axis::Cols, 0..cols.min(limit.cols))?;
    let shown = call.cx.fetch(&shown)?;
    let (names, kinds): (Vec<_>, Vec<_>) =
        shown.columns.iter().map(|column| (column.name.clone(), column.kind.to_string())).unzip();
    let mut text = format!("# FRAME: nrow = {rows}, ncol = {cols}{line_end}");
    Text::check_length(separator.len().saturating_mul(2 * names.len()))?;
    for heading in [names, kinds] {
        text += &format!("#{separator}{}{line_end}", heading.join(separator));
    }
    for row in 0..shown.shape().rows {
        for col in 0..shown.shape().cols {
            let cell = match Value::of_frame_cell(&shown, row, col)? {
                Value::Double(number) => fixed(number, layout.decimals),
                _ if shown.cell(row, col).is_missing() => "null".into(),
                scalar => scalar.printed().unwrap_or_default(),
            };
            text.extend([if col > 0 { separator } else { "" }, &cell]);
            Text::check_length(text.len())?;
        }
        text += line_end;
        Text::check_length(text.len())?;
    }
    Ok(PendingText::ready(text)?)
}

/// The text of a matrix. Only the cells that are shown come to the coordinator.
fn show_matrix(call: &mut Invocation, matrix: &Tensor, layout: Layout) -> Result<PendingText> {
    let graph = &mut call.cx.graph;
    let top = graph.slice(matrix, Axis::Rows, 0..shown_along(matrix, Axis::Rows, layout.limit))?;
    let shown = graph.slice(&top, Axis::Cols, 0..shown_along(matrix, Axis::Cols, layout.limit))?;
    if layout.is_labelled && matrix.is_table() {
        return show_table(graph, &shown);
    }
    Ok(PendingText::deferred(vec![graph.local(&shown)?.0], move |cells| layout.render(&cells[0])))
}

/// How many rows or columns are shown. A cohort's rows are not cut, so that it refuses to show them and not to slice them.
fn shown_along(value: &Tensor, axis: Axis, limit: Shape) -> usize {
    let all = axis.length(value.shape());
    if value.is_masked() { all } else { all.min(axis.length(limit)) }
}

impl Layout {
    fn render(&self, matrix: &Matrix) -> Result<String> {
        let (Shape { rows, cols }, separator, line_end) = (matrix.shape(), &*self.separator, &*self.line_end);
        let mut text = String::new();
        for row in 0..if self.sparse && cols == 0 { 0 } else { rows } {
            if self.sparse {
                matrix.try_for_non_zeros(row, |col, cell| {
                    text += &format!(
                        "{}{separator}{}{separator}{}{line_end}",
                        row + 1,
                        col + 1,
                        fixed(cell, self.decimals)
                    );
                    Text::check_length(text.len())
                })?;
                continue;
            }
            for col in 0..cols {
                text.extend([if col > 0 { separator } else { "" }, &fixed(matrix.get(row, col), self.decimals)]);
                Text::check_length(text.len())?;
            }
            text += line_end;
            Text::check_length(text.len())?;
        }
        Ok(text)
    }
}

/// Formats a cell with exactly this many decimals, but no digits beyond those that identify the double.
fn fixed(cell: f64, decimals: usize) -> String {
    if !cell.is_finite() {
        return double(cell);
    }
    let mut shortest = (cell + 0.0).to_string();
    let has = shortest.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if has >= decimals {
        return if has == 0 { shortest } else { format!("{cell:.decimals$}") };
    }
    write!(shortest, "{}{}", if has == 0 { "." } else { "" }, "0".repeat(decimals - has))
        .expect("a string takes any text");
    shortest
}
