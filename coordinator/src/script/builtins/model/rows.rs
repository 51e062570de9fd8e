//! The rows that a model is fitted to: those with a value for every variable, and some weight.

use fedra_common::op::{Axis, Binary, Over, Reduction, Unary};
use fedra_common::{Result, Shape};
use fedra_planner::graph::{Graph, Handle, Tensor};
use fedra_planner::placement::Placement;

use super::expression::Scope;
use super::variable::Variable;
use crate::exec::frame::{Frame, with_scalar};
use crate::script::builtins::factors;
use crate::script::{Context, filter};
use crate::script_error::ScriptResult;

pub struct CompleteRows {
    pub mask: Tensor,
    /// The counts of the filter, which are traced early so that they share a round trip with the levels.
    counts: Vec<Handle>,
    /// For each variable, a cell that is NaN if it is infinite in a complete row.
    verdicts: Vec<Tensor>,
}

impl CompleteRows {
    pub fn of(graph: &mut Graph, variables: &[&mut Variable], weights: Option<&Tensor>) -> Result<Self> {
        let mut gaps = variables.iter().map(|it| it.column.is_missing(graph)).collect::<Result<Vec<_>>>()?;
        if let Some(weights) = weights {
            let weights = graph.nan_as(weights, 0.0)?;
            gaps.push(with_scalar(graph, &weights, Binary::Equal, 0.0)?);
        }
        let gaps = Vec::from_iter(gaps.into_iter().map(|gap| gap.with_names(None)));
        let gaps = graph.bind(Axis::Cols, &gaps)?;
        let gaps = graph.reduce(Reduction::Sum, Over::Cols, &[gaps])?;
        let mask = graph.map(Unary::Not, &gaps)?;
        let verdicts = variables.iter().map(|variable| {
            let is_infinite = graph.map(Unary::IsInfinite, &variable.column.layers[0])?;
            let matters = graph.zip(Binary::And, vec![is_infinite, mask.clone()])?;
            factors::nan_if_any(graph, &matters)
        });
        let verdicts = verdicts.collect::<Result<_>>()?;
        Ok(Self { counts: graph.filter(&mask, Axis::Rows, &mask)?.counts, mask, verdicts })
    }

    /// Also leaves out the rows in which a column is missing.
    pub fn require(&mut self, graph: &mut Graph, column: &Frame) -> Result<()> {
        let is_missing = column.is_missing(graph)?.with_names(None);
        self.mask = graph.zip(Binary::Greater, vec![self.mask.clone(), is_missing])?;
        self.counts = graph.filter(&self.mask, Axis::Rows, &self.mask)?.counts;
        Ok(())
    }

    pub fn count(&self, cx: &mut Context) -> ScriptResult<usize> {
        Ok(cx.resolve(self.counts.clone())?.iter().map(|count| count.get(0, 0) as usize).sum())
    }

    /// Fails if a variable is infinite in any of them.
    pub fn check(&self, cx: &mut Context, scope: &Scope, variables: &[&mut Variable]) -> ScriptResult<()> {
        for (variable, verdict) in variables.iter().zip(&self.verdicts).filter(|(it, _)| !it.is_factor()) {
            if cx.cells(verdict)?.get(0, 0).is_nan() {
                return Err(scope.fail(variable.node.mistake("this is infinite in some rows").with_help(
                    "a logarithm of 0 or a division by 0 gives that; filter those rows out, or add a constant",
                )));
            }
        }
        Ok(())
    }

    /// These rows of a matrix, with those of each site together.
    pub fn of_matrix(&self, cx: &mut Context, x: &Tensor) -> ScriptResult<Tensor> {
        let count = self.count(cx)?;
        if x.shape().cols == 0 {
            return Ok(cx.graph.filled(0.0, Shape::new(count, 0))?);
        }
        let kept = if count == x.shape().rows { x.clone() } else { filter::of_matrix(cx, x, Axis::Rows, &self.mask)? };
        if kept.placement() != Placement::Rows {
            return Ok(kept);
        }
        Ok(cx.graph.grouped_by_site(&kept)?.with_names(x.names().cloned()).keeping_missing(true))
    }

    pub fn of_frame(&self, cx: &mut Context, frame: &Frame) -> ScriptResult<Frame> {
        let mut kept = frame.clone();
        for layer in &mut kept.layers[..if frame.has_texts() { 3 } else { 1 }] {
            *layer = self.of_matrix(cx, layer)?;
        }
        Ok(kept)
    }
}
