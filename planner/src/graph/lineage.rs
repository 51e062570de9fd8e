//! Equal values are found by a 128-bit hash: of the cells, for a matrix at the coordinator, and otherwise of the op
//! and its inputs' hashes. So a result can be found again after the nodes that led to it are gone.

use std::collections::{HashMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::rc::{Rc, Weak};

use fedra_common::op::Cost;
use fedra_common::{Matrix, Result, Shape};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{Graph, Node, NodeOp, Rewrite, compute};

pub type Lineage = u128;

/// How much is held only in case a loop asks for it again.
const RECENT_VALUES: usize = 256;
const RECENT_BYTES: f64 = 256e6;

/// An op at the coordinator is looked up only if it has this many multiplications for each cell that must be hashed.
const WORK_PER_HASHED_CELL: f64 = 16.0;

pub fn of(structure: &impl Hash) -> Lineage {
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            xxh3_128(&self.0) as u64
        }
    }

    let mut bytes = Bytes(Vec::with_capacity(256));
    structure.hash(&mut bytes);
    xxh3_128(&bytes.0)
}

pub fn of_cells(matrix: &Matrix) -> Lineage {
    let positions = match matrix {
        Matrix::Dense(_) => None,
        Matrix::Sparse(sparse) => {
            let mut hasher = Xxh3::new();
            (0..sparse.shape().rows).for_each(|row| sparse.row(row).0.hash(&mut hasher));
            Some(hasher.digest128())
        }
    };
    of(&(matrix.shape(), positions, xxh3_128(bytemuck::cast_slice(matrix.stored()))))
}

impl Graph {
    /// Runs an op on values that are at hand, unless it is dear and has lately run on the same cells.
    pub(super) fn compute_or_recall(
        &mut self,
        op: &NodeOp,
        inputs: &[Rc<Node>],
        cells: &[Matrix],
        shape: Shape,
    ) -> Result<Rc<Node>> {
        let work = match op.cost() {
            Cost::Product | Cost::Gram => cells[0].stored().len() as f64 * shape.cols as f64,
            Cost::Cubic => cells[0].shape().cells() as f64 * cells[0].shape().cols as f64,
            Cost::View | Cost::Copy | Cost::Join | Cost::Light | Cost::Heavy => 0.0,
            Cost::Convolution(..) | Cost::Training(_) => 0.0,
        };
        if work <= WORK_PER_HASHED_CELL * cells.iter().map(|input| input.stored().len() as f64).sum::<f64>() {
            return Ok(self.at_hand(compute(op, cells)?));
        }
        let lineage = of(&(op, inputs.iter().map(|input| input.lineage()).collect::<Vec<_>>()));
        if let Some(equal) = self.known.get(lineage) {
            self.fired(Rewrite::ReusedValue);
            return Ok(equal);
        }
        let node = self.at_hand(compute(op, cells)?);
        self.known.insert(lineage, &node);
        // Most such results are never asked for again, so one is held only once its lineage has recurred.
        if !self.known.is_first_sight(lineage) {
            self.known.remember(&node);
        }
        Ok(node)
    }
}

/// The living nodes, by lineage.
#[derive(Default)]
pub struct Known {
    nodes: HashMap<Lineage, Weak<Node>>,
    sweep_at: usize,
    /// From the least recently used.
    recent: VecDeque<Rc<Node>>,
    recent_bytes: f64,
    /// The latest dear ops at the coordinator.
    sighted: VecDeque<Lineage>,
}

impl Known {
    pub fn get(&mut self, lineage: Lineage) -> Option<Rc<Node>> {
        let node = self.nodes.get(&lineage)?.upgrade()?;
        if let Some(position) = self.recent.iter().rposition(|recent| Rc::ptr_eq(recent, &node)) {
            self.recent.remove(position);
            self.recent.push_back(node.clone());
        }
        Some(node)
    }

    pub fn insert(&mut self, lineage: Lineage, node: &Rc<Node>) {
        if self.nodes.len() >= self.sweep_at {
            self.nodes.retain(|_, node| node.strong_count() > 0);
            self.sweep_at = 2 * self.nodes.len() + 256;
        }
        self.nodes.insert(lineage, Rc::downgrade(node));
    }

    fn is_first_sight(&mut self, lineage: Lineage) -> bool {
        let is_first = !self.sighted.contains(&lineage);
        self.sighted.truncate(RECENT_VALUES);
        self.sighted.push_front(lineage);
        is_first
    }

    /// Keeps a value that was dear to get alive for a while.
    pub fn remember(&mut self, node: &Rc<Node>) {
        let limit = RECENT_BYTES.min(fedra_common::memory::budget() as f64 / 16.0);
        if node.bytes_of(0) > limit {
            return;
        }
        self.recent_bytes += node.bytes_of(0);
        self.recent.push_back(node.clone());
        while self.recent.len() > RECENT_VALUES || self.recent_bytes > limit {
            let Some(oldest) = self.recent.pop_front() else { break };
            self.recent_bytes -= oldest.bytes_of(0);
        }
    }
}
