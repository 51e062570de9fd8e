//! Sums, means and moments.

use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Tensor};

use super::Invocation;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn reduce(&mut self, reduction: Reduction, over: Over) -> ScriptResult<Value> {
        let (x, skips_missing) = (self.get("x")?, self.skips_missing()?);
        self.reduced(reduction, over, &[x], skips_missing)
    }

    /// A scalar if it is over all cells, else a matrix.
    pub(super) fn reduced(
        &mut self,
        reduction: Reduction,
        over: Over,
        inputs: &[Tensor],
        skips_missing: bool,
    ) -> ScriptResult<Value> {
        let result = self.trace_reduction(reduction, over, inputs, skips_missing)?;
        Ok(if over == Over::All { self.engine.scalar(&result, Numeric::Double)? } else { Value::Matrix(result) })
    }

    fn trace_reduction(
        &mut self,
        reduction: Reduction,
        over: Over,
        inputs: &[Tensor],
        skips_missing: bool,
    ) -> Result<Tensor> {
        let graph = &mut self.engine.graph;
        if skips_missing {
            graph.reduce_present(reduction, over, inputs)
        } else {
            graph.reduce_as_written(reduction, over, inputs)
        }
    }

    pub(super) fn mean(&mut self, over: Over) -> ScriptResult<Value> {
        let (skips_missing, inputs): (_, Vec<Tensor>) = (self.skips_missing()?, self.all()?);
        self.reduced(Reduction::Mean, over, &inputs, skips_missing)
    }

    pub(super) fn deviation(&mut self, over: Over) -> ScriptResult<Value> {
        self.reduce(Reduction::Deviation, over)
    }

    /// All orders come from one object. It is traced before the order is asked for, so an order that is itself
    /// pending shares its round trip.
    pub(super) fn moment(&mut self) -> ScriptResult<Value> {
        let x: Tensor = self.get("x")?;
        let (weights, order) = self.weights_and("k")?;
        let inputs: Vec<Tensor> = [x].into_iter().chain(weights).collect();
        let skips_missing = self.skips_missing()?;
        let moments = self.trace_reduction(Reduction::Moments, Over::All, &inputs, skips_missing)?;
        let order: f64 = self.convert("k", order)?;
        ensure!([2.0, 3.0, 4.0].contains(&order), "the order of a moment is 2, 3 or 4, not {order}");
        let moment = self.engine.graph.slice(&moments, Axis::Rows, order as usize - 2..order as usize - 1)?;
        Ok(self.engine.scalar(&moment, Numeric::Double)?)
    }

    /// For `f(x, last)` and `f(x, w, last)`, in which the second argument is the weights only if there is a third.
    pub(super) fn weights_and(&mut self, last: &str) -> ScriptResult<(Option<Tensor>, Value)> {
        Ok(match (self.optional("w")?, self.optional(last)?) {
            (Some(weights), Some(last)) => (Some(self.convert("w", weights)?), last),
            (Some(last), None) | (None, Some(last)) => (None, last),
            (None, None) => (None, self.get(last)?),
        })
    }

    pub(super) fn row_index(&mut self, index: Reduction, extreme: Reduction) -> ScriptResult<Value> {
        let (x, graph): (Tensor, _) = (self.get("x")?, &mut self.engine.graph);
        let position = row_index(graph, x.clone(), index, extreme)?;
        if !x.keeps_missing() {
            return Ok(Value::Matrix(position));
        }
        // The missing value could be the extreme.
        let best = graph.reduce(extreme, Over::Cols, &[x])?;
        Ok(Value::Matrix(graph.missing_where(&best, position)?))
    }

    pub(super) fn covariance(&mut self) -> ScriptResult<Value> {
        let (skips_missing, inputs): (_, Vec<Tensor>) = (self.skips_missing()?, self.all()?);
        ensure!(inputs[0].shape().cols == 1, "`cov` takes columns, not a {} matrix", inputs[0].shape());
        self.reduced(Reduction::Covariance, Over::All, &inputs, skips_missing)
    }
}

/// Where a row lies across sites, its extreme is found first, and then the last column that has it.
pub(super) fn row_index(graph: &mut Graph, x: Tensor, index: Reduction, extreme: Reduction) -> Result<Tensor> {
    if x.split() != Some(Axis::Cols) {
        return graph.reduce(index, Over::Cols, &[x]);
    }
    let worst = if extreme == Reduction::Min { f64::INFINITY } else { f64::NEG_INFINITY };
    let (is_missing, worst, none) = (graph.map(Unary::IsNan, &x)?, graph.scalar(worst)?, graph.scalar(f64::NAN)?);
    let candidates = graph.select(is_missing, worst, x.clone())?;
    let (best, columns) = (graph.reduce(extreme, Over::Cols, &[candidates])?, graph.positions(x.shape().cols)?);
    let is_best = graph.zip(Binary::Equal, vec![x, best])?;
    let positions = graph.zip(Binary::Multiply, vec![is_best, columns.t()])?;
    let last = graph.reduce(Reduction::Max, Over::Cols, &[positions])?;
    graph.select(last.clone(), last, none)
}
