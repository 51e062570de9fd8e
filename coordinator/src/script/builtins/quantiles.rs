//! Exact pooled quantiles. The rounds of a [search](fedra_common::kernel::quantile) are traced like any other ops, so
//! all the quantiles that a script asks for together share the same round trips.

use fedra_common::kernel::quantile;
use fedra_common::op::{
    Axis, Binary, CoordinatorOp, Op, Over, QuantileQuery, QuantileUpdate, Reduction, SHARE_TOLERANCE, Unary,
};
use fedra_common::{Matrix, Result, Shape, ensure};
use fedra_planner::graph::{Graph, Tensor};
use fedra_planner::placement::Placement;

use super::Invocation;
use super::statistics::weights_and;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

/// A factor that raises a share just beyond the tolerance, so that its quantile is the first value that exceeds the
/// share.
const JUST_OVER: f64 = 1.0 + 10.0 * SHARE_TOLERANCE;

/// Columns whose quantiles are taken.
#[derive(Clone, Copy)]
pub(super) struct Weighted<'a> {
    pub x: &'a Tensor,
    pub weights: Option<&'a Tensor>,
    /// Whether a row whose value or weight is NaN is absent.
    pub skips_nan: bool,
}

/// `quantile(x [, w], p)`
pub(super) fn quantile(call: &mut Invocation) -> ScriptResult<Value> {
    let (weights, shares) = weights_and(call, "p")?;
    let (is_scalar, shares): (_, Tensor) = (!shares.has_cells(), call.convert("p", shares)?);
    down_columns(call, weights, is_scalar, |graph, columns| quantiles(graph, columns, &shares))
}

pub(super) fn median(call: &mut Invocation) -> ScriptResult<Value> {
    let weights = call.optional("w")?;
    down_columns(call, weights, true, trace_median)
}

pub(super) fn row_medians(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, skips_nan): (Tensor, _) = (call.get("x")?, call.skips_missing()?);
    let (Shape { rows, cols }, graph) = (x.shape(), &mut call.cx.graph);
    // Long rows that run across the sites are searched there. For many short ones, fetching costs less.
    if x.placement() != Placement::Columns || !(1..=cols).contains(&rows) {
        return Ok(Value::Matrix(graph.apply(Op::RowMedians { skips_nan }, &[x])?));
    }
    Ok(Value::Matrix(trace_median(graph, Weighted { x: &x.t(), weights: None, skips_nan })?.t()))
}

pub(super) fn interquartile_mean(call: &mut Invocation) -> ScriptResult<Value> {
    let weights = call.optional("w")?;
    down_columns(call, weights, true, trace_interquartile_mean)
}

/// A statistic of each column of the argument `x`, under that column's name.
fn down_columns(
    call: &mut Invocation,
    weights: Option<Tensor>,
    may_be_scalar: bool,
    statistic: impl Fn(&mut Graph, Weighted) -> Result<Tensor>,
) -> ScriptResult<Value> {
    let (x, skips_nan): (Tensor, _) = (call.get("x")?, call.skips_missing()?);
    let Shape { rows, cols } = x.shape();
    ensure!(rows != 1 || cols == 1, "quantiles are taken down columns, and a {} matrix has one row", x.shape());
    let result = statistic(&mut call.cx.graph, Weighted { x: &x, weights: weights.as_ref(), skips_nan })?;
    if may_be_scalar && result.shape() == Shape::SCALAR {
        return Ok(Value::scalar(&mut call.cx.graph, &result, Numeric::Double)?);
    }
    Ok(Value::Matrix(result.with_names(x.names().cloned())))
}

/// The mean of the first value that reaches half the weight and the first that passes it.
fn trace_median(graph: &mut Graph, columns: Weighted) -> Result<Tensor> {
    let both = two_quantiles(graph, columns, [0.5, 0.5 * JUST_OVER])?;
    graph.reduce(Reduction::Mean, Over::Rows, &[both])
}

/// The mean between the quartiles. Clamping to them puts a quarter of the weight on each, which is then taken off
/// again.
fn trace_interquartile_mean(graph: &mut Graph, columns: Weighted) -> Result<Tensor> {
    let quartiles = two_quantiles(graph, columns, [0.25 * JUST_OVER, 0.75])?;
    let Weighted { x, weights, skips_nan } = columns;
    let (lower, upper) = (graph.slice(&quartiles, Axis::Rows, 0..1)?, graph.slice(&quartiles, Axis::Rows, 1..2)?);
    let (zeros, two) = (graph.filled(0.0, x.shape())?, graph.scalar(2.0)?);
    let raised = graph.zip(Binary::Max, vec![x.clone(), lower])?;
    let mut inputs = vec![graph.zip(Binary::Min, vec![raised, upper])?];
    inputs.extend(weights.map(|weights| graph.zip(Binary::Add, vec![weights.clone(), zeros])).transpose()?);
    let reduce = if skips_nan { Graph::reduce_present } else { Graph::reduce };
    let mean = reduce(graph, Reduction::Mean, Over::Rows, &inputs)?;

    // Twice the mean could overflow, so the doubling comes last.
    let edges = graph.reduce(Reduction::Mean, Over::Rows, &[quartiles])?;
    let half_edges = graph.zip(Binary::Divide, vec![edges.clone(), two.clone()])?;
    let half_inner = graph.zip(Binary::Subtract, vec![mean, half_edges])?;
    let inner = graph.zip(Binary::Multiply, vec![half_inner, two])?;
    // An infinite quartile cannot be taken off, and is the answer.
    let is_infinite = graph.map(Unary::IsInfinite, &edges)?;
    graph.select(is_infinite, edges, inner)
}

/// A row for each of the two shares.
fn two_quantiles(graph: &mut Graph, columns: Weighted, shares: [f64; 2]) -> Result<Tensor> {
    let shares = graph.constant(Matrix::from_cells(Shape::new(2, 1), &shares)?);
    quantiles(graph, columns, &shares)
}

/// For each share and each column, the smallest value that has at least that share of the weight at or below it.
pub(super) fn quantiles(graph: &mut Graph, columns: Weighted, shares: &Tensor) -> Result<Tensor> {
    let (Weighted { x, weights, skips_nan }, Shape { rows, cols }) = (columns, columns.x.shape());
    if x.placement() == Placement::Columns && cols > 1 {
        // Each column can be searched at the site that has it.
        let found = (0..cols).map(|col| {
            let x = &graph.slice(x, Axis::Cols, col..col + 1)?;
            quantiles(graph, Weighted { x, ..columns }, shares)
        });
        let found = found.collect::<Result<Vec<_>>>()?;
        return graph.bind(Axis::Cols, &found);
    }
    let weights = weights.cloned().map_or_else(|| graph.scalar(1.0), Ok)?;
    let shares = graph.apply_at_coordinator(
        CoordinatorOp::QuantileUpdate(QuantileUpdate::CheckShares),
        std::slice::from_ref(shares),
    )?;
    let stored = [graph.stored_node(x)?, graph.stored_node(&weights)?];
    let ranges = stored[0].range_count().max(stored[1].range_count());
    let ask = |graph: &mut Graph, query, asked: &Tensor| {
        graph.apply(Op::QuantileQuery { query, skips_nan }, &[x.clone(), weights.clone(), asked.clone()])
    };
    if ranges <= 1 {
        return Ok(ask(graph, QuantileQuery::Direct, &shares)?.t());
    }
    let is_masked = stored.iter().any(|it| it.is_masked());
    let mut known = vec![shares.clone(), ask(graph, QuantileQuery::Bracket, &shares)?];
    let (start, rounds) = if is_masked {
        // A value with no weight is absent, even if it is NaN.
        let zero = graph.scalar(0.0)?;
        let [x, weights] = [x, &weights].map(|it| if skips_nan { graph.nan_as(it, 0.0) } else { Ok(it.clone()) });
        let mut terms = weights?;
        let present = graph.apply(Op::Select, &[terms.clone(), x?, zero])?;
        for _ in 0..2 {
            terms = graph.zip(Binary::Multiply, vec![terms, present.clone()])?;
            known.push(graph.apply(Op::Reduce(Reduction::Sum, Over::Rows), std::slice::from_ref(&terms))?);
        }
        quantile::rounds_in_cohort(rows)
    } else {
        let bins = quantile::bins(rows, ranges);
        // Bins that suit a small site's large peers would tell its rows apart. So the first round, whose interval holds
        // many of them, has fewer, and the second makes up for that.
        let sizes = stored.iter().filter_map(|it| it.map()).flat_map(|map| map.ranges()).map(|range| range.rows);
        let first = sizes.min().unwrap_or(rows).isqrt().clamp((bins / 3).max(3), bins);
        (QuantileUpdate::Start { bins: first }, quantile::rounds((bins * bins).div_ceil(first)))
    };
    let mut searches = graph.apply_at_coordinator(CoordinatorOp::QuantileUpdate(start), &known)?;
    for (query, update) in rounds {
        let replies = ask(graph, query, &searches)?;
        searches = graph.apply_at_coordinator(CoordinatorOp::QuantileUpdate(update), &[searches, replies])?;
    }
    if is_masked {
        let no_lists = graph.constant(Matrix::zeros(Shape::default())?);
        searches =
            graph.apply_at_coordinator(CoordinatorOp::QuantileUpdate(QuantileUpdate::Finish), &[searches, no_lists])?;
    }
    Ok(graph.reshape(&searches, Shape::new(cols, shares.shape().cells()))?.t())
}
