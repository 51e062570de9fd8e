//! Equal values are found by a 128-bit hash: of the cells, for a matrix at the coordinator, and otherwise of the op
//! and its inputs' hashes. So a result can be found again after the nodes that led to it are gone.

use std::collections::{HashMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::rc::{Rc, Weak};

use fedra_common::Matrix;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::node::Node;

pub type Lineage = u128;

/// How much is held only in case a loop asks for it again.
const RECENT_VALUES: usize = 256;
const RECENT_BYTES: f64 = 256e6;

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

/// The living nodes, by lineage.
#[derive(Default)]
pub struct Known {
    nodes: HashMap<Lineage, Weak<Node>>,
    sweep_at: usize,
    /// From the least recently used.
    recent: VecDeque<Rc<Node>>,
    recent_bytes: f64,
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

    /// Keeps a value that was dear to get alive for a while.
    pub fn remember(&mut self, node: &Rc<Node>) {
        let limit = RECENT_BYTES.min(fedra_common::memory::budget() as f64 / 16.0);
        self.recent_bytes += node.bytes_of(0);
        self.recent.push_back(node.clone());
        while self.recent.len() > RECENT_VALUES || self.recent_bytes > limit {
            let Some(oldest) = self.recent.pop_front() else { break };
            self.recent_bytes -= oldest.bytes_of(0);
        }
    }
}
