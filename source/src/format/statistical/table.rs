//! What the stored values of a package's file mean: missing codes, value labels, dates and durations.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use fedra_common::data::frame::{Column, ColumnType};
use fedra_common::text::folded;
use fedra_common::{Error, Result};

use super::DecodeOptions;
use super::time_unit::TimeUnit;
use crate::builder::{RowSink, Value};

/// A column as its file describes it.
pub struct Variable {
    pub name: String,
    /// `Int64`, `Fp32`, `Fp64` or `Text`.
    pub storage: ColumnType,
    /// What its numbers count, if its display format is that of a date or a time.
    pub unit: Option<TimeUnit>,
    pub missing_numbers: Vec<RangeInclusive<f64>>,
    pub missing_texts: Vec<String>,
    /// The labels of numbers, by their [`label_key`].
    number_labels: HashMap<u64, String>,
    text_labels: HashMap<String, String>,
}

/// A cell as its file holds it.
pub enum Stored<'a> {
    /// NaN stands for each of the package's own missing values.
    Number(f64),
    Text(Cow<'a, str>),
}

impl Variable {
    pub fn new(name: String, storage: ColumnType, unit: Option<TimeUnit>) -> Self {
        let unit = unit.filter(|_| storage != ColumnType::Text);
        let (number_labels, text_labels) = Default::default();
        Self { name, storage, unit, missing_numbers: Vec::new(), missing_texts: Vec::new(), number_labels, text_labels }
    }

    pub fn add_label(&mut self, code: Stored, label: &str) {
        let label = label.trim();
        match code {
            _ if label.is_empty() => None,
            Stored::Number(code) => self.number_labels.insert(label_key(code), label.into()),
            Stored::Text(code) => self.text_labels.insert(code.into(), label.into()),
        };
    }

    /// Takes in what the steward has stated, and drops the labels of missing values.
    fn apply(&mut self, options: &DecodeOptions) {
        let own = options.missing_codes.get(&folded(&self.name)).map_or(&[][..], Vec::as_slice);
        // A code for all columns, such as -99, is an ordinary day in a column of dates.
        let shared = if self.unit.is_none() { &options.missing_everywhere[..] } else { &[] };
        for code in own.iter().chain(shared) {
            self.missing_numbers.extend(code.parse().map(|code: f64| code..=code));
            self.missing_texts.extend(self.text_labels.contains_key(code).then(|| code.clone()));
        }
        for (&key, _) in self.number_labels.iter().filter(|(_, label)| own.contains(label)) {
            self.missing_numbers.push(f64::from_bits(key)..=f64::from_bits(key));
        }
        for (code, _) in self.text_labels.iter().filter(|(_, label)| own.contains(label)) {
            self.missing_texts.push(code.clone());
        }
        self.number_labels.retain(|&key, _| !is_missing(f64::from_bits(key), &self.missing_numbers));
        self.text_labels.retain(|code, _| !code.is_empty() && !self.missing_texts.contains(code));

        let is_stated = |kind| options.states(&self.name, kind);
        if is_stated(ColumnType::Fp64) || is_stated(ColumnType::Boolean) {
            self.number_labels.clear();
            self.text_labels.clear();
        } else if is_stated(ColumnType::Text) {
            self.text_labels.clear();
        }
        if is_stated(ColumnType::Fp64) && self.unit == Some(TimeUnit::Year) {
            self.unit = None;
        }
    }

    fn column(&self) -> Column {
        let kind = match self.unit {
            Some(TimeUnit::Seconds) => ColumnType::Duration,
            Some(_) => ColumnType::Date,
            None if self.number_labels.is_empty() && self.text_labels.is_empty() => self.storage,
            None => ColumnType::Category,
        };
        Column { name: self.name.clone(), kind }
    }

    fn value<'a>(&'a self, stored: &'a Stored) -> Result<Value<'a>> {
        match *stored {
            Stored::Number(number) if is_missing(number, &self.missing_numbers) => Ok(Value::Missing),
            Stored::Number(number) => self.number(number),
            Stored::Text(ref text) if self.missing_texts.iter().any(|code| code == text) => Ok(Value::Missing),
            Stored::Text(ref text) => Ok(Value::Text(self.text_labels.get(&**text).map_or(text, String::as_str))),
        }
    }

    fn number(&self, number: f64) -> Result<Value<'_>> {
        if let Some(unit) = self.unit {
            let days = unit.days(number).ok_or_else(|| {
                Error::invalid("a column of dates or times holds a number that is none")
                    .with_help("correct the value or the column's display format, or list the number in `missing`")
                    .with_private(format!("{number} in the column `{}`", self.name))
            })?;
            return Ok(if unit == TimeUnit::Seconds { Value::Duration(days) } else { Value::Date(days) });
        }
        Ok(match self.number_labels.get(&label_key(number)) {
            Some(label) => Value::Labelled(number, label),
            None if self.storage == ColumnType::Fp32 => Value::Single(number as f32),
            None => Value::Number(number),
        })
    }
}

fn is_missing(number: f64, codes: &[RangeInclusive<f64>]) -> bool {
    number.is_nan() || codes.iter().any(|range| range.contains(&number))
}

/// The bits of a number, which are the same for 0 and -0.
fn label_key(code: f64) -> u64 {
    (code + 0.0).to_bits()
}

/// Takes the stored rows of the picked variables.
pub struct Table<'a> {
    variables: Vec<Variable>,
    sink: &'a mut dyn RowSink,
}

impl<'a> Table<'a> {
    /// Declares the columns to the sink.
    pub fn start(mut variables: Vec<Variable>, options: &DecodeOptions, sink: &'a mut dyn RowSink) -> Result<Self> {
        variables.iter_mut().for_each(|variable| variable.apply(options));
        sink.columns(variables.iter().map(Variable::column).collect())?;
        Ok(Self { variables, sink })
    }

    pub fn row<'b>(&mut self, cells: impl ExactSizeIterator<Item = Result<Stored<'b>>>) -> Result<()> {
        let (mut stored, mut values) = (Vec::with_capacity(cells.len()), Vec::with_capacity(cells.len()));
        for cell in cells {
            stored.push(cell?);
        }
        for (variable, cell) in self.variables.iter().zip(&stored) {
            values.push(variable.value(cell)?);
        }
        self.sink.row(&values)
    }
}
