//! What is certain about a built-in's result, from its class.

use super::value::{Shape, Size, Value};
use crate::ast::Argument;
use crate::builtins::{Builtin, Class};

pub fn result(builtin: Builtin, arguments: &[Argument], values: &[Value]) -> Value {
    let find = |is_wanted: &dyn Fn(usize) -> bool| {
        arguments.iter().position(|argument| argument.parameter.is_some_and(is_wanted)).map(|index| values[index])
    };
    let named = |name: &str| find(&|parameter| builtin.parameters()[parameter].name == name);
    let size = |name: &str| named(name).and_then(Value::as_size);
    let first = find(&|parameter| parameter == 0).unwrap_or(Value::Unknown);
    let Shape { rows, cols } = first.shape();
    let count = |size: Size| size.map_or(Value::Scalar(None), |size| Value::number(size as f64));
    let is_matrix = |value: &Value| matches!(value, Value::Matrix(_));
    // A rule for shapes holds only if the first argument is a matrix, and not a frame or a scalar.
    let of_matrix = |result: Value| if is_matrix(&first) { result } else { Value::Unknown };
    match builtin.class() {
        Class::Generate => Value::matrix(size("rows"), size("cols")),
        Class::Sequence => Value::matrix(sequence_length(first, named("to"), named("incr")), Some(1)),
        Class::RowCount => count(rows),
        Class::ColumnCount => count(cols),
        Class::CellCount => count(rows.zip(cols).and_then(|(rows, cols)| rows.checked_mul(cols))),
        Class::Total | Class::WeightedTotal | Class::Number => Value::Scalar(None),
        Class::Text => Value::String,
        Class::Map => of_matrix(first),
        Class::Transpose => of_matrix(Value::matrix(cols, rows)),
        Class::RowTotals | Class::NumberPerRow => of_matrix(Value::matrix(rows, Some(1))),
        Class::ColumnTotals | Class::NumberPerColumn => of_matrix(Value::matrix(Some(1), cols)),
        Class::BindColumns | Class::BindRows if !values.iter().all(is_matrix) => Value::Unknown,
        Class::BindColumns => joined(values, |shape| shape),
        Class::BindRows => {
            let flip = |Shape { rows, cols }| Shape { rows: cols, cols: rows };
            Value::Matrix(flip(joined(values, flip).shape()))
        }
        Class::Source | Class::Effect | Class::Container | Class::Cell | Class::Zip | Class::Extreme | Class::Other => {
            Value::Unknown
        }
    }
}

/// The length of a sequence. It is given only for whole numbers and no step, where rounding cannot matter.
fn sequence_length(from: Value, to: Option<Value>, step: Option<Value>) -> Size {
    if step.is_some() { None } else { Some(from.as_size()?.abs_diff(to?.as_size()?) + 1) }
}

/// The matrices side by side, each first turned by `orient`.
fn joined(matrices: &[Value], orient: impl Fn(Shape) -> Shape) -> Value {
    let shapes = || matrices.iter().map(|matrix| orient(matrix.shape()));
    let rows = shapes().map(|shape| shape.rows).reduce(|a, b| a.filter(|_| a == b)).flatten();
    Value::matrix(rows, shapes().try_fold(0u64, |sum, shape| sum.checked_add(shape.cols?)))
}
