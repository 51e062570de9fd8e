//! Sums, means and moments.

use fedra_common::ensure;
use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::interpreter::operators;
use crate::stop::Outcome;
use crate::value::{Numeric, Value};

impl Invocation<'_, '_> {
    pub(super) fn reduce(&mut self, reduction: Reduction, over: Over) -> Outcome<Value> {
        let x = self.get("x")?;
        self.reduced(reduction, over, &[x])
    }

    /// A scalar if it is over all cells, else a matrix.
    pub(super) fn reduced(&mut self, reduction: Reduction, over: Over, inputs: &[Tensor]) -> Outcome<Value> {
        let result = self.engine.graph.reduce(reduction, over, inputs)?;
        Ok(if over == Over::All { self.engine.scalar(&result, Numeric::Double)? } else { Value::Matrix(result) })
    }

    /// Without weights the count is known, and a compensated sum over it is exact where merged means would round.
    pub(super) fn mean(&mut self, over: Over) -> Outcome<Value> {
        let x: Tensor = self.get("x")?;
        if let Some(weights) = self.optional("w")? {
            return self.reduced(Reduction::Mean, over, &[x, weights]);
        }
        let count = match over {
            Over::Rows => x.shape().rows,
            Over::Cols => x.shape().cols,
            Over::All => x.shape().cells(),
        };
        let sum = self.reduced(Reduction::Sum, over, &[x])?;
        operators::zip(self.engine, Binary::Divide, vec![sum, Value::Double(count as f64)])
    }

    pub(super) fn deviation(&mut self, over: Over) -> Outcome<Value> {
        let variance = self.reduce(Reduction::Variance, over)?;
        operators::map(self.engine, Unary::Sqrt, variance)
    }

    /// All orders come from one object. It is traced before the order is asked for, so an order that is itself
    /// pending shares its round trip.
    pub(super) fn moment(&mut self) -> Outcome<Value> {
        let x: Tensor = self.get("x")?;
        let (weights, order) = match (self.optional::<Value>("w")?, self.optional::<Value>("k")?) {
            (Some(weights), Some(order)) => (Some(self.convert("w", weights)?), order),
            (Some(order), None) | (None, Some(order)) => (None, order),
            (None, None) => (None, self.get("k")?),
        };
        let inputs: Vec<Tensor> = [x].into_iter().chain(weights).collect();
        let moments = self.engine.graph.reduce(Reduction::Moments, Over::All, &inputs)?;
        let order: f64 = self.convert("k", order)?;
        ensure!([2.0, 3.0, 4.0].contains(&order), "the order of a moment is 2, 3 or 4, not {order}");
        let moment = self.engine.graph.slice(&moments, Axis::Rows, order as usize - 2..order as usize - 1)?;
        Ok(self.engine.scalar(&moment, Numeric::Double)?)
    }

    pub(super) fn covariance(&mut self) -> Outcome<Value> {
        let inputs: Vec<Tensor> = self.all()?;
        ensure!(inputs[0].shape().cols == 1, "`cov` takes columns, not a {} matrix", inputs[0].shape());
        self.reduced(Reduction::Covariance, Over::All, &inputs)
    }
}
