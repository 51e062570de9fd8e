//! Telling titles, a header and data apart, in a CSV file or a sheet.
//!
//! Column names leave a site, so a record must not be taken for them. The evidence is the file and its steward's word.
//! What a script asks for is none: the script could confirm a cell by asking for it as a column.

use std::collections::BTreeSet;

use crate::format::csv::number::{self, Notation};
use crate::settings::Settings;
use crate::typing::dates;
use fedra_common::data::frame::ColumnType;
use fedra_common::text::folded;
use fedra_common::{Error, Result};

/// The number of rows at the top of a file from which its layout is found.
pub const SAMPLE_ROWS: usize = 200;

/// A row near the top of a file, with its cells as text.
pub trait Row {
    fn width(&self) -> usize;

    /// The cell without outer spaces. It is empty beyond the row's end.
    fn text(&self, col: usize) -> &[u8];

    /// The cells that are not empty.
    fn filled(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.width()).map(|col| self.text(col)).filter(|text| !text.is_empty())
    }
}

/// What a field seems to hold.
#[derive(Clone, Copy, PartialEq)]
enum CellKind {
    Missing,
    Number,
    /// A date or a duration.
    Date,
    Text,
}

pub struct HeaderSniffer<'a> {
    pub settings: &'a Settings,
}

impl HeaderSniffer<'_> {
    fn kind<R: Row>(&self, record: &R, col: usize) -> CellKind {
        let text = record.text(col);
        if text.is_empty() || self.settings.is_na_string(text) || self.settings.is_default_mark(text) {
            CellKind::Missing
        } else if number::is_number_in_any_notation(text)
            || Notation::POINT.parse(text).or(number::boolean(text)).is_some()
        {
            CellKind::Number
        } else if self.settings.is_data_set && dates::is_date_or_duration(text) {
            CellKind::Date
        } else {
            CellKind::Text
        }
    }

    /// What a cell of the first row seems to hold. A date counts as a number above dates, and elsewhere as a name.
    fn kind_on_top<R: Row>(&self, top: &R, below: &[R], col: usize) -> CellKind {
        match self.kind(top, col) {
            CellKind::Date if self.count(below, col, CellKind::Date) > 0 => CellKind::Number,
            CellKind::Date => CellKind::Text,
            kind => kind,
        }
    }

    fn has<R: Row>(&self, top: &R, below: &[R], kind: CellKind) -> bool {
        (0..top.width()).any(|col| self.kind_on_top(top, below, col) == kind)
    }

    fn count_numbers_and_dates<R: Row>(&self, records: &[R], col: usize) -> usize {
        records.iter().filter(|&record| matches!(self.kind(record, col), CellKind::Number | CellKind::Date)).count()
    }

    fn count<R: Row>(&self, records: &[R], col: usize, kind: CellKind) -> usize {
        records.iter().filter(|&record| self.kind(record, col) == kind).count()
    }

    pub fn is_mostly_numbers<R: Row>(&self, records: &[R], col: usize) -> bool {
        self.count(records, col, CellKind::Number) > self.count(records, col, CellKind::Text)
    }

    pub fn is_mostly_numbers_or_dates<R: Row>(&self, records: &[R], col: usize) -> bool {
        self.count_numbers_and_dates(records, col) > self.count(records, col, CellKind::Text)
    }

    fn text_columns<R: Row>(&self, top: &R, below: &[R]) -> impl Iterator<Item = usize> {
        (0..top.width()).filter(move |&col| self.kind_on_top(top, below, col) == CellKind::Text)
    }

    /// Whether `top` has text above a column of numbers or dates, which suggests a header.
    fn has_text_over_numbers<R: Row>(&self, top: &R, below: &[R]) -> bool {
        self.text_columns(top, below).any(|col| self.is_mostly_numbers_or_dates(below, col))
    }

    /// Whether a text of `top` comes again in the same column, which suggests a record.
    fn recurs<R: Row>(&self, top: &R, below: &[R]) -> bool {
        self.text_columns(top, below).any(|col| below.iter().any(|record| record.text(col) == top.text(col)))
    }

    /// Whether the file alone shows a row with no numbers to be a header. A column of codes such as `V10` and `345`
    /// does not, so some column must hold nothing but numbers or dates.
    fn is_plainly_header<R: Row>(&self, top: &R, below: &[R]) -> bool {
        let is_numeric =
            |col| self.count_numbers_and_dates(below, col) > 0 && self.count(below, col, CellKind::Text) == 0;
        let words = self.text_columns(top, below).filter(|&col| is_numeric(col)).map(|col| top.text(col));
        let words: BTreeSet<_> = words.filter(|word| !may_stand_for_number(word)).collect();
        // A record may have a word or two, such as `refused`, where the others have numbers. Three make a header.
        words.len() >= if self.recurs(top, below) { 3 } else { 1 }
    }

    /// Whether the second of a table's rows belongs to its header, as one of units does. A record may have a word or two
    /// in place of numbers, but then it has its other cells too.
    pub fn has_units<R: Row>(&self, rows: &[R]) -> bool {
        let [names, row, below @ ..] = rows else { return false };
        if self.settings.header == Some(false) || self.has(row, below, CellKind::Number) {
            return false;
        }
        let filled = || (0..row.width()).filter(|&col| !row.text(col).is_empty());
        let is_stated_cell = |col: usize| {
            let name = String::from_utf8_lossy(names.text(col));
            let mut codes = self.settings.missing_codes.get(&folded(&name)).into_iter().flatten();
            codes.any(|code| code.as_bytes() == row.text(col))
                || self.settings.stated_type(&name, col).is_some_and(ColumnType::holds_text)
        };
        let is_over_numbers = |&col: &usize| self.is_mostly_numbers_or_dates(below, col) && !is_stated_cell(col);
        let words: BTreeSet<_> = filled().filter(is_over_numbers).map(|col| row.text(col)).collect();
        let is_bracketed = row.filled().all(|text| matches!(text, [b'(' | b'[', .., b')' | b']']));
        let has_only_words = filled().all(|col| is_over_numbers(&col));
        let is_partial = filled().count() < row.width();
        self.is_plainly_header(row, below)
            && (is_bracketed || words.len() > 2 || (has_only_words && (words.len() > 1 || is_partial)))
    }

    /// Whether the row holds the names that the steward has declared.
    fn is_declared<R: Row>(&self, top: &R, below: &[R]) -> bool {
        let cells: BTreeSet<_> = top.filled().map(|cell| folded(&String::from_utf8_lossy(cell))).collect();
        // `C1` is also how a steward names a column of a file with no header, in which a cell may happen to be `C1`.
        let is_all_positions = cells.iter().all(|cell| is_position(cell));
        let declared = &self.settings.declared_columns;
        let found = declared.intersection(&cells).filter(|name| is_all_positions || !is_position(name)).count();
        if found == 0 {
            return false;
        }
        // With a name misspelt, the others still count, so that the error can say which one it is.
        let is_like_a_record = self.recurs(top, below)
            || (self.has(top, below, CellKind::Number) && !self.has_text_over_numbers(top, below));
        found == declared.len() || !is_like_a_record
    }

    /// The number of records above the header of a table of this width. They have one cell or do not fit the table, and
    /// are dropped only if a header plainly follows them.
    pub fn count_titles<R: Row>(&self, records: &[R], width: usize, is_misfit: impl Fn(&R) -> bool) -> usize {
        let expects_header = self.settings.header.unwrap_or(self.settings.is_data_set);
        if !expects_header || self.settings.skip.is_some() {
            return 0;
        }
        let is_lone = |record: &R| record.filled().count() == 1;
        let is_title = |record: &&R| is_lone(record) || is_misfit(record);
        let (titles, table) = records.split_at(records.iter().take_while(is_title).count());
        let Some((top, below)) = table.split_first() else { return 0 };
        let is_named = self.is_declared(top, below);
        // In a table of text, a lone cell on top is a title unless a program wrote the file.
        let is_stated = self.settings.header == Some(true)
            && self.settings.rows.is_none()
            && width > 2
            && titles.iter().all(is_lone);
        let is_plain = !self.has(top, below, CellKind::Number) && (is_stated || self.has_text_over_numbers(top, below));
        if is_named || is_plain { titles.len() } else { 0 }
    }

    pub fn is_header<R: Row>(&self, top: &R, below: &[R]) -> Result<bool> {
        if let Some(stated) = self.settings.header {
            return Ok(stated);
        }
        if !self.settings.is_data_set {
            return Ok(false);
        }
        if self.is_declared(top, below) {
            return Ok(true);
        }
        let has_numbers = self.has(top, below, CellKind::Number);
        let has_text_over_numbers = self.has_text_over_numbers(top, below);
        // If `rows` is stated, a header that is taken for data shows later as a wrong number of rows.
        if !self.settings.infers_layout() && (has_numbers || !has_text_over_numbers) {
            return Ok(false);
        }
        let lacks_name = |col| top.text(col).is_empty() && below.iter().any(|record| !record.text(col).is_empty());
        match (has_text_over_numbers, has_numbers) {
            // Only the first column may lack a name: pandas and R put row labels there.
            (true, false) if self.settings.infers_layout() && (1..top.width()).any(lacks_name) => Err(Error::invalid(
                "it is unclear whether the first row is a header or a title: some columns have no name",
            )
            .with_help("state `header` as true, or state the lines above the table with `skip`")),
            (true, false) if self.is_plainly_header(top, below) => Ok(true),
            (false, true) if !may_be_names(top, below) => Ok(false),
            (false, false) if below.is_empty() || !self.has(top, below, CellKind::Text) => {
                Ok(self.has(top, below, CellKind::Text))
            }
            _ => Err(Error::invalid("it is unclear whether the first row holds column names or data")
                .with_help("state `header`, as true or false; if a title is above the names, state `skip` too")),
        }
    }
}

/// Whether a record could well have this text in a column of numbers or dates: a bound such as `<5`, a date that does
/// not exist such as `0000-00-00`, or a way to say "missing".
pub fn may_stand_for_number(text: &[u8]) -> bool {
    const WORDS: [&str; 13] = [
        "nat",
        "n/a",
        "#n/a",
        "n.a.",
        "null",
        "none",
        "missing",
        "unknown",
        "refused",
        "declined",
        "pending",
        "not done",
        "not measured",
    ];
    let text = folded(&String::from_utf8_lossy(text));
    let bound = text.strip_prefix(['<', '>', '≤', '≥']).map(|rest| rest.trim_start_matches(['=', ' ']));
    let is_like_a_date = text.starts_with(|sign: char| sign.is_ascii_digit())
        && text.matches(|sign: char| sign.is_ascii_digit()).count() >= 4
        && text.matches(['-', '.', '/']).count() >= 2;
    WORDS.contains(&text.as_str())
        || is_like_a_date
        || text.chars().all(|sign| "-.*/_: ".contains(sign))
        || bound.is_some_and(|number| number::is_number_in_any_notation(number.as_bytes()))
}

/// Whether a folded name is like `c1`, as columns with no header are named.
fn is_position(name: &str) -> bool {
    name.strip_prefix('c').is_some_and(|number| number.parse::<usize>().is_ok())
}

/// Whether a row of numbers may be column names: 0, 1, 2 as pandas writes them, years, doses or wavelengths.
fn may_be_names<R: Row>(top: &R, below: &[R]) -> bool {
    let numbers = |record: &R| record.filled().filter_map(|text| Notation::POINT.parse(text)).collect::<Vec<_>>();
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
        || (names.len() > 2 && rises(&names) && (0..top.width()).all(is_whole_over_fractions))
        || (names.len() > 3 && !below.is_empty() && is_only_on_top(&is_evenly_spaced))
}
