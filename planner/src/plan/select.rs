//! Chooses the pending ops that one forcing of the graph computes.

use std::rc::Rc;

use crate::{Node, Pattern, PendingOp};

/// Which nodes are computed besides the needed ones, because they can share round trips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speculation {
    None,
    /// The live results that can reach the coordinator within this many rounds, or within those that are needed.
    Within(u32),
    /// Every live value, federated ones too.
    All,
}

/// The position of a node's op among pending ops that are in the order of tracing.
fn position(pending: &[Rc<PendingOp>], node: &Node) -> Option<usize> {
    pending.binary_search_by_key(&node.serial, |op| op.node.serial).ok()
}

/// The rounds that it takes to compute all pending ops, if each runs at the sites where it can.
pub fn rounds_needed(pending: &[Rc<PendingOp>]) -> u32 {
    depths(pending, 0).into_iter().max().unwrap_or(0)
}

/// For each op from `first` on, the round that computes it, if the ops before `first` are done and each op runs at the
/// sites where it can. This does not depend on earlier plans, so every strategy sees the same batches.
pub(super) fn depths(pending: &[Rc<PendingOp>], first: usize) -> Vec<u32> {
    let mut depths: Vec<u32> = Vec::with_capacity(pending.len() - first);
    for op in &pending[first..] {
        let runs_at_sites = op.pattern.can_run_at_sites();
        let mut depth = u32::from(runs_at_sites);
        for input in &op.inputs {
            let position = position(pending, input);
            let is_at_sites = input.is_federated() && position.is_none_or(|at| pending[at].pattern == Pattern::Map);
            let ready = match position {
                Some(position) if position >= first => depths[position - first],
                _ => u32::from(is_at_sites),
            };
            depth = depth.max(ready + u32::from(runs_at_sites && !is_at_sites));
        }
        depths.push(depth);
    }
    depths
}

/// The needed nodes, the speculated ones, and all that those read, in the order of tracing.
pub(crate) fn select<'a>(
    pending: &[Rc<PendingOp>],
    needed: impl IntoIterator<Item = &'a Node>,
    speculation: Speculation,
) -> Vec<Rc<Node>> {
    let depths = depths(pending, 0);
    let mut chosen = vec![false; pending.len()];
    let mut horizon = if let Speculation::Within(rounds) = speculation { rounds } else { 0 };
    for at in needed.into_iter().filter_map(|node| position(pending, node)) {
        chosen[at] = true;
        horizon = horizon.max(depths[at]);
    }

    let mut nodes = Vec::new();
    for (at, op) in pending.iter().enumerate().rev() {
        let is_speculated = match speculation {
            Speculation::None => false,
            Speculation::Within(_) => op.is_local_result() && depths[at] <= horizon,
            Speculation::All => !op.is_symbolic(),
        };
        if chosen[at] || is_speculated {
            nodes.push(op.node.clone());
            for input in &op.inputs {
                match position(pending, input) {
                    Some(input) => chosen[input] = true,
                    None => nodes.push(input.clone()),
                }
            }
        }
    }
    nodes.sort_unstable_by_key(|node| node.serial);
    nodes.dedup_by_key(|node| node.serial);
    nodes
}
