//! The memo table: for each node and each [`Output`], the alternatives that no other beats on both rounds and price.
//! It is built bottom-up and read top-down.
//!
//! The node and the output fix the placement. With FOUT a federated node is in rows or columns, and a local one is
//! replicated. With LOUT it is local, or comes from partial results if its op merges.

use std::ops::Index;

use super::problem::Problem;
use crate::placement::{Location, Output};

/// The most alternatives in one entry. Deep graphs offer many trades of rounds against price, and thinning them keeps
/// planning linear.
const MAX_ALTERNATIVES: usize = 6;

/// One way to have a node's result. Each input is taken from its own entry for the output that `runs_at` reads, as the
/// cheapest alternative there that is ready within these rounds.
#[derive(Clone, Copy)]
struct Alternative {
    runs_at: Location,
    rounds: u32,
    /// See [`Cost::price`](super::problem::Cost::price).
    price: f64,
}

/// A Pareto front: alternatives with rising rounds and falling prices.
#[derive(Default)]
struct Entry(Vec<Alternative>);

impl Entry {
    fn of(mut alternatives: Vec<Alternative>) -> Self {
        alternatives.sort_by(|a, b| a.rounds.cmp(&b.rounds).then(a.price.total_cmp(&b.price)));
        alternatives.dedup_by(|later, kept| later.price >= kept.price);
        let count = alternatives.len();
        if count > MAX_ALTERNATIVES {
            alternatives =
                (0..MAX_ALTERNATIVES).map(|k| alternatives[k * (count - 1) / (MAX_ALTERNATIVES - 1)]).collect();
        }
        Self(alternatives)
    }

    fn cheapest_within(&self, rounds: u32) -> Option<Alternative> {
        self.0.iter().rev().find(|alternative| alternative.rounds <= rounds).copied()
    }
}

/// A value for each [`Output`].
#[derive(Clone, Copy, Default)]
struct ByOutput<T>([T; 2]);

impl<T> Index<Output> for ByOutput<T> {
    type Output = T;

    fn index(&self, output: Output) -> &T {
        &self.0[output as usize]
    }
}

struct Row {
    /// The ways to run the op at each [`Location`], with the result left where it appears.
    computed: [Entry; 2],
    /// The ways to have the result as each output, with the transfer that this takes.
    delivered: ByOutput<Entry>,
}

pub struct Memo<'a> {
    problem: &'a Problem,
    rows: Vec<Row>,
    consumers: Vec<u32>,
}

impl<'a> Memo<'a> {
    pub fn build(problem: &'a Problem) -> Self {
        let mut consumers = vec![0; problem.items.len()];
        for &input in problem.items.iter().flat_map(|item| &item.inputs) {
            consumers[input] += 1;
        }
        let mut memo = Self { problem, rows: Vec::with_capacity(consumers.len()), consumers };
        for (node, item) in problem.items.iter().enumerate() {
            let computed = Location::BOTH.map(|location| memo.computed(node, location));
            let delivered = ByOutput(Output::BOTH.map(|output| {
                let ways = computed.iter().flat_map(|entry| &entry.0).filter_map(|way| {
                    let transfer = item.transfer(way.runs_at, output)?;
                    let (rounds, price) = (way.rounds + transfer.rounds, way.price + transfer.price());
                    Some(Alternative { runs_at: way.runs_at, rounds, price })
                });
                Entry::of(ways.collect())
            }));
            memo.rows.push(Row { computed, delivered });
        }
        memo
    }

    /// The ways to run a node's op at a location. Each consumer bears an equal share of an input's price, so that the
    /// input is paid for once.
    fn computed(&self, node: usize, location: Location) -> Entry {
        let item = &self.problem.items[node];
        let Some(own) = item.run(location) else { return Entry::default() };
        let entry_of = |&input: &usize| (&self.rows[input].delivered[location.reads()], self.consumers[input]);
        let entries = || item.inputs.iter().map(entry_of);
        let earliest = item.first_round(location);
        let mut bounds: Vec<u32> =
            entries().flat_map(|(entry, _)| &entry.0).map(|way| way.rounds.max(earliest)).chain([earliest]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        let alternatives = bounds.into_iter().filter_map(|rounds| {
            let inputs =
                entries().map(|(entry, consumers)| Some(entry.cheapest_within(rounds)?.price / f64::from(consumers)));
            Some(Alternative { runs_at: location, rounds, price: own + inputs.sum::<Option<f64>>()? })
        });
        Entry::of(alternatives.collect())
    }

    /// The rows of the nodes that nothing in the batch reads.
    fn sinks(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().zip(&self.consumers).filter(|(_, consumers)| **consumers == 0).map(|(row, _)| row)
    }

    /// The numbers of rounds that are worth trying for the whole plan, from the most promising.
    pub fn round_budgets(&self) -> Vec<u32> {
        let ways = self.sinks().flat_map(|row| &row.computed).flat_map(|entry| &entry.0);
        let mut budgets: Vec<u32> = ways.map(|way| way.rounds).collect();
        budgets.sort_unstable();
        budgets.dedup();
        let total = |rounds: u32| {
            let cheapest = |row: &Row| {
                let ways = row.computed.iter().filter_map(|entry| entry.cheapest_within(rounds));
                ways.map(|way| way.price).reduce(f64::min)
            };
            Some(self.sinks().map(cheapest).sum::<Option<f64>>()? + self.problem.waiting(rounds))
        };
        let mut totals: Vec<(f64, u32)> =
            budgets.into_iter().filter_map(|rounds| Some((total(rounds)?, rounds))).collect();
        totals.sort_by(|a, b| a.0.total_cmp(&b.0));
        totals.into_iter().map(|(_, rounds)| rounds).take(MAX_ALTERNATIVES).collect()
    }

    /// A location for every node, aiming at `budget` rounds. Each is decided after all its consumers, so that those
    /// which want different outputs share one run of it and one transfer.
    pub fn choose(&self, budget: u32) -> Vec<Location> {
        let mut locations = vec![Location::Coordinator; self.rows.len()];
        let mut deadlines = vec![ByOutput::<Option<u32>>::default(); self.rows.len()];
        for (node, item) in self.problem.items.iter().enumerate().rev() {
            let options = Location::BOTH.into_iter().filter_map(|location| {
                let (mut deadline, mut transfers) = (budget, 0.0);
                for output in Output::BOTH {
                    let Some(due) = deadlines[node][output] else { continue };
                    let transfer = item.transfer(location, output)?;
                    deadline = deadline.min(due.saturating_sub(transfer.rounds));
                    transfers += transfer.price();
                }
                let entry = &self.rows[node].computed[location as usize];
                let way = entry.cheapest_within(deadline).or(entry.0.first().copied())?;
                let delay = self.problem.waiting(way.rounds.saturating_sub(deadline));
                Some((way.price + transfers + delay, location, deadline.max(way.rounds)))
            });
            let Some((_, location, deadline)) = options.min_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
            locations[node] = location;
            for &input in &item.inputs {
                let due = &mut deadlines[input].0[location.reads() as usize];
                *due = Some(due.map_or(deadline, |due| due.min(deadline)));
            }
        }
        locations
    }
}
