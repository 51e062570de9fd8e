//! A node's life after it is traced, as the executor sees and drives it.
//!
//! A pending node ends as [complete](Graph::complete) or as [failed](Graph::fail), and either way lets go of its
//! inputs. A node with no [root](Handle) and no pending consumer is dead, and [`reclaim`](Graph::reclaim) frees it.

use std::rc::Rc;

use fedra_common::data::{Datum, DistinctValues};
use fedra_common::protocol::udf::ValueId;
use fedra_common::{Error, Matrix};
use fedra_dml::Span;

use super::categories::in_context;
use super::{Graph, Handle};
use crate::plan::{self, Batch, BatchEntry, Speculation, Uses};
use crate::{HERE, Node, Pattern, PendingOp, SiteId};

/// A local value of at least this size is cached once it has been sent to a site, so that an equal one is not sent
/// again.
const MIN_CACHED_OPERAND_BYTES: f64 = 256.0;

/// A node's error, which is reported only if the script uses the node's value.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub span: Span,
    /// The serial number of the node that raised it. Output that the script asked for after that node is withheld.
    pub serial: u64,
}

/// Liveness.
impl Graph {
    /// Frees the dead nodes: their cells at once, and their copies with the next request to each site.
    ///
    /// The graph does this itself before it allocates or asks what is live. A caller that has dropped handles does it
    /// before other work that needs memory.
    #[inline]
    pub fn reclaim(&mut self) {
        while let Some(node) = self.nodes.pop_dead() {
            self.free(&node);
        }
    }

    fn free(&mut self, node: &Node) {
        self.end_pending(node);
        self.cells.remove(node.key);
        self.copies.remove(node);
        self.failures.remove(node.key);
        self.annotations.remove(node.key);
    }

    /// A new root for a node, which must not have been freed.
    pub fn handle(&self, node: &Node) -> Handle {
        self.nodes.handle(node.key).expect("the node is live")
    }

    /// Whether nothing but this handle keeps its node alive, so that an op may use the node up.
    pub(super) fn is_only_use(&mut self, handle: &Handle) -> bool {
        self.reclaim();
        self.nodes.uses(handle.key) == Uses { roots: 1, consumers: 0 }
    }
}

/// Pending ops and how they end.
impl Graph {
    pub fn is_pending(&self, node: &Node) -> bool {
        self.pending.contains_key(node.key)
    }

    pub(super) fn pending_op(&self, node: &Node) -> Option<&Rc<PendingOp>> {
        self.pending.get(node.key)
    }

    /// The ops of the live nodes that have neither run nor failed, inputs first.
    pub fn pending(&mut self) -> Vec<Rc<PendingOp>> {
        self.reclaim();
        if !self.failures.is_empty() {
            for op in self.traced_ops() {
                self.inherit_failure(&op.node);
            }
            self.reclaim();
        }
        self.traced_ops()
    }

    fn traced_ops(&mut self) -> Vec<Rc<PendingOp>> {
        self.scope.traced.retain(|&key| self.pending.contains_key(key));
        self.scope.traced.iter().map(|&key| self.pending[key].clone()).collect()
    }

    /// The snapshot to plan from: the pending nodes among `needed`, the speculated ones, and all that those read.
    pub fn batch<'a>(&mut self, needed: impl IntoIterator<Item = &'a Handle>, speculation: Speculation) -> Batch {
        let nodes = plan::select(&self.pending(), needed.into_iter().map(|handle| &**handle), speculation);
        let position = |input: &Rc<Node>| {
            nodes.binary_search_by_key(&input.serial, |node| node.serial).expect("inputs are in the batch")
        };
        let entry = |node: &Rc<Node>| {
            let op = self.pending_op(node).cloned();
            BatchEntry {
                node: node.clone(),
                inputs: op.as_ref().map_or_else(Vec::new, |op| op.inputs.iter().map(position).collect()),
                op,
                uses: self.nodes.uses(node.key),
                is_here: (0..node.range_count()).all(|range| self.is_at(node, HERE, range)),
                copies: self.copies.of(node).to_vec(),
                transposed: self.was_made_transposed(node),
                holds_records: self.holds_records(node),
            }
        };
        Batch(nodes.iter().map(entry).collect())
    }

    /// Ends a pending node whose op has run.
    pub fn complete(&mut self, handle: &Handle) {
        let Some(op) = self.end_pending(handle) else { return };
        match op.pattern {
            Pattern::Gather | Pattern::Scatter => self.keep_with_source(handle, &op.inputs[0]),
            Pattern::Reduce => self.scope.lineage_cache.retain(handle),
            Pattern::Local | Pattern::Map => {}
        }
        self.update_lineage(&op);
        if !handle.is_federated() {
            // From now on the exposure is that of the cells, as a site would find it.
            self.annotations.exposures.remove(handle.key);
        }
    }

    /// Ends a node with this error, unless an input's failure is the cause.
    pub fn fail(&mut self, node: &Node, error: Error) {
        if !self.inherit_failure(node) {
            self.end_pending(node);
            let error = match self.annotations.error_contexts.get(node.key) {
                Some(context) => in_context(error, context),
                None => error,
            };
            self.failures.insert(node.key, Rc::new(Failure { error, span: node.span, serial: node.serial }));
        }
    }

    /// Ends a pending node with the failure of one of its inputs, if any has failed. Returns whether the node has
    /// failed.
    pub fn inherit_failure(&mut self, node: &Node) -> bool {
        if self.failures.is_empty() {
            return false;
        }
        let inherited = self.pending_op(node).and_then(|op| op.inputs.iter().find_map(|input| self.failure(input)));
        if let Some(failure) = inherited.cloned() {
            self.end_pending(node);
            self.failures.insert(node.key, failure);
        }
        self.failure(node).is_some()
    }

    pub fn failure(&self, node: &Node) -> Option<&Rc<Failure>> {
        self.failures.get(node.key)
    }

    /// Takes a node's op off the list of pending ones. Its inputs stay readable until the next `reclaim`.
    fn end_pending(&mut self, node: &Node) -> Option<Rc<PendingOp>> {
        let op = self.pending.remove(node.key)?;
        for input in &op.inputs {
            self.nodes.remove_consumer(input.key);
        }
        Some(op)
    }
}

/// Where the cells are.
impl Graph {
    /// The cells of a range, if the coordinator holds them.
    pub fn cells(&self, node: &Node, range: usize) -> Option<Matrix> {
        self.cells.get(node, range).cloned()
    }

    /// The value of a node that [`distinct`](Self::distinct) made, once the coordinator holds it.
    pub fn distinct_values(&self, node: &Node) -> Option<DistinctValues> {
        match self.cells.value(node, 0)? {
            Datum::Distinct(values) => Some(values.clone()),
            Datum::Matrix(_) => None,
        }
    }

    /// The cells of a local node at what the plan says is its last use. The graph gives them up, so that they can
    /// change in place, unless one of its caches has taken a handle to the node since the plan was made.
    pub fn take_cells(&mut self, node: &Node) -> Option<Matrix> {
        self.reclaim();
        let cells = self.cells(node, 0);
        if self.nodes.uses(node.key).roots == 0 {
            self.cells.remove(node.key);
        }
        cells
    }

    /// Records that the coordinator holds a range of a node.
    pub fn store_value(&mut self, handle: &Handle, range: usize, value: impl Into<Datum>) {
        self.cells.insert(handle, range, value.into());
    }

    /// Records that a site holds a range of a node.
    pub fn record_copy(&mut self, handle: &Handle, site: SiteId, range: usize) {
        let is_first = self.copies.of(handle).is_empty();
        if is_first && !handle.is_federated() && handle.bytes_of(0) >= MIN_CACHED_OPERAND_BYTES {
            self.scope.lineage_cache.retain(handle);
        }
        self.copies.insert(handle, site, range);
    }

    /// Whether a site, or the coordinator, holds a range of a node.
    pub fn is_at(&self, node: &Node, site: SiteId, range: usize) -> bool {
        if site == HERE { self.cells.value(node, range).is_some() } else { self.copies.contains(node, site, range) }
    }

    /// Has a site free a value that belongs to no node.
    pub fn free_at_site(&mut self, site: SiteId, id: ValueId) {
        self.copies.mark_unneeded(site, id);
    }

    /// The values that a site can free, to go with the next request to it.
    pub fn take_unneeded(&mut self, site: SiteId) -> Vec<ValueId> {
        self.reclaim();
        self.copies.take_unneeded(site)
    }
}
