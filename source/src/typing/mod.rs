//! Gives the columns of a named data set their types, by the same rules whatever its format.
//! `docs/reference/column-types.md` has the rules.

pub mod dates;
pub mod matrix;
mod meaning;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use fedra_common::data::frame::{ColumnType, Frame, date};
use fedra_common::data::matrix::Sparse;
use fedra_common::{Error, Matrix, Result, Shape, ensure};

use self::dates::{DateFacts, DateOrder};
pub use self::meaning::is_identifier;
use self::meaning::{Evidence, Meaning, Meanings};
use crate::format::csv::number::unclear_notation;
use crate::missing::Masker;
use crate::settings::Settings;

/// All that a column's type depends on, of the cells that have been seen. More cells can only add to it. So a table
/// can be typed in batches, and is typed rightly if the later ones add nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Facts {
    evidence: Evidence,
    dates: DateFacts,
    /// Whether it has a number, if the file stores it as numbers.
    has_number: bool,
    /// Whether it has a number such as `345.10`, and a code such as `V10.3`.
    has_last_zero: bool,
    has_code: bool,
}

impl Facts {
    /// Whether cells that were typed by these facts would come out the same by the later ones. Only the name of a
    /// type of numbers may then differ.
    pub fn agree_with(self, later: Self) -> bool {
        let of_texts = |facts: Self| Self { has_number: false, ..facts };
        let with_any_numbers = Self { evidence: later.evidence, ..self };
        let are_numbers = self.evidence != Evidence::Nothing && later.evidence <= Evidence::Numbers;
        of_texts(if are_numbers { with_any_numbers } else { self }) == of_texts(later)
    }
}

/// Applies missing codes and the `stated` type of each column, and infers the other types.
///
/// A column of dates or numbers that cannot be read without a guess stays text, so that the other columns can be used. The result
/// has an error for each of those. `facts` are those of each column's other rows, and take in these.
pub fn type_columns(
    frame: &mut Frame,
    stated: &[Option<ColumnType>],
    facts: &mut [Facts],
    settings: &Settings,
) -> Result<Vec<Error>> {
    let dictionary = frame.dictionary.clone();
    let masker = Masker::new(&dictionary, settings);
    let (mut unclear, mut failure) = (Vec::new(), None);
    for (col, (&stated, facts)) in stated.iter().zip(facts).enumerate() {
        let outcome = ColumnTyper { frame, col, facts, settings, masker: &masker }.run(stated);
        let place = |error: Error| error.within(format_args!("column {:?}", frame.columns[col].name));
        match outcome {
            Ok(reason) => unclear.extend(reason.map(place)),
            // The facts of the later columns are still wanted, since other rows may clear the error up.
            Err(error) => drop(failure.get_or_insert(place(error))),
        }
    }
    failure.map_or(Ok(()), Err)?;
    frame.numbers = frame.numbers.clone().by_density()?;
    if frame.columns.iter().any(|column| column.kind.holds_text()) {
        frame.texts = frame.texts.clone().by_density()?;
    } else {
        (frame.texts, frame.dictionary) = (no_texts(frame.numbers.shape())?, Arc::default());
    }
    Ok(unclear)
}

/// The codes of a frame with no texts, in the form that takes less memory.
pub fn no_texts(shape: Shape) -> Result<Matrix> {
    if shape.cols > 1 && shape.rows > 256 { Ok(Sparse::zeros(shape)?.into()) } else { Matrix::zeros(shape) }
}

struct ColumnTyper<'a> {
    frame: &'a mut Frame,
    col: usize,
    facts: &'a mut Facts,
    settings: &'a Settings,
    masker: &'a Masker<'a>,
}

impl ColumnTyper<'_> {
    fn kind(&self) -> ColumnType {
        self.frame.columns[self.col].kind
    }

    fn set_kind(&mut self, kind: ColumnType) {
        self.frame.columns[self.col].kind = kind;
    }

    /// Types the column, and gives the reason if its dates or numbers are left as text.
    fn run(&mut self, stated: Option<ColumnType>) -> Result<Option<Error>> {
        self.masker.mask_stated(self.frame, self.col, stated == Some(ColumnType::Text))?;
        if stated != Some(ColumnType::Text) && self.kind().holds_text() {
            // Among a file's own texts `NA` may be a word, such as the code of Namibia.
            let is_mark =
                !self.kind().keeps_spelling() || self.meanings(true).map(|_| self.facts.evidence)? != Evidence::Words;
            if is_mark {
                self.masker.mask_defaults(self.frame, self.col)?;
            }
        }
        match stated {
            Some(kind) if kind.holds_text() => self.make_text(kind)?,
            Some(kind) => self.convert(kind)?,
            None if self.settings.text_columns.contains(&self.col) => self.make_text(ColumnType::Text)?,
            None if self.kind().holds_text() => return self.infer(),
            // pandas saves a column with no value as numbers and R as booleans, whatever it was meant to hold.
            None if matches!(self.kind().noun(), "number" | "boolean") && self.is_empty() => {
                self.set_kind(ColumnType::Unknown)
            }
            None => {}
        }
        Ok(None)
    }

    /// Whether the column has rows, and a number in none of them.
    fn is_empty(&mut self) -> bool {
        let (numbers, rows) = (&self.frame.numbers, self.frame.numbers.shape().rows);
        self.facts.has_number = self.facts.has_number || (0..rows).any(|row| !numbers.get(row, self.col).is_nan());
        rows > 0 && !self.facts.has_number
    }

    /// Whether the column has both a code such as `V10.3` and a number such as `345.10`, whose last zero then matters.
    fn holds_decimal_codes(&mut self) -> bool {
        let (frame, col) = (&*self.frame, self.col);
        let texts = |of_numbers: bool| {
            let rows =
                (0..frame.numbers.shape().rows).filter(move |&row| frame.numbers.get(row, col).is_nan() != of_numbers);
            rows.filter_map(move |row| frame.text(row, col))
        };
        let Facts { has_last_zero, has_code, .. } = self.facts;
        let is_code = |text: &str| matches!(text.as_bytes(), [b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..]);
        *has_last_zero = *has_last_zero || texts(true).any(|text| text.contains('.') && text.ends_with('0'));
        *has_code = *has_code || texts(false).any(is_code);
        *has_last_zero && *has_code
    }

    /// The meanings of the column's texts, whose evidence goes into its facts.
    fn meanings(&mut self, stops_at_words: bool) -> Result<Meanings> {
        let meanings = Meanings::of(self.frame, self.col, self.settings, stops_at_words)?;
        self.facts.evidence = self.facts.evidence.and(meanings.evidence);
        // Among words no date is read.
        if self.facts.evidence != Evidence::Words || !stops_at_words {
            self.facts.dates = meanings.dates().fold(self.facts.dates, DateFacts::with);
        }
        Ok(meanings)
    }

    fn infer(&mut self) -> Result<Option<Error>> {
        let meanings = self.meanings(true)?;
        let kind = match self.facts.evidence {
            Evidence::Nothing => ColumnType::Unknown,
            Evidence::Booleans => ColumnType::Boolean,
            Evidence::Dates => ColumnType::Date,
            Evidence::Durations => ColumnType::Duration,
            Evidence::Words if self.kind() == ColumnType::String => {
                return if self.holds_decimal_codes() {
                    self.make_text(ColumnType::Text).map(|()| None)
                } else {
                    Ok(None)
                };
            }
            Evidence::Identifiers | Evidence::Words => return Ok(None),
            _ if self.kind().keeps_spelling() => return Ok(None),
            Evidence::MarkedNumbers => return Ok(Some(unclear_notation())),
            Evidence::ZerosAndOnes | Evidence::WholeNumbers => ColumnType::Int64,
            Evidence::Numbers => ColumnType::Fp64,
        };
        match dates::order_of(self.facts.dates, self.settings.date_order) {
            Err(unclear) => return Ok(Some(unclear)),
            Ok(order) if meanings.has_texts() => self.rewrite(&meanings, kind, order)?,
            Ok(_) => self.set_kind(kind),
        }
        Ok(None)
    }

    /// Gives the column a stated type that has no texts.
    fn convert(&mut self, stated: ColumnType) -> Result<()> {
        // Rounding to single precision would make 0.1 differ from the 0.1 of a script.
        let kind = if stated == ColumnType::Fp32 && self.kind() != stated { ColumnType::Fp64 } else { stated };
        if self.kind() == kind {
            return Ok(());
        }
        ensure!(self.kind() != ColumnType::Date, "it holds dates, but its stated type is {}", kind.noun());
        let meanings = self.meanings(false)?;
        let order = match kind {
            ColumnType::Date => dates::order_of(self.facts.dates, self.settings.date_order)?,
            _ => DateOrder::DayFirst,
        };
        self.rewrite(&meanings, kind, order)
    }

    /// Replaces each cell by the number that it stands for in a column of this type.
    fn rewrite(&mut self, meanings: &Meanings, kind: ColumnType, order: DateOrder) -> Result<()> {
        let Frame { numbers, texts, dictionary, .. } = &mut *self.frame;
        let cols = numbers.shape().cols;
        for (row, number) in numbers.cells_mut()?.iter_mut().skip(self.col).step_by(cols).enumerate() {
            let code = texts.get(row, self.col);
            let text = || dictionary.get(code).map_or_else(|| number.to_string(), Into::into);
            let value = match (meanings.of_cell(*number, code), kind) {
                (Meaning::Mark, _) => Some(f64::NAN),
                (Meaning::Date(date), ColumnType::Date) => date.days(order),
                (Meaning::Number(digits), ColumnType::Date) => {
                    ColumnType::Int32.fit(digits).filter(|&it| it >= 1e7).and_then(|it| dates::of_digits(it as i32))
                }
                (_, ColumnType::Date) => None,
                (Meaning::Duration(days), ColumnType::Duration) => Some(days),
                (Meaning::Word, ColumnType::Duration) => dates::hours(text().trim().as_bytes()),
                (Meaning::Number(value) | Meaning::Identifier(value) | Meaning::Boolean(value), _) => kind.fit(value),
                _ => None,
            };
            *number = value.ok_or_else(|| misfit(kind).with_private(format!("row {}: {:.60}", row + 1, text())))?;
        }
        if meanings.has_texts() {
            texts.cells_mut()?.iter_mut().skip(self.col).step_by(cols).for_each(|code| *code = 0.0);
        }
        self.set_kind(kind);
        // A code such as 9999-12-31 also stands for that date written in another form.
        if kind == ColumnType::Date { self.masker.mask_stated(self.frame, self.col, false) } else { Ok(()) }
    }

    /// Makes a column text. Dates and booleans are spelled out. A number stays bare, which equals its plainest spelling.
    fn make_text(&mut self, kind: ColumnType) -> Result<()> {
        let spell: Option<fn(f64) -> String> = match self.kind() {
            ColumnType::Date => Some(date::format),
            ColumnType::Boolean => Some(|truth| if truth == 0.0 { "FALSE" } else { "TRUE" }.into()),
            _ => None,
        };
        self.set_kind(kind);
        let Some(spell) = spell else { return Ok(()) };
        let Frame { numbers, texts, dictionary, .. } = &mut *self.frame;
        let (cols, dictionary) = (numbers.shape().cols, Arc::make_mut(dictionary));
        let cells = numbers.cells_mut()?.iter_mut().zip(texts.cells_mut()?).skip(self.col).step_by(cols);
        for (number, code) in cells.filter(|(number, _)| !number.is_nan()) {
            (*code, *number) = (dictionary.insert(&spell(*number))?, f64::NAN);
        }
        Ok(())
    }
}

fn misfit(kind: ColumnType) -> Error {
    let noun = if matches!(kind, ColumnType::Int64 | ColumnType::Int32) { "whole number" } else { kind.noun() };
    Error::invalid(format!("a cell does not fit the stated type, which is {noun}"))
        .with_help("if the cell means missing, list it in `missing`; else correct it, or `types` or `schema`")
}
