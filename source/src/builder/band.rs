//! The fast way in for a format that stores columns and knows its rows: threads write bands of rows in place.

use std::sync::Mutex;

use fedra_common::data::frame::{ColumnType, Dictionary, text_code};
use fedra_common::memory::Buffer;
use fedra_common::{Dense, Result, Shape};
use fedra_disk::utf8;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::rules::{Rules, is_exact, number_in};
use super::{FrameBuilder, Value};

/// How many texts are remembered at once. Most columns of text have few different ones.
const RECENT_TEXTS: usize = 256;

/// Consecutive rows of the table. Each method writes down the column `col`, starting at the band's row `top`.
pub struct Band<'a> {
    height: usize,
    rules: &'a [Rules],
    numbers: &'a mut [f64],
    /// Empty if no column holds text.
    codes: &'a mut [f64],
    dictionary: &'a Mutex<Dictionary>,
    /// The integers that a double cannot hold, with their places in the band.
    long_integers: Buffer<(usize, i128)>,
}

impl FrameBuilder<'_> {
    /// Gives the table all its rows, as bands of these heights. `fill` gets each band with its position, and must write
    /// all of its cells, in the types that were declared.
    pub fn fill_bands(
        &mut self,
        heights: &[usize],
        fill: impl Fn(usize, &mut Band) -> Result<()> + Sync,
    ) -> Result<()> {
        assert_eq!(self.rows, 0, "bands are the table's only rows");
        let rows = heights.iter().fold(0, |rows: usize, &height| rows.saturating_add(height));
        let shape = Shape::new(rows, self.columns.len()).checked()?;
        for (column, _) in self.columns.iter_mut().zip(&self.rules).filter(|(_, rules)| rules.is_untyped) {
            column.kind = ColumnType::String;
        }
        let code_cols = if self.columns.iter().any(|column| column.kind.holds_text()) { shape.cols } else { 0 };
        (self.rows, self.numbers) = (rows, Buffer::filled(shape.cells(), 0.0)?);
        self.codes = Buffer::filled(rows * code_cols, 0.0)?;

        let dictionary = Mutex::default();
        let (mut numbers, mut codes) = (&mut self.numbers[..], &mut self.codes[..]);
        let band = |&height: &usize| Band {
            height,
            rules: &self.rules,
            numbers: numbers.split_off_mut(..height * shape.cols).expect("the table has the rows of all bands"),
            codes: codes.split_off_mut(..height * code_cols).expect("the table has the rows of all bands"),
            dictionary: &dictionary,
            long_integers: Buffer::new(),
        };
        let bands = Vec::from_iter(heights.iter().map(band)).into_par_iter().with_max_len(1).enumerate();
        let filled: Vec<_> = bands.map(|(at, mut band)| fill(at, &mut band).map(|()| band.long_integers)).collect();
        self.dictionary = dictionary.into_inner().expect("never poisoned");

        let mut start = 0;
        for (long_integers, height) in filled.into_iter().zip(heights) {
            for &(place, integer) in long_integers?.iter() {
                self.store_long_integer(start + place, place % shape.cols, integer)?;
            }
            start += height * shape.cols;
        }
        Ok(())
    }

    /// The numbers alone, as one batch of a larger table.
    pub fn into_batch(self) -> Dense {
        Dense::new(Shape::new(self.rows, self.columns.len()), self.numbers)
    }
}

impl Band<'_> {
    pub fn height(&self) -> usize {
        self.height
    }

    /// Writes numbers, booleans, dates or durations.
    #[inline]
    pub fn numbers(&mut self, top: usize, col: usize, values: impl Iterator<Item = Value<'static>>) {
        let (rules, width) = (&self.rules[col], self.rules.len());
        for (row, value) in self.numbers[top * width..].chunks_exact_mut(width).zip(values) {
            row[col] = match value {
                Value::Missing => f64::NAN,
                Value::Number(number) => rules.number(number),
                Value::Single(single) => rules.single(single),
                Value::Boolean(truth) => truth.into(),
                Value::Date(days) | Value::Duration(days) => days,
                Value::Integer(_) | Value::Text(_) | Value::Labelled(..) => unreachable!("it may become a text"),
            };
        }
    }

    #[inline]
    pub fn integers(&mut self, top: usize, col: usize, values: impl Iterator<Item = Option<i128>>) -> Result<()> {
        let (rules, width) = (&self.rules[col], self.rules.len());
        for (place, value) in (top * width + col..).step_by(width).zip(values) {
            self.numbers[place] = match value {
                Some(integer) if is_exact(integer) => rules.number(integer as i64 as f64),
                Some(integer) if !rules.is_missing_integer(integer) => {
                    self.long_integers.push((place, integer))?;
                    f64::NAN
                }
                _ => f64::NAN,
            };
        }
        Ok(())
    }

    /// Writes texts, which must be UTF-8.
    pub fn texts<'t>(&mut self, top: usize, col: usize, texts: impl Iterator<Item = Option<&'t [u8]>>) -> Result<()> {
        let (rules, width) = (&self.rules[col], self.rules.len());
        let (mut recent, mut unlisted) = ([(&b""[..], f64::NAN, 0.0); RECENT_TEXTS], Buffer::new());
        for (place, bytes) in (top * width + col..).step_by(width).zip(texts) {
            let bytes = bytes.unwrap_or_default();
            let known = &mut recent[xxh3_64(bytes) as usize % RECENT_TEXTS];
            if known.0 != bytes {
                let text = rules.unpadded(utf8(bytes)?);
                *known = (bytes, f64::NAN, 0.0);
                if !rules.is_missing_text(text) {
                    *known = (bytes, number_in(text), text_code(text));
                    unlisted.push(text)?;
                }
            }
            (self.numbers[place], self.codes[place]) = (known.1, known.2);
        }
        self.dictionary.lock().expect("never poisoned").insert_all(&unlisted)
    }
}
