//! What the settings make of one column's values. Only what the reader's typing pass can no longer see is decided here:
//! the code behind a label, and the precision that a number was stored in.

use std::collections::HashMap;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::text::folded;
use fedra_common::{Error, Result};

use super::Value;
use super::single::short_decimal;
use crate::settings::Settings;

pub struct Rules {
    /// Whether the file states no type for the column, since its cells have their own.
    pub is_untyped: bool,
    pub is_data_set: bool,
    stated: Option<ColumnType>,
    missing_numbers: Vec<f64>,
    /// The texts that DML's `read` is told are missing. In a named data set they are left to the typing pass.
    missing_texts: Vec<String>,
    missing_labels: Vec<String>,
}

impl Rules {
    pub fn of_each(columns: &[Column], file_names: Option<&[String]>, settings: &Settings) -> Vec<Self> {
        let schema = settings.schema.iter().flatten().copied();
        let by_position: HashMap<_, _> = file_names.into_iter().flatten().map(|it| folded(it)).zip(schema).collect();
        let of = |column: &Column| {
            let name = folded(&column.name);
            Self {
                is_untyped: column.kind == ColumnType::String,
                is_data_set: settings.is_data_set,
                stated: settings.types.get(&name).or(by_position.get(&name)).copied(),
                missing_numbers: settings.missing_numbers_in(&column.name),
                missing_texts: if settings.is_data_set { Vec::new() } else { settings.na_strings.clone() },
                missing_labels: settings.missing_codes.get(&name).cloned().unwrap_or_default(),
            }
        };
        columns.iter().map(of).collect()
    }

    /// The type that a column starts with, given the one that the file states.
    pub fn first_type(&self, declared: ColumnType) -> ColumnType {
        match declared {
            ColumnType::String if !self.stated.is_some_and(ColumnType::holds_text) => ColumnType::Unknown,
            ColumnType::Fp32 if self.is_data_set => ColumnType::Fp64,
            ColumnType::Category if self.wants_codes() => ColumnType::Fp64,
            other => other,
        }
    }

    /// The value to store. It is `Missing` and never NaN, and an `Integer` only if a double cannot hold it.
    #[inline]
    pub fn apply<'a>(&self, value: Value<'a>) -> Value<'a> {
        let number = match value {
            Value::Number(number) => self.number(number),
            Value::Single(single) => self.single(single),
            Value::Integer(integer) if is_exact(integer.into()) => self.number(integer as f64),
            Value::Integer(integer) if self.is_missing_integer(integer.into()) => f64::NAN,
            Value::Labelled(code, label) if self.is_missing_label(code, label) => f64::NAN,
            Value::Labelled(code, label) if self.wants_codes() || label.trim().is_empty() => code,
            Value::Text(text) if self.is_missing_text(text) => f64::NAN,
            Value::Text(text) => return Value::Text(self.unpadded(text)),
            Value::Labelled(code, label) => return Value::Labelled(code, self.unpadded(label)),
            Value::Date(days) | Value::Duration(days) if days.is_nan() => f64::NAN,
            other => return other,
        };
        if number.is_nan() { Value::Missing } else { Value::Number(number) }
    }

    /// The number itself, or NaN if it is a missing code.
    #[inline]
    pub fn number(&self, number: f64) -> f64 {
        if self.missing_numbers.contains(&number) { f64::NAN } else { number }
    }

    #[inline]
    pub fn single(&self, single: f32) -> f64 {
        if self.missing_numbers.iter().any(|&code| code as f32 == single) {
            f64::NAN
        } else if self.is_data_set {
            short_decimal(single)
        } else {
            single.into()
        }
    }

    /// Whether an integer that a double cannot hold is a missing code, which its digits alone can tell.
    pub fn is_missing_integer(&self, integer: i128) -> bool {
        self.missing_labels.iter().chain(&self.missing_texts).any(|mark| mark.parse() == Ok(integer))
    }

    pub fn is_missing_text(&self, text: &str) -> bool {
        let trimmed = text.trim();
        text.is_empty()
            || (self.is_data_set && trimmed.is_empty())
            || self.missing_texts.iter().any(|mark| mark == trimmed)
    }

    /// In a named data set outer spaces are padding, as in a column of fixed width.
    pub fn unpadded<'a>(&self, text: &'a str) -> &'a str {
        if self.is_data_set { text.trim() } else { text }
    }

    /// Fails if numbers are asked for, and this value could be either of two. pandas saves the categories 1, 2, 3 as
    /// labels of the codes 0, 1, 2.
    pub fn ensure_one_number(&self, value: Value) -> Result<()> {
        match value {
            Value::Labelled(code, label) if self.wants_codes() && label_number(label).is_some_and(|it| it != code) => {
                Err(Error::invalid("it is stated to be numbers, but its labels are other numbers than their codes")
                    .with_help("take it out of `types`: arithmetic then uses the labels"))
            }
            _ => Ok(()),
        }
    }

    /// A label that is a number takes the place of its code, or else one missing code would match two values.
    fn is_missing_label(&self, code: f64, label: &str) -> bool {
        self.number(label_number(label).unwrap_or(code)).is_nan()
            || self.missing_labels.iter().any(|mark| mark == label.trim())
    }

    fn wants_codes(&self) -> bool {
        use ColumnType::*;
        matches!(self.stated, Some(Fp64 | Fp32 | Int64 | Int32 | Boolean))
    }
}

fn label_number(label: &str) -> Option<f64> {
    label.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whether a double stands for this integer and for no other.
#[inline]
pub fn is_exact(integer: i128) -> bool {
    integer.unsigned_abs() < 1 << 53
}

/// The number of a cell with this text, as `Cell::of_text` has it.
pub fn number_in(text: &str) -> f64 {
    ColumnType::Boolean.parse(text).unwrap_or(f64::NAN) + 0.0
}
