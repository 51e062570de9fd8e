//! Built-ins that move cells.

use fedra_common::op::{Axis, Op, Over, Reduction};
use fedra_common::{Result, ensure};
use fedra_planner::graph::Tensor;

use super::{Invocation, by_name};
use crate::script::value::Value;
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn transpose(&mut self) -> ScriptResult<Value> {
        Ok(Value::Matrix(self.get::<Tensor>("x")?.t()))
    }

    pub(super) fn bind(&mut self, axis: Axis) -> ScriptResult<Value> {
        let values = self.all()?;
        self.join(axis, values)
    }

    /// A list stands for its entries.
    pub(super) fn join(&mut self, axis: Axis, values: Vec<Value>) -> ScriptResult<Value> {
        let groups = values.into_iter().map(|value| self.convert::<Vec<Value>>("x", value));
        let values = groups.collect::<ScriptResult<Vec<_>>>()?.concat();
        if values.iter().any(|value| matches!(value, Value::Frame(_))) {
            return self.join_frames(axis, values);
        }
        let inputs = values.into_iter().map(|value| self.convert("x", value)).collect::<ScriptResult<Vec<Tensor>>>()?;
        let graph = &mut self.engine.graph;
        let inputs = if axis == Axis::Rows { by_name::matrices(graph, inputs)? } else { inputs };
        Ok(Value::Matrix(graph.bind(axis, &inputs)?))
    }

    /// Spreads a column along a diagonal, or picks a square matrix's.
    pub(super) fn diag(&mut self) -> ScriptResult<Value> {
        let x: Tensor = self.get("x")?;
        Ok(Value::Matrix(if x.shape().cols == 1 { self.engine.graph.diagonal_matrix(x)? } else { self.diagonal(x)? }))
    }

    pub(super) fn trace(&mut self) -> ScriptResult<Value> {
        let x = self.get("x")?;
        let diagonal = self.diagonal(x)?;
        self.reduced(Reduction::Sum, Over::All, &[diagonal], false)
    }

    fn diagonal(&mut self, x: Tensor) -> Result<Tensor> {
        ensure!(x.shape().rows == x.shape().cols, "`{}` needs a square matrix, not {}", self.name, x.shape());
        // A transpose has the same diagonal.
        let stored = if x.is_transposed() { x.t() } else { x };
        self.engine.graph.apply(Op::Diagonal { first_col: 0 }, &[stored])
    }
}
