//! The values of a running script.

mod convert;
mod frames;
mod groups;
mod list;
mod text;

use std::rc::Rc;

use fedra_common::data::frame::{ColumnType, date};
use fedra_common::text::double;
use fedra_common::{Error, Result, bail};
use fedra_planner::graph::{Graph, Tensor};

pub use self::convert::FromValue;
pub use self::groups::Groups;
pub use self::list::List;
pub use self::text::{PendingText, SharedText, Text};
use crate::exec::FederatedData;
use crate::exec::frame::Frame;

/// A DML value. Cloning is cheap, and nothing is changed in place while it is shared, so assignment is by value.
#[derive(Clone)]
pub enum Value {
    Integer(i64),
    Double(f64),
    Boolean(bool),
    /// A number of days since 1970, which prints as a date.
    Date(f64),
    String(Text),
    /// A scalar as a matrix of one cell: one that waits for the sites, or that follows the rules for missing values.
    PendingNumber(Tensor, Numeric),
    /// A string with such scalars in it.
    PendingString(SharedText),
    Matrix(Tensor),
    Frame(Rc<Frame>),
    List(Rc<List>),
    /// The groups of a model's rows, which only `groupSums` and `groupValues` take.
    Groups(Rc<Groups>),
}

impl From<Frame> for Value {
    fn from(frame: Frame) -> Self {
        Self::Frame(Rc::new(frame))
    }
}

impl From<FederatedData> for Value {
    fn from(data: FederatedData) -> Self {
        match data {
            FederatedData::Matrix(matrix) => Self::Matrix(matrix),
            FederatedData::Frame(frame) => Self::Frame(frame),
        }
    }
}

/// The type that a pending scalar will have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numeric {
    Integer,
    Double,
    Boolean,
    Date,
}

impl Numeric {
    /// A cell as a value of this type. A missing boolean is NaN.
    pub fn value(self, cell: f64) -> Result<Value> {
        Ok(match self {
            Self::Integer => Value::Integer(truncate(cell)?),
            Self::Boolean if !cell.is_nan() => Value::Boolean(cell != 0.0),
            Self::Boolean | Self::Double => Value::Double(cell),
            Self::Date => Value::Date(cell),
        })
    }
}

pub fn truncate(number: f64) -> Result<i64> {
    if (i64::MIN as f64..i64::MAX as f64).contains(&number) {
        Ok(number as i64)
    } else {
        bail!("{} is not within the range of integers", double(number))
    }
}

impl Value {
    pub fn string(text: impl Into<String>) -> Result<Self> {
        Ok(Self::String(Text::new(text.into())?))
    }

    /// What a command-line argument or the text in a file stands for.
    pub fn parse(text: &str) -> Result<Self> {
        let is_numeral = text.contains(|c: char| c.is_ascii_digit());
        Ok(match (text, text.parse(), text.parse()) {
            (_, Ok(integer), _) => Self::Integer(integer),
            (_, _, Ok(double)) if is_numeral || matches!(text, "NaN" | "Infinity" | "-Infinity" | "Inf" | "-Inf") => {
                Self::Double(double)
            }
            ("TRUE", ..) => Self::Boolean(true),
            ("FALSE", ..) => Self::Boolean(false),
            _ => Self::string(text)?,
        })
    }

    /// A materialised number or boolean, as a matrix would hold it.
    pub fn as_cell(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Double(double) | Self::Date(double) => Some(double),
            Self::Boolean(boolean) => Some(boolean.into()),
            _ => None,
        }
    }

    /// The type of a number or boolean, pending or not.
    pub fn numeric(&self) -> Option<Numeric> {
        match *self {
            Self::Integer(_) => Some(Numeric::Integer),
            Self::Double(_) => Some(Numeric::Double),
            Self::Boolean(_) => Some(Numeric::Boolean),
            Self::Date(_) => Some(Numeric::Date),
            Self::PendingNumber(_, numeric) => Some(numeric),
            _ => None,
        }
    }

    /// Whether it is a matrix or a frame.
    pub fn has_cells(&self) -> bool {
        matches!(self, Self::Matrix(_) | Self::Frame(_))
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::String(_) | Self::PendingString(_))
    }

    /// Whether it is TRUE or FALSE, or a matrix or frame of those.
    pub fn is_boolean(&self) -> bool {
        match self {
            Self::Matrix(matrix) => matrix.is_boolean(),
            Self::Frame(frame) => frame.columns.are_all(ColumnType::Boolean),
            scalar => scalar.numeric() == Some(Numeric::Boolean),
        }
    }

    /// Whether it is a date, or a frame of nothing but dates.
    pub fn is_date(&self) -> bool {
        match self {
            Self::Date(_) | Self::PendingNumber(_, Numeric::Date) => true,
            Self::Frame(frame) => frame.columns.are_all(ColumnType::Date),
            _ => false,
        }
    }

    /// How a materialised scalar prints.
    pub fn printed(&self) -> Option<String> {
        Some(match self {
            Self::Integer(integer) => integer.to_string(),
            Self::Double(number) => double(*number),
            Self::Boolean(boolean) => if *boolean { "TRUE" } else { "FALSE" }.into(),
            Self::Date(days) => date::format(*days),
            Self::String(text) => text.to_string(),
            _ => return None,
        })
    }

    /// The value's kind and size, for error messages.
    pub fn describe(&self) -> String {
        match (self, self.numeric()) {
            (Self::Matrix(matrix), _) => format!("a {} matrix", matrix.shape()),
            (Self::Frame(frame), _) => format!("a {} frame", frame.shape()),
            (Self::List(list), _) => format!("a list of {}", list.len()),
            (Self::Groups(_), _) => "the groups of a model".into(),
            (_, Some(Numeric::Integer)) => "an integer".into(),
            (_, Some(Numeric::Double)) => "a double".into(),
            (_, Some(Numeric::Boolean)) => "a boolean".into(),
            (_, Some(Numeric::Date)) => "a date".into(),
            (_, None) => "a string".into(),
        }
    }

    /// The error for finding this value in place of another.
    pub fn type_error(&self, wanted: &str) -> Error {
        let error = Error::invalid(format!("expected {wanted}, found {}", self.describe()));
        match self {
            Self::List(list) if list.len() == 1 => {
                error.with_help("`as.scalar`, `as.matrix` and `as.list` take an entry out of its list")
            }
            _ => error,
        }
    }

    /// A matrix of one cell as a scalar, which is pending if the cell is.
    pub fn scalar(graph: &mut Graph, cell: &Tensor, numeric: Numeric) -> Result<Value> {
        // A plain number could not tell later comparisons which rules it follows.
        let keeps_missing = cell.keeps_missing();
        match graph.local(cell)? {
            (_, Some(cells)) if !keeps_missing || numeric == Numeric::Integer => numeric.value(cells.get(0, 0)),
            (node, _) => Ok(Value::PendingNumber(Tensor::from(node).keeping_missing(keeps_missing), numeric)),
        }
    }
}
