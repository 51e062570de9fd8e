//! The types of a frame's columns, which mean the same whatever source a table comes from.

use std::fmt;
use std::str::FromStr;

use super::date;
use crate::{Error, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// Cells that no one has given a type. A text that spells a number, in any way, is that number.
    String,
    /// Cells that are stated to be text, so `345.10` is not `345.1`.
    Text,
    /// Text that comes from a short list, such as a file's value labels.
    Category,
    Int64,
    Int32,
    Fp64,
    Fp32,
    Boolean,
    /// Days since 1970. A time of day is their fraction.
    Date,
    /// Days.
    Duration,
    /// A column with no stated type, in which every cell is missing.
    Unknown,
}

impl ColumnType {
    /// Whether its cells may have texts beside their numbers.
    pub fn holds_text(self) -> bool {
        matches!(self, Self::String | Self::Text | Self::Category)
    }

    /// Whether two spellings of one number are different cells.
    pub fn keeps_spelling(self) -> bool {
        matches!(self, Self::Text | Self::Category)
    }

    /// The type in the words of `site.toml` and of messages, which do not tell the widths of numbers apart.
    pub fn noun(self) -> &'static str {
        match self {
            Self::String | Self::Text => "text",
            Self::Category => "category",
            Self::Int64 | Self::Int32 | Self::Fp64 | Self::Fp32 => "number",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Duration => "duration",
            Self::Unknown => "unknown",
        }
    }

    /// The number as a column of this type stores it, or `None` if it cannot. NaN, a missing cell, fits every type.
    pub fn fit(self, number: f64) -> Option<f64> {
        // From 2^53 on, a double may stand for a neighbour of the integer that was meant.
        const EXACT: f64 = (1u64 << 53) as f64;
        let fits = match self {
            Self::String | Self::Text | Self::Category | Self::Fp64 | Self::Date | Self::Duration => true,
            Self::Fp32 => return Some(f64::from(number as f32)),
            Self::Int64 => number.fract() == 0.0 && number.abs() < EXACT,
            Self::Int32 => f64::from(number as i32) == number,
            Self::Boolean => number == 0.0 || number == 1.0,
            Self::Unknown => false,
        };
        (fits || number.is_nan()).then_some(number)
    }

    /// The number that a text stands for in a column of this type.
    pub fn parse(self, text: &str) -> Option<f64> {
        let text = text.trim_ascii();
        if self == Self::Date {
            return date::parse(text);
        }
        let truth = ["false", "true"].iter().position(|word| self == Self::Boolean && text.eq_ignore_ascii_case(word));
        truth.map(|truth| truth as f64).or_else(|| text.parse().ok())
    }

    /// The narrowest type that holds the cells of both.
    pub fn widened(self, other: Self) -> Result<Self> {
        use ColumnType::*;
        Ok(match (self, other) {
            _ if self == other => self,
            (Unknown, known) | (known, Unknown) => known,
            // A date would become its number of days, and a number would pass for a date.
            (Date, rest) | (rest, Date) => {
                bail!("a column cannot be of dates in part and of type {} in part", rest.noun())
            }
            (Text, _) | (_, Text) => Text,
            (Category, _) | (_, Category) => Category,
            (String, _) | (_, String) => String,
            (Fp64 | Fp32 | Duration, _) | (_, Fp64 | Fp32 | Duration) => Fp64,
            (Int64 | Int32 | Boolean, Int64 | Int32 | Boolean) => Int64,
        })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::String => "STRING",
            Self::Text => "TEXT",
            Self::Category => "CATEGORY",
            Self::Int64 => "INT64",
            Self::Int32 => "INT32",
            Self::Fp64 => "FP64",
            Self::Fp32 => "FP32",
            Self::Boolean => "BOOLEAN",
            Self::Date => "DATE",
            Self::Duration => "DURATION",
            Self::Unknown => "UNKNOWN",
        })
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.trim().to_ascii_uppercase().as_str() {
            "STRING" | "CHARACTER" => Self::String,
            "TEXT" => Self::Text,
            "CATEGORY" => Self::Category,
            "INT64" | "INT" | "LONG" => Self::Int64,
            "INT32" | "UINT8" => Self::Int32,
            "FP64" | "DOUBLE" | "NUMBER" => Self::Fp64,
            "FP32" | "FLOAT" => Self::Fp32,
            "BOOLEAN" => Self::Boolean,
            "DATE" => Self::Date,
            "DURATION" => Self::Duration,
            "UNKNOWN" => Self::Unknown,
            _ => {
                return Err(Error::invalid("the schema has an unknown column type")
                    .with_help(
                        "the types are STRING, TEXT, CATEGORY, INT64, INT32, FP64, FP32, BOOLEAN, DATE and DURATION",
                    )
                    .with_private(name));
            }
        })
    }
}
