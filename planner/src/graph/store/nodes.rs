//! The living nodes and their liveness. A node is live while it has a root or a pending consumer.

use std::rc::Rc;

use fedra_common::memory::Reservation;
use slotmap::SlotMap;

use super::handle::{Handle, Roots};
use crate::Node;
use crate::node::NodeKey;
use crate::plan::Uses;

#[derive(Default)]
pub struct Nodes {
    entries: SlotMap<NodeKey, Entry>,
    roots: Roots,
}

struct Entry {
    node: Rc<Node>,
    /// How often the node occurs among the inputs of pending ops.
    consumers: usize,
    /// The node's charge to the memory budget, apart from its cells.
    _reservation: Reservation,
}

impl Nodes {
    /// Adds a node under a new key, and gives its first handle.
    pub fn insert(&mut self, node: Node, reservation: Reservation) -> Handle {
        let entry = |key| Entry { node: Rc::new(Node { key, ..node }), consumers: 0, _reservation: reservation };
        let key = self.entries.insert_with_key(entry);
        self.roots.register(self.entries[key].node.clone())
    }

    pub fn contains(&self, key: NodeKey) -> bool {
        self.entries.contains_key(key)
    }

    /// A new handle to a node, unless it has been freed.
    pub fn handle(&self, key: NodeKey) -> Option<Handle> {
        Some(self.roots.add(&self.entries.get(key)?.node))
    }

    pub fn uses(&self, key: NodeKey) -> Uses {
        Uses { roots: self.roots.count(key), consumers: self.entries[key].consumers }
    }

    pub fn add_consumer(&mut self, key: NodeKey) {
        self.entries[key].consumers += 1;
    }

    pub fn remove_consumer(&mut self, key: NodeKey) {
        let consumers = &mut self.entries[key].consumers;
        *consumers -= 1;
        if *consumers == 0 {
            self.roots.mark_released(key);
        }
    }

    /// Removes one node that has neither roots nor consumers. The caller must free its state.
    #[inline]
    pub fn pop_dead(&mut self) -> Option<Rc<Node>> {
        loop {
            let key = self.roots.pop_released()?;
            // A node may be released twice, or have gained a use since.
            if self.contains(key) && self.uses(key) == Uses::NONE {
                return self.entries.remove(key).map(|entry| entry.node);
            }
        }
    }
}
