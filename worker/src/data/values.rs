//! The distinct values of a frame's column, and how many people hold each.

use fedra_common::Result;
use fedra_common::data::frame::{ColumnType, Frame, date, spelling};
use fedra_common::memory::Buffer;

use crate::data::people::People;

/// Stands for the person of a row that names no one.
const NO_ONE: usize = usize::MAX;

#[derive(Clone, Copy)]
pub struct ColumnView<'a> {
    pub frame: &'a Frame,
    pub col: usize,
}

/// Tells the values of a column apart: whether it is the text that does so, and the bits of its code or of the number.
pub type ValueKey = (bool, u64);

/// One distinct value of a column.
#[derive(Clone, Copy)]
pub struct ValueCount {
    /// A row that holds it.
    pub row: usize,
    pub rows: usize,
    pub people: usize,
}

impl<'a> ColumnView<'a> {
    pub fn name(self) -> &'a str {
        &self.frame.columns[self.col].name
    }

    pub fn kind(self) -> ColumnType {
        self.frame.columns[self.col].kind
    }

    pub fn rows(self) -> usize {
        self.frame.numbers.shape().rows
    }

    pub fn number(self, row: usize) -> f64 {
        self.frame.numbers.get(row, self.col)
    }

    pub fn is_missing(self, row: usize) -> bool {
        self.number(row).is_nan() && self.frame.texts.get(row, self.col) == 0.0
    }

    /// A cell that is not missing, as a steward would write it in `categories`.
    pub fn label(self, row: usize) -> String {
        match self.frame.text(row, self.col) {
            Some(text) if self.is_told_by_text(row) => text.into(),
            _ if self.kind() == ColumnType::Date => date::format(self.number(row)),
            _ => spelling(self.number(row)),
        }
    }

    /// The [label](Self::label) of the cells that a steward's category stands for.
    pub fn label_of(self, category: &str) -> String {
        match self.kind().parse(category).filter(|_| !self.kind().keeps_spelling()) {
            Some(days) if self.kind() == ColumnType::Date => date::format(days),
            Some(number) => spelling(number),
            None => category.into(),
        }
    }

    /// Counts each value that is not missing. With no `people`, each row is a person.
    pub fn value_counts(self, people: Option<&People>) -> Result<Buffer<ValueCount>> {
        let person = |row| people.map_or(row, |people| people.index_at(row).unwrap_or(NO_ONE));
        let cell = |row| (self.key(row), person(row), row);
        let mut cells = Buffer::collect_all((0..self.rows()).filter(|&row| !self.is_missing(row)).map(cell))?;
        cells.sort_unstable();
        Buffer::collect_all(cells.chunk_by(|a, b| a.0 == b.0).map(|cells| ValueCount {
            row: cells[0].2,
            rows: cells.len(),
            people: cells.chunk_by(|a, b| a.1 == b.1).filter(|cells| cells[0].1 != NO_ONE).count(),
        }))
    }

    pub fn key(self, row: usize) -> ValueKey {
        let is_text = self.is_told_by_text(row);
        (is_text, if is_text { self.frame.texts.get(row, self.col) } else { self.number(row) + 0.0 }.to_bits())
    }

    /// Whether it is the cell's text that tells it from others, and not its number.
    fn is_told_by_text(self, row: usize) -> bool {
        self.frame.texts.get(row, self.col) != 0.0 && (self.kind().keeps_spelling() || self.number(row).is_nan())
    }
}

/// Whether these are the names that columns get where a file has none: `C1`, `C2` and so on.
pub fn is_positional(names: &[impl AsRef<str>]) -> bool {
    names.iter().zip(1_usize..).all(|(name, position)| name.as_ref() == format!("C{position}"))
}
