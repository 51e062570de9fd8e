//! The roots of the graph: the references that keep a node alive from outside it.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;

use super::ByNode;
use crate::Node;
use crate::node::NodeKey;

/// A root of the graph. A node and its state live for as long as a handle or a pending op refers to it.
///
/// A script's values, its queued effects and the graph's own caches hold handles. Dropping one frees nothing by
/// itself: it tells the graph, which frees the node at its next [`reclaim`](crate::graph::Graph::reclaim).
pub struct Handle {
    node: Rc<Node>,
    roots: Roots,
}

/// The count of handles to each node. Handles are dropped where no graph is in reach, so this is the one table that
/// changes through a shared reference.
#[derive(Clone, Default)]
pub(super) struct Roots(Rc<RefCell<RootTable>>);

#[derive(Default)]
struct RootTable {
    counts: ByNode<usize>,
    /// The nodes that have lost their last handle or their last consumer, and so may be dead.
    released: Vec<NodeKey>,
}

impl Roots {
    /// The first handle to a new node.
    pub fn register(&self, node: Rc<Node>) -> Handle {
        self.0.borrow_mut().counts.insert(node.key, 1);
        Handle { node, roots: self.clone() }
    }

    /// A further handle to a node that has not been freed.
    #[inline]
    pub fn add(&self, node: &Rc<Node>) -> Handle {
        self.0.borrow_mut().counts[node.key] += 1;
        Handle { node: node.clone(), roots: self.clone() }
    }

    pub fn count(&self, key: NodeKey) -> usize {
        self.0.borrow().counts[key]
    }

    pub fn mark_released(&self, key: NodeKey) {
        self.0.borrow_mut().released.push(key);
    }

    #[inline]
    pub fn pop_released(&self) -> Option<NodeKey> {
        self.0.borrow_mut().released.pop()
    }
}

impl Handle {
    /// The node's description, which does not keep it alive.
    pub(crate) fn node(&self) -> &Rc<Node> {
        &self.node
    }
}

impl Deref for Handle {
    type Target = Node;

    #[inline]
    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Self {
        self.roots.add(&self.node)
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        let table = &mut *self.roots.0.borrow_mut();
        let count = &mut table.counts[self.node.key];
        *count -= 1;
        if *count == 0 {
            table.released.push(self.node.key);
        }
    }
}
