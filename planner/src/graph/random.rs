//! A site that releases only aggregates mixes a secret into `rand`, so its numbers are not those that the
//! coordinator would draw. One matrix must have one value, so its first use decides for good who draws it.

use std::rc::Rc;

use fedra_common::Result;

use super::{Graph, Node};
use crate::FederationMap;

/// Who draws a random matrix.
#[derive(Clone)]
pub(super) enum Drawn {
    Here,
    InSecret(FederationMap),
}

/// The random generators that a symbolic node is made from.
fn generators(node: &Rc<Node>) -> Vec<Rc<Node>> {
    match node.pending_op().filter(|pending_op| pending_op.symbolic.is_some()) {
        Some(pending_op) if pending_op.op.is_random() => vec![node.clone()],
        Some(pending_op) => pending_op.inputs.iter().flat_map(generators).collect(),
        None => Vec::new(),
    }
}

/// Notes that the coordinator will compute a symbolic node.
pub(super) fn draw_here(node: &Rc<Node>) {
    generators(node).iter().for_each(|generator| drop(generator.drawn.set(Drawn::Here)));
}

impl Graph {
    /// Whether the sites of `map` may make their own parts of a symbolic node. If so, that is noted.
    pub(super) fn draw_at(&self, node: &Node, map: &FederationMap) -> bool {
        let is_secret = self.guarded(map.ranges().iter().map(|range| range.site)).is_some();
        let is_random = node.pending_op().is_some_and(|pending_op| pending_op.op.is_random());
        !(is_secret && is_random)
            || matches!(node.drawn.get_or_init(|| Drawn::InSecret(map.clone())), Drawn::InSecret(_))
    }

    /// The node as an op takes it: [assembled](Self::assembled) and, if it is made from numbers that sites draw in
    /// secret, in its form at those sites.
    pub(super) fn as_drawn(&mut self, node: &Rc<Node>) -> Result<Rc<Node>> {
        let node = &self.assembled(node)?;
        let secret = generators(node).iter().find_map(|generator| match generator.drawn.get() {
            Some(Drawn::InSecret(map)) => Some(map.clone()),
            _ => None,
        });
        let Some(map) = secret else { return Ok(node.clone()) };
        let Some((op, inputs)) = node.pending_op().and_then(|pending_op| pending_op.as_symbolic()) else {
            return Ok(node.clone());
        };
        if op.is_random() { self.along(op, inputs, node.shape, &map) } else { self.node(op, inputs) }
    }
}
