//! Turns the values of an Arrow array into cells.

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_schema::{DataType, TimeUnit};
use fedra_common::data::frame::date::days_in;
use fedra_common::memory::Reservation;
use fedra_common::{Error, Result};

use super::damaged;
use super::fields::{INTERVAL_BYTES, UUID_BYTES};
use crate::builder::{Band, POWERS_OF_TEN, Value, is_exact, shortest};

type Half = <Float16Type as ArrowPrimitiveType>::Native;

const MILLISECONDS_PER_DAY: i128 = 86_400_000;

/// Writes an array down the column `col` of a band, starting at its row `top`.
pub fn write(array: &dyn Array, band: &mut Band, top: usize, col: usize, is_data_set: bool) -> Result<()> {
    use TimeUnit::*;
    let mut cells = Cells { array, band, top, col };
    match *array.data_type() {
        DataType::Null => cells.band.numbers(top, col, std::iter::repeat_n(Value::Missing, array.len())),
        DataType::Boolean => {
            cells.band.numbers(top, col, array.as_boolean().iter().map(|it| it.map_or(Value::Missing, Value::Boolean)));
        }
        DataType::Int8 => cells.integers::<Int8Type>()?,
        DataType::Int16 => cells.integers::<Int16Type>()?,
        DataType::Int32 => cells.integers::<Int32Type>()?,
        DataType::Int64 => cells.integers::<Int64Type>()?,
        DataType::UInt8 => cells.integers::<UInt8Type>()?,
        DataType::UInt16 => cells.integers::<UInt16Type>()?,
        DataType::UInt32 => cells.integers::<UInt32Type>()?,
        DataType::UInt64 => cells.integers::<UInt64Type>()?,
        DataType::Float16 if is_data_set => cells.numbers::<Float16Type>(|half| Value::Number(short_decimal(half))),
        DataType::Float16 => cells.numbers::<Float16Type>(|half| Value::Number(half.into())),
        DataType::Float32 => cells.numbers::<Float32Type>(Value::Single),
        DataType::Float64 => cells.numbers::<Float64Type>(Value::Number),
        DataType::Decimal128(_, 0) => cells.integers::<Decimal128Type>()?,
        DataType::Decimal128(_, scale) => cells.numbers::<Decimal128Type>(|it| Value::Number(decimal(it, scale))),
        DataType::Decimal256(_, scale) => cells.numbers::<Decimal256Type>(|it| Value::Number(parsed(it, scale))),
        DataType::Date32 => cells.numbers::<Date32Type>(|days| Value::Date(days.into())),
        DataType::Date64 => cells.times::<Date64Type>(Millisecond, Value::Date),
        // With a zone or without, the number counts from 1970. With one it is the time in UTC.
        DataType::Timestamp(Second, _) => cells.times::<TimestampSecondType>(Second, Value::Date),
        DataType::Timestamp(Millisecond, _) => cells.times::<TimestampMillisecondType>(Millisecond, Value::Date),
        DataType::Timestamp(Microsecond, _) => cells.times::<TimestampMicrosecondType>(Microsecond, Value::Date),
        DataType::Timestamp(Nanosecond, _) => cells.times::<TimestampNanosecondType>(Nanosecond, Value::Date),
        DataType::Duration(Second) => cells.times::<DurationSecondType>(Second, Value::Duration),
        DataType::Duration(Millisecond) => cells.times::<DurationMillisecondType>(Millisecond, Value::Duration),
        DataType::Duration(Microsecond) => cells.times::<DurationMicrosecondType>(Microsecond, Value::Duration),
        DataType::Duration(Nanosecond) => cells.times::<DurationNanosecondType>(Nanosecond, Value::Duration),
        DataType::Time32(Second) => cells.times::<Time32SecondType>(Second, Value::Duration),
        DataType::Time32(Millisecond) => cells.times::<Time32MillisecondType>(Millisecond, Value::Duration),
        DataType::Time64(Microsecond) => cells.times::<Time64MicrosecondType>(Microsecond, Value::Duration),
        DataType::Time64(Nanosecond) => cells.times::<Time64NanosecondType>(Nanosecond, Value::Duration),
        DataType::BinaryView => cells.band.texts(top, col, array.as_binary_view().iter())?,
        DataType::FixedSizeBinary(UUID_BYTES) => cells.uuids()?,
        DataType::FixedSizeBinary(INTERVAL_BYTES) => cells.intervals()?,
        ref other => return Err(damaged(format!("a column came as {other}"))),
    }
    Ok(())
}

/// An array, and where it goes.
struct Cells<'a, 'b> {
    array: &'a dyn Array,
    band: &'a mut Band<'b>,
    top: usize,
    col: usize,
}

impl Cells<'_, '_> {
    fn numbers<T: ArrowPrimitiveType>(&mut self, value: impl Fn(T::Native) -> Value<'static>) {
        let values = self.array.as_primitive::<T>().iter();
        self.band.numbers(self.top, self.col, values.map(|stored| stored.map_or(Value::Missing, &value)));
    }

    fn integers<T: ArrowPrimitiveType<Native: Into<i128>>>(&mut self) -> Result<()> {
        self.band.integers(self.top, self.col, self.array.as_primitive::<T>().iter().map(|it| it.map(Into::into)))
    }

    fn times<T: ArrowPrimitiveType<Native: Into<i64>>>(&mut self, unit: TimeUnit, of: impl Fn(f64) -> Value<'static>) {
        self.numbers::<T>(|count| {
            let count: i64 = count.into();
            of(days_in(match unit {
                TimeUnit::Second => i128::from(count) * 1_000_000,
                TimeUnit::Millisecond => i128::from(count) * 1000,
                TimeUnit::Microsecond => count.into(),
                TimeUnit::Nanosecond => (count / 1000).into(),
            }))
        });
    }

    /// Writes UUIDs in their usual spelling, which is how a text file has them.
    fn uuids(&mut self) -> Result<()> {
        let _texts = Reservation::of::<[u8; 80]>(self.array.len())?;
        let spell = |bytes: &[u8]| {
            let hex = format!("{:032x}", bytes.iter().fold(0, |high: u128, &low| high << 8 | u128::from(low)));
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
        };
        let texts: Vec<_> = self.array.as_fixed_size_binary().iter().map(|bytes| bytes.map(spell)).collect();
        self.band.texts(self.top, self.col, texts.iter().map(|text| text.as_ref().map(String::as_bytes)))
    }

    /// Writes intervals, each of which is months, days and milliseconds.
    fn intervals(&mut self) -> Result<()> {
        let parts = |bytes: &[u8]| [0, 1, 2].map(|at| i128::from(i32::from_le_bytes(bytes.as_chunks().0[at])));
        let intervals = || self.array.as_fixed_size_binary().iter().map(|bytes| bytes.map(parts));
        if intervals().flatten().any(|[months, ..]| months != 0) {
            return Err(Error::invalid("an interval has months, which are no fixed number of days")
                .with_help("export the column in days, or leave it out"));
        }
        let value = |[_, days, milliseconds]: [i128; 3]| {
            Value::Duration(days_in((days * MILLISECONDS_PER_DAY + milliseconds) * 1000))
        };
        self.band.numbers(self.top, self.col, intervals().map(|parts| parts.map_or(Value::Missing, value)));
        Ok(())
    }
}

fn short_decimal(half: Half) -> f64 {
    shortest(half.into(), 1, |decimal| Half::from_f64(decimal) == half).unwrap_or(half.into())
}

/// The double that is nearest to a decimal. A division of two exact numbers rounds once, and so does parsing.
fn decimal(digits: i128, scale: i8) -> f64 {
    match POWERS_OF_TEN.get(scale as usize) {
        Some(power) if is_exact(digits) => digits as i64 as f64 / power,
        _ => parsed(digits, scale),
    }
}

fn parsed(digits: impl Display, scale: i8) -> f64 {
    format!("{digits}e{}", -i32::from(scale)).parse().expect("it is a number")
}
