//! The one way in which a format with typed values makes a table. The format declares its columns and then gives its
//! rows. The reader's typing pass comes afterwards.

mod band;
mod batched;
mod rules;
mod single;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fedra_common::data::frame::{Column, ColumnType, Dictionary, Frame, date};
use fedra_common::memory::Buffer;
use fedra_common::{Dense, Error, Matrix, Result, Shape, ensure};

pub use self::band::Band;
pub use self::batched::BatchBuilder;
pub use self::rules::is_exact;
use self::rules::{Rules, number_in};
pub use self::single::{POWERS_OF_TEN, shortest};
use crate::Contents;
use crate::columns::{check_width, to_matrix};
use crate::settings::{DataType, Settings};
use crate::typing::no_texts;

/// A cell as a file holds it. NaN and an empty text are missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Missing,
    Number(f64),
    Single(f32),
    Integer(i64),
    Boolean(bool),
    /// Days since 1970, from `date::days_in`.
    Date(f64),
    /// Days, from `date::days_in`.
    Duration(f64),
    Text(&'a str),
    /// A code and its value label.
    Labelled(f64, &'a str),
}

/// Takes a table from a format.
pub trait RowSink {
    /// Declares the picked columns, once and before any row. Each has the type that the file states for it, or
    /// `String` if its cells have types of their own.
    fn columns(&mut self, columns: Vec<Column>) -> Result<()>;

    /// Adds a row, which has one value for each column.
    fn row(&mut self, cells: &[Value]) -> Result<()>;
}

/// Builds a table within the memory budget.
pub struct FrameBuilder<'a> {
    settings: &'a Settings,
    /// The names of all the file's columns, if the format has given them.
    file_names: Option<Vec<String>>,
    /// The columns with their types so far. One whose cells have their own types starts as `Unknown`.
    columns: Vec<Column>,
    rules: Vec<Rules>,
    rows: usize,
    numbers: Buffer<f64>,
    /// The text codes of the first cells. It grows only when a text is stored, so a table of numbers has none.
    codes: Buffer<f64>,
    dictionary: Dictionary,
}

impl<'a> FrameBuilder<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            file_names: None,
            columns: Vec::new(),
            rules: Vec::new(),
            rows: 0,
            numbers: Buffer::new(),
            codes: Buffer::new(),
            dictionary: Dictionary::default(),
        }
    }

    /// Gives the names of all the file's columns, picked or not, to which the options `cols` and `schema` refer.
    pub fn picking_from(self, names: Vec<String>) -> Self {
        Self { file_names: Some(names), ..self }
    }

    /// The table. It is a frame if one is asked for, and in a named data set, whose columns are still to be typed.
    pub fn finish(self) -> Result<Contents> {
        self.confirm_size(self.rows)?;
        self.into_contents()
    }

    /// Fails unless the settings allow the table these many rows.
    fn confirm_size(&self, rows: usize) -> Result<()> {
        let file_width = self.file_names.as_ref().map(Vec::len).or(self.settings.cols);
        self.settings.confirm_size(Shape::new(rows, file_width.unwrap_or(self.columns.len()))).map(drop)
    }

    /// As [`Self::finish`], for rows that may be only a part of the table.
    pub fn into_contents(mut self) -> Result<Contents> {
        let shape = Shape::new(self.rows, self.columns.len()).checked()?;
        let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
        let texts = if self.codes.is_empty() {
            no_texts(shape)?
        } else {
            pad(&mut self.codes, shape.cells())?;
            matrix(self.codes)?
        };
        let (numbers, dictionary) = (matrix(self.numbers)?, Arc::new(self.dictionary));
        let frame = Frame { columns: self.columns, numbers, texts, dictionary };
        if self.settings.is_data_set || self.settings.data_type == Some(DataType::Frame) {
            Ok(Contents::Frame(frame))
        } else {
            to_matrix(frame)
        }
    }

    /// Stores a value in the cell at `place`, which is its position in row-major order and holds NaN.
    fn store(&mut self, place: usize, col: usize, value: Value) -> Result<()> {
        let in_column = |error: Error| error.within(format_args!("column {:?}", self.columns[col].name));
        self.rules[col].ensure_one_number(value).map_err(in_column)?;
        let (number, kind) = match self.rules[col].apply(value) {
            Value::Missing => return Ok(()),
            Value::Number(number) => (number, ColumnType::Fp64),
            Value::Single(single) => (single.into(), ColumnType::Fp64),
            Value::Integer(integer) => return self.store_long_integer(place, col, integer.into()),
            Value::Boolean(truth) => (truth.into(), ColumnType::Boolean),
            Value::Date(days) => (days, ColumnType::Date),
            Value::Duration(days) => (days, ColumnType::Duration),
            Value::Text(text) => return self.store_word(place, col, text, ColumnType::Text),
            Value::Labelled(_, label) => return self.store_word(place, col, label, ColumnType::Category),
        };
        let held = self.columns[col].kind;
        if held == ColumnType::Unknown {
            self.columns[col].kind = kind;
        } else if held.noun() != kind.noun() {
            self.allow_text(col, ColumnType::String)?;
            return self.store_among_texts(place, number, kind);
        }
        self.numbers[place] = number;
        Ok(())
    }

    /// Stores an integer that a double cannot hold as its digits, so that it can still identify a person.
    fn store_long_integer(&mut self, place: usize, col: usize, integer: i128) -> Result<()> {
        if self.settings.data_type != Some(DataType::Frame) {
            let name = &self.columns[col].name;
            return Err(Error::invalid(format!("column {name:?}: an integer is too large to be held exactly"))
                .with_help("leave the column out, or read a frame, which keeps such integers as text"));
        }
        self.store_word(place, col, &integer.to_string(), ColumnType::Text)
    }

    /// Stores a text. A column that held none so far becomes of the type `kind`.
    fn store_word(&mut self, place: usize, col: usize, text: &str, kind: ColumnType) -> Result<()> {
        self.allow_text(col, kind)?;
        self.store_text(place, text)
    }

    /// Makes a column one that holds text: of the type `kind`, or `String` if the file states no type for it.
    fn allow_text(&mut self, col: usize, kind: ColumnType) -> Result<()> {
        let held = self.columns[col].kind;
        if held.holds_text() {
            return Ok(());
        }
        self.columns[col].kind = if self.rules[col].is_untyped { ColumnType::String } else { kind };
        for place in (col..self.numbers.len()).step_by(self.columns.len()) {
            self.store_among_texts(place, self.numbers[place], held)?;
        }
        Ok(())
    }

    /// Stores a value of the type `kind` in a column that holds text. There a date or a boolean is known by its text.
    fn store_among_texts(&mut self, place: usize, number: f64, kind: ColumnType) -> Result<()> {
        match kind {
            ColumnType::Date if !number.is_nan() => self.store_text(place, &date::format(number)),
            ColumnType::Boolean if !number.is_nan() => {
                self.store_text(place, if number == 0.0 { "FALSE" } else { "TRUE" })
            }
            _ => {
                self.numbers[place] = number;
                Ok(())
            }
        }
    }

    fn store_text(&mut self, place: usize, text: &str) -> Result<()> {
        pad(&mut self.codes, self.numbers.len())?;
        self.codes[place] = self.dictionary.insert(text)?;
        self.numbers[place] = number_in(text);
        Ok(())
    }
}

impl RowSink for FrameBuilder<'_> {
    fn columns(&mut self, mut columns: Vec<Column>) -> Result<()> {
        ensure!(self.columns.is_empty() && self.rows == 0, "the table declares its columns twice");
        check_width(columns.len())?;
        self.rules = Rules::of_each(&columns, self.file_names.as_deref(), self.settings);
        for (column, rules) in columns.iter_mut().zip(&self.rules) {
            column.kind = rules.first_type(column.kind);
        }
        self.columns = columns;
        Ok(())
    }

    fn row(&mut self, cells: &[Value]) -> Result<()> {
        ensure!(cells.len() == self.columns.len(), "a row does not have one value for each column");
        let start = self.numbers.len();
        cells.iter().try_for_each(|_| self.numbers.push(f64::NAN))?;
        self.rows += 1;
        cells.iter().enumerate().try_for_each(|(col, &value)| self.store(start + col, col, value))
    }
}

/// Lengthens a buffer to `len` with zeros.
fn pad(cells: &mut Buffer<f64>, len: usize) -> Result<()> {
    cells.reserve(len - cells.len())?;
    (cells.len()..len).try_for_each(|_| cells.push(0.0))
}
