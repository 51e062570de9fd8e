//! Finds equal values by their lineage: a hash of the cells, for a matrix at the coordinator, and otherwise of the op
//! and its inputs' lineages. So a result can be found again after the nodes that led to it are gone.

use std::collections::{HashMap, VecDeque};
use std::ops::Deref;

use fedra_common::op::Cost;
use fedra_common::policy::suppress::Withholding;
use fedra_common::{Matrix, Result, Shape};

use super::store::Nodes;
use super::trace::NewOp;
use super::{Graph, Handle, Rewrite, compute};
use crate::fingerprint::{self, Fingerprint};
use crate::node::NodeKey;
use crate::placement::Partitioning;
use crate::{HERE, Node, NodeOp, Pattern, PendingOp, Task};

/// The cache retains at most this many values and bytes, and at most this share of the coordinator's memory.
const MAX_RETAINED_VALUES: usize = 256;
const MAX_RETAINED_BYTES: f64 = 256e6;
const MAX_RETAINED_SHARE: f64 = 1.0 / 16.0;

/// An op at the coordinator is looked up only if it has this many multiplications for each cell that must be hashed.
const WORK_PER_HASHED_CELL: f64 = 16.0;

impl Graph {
    /// Runs an op on materialised inputs, unless it is expensive and has lately run on the same cells.
    pub(super) fn compute_or_reuse(
        &mut self,
        op: &NodeOp,
        inputs: &[Handle],
        cells: &[Matrix],
        shape: Shape,
    ) -> Result<Handle> {
        self.reclaim();
        let work = match op.cost() {
            Cost::Product | Cost::Gram => cells[0].stored().len() as f64 * shape.cols as f64,
            Cost::Cubic => cells[0].shape().cells() as f64 * cells[0].shape().cols as f64,
            Cost::View | Cost::Copy | Cost::Join | Cost::Light | Cost::Heavy => 0.0,
            Cost::Convolution(..) | Cost::Training(_) => 0.0,
        };
        if work <= WORK_PER_HASHED_CELL * cells.iter().map(|input| input.stored().len() as f64).sum::<f64>() {
            return Ok(self.insert_value(compute(op, cells)?));
        }
        let lineage = fingerprint::of(&(op, self.lineages(inputs)));
        if let Some(equal) = self.find_equal(lineage) {
            self.record_rewrite(Rewrite::ReusedValue);
            return Ok(equal);
        }
        let handle = self.insert_value(compute(op, cells)?);
        self.scope.lineage_cache.insert(lineage, &handle, &self.nodes);
        self.scope.lineage_cache.retain_if_repeated(lineage, &handle);
        Ok(handle)
    }

    /// The live node with this lineage.
    pub(super) fn find_equal(&mut self, lineage: Fingerprint) -> Option<Handle> {
        self.reclaim();
        self.scope.lineage_cache.get(lineage, &self.nodes)
    }

    /// Replaces a materialised local operand by an equal one, if there is any, so that a site is sent one copy of both.
    pub(super) fn share_equal_operand(&mut self, operand: &mut Handle) {
        if operand.is_federated() || self.is_pending(operand) {
            return;
        }
        let lineage = self.lineage(operand);
        match self.find_equal(lineage).filter(|equal| self.is_at(equal, HERE, 0)) {
            Some(equal) => *operand = equal,
            None => self.scope.lineage_cache.insert(lineage, operand, &self.nodes),
        }
    }

    pub(super) fn lineage_of_new(&mut self, new: &NewOp) -> Fingerprint {
        of_op(&new.op, new.pattern, &new.tasks, new.withholding, &new.partitioning, self.lineages(&new.inputs))
    }

    /// Updates a node's lineage once its op has run. Its local inputs are now identified by their cells, as they will
    /// be when a loop traces the same op again, and so is a local result.
    pub(super) fn update_lineage(&mut self, op: &PendingOp) {
        self.annotations.lineages.remove(op.node.key);
        if op.pattern != Pattern::Local {
            let lineage =
                of_op(&op.op, op.pattern, &op.tasks, op.withholding, &op.node.partitioning, self.lineages(&op.inputs));
            self.scope.lineage_cache.insert(lineage, &op.node, &self.nodes);
            if op.node.is_federated() {
                self.annotations.lineages.insert(op.node.key, lineage);
            }
        }
    }

    fn lineages(&mut self, nodes: &[impl Deref<Target = Node>]) -> Vec<Fingerprint> {
        nodes.iter().map(|node| self.lineage(node)).collect()
    }

    /// A node's lineage. That of a materialised local node is hashed from its cells when it is first needed.
    fn lineage(&mut self, node: &Node) -> Fingerprint {
        let of_cells = || fingerprint::of_cells(self.cells.get(node, 0).expect("a node with no lineage has cells"));
        *self.annotations.lineages.entry(node.key).expect("the node is live").or_insert_with(of_cells)
    }
}

fn of_op(
    op: &NodeOp,
    pattern: Pattern,
    tasks: &[Task],
    withholding: Option<Withholding>,
    partitioning: &Partitioning,
    inputs: Vec<Fingerprint>,
) -> Fingerprint {
    // A count of one site's range differs from the same count of another's in nothing else.
    let site = tasks.first().map(|task| task.site);
    fingerprint::of(&(op, pattern, site, withholding, partitioning, inputs))
}

/// An index of the live nodes by lineage, and a least-recently-used cache that keeps some expensive ones alive in case
/// a loop asks for them again.
pub(super) struct LineageCache {
    /// The node of each lineage. This keeps no node alive, so it may have entries of freed nodes.
    index: HashMap<Fingerprint, NodeKey>,
    /// The size of the index at which the entries of freed nodes are next removed.
    purge_at: usize,
    /// The retained nodes, from the least recently used.
    retained: VecDeque<Handle>,
    retained_bytes: f64,
    max_bytes: f64,
    /// The lineages of the latest expensive ops at the coordinator, from the newest.
    history: VecDeque<Fingerprint>,
}

impl LineageCache {
    /// A cache for a coordinator that may use `memory_limit` bytes.
    pub fn new(memory_limit: usize) -> Self {
        Self {
            index: HashMap::new(),
            purge_at: 0,
            retained: VecDeque::new(),
            retained_bytes: 0.0,
            max_bytes: MAX_RETAINED_BYTES.min(MAX_RETAINED_SHARE * memory_limit as f64),
            history: VecDeque::new(),
        }
    }

    fn get(&mut self, lineage: Fingerprint, nodes: &Nodes) -> Option<Handle> {
        let handle = nodes.handle(*self.index.get(&lineage)?)?;
        if let Some(position) = self.retained.iter().rposition(|retained| retained.key == handle.key) {
            self.retained.remove(position);
            self.retained.push_back(handle.clone());
        }
        Some(handle)
    }

    pub fn insert(&mut self, lineage: Fingerprint, node: &Node, nodes: &Nodes) {
        if self.index.len() >= self.purge_at {
            self.index.retain(|_, key| nodes.contains(*key));
            self.purge_at = 2 * self.index.len() + 256;
        }
        self.index.insert(lineage, node.key);
    }

    /// Keeps a value alive until newer ones displace it.
    pub fn retain(&mut self, handle: &Handle) {
        if handle.bytes_of(0) > self.max_bytes {
            return;
        }
        self.retained_bytes += handle.bytes_of(0);
        self.retained.push_back(handle.clone());
        while self.retained.len() > MAX_RETAINED_VALUES || self.retained_bytes > self.max_bytes {
            let Some(oldest) = self.retained.pop_front() else { break };
            self.retained_bytes -= oldest.bytes_of(0);
        }
    }

    /// Retains a result of the coordinator's only once its lineage has recurred, since most are never asked for again.
    fn retain_if_repeated(&mut self, lineage: Fingerprint, handle: &Handle) {
        if self.history.contains(&lineage) {
            self.retain(handle);
        }
        self.history.truncate(MAX_RETAINED_VALUES);
        self.history.push_front(lineage);
    }
}
