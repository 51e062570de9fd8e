//! Amortises one-time costs over a loop. One plan sees one iteration, but a fetch serves all those to come.

use slotmap::SecondaryMap;

use super::problem::Problem;
use super::{Batch, Loops, Planned, StageKind};
use crate::node::NodeKey;
use crate::placement::Location;

/// For each value at the sites, the seconds of waiting that having it at the coordinator would have saved so far.
///
/// This is the ski-rental problem: where a loop's length is not known, a value is fetched once the waiting has cost as
/// much as the fetch, which at worst doubles the time. A freed node's entry goes when its slot is used again.
#[derive(Default)]
pub struct AvoidableLatency(SecondaryMap<NodeKey, f64>);

impl AvoidableLatency {
    fn of(&self, key: NodeKey) -> f64 {
        self.0.get(key).copied().unwrap_or(0.0)
    }

    /// Shares a plan's waiting among the values that it leaves at the sites, by the price of fetching each. If any of
    /// them may not leave, fetching the others would have saved nothing.
    pub fn record(&mut self, planned: &Planned) {
        let Planned { batch, plan, problem, .. } = planned;
        let mut staying = Vec::new();
        for position in (0..batch.len()).filter(|&position| plan.locations[position] == Location::Sites) {
            let Some(fetch) = problem.items[position].fetch_cost() else { return };
            if !batch[position].is_pending() && !plan.timings[position].moved {
                staying.push((batch[position].node.key, fetch.price()));
            }
        }
        let prices = staying.iter().map(|(_, price)| price).sum::<f64>().max(f64::MIN_POSITIVE);
        let rounds = plan.stages.iter().filter(|stage| stage.kind == StageKind::Round).count();
        let waiting = problem.waiting(rounds as u32);
        for (key, price) in staying {
            self.0.insert(key, self.of(key) + waiting * price / prices);
        }
    }
}

/// The problem as a later iteration would have it. The present round trip is paid either way, so a value from before a
/// loop of known length takes no round, and bears a share of its costs. Where the length is not known, a fetch is free
/// once its time has been [spent on waiting](AvoidableLatency). An oversized fetch stays as it is.
pub fn amortise(problem: &Problem, batch: &Batch, loops: &Loops, avoidable: &AvoidableLatency) -> Problem {
    let mut amortised = problem.clone();
    for (item, entry) in amortised.items.iter_mut().zip(batch.iter()) {
        let mut fetch = item.fetch.as_mut().filter(|_| !item.is_oversized);
        if let Some(fetch) = &mut fetch
            && loops.is_open_ended()
            && avoidable.of(entry.node.key) > **fetch
        {
            **fetch = 0.0;
            item.is_one_time = true;
        }
        let later_plans = loops.later_plans(entry.node.serial);
        if later_plans >= 1.0 {
            item.is_one_time = true;
            let optional = [item.run_at_sites.as_mut(), item.run_here.as_mut(), fetch].into_iter().flatten();
            for seconds in optional.chain([&mut item.partials, &mut item.send]) {
                *seconds /= later_plans;
            }
        }
    }
    // If the data is fetched once, the values that the last iteration left at the sites come in the same round trip.
    if amortised.items.iter().any(|item| item.is_one_time && item.run_here.is_none() && item.fetch.is_some()) {
        for (item, entry) in amortised.items.iter_mut().zip(batch.iter()) {
            item.is_one_time |= !entry.is_pending();
        }
    }
    amortised
}
