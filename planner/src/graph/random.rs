//! Decides who draws a random matrix.
//!
//! A site that releases only aggregates mixes a secret into `rand`, so its numbers are not those that the coordinator
//! would draw. One matrix must have one value, so its first use decides for good who draws it.

use fedra_common::Result;
use fedra_common::op::{Generator, Op};

use super::{Graph, Handle};
use crate::node::NodeKey;
use crate::{FederationMap, Node, Pattern};

#[derive(Clone)]
pub(super) enum DrawnBy {
    Coordinator,
    /// The sites of these ranges, with their secrets.
    Sites(FederationMap),
    /// The sites of a cohort, with a row for each of this masked node's.
    Cohort(Handle),
}

impl Graph {
    /// Records that the coordinator will compute a node, and so draws the random numbers in it that are not yet drawn.
    pub(super) fn draw_here(&mut self, node: &Node) {
        for generator in self.random_generators(node) {
            self.decide_draw(generator, || DrawnBy::Coordinator);
        }
    }

    /// Has the sites of `map` make their own ranges of a symbolic node. Returns false if they may not, since they would
    /// draw other numbers than the coordinator has.
    pub(super) fn try_draw_at(&mut self, node: &Node, map: &FederationMap) -> bool {
        let is_secret = self.first_restrictive(map.ranges().iter().map(|range| range.site)).is_some();
        let is_random = self.pending_op(node).is_some_and(|pending| pending.op.is_random());
        !(is_secret && is_random)
            || matches!(self.decide_draw(node.key, || DrawnBy::Sites(map.clone())), DrawnBy::Sites(_))
    }

    /// As [`try_draw_at`](Self::try_draw_at), for a generator beside masked rows. No cohort numbers its rows.
    pub(super) fn try_draw_beside(&mut self, node: &Node, generator: Generator, leader: &Handle) -> bool {
        match generator {
            Generator::Fill(_) | Generator::Site => true,
            Generator::Random { .. } => {
                matches!(self.decide_draw(node.key, || DrawnBy::Cohort(leader.clone())), DrawnBy::Cohort(_))
            }
            Generator::Sequence { .. } | Generator::Permutation { .. } => false,
        }
    }

    /// The node that an op must take in place of this one: [assembled](Self::assembled) and, if it is made from numbers
    /// that sites draw in secret, in its form at those sites.
    pub(super) fn resolved(&mut self, node: Handle) -> Result<Handle> {
        let node = self.assembled(node)?;
        let mut draws = self.random_generators(&node).into_iter().filter_map(|key| self.annotations.draws.get(key));
        let Some(secret) = draws.find(|by| !matches!(by, DrawnBy::Coordinator)).cloned() else { return Ok(node) };
        let (op, inputs) = self.symbolic_op(&node).expect("only a symbolic node has generators");
        match (secret, &op) {
            (DrawnBy::Sites(map), Op::Generate { .. }) => {
                self.add_per_range(&map, Pattern::Map, op, inputs, node.shape)
            }
            (DrawnBy::Cohort(leader), &Op::Generate { generator, .. }) => {
                self.generate_beside(&leader, node.shape, |_| generator)
            }
            _ => self.add_op(op, inputs),
        }
    }

    /// Who draws a generator's numbers. Only the first call for it decides.
    fn decide_draw(&mut self, generator: NodeKey, by: impl FnOnce() -> DrawnBy) -> &DrawnBy {
        self.annotations.draws.entry(generator).expect("the generator is live").or_insert_with(by)
    }

    /// The random generators that a symbolic node is made from.
    fn random_generators(&self, node: &Node) -> Vec<NodeKey> {
        match self.pending_op(node).filter(|pending| pending.is_symbolic()) {
            Some(pending) if pending.op.is_random() => vec![node.key],
            Some(pending) => pending.inputs.iter().flat_map(|input| self.random_generators(input)).collect(),
            None => Vec::new(),
        }
    }
}
