//! One plan sees one step of a loop, but a fetch serves all the steps to come. This prices it so.

use std::rc::Rc;

use super::problem::{At, Problem};
use super::{Loops, Planned, cost};
use crate::graph::Node;

/// The problem of a later step. The present round trip is paid either way, so a value from before a loop of known
/// length takes no round, and bears a share of its costs. Where the length is not known, a fetch is free once its
/// price has been paid in round trips, which at worst doubles the cost.
pub fn spread(problem: &Problem, batch: &[Rc<Node>], loops: &Loops) -> Problem {
    let mut spread = problem.clone();
    for (item, node) in spread.items.iter_mut().zip(batch) {
        if loops.is_open_ended() && item.fetch.is_some_and(|fetch| node.rent_paid.get() > fetch) {
            (item.fetch, item.once) = (Some(0.0), true);
        }
        if let later @ 1.0.. = loops.later_plans(node.serial) {
            item.once = true;
            let fetch = item.fetch.as_mut().filter(|fetch| **fetch < cost::NO_ROOM);
            let costs = [item.run_at_sites.as_mut(), item.run_here.as_mut(), fetch].into_iter().flatten();
            costs.chain([&mut item.partials, &mut item.send]).for_each(|cost| *cost /= later);
        }
    }
    // What the last step left at the sites comes with the data, in the same last round trip.
    if spread.items.iter().any(|item| item.once && item.run_here.is_none() && item.fetch.is_some()) {
        spread.items.iter_mut().zip(batch).for_each(|(item, node)| item.once |= !node.is_pending());
    }
    spread
}

/// Shares a plan's waiting among the values that it leaves at the sites, by the price of fetching each. If any of
/// them may not leave, fetching the others would have saved nothing.
pub fn charge_rent(planned: &Planned, batch: &[Rc<Node>]) {
    let Planned { plan, problem, .. } = planned;
    let at_sites = || (0..batch.len()).filter(|&node| plan.places[node] == At::Sites);
    if at_sites().any(|node| problem.items[node].fetch.is_none()) {
        return;
    }
    let stays = |&node: &usize| !batch[node].is_pending() && !plan.timings[node].moved;
    let staying = || at_sites().filter(stays).filter_map(|node| Some((&batch[node], problem.items[node].fetch?)));
    let prices = staying().map(|(_, price)| price).sum::<f64>().max(f64::MIN_POSITIVE);
    let waiting = plan.stages.iter().filter(|stage| stage.at_sites).count() as f64 * problem.latency;
    staying().for_each(|(node, price)| node.rent_paid.update(|paid| paid + waiting * price / prices));
}
