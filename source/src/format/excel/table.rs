//! Streams the table on a sheet to a sink. Only the first rows, and those that may be a footer, are held.

use std::fs::File;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::text::folded;
use fedra_common::{Error, Result, ensure};

use super::cell::{Content, letters};
use super::footer::Footer;
use super::layout::Layout;
use super::options::SheetOptions;
use super::rows::{Row, Rows};
use super::sheet;
use super::workbook::Workbook;
use crate::builder::{RowSink, Value};
use crate::child::Request;
use crate::columns::{default_names, pick};
use crate::header::SAMPLE_ROWS;
use crate::settings::Settings;

/// If only names are requested, the columns of a table with no header have empty ones.
pub fn decode(file: &File, request: &Request, sink: &mut dyn RowSink) -> Result<()> {
    let settings = &SheetOptions::settings(&request.options)?;
    let mut book = Workbook::open(file)?;
    let sheet = sheet::choose(&mut book, settings.sheet.as_ref())?;
    let merged = book.merged_cells(&sheet)?;
    let is_skipped = |row: &Result<Row>| row.as_ref().is_ok_and(|row| row.index < settings.skip.unwrap_or(0));
    let mut rows = Rows::new(book.cells(&sheet)?, merged).skip_while(is_skipped);
    let sample = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<Vec<_>>>()?;
    let layout = Layout::find(&sample, settings)?;
    if request.names_only {
        return sink.columns(untyped(layout.names.unwrap_or_else(|| vec![String::new(); layout.columns.len()])));
    }
    let has_records = sample.last().is_some_and(|row| row.index >= layout.first_row);
    // A sheet's only row may be a record. Unless the steward vouches for it, no name is looked up there.
    let is_header_confirmed = settings.header.is_some() || !settings.declared_columns.is_empty();
    if let Some(wanted) = &request.columns
        && (sample.is_empty() || !(has_records || is_header_confirmed))
    {
        return sink.columns(untyped(wanted.clone()));
    }
    let mut records = Records::declare(&layout, request.columns.as_deref(), settings, sink)?;
    let (mut footer, mut emit) = (Footer::new(&layout, settings), |row: &Row| records.add(row));
    for row in sample.into_iter().map(Ok).chain(rows) {
        let row = row?;
        if row.index >= layout.first_row {
            footer.push(row, &mut emit)?;
        }
    }
    footer.finish(&mut emit)
}

fn untyped(names: Vec<String>) -> Vec<Column> {
    names.into_iter().map(|name| Column { name, kind: ColumnType::String }).collect()
}

pub fn uncalculated() -> Error {
    Error::invalid("a formula was saved without its value")
        .with_help("open the workbook in a spreadsheet program, have it calculated and save it, or paste the values")
}

/// Gives the picked cells of each record to the sink.
struct Records<'a> {
    layout: &'a Layout,
    settings: &'a Settings,
    sink: &'a mut dyn RowSink,
    /// The positions in the table of the picked columns, each with its missing codes.
    picks: Vec<(usize, &'a [String])>,
    is_projected: bool,
    next_row: usize,
}

impl<'a> Records<'a> {
    fn declare(
        layout: &'a Layout,
        wanted: Option<&[String]>,
        settings: &'a Settings,
        sink: &'a mut dyn RowSink,
    ) -> Result<Self> {
        let names = layout.names.clone().map_or_else(|| default_names(layout.columns.len()), Ok)?;
        let help = match layout.names {
            Some(_) => "check the name; if the names are not in the first row, state `skip`",
            None => {
                "the sheet is read with no header, so its columns are C1, C2 and so on; if it has one, state `header`"
            }
        };
        let picks = match wanted {
            Some(wanted) => pick(&names, wanted).map_err(|error| error.with_help(help))?,
            None => (0..names.len()).collect(),
        };
        sink.columns(untyped(picks.iter().map(|&at| names[at].clone()).collect()))?;
        let codes = |at: usize| settings.missing_codes.get(&folded(&names[at])).map_or(&[][..], Vec::as_slice);
        let picks = picks.into_iter().map(|at| (at, codes(at))).collect();
        Ok(Self { layout, settings, sink, picks, is_projected: wanted.is_some(), next_row: layout.first_row })
    }

    fn add(&mut self, row: &Row) -> Result<()> {
        let (columns, settings) = (&self.layout.columns, self.settings);
        let in_cell = |error: Error, col: usize| error.with_private(format!("cell {}{}", letters(col), row.index + 1));
        let mut outside = row.cells.iter().filter(|cell| columns.binary_search(&cell.col).is_err());
        if !self.is_projected
            && let Some(cell) = outside.next()
        {
            let error = Error::invalid("a column with no name holds data, further down than the first rows");
            return Err(in_cell(error.with_help("name the column in a header, or delete the cell"), cell.col));
        }
        if row.cells.iter().all(|cell| columns.binary_search(&cell.col).is_err()) {
            return Ok(());
        }
        // A blank row is a missing value in a table of one column, and a record where the rows were counted.
        if columns.len() == 1 || settings.rows.is_some() {
            for _ in self.next_row..row.index {
                self.sink.row(&vec![empty(settings)?; self.picks.len()])?;
            }
        }
        self.next_row = row.index + 1;
        let value = |&(at, codes): &(usize, &[String])| {
            let cell = row.get(columns[at]).map_or_else(|| empty(settings), |content| value(content, codes, settings));
            cell.map_err(|error| in_cell(error.within(format_args!("column {}", at + 1)), columns[at]))
        };
        self.sink.row(&self.picks.iter().map(value).collect::<Result<Vec<_>>>()?)
    }
}

fn empty(settings: &Settings) -> Result<Value<'static>> {
    ensure!(settings.fill != Some(false), "a cell is empty, and `fill` is FALSE");
    Ok(settings.default.filter(|default| !default.is_nan()).map_or(Value::Missing, Value::Number))
}

fn value<'a>(content: &'a Content, missing_codes: &[String], settings: &Settings) -> Result<Value<'a>> {
    Ok(match content {
        Content::Number(number) => Value::Number(*number),
        Content::Boolean(truth) => Value::Boolean(*truth),
        Content::Date(days) => Value::Date(*days),
        Content::Duration(days) => Value::Duration(*days),
        Content::Text(text) => Value::Text(text),
        Content::NotAvailable => Value::Missing,
        Content::Error(code) if settings.is_na_string(code.as_bytes()) || missing_codes.contains(code) => {
            Value::Missing
        }
        Content::Error(_) => {
            return Err(Error::invalid("a cell holds the error of a formula, such as #DIV/0! or #REF!")
                .with_help("mend the formula or, if the error means missing, list it in `naStrings`"));
        }
        Content::Uncalculated => return Err(uncalculated()),
    })
}
