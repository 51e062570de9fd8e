//! Decompositions. Each is one op whose result stacks the factors.

use fedra_common::op::{Algebra, Axis, CoordinatorOp};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    /// A built-in that is one op with one result, on all its arguments.
    pub(super) fn algebra(&mut self, algebra: Algebra) -> ScriptResult<Value> {
        let inputs: Vec<Tensor> = self.all()?;
        Ok(Value::Matrix(self.engine.graph.apply_at_coordinator(CoordinatorOp::Algebra(algebra), &inputs)?))
    }

    pub(super) fn determinant(&mut self) -> ScriptResult<Value> {
        let a = self.get("A")?;
        let cell = self.engine.graph.apply_at_coordinator(CoordinatorOp::Algebra(Algebra::Determinant), &[a])?;
        Ok(self.engine.scalar(&cell, Numeric::Double)?)
    }

    pub(super) fn decompose(&mut self, algebra: Algebra) -> ScriptResult<Vec<Value>> {
        let a: Tensor = self.get("A")?;
        let (heights, graph) = (algebra.factor_rows(a.shape()), &mut self.engine.graph);
        let stacked = graph.apply_at_coordinator(CoordinatorOp::Algebra(algebra), &[a])?;
        let (mut factors, mut first) = (Vec::new(), 0);
        for (position, rows) in heights.into_iter().enumerate() {
            let factor = graph.slice(&stacked, Axis::Rows, first..first + rows)?;
            first += rows;
            factors.push(Value::Matrix(match (algebra, position) {
                (Algebra::Eigen, 0) => factor.t(),
                (Algebra::Svd, 1) => graph.diagonal_matrix(factor.t())?,
                _ => factor,
            }));
        }
        Ok(factors)
    }
}
