//! The memo table: for each node and each place that its result may be wanted, the alternatives that no other
//! beats on both rounds and seconds. It is built bottom-up and read top-down.
//!
//! A node and a place fix the placement. At the sites a split node is in rows or columns, and one in one piece is
//! replicated. At the coordinator it is local, or comes from partial results if its op merges.

use super::problem::{At, Cost, Problem};

/// Deep graphs offer many trades of rounds against seconds. Thinning them keeps planning linear.
const MAX_ALTERNATIVES: usize = 6;

/// One way to have a node's result. Each input is taken from its own entry for `runs_at`, as the cheapest
/// alternative there that is ready within these rounds.
#[derive(Clone, Copy)]
struct Alternative {
    runs_at: At,
    cost: Cost,
}

/// Alternatives with rising rounds and falling seconds.
#[derive(Default)]
struct Entry(Vec<Alternative>);

impl Entry {
    fn of(mut alternatives: Vec<Alternative>) -> Self {
        alternatives.sort_by(|a, b| a.cost.rounds.cmp(&b.cost.rounds).then(a.cost.seconds.total_cmp(&b.cost.seconds)));
        alternatives.dedup_by(|later, kept| later.cost.seconds >= kept.cost.seconds);
        let count = alternatives.len();
        if count > MAX_ALTERNATIVES {
            alternatives =
                (0..MAX_ALTERNATIVES).map(|k| alternatives[k * (count - 1) / (MAX_ALTERNATIVES - 1)]).collect();
        }
        Self(alternatives)
    }

    fn cheapest_within(&self, rounds: u32) -> Option<Alternative> {
        self.0.iter().rev().find(|alternative| alternative.cost.rounds <= rounds).copied()
    }
}

/// A value for each place.
#[derive(Clone, Copy, Default)]
struct ByPlace<T>([T; 2]);

impl<T> std::ops::Index<At> for ByPlace<T> {
    type Output = T;

    fn index(&self, at: At) -> &T {
        &self.0[at as usize]
    }
}

struct Row {
    /// By where the op runs, with the result left where it appears.
    computed: ByPlace<Entry>,
    /// By where the result is wanted: at the sites is FOUT (its ranges, or a replica if it is in one piece), and at
    /// the coordinator is LOUT.
    wanted: ByPlace<Entry>,
}

pub struct Memo<'a> {
    problem: &'a Problem,
    rows: Vec<Row>,
    consumers: Vec<u32>,
}

impl<'a> Memo<'a> {
    pub fn build(problem: &'a Problem) -> Self {
        let mut consumers = vec![0; problem.items.len()];
        problem.items.iter().flat_map(|item| &item.inputs).for_each(|&input| consumers[input] += 1);
        let mut memo = Self { problem, rows: Vec::with_capacity(consumers.len()), consumers };
        for (node, item) in problem.items.iter().enumerate() {
            let computed = ByPlace(At::BOTH.map(|at| memo.computed(node, at)));
            let wanted = ByPlace(At::BOTH.map(|wanted| {
                let ways = computed.0.iter().flat_map(|entry| &entry.0).filter_map(|&Alternative { runs_at, cost }| {
                    let (seconds, wait) = item.transfer(runs_at, wanted)?;
                    Some(Alternative {
                        runs_at,
                        cost: Cost { rounds: cost.rounds + wait, seconds: cost.seconds + seconds },
                    })
                });
                Entry::of(ways.collect())
            }));
            memo.rows.push(Row { computed, wanted });
        }
        memo
    }

    /// Each consumer bears an equal share of an input's cost, so that the input is paid for once.
    fn computed(&self, node: usize, at: At) -> Entry {
        let item = &self.problem.items[node];
        let Some(own) = item.run(at) else { return Entry::default() };
        let entries =
            || item.inputs.iter().map(|&input| (&self.rows[input].wanted[at], f64::from(self.consumers[input])));
        let earliest = item.first_round(at);
        let mut bounds: Vec<u32> = entries()
            .flat_map(|(entry, _)| &entry.0)
            .map(|way| way.cost.rounds.max(earliest))
            .chain([earliest])
            .collect();
        bounds.sort_unstable();
        bounds.dedup();
        let alternatives = bounds.into_iter().filter_map(|rounds| {
            let inputs =
                entries().map(|(entry, consumers)| Some(entry.cheapest_within(rounds)?.cost.seconds / consumers));
            Some(Alternative { runs_at: at, cost: Cost { rounds, seconds: own + inputs.sum::<Option<f64>>()? } })
        });
        Entry::of(alternatives.collect())
    }

    fn roots(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().zip(&self.consumers).filter(|(_, consumers)| **consumers == 0).map(|(row, _)| row)
    }

    /// The numbers of rounds that are worth trying for the whole plan, from the most promising.
    pub fn round_budgets(&self) -> Vec<u32> {
        let ways = self.roots().flat_map(|row| &row.computed.0).flat_map(|entry| &entry.0);
        let mut budgets: Vec<u32> = ways.map(|way| way.cost.rounds).collect();
        budgets.sort_unstable();
        budgets.dedup();
        let total = |rounds: u32| {
            let cheapest = |row: &Row| {
                row.computed
                    .0
                    .iter()
                    .filter_map(|entry| entry.cheapest_within(rounds))
                    .map(|way| way.cost.seconds)
                    .reduce(f64::min)
            };
            Some(self.problem.total(Cost { rounds, seconds: self.roots().map(cheapest).sum::<Option<f64>>()? }))
        };
        let mut totals: Vec<(f64, u32)> =
            budgets.into_iter().filter_map(|rounds| Some((total(rounds)?, rounds))).collect();
        totals.sort_by(|a, b| a.0.total_cmp(&b.0));
        totals.into_iter().map(|(_, rounds)| rounds).take(MAX_ALTERNATIVES).collect()
    }

    /// A place for every node. Each is decided after all its consumers, so that those which want it in different
    /// places share one run of it and an explicit transfer.
    pub fn choose(&self, budget: u32) -> Vec<At> {
        let mut places = vec![At::Coordinator; self.rows.len()];
        let mut deadlines = vec![ByPlace::<Option<u32>>::default(); self.rows.len()];
        for (node, item) in self.problem.items.iter().enumerate().rev() {
            let options = At::BOTH.into_iter().filter_map(|at| {
                let (mut deadline, mut transfers) = (budget, 0.0);
                for (wanted, due) in At::BOTH.into_iter().filter_map(|wanted| Some((wanted, deadlines[node][wanted]?)))
                {
                    let (seconds, wait) = item.transfer(at, wanted)?;
                    (deadline, transfers) = (deadline.min(due.saturating_sub(wait)), transfers + seconds);
                }
                let entry = &self.rows[node].computed[at];
                let way = entry.cheapest_within(deadline).or(entry.0.first().copied())?;
                let late =
                    Cost { rounds: way.cost.rounds.saturating_sub(deadline), seconds: way.cost.seconds + transfers };
                Some((self.problem.total(late), way.runs_at, deadline.max(way.cost.rounds)))
            });
            let Some((_, at, deadline)) = options.min_by(|a, b| a.0.total_cmp(&b.0)) else { continue };
            places[node] = at;
            for &input in &item.inputs {
                let due = &mut deadlines[input].0[at as usize];
                *due = Some(due.map_or(deadline, |due| due.min(deadline)));
            }
        }
        places
    }
}
