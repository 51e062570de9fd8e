//! Working out from the first lines of a CSV file how it is laid out. What is stated is never second-guessed, and what
//! the lines leave open is an error that names the option to state. Nothing here knows what a script asks for.

use std::collections::BTreeMap;
use std::path::Path;

use super::fields::{Field, Fields};
use super::number::Notation;
use crate::blocks::{Position, at_line, count_line_breaks, split_line};
use crate::columns::check_width;
use crate::format::unzipped;
use crate::header::{HeaderSniffer, Row, SAMPLE_ROWS};
use crate::settings::Settings;
use fedra_common::memory::Buffer;
use fedra_common::text::folded;
use fedra_common::{Error, Result};

/// The separators that are tried, in order of preference: where a comma splits rows as evenly as another mark does, it
/// is a decimal comma.
const SEPARATORS: [u8; 4] = *b"\t;|,";

pub struct Layout<'a> {
    pub separator: u8,
    /// The number of fields in every record.
    pub width: usize,
    pub header: Option<Record<'a>>,
    /// The first few records of data.
    pub sample: Vec<Record<'a>>,
    /// Where the data starts.
    pub start: Position,
    /// The number of lines above the header, if a title is among them.
    pub title_lines: Option<usize>,
}

pub struct Record<'a> {
    pub fields: Buffer<Field<'a>>,
    /// The text from the start of this record on.
    from: &'a [u8],
    /// The text from the next record on.
    after: &'a [u8],
}

impl Row for Record<'_> {
    fn width(&self) -> usize {
        self.fields.len()
    }

    fn text(&self, col: usize) -> &[u8] {
        self.fields.get(col).map_or(&[], |field| field.trimmed())
    }
}

impl<'a> Layout<'a> {
    /// Works the layout out from `head`, which is the start of the file in whole lines.
    pub fn find(head: &'a [u8], name: &Path, settings: &Settings) -> Result<Self> {
        let mut text = head;
        for _ in 0..settings.skip.unwrap_or(0) {
            if text.is_empty() {
                return Err(Error::invalid("`skip` goes past the top of the file"));
            }
            text = split_line(text).1;
        }
        let separator = match split_line(text) {
            // Excel's way of stating the separator.
            (&[b's', b'e', b'p', b'=', separator], rest) => {
                text = rest;
                settings.separator.unwrap_or(separator)
            }
            _ => choose_separator(text, name, settings)?,
        };
        let position = |rest: &[u8]| {
            let offset = head.len() - rest.len();
            Position { offset, line: 1 + count_line_breaks(&head[..offset]) }
        };

        let mut sample = records(text, separator, settings)?;
        let sniffer = HeaderSniffer { settings };
        let (usual, _) = usual_width(&sample);
        let titles = sample.drain(..sniffer.count_titles(&sample, usual, |record| record.width() != usual)).count();
        let title_lines = sample.first().filter(|_| titles > 0).map(|first| position(first.from).line - 1);
        let is_rectangle = sample.get(1).is_some_and(|second| second.width() == sample[0].width());
        let units = (settings.infers_layout() && is_rectangle && sniffer.has_units(&sample)).then(|| sample.remove(1));
        let has_header = match sample.split_first() {
            Some((first, below)) => sniffer
                .is_header(first, below)
                .map_err(|error| at_line(error, position(first.from).line, split_line(first.from).0))?,
            None => false,
        };
        let width = sample.first().map_or(0, |first| first.fields.len());
        let header = has_header.then(|| sample.remove(0));
        let data = match (&header, sample.first()) {
            (Some(header), _) => units.as_ref().unwrap_or(header).after,
            // Blank lines at the top are rows only where a count of rows vouches for them.
            (None, Some(first)) if settings.rows.is_none() => first.from,
            _ => text,
        };
        let is_blank_column = width == 0 && settings.cols == Some(1) && settings.rows.is_some();
        Ok(Self {
            separator,
            width: width.max(is_blank_column.into()),
            header,
            sample,
            start: position(data),
            title_lines,
        })
    }

    /// The margins: columns with no name and no data, like the one that a separator at the end of each line makes.
    pub fn margins(&self, settings: &Settings) -> Result<Vec<usize>> {
        let is_empty = |col| self.header.iter().chain(&self.sample).all(|record| record.text(col).is_empty());
        let last = self.width.saturating_sub(1);
        Ok(match settings.cols {
            Some(cols) if cols == self.width => Vec::new(),
            _ if self.header.is_some() => (0..self.width).filter(|&col| is_empty(col)).collect(),
            _ if last == 0 || !is_empty(last) => Vec::new(),
            Some(_) => vec![last],
            None if settings.infers_layout() && settings.declared_columns.is_empty() => {
                return Err(Error::invalid(
                    "it is unclear whether the last column is missing values or no column at all",
                )
                .with_help("the first rows all end in a separator: state `cols`, or add a header"));
            }
            None => Vec::new(),
        })
    }

    /// How the file's numbers are written, if that is stated or shown by a cell of a column that is not stated to be text.
    pub fn notation(&self, names: &[String], is_text: impl Fn(usize) -> bool, settings: &Settings) -> Option<Notation> {
        if let Some(decimal_mark) = settings.decimal_mark {
            return Some(Notation { decimal_mark, allows_groups: true });
        }
        if !settings.is_data_set {
            return Some(Notation::POINT);
        }
        let shown_by = |is_evidence: &dyn Fn(usize) -> bool| {
            let columns: Vec<usize> = (0..self.width).filter(|&col| !is_text(col) && is_evidence(col)).collect();
            let proves = |notation: Notation, other: Notation| {
                self.cells(&columns)
                    .any(|cell| notation.parse(cell).is_some() && other.with_groups().parse(cell).is_none())
            };
            if proves(Notation::POINT, Notation::COMMA) {
                return Some(Notation::POINT);
            }
            proves(Notation::COMMA, Notation::POINT).then_some(Notation::COMMA)
        };
        // A code or a note may look like a number in the other notation, so the likeliest columns decide first.
        shown_by(&|col| settings.declared_columns.contains(&folded(&names[col])))
            .or_else(|| shown_by(&|col| HeaderSniffer { settings }.is_mostly_numbers(&self.sample, col)))
            .or_else(|| shown_by(&|_| true))
    }

    fn cells(&self, columns: &[usize]) -> impl Iterator<Item = &[u8]> {
        self.sample.iter().flat_map(move |record| columns.iter().map(|&col| record.text(col)))
    }
}

/// The first records that are not empty, up to any fault in the quoting, which reading the data then reports.
fn records<'a>(text: &'a [u8], separator: u8, settings: &Settings) -> Result<Vec<Record<'a>>> {
    let mut records = Vec::new();
    let mut cursor = Fields::new(text, separator);
    // A header is never empty, so empty fields can be data only if there is none.
    let empty_rows_are_data = !settings.infers_layout() && settings.header != Some(true);
    while !cursor.rest.is_empty() && records.len() < SAMPLE_ROWS {
        if cursor.skip_empty_line(!empty_rows_are_data) {
            continue;
        }
        let (from, mut fields) = (cursor.rest, Buffer::new());
        loop {
            let Ok(field) = cursor.field() else { return Ok(records) };
            fields.push(field)?;
            check_width(fields.len())?;
            if !cursor.advance() {
                break;
            }
        }
        records.push(Record { fields, from, after: cursor.rest });
    }
    Ok(records)
}

/// The most common number of fields, and how many records have it.
fn usual_width(records: &[Record]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for record in records {
        *counts.entry(record.fields.len()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

fn choose_separator(text: &[u8], name: &Path, settings: &Settings) -> Result<u8> {
    let default = settings.separator_for(unzipped(name));
    if settings.separator.is_some() || (settings.cols.is_some() && !settings.is_data_set) {
        return Ok(default);
    }
    let (mut best, mut most_records) = (default, 0);
    for separator in SEPARATORS {
        let (width, count) = usual_width(&records(text, separator, settings)?);
        if width > 1 && count > most_records {
            (best, most_records) = (separator, count);
        }
    }
    let names_two_columns = settings.declared_columns.contains("c2");
    if best == b',' && !names_two_columns && has_decimal_commas(&records(text, best, settings)?, settings)? {
        return Ok(if default == b',' { b';' } else { default });
    }
    if best == default || settings.is_data_set {
        return Ok(best);
    }
    let [best, default] = [best, default].map(|separator| format!("{:?}", char::from(separator).to_string()));
    Err(Error::invalid(format!("the fields seem to be separated by {best}, not by {default}"))
        .with_help(format!("state the separator: sep={best}")))
}

/// Whether records that were split at commas are really one column of numbers such as `22,5`, under a name or not.
fn has_decimal_commas(records: &[Record], settings: &Settings) -> Result<bool> {
    let is_digits = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    // What is written counts, since quotes or a space after the comma rule a number out.
    let is_decimal = |record: &&Record| {
        let line = split_line(record.from).0.trim_ascii();
        record.fields.len() == 2 && line.strip_prefix(b"-").unwrap_or(line).split(|&byte| byte == b',').all(is_digits)
    };
    let split: Vec<_> = records.iter().filter(|record| record.fields.len() > 1).collect();
    if !split.iter().all(is_decimal) || settings.cols.is_some_and(|cols| cols != 1) {
        return Ok(false);
    }
    if settings.cols.is_some() || settings.decimal_mark.is_some() || !settings.is_data_set {
        return Ok(settings.decimal_mark.map_or(settings.is_data_set, |mark| mark == b','));
    }
    // Programs write either a fixed number of decimals or no final zero. Digits that all stay below 5 are class codes.
    let fractions = || split.iter().map(|record| record.text(1));
    let is_fixed = fractions().all(|digits| digits.len() == split[0].text(1).len());
    let is_trimmed = fractions().all(|digits| !digits.ends_with(b"0"));
    if !(is_fixed || is_trimmed) || fractions().all(|digits| matches!(digits, [b'0'..=b'4'])) {
        return Ok(false);
    }
    Err(Error::invalid("it is unclear whether the commas separate two columns or mark decimals in one")
        .with_help(r#"state sep="," for two columns or dec="," for one"#))
}
