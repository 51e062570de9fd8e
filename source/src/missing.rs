//! Turns the texts and codes that mean missing in a named data set, such as `NA` and -999, into missing values.

use std::collections::{BTreeMap, HashMap, HashSet};

use fedra_common::data::Stored;
use fedra_common::data::frame::{ColumnType, Dictionary, Frame};
use fedra_common::text::folded;
use fedra_common::{Matrix, Result, Shape};

use crate::columns::default_names;
use crate::settings::Settings;
use crate::typing::dates::{self, DateFacts, WrittenDate};

/// By the folded name of a column, the codes that mean missing there. A number or a date matches by value.
pub type MissingCodes = BTreeMap<String, Vec<String>>;

/// Masks the numbers that mean missing in every column.
pub fn mask_everywhere(cells: &mut Matrix, settings: &Settings) -> Result<()> {
    let codes = as_numbers(settings.na_strings.iter(), false);
    // Writing makes a sparse matrix dense, so one with no such cell is left alone.
    if !codes.is_empty() && cells.stored().iter().any(|cell| codes.contains(cell)) {
        cells.cells_mut()?.iter_mut().filter(|cell| codes.contains(cell)).for_each(|cell| *cell = f64::NAN);
    }
    Ok(())
}

/// Masks the codes of each column of a matrix in memory.
pub fn mask_columns(cells: &mut Stored, names: Option<&[String]>, codes: &MissingCodes) -> Result<()> {
    let Shape { rows, cols } = cells.shape();
    let names = match names {
        _ if codes.is_empty() => return Ok(()),
        Some(names) => names,
        None => &default_names(cols)?,
    };
    for (col, codes) in names.iter().enumerate().filter_map(|(col, name)| Some((col, codes.get(&folded(name))?))) {
        let codes = as_numbers(codes.iter(), false);
        match cells {
            Stored::Compressed(compressed) => compressed.replace_in_column(col, &codes, f64::NAN)?,
            // Writing makes a sparse matrix dense, so one with no such cell is left alone.
            Stored::Plain(matrix) if (0..rows).any(|row| codes.contains(&matrix.get(row, col))) => {
                let column = matrix.cells_mut()?.iter_mut().skip(col).step_by(cols);
                column.filter(|cell| codes.contains(cell)).for_each(|cell| *cell = f64::NAN);
            }
            Stored::Plain(_) => {}
            Stored::Streamed(_) => unreachable!("its batches are masked before they are spooled"),
        }
    }
    Ok(())
}

/// Masks the columns of one frame.
pub struct Masker<'a> {
    settings: &'a Settings,
    /// The frame's texts that are blank or mean missing in some column, trimmed, each with the codes of its spellings.
    candidates: HashMap<&'a str, Vec<f64>>,
}

impl<'a> Masker<'a> {
    pub fn new(dictionary: &'a Dictionary, settings: &'a Settings) -> Self {
        let stated = settings.na_strings.iter().chain(settings.missing_codes.values().flatten());
        let stated: HashSet<&str> = stated.map(String::as_str).collect();
        let mut candidates = HashMap::<_, Vec<_>>::new();
        for (code, text) in dictionary.iter().map(|(code, text)| (code, text.trim())) {
            if text.is_empty() || settings.is_default_mark(text.as_bytes()) || stated.contains(text) {
                candidates.entry(text).or_default().push(code);
            }
        }
        Self { settings, candidates }
    }

    /// Masks blank texts, `naStrings` and the column's own codes. With `by_spelling`, the code 345.1 leaves `345.10`.
    pub fn mask_stated(&self, frame: &mut Frame, col: usize, by_spelling: bool) -> Result<()> {
        let (column, settings) = (&frame.columns[col], self.settings);
        let own = settings.missing_codes.get(&folded(&column.name));
        let marks = settings.na_strings.iter().chain(own.into_iter().flatten());
        if column.kind == ColumnType::Date {
            // A number is never compared with a date, since -999 is also a day in 1967.
            let days = as_days(marks, settings);
            let is_code = |day: f64, _| days.contains(&day) || days.contains(&day.floor());
            return if days.is_empty() { Ok(()) } else { mask(frame, col, is_code) };
        }
        let mut numbers = as_numbers(marks.clone(), column.kind == ColumnType::Fp32);
        if column.kind == ColumnType::Duration {
            numbers.extend(marks.clone().filter_map(|mark| dates::duration(mark.as_bytes())));
        }
        let codes = self.codes(marks.map(String::as_str).chain([""]).filter(|_| column.kind.holds_text()));
        if numbers.is_empty() && codes.is_empty() {
            return Ok(());
        }
        mask(frame, col, |number, code| {
            codes.binary_search_by(|it| it.total_cmp(&code)).is_ok()
                || (numbers.contains(&number) && (code == 0.0 || !by_spelling))
        })
    }

    /// Masks `NA`, `NaN` and `?`, unless they are switched off.
    pub fn mask_defaults(&self, frame: &mut Frame, col: usize) -> Result<()> {
        let codes = self.codes(self.settings.default_marks().iter().copied());
        if codes.is_empty() {
            return Ok(());
        }
        mask(frame, col, |_, code| codes.binary_search_by(|it| it.total_cmp(&code)).is_ok())
    }

    /// The sorted codes of all the spellings of these marks.
    fn codes<'m>(&self, marks: impl Iterator<Item = &'m str>) -> Vec<f64> {
        let mut codes: Vec<f64> = marks.filter_map(|mark| self.candidates.get(mark)).flatten().copied().collect();
        codes.sort_unstable_by(f64::total_cmp);
        codes
    }
}

/// The numbers among the codes. A fraction such as 999.9 comes with its value in single precision too, which it keeps
/// when a column is widened. A whole number does only if the column `is_single`, since it would become another one.
fn as_numbers<'a>(codes: impl Iterator<Item = &'a String>, is_single: bool) -> Vec<f64> {
    let with_single = |number: f64| {
        let single = f64::from(number as f32);
        [number, if is_single || single.fract() != 0.0 { single } else { number }]
    };
    codes.filter_map(|code| code.parse().ok()).flat_map(with_single).collect()
}

fn as_days<'a>(codes: impl Iterator<Item = &'a String>, settings: &Settings) -> Vec<f64> {
    let dates = codes.filter_map(|code| WrittenDate::parse(code.as_bytes()));
    dates
        .filter_map(|date| date.days(dates::order_of(DateFacts::default().with(date), settings.date_order).ok()?))
        .collect()
}

/// Masks the cells of a column whose number and text code pass the test. With none, a sparse matrix stays sparse.
fn mask(frame: &mut Frame, col: usize, is_missing: impl Fn(f64, f64) -> bool) -> Result<()> {
    let (rows, cols) = (frame.numbers.shape().rows, frame.numbers.shape().cols);
    for row in 0..rows {
        let code = frame.texts.get(row, col);
        if is_missing(frame.numbers.get(row, col), code) {
            frame.numbers.cells_mut()?[row * cols + col] = f64::NAN;
            if code != 0.0 {
                frame.texts.cells_mut()?[row * cols + col] = 0.0;
            }
        }
    }
    Ok(())
}
