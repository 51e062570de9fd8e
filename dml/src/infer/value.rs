//! What is certain about a value, and what the operators make of that. An `Err` says why they must fail.

use std::fmt;

use crate::ast::{Literal, Operator, UnaryOperator};
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Unknown,
    /// A number or a boolean, with its value if that is constant.
    Scalar(Option<f64>),
    String,
    Matrix(Shape),
}

/// A size, if it is constant.
pub type Size = Option<u64>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub rows: Size,
    pub cols: Size,
}

impl Shape {
    pub const UNKNOWN: Shape = Shape { rows: None, cols: None };

    /// Whether the shape is certainly not 1 x 1. A matrix that may have one cell can stand for a scalar.
    pub fn is_not_one_cell(self) -> bool {
        is_not_one(self.rows) || is_not_one(self.cols)
    }

    pub fn differs_from(self, other: Shape) -> bool {
        differ(self.rows, other.rows) || differ(self.cols, other.cols)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |size: Size| size.map_or("?".to_owned(), |size| size.to_string());
        write!(f, "{} x {}", show(self.rows), show(self.cols))
    }
}

fn is_not_one(size: Size) -> bool {
    size.is_some_and(|size| size != 1)
}

fn differ(left: Size, right: Size) -> bool {
    left.zip(right).is_some_and(|(left, right)| left != right)
}

impl Value {
    pub fn of_literal(literal: &Literal) -> Value {
        match *literal {
            Literal::Integer(integer) => Value::number(integer as f64),
            Literal::Double(double) => Value::number(double),
            Literal::Boolean(boolean) => Value::number(boolean.into()),
            Literal::String(_) => Value::String,
        }
    }

    /// A constant number. Beyond 2^53 a double no longer follows integer arithmetic, so such a number is not followed
    /// at all.
    pub fn number(number: f64) -> Value {
        Value::Scalar(Some(number).filter(|number| number.abs() < (1u64 << 53) as f64))
    }

    pub fn matrix(rows: Size, cols: Size) -> Value {
        Value::Matrix(Shape { rows, cols })
    }

    pub fn constant(self) -> Option<f64> {
        if let Value::Scalar(constant) = self { constant } else { None }
    }

    pub fn truth(self) -> Option<bool> {
        self.constant().map(|constant| constant != 0.0)
    }

    pub fn as_size(self) -> Size {
        self.constant().filter(|&size| size >= 0.0 && size.fract() == 0.0).map(|size| size as u64)
    }

    pub fn shape(self) -> Shape {
        if let Value::Matrix(shape) = self { shape } else { Shape::UNKNOWN }
    }

    /// What holds for a value that is one or the other.
    pub fn or(self, other: Value) -> Value {
        match (self, other) {
            _ if self == other => self,
            (Value::Scalar(_), Value::Scalar(_)) => Value::Scalar(None),
            (Value::Matrix(a), Value::Matrix(b)) => {
                Value::matrix(a.rows.filter(|_| a.rows == b.rows), a.cols.filter(|_| a.cols == b.cols))
            }
            _ => Value::Unknown,
        }
    }
}

pub fn unary(operator: UnaryOperator, operand: Value) -> Result<Value, Diagnostic> {
    Ok(match (operator, operand) {
        (UnaryOperator::Minus, Value::String) => return Err(not_for_strings("-")),
        (_, Value::String) => Value::Unknown,
        (UnaryOperator::Minus, Value::Scalar(Some(number))) => Value::number(-number),
        (UnaryOperator::Not, Value::Scalar(Some(number))) => Value::number((number == 0.0).into()),
        _ => operand,
    })
}

pub fn binary(operator: Operator, left: Value, right: Value) -> Result<Value, Diagnostic> {
    use Operator::*;
    if left == Value::String || right == Value::String {
        return match operator {
            Add if left != Value::Unknown && right != Value::Unknown => Ok(Value::String),
            Power | MatrixProduct | Remainder | Quotient | Multiply | Divide | Subtract => {
                Err(not_for_strings(operator.symbol()))
            }
            _ => Ok(Value::Unknown),
        };
    }
    match (left, right) {
        _ if operator == MatrixProduct => product(left.shape(), right.shape()),
        (Value::Scalar(left), Value::Scalar(right)) => Ok(fold(operator, left, right)),
        (Value::Matrix(left), Value::Matrix(right)) => element_wise(operator, left, right),
        (matrix @ Value::Matrix(_), Value::Scalar(_)) | (Value::Scalar(_), matrix @ Value::Matrix(_)) => Ok(matrix),
        _ => Ok(Value::Unknown),
    }
}

fn not_for_strings(symbol: &str) -> Diagnostic {
    Diagnostic::new(format!("`{symbol}` cannot be applied to a string"))
        .with_help("`+` joins strings from the left, so arithmetic within a message needs parentheses")
}

fn product(left: Shape, right: Shape) -> Result<Value, Diagnostic> {
    if !differ(left.cols, right.rows) {
        return Ok(Value::matrix(left.rows, right.cols));
    }
    let help = match (left.rows == right.rows, left.cols == right.cols) {
        (true, _) => "the columns on the left must match the rows on the right: is `t(...)` missing on the left?",
        (_, true) => "the columns on the left must match the rows on the right: is `t(...)` missing on the right?",
        _ => "the columns on the left must match the rows on the right",
    };
    Err(Diagnostic::new(format!("cannot multiply a {left} matrix by a {right} matrix")).with_help(help))
}

fn element_wise(operator: Operator, left: Shape, right: Shape) -> Result<Value, Diagnostic> {
    let clash = |a, b| is_not_one(a) && is_not_one(b) && a != b;
    if clash(left.rows, right.rows) || clash(left.cols, right.cols) {
        let message = format!("`{}` cannot combine a {left} matrix with a {right} matrix", operator.symbol());
        return Err(Diagnostic::new(message).with_help("the shapes must be equal, or one a row or column that fits"));
    }
    let broadcast = |a, b| if is_not_one(a) || b == Some(1) { a } else { b };
    Ok(Value::matrix(broadcast(left.rows, right.rows), broadcast(left.cols, right.cols)))
}

fn fold(operator: Operator, left: Option<f64>, right: Option<f64>) -> Value {
    let has = |truth: bool| [left, right].into_iter().flatten().any(|number| (number != 0.0) == truth);
    let (a, b) = match (operator, left.zip(right)) {
        (_, Some(both)) => both,
        (Operator::And, _) if has(false) => return Value::number(0.0),
        (Operator::Or, _) if has(true) => return Value::number(1.0),
        _ => return Value::Scalar(None),
    };
    Value::number(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Remainder => a % b,
        Operator::Quotient => (a / b).trunc(),
        Operator::Less => (a < b).into(),
        Operator::LessOrEqual => (a <= b).into(),
        Operator::Greater => (a > b).into(),
        Operator::GreaterOrEqual => (a >= b).into(),
        Operator::Equal => (a == b).into(),
        Operator::NotEqual => (a != b).into(),
        Operator::And => (!has(false)).into(),
        Operator::Or => has(true).into(),
        // The last digit of a power depends on the maths library.
        Operator::Power | Operator::MatrixProduct => return Value::Scalar(None),
    })
}
