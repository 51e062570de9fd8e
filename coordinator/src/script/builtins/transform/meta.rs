//! What an encoding has learned, as the frame that a script can print, write and read again.
//!
//! Each column has lines of two parts: `category·code` or `lowest·highest`, as in SystemDS, and `value·missing`.

use fedra_common::data::frame::{Cell, ColumnType};
use fedra_common::data::matrix::MAX_DIMENSION;
use fedra_common::memory::Buffer;
use fedra_common::{Error, Result, ensure};

use crate::exec::frame::{Columns, FetchedFrame, Frame};
use crate::script::Context;

const MARK: char = '·';
const MISSING: &str = "missing";

pub struct Meta {
    pub columns: Columns,
    /// The lines of each column.
    pub lines: Vec<Vec<String>>,
}

pub fn line(first: &str, second: impl std::fmt::Display) -> String {
    format!("{first}{MARK}{second}")
}

pub fn fill_line(value: &str) -> String {
    line(value, MISSING)
}

impl Meta {
    pub fn of(frame: &FetchedFrame<'_>) -> Self {
        let lines = |col| (0..frame.shape().rows).filter_map(|row| Some(frame.text(row, col)?.into())).collect();
        Self { columns: frame.columns.clone(), lines: (0..frame.columns.len()).map(lines).collect() }
    }

    pub fn to_frame(&self, cx: &mut Context) -> Result<Frame> {
        let (rows, cols) = (self.lines.iter().map(Vec::len).fold(1, usize::max), self.lines.len());
        let mut cells = Buffer::filled(rows * cols, Cell::MISSING)?;
        for (col, lines) in self.lines.iter().enumerate() {
            for (row, line) in lines.iter().enumerate() {
                cells[row * cols + col] = cx.strings.encode(line)?;
            }
        }
        let columns = self.columns.retyped(|_, _| Ok(ColumnType::String))?;
        Frame::of_cells(&mut cx.graph, columns, rows, &cells)
    }

    /// What stands in for a missing cell.
    pub fn fill(&self, col: usize) -> Result<&str> {
        let mut parts = self.lines[col].iter().rev().filter_map(|line| line.rsplit_once(MARK));
        let fill = parts.find(|&(_, second)| second == MISSING);
        fill.map(|(value, _)| value).ok_or_else(|| mismatch(col, "has no value for `impute`"))
    }

    /// A column's categories, each with its code.
    pub fn categories(&self, col: usize) -> Result<Vec<(&str, f64)>> {
        self.parsed(col, "category·code", |category, code| {
            let code = code.parse().ok().filter(|code| (1..=MAX_DIMENSION).contains(code))?;
            Some((category, code as f64)).filter(|_| !category.is_empty())
        })
    }

    pub fn category_names(&self) -> Result<Vec<Vec<String>>> {
        let names = |col| Ok(self.categories(col)?.into_iter().map(|(name, _)| name.into()).collect());
        (0..self.lines.len()).map(names).collect()
    }

    /// Fails if a column has no categories, since every cell would come out as missing.
    pub fn ensure_categories(&self, col: usize) -> Result<()> {
        if self.categories(col)?.is_empty() { Err(mismatch(col, "lists no categories")) } else { Ok(()) }
    }

    /// The lowest value of the first bin, then the highest of each.
    pub fn edges(&self, col: usize, count: usize) -> Result<Vec<f64>> {
        let bins: Vec<[f64; 2]> =
            self.parsed(col, "lowest·highest", |lowest, highest| Some([lowest.parse().ok()?, highest.parse().ok()?]))?;
        if bins.len() != count {
            return Err(mismatch(col, &format!("has {} bins, not {count}", bins.len())));
        }
        let edges: Vec<f64> = [bins[0][0]].into_iter().chain(bins.iter().map(|&[_, highest]| highest)).collect();
        ensure!(edges.is_sorted(), "the bins in column {} of `meta` are not in rising order", col + 1);
        Ok(edges)
    }

    fn parsed<'a, T>(&'a self, col: usize, form: &str, parse: impl Fn(&'a str, &str) -> Option<T>) -> Result<Vec<T>> {
        let entries = self.lines[col].iter().filter_map(|line| match line.rsplit_once(MARK) {
            Some((_, MISSING)) => None,
            parts => Some(
                parts
                    .and_then(|(first, second)| parse(first, second))
                    .ok_or_else(|| mismatch(col, &format!("has {line:?} in place of `{form}`"))),
            ),
        });
        entries.collect()
    }
}

fn mismatch(col: usize, problem: &str) -> Error {
    Error::invalid(format!("column {} of `meta` {problem}", col + 1))
        .with_help("use the `meta` that `transformencode` gave for the same `spec`")
}
