//! Working out from the first lines of a CSV file how it is laid out. What is stated is never second-guessed, and what
//! the lines leave open is an error that names the option to state.

use std::collections::BTreeMap;
use std::path::Path;

use super::fields::{Field, Fields};
use super::number::{self, Notation};
use crate::format::columns::{check_width, folded};
use crate::format::input::{at_line, count_line_breaks, split_line};
use crate::format::settings::{DataType, Settings};
use crate::memory::Buffer;
use crate::{Error, Result};

/// In order of preference: where a comma splits rows as evenly as another mark does, it is a decimal comma.
const SEPARATORS: [u8; 4] = *b"\t;|,";
const SAMPLE_RECORDS: usize = 200;

pub struct Layout<'a> {
    pub separator: u8,
    /// The number of fields in every record.
    pub width: usize,
    pub header: Option<Record<'a>>,
    /// The first few records of data.
    pub sample: Vec<Record<'a>>,
    /// The byte and the line at which the data starts.
    pub start: (usize, usize),
}

pub struct Record<'a> {
    pub fields: Buffer<Field<'a>>,
    /// The text from this record on, and from the next line on.
    from: &'a [u8],
    after: &'a [u8],
}

impl Record<'_> {
    fn text(&self, col: usize) -> &[u8] {
        self.fields.get(col).map_or(&[], |field| field.trimmed())
    }

    fn filled(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(|field| field.trimmed()).filter(|text| !text.is_empty())
    }

    fn has_names(&self, wanted: &[String]) -> bool {
        let names: Vec<_> = self.filled().map(|name| folded(&String::from_utf8_lossy(name))).collect();
        wanted.iter().any(|name| names.contains(&folded(name)))
    }
}

impl<'a> Layout<'a> {
    /// `head` is the start of the file, in whole lines.
    pub fn find(head: &'a [u8], name: &str, settings: &Settings, wanted: Option<&[String]>) -> Result<Self> {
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
            (offset, 1 + count_line_breaks(&head[..offset]))
        };

        let mut sample = records(text, separator, settings)?;
        let guide = Guide { settings, wanted };
        sample.drain(..guide.count_titles(&sample));
        let has_header = match sample.split_first() {
            Some((first, below)) => guide
                .is_header(first, below)
                .map_err(|error| at_line(error, position(first.from).1, split_line(first.from).0))?,
            None => false,
        };
        let width = sample.first().map_or(0, |first| first.fields.len());
        let header = has_header.then(|| sample.remove(0));
        let data = match (&header, sample.first()) {
            (Some(header), _) => header.after,
            // Blank lines at the top are rows only where a count of rows vouches for them.
            (None, Some(first)) if settings.rows.is_none() => first.from,
            _ => text,
        };
        let is_blank_column = width == 0 && settings.cols == Some(1) && settings.rows.is_some();
        Ok(Self { separator, width: width.max(is_blank_column.into()), header, sample, start: position(data) })
    }

    /// The columns with no name and no data, like the one that a separator at the end of each line makes.
    pub fn margins(&self, settings: &Settings, wanted: Option<&[String]>) -> Result<Vec<usize>> {
        let is_empty = |col| self.header.iter().chain(&self.sample).all(|record| record.text(col).is_empty());
        let last = self.width.saturating_sub(1);
        Ok(match settings.cols {
            Some(cols) if cols == self.width => Vec::new(),
            _ if self.header.is_some() => (0..self.width).filter(|&col| is_empty(col)).collect(),
            _ if last == 0 || !is_empty(last) => Vec::new(),
            Some(_) => vec![last],
            None if settings.is_as_saved() && wanted.is_none() => {
                return Err(Error::invalid(
                    "it is unclear whether the last column is missing values or no column at all",
                )
                .with_help("the first rows all end in a separator: state `cols`, or add a header"));
            }
            None => Vec::new(),
        })
    }

    /// How the numbers in the given columns are written.
    pub fn notation(&self, columns: &[usize], settings: &Settings) -> Result<Notation> {
        if let Some(decimal_mark) = settings.decimal_mark {
            return Ok(Notation { decimal_mark, allows_groups: true });
        }
        if !settings.is_data_set {
            return Ok(Notation::POINT);
        }
        let cells = || self.sample.iter().flat_map(|record| columns.iter().map(|&col| record.text(col)));
        let proves = |notation: Notation, other: Notation| {
            cells().any(|cell| notation.parse(cell).is_some() && other.with_groups().parse(cell).is_none())
        };
        if proves(Notation::POINT, Notation::COMMA) {
            return Ok(Notation::POINT);
        }
        if proves(Notation::COMMA, Notation::POINT) {
            return Ok(Notation::COMMA);
        }
        // Semicolons come from countries where a point marks thousands.
        let is_open = |cell: &&[u8]| {
            number::is_number_somehow(cell) && (cell.contains(&b',') || self.separator == b';' && cell.contains(&b'.'))
        };
        match cells().find(is_open) {
            Some(cell) => Err(number::unclear_notation().with_private(String::from_utf8_lossy(cell))),
            None => Ok(Notation::POINT),
        }
    }
}

/// The first records that are not empty, up to any fault in the quoting, which reading the data then reports.
fn records<'a>(text: &'a [u8], separator: u8, settings: &Settings) -> Result<Vec<Record<'a>>> {
    let mut records = Vec::new();
    let mut cursor = Fields::new(text, separator);
    // A header is never empty, so empty fields can be data only if there is none.
    let empty_rows_are_data = !settings.is_as_saved() && settings.header != Some(true);
    while !cursor.rest.is_empty() && records.len() < SAMPLE_RECORDS {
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
    records.iter().for_each(|record| *counts.entry(record.fields.len()).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}

fn choose_separator(text: &[u8], name: &str, settings: &Settings) -> Result<u8> {
    let default = settings.separator_for(Path::new(name));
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
    if best == default || settings.is_data_set {
        return Ok(best);
    }
    let [best, default] = [best, default].map(|separator| format!("{:?}", char::from(separator).to_string()));
    Err(Error::invalid(format!("the fields seem to be separated by {best}, not by {default}"))
        .with_help(format!("state the separator: sep={best}")))
}

#[derive(Clone, Copy, PartialEq)]
enum Looks {
    Missing,
    Number,
    Text,
}

/// Tells titles, a header and data apart.
struct Guide<'a> {
    settings: &'a Settings,
    wanted: Option<&'a [String]>,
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

    /// The sign of a header: text on top of a column of numbers.
    fn has_text_over_numbers(&self, top: &Record, below: &[Record]) -> bool {
        (0..top.fields.len()).filter(|&col| self.looks(top, col) == Looks::Text).any(|col| {
            let count = |looks| below.iter().filter(|record| self.looks(record, col) == looks).count();
            count(Looks::Number) > count(Looks::Text)
        })
    }

    /// The number of records above the header. They are dropped only if a header plainly follows them.
    fn count_titles(&self, records: &[Record]) -> usize {
        let expects_header = self.settings.header.unwrap_or(self.settings.is_as_saved());
        if !expects_header || self.settings.skip.is_some() {
            return 0;
        }
        let (width, _) = usual_width(records);
        let is_lone = |record: &Record| record.filled().count() == 1;
        let is_title = |record: &&Record| is_lone(record) || record.fields.len() != width;
        let (titles, table) = records.split_at(records.iter().take_while(is_title).count());
        let Some((top, below)) = table.split_first() else { return 0 };
        let is_named = self.wanted.is_some_and(|wanted| top.has_names(wanted));
        // In a table of text, a lone cell on top is a title unless a program wrote the file.
        let is_stated = self.settings.header == Some(true)
            && self.settings.rows.is_none()
            && width > 2
            && titles.iter().all(is_lone);
        let is_plain = !self.has(top, Looks::Number) && (is_stated || self.has_text_over_numbers(top, below));
        if is_named || is_plain { titles.len() } else { 0 }
    }

    fn is_header(&self, top: &Record, below: &[Record]) -> Result<bool> {
        if let Some(stated) = self.settings.header {
            return Ok(stated);
        }
        if self.wanted.is_some_and(|wanted| top.has_names(wanted)) {
            return Ok(true);
        }
        if !self.settings.is_as_saved() {
            return Ok(false);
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
            (false, true) if !is_numbered(top) => Ok(false),
            (false, false) if below.is_empty() || !may_hold_text => Ok(self.has(top, Looks::Text)),
            _ => Err(Error::invalid("it is unclear whether the first row holds column names or data")
                .with_help("state `header`, as true or false")),
        }
    }
}

/// Whether a row's numbers count up as column names do: 0, 1, 2 as pandas writes them, or years.
fn is_numbered(record: &Record) -> bool {
    let numbers = || record.filled().filter_map(|text| Notation::POINT.parse(text));
    let counts_up = numbers().zip(numbers().skip(1)).all(|(this, next)| next == this + 1.0);
    match numbers().next() {
        Some(0.0) => counts_up && numbers().count() > 2,
        Some(1900.0..2100.0) => counts_up && numbers().count() > 1,
        _ => false,
    }
}
