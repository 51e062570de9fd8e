//! What the planner is given: a snapshot of the nodes that one forcing of the graph computes or reads.

use std::ops::Deref;
use std::rc::Rc;

use fedra_common::Shape;
use fedra_common::op::Op;

use crate::placement::Placement;
use crate::placement::rules::View;
use crate::{Node, Pattern, PendingOp, SiteId};

/// Nodes in the order of tracing, with all the inputs of those that are pending. It is plain data: it holds no cells,
/// and keeps nothing alive here or at the sites.
pub struct Batch(pub(crate) Vec<BatchEntry>);

/// A node with its state at the time of the snapshot.
pub struct BatchEntry {
    pub(crate) node: Rc<Node>,
    /// The op that computes the node, unless that is done.
    pub(crate) op: Option<Rc<PendingOp>>,
    /// The position in the batch of each of the op's inputs.
    pub(crate) inputs: Vec<usize>,
    pub(crate) uses: Uses,
    /// Whether the coordinator has all its ranges.
    pub(crate) is_here: bool,
    /// The ranges that sites hold, each with its site, sorted.
    pub(crate) copies: Vec<(usize, SiteId)>,
    /// Whether the script made it as its transpose, as it does where a matrix is split by columns.
    pub(crate) transposed: bool,
    /// See [`Graph::holds_records`](crate::graph::Graph::holds_records).
    pub(crate) holds_records: bool,
}

/// What keeps a node alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uses {
    /// The [handles](crate::graph::Handle) to it.
    pub roots: usize,
    /// How often it occurs among the inputs of pending ops.
    pub consumers: usize,
}

impl Uses {
    pub const NONE: Self = Self { roots: 0, consumers: 0 };
}

impl BatchEntry {
    pub(super) fn is_pending(&self) -> bool {
        self.op.is_some()
    }

    pub(super) fn pattern(&self) -> Option<Pattern> {
        self.op.as_ref().map(|op| op.pattern)
    }

    pub(super) fn is_at_site(&self, site: SiteId, range: usize) -> bool {
        self.copies.binary_search(&(range, site)).is_ok()
    }

    /// The placement of the result as the script sees it, before any transfer.
    pub(super) fn placement(&self) -> Placement {
        if self.pattern() == Some(Pattern::Reduce) { Placement::Partial } else { self.view().placement() }
    }

    pub(super) fn script_shape(&self) -> Shape {
        self.view().shape()
    }

    fn view(&self) -> View<'_> {
        View { node: &self.node, transposed: self.transposed }
    }
}

impl Batch {
    /// The passes over values that the sites do not hold in memory, each as the positions of the first op that reads the
    /// value, and of the value. Later ops are taken to share that op's pass.
    pub(super) fn passes(&self) -> Vec<(usize, usize)> {
        let mut passes: Vec<(usize, usize)> = Vec::new();
        for (position, entry) in self.iter().enumerate() {
            for &input in &entry.inputs {
                let is_read = !self[input].is_pending() && !self[input].node.media.are_all_memory();
                if is_read && passes.iter().all(|&(_, read)| read != input) {
                    passes.push((position, input));
                }
            }
        }
        passes
    }

    /// The name of a pending node's op in plans and statistics. An op on transposed nodes is the mirror image of the
    /// one that the script has, and goes by the script's name.
    pub fn op_name(&self, position: usize) -> Option<String> {
        let entry = &self[position];
        let pending = entry.op.as_ref()?;
        let op = match (pending.pattern, pending.op.shared()) {
            (Pattern::Gather, _) => return Some("gather".into()),
            (Pattern::Scatter, _) => return Some("scatter".into()),
            (_, None) => return Some(pending.op.to_string()),
            (_, Some(op)) => op,
        };
        let is_left_transposed = || self[entry.inputs[0]].transposed;
        let in_script = match *op {
            Op::Product | Op::Cross { symmetric: false } if entry.transposed => Op::Product,
            Op::Cross { symmetric: false } if is_left_transposed() => Op::Product,
            Op::Product if is_left_transposed() => Op::Cross { symmetric: false },
            Op::Reduce(reduction, over) if entry.transposed => Op::Reduce(reduction, over.transposed()),
            Op::Slice(axis, ref range) if entry.transposed => Op::Slice(axis.other(), range.clone()),
            Op::Bind(axis) if entry.transposed => Op::Bind(axis.other()),
            Op::Reverse(axis) if entry.transposed => Op::Reverse(axis.other()),
            _ => return Some(op.to_string()),
        };
        Some(in_script.to_string())
    }
}

impl Deref for Batch {
    type Target = [BatchEntry];

    fn deref(&self) -> &[BatchEntry] {
        &self.0
    }
}
