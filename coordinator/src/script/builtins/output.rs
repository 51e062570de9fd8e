//! `print`, `toString`, `stop` and `assert`.

use std::fmt::Write;

use fedra_common::op::Axis;
use fedra_common::text::double;
use fedra_common::{Error, Matrix, Result, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::{Invocation, format};
use crate::script::frame::Frame;
use crate::script::value::{Numeric, PendingText, Text, Value};
use crate::script_error::ScriptResult;

/// A double has no more decimals than this.
const MAX_DECIMALS: usize = 1074;

/// Lists can share their entries, and so stand for far more than they hold.
const MAX_SHOWN_ENTRIES: usize = 100_000;

#[derive(Clone)]
struct Layout {
    limit: Shape,
    decimals: usize,
    separator: Text,
    line_end: Text,
    sparse: bool,
}

impl Layout {
    fn usual() -> Result<Self> {
        let (separator, line_end) = (Text::new(" ".into())?, Text::new("\n".into())?);
        Ok(Self { limit: Shape::new(100, 100), decimals: 3, separator, line_end, sparse: false })
    }
}

impl Invocation<'_, '_> {
    pub(super) fn print(&mut self) -> ScriptResult<()> {
        let text = self.message()?.shared()?;
        self.engine.effect(text.needs(), Box::new(move |cells| text.render(cells).map(Some)))
    }

    pub(super) fn stop(&mut self) -> ScriptResult<()> {
        let message = self.message()?.into_value()?;
        Err(Error::invalid(self.engine.get::<String>(message)?).into())
    }

    /// An assertion about the sites' data waits in the queue, so it costs no round trip of its own.
    pub(super) fn assert(&mut self) -> ScriptResult<()> {
        let message = self.get_or("message", Text::new("the assertion does not hold".into())?)?;
        let check = move |holds: bool| if holds { Ok(()) } else { Err(Error::invalid(&*message)) };
        match self.get("condition")? {
            Value::PendingNumber(cell, Numeric::Boolean) => {
                let (node, _) = self.engine.graph.local(&cell)?;
                self.engine.effect(vec![node], Box::new(move |cells| check(cells[0].get(0, 0) == 1.0).map(|()| None)))
            }
            condition => Ok(check(self.convert("condition", condition)?)?),
        }
    }

    pub(super) fn stringify(&mut self) -> ScriptResult<Value> {
        let default = Layout::usual()?;
        let layout = Layout {
            limit: Shape::new(self.get_or("rows", default.limit.rows)?, self.get_or("cols", default.limit.cols)?),
            decimals: self.get_or("decimal", default.decimals)?,
            separator: self.get_or("sep", default.separator)?,
            line_end: self.get_or("linesep", default.line_end)?,
            sparse: self.get_or("sparse", default.sparse)?,
        };
        ensure!(layout.decimals <= MAX_DECIMALS, "`decimal` may be at most {MAX_DECIMALS}");
        let target = self.get("target")?;
        Ok(self.show(target, &layout, &mut 0)?.into_value()?)
    }

    /// One value, or a format and its arguments.
    fn message(&mut self) -> ScriptResult<PendingText> {
        let mut arguments: Vec<Value> = self.all()?;
        let first = arguments.remove(0);
        if arguments.is_empty() {
            return self.show(first, &Layout::usual()?, &mut 0);
        }
        let pattern: Text = self.convert("the format", first)?;
        format::apply(self.engine, &pattern, &arguments)
    }

    fn show(&mut self, value: Value, layout: &Layout, entries_shown: &mut usize) -> ScriptResult<PendingText> {
        match value {
            Value::Matrix(matrix) => Ok(self.show_matrix(&matrix, layout.clone())?),
            Value::Frame(frame) => self.show_frame(&frame, layout),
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
                    text.append(self.show(entry.clone(), layout, entries_shown)?);
                }
                text.append(PendingText::ready("]")?);
                Ok(text)
            }
            scalar => self.engine.text_of(scalar),
        }
    }

    /// A missing text is shown as `null`.
    fn show_frame(&mut self, frame: &Frame, layout: &Layout) -> ScriptResult<PendingText> {
        let (Shape { rows, cols }, limit) = (frame.shape(), layout.limit);
        let (separator, line_end) = (&*layout.separator, &*layout.line_end);
        let top = frame.slice(&mut self.engine.graph, Axis::Rows, 0..rows.min(limit.rows))?;
        let shown = top.slice(&mut self.engine.graph, Axis::Cols, 0..cols.min(limit.cols))?;
        let shown = self.engine.fetch(&shown)?;
        let (names, kinds): (Vec<_>, Vec<_>) =
            shown.columns.iter().map(|column| (column.name.clone(), column.kind.to_string())).unzip();
        let mut text = format!("# FRAME: nrow = {rows}, ncol = {cols}{line_end}");
        Text::check_length(separator.len().saturating_mul(2 * names.len()))?;
        for heading in [names, kinds] {
            text += &format!("#{separator}{}{line_end}", heading.join(separator));
        }
        for row in 0..shown.shape().rows {
            for col in 0..shown.shape().cols {
                let cell = match shown.scalar(row, col)? {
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

    /// Only the cells that are shown come to the coordinator.
    fn show_matrix(&mut self, matrix: &Tensor, layout: Layout) -> Result<PendingText> {
        let graph = &mut self.engine.graph;
        let mut cut = |part: Tensor, axis: Axis| {
            graph.slice(&part, axis, 0..axis.length(layout.limit).min(axis.length(part.shape())))
        };
        let shown = [Axis::Rows, Axis::Cols].into_iter().try_fold(matrix.clone(), &mut cut)?;
        Ok(PendingText::waiting(vec![graph.local(&shown)?.0], move |cells| layout.render(&cells[0])))
    }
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

/// With exactly this many decimals, but no digits beyond those that identify the double.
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
