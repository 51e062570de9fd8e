//! Keeps the rows or columns of a matrix or frame that a condition picks.

use fedra_common::op::{Axis, Binary, Over, Reduction};
use fedra_common::{Error, Result, Shape};
use fedra_planner::graph::{Handle, Tensor};
use fedra_planner::placement::Placement;

use crate::exec::frame::{Frame, with_scalar};
use crate::script::Context;
use crate::script_error::ScriptResult;

/// The condition of an index, as zeros and ones.
pub struct Mask {
    pub cells: Tensor,
    /// A cell that is NaN if the condition has other values than 0, 1 and NaN. None if it cannot have.
    validity: Option<Handle>,
}

impl Mask {
    /// Makes a column with one cell for each of `length` rows or columns, in which a missing condition is false.
    /// `effect` says what becomes of those, for the warning.
    pub fn new(cx: &mut Context, condition: &Tensor, axis: Axis, length: usize, effect: &str) -> ScriptResult<Self> {
        let (shape, column, noun) = (condition.shape(), Shape::new(length, 1), axis.noun());
        if shape != column && shape != column.transposed() {
            let message = format!("a condition needs a value for each of the {length} {noun}, and this is {shape}");
            return Err(Error::invalid(message).with_help(NOT_POSITIONS).into());
        }
        let condition = if shape == column { condition.clone() } else { condition.t() };
        let (is_boolean, condition) = (condition.is_boolean(), condition.with_names(None).into_plain());
        let cells = with_scalar(&mut cx.graph, &condition, Binary::Equal, 1.0)?;
        let mask = Self { cells, validity: if is_boolean { None } else { Some(validity(cx, &condition)?) } };
        // The sites would refuse positions from the coordinator before the check could say what is wrong.
        if condition.placement() == Placement::Local {
            mask.verify(cx)?;
        }
        if condition.keeps_missing() && cx.graph.library_call.is_none() {
            let message = format!("the index {effect} the {noun} whose condition is missing");
            cx.executor.warnings.warn_unless_finite(&mut cx.graph, &condition, message)?;
        }
        Ok(mask)
    }

    /// Fails unless the condition was one. After a filter this takes no round of its own.
    pub fn verify(&self, cx: &mut Context) -> ScriptResult<()> {
        let Some(validity) = &self.validity else { return Ok(()) };
        if cx.resolve(vec![validity.clone()])?[0].get(0, 0).is_nan() {
            return Err(Error::invalid("the condition has other values than 0 and 1").with_help(NOT_POSITIONS).into());
        }
        Ok(())
    }
}

const NOT_POSITIONS: &str = "an index takes a condition such as `x > 0`, a range such as `2:5`, or a list such as \
    `list(1, 3)`, and no vector of positions";

/// Every row adds a one or a NaN, so the sum is never a small cell that a site would refuse.
fn validity(cx: &mut Context, condition: &Tensor) -> Result<Handle> {
    let graph = &mut cx.graph;
    let allowed = [0.0, 1.0, f64::NAN].into_iter().map(|value| with_scalar(graph, condition, Binary::Matches, value));
    let allowed = allowed.collect::<Result<_>>()?;
    let is_allowed = graph.zip(Binary::Or, allowed)?;
    let ones = graph.zip(Binary::Divide, vec![is_allowed.clone(), is_allowed])?;
    let total = graph.reduce(Reduction::Sum, Over::All, &[ones])?;
    Ok(graph.local(&total)?.0)
}

/// The rows or columns at which `mask`, of zeros and ones, is one. Their number decides the shape, so it is forced.
pub fn of_matrix(cx: &mut Context, x: &Tensor, axis: Axis, mask: &Tensor) -> ScriptResult<Tensor> {
    // The mask tells which names stay, and comes in the round that its count would take.
    if axis == Axis::Cols && x.names().is_some() && mask.placement() == Placement::Local {
        cx.cells(mask)?;
    }
    Ok(of_matrices(cx, std::slice::from_ref(x), axis, mask)?.remove(0))
}

/// As [`of_matrix`], for a frame.
pub fn of_frame(cx: &mut Context, frame: &Frame, axis: Axis, mask: &Tensor) -> ScriptResult<Frame> {
    let mut kept = of_matrices(cx, &frame.layers[..if frame.has_texts() { 3 } else { 1 }], axis, mask)?;
    let shape = kept[0].shape();
    kept.resize(3, cx.graph.filled(0.0, shape)?);
    let mut kept = frame.map(|at, _| Ok(kept[at].clone()))?;
    if axis == Axis::Cols {
        let mask = cx.cells(mask)?;
        let cols = (0..frame.columns.len()).filter(|&col| mask.get(0, col) != 0.0);
        kept.columns = frame.columns.picked(cols.map(|col| col..col + 1))?;
    }
    Ok(kept)
}

/// Filters matrices by one mask. Those that lie in the same ranges share its counts, and all share one round.
fn of_matrices(cx: &mut Context, all: &[Tensor], axis: Axis, mask: &Tensor) -> ScriptResult<Vec<Tensor>> {
    let filters = all.iter().map(|x| cx.graph.filter(x, axis, mask)).collect::<Result<Vec<_>>>()?;
    let counts = cx.resolve(filters.iter().flat_map(|filter| filter.counts.clone()).collect())?;
    let mut counts = counts.iter().map(|count| count.get(0, 0) as usize);
    let filtered = filters.into_iter().map(|filter| {
        let kept: Vec<usize> = counts.by_ref().take(filter.counts.len()).collect();
        cx.graph.filtered(filter, &kept)
    });
    Ok(filtered.collect::<Result<_>>()?)
}
