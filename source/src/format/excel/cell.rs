//! One cell of a sheet, with its dates and durations in days.

use calamine::{CellErrorType, Data, ExcelDateTime, ExcelDateTimeType};
use fedra_common::data::frame::{date, spelling};

use crate::format::csv::number::Notation;

const MILLISECONDS_PER_DAY: i128 = 86_400_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Number(f64),
    Boolean(bool),
    Date(f64),
    Duration(f64),
    /// A text that is not empty, without outer spaces.
    Text(String),
    /// `#N/A`, a spreadsheet's way to say "missing".
    NotAvailable,
    /// Any other error, such as `#DIV/0!`.
    Error(String),
    /// A formula that was saved without its value.
    Uncalculated,
}

/// A cell that is not empty. Its row and column count from 0.
#[derive(Clone, Debug)]
pub struct Cell {
    pub row: usize,
    pub col: usize,
    pub content: Content,
    /// Whether it has a formula that sums or averages its own column.
    pub is_summary: bool,
}

impl Content {
    /// `None` if the cell is empty.
    pub fn of(data: Data) -> Option<Self> {
        Some(match data {
            Data::Empty => return None,
            Data::Int(integer) => Self::Number(integer as f64),
            Data::Float(number) => Self::Number(number),
            Data::Bool(truth) => Self::Boolean(truth),
            Data::String(text) if text.trim().is_empty() => return None,
            Data::String(text) if text.trim().len() < text.len() => Self::Text(text.trim().into()),
            Data::String(text) => Self::Text(text),
            Data::DateTime(serial) => Self::of_serial(serial),
            Data::DateTimeIso(text) | Data::DurationIso(text) => Self::of_iso(&text).unwrap_or(Self::Text(text)),
            Data::Error(CellErrorType::NA) => Self::NotAvailable,
            Data::Error(error) => Self::Error(error.to_string()),
        })
    }

    /// Converts Excel's count of days. It is rounded to the millisecond, which is as fine as Excel keeps times.
    fn of_serial(serial: ExcelDateTime) -> Self {
        let count = serial.as_f64();
        // Excel shows no date after the year 9999.
        if !(-3e6..3e6).contains(&count) {
            return Self::Number(count);
        }
        let milliseconds = (count * MILLISECONDS_PER_DAY as f64).round() as i128;
        let since = |day: i128| date::days_in((milliseconds - day * MILLISECONDS_PER_DAY) * 1000);
        // A time of day with no date is the time since midnight.
        if serial.is_duration() || (0.0..1.0).contains(&count) {
            return Self::Duration(since(0));
        }
        let day_of_1970 = if serial == ExcelDateTime::new(count, ExcelDateTimeType::DateTime, true) {
            24_107
        } else if (1.0..60.0).contains(&count) {
            // Excel counts a 29 February 1900, which there was not. These days come before it.
            25_568
        } else {
            25_569
        };
        Self::Date(since(day_of_1970))
    }

    fn of_iso(text: &str) -> Option<Self> {
        let text = text.strip_suffix('Z').unwrap_or(text);
        let time_of_day = || date::parse(&format!("1970-01-01T{text}"));
        date::parse(text).map(Self::Date).or_else(|| iso_duration(text).or_else(time_of_day).map(Self::Duration))
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The number, be it stored as one or as text. NaN if there is none.
    pub fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) => Notation::POINT.parse(text.as_bytes()).unwrap_or(f64::NAN),
            _ => f64::NAN,
        }
    }

    /// The cell as the name of a column.
    pub fn name(&self) -> String {
        match self {
            Self::Number(number) | Self::Duration(number) => spelling(*number),
            Self::Boolean(truth) => truth.to_string().to_uppercase(),
            Self::Date(days) => date::format(*days),
            Self::Text(text) | Self::Error(text) => text.clone(),
            Self::NotAvailable | Self::Uncalculated => String::new(),
        }
    }
}

/// The days in a duration such as `PT36H30M00S` or `-P1DT12H`.
fn iso_duration(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let span = unsigned.strip_prefix('P')?;
    let (days, time) = span.split_once('T').unwrap_or((span, ""));
    let mut seconds = if days.is_empty() { 0.0 } else { days.strip_suffix('D')?.parse::<f64>().ok()? * 86_400.0 };
    for part in time.split_inclusive(['H', 'M', 'S']) {
        let units = [('H', 3600.0), ('M', 60.0), ('S', 1.0)];
        let (count, unit) = units.into_iter().find_map(|(mark, unit)| Some((part.strip_suffix(mark)?, unit)))?;
        seconds += count.parse::<f64>().ok()? * unit;
    }
    let sign = if unsigned.len() < text.len() { -1.0 } else { 1.0 };
    seconds.is_finite().then(|| date::days_in((sign * seconds * 1e6).round() as i128))
}

/// The letters by which a spreadsheet names a column.
pub fn letters(col: usize) -> String {
    let last = char::from(b'A' + (col % 26) as u8);
    if col < 26 { last.into() } else { format!("{}{last}", letters(col / 26 - 1)) }
}

/// Whether a formula in this column is like `SUM(B2:B40)` in column B, or is in the totals row of an Excel table.
pub fn summarises_column(formula: &str, col: usize) -> bool {
    if !["SUM(", "AVERAGE(", "MEDIAN(", "SUBTOTAL("].iter().any(|function| formula.contains(function)) {
        return false;
    }
    // OpenDocument writes `of:=SUM([.B2:.B40])`.
    let plain = formula.trim_start_matches("of:").replace(['$', '.'], "");
    let Some((before, after)) = plain.split_once(':') else {
        return plain.starts_with("SUBTOTAL(") && plain.contains('[');
    };
    let (own, is_digit) = (letters(col), |sign: char| sign.is_ascii_digit());
    before.trim_end_matches(is_digit).strip_suffix(&own).is_some_and(|rest| rest.ends_with(['(', '[', ',', ';']))
        && after.strip_prefix(&own).is_some_and(|rest| rest.starts_with(is_digit))
}
