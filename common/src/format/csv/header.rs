//! Telling titles, a header and data apart.

use super::layout::{Record, usual_width};
use super::number::{self, Notation};
use crate::format::settings::{DataType, Settings};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Looks {
    Missing,
    Number,
    Text,
}

pub struct Guide<'a> {
    pub settings: &'a Settings,
    pub wanted: Option<&'a [String]>,
}

impl Guide<'_> {
    fn looks(&self, record: &Record, col: usize) -> Looks {
        let text = record.text(col);
        if text.is_empty() || self.settings.is_missing_mark(text) {
            Looks::Missing
        } else if number::is_number_somehow(text) || Notation::POINT.parse(text).or(number::boolean(text)).is_some() {
            Looks::Number
        } else {
            Looks::Text
        }
    }

    fn has(&self, record: &Record, looks: Looks) -> bool {
        (0..record.fields.len()).any(|col| self.looks(record, col) == looks)
    }

    /// The names come from an analyst. They must not serve to confirm the cells of a row that looks like a record.
    fn is_asked_for(&self, top: &Record, below: &[Record]) -> bool {
        let is_like_a_record = self.has(top, Looks::Number) && !self.has_text_over_numbers(top, below);
        !is_like_a_record && self.wanted.is_some_and(|wanted| top.has_names(wanted))
    }

    /// The sign of a header: text on top of a column of numbers.
    fn has_text_over_numbers(&self, top: &Record, below: &[Record]) -> bool {
        (0..top.fields.len()).filter(|&col| self.looks(top, col) == Looks::Text).any(|col| {
            let count = |looks| below.iter().filter(|record| self.looks(record, col) == looks).count();
            count(Looks::Number) > count(Looks::Text)
        })
    }

    /// The number of records above the header. They are dropped only if a header plainly follows them.
    pub fn count_titles(&self, records: &[Record]) -> usize {
        let expects_header = self.settings.header.unwrap_or(self.settings.is_data_set);
        if !expects_header || self.settings.skip.is_some() {
            return 0;
        }
        let (width, _) = usual_width(records);
        let is_lone = |record: &Record| record.filled().count() == 1;
        let is_title = |record: &&Record| is_lone(record) || record.fields.len() != width;
        let (titles, table) = records.split_at(records.iter().take_while(is_title).count());
        let Some((top, below)) = table.split_first() else { return 0 };
        let is_named = self.is_asked_for(top, below);
        // In a table of text, a lone cell on top is a title unless a program wrote the file.
        let is_stated = self.settings.header == Some(true)
            && self.settings.rows.is_none()
            && width > 2
            && titles.iter().all(is_lone);
        let is_plain = !self.has(top, Looks::Number) && (is_stated || self.has_text_over_numbers(top, below));
        if is_named || is_plain { titles.len() } else { 0 }
    }

    pub fn is_header(&self, top: &Record, below: &[Record]) -> Result<bool> {
        if let Some(stated) = self.settings.header {
            return Ok(stated);
        }
        if self.is_asked_for(top, below) {
            return Ok(true);
        }
        if !self.settings.is_as_saved() {
            // A stated number of rows will show a wrong guess.
            let is_plain = !self.has(top, Looks::Number) && self.has_text_over_numbers(top, below);
            return Ok(self.settings.is_data_set && is_plain);
        }
        let may_hold_text = self.settings.data_type == Some(DataType::Frame) && self.wanted.is_none();
        let lacks_name = |col| top.text(col).is_empty() && below.iter().any(|record| !record.text(col).is_empty());
        match (self.has_text_over_numbers(top, below), self.has(top, Looks::Number)) {
            // Only the first column may lack a name: pandas and R put row labels there.
            (true, false) if self.wanted.is_none() && (1..top.fields.len()).any(lacks_name) => Err(Error::invalid(
                "it is unclear whether the first row is a header or a title: some columns have no name",
            )
            .with_help("state `header` as true, or state the lines above the table with `skip`")),
            (true, false) => Ok(true),
            (false, true) if !may_be_names(top, below) => Ok(false),
            (false, false) if below.is_empty() || !may_hold_text => Ok(self.has(top, Looks::Text)),
            _ => Err(Error::invalid("it is unclear whether the first row holds column names or data")
                .with_help("state `header`, as true or false")),
        }
    }
}

/// Whether a row of numbers may be column names: 0, 1, 2 as pandas writes them, years, doses or wavelengths.
fn may_be_names(top: &Record, below: &[Record]) -> bool {
    let numbers = |record: &Record| record.filled().filter_map(|text| Notation::POINT.parse(text)).collect::<Vec<_>>();
    let rises = |row: &[f64]| row.is_sorted_by(|a, b| a < b);
    let are_years = |row: &[f64]| row.iter().all(|year| year.fract() == 0.0 && (1900.0..2100.0).contains(year));
    let is_evenly_spaced = |row: &[f64]| rises(row) && row.array_windows().all(|[a, b, c]| b - a == c - b);
    let names = numbers(top);
    let is_only_on_top = |test: &dyn Fn(&[f64]) -> bool| test(&names) && !below.iter().any(|row| test(&numbers(row)));
    let is_fraction = |text: &[u8]| text.iter().any(|byte| b".,".contains(byte));
    let is_whole_over_fractions =
        |col| !is_fraction(top.text(col)) && below.iter().any(|row| is_fraction(row.text(col)));

    let counts_up = names.array_windows().all(|[a, b]| *b == a + 1.0);
    (names.len() > 1 && are_years(&names) && (counts_up || is_only_on_top(&are_years)))
        || (names.len() > 2 && names[0] == 0.0 && counts_up)
        || (names.len() > 2 && rises(&names) && (0..top.fields.len()).all(is_whole_over_fractions))
        || (names.len() > 3 && !below.is_empty() && is_only_on_top(&is_evenly_spaced))
}
