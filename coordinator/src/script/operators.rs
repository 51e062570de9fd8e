//! DML's rules for element-wise functions: which operands fit, and the type of a scalar result.

use std::cmp::Ordering;

use fedra_common::op::{Binary, Unary};
use fedra_common::{Error, Result, Shape, bail, ensure};
use fedra_dml::ast::{Operator, UnaryOperator};
use fedra_planner::graph::Tensor;

use crate::script::Context;
use crate::script::compare::{compare_frames, date_in, warn_of_plain_days};
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

pub fn unary(cx: &mut Context, operator: UnaryOperator, x: Value) -> ScriptResult<Value> {
    match operator {
        UnaryOperator::Minus if is_whole(&x) => zip(cx, Binary::Subtract, vec![Value::Integer(0), x]),
        UnaryOperator::Minus => map(cx, Unary::Negate, x),
        UnaryOperator::Not => map(cx, Unary::Not, x),
        UnaryOperator::Plus if x.numeric().is_some() || matches!(x, Value::Matrix(_)) => Ok(x),
        UnaryOperator::Plus if matches!(x, Value::Frame(_)) => Ok(x.into_numbers(cx)?),
        UnaryOperator::Plus => Err(x.type_error("a matrix or number").into()),
    }
}

pub fn binary(cx: &mut Context, operator: Operator, a: Value, b: Value) -> ScriptResult<Value> {
    let function = element_wise_op(operator)?;
    // A date plus or minus some days is a date. Anything else that is made of dates is a plain number.
    let gives_dates = match function {
        Binary::Add => a.is_date() != b.is_date(),
        Binary::Subtract => a.is_date() && !b.is_date(),
        _ => false,
    };
    if b.is_date() && (is_comparison(function) || function == Binary::Subtract) {
        warn_of_plain_days(cx, &a);
    } else if a.is_date() && is_comparison(function) {
        warn_of_plain_days(cx, &b);
    }
    let result = match (of_scalars(function, &a, &b), a, b) {
        (Some(value), ..) => value?,
        (_, Value::Frame(frame), other) if is_comparison(function) => compare_frames(cx, function, &frame, other)?,
        (_, other, Value::Frame(frame)) if is_comparison(function) => {
            compare_frames(cx, mirrored(function), &frame, other)?
        }
        (_, a, b) if a.is_string() || b.is_string() => return of_strings(cx, function, a, b),
        (_, a, b) => zip(cx, function, vec![a, b])?,
    };
    if gives_dates { result.into_dates(cx) } else { Ok(result) }
}

fn is_comparison(function: Binary) -> bool {
    compare(function, Ordering::Equal).is_some()
}

/// The comparison that gives the same with its sides swapped.
fn mirrored(function: Binary) -> Binary {
    match function {
        Binary::Less => Binary::Greater,
        Binary::LessOrEqual => Binary::GreaterOrEqual,
        Binary::Greater => Binary::Less,
        Binary::GreaterOrEqual => Binary::LessOrEqual,
        symmetric => symmetric,
    }
}

pub fn element_wise_op(operator: Operator) -> Result<Binary> {
    Ok(match operator {
        Operator::Power => Binary::Power,
        Operator::Remainder => Binary::Remainder,
        Operator::Quotient => Binary::Quotient,
        Operator::Multiply => Binary::Multiply,
        Operator::Divide => Binary::Divide,
        Operator::Add => Binary::Add,
        Operator::Subtract => Binary::Subtract,
        Operator::Less => Binary::Less,
        Operator::LessOrEqual => Binary::LessOrEqual,
        Operator::Greater => Binary::Greater,
        Operator::GreaterOrEqual => Binary::GreaterOrEqual,
        Operator::Equal => Binary::Equal,
        Operator::NotEqual => Binary::NotEqual,
        Operator::And => Binary::And,
        Operator::Or => Binary::Or,
        Operator::MatrixProduct => bail!("`%*%` does not work cell by cell"),
    })
}

pub fn map(cx: &mut Context, function: Unary, x: Value) -> ScriptResult<Value> {
    let numeric = if function.is_predicate() { Numeric::Boolean } else { Numeric::Double };
    if let Some(cell) = x.as_cell() {
        return Ok(numeric.value(function.of(cell))?);
    }
    let (is_matrix, x): (_, Tensor) = (x.has_cells(), cx.get(x)?);
    let result = cx.graph.map(if x.keeps_missing() { function.keeping_missing() } else { function }, &x)?;
    Ok(if is_matrix { Value::Matrix(result) } else { Value::scalar(&mut cx.graph, &result, numeric)? })
}

/// Folds a function over two or more matrices, frames and numbers.
pub fn zip(cx: &mut Context, function: Binary, mut operands: Vec<Value>) -> ScriptResult<Value> {
    let has_matrix = operands.iter().any(Value::has_cells);
    // Integers must be checked for overflow, which a cell cannot do. In a batch of training they go on as doubles.
    if !has_matrix && keeps_integers(function) && operands.iter().all(is_whole) && !cx.graph.is_body() {
        operands = operands.into_iter().map(|operand| operand.materialise(cx)).collect::<ScriptResult<_>>()?;
    }
    if operands.iter().all(|operand| operand.as_cell().is_some()) {
        let fold = |a: Value, b| of_scalars(function, &a, b).expect("both are materialised");
        return Ok(operands[1..].iter().try_fold(operands[0].clone(), fold)?);
    }
    let tensors = operands.into_iter().map(|operand| cx.get(operand)).collect::<ScriptResult<Vec<Tensor>>>()?;
    let shapes: Vec<Shape> = tensors.iter().map(Tensor::shape).collect();
    let result = ensure_no_outer(&shapes).and_then(|()| cx.graph.zip_with_missing(function, tensors))?;
    Ok(if has_matrix { Value::Matrix(result) } else { Value::scalar(&mut cx.graph, &result, result_type(function))? })
}

/// Refuses an implicit outer product. Broadcasting a column and a row to a whole matrix is more often a mistake than
/// meant.
pub fn ensure_no_outer(shapes: &[Shape]) -> Result<()> {
    let column = shapes.iter().find(|shape| shape.rows != 1 && shape.cols == 1);
    let row = shapes.iter().find(|shape| shape.rows == 1 && shape.cols != 1);
    match (column, row) {
        (Some(column), Some(row)) if shapes.iter().all(|shape| shape.rows == 1 || shape.cols == 1) => {
            Err(Error::invalid(format!("cannot combine a {column} column and a {row} row cell by cell"))
                .with_help("transpose one with `t()`, or use `outer` for every pair"))
        }
        _ => Ok(()),
    }
}

/// Whether a value is an integer. A boolean counts as 0 or 1.
fn is_whole(value: &Value) -> bool {
    matches!(value.numeric(), Some(Numeric::Integer | Numeric::Boolean))
}

fn keeps_integers(function: Binary) -> bool {
    use Binary::*;
    matches!(function, Add | Subtract | Multiply | Remainder | Quotient | Min | Max | BitAnd | BitOr | BitXor)
}

fn result_type(function: Binary) -> Numeric {
    if function.is_predicate() { Numeric::Boolean } else { Numeric::Double }
}

/// Applies a function to two scalars. `None` unless both are materialised numbers.
fn of_scalars(function: Binary, a: &Value, b: &Value) -> Option<Result<Value>> {
    let (x, y) = (a.as_cell()?, b.as_cell()?);
    let whole = |value: &Value, cell: f64| if let Value::Integer(integer) = *value { integer } else { cell as i64 };
    Some(match (is_whole(a) && is_whole(b)).then(|| (whole(a, x), whole(b, y))) {
        Some((a, b)) if keeps_integers(function) => of_integers(function, a, b).map(Value::Integer),
        Some((a, b)) if let Some(holds) = compare(function, a.cmp(&b)) => Ok(Value::Boolean(holds)),
        _ => result_type(function).value(function.of(x, y)),
    })
}

fn of_integers(function: Binary, a: i64, b: i64) -> Result<i64> {
    ensure!(b != 0 || !matches!(function, Binary::Remainder | Binary::Quotient), "cannot divide the integer {a} by 0");
    let result = match function {
        Binary::Add => a.checked_add(b),
        Binary::Subtract => a.checked_sub(b),
        Binary::Multiply => a.checked_mul(b),
        Binary::Remainder => Some(a.wrapping_rem(b)),
        Binary::Quotient => a.checked_div(b),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        Binary::BitAnd => Some(a & b),
        Binary::BitOr => Some(a | b),
        Binary::BitXor => Some(a ^ b),
        other => unreachable!("{other:?} does not keep integers"),
    };
    result.ok_or_else(|| {
        Error::invalid(format!("{a} {} {b} overflows a 64-bit integer", function.name()))
            .with_help("use a double, such as `1.0`")
    })
}

/// Whether a comparison holds for this order. `None` if the function is no comparison.
fn compare(function: Binary, order: Ordering) -> Option<bool> {
    Some(match function {
        Binary::Less => order.is_lt(),
        Binary::LessOrEqual => order.is_le(),
        Binary::Greater => order.is_gt(),
        Binary::GreaterOrEqual => order.is_ge(),
        Binary::Equal => order.is_eq(),
        Binary::NotEqual => order.is_ne(),
        _ => return None,
    })
}

/// Applies a function where one side is a string. A number beside a string stands for its printed form.
fn of_strings(cx: &mut Context, function: Binary, a: Value, b: Value) -> ScriptResult<Value> {
    if function == Binary::Add {
        return a.concatenate(cx, b);
    }
    if is_comparison(function) && (a.is_date() || b.is_date()) {
        let mut as_date = |side: Value| match side.is_string() {
            true => Ok(Value::Date(date_in(&cx.get::<String>(side)?)?)),
            false => ScriptResult::Ok(side),
        };
        let dates = vec![as_date(a)?, as_date(b)?];
        return zip(cx, function, dates);
    }
    let mismatch = || {
        let message = format!("`{}` cannot combine {} with {}", function.name(), a.describe(), b.describe());
        let is_date = |side: &Value| matches!(side, Value::String(text) if date_in(text).is_ok());
        let help = (is_date(&a) || is_date(&b)).then(|| "`as.Date` gives a date's number of days".into());
        Error { help, ..Error::invalid(message) }
    };
    // Ordering a number as text would put 10 before 9.
    let comparable = (a.is_string() && b.is_string()) || matches!(function, Binary::Equal | Binary::NotEqual);
    let texts = a.clone().materialise(cx)?.printed().zip(b.clone().materialise(cx)?.printed()).filter(|_| comparable);
    Ok(Value::Boolean(texts.and_then(|(a, b)| compare(function, a.cmp(&b))).ok_or_else(mismatch)?))
}
