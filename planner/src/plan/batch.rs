//! Chooses the pending nodes that one forcing of the graph computes.

use std::rc::Rc;

use crate::graph::{Kind, Node};

/// What is computed beside the nodes that are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speculation {
    None,
    /// The live results that can reach the coordinator within this many rounds, or within those that are needed.
    Within(u32),
    /// Every live value, federated ones too.
    All,
}

/// The position of a node among nodes that are in the order of tracing.
pub(super) fn position(nodes: &[Rc<Node>], node: &Node) -> Option<usize> {
    nodes.binary_search_by_key(&node.serial, |node| node.serial).ok()
}

/// For each pending node, the round that computes it if all that can runs at the sites. This does not depend on
/// earlier plans, so every planner sees the same batches.
pub fn depths(pending: &[Rc<Node>]) -> Vec<u32> {
    let runs_at_sites = |kind| matches!(kind, Kind::Ranges | Kind::Merge);
    let mut depths: Vec<u32> = Vec::with_capacity(pending.len());
    for node in pending {
        let pending_op = node.pending_op().expect("the node is pending");
        let ready = pending_op.inputs.iter().map(|input| {
            let is_at_sites = input.map.is_some() && input.pending_op().is_none_or(|input| input.kind == Kind::Ranges);
            let depth = position(pending, input).map_or(u32::from(is_at_sites), |input| depths[input]);
            depth + u32::from(runs_at_sites(pending_op.kind) && !is_at_sites)
        });
        depths.push(ready.fold(u32::from(runs_at_sites(pending_op.kind)), u32::max));
    }
    depths
}

/// The needed nodes, their riders, and all that those read, in the order of tracing.
pub fn select(pending: &[Rc<Node>], needed: &[Rc<Node>], speculation: Speculation) -> Vec<Rc<Node>> {
    let depths = depths(pending);
    let mut chosen = vec![false; pending.len()];
    let mut horizon = if let Speculation::Within(rounds) = speculation { rounds } else { 0 };
    for at in needed.iter().filter_map(|node| position(pending, node)) {
        (chosen[at], horizon) = (true, horizon.max(depths[at]));
    }

    let mut batch = Vec::new();
    for (at, node) in pending.iter().enumerate().rev() {
        let rides = match speculation {
            Speculation::None => false,
            Speculation::Within(_) => node.map.is_none() && depths[at] <= horizon,
            Speculation::All => true,
        };
        if chosen[at] || (rides && node.symbolic().is_none()) {
            batch.push(node.clone());
            for input in &node.pending_op().expect("the node is pending").inputs {
                match position(pending, input) {
                    Some(input) => chosen[input] = true,
                    None => batch.push(input.clone()),
                }
            }
        }
    }
    batch.sort_unstable_by_key(|node| node.serial);
    batch.dedup_by_key(|node| node.serial);
    batch
}
