//! The `as.*` functions, and sizes.

use fedra_common::op::Axis;
use fedra_common::{Error, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::{List, Numeric, Value};
use crate::script_error::ScriptResult;

/// The entry of a list of one, or else the value itself.
fn only_entry(value: Value) -> Value {
    match &value {
        Value::List(list) if list.len() == 1 => list.entry(0).1.clone(),
        _ => value,
    }
}

pub(super) fn as_scalar(call: &mut Invocation) -> ScriptResult<Value> {
    match only_entry(call.get("x")?) {
        Value::Matrix(cell) if cell.shape() == Shape::SCALAR => {
            Ok(Value::scalar(&mut call.cx.graph, &cell, Numeric::Double)?)
        }
        Value::Frame(cell) if cell.shape() == Shape::SCALAR => Ok(Value::of_frame_cell(&call.cx.fetch(&cell)?, 0, 0)?),
        many @ (Value::Matrix(_) | Value::Frame(_) | Value::List(_)) => {
            Err(many.type_error("one cell").within("`as.scalar`").into())
        }
        scalar => Ok(scalar),
    }
}

pub(super) fn as_number(call: &mut Invocation, numeric: Numeric) -> ScriptResult<Value> {
    let mut value = as_scalar(call)?;
    if value.is_string() {
        let text: String = call.cx.get(value)?;
        value = match text.trim() {
            word if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") => {
                Value::parse(&word.to_uppercase())?
            }
            word => Value::parse(word)?,
        };
        ensure!(!value.is_string(), "`{}` cannot make a number of {text:?}", call.name);
    }
    value.cast(call.cx, numeric)
}

/// `as.matrix`. A list of several numbers becomes a column.
pub(super) fn as_matrix(call: &mut Invocation) -> ScriptResult<Value> {
    let value = only_entry(call.get("x")?);
    if !matches!(value, Value::List(_)) {
        let value = value.into_numbers(call.cx)?;
        return Ok(Value::Matrix(call.convert::<Tensor>("x", value)?.into_plain()));
    }
    let cells: Vec<Tensor> = call.convert("x", value)?;
    if cells.iter().any(|cell| cell.shape() != Shape::SCALAR) {
        return Err(Error::invalid("`as.matrix` takes a list of one matrix, or of numbers")
            .with_help("`rbind` and `cbind` join a list's matrices")
            .into());
    }
    let none = call.cx.graph.constant(fedra_common::Matrix::zeros(Shape::new(0, 1))?);
    Ok(Value::Matrix(call.cx.graph.bind(Axis::Rows, &[&[none], &cells[..]].concat())?))
}

pub(super) fn as_list(call: &mut Invocation) -> ScriptResult<Value> {
    let value: Value = call.get("x")?;
    Ok(match (only_entry(value.clone()), value) {
        (list @ Value::List(_), _) | (_, list @ Value::List(_)) => list,
        (_, other) => List::value(vec![(None, other)])?,
    })
}

/// `nrow`, `ncol` and `length`. A list counts as a column.
pub(super) fn size(call: &mut Invocation, of: fn(Shape) -> usize) -> ScriptResult<Value> {
    let shape = match call.get("x")? {
        Value::Matrix(matrix) => matrix.shape(),
        Value::Frame(frame) => frame.shape(),
        Value::List(list) => Shape::new(list.len(), 1),
        scalar => return Err(scalar.type_error("a matrix or list").within(format_args!("`{}`", call.name)).into()),
    };
    Ok(Value::Integer(i64::try_from(of(shape)).map_err(|_| Error::invalid("the length overflows a 64-bit integer"))?))
}
