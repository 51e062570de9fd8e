//! Turning one block of CSV text into rows of cells.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::fields::{Field, Fields};
use super::number::{self, Notation};
use crate::blocks::{Block, at_line, count_line_breaks, split_line};
use crate::settings::{EmptyCell, Settings};
use crate::typing::matrix::WORD_HELP;
use crate::typing::{dates, is_identifier};
use fedra_common::data::frame::{ColumnType, Dictionary, date};
use fedra_common::{Error, Result, bail};

/// What becomes of one column of the file.
#[derive(Clone, Copy)]
pub enum Target {
    /// It fills this column of a matrix.
    Matrix(usize),
    /// It fills this column of a frame.
    Frame(usize, ColumnType),
    /// It fills this column of a named data set's frame with numbers and no texts. Any other cell is a misfit.
    Numbers(usize),
    /// The same with dates that start with their year.
    Dates(usize),
    Ignored,
    /// It has no name, and must stay empty.
    Margin,
}

impl Target {
    /// Its column in the result.
    fn col(self) -> Option<usize> {
        match self {
            Self::Matrix(col) | Self::Frame(col, _) | Self::Numbers(col) | Self::Dates(col) => Some(col),
            Self::Ignored | Self::Margin => None,
        }
    }
}

/// The part of the result that one block fills. `texts` is empty if no column keeps its texts.
pub struct Cells<'a> {
    pub numbers: &'a mut [f64],
    pub texts: &'a mut [f64],
    pub dictionary: Dictionary,
}

pub struct RowParser<'a> {
    pub settings: &'a Settings,
    /// The names of the result's columns.
    pub names: Vec<String>,
    /// For each column of the file, the texts that mean missing there alone.
    pub codes: Vec<&'a [String]>,
    /// The numbers that mean missing in every column.
    pub missing_numbers: Vec<f64>,
    pub separator: u8,
    pub notation: Notation,
    /// Whether the notation is stated, or shown by the top of the file.
    pub knows_notation: bool,
    pub targets: Vec<Target>,
    /// For each column of the file, whether a cell was met that cannot be held without its text.
    pub misfits: Vec<AtomicBool>,
    /// The number of columns in the result.
    pub cols: usize,
}

impl RowParser<'_> {
    /// An upper bound on the rows in a text. Each takes a line, and a byte for every field.
    pub fn max_rows(&self, lines: usize, bytes: usize) -> usize {
        lines.min(bytes / self.targets.len().max(1))
    }

    pub fn keeps_texts(&self) -> bool {
        self.targets.iter().any(|target| matches!(target, Target::Frame(_, kind) if kind.holds_text()))
    }

    pub fn has_misfits(&self) -> bool {
        self.misfits.iter().any(|misfit| misfit.load(Relaxed))
    }

    pub fn keep_texts_of_misfits(&mut self) {
        for (target, misfit) in self.targets.iter_mut().zip(&mut self.misfits) {
            if let Some(col) = target.col().filter(|_| std::mem::take(misfit.get_mut())) {
                *target = Target::Frame(col, ColumnType::String);
            }
        }
    }

    /// Whether a text means missing in this column of the file, unless that is stated to be text.
    #[inline]
    pub fn is_missing(&self, text: &[u8], index: usize) -> bool {
        self.is_stated_missing(text, index)
            || self.settings.is_default_mark(text)
            || self.missing_numbers.iter().any(|&code| self.notation.parse(text) == Some(code))
    }

    #[inline]
    fn is_stated_missing(&self, text: &[u8], index: usize) -> bool {
        self.settings.is_na_string(text) || self.codes[index].iter().any(|code| code.as_bytes() == text)
    }

    /// The number that a text is, unless it may be an identifier.
    #[inline]
    pub fn plain_number(&self, text: &[u8]) -> Option<f64> {
        self.notation.parse(text).filter(|&number| !number.is_nan() && !is_identifier(text, number))
    }

    /// Fills the first rows of `cells`, which has room for [`Self::max_rows`], and gives their number.
    pub fn parse(&self, block: &Block, cells: &mut Cells) -> Result<usize> {
        // A number that means missing, such as -999, has to be compared as text. A column's own codes are masked
        // afterwards, by value, unless only this file's notation makes them numbers.
        let is_number = |mark: &&String| self.notation.parse(mark.as_bytes()).is_some_and(|number| !number.is_nan());
        let own_codes = self.settings.missing_codes.values().flatten().filter(|code| code.parse::<f64>().is_err());
        let numbers_are_plain = !self.settings.na_strings.iter().chain(own_codes).any(|mark| is_number(&mark));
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
        let (mut has_more, points_are_plain) = (true, self.knows_notation || self.separator != b';');
        for (index, &target) in self.targets.iter().enumerate() {
            if !has_more {
                return Err(ragged("fewer"));
            }
            let plain = match target {
                Target::Matrix(col) if numbers_are_plain => {
                    if let Some(taken) = fields.short_integer() {
                        (cells.numbers[first + col], has_more) = taken;
                        continue;
                    }
                    if points_are_plain { fields.plain_number(self.notation).zip(Some(col)) } else { None }
                }
                Target::Numbers(col) if numbers_are_plain && !fields.starts_with_spare_zero() => {
                    if let Some(taken) = fields.short_integer() {
                        (cells.numbers[first + col], has_more) = taken;
                        continue;
                    }
                    if points_are_plain { self.unmistakable_number(fields).zip(Some(col)) } else { None }
                }
                Target::Dates(col) => fields.plain_date().zip(Some(col)),
                _ => None,
            };
            if let Some((number, col)) = plain {
                cells.numbers[first + col] = number;
            } else {
                let field = fields.field()?;
                self.store(field, index, cells, first).map_err(|error| {
                    error.within(self.place(index)).with_private(String::from_utf8_lossy(field.bytes))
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

    /// Takes the next field if it is a number and nothing else, and cannot be an identifier.
    #[inline]
    fn unmistakable_number(&self, fields: &mut Fields) -> Option<f64> {
        let mut ahead = *fields;
        let number = ahead.plain_number(self.notation).filter(|_| !fields.rest.starts_with(b"\""))?;
        if number.is_nan() || is_identifier(&fields.rest[..fields.rest.len() - ahead.rest.len()], number) {
            return None;
        }
        *fields = ahead;
        Some(number)
    }

    /// A column of the file, as an error names it.
    #[cold]
    fn place(&self, index: usize) -> String {
        match self.targets[index].col().filter(|_| self.settings.is_data_set) {
            Some(col) => format!("column {} ({:?})", index + 1, self.names[col]),
            None => format!("column {}", index + 1),
        }
    }

    #[inline]
    fn store(&self, field: Field, index: usize, cells: &mut Cells, first: usize) -> Result<()> {
        let (text, target) = (field.trimmed(), self.targets[index]);
        let col = match (target, target.col()) {
            (Target::Margin, _) if !text.is_empty() => bail!("a column with no name holds data"),
            (_, None) => return Ok(()),
            (_, Some(col)) => col,
        };
        let is_text = matches!(target, Target::Frame(_, ColumnType::Text));
        let number = match target {
            _ if is_text && self.is_stated_missing(text, index) => Some(f64::NAN),
            _ if !is_text && self.is_missing(text, index) => Some(f64::NAN),
            _ if !is_text && !self.knows_notation && number::needs_notation(text, self.separator) => {
                return Err(number::unclear_notation());
            }
            _ if text.is_empty() && self.settings.empty_cell == EmptyCell::Unclear => {
                return Err(Error::invalid("it is unclear whether an empty cell is missing, or a zero as in SystemDS")
                    .with_help(r#"state `default`, as 0 or as "NaN""#));
            }
            Target::Matrix(_) => self.matrix_cell(text)?,
            _ if text.is_empty() && self.settings.empty_cell == EmptyCell::Zero => Some(0.0),
            Target::Frame(_, kind) if kind.holds_text() && !field.bytes.is_empty() => {
                let whole = field.unescape(utf8(field.bytes)?);
                let unpadded = if self.settings.is_data_set { whole.trim() } else { &whole };
                cells.texts[first + col] = cells.dictionary.insert(unpadded)?;
                Some(self.notation.parse(text).unwrap_or(f64::NAN))
            }
            _ if text.is_empty() => Some(f64::NAN),
            Target::Frame(_, kind) => Some(self.typed_cell(text, kind)?),
            Target::Dates(_) => dates::year_first(text),
            _ => self.plain_number(text),
        };
        if number.is_none() {
            self.misfits[index].store(true, Relaxed);
        }
        cells.numbers[first + col] = number.unwrap_or(f64::NAN);
        Ok(())
    }

    /// `None` for a named data set's date or duration, which the other cells of its column give a meaning.
    #[inline]
    fn matrix_cell(&self, text: &[u8]) -> Result<Option<f64>> {
        let settings = self.settings;
        if !text.is_empty() {
            return match self.number(text, settings.is_data_set) {
                Err(_) if settings.is_data_set && dates::is_date_or_duration(text) => Ok(None),
                number => number.map(Some),
            };
        }
        if settings.fill == Some(false) {
            bail!("a cell is empty, and `fill` is FALSE");
        }
        Ok(Some(settings.default.unwrap_or(0.0)))
    }

    /// A cell of a column whose type DML's `read` is told.
    fn typed_cell(&self, text: &[u8], kind: ColumnType) -> Result<f64> {
        let number = match kind {
            ColumnType::Date => date::parse(utf8(text)?),
            _ => kind.fit(self.number(text, kind == ColumnType::Boolean)?),
        };
        number.ok_or_else(|| Error::invalid(format!("a cell does not fit the type {kind}")))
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
        if let Err(error) = utf8(text) {
            return error;
        }
        let word = match self.settings.is_data_set {
            true => WORD_HELP,
            false => "if it means missing, list it in `naStrings`; else use data_type=\"frame\"",
        };
        Error::invalid("a cell holds text, not a number").with_help(format!(
            "if it is a column name or a title, state `header` or `skip`; if it is several fields, state `sep` and \
             `dec`; {word}"
        ))
    }
}

#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        Error::invalid("the file's encoding is not UTF-8")
            .with_help(r#"state the read option `encoding`, such as "windows-1252", or save the file as UTF-8"#)
    })
}

fn ragged(comparison: &str) -> Error {
    Error::invalid(format!("a row has {comparison} fields than the first one")).with_help(
        "give every row the same number of fields; if there is a title, state its lines with `skip`; if numbers have \
         decimal commas, state `sep` and `dec`",
    )
}
