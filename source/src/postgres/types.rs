//! PostgreSQL's types: the form in which each is fetched, and the value that it becomes.

use fedra_common::data::frame::{ColumnType, date};
use serde::{Deserialize, Serialize};
use tokio_postgres::types::{self, Type};

use crate::builder::Value;

/// The most bytes in one text. The server cuts a longer one short, since a row is received before it can be charged.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// The server counts from 2000-01-01.
const EPOCH_DAYS: i128 = 10_957;
const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Boolean,
    Integer,
    Single,
    Double,
    /// Fetched as its digits, so that it is rounded as the same digits in a file are.
    Numeric,
    Date,
    /// With a time zone or without. The server gives the former in UTC.
    Timestamp,
    Time,
    Interval,
    Text,
    Enum,
    /// A type that is not read, with its name and the cast that makes it readable.
    Other {
        name: String,
        cast: String,
    },
}

/// Why a column cannot be read.
pub struct Unreadable {
    /// For the analyst, to follow "column 3".
    pub problem: &'static str,
    /// For the steward: what to write in the query, where `{}` stands for the column.
    pub remedy: String,
}

impl Kind {
    pub fn of(stated: &Type) -> Self {
        let other = |cast: &str| Self::Other { name: stated.name().into(), cast: cast.into() };
        match (stated.kind(), stated) {
            (types::Kind::Domain(base), _) => Self::of(base),
            (types::Kind::Enum(_), _) => Self::Enum,
            (_, &Type::BOOL) => Self::Boolean,
            (_, &Type::INT2 | &Type::INT4 | &Type::INT8) => Self::Integer,
            (_, &Type::FLOAT4) => Self::Single,
            (_, &Type::FLOAT8) => Self::Double,
            (_, &Type::NUMERIC) => Self::Numeric,
            (_, &Type::DATE) => Self::Date,
            (_, &Type::TIMESTAMP | &Type::TIMESTAMPTZ) => Self::Timestamp,
            (_, &Type::TIME) => Self::Time,
            (_, &Type::INTERVAL) => Self::Interval,
            (_, &Type::TEXT | &Type::VARCHAR | &Type::BPCHAR | &Type::CHAR | &Type::NAME | &Type::UUID) => Self::Text,
            // An extension's type has no fixed number.
            (types::Kind::Simple, _) if stated.name() == "citext" => Self::Text,
            (_, &Type::MONEY) => other("numeric"),
            (_, &Type::TIMETZ) => other("time"),
            (_, &Type::OID) => other("bigint"),
            _ => other("text"),
        }
    }

    /// The SQL that gives a column of this kind in the form that [`Self::decode`] takes.
    pub fn select(&self, column: &str) -> String {
        match self {
            Self::Numeric | Self::Enum => format!("{column}::pg_catalog.text"),
            // The cast also drops the padding of `char(n)`.
            Self::Text => format!("pg_catalog.left({column}::pg_catalog.text, {})", MAX_TEXT_BYTES + 1),
            Self::Other { .. } => "NULL".into(),
            _ => column.into(),
        }
    }

    pub fn column_type(&self) -> Result<ColumnType, Unreadable> {
        Ok(match self {
            Self::Boolean => ColumnType::Boolean,
            Self::Integer => ColumnType::Int64,
            Self::Single => ColumnType::Fp32,
            Self::Double | Self::Numeric => ColumnType::Fp64,
            Self::Date | Self::Timestamp => ColumnType::Date,
            Self::Time | Self::Interval => ColumnType::Duration,
            Self::Text => ColumnType::Text,
            Self::Enum => ColumnType::Category,
            Self::Other { name, cast } => {
                let remedy = format!("its type is {name}; write `{{}}::{cast}`");
                return Err(Unreadable { problem: "has a type that fedra does not read", remedy });
            }
        })
    }

    /// The value of a cell that is not NULL.
    pub fn decode<'a>(&self, cell: &'a [u8], is_frame: bool) -> Result<Value<'a>, Unreadable> {
        let text = || str::from_utf8(cell).map_err(|_| damaged());
        Ok(match (self, cell.len()) {
            (Self::Boolean, 1) => Value::Boolean(cell[0] != 0),
            (Self::Integer, 2 | 4 | 8) => Value::Integer(integer(cell)),
            (Self::Single, 4) => Value::Single(f32::from_bits(integer(cell) as u32)),
            (Self::Double, 8) => Value::Number(f64::from_bits(integer(cell) as u64)),
            (Self::Numeric, _) => numeric(text()?, is_frame)?,
            (Self::Date, 4) => moment(integer(cell), i32::MAX.into(), MICROSECONDS_PER_DAY),
            (Self::Timestamp, 8) => moment(integer(cell), i64::MAX, 1),
            (Self::Time, 8) => Value::Duration(date::days_in(integer(cell).into())),
            (Self::Interval, 16) => interval(integer(&cell[..8]), integer(&cell[8..12]), integer(&cell[12..]))?,
            (Self::Text | Self::Enum, ..=MAX_TEXT_BYTES) => Value::Text(text()?),
            (Self::Text, _) => {
                let remedy = "write `left({}, 1000)`".into();
                return Err(Unreadable { problem: "has a text of more than 1 MiB", remedy });
            }
            _ => return Err(damaged()),
        })
    }
}

fn damaged() -> Unreadable {
    Unreadable { problem: "has a value that does not fit its type", remedy: "write `{}::text`".into() }
}

/// A signed big-endian integer of one to eight bytes.
fn integer(bytes: &[u8]) -> i64 {
    bytes[1..].iter().fold(i64::from(bytes[0] as i8), |sum, &byte| sum << 8 | i64::from(byte))
}

/// A whole number stays exact, since it may identify a person. Only a frame can hold a very long one, as text.
fn numeric(digits: &str, is_frame: bool) -> Result<Value<'_>, Unreadable> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.ends_with(|last: char| last.is_ascii_digit()) && fraction.bytes().all(|digit| digit == b'0') {
        return match whole.parse() {
            Ok(integer) => Ok(Value::Integer(integer)),
            Err(_) if is_frame => Ok(Value::Text(whole)),
            Err(_) => Err(Unreadable {
                problem: "has an integer that is too large to be held exactly",
                remedy: "write `{}::float8` if it may be rounded".into(),
            }),
        };
    }
    digits.parse().map(Value::Number).map_err(|_| damaged())
}

/// A count of units since the server's epoch. The ends of its range stand for `infinity` and `-infinity`.
fn moment(units: i64, max_units: i64, microseconds_per_unit: i128) -> Value<'static> {
    Value::Date(match units {
        _ if units == max_units => f64::INFINITY,
        _ if units == -max_units - 1 => f64::NEG_INFINITY,
        _ => date::days_in(i128::from(units) * microseconds_per_unit + EPOCH_DAYS * MICROSECONDS_PER_DAY),
    })
}

fn interval(microseconds: i64, days: i64, months: i64) -> Result<Value<'static>, Unreadable> {
    if months != 0 {
        return Err(Unreadable {
            problem: "has an interval with months or years, which are no fixed number of days",
            remedy: "subtract the two dates, or write `extract(epoch FROM {}) / 86400`".into(),
        });
    }
    Ok(Value::Duration(date::days_in(i128::from(microseconds) + i128::from(days) * MICROSECONDS_PER_DAY)))
}
