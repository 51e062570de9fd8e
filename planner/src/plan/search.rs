//! Finds the cheapest places for a problem.
//!
//! The memo table is exact for trees. Where consumers share a node it can only apportion the cost, so its plans are
//! priced exactly, together with the two baselines, and the best is improved by local moves.

use super::memo::Memo;
use super::problem::{At, Problem, Timing};

/// Local moves stop after pricing this many nodes, about a millisecond's work.
const MOVE_BUDGET: usize = 100_000;

struct Search<'a> {
    problem: &'a Problem,
    timings: Vec<Timing>,
    budget: usize,
}

/// The places and their total cost, or `None` if no choice is valid.
pub fn cheapest(problem: &Problem) -> Option<(Vec<At>, f64)> {
    let memo = Memo::build(problem);
    let mut search = Search { problem, timings: Vec::new(), budget: MOVE_BUDGET };
    // On a tie the first wins, so data stays at the sites unless moving it is cheaper.
    let starts = [problem.always(At::Sites)]
        .into_iter()
        .chain(memo.round_budgets().into_iter().map(|rounds| memo.choose(rounds)));
    let mut plans: Vec<(Vec<At>, f64)> = Vec::new();
    for places in starts.chain([problem.always(At::Coordinator)]) {
        if let Some(total) = search.price(&places).filter(|_| plans.iter().all(|(seen, _)| *seen != places)) {
            plans.push((places, total));
        }
    }
    plans.sort_by(|a, b| a.1.total_cmp(&b.1));
    plans.into_iter().map(|(places, total)| search.improve(places, total)).min_by(|a, b| a.1.total_cmp(&b.1))
}

impl Search<'_> {
    fn price(&mut self, places: &[At]) -> Option<f64> {
        self.budget = self.budget.saturating_sub(places.len());
        Some(self.problem.total(self.problem.evaluate(places, &mut self.timings)?))
    }

    fn improve(&mut self, mut best: Vec<At>, mut total: f64) -> (Vec<At>, f64) {
        let (count, mut tried_in_vain) = (best.len(), 0);
        for node in (0..count).cycle() {
            if tried_in_vain == count || self.budget == 0 {
                break;
            }
            tried_in_vain += 1;
            if self.problem.items[node].run(best[node].other()).is_none() {
                continue;
            }
            for places in self.moves(&best, node) {
                if let Some(cheaper) = self.price(&places).filter(|&cost| cost < total * (1.0 - 1e-9)) {
                    (best, total, tried_in_vain) = (places, cheaper, 0);
                }
            }
        }
        (best, total)
    }

    /// The node changes its place: alone, with all that follows from it, or with all that leads to it.
    fn moves(&self, places: &[At], node: usize) -> [Vec<At>; 3] {
        let (items, to) = (&self.problem.items, places[node].other());
        let mut alone = vec![false; items.len()];
        alone[node] = true;
        let (mut following, mut leading) = (alone.clone(), alone.clone());
        let can_move = |node: usize| items[node].run(to).is_some();
        for later in node + 1..items.len() {
            following[later] = can_move(later) && items[later].inputs.iter().any(|&input| following[input]);
        }
        for earlier in (0..=node).rev() {
            if leading[earlier] {
                items[earlier].inputs.iter().for_each(|&input| leading[input] = can_move(input));
            }
        }
        [alone, following, leading]
            .map(|moved| places.iter().zip(moved).map(|(&at, moved)| if moved { to } else { at }).collect())
    }
}
