//! Values as Rust types. Asking for a number or string that is pending forces it.

use std::rc::Rc;

use fedra_common::data::matrix::MAX_DIMENSION;
use fedra_common::memory::Reservation;
use fedra_common::{Error, Shape, ensure};
use fedra_dml::ast::Type;
use fedra_planner::graph::Tensor;

use super::{List, Numeric, Text, Value, truncate};
use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script_error::ScriptResult;

pub trait FromValue: Sized {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self>;

    /// The bytes that the conversion copies, which nothing charges to the memory budget.
    fn copied_bytes(_: &Value) -> usize {
        0
    }
}

impl Value {
    /// The value with nothing pending in it. A matrix or frame of one cell becomes a scalar.
    pub fn materialise(self, cx: &mut Context) -> ScriptResult<Value> {
        Ok(match self {
            Value::PendingNumber(cell, numeric) => numeric.value(cx.cells(&cell)?.get(0, 0))?,
            Value::Matrix(cell) if cell.shape() == Shape::SCALAR => Value::Double(cx.cells(&cell)?.get(0, 0)),
            Value::Frame(cell) if cell.shape() == Shape::SCALAR => Value::of_frame_cell(&cx.fetch(&cell)?, 0, 0)?,
            Value::PendingString(text) => Value::string(text.render(&cx.resolve(text.needs())?)?)?,
            other => other,
        })
    }

    /// A scalar, or a matrix of one cell, as another numeric type. What is pending stays so.
    pub fn cast(self, cx: &mut Context, numeric: Numeric) -> ScriptResult<Value> {
        use fedra_common::op::{Binary, Unary};
        match self {
            _ if self.numeric() == Some(numeric) => Ok(self),
            Value::Frame(_) => self.into_numbers(cx)?.cast(cx, numeric),
            Value::PendingNumber(cell, _) | Value::Matrix(cell) if cell.shape() == Shape::SCALAR => {
                let cell = match numeric {
                    Numeric::Integer => cx.graph.map(Unary::Truncate, &cell)?,
                    Numeric::Double | Numeric::Date => cell,
                    Numeric::Boolean => {
                        let zero = cx.graph.scalar(0.0)?;
                        cx.graph.zip_with_missing(Binary::NotEqual, vec![cell, zero])?
                    }
                };
                let cast = Value::scalar(&mut cx.graph, &cell, numeric)?;
                // A NaN must fail here as a materialised one would, and not go on into a comparison. This costs no
                // round trip.
                if let (Value::PendingNumber(cell, Numeric::Integer), false) = (&cast, cx.graph.is_body()) {
                    let (node, _) = cx.graph.local(cell)?;
                    cx.queue_effect(vec![node], Box::new(|cells| truncate(cells[0].get(0, 0)).map(|_| None)))?;
                }
                Ok(cast)
            }
            _ => match (numeric, self.as_cell().ok_or_else(|| self.type_error("a number"))?) {
                (Numeric::Boolean, cell) => Ok(Value::Boolean(cell != 0.0)),
                (_, cell) => Ok(numeric.value(cell)?),
            },
        }
    }

    /// A function's argument or result as its declared type.
    pub fn conform(self, cx: &mut Context, declared: Type) -> ScriptResult<Value> {
        match (declared, &self) {
            (Type::Double, _) => self.cast(cx, Numeric::Double),
            (Type::Integer, _) => self.cast(cx, Numeric::Integer),
            (Type::Boolean, _) => self.cast(cx, Numeric::Boolean),
            (Type::String, _) if self.is_string() || self.numeric().is_some() => {
                Ok(self.into_text(cx)?.into_value(&cx.graph)?)
            }
            (Type::Any, _) | (Type::Matrix, Value::Matrix(_)) | (Type::List, Value::List(_)) => Ok(self),
            (Type::Frame, Value::Frame(_)) => Ok(self),
            (Type::Matrix, Value::Frame(_)) => Ok(self.into_numbers(cx)?),
            (Type::Matrix, Value::String(text)) if text.contains('~') => {
                Err(self.type_error("a matrix").with_help("for a formula, name the table, as in `data=P`").into())
            }
            _ => Err(self.type_error(&format!("a {}", declared.to_string().to_lowercase())).into()),
        }
    }
}

impl FromValue for Value {
    fn from_value(value: Value, _: &mut Context) -> ScriptResult<Self> {
        Ok(value)
    }
}

impl FromValue for f64 {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        let value = value.into_numbers(cx)?.materialise(cx)?;
        Ok(value.as_cell().ok_or_else(|| value.type_error("a number"))?)
    }
}

impl FromValue for i64 {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        if let Value::Integer(integer) = value { Ok(integer) } else { Ok(truncate(cx.get(value)?)?) }
    }
}

/// A size or count.
impl FromValue for usize {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        let size: i64 = cx.get(value)?;
        ensure!((0..=MAX_DIMENSION as i64).contains(&size), "expected a size from 0 to {MAX_DIMENSION}, found {size}");
        Ok(size as usize)
    }
}

impl FromValue for bool {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        let value = value.into_numbers(cx)?.materialise(cx)?;
        let cell = value.as_cell().ok_or_else(|| value.type_error("TRUE or FALSE"))?;
        if cell.is_nan() {
            let remedy = "a missing value makes an aggregate NaN, unless that has `na.rm=TRUE`; `is.na` tests for it";
            return Err(Error::invalid("expected TRUE or FALSE, found NaN").with_help(remedy).into());
        }
        Ok(cell != 0.0)
    }
}

impl FromValue for Text {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        match value.materialise(cx)? {
            Value::String(text) => Ok(text),
            other => Err(other.type_error("a string").into()),
        }
    }
}

impl FromValue for String {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        Ok(cx.get::<Text>(value)?.to_string())
    }

    fn copied_bytes(value: &Value) -> usize {
        if let Value::String(text) = value { text.len() } else { 0 }
    }
}

/// A scalar counts as a matrix of one cell, and a frame as its numbers.
impl FromValue for Tensor {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        let is_boolean = value.numeric() == Some(Numeric::Boolean);
        Ok(match value.into_numbers(cx)? {
            Value::Matrix(tensor) => tensor,
            Value::PendingNumber(cell, _) => cell.boolean_if(is_boolean),
            scalar => {
                let cell = scalar.as_cell().ok_or_else(|| scalar.type_error("a matrix or number"))?;
                cx.graph.scalar(cell)?.boolean_if(is_boolean)
            }
        })
    }
}

impl FromValue for Rc<Frame> {
    fn from_value(value: Value, _: &mut Context) -> ScriptResult<Self> {
        match value {
            Value::Frame(frame) => Ok(frame),
            other => Err(other.type_error("a frame").with_help("use `as.frame`, or open the data as a frame").into()),
        }
    }
}

impl FromValue for Rc<List> {
    fn from_value(value: Value, _: &mut Context) -> ScriptResult<Self> {
        if let Value::List(list) = value { Ok(list) } else { Err(value.type_error("a list").into()) }
    }
}

/// The entries of a list. A single value counts as a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value, cx: &mut Context) -> ScriptResult<Self> {
        match value {
            Value::List(list) => {
                // Entries may share one long string. Callers also copy the vector, and make an op of it.
                let bytes = list.values().map(|entry| 4 * size_of::<T>() + T::copied_bytes(entry));
                let _reservation = Reservation::of::<u8>(bytes.fold(0, usize::saturating_add))?;
                list.values().map(|entry| cx.get(entry.clone())).collect()
            }
            single => Ok(vec![cx.get(single)?]),
        }
    }
}
