//! The built-ins that `boostedTrees` stands on. The sites hold each row's bins and sum histograms, and the coordinator
//! chooses cuts and splits from those. A histogram is in whole numbers, so no choice depends on how the rows are split.

mod cuts;
mod grow;
mod split;

use std::collections::HashMap;
use std::sync::Arc;

use fedra_common::op::{CUT_FIELDS, Histogram, MAX_CUTS, MAX_TREE_DEPTH, NODE_FIELDS, Number, ONE_PERSON, Op, Trees};
use fedra_common::{Dense, Matrix, Result, Shape, ensure};
use fedra_planner::graph::{Graph, Tensor};

use self::grow::Grower;
use self::split::{Feature, SplitRules};
use super::Invocation;
use crate::script::Context;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// A script's table of nodes has the op's fields, and then these.
const NODE_NAMES: [&str; 14] = [
    "feature", "left", "value", "right1", "right2", "right3", "right4", "right5", "right6", "right7", "right8", "gain",
    "people", "output",
];

/// `findCuts`
pub(super) fn find_cuts(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, levels): (Tensor, Tensor) = (call.get("X")?, call.get("levels")?);
    let bins = call.get_or("bins", MAX_CUTS + 1)?;
    ensure!((2..=MAX_CUTS + 1).contains(&bins), "`bins` must be from 2 to {}, not {bins}", MAX_CUTS + 1);
    ensure!(x.shape().cols > 0, "there is no column to split by");
    ensure!(levels.shape() == x.shape().with_rows(1), "`levels` must be a row with a number for each column");
    let (least, levels) = (least_people(call, &[&x])?, call.cx.cells(&levels)?);
    let table = cuts::find(call.cx, &x, levels.to_dense()?.cells(), bins, least)?;
    Ok(Value::Matrix(call.cx.graph.constant(table)))
}

/// `applyCuts`
pub(super) fn apply_cuts(call: &mut Invocation) -> ScriptResult<Value> {
    let inputs: [Tensor; 2] = [call.get("X")?, call.get("cuts")?];
    Ok(Value::Matrix(call.cx.graph.apply(Op::Trees(Trees::Bin), &inputs)?))
}

/// `growTrees`: a tree for each column of gradients. All of them share the round trips.
pub(super) fn grow_trees(call: &mut Invocation) -> ScriptResult<Vec<Value>> {
    let (bins, cuts, levels): (Tensor, Tensor, Tensor) = (call.get("bins")?, call.get("cuts")?, call.get("levels")?);
    let (gradients, curvatures): (Tensor, Tensor) = (call.get("gradients")?, call.get("curvatures")?);
    let (depth, bounds): (usize, Vec<f64>) = (call.get("depth")?, call.get("bounds")?);
    ensure!(depth <= MAX_TREE_DEPTH as usize, "`depth` may be at most {MAX_TREE_DEPTH}, not {depth}");
    ensure!(gradients.shape().cols == curvatures.shape().cols, "each column of gradients needs one of curvatures");
    let scales = match bounds[..] {
        [first, second] if bounds.iter().all(|bound| (1e-140..1e140).contains(bound)) => [first, second].map(scale_for),
        _ => fedra_common::bail!(
            "the gradients and the curvatures each need a bound from 1e-140 to 1e140; change the units of the outcome or the weights"
        ),
    };
    let rules = SplitRules {
        features: features(call.cx, &cuts, &levels)?,
        scales,
        least_people: least_people(call, &[&bins, &gradients])?,
        least_curvature: call.get_or("minCurvature", 0.0)?,
        penalty: call.get_or("lambda", 0.0)?,
    };
    let grower = Grower { bins: &bins, rules: &rules, rate: call.get_or("rate", 1.0)? };
    let (nodes, changes) = grower.grow(call.cx, &gradients, &curvatures, depth)?;
    Ok(vec![Value::Matrix(call.cx.graph.constant(nodes).named(&NODE_NAMES)?), Value::Matrix(changes)])
}

/// `sumTrees`: for each row and each output, the sum of the leaves that the row ends at.
pub(super) fn sum_trees(call: &mut Invocation) -> ScriptResult<Value> {
    let (bins, nodes): (Tensor, Tensor) = (call.get("bins")?, call.get("nodes")?);
    let (cx, count) = (&mut *call.cx, nodes.shape().rows);
    ensure!(count > 0 && nodes.shape().cols == NODE_NAMES.len(), "`nodes` must be as `growTrees` gives them");
    let nodes = cx.cells(&nodes)?;
    // A child comes after its parent, so a node that has no depth when it is reached is a root.
    let (mut depths, mut roots) = (vec![0; count], Vec::<Vec<f64>>::new());
    for node in 0..count {
        let (left, output) = (nodes.get(node, 1) as usize, nodes.get(node, NODE_NAMES.len() - 1) as usize);
        let is_sound = left < count - node - 1 || left == 0;
        ensure!(is_sound && (1..=count).contains(&output), "`nodes` must be as `growTrees` gives them");
        if depths[node] == 0 {
            roots.resize(roots.len().max(output), Vec::new());
            roots[output - 1].push(node as f64);
        }
        if left > 0 {
            let below = depths[node] + 1;
            depths[node + left..][..2].fill(below);
        }
    }
    let op = Op::Trees(Trees::Descend { steps: depths.into_iter().max().unwrap_or(0) });
    let table = Dense::from_fn(Shape::new(count, NODE_FIELDS), |node, field| nodes.get(node, field))?;
    let table = cx.graph.constant(table.into());
    let sums = roots.iter().map(|roots| {
        let starts = cx.graph.constant(Matrix::from_cells(Shape::new(1, roots.len()), roots)?);
        cx.graph.apply(op.clone(), &[bins.clone(), starts, table.clone()])
    });
    let sums = sums.collect::<Result<Vec<_>>>()?;
    Ok(Value::Matrix(cx.graph.bind(fedra_common::op::Axis::Cols, &sums)?))
}

/// The power of two that takes a bound on a sum to 2^44. That leaves room below 2^53, and keeps a part in ten million of
/// each of a million terms.
fn scale_for(bound: f64) -> f64 {
    (44.0 - bound.log2().ceil()).exp2()
}

/// The argument `minLeaf` or the highest threshold of the sites, in the unit of a histogram.
///
/// A site counts each piece of an `rbind` by itself, and one person may be in them all. So a threshold holds once for each.
fn least_people(call: &mut Invocation, inputs: &[&Tensor]) -> ScriptResult<f64> {
    let mut least = call.count("minLeaf", Some(1))?;
    for input in inputs {
        let (node, mut pieces) = (call.cx.graph.stored_node(input)?, HashMap::new());
        (0..node.range_count()).for_each(|range| *pieces.entry(node.site_of(range)).or_insert(0) += 1);
        let thresholds = pieces.keys().map(|&site| call.cx.opener.min_rows(site));
        let threshold = thresholds.fold(node.pooled_min_rows as usize, usize::max);
        if threshold > 1 {
            least = least.max(threshold * pieces.into_values().max().unwrap_or(1));
        }
    }
    Ok(least as f64 * ONE_PERSON)
}

fn features(cx: &mut Context, cuts: &Tensor, levels: &Tensor) -> ScriptResult<Vec<Feature>> {
    ensure!(
        cuts.shape().cols == CUT_FIELDS && levels.shape().rows == 1,
        "`cuts` and `levels` must be those of `findCuts`"
    );
    let (cuts, levels) = (cx.cells(cuts)?, cx.cells(levels)?);
    let feature = |row: usize| {
        let col = cuts.get(row, 0) as usize;
        ensure!(col < levels.shape().cols, "`cuts` and `levels` must be those of `findCuts`");
        let count = (1..=MAX_CUTS).take_while(|&field| !cuts.get(row, field).is_nan()).count();
        Ok(Feature { bins: count + 2, is_ordered: levels.get(0, col) == 0.0 })
    };
    (0..cuts.shape().rows).map(feature).collect()
}

/// Traces the histograms of some nodes. `columns` has each row's node, gradient and curvature.
fn histograms(
    graph: &mut Graph,
    bins: &Tensor,
    columns: [Tensor; 3],
    counts: impl Iterator<Item = usize>,
    nodes: Vec<u32>,
    scales: [f64; 2],
) -> Result<Tensor> {
    let histogram = Histogram { bins: counts.map(|count| count as u32).collect(), nodes, scales: scales.map(Number) };
    graph.apply(Op::Trees(Trees::Histogram(Arc::new(histogram))), &[std::slice::from_ref(bins), &columns].concat())
}
