//! Turning one block of CSV text into rows of cells.

use super::fields::{Field, Fields};
use super::number::{self, Notation};
use crate::blocks::{Block, at_line, count_line_breaks, split_line};
use crate::settings::Settings;
use fedra_common::data::frame::{ColumnType, Dictionary};
use fedra_common::{Error, Result, bail};
use fedra_disk::utf8;

/// What becomes of one column of the file.
#[derive(Clone, Copy)]
pub enum Target {
    /// It fills this column of a matrix.
    Matrix(usize),
    /// It fills this column of a frame.
    Frame(usize, ColumnType),
    Ignored,
    /// It has no name, and must stay empty.
    Margin,
}

/// The part of the result that one block fills. `texts` is empty for a matrix.
pub struct Cells<'a> {
    pub numbers: &'a mut [f64],
    pub texts: &'a mut [f64],
    pub dictionary: Dictionary,
}

pub struct RowParser<'a> {
    pub settings: &'a Settings,
    /// For each column of the file, the texts that mean missing there alone.
    pub codes: Vec<&'a [String]>,
    /// The numbers that mean missing in every column.
    pub missing_numbers: Vec<f64>,
    pub separator: u8,
    pub notation: Notation,
    /// Whether the top of the file leaves it open that a point marks thousands.
    pub point_is_unclear: bool,
    pub targets: Vec<Target>,
    /// The number of columns in the result.
    pub cols: usize,
}

impl RowParser<'_> {
    /// An upper bound on the rows in a text. Each takes a line, and a byte for every field.
    pub fn max_rows(&self, lines: usize, bytes: usize) -> usize {
        lines.min(bytes / self.targets.len().max(1))
    }

    /// Fills the first rows of `cells`, which has room for [`Self::max_rows`], and gives their number.
    pub fn parse(&self, block: &Block, cells: &mut Cells) -> Result<usize> {
        let codes = &self.settings.na_strings;
        // A number that means missing, such as -999, has to be compared as text.
        let numbers_are_plain =
            !codes.iter().any(|na_string| self.notation.parse(na_string.as_bytes()).is_some_and(|n| !n.is_nan()));
        let (max_rows, mut rows) = (self.max_rows(block.lines(), block.bytes()), 0);
        let mut fields = Fields::new(&block.text, self.separator);
        while !fields.rest.is_empty() {
            if self.targets.len() != 1 && fields.skip_empty_line(self.settings.infers_layout()) {
                continue;
            }
            let record = fields.rest;
            let parsed = if rows < max_rows {
                self.parse_record(&mut fields, cells, rows * self.cols, numbers_are_plain)
            } else {
                Err(ragged("fewer"))
            };
            parsed.map_err(|error| {
                let line = block.first_line + count_line_breaks(&block.text[..block.text.len() - record.len()]);
                let text = error.private.clone().map_or_else(|| split_line(record).0.to_vec(), String::into_bytes);
                at_line(error, line, &text)
            })?;
            rows += 1;
        }
        Ok(rows)
    }

    fn parse_record(
        &self,
        fields: &mut Fields,
        cells: &mut Cells,
        first: usize,
        numbers_are_plain: bool,
    ) -> Result<()> {
        let mut has_more = true;
        for (index, &target) in self.targets.iter().enumerate() {
            if !has_more {
                return Err(ragged("fewer"));
            }
            if let Target::Matrix(col) = target
                && numbers_are_plain
                && let Some(taken) = fields.short_integer()
            {
                (cells.numbers[first + col], has_more) = taken;
                continue;
            }
            if let Target::Matrix(col) = target
                && numbers_are_plain
                && !self.point_is_unclear
                && let Some(number) = fields.plain_number(self.notation)
            {
                cells.numbers[first + col] = number;
            } else {
                let field = fields.field()?;
                self.store(field, target, self.codes[index], cells, first).map_err(|error| {
                    error
                        .within(format_args!("column {}", index + 1))
                        .with_private(String::from_utf8_lossy(field.bytes))
                })?;
            }
            has_more = fields.advance();
        }
        if has_more {
            // Bad quoting in the very first record leaves no columns, and is the better thing to report.
            fields.field()?;
            return Err(ragged("more"));
        }
        Ok(())
    }

    #[inline]
    fn store(&self, field: Field, target: Target, codes: &[String], cells: &mut Cells, first: usize) -> Result<()> {
        let text = field.trimmed();
        let is_missing = || {
            self.settings.is_na_string(text)
                || codes.iter().any(|na_string| na_string.as_bytes() == text)
                || self.missing_numbers.iter().any(|&code| self.notation.parse(text) == Some(code))
        };
        match target {
            Target::Ignored => {}
            Target::Margin if text.is_empty() => {}
            Target::Margin => bail!("a column with no name holds data"),
            Target::Matrix(col) | Target::Frame(col, _) if is_missing() => cells.numbers[first + col] = f64::NAN,
            _ if self.point_is_unclear && number::may_mark_thousands(text) => return Err(number::unclear_notation()),
            Target::Frame(col, _) if text.is_empty() && self.settings.empty_is_zero => cells.numbers[first + col] = 0.0,
            Target::Matrix(col) => cells.numbers[first + col] = self.matrix_cell(text)?,
            Target::Frame(col, ColumnType::String) if !field.bytes.is_empty() => {
                cells.numbers[first + col] = self.notation.parse(text).unwrap_or(f64::NAN);
                cells.texts[first + col] = cells.dictionary.insert(&field.unescape(utf8(field.bytes)?))?;
            }
            Target::Frame(col, _) if text.is_empty() => cells.numbers[first + col] = f64::NAN,
            Target::Frame(col, kind) => {
                let number = self.number(text, kind == ColumnType::Boolean)?;
                let Some(number) = kind.fit(number) else { bail!("a number does not fit the type {kind}") };
                cells.numbers[first + col] = number;
            }
        }
        Ok(())
    }

    #[inline]
    fn matrix_cell(&self, text: &[u8]) -> Result<f64> {
        if !text.is_empty() {
            return self.number(text, self.settings.is_data_set);
        }
        if self.settings.fill == Some(false) {
            bail!("a cell is empty, and `fill` is FALSE");
        }
        Ok(self.settings.default.unwrap_or(0.0))
    }

    #[inline]
    fn number(&self, text: &[u8], or_boolean: bool) -> Result<f64> {
        let number = self.notation.parse(text).or_else(|| number::boolean(text).filter(|_| or_boolean));
        number.ok_or_else(|| self.not_a_number(text))
    }

    #[cold]
    fn not_a_number(&self, text: &[u8]) -> Error {
        if number::is_number_in_any_notation(text) {
            return number::unclear_notation();
        }
        let columns = if self.settings.is_data_set { "leave the column out" } else { "use data_type=\"frame\"" };
        Error::invalid("a cell holds text, not a number").with_help(format!(
            "if it is a column name or a title, state `header` or `skip`; if it means missing, list it in `naStrings`; \
             if it is several fields, state `sep` and `dec`; else {columns}"
        ))
    }
}

fn ragged(comparison: &str) -> Error {
    Error::invalid(format!("a row has {comparison} fields than the first one")).with_help(
        "give every row the same number of fields; if there is a title, state its lines with `skip`; if numbers have \
         decimal commas, state `sep` and `dec`",
    )
}
