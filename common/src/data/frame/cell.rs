//! One cell of a frame, as the three numbers that ops compute with.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::{ColumnType, Frame, text_code};
use crate::memory::{Buffer, PREFETCH_BATCH};
use crate::{Dense, Matrix, Result};

/// A cell is a word, a number or missing. A text that only spells a number, as `1`, `1.0` and `TRUE` do, is that
/// number. In a column that [keeps its spelling](ColumnType::keeps_spelling), only the plainest spelling is.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// The cell as a number, or NaN if it is missing or does not parse.
    pub number: f64,
    /// The [`text_code`], or 0 if it has no text.
    pub code: f64,
    /// A second hash, which tells texts with one code apart. Positive for a word, negative for the spelling of a
    /// number, and 0 if it has no text.
    pub check: f64,
}

impl Cell {
    pub const MISSING: Self = Self::of_number(f64::NAN);

    pub const fn of_number(number: f64) -> Self {
        Self { number, code: 0.0, check: 0.0 }
    }

    /// The cell that holds a text in a `STRING` column. An empty text is missing.
    pub fn of_text(text: &str) -> Self {
        Self::of_text_in(text, ColumnType::String)
    }

    /// The cell that holds a text in a column of this type.
    pub fn of_text_in(text: &str, kind: ColumnType) -> Self {
        if text.is_empty() {
            return Self::MISSING;
        }
        let number = ColumnType::Boolean.parse(text).unwrap_or(f64::NAN) + 0.0;
        Self { number, code: text_code(text), check: check(text, number, kind) }
    }

    /// The cell that a category's name stands for in a column of this type.
    /// `TRUE` and `2020-03-01` are words, but not in a column of booleans or dates.
    pub fn of_category(name: &str, kind: ColumnType) -> Self {
        let cell = Self::of_text_in(name, kind);
        match kind.parse(name).and_then(|number| kind.fit(number)) {
            Some(number) if matches!(kind, ColumnType::Boolean | ColumnType::Date) => {
                Self { number, check: -cell.check.abs(), ..cell }
            }
            _ => cell,
        }
    }

    pub fn is_word(self) -> bool {
        self.check > 0.0
    }

    pub fn is_missing(self) -> bool {
        self.code == 0.0 && self.number.is_nan()
    }

    /// Whether this is the cell's text, and not another with its code.
    pub fn has_text(self, text: &str) -> bool {
        self.check.abs() == second_hash(text)
    }

    /// The cell's value in each of a frame's three matrices.
    pub fn layers(self) -> [f64; 3] {
        [self.number, self.code, self.check]
    }
}

/// The plainest text that is this number.
pub fn spelling(number: f64) -> String {
    if number.is_finite() { (number + 0.0).to_string() } else { crate::text::double(number) }
}

fn second_hash(text: &str) -> f64 {
    ((xxh3_128(text.as_bytes()) >> 75) + 1) as f64
}

fn check(text: &str, number: f64, kind: ColumnType) -> f64 {
    let is_number =
        if kind.keeps_spelling() { !number.is_nan() && text == spelling(number) } else { spells(text, number) };
    if is_number { -second_hash(text) } else { second_hash(text) }
}

/// Whether a text is only a way to write this number. Identifiers such as `007`, `2E10` and twenty digits are not: they
/// parse too, but two of them may give one number.
fn spells(text: &str, number: f64) -> bool {
    if number.is_nan() {
        return false;
    }
    let unsigned = text.trim().trim_start_matches(['-', '\u{2212}', '+']);
    if boolean(unsigned).is_some() || unsigned == spelling(number.abs()) {
        return true;
    }
    if let Some((digits, exponent)) = unsigned.split_once(['e', 'E']) {
        return digits.contains(['.', ',']) || exponent.starts_with(['+', '-']);
    }
    if number.is_infinite() || matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        return false;
    }
    // Marks for decimals and thousands aside, it must have the number's own digits.
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    digits(unsigned).trim_matches('0') == digits(&spelling(number)).trim_matches('0')
}

fn boolean(text: &str) -> Option<f64> {
    ["false", "true"].iter().position(|word| text.trim_ascii().eq_ignore_ascii_case(word)).map(|truth| truth as f64)
}

impl Frame {
    /// Gives the texts `TRUE` and `FALSE`, in any case, their numbers.
    pub fn number_booleans(&mut self) -> Result<()> {
        if self.dictionary.iter().all(|(_, text)| boolean(text).is_none()) {
            return Ok(());
        }
        let (shape, numbers) = (self.texts.shape(), self.numbers.cells_mut()?);
        for row in 0..shape.rows {
            self.texts.for_non_zeros(row, |col, code| {
                if let Some(truth) = self.dictionary.get(code).and_then(boolean) {
                    numbers[row * shape.cols + col] = truth;
                }
            });
        }
        Ok(())
    }

    /// Each cell's [check](Cell::check).
    pub fn checks(&self) -> Result<Matrix> {
        let shape = self.texts.shape();
        if self.texts.non_zeros() == 0 {
            return Ok(self.texts.clone());
        }
        let mut checks = Buffer::filled(shape.cells(), 0.0)?;
        let height = PREFETCH_BATCH.div_ceil(shape.cols);
        checks.par_chunks_mut(height * shape.cols).enumerate().for_each(|(band, out)| {
            let rows = band * height..band * height + out.len() / shape.cols;
            self.dictionary.prefetch(self.texts.slice_rows(rows.clone()).stored());
            for (row, out) in rows.zip(out.chunks_exact_mut(shape.cols)) {
                self.texts.for_non_zeros(row, |col, code| {
                    let (number, kind) = (self.numbers.get(row, col), self.columns[col].kind);
                    out[col] = self.dictionary.get(code).map_or(0.0, |text| check(text, number, kind));
                });
            }
        });
        Matrix::from(Dense::new(shape, checks)).by_density()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_spellings_are_numbers() {
        for number in [
            "1",
            "1.0",
            "-2.50",
            "0",
            "0.00",
            ".5",
            "-.50",
            "-0.0",
            "100",
            "1.0E7",
            "1e+05",
            "-Infinity",
            "+1",
            "1.",
            " 1 ",
            "True",
            "false",
        ] {
            assert!(!Cell::of_text(number).is_word(), "{number}");
        }
        for word in ["007", "00", "+007", "2E10", "12345678901234567890", "inf", "NaN", "2,5", "1.2.3", "north"] {
            assert!(Cell::of_text(word).is_word(), "{word}");
        }
        assert!(spells("2,50", 2.5), "in a file with decimal commas");
        assert!(spells("\u{2212}1 234,5", -1234.5) && spells("1,200", 1200.0), "in a file with marked thousands");
    }
}
