//! The `as.*` functions, and sizes.

use fedra_common::op::Axis;
use fedra_common::{Error, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::{List, Numeric, Value};
use crate::script_error::ScriptResult;

/// The entry of a list of one, or else the value itself.
fn unwrapped(value: Value) -> Value {
    match &value {
        Value::List(list) if list.len() == 1 => list.entry(0).1.clone(),
        _ => value,
    }
}

impl Invocation<'_, '_> {
    pub(super) fn as_scalar(&mut self) -> ScriptResult<Value> {
        match unwrapped(self.get("x")?) {
            Value::Matrix(cell) if cell.shape() == Shape::SCALAR => Ok(self.engine.scalar(&cell, Numeric::Double)?),
            Value::Frame(cell) if cell.shape() == Shape::SCALAR => Ok(self.engine.fetch(&cell)?.scalar(0, 0)?),
            many @ (Value::Matrix(_) | Value::Frame(_) | Value::List(_)) => {
                Err(many.is_not("one cell").within("`as.scalar`").into())
            }
            scalar => Ok(scalar),
        }
    }

    pub(super) fn as_number(&mut self, numeric: Numeric) -> ScriptResult<Value> {
        let mut value = self.as_scalar()?;
        if value.is_string() {
            let text: String = self.engine.get(value)?;
            value = match text.trim() {
                word if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") => {
                    Value::judged_from(&word.to_uppercase())?
                }
                word => Value::judged_from(word)?,
            };
            ensure!(!value.is_string(), "`{}` cannot make a number of {text:?}", self.name);
        }
        self.engine.cast(value, numeric)
    }

    /// A list of several numbers becomes a column.
    pub(super) fn as_matrix(&mut self) -> ScriptResult<Value> {
        let value = unwrapped(self.get("x")?);
        if let Value::Frame(frame) = value {
            return Ok(Value::Matrix(frame.to_matrix(&mut self.engine.graph, 0)?.with_names(frame.columns.names()?)));
        }
        if !matches!(value, Value::List(_)) {
            return Ok(Value::Matrix(self.convert("x", value)?));
        }
        let cells: Vec<Tensor> = self.convert("x", value)?;
        if cells.iter().any(|cell| cell.shape() != Shape::SCALAR) {
            return Err(Error::invalid("`as.matrix` takes a list of one matrix, or of numbers")
                .with_help("`rbind` and `cbind` join a list's matrices")
                .into());
        }
        let none = self.engine.graph.constant(fedra_common::Matrix::zeros(Shape::new(0, 1))?);
        Ok(Value::Matrix(self.engine.graph.bind(Axis::Rows, &[&[none], &cells[..]].concat())?))
    }

    pub(super) fn as_list(&mut self) -> ScriptResult<Value> {
        let value: Value = self.get("x")?;
        Ok(match (unwrapped(value.clone()), value) {
            (list @ Value::List(_), _) | (_, list @ Value::List(_)) => list,
            (_, other) => List::value(vec![(None, other)])?,
        })
    }

    /// A list counts as a column.
    pub(super) fn size(&mut self, of: fn(Shape) -> usize) -> ScriptResult<Value> {
        let shape = match self.get("x")? {
            Value::Matrix(matrix) => matrix.shape(),
            Value::Frame(frame) => frame.shape(),
            Value::List(list) => Shape::new(list.len(), 1),
            scalar => return Err(scalar.is_not("a matrix or list").within(format_args!("`{}`", self.name)).into()),
        };
        Ok(Value::Integer(
            i64::try_from(of(shape)).map_err(|_| Error::invalid("the length overflows a 64-bit integer"))?,
        ))
    }
}
