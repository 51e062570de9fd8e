//! Finds the table in the first rows of a sheet: its titles, its header and its columns. The rules are those of CSV
//! files, and as there, nothing here knows what a script asks for.

use std::collections::BTreeSet;

use fedra_common::{Error, Result};

use super::cell::Content;
use super::footer;
use super::rows::Row;
use crate::header::{self, HeaderSniffer};
use crate::settings::Settings;

pub struct Layout {
    /// The columns of the sheet that the table has, from left to right.
    pub columns: Vec<usize>,
    /// The name of each, if there is a header.
    pub names: Option<Vec<String>>,
    /// The index of the first row below any header.
    pub first_row: usize,
    /// For each column, the most words that a cell of a record near the top has. 0 if it is one of numbers or dates.
    pub most_words: Vec<usize>,
}

/// Some cells of a row, as the rules for headers see them.
struct Texts {
    cells: Vec<String>,
    may_be_title: bool,
}

impl header::Row for Texts {
    fn width(&self) -> usize {
        self.cells.len()
    }

    fn text(&self, col: usize) -> &[u8] {
        self.cells.get(col).map_or(&[], String::as_bytes)
    }
}

impl Layout {
    /// Finds the layout from `sample`, the first rows of the sheet.
    pub fn find(sample: &[Row], settings: &Settings) -> Result<Self> {
        let sniffer = HeaderSniffer { settings };
        let sample = without_footer(sample);
        let table = &sample[count_titles(sample, &sniffer)..];
        let mut columns = used_columns(table);
        let mut rows: Vec<Texts> = table.iter().map(|row| texts(row, &columns)).collect();
        let Some(top) = table.first() else {
            return Ok(Self { columns, names: None, first_row: 0, most_words: Vec::new() });
        };
        let has_units = sniffer.has_units(&rows);
        if has_units {
            rows.remove(1);
        }
        let in_top_row = |error: Error| error.with_private(format!("row {}", top.index + 1));
        let header_rows = match sniffer.is_header(&rows[0], &rows[1..]).map_err(in_top_row)? {
            true => 1 + usize::from(has_units),
            false => 0,
        };
        let (header, records) = table.split_at(header_rows);
        if header.is_empty() {
            columns = unnamed_columns(&columns, settings);
        } else if top.cells.iter().any(|cell| cell.content == Content::Uncalculated) {
            return Err(in_top_row(super::table::uncalculated()));
        }
        let name = |&col: &usize| top.get(col).map(Content::name).unwrap_or_default();
        Ok(Self {
            names: (header_rows > 0).then(|| columns.iter().map(name).collect()),
            first_row: header.last().map_or(top.index, |row| row.index + 1),
            most_words: most_words(records, &columns, &sniffer),
            columns,
        })
    }
}

fn texts(row: &Row, columns: &[usize]) -> Texts {
    let text = |&col: &usize| match row.get(col) {
        None => String::new(),
        Some(Content::NotAvailable | Content::Error(_) | Content::Uncalculated) => "NaN".into(),
        Some(other) => other.name(),
    };
    Texts { cells: columns.iter().map(text).collect(), may_be_title: false }
}

fn used_columns(rows: &[Row]) -> Vec<usize> {
    Vec::from_iter(rows.iter().flat_map(|row| &row.cells).map(|cell| cell.col).collect::<BTreeSet<_>>())
}

/// The columns of a table with no header. They are known by their places, so an empty one among them counts.
fn unnamed_columns(used: &[usize], settings: &Settings) -> Vec<usize> {
    let (first, end) = (used[0], used[used.len() - 1] + 1);
    match settings.cols {
        Some(cols) if cols >= end && cols <= super::rows::MAX_COLUMNS => (0..cols).collect(),
        _ => (first..end).collect(),
    }
}

/// Leaves out last rows that may be notes or totals, since they are no evidence of what a column holds.
fn without_footer(mut rows: &[Row]) -> &[Row] {
    let is_wide = rows.iter().any(|row| row.cells.len() > 1);
    while let [above @ .., last] = rows
        && is_wide
        && above.iter().filter(|row| row.cells.len() > 1).count() > 1
        && (last.lone_text().is_some() || footer::is_labelled(last))
    {
        rows = above;
    }
    rows
}

/// The number of rows above the header: titles, details of the export, and names of groups of columns.
fn count_titles(rows: &[Row], sniffer: &HeaderSniffer) -> usize {
    let columns = used_columns(rows);
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let first_full = rows.iter().position(|row| row.cells.len() == width).unwrap_or(0);
    // Rows that are set apart by a blank one are titles, unless they are as good as full.
    let last_gap = rows.iter().take(first_full + 1).rposition(|row| row.follows_gap).unwrap_or(0);
    let as_texts = |(at, row): (usize, &Row)| {
        let is_apart = at < last_gap && row.cells[0].col <= rows[first_full].cells[0].col;
        let is_sparse = 2 * row.cells.len() <= width;
        Texts {
            may_be_title: is_apart || is_sparse || row.has_wide_cell || row.label().ends_with(':'),
            ..texts(row, &columns)
        }
    };
    let rows: Vec<Texts> = rows.iter().enumerate().map(as_texts).collect();
    sniffer.count_titles(&rows, width, |row| row.may_be_title)
}

fn most_words(records: &[Row], columns: &[usize], sniffer: &HeaderSniffer) -> Vec<usize> {
    let is_record = |row: &&Row| columns.len() == 1 || row.lone_text().is_none();
    let rows: Vec<Texts> = records.iter().filter(is_record).map(|row| texts(row, columns)).collect();
    let most = |col: usize| match sniffer.is_mostly_numbers_or_dates(&rows, col) {
        true => 0,
        false => rows.iter().map(|row| row.cells[col].split_whitespace().count()).max().unwrap_or(0),
    };
    (0..columns.len()).map(most).collect()
}
