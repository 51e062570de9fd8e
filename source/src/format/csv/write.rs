//! Writing CSV that reads back unchanged and is safe to open in a spreadsheet.

use std::io::{self, Write};

use serde_json::json;

use super::fields::needs_formula_guard;
use crate::Contents;
use crate::format::MtdKeys;
use crate::output::Output;
use crate::settings::Settings;
use fedra_common::Matrix;
use fedra_common::data::frame::{ColumnType, Frame, date, spelling};
use fedra_common::text::Double;

pub fn write_matrix(out: &mut Output, cells: &Matrix, names: Option<&[String]>, settings: &Settings) -> io::Result<()> {
    let mut csv = Writer::new(out, cells.shape().cols, settings);
    if settings.header == Some(true) {
        csv.record(|csv, col| match names {
            Some(names) => csv.text(&names[col]),
            None => write!(csv.out, "C{}", col + 1),
        })?;
    }
    (0..cells.shape().rows.min(cells.shape().cells())).try_for_each(|row| {
        csv.record(|csv, col| match cells.get(row, col) {
            0.0 if settings.sparse && csv.cols > 1 => Ok(()),
            0.0 => csv.out.write_all(b"0"),
            value => write!(csv.out, "{}", Double(value)),
        })
    })
}

pub fn write_frame(out: &mut Output, frame: &Frame, settings: &Settings) -> io::Result<()> {
    let mut csv = Writer::new(out, frame.columns.len(), settings);
    if settings.header == Some(true) {
        csv.record(|csv, col| csv.text(&frame.columns[col].name))?;
    }
    (0..frame.numbers.shape().rows).try_for_each(|row| {
        csv.record(|csv, col| match (frame.columns[col].kind, frame.numbers.get(row, col)) {
            _ if let Some(text) = frame.text(row, col) => csv.text(text),
            (_, number) if number.is_nan() => csv.text(""),
            (ColumnType::String | ColumnType::Text | ColumnType::Category, number) => csv.text(&spelling(number)),
            (ColumnType::Boolean, number) => write!(csv.out, "{}", number != 0.0),
            (ColumnType::Int64 | ColumnType::Int32, number) => write!(csv.out, "{number}"),
            (ColumnType::Fp32, number) if number.is_finite() => write!(csv.out, "{:?}", number as f32),
            (ColumnType::Date, number) => write!(csv.out, "{}", date::format(number)),
            (ColumnType::Fp32 | ColumnType::Fp64 | ColumnType::Duration | ColumnType::Unknown, number) => {
                write!(csv.out, "{}", Double(number))
            }
        })
    })
}

pub fn mtd_keys(contents: &Contents, settings: &Settings) -> MtdKeys {
    let mut keys =
        vec![("header", json!(settings.header == Some(true))), ("sep", json!(settings.separator.map(char::from)))];
    // Without this, a site would take the zeros that were left empty for missing values.
    if settings.sparse && matches!(contents, Contents::Matrix { .. }) {
        keys.push(("default", json!(0.0)));
    }
    keys
}

struct Writer<W> {
    out: W,
    cols: usize,
    separator: u8,
}

impl<W: Write> Writer<W> {
    fn new(out: W, cols: usize, settings: &Settings) -> Self {
        Self { out, cols, separator: settings.separator.unwrap_or(b',') }
    }

    fn record(&mut self, mut field: impl FnMut(&mut Self, usize) -> io::Result<()>) -> io::Result<()> {
        (0..self.cols).try_for_each(|col| {
            field(self, col)?;
            self.out.write_all(&[if col + 1 < self.cols { self.separator } else { b'\n' }])
        })
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        if text.contains('\0') {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "CSV cannot hold a NUL character"));
        }
        let guard = if needs_formula_guard(text) { "'" } else { "" };
        // Any common separator is quoted, because a spreadsheet splits on the one of its own country.
        let needs_quotes = text.bytes().any(|byte| byte == self.separator || b"\",;\t\r\n".contains(&byte))
            || text.trim_ascii() != text
            || text.starts_with('\u{feff}')
            || text.starts_with("sep=")
            || (text.is_empty() && self.cols == 1);
        if needs_quotes {
            write!(self.out, "\"{guard}{}\"", text.replace('"', "\"\""))
        } else {
            write!(self.out, "{guard}{text}")
        }
    }
}
