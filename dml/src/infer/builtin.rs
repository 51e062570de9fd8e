//! The results of the built-in functions whose shapes are easy to follow. Any other gives an unknown value.

use super::value::{Shape, Size, Value};
use crate::ast::Argument;
use crate::builtins::Builtin;

pub fn result(builtin: Builtin, arguments: &[Argument], values: &[Value]) -> Value {
    use Builtin::*;
    let find = |is_wanted: &dyn Fn(usize) -> bool| {
        arguments.iter().position(|argument| argument.parameter.is_some_and(is_wanted)).map(|index| values[index])
    };
    let named = |name: &str| find(&|parameter| builtin.parameters()[parameter].name == name);
    let size = |name: &str| named(name).and_then(Value::as_size);
    let first = find(&|parameter| parameter == 0).unwrap_or(Value::Unknown);
    let Shape { rows, cols } = first.shape();
    let count = |size: Size| size.map_or(Value::Scalar(None), |size| Value::number(size as f64));
    let is_matrix = |value: &Value| matches!(value, Value::Matrix(_));
    match builtin {
        Matrix | Rand => Value::matrix(size("rows"), size("cols")),
        Seq => Value::matrix(sequence_length(first, named("to"), named("incr")), Some(1)),
        Nrow => count(rows),
        Ncol => count(cols),
        Length => count(rows.zip(cols).and_then(|(rows, cols)| rows.checked_mul(cols))),
        Sum | Prod | Mean | Var | Sd | Trace | AsDouble | AsInteger => Value::Scalar(None),
        ToString => Value::String,
        _ if !is_matrix(&first) => Value::Unknown,
        Transpose => Value::matrix(cols, rows),
        Abs | Sign | Sqrt | Exp | Round | Floor | Ceil | Sin | Cos | Tan | Tanh | IsNan | Replace => first,
        RowSums | RowMeans | RowMins | RowMaxs | RowVars | RowSds | RowIndexMin | RowIndexMax => {
            Value::matrix(rows, Some(1))
        }
        ColSums | ColMeans | ColMins | ColMaxs | ColVars | ColSds => Value::matrix(Some(1), cols),
        Cbind if values.iter().all(is_matrix) => joined(values, |shape| shape),
        Rbind if values.iter().all(is_matrix) => {
            let flip = |Shape { rows, cols }| Shape { rows: cols, cols: rows };
            Value::Matrix(flip(joined(values, flip).shape()))
        }
        _ => Value::Unknown,
    }
}

/// Only for whole numbers and no step, where rounding cannot matter.
fn sequence_length(from: Value, to: Option<Value>, step: Option<Value>) -> Size {
    if step.is_some() { None } else { Some(from.as_size()?.abs_diff(to?.as_size()?) + 1) }
}

/// The matrices side by side, each first turned by `orient`.
fn joined(matrices: &[Value], orient: impl Fn(Shape) -> Shape) -> Value {
    let shapes = || matrices.iter().map(|matrix| orient(matrix.shape()));
    let rows = shapes().map(|shape| shape.rows).reduce(|a, b| a.filter(|_| a == b)).flatten();
    Value::matrix(rows, shapes().try_fold(0u64, |sum, shape| sum.checked_add(shape.cols?)))
}
