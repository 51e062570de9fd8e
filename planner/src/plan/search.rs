//! Finds the cheapest locations for a problem.
//!
//! The memo table is exact for trees. Where consumers share a node it can only apportion the cost, so its plans are
//! priced exactly, together with the two baselines, and the best is improved by local moves.

use super::memo::Memo;
use super::problem::{Problem, Timing};
use crate::placement::Location;

/// The most nodes that the local moves may price, which is about a millisecond's work.
const MOVE_BUDGET: usize = 100_000;

struct Search<'a> {
    problem: &'a Problem,
    timings: Vec<Timing>,
    /// How many more nodes the local moves may price.
    budget: usize,
}

/// The location of each item and the [total](Problem::total) of that plan, or `None` if no choice is valid.
pub fn cheapest(problem: &Problem) -> Option<(Vec<Location>, f64)> {
    let memo = Memo::build(problem);
    let mut search = Search { problem, timings: Vec::new(), budget: MOVE_BUDGET };
    // On a tie the first wins, so data stays at the sites unless moving it is cheaper.
    let starts = [problem.always(Location::Sites)]
        .into_iter()
        .chain(memo.round_budgets().into_iter().map(|rounds| memo.choose(rounds)));
    let mut plans: Vec<(Vec<Location>, f64)> = Vec::new();
    for locations in starts.chain([problem.always(Location::Coordinator)]) {
        if let Some(total) = search.price(&locations).filter(|_| plans.iter().all(|(seen, _)| *seen != locations)) {
            plans.push((locations, total));
        }
    }
    plans.sort_by(|a, b| a.1.total_cmp(&b.1));
    plans.into_iter().map(|(locations, total)| search.improve(locations, total)).min_by(|a, b| a.1.total_cmp(&b.1))
}

impl Search<'_> {
    fn price(&mut self, locations: &[Location]) -> Option<f64> {
        self.budget = self.budget.saturating_sub(locations.len());
        Some(self.problem.total(self.problem.evaluate(locations, &mut self.timings)?))
    }

    /// Hill climbing: makes every move that lowers the total, until none does or the budget is spent.
    fn improve(&mut self, mut best: Vec<Location>, mut total: f64) -> (Vec<Location>, f64) {
        let (count, mut tries_since_gain) = (best.len(), 0);
        for node in (0..count).cycle() {
            if tries_since_gain == count || self.budget == 0 {
                break;
            }
            tries_since_gain += 1;
            if self.problem.items[node].run(best[node].other()).is_none() {
                continue;
            }
            for locations in self.moves(&best, node) {
                if let Some(cheaper) = self.price(&locations).filter(|&cost| cost < total * (1.0 - 1e-9)) {
                    (best, total, tries_since_gain) = (locations, cheaper, 0);
                }
            }
        }
        (best, total)
    }

    /// The plans in which a node changes its location: alone, with all that follows from it, or with all that leads to
    /// it.
    fn moves(&self, locations: &[Location], node: usize) -> [Vec<Location>; 3] {
        let (items, to) = (&self.problem.items, locations[node].other());
        let mut alone = vec![false; items.len()];
        alone[node] = true;
        let (mut following, mut leading) = (alone.clone(), alone.clone());
        let can_move = |node: usize| items[node].run(to).is_some();
        for later in node + 1..items.len() {
            following[later] = can_move(later) && items[later].inputs.iter().any(|&input| following[input]);
        }
        for earlier in (0..=node).rev() {
            if leading[earlier] {
                for &input in &items[earlier].inputs {
                    leading[input] = can_move(input);
                }
            }
        }
        [alone, following, leading]
            .map(|moved| locations.iter().zip(moved).map(|(&from, moved)| if moved { to } else { from }).collect())
    }
}
