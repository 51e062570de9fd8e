//! A planning problem in the abstract: nodes with costs, and the exact cost of any choice of locations.

use std::hash::{Hash, Hasher};

use crate::placement::{Location, Output};

/// The penalty for an oversized fetch. It outweighs any time, so such a fetch is made only if nothing else will do.
const OVERSIZED_FETCH_PENALTY: f64 = 1e6;

/// A node, with its costs in seconds. `None` marks what is impossible or would be refused. A value that exists
/// already "runs" at no cost where it is.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// The positions of its inputs, which are earlier items, each once.
    pub inputs: Vec<usize>,
    pub run_at_sites: Option<f64>,
    pub run_here: Option<f64>,
    /// Whether the op merges partial results, so that its output is LOUT wherever it runs.
    pub merges: bool,
    /// The time to bring those partial results from the sites.
    pub partials: f64,
    /// The time to bring the result to the coordinator.
    pub fetch: Option<f64>,
    /// Whether the result would crowd the coordinator's memory, so that fetching it has a penalty.
    pub is_oversized: bool,
    /// The time to bring the result to the sites that lack it.
    pub send: f64,
    /// Whether later plans will find the node done, so that a round trip for its sake alone does not recur.
    pub is_one_time: bool,
}

/// The cost of a plan, or of a part of one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The number of round trips. Ops share them, so this is a maximum over paths, whereas the seconds add up.
    pub rounds: u32,
    /// The time of computing and transfers, without the waiting for rounds.
    pub seconds: f64,
    /// The number of [oversized](Item::is_oversized) results that are fetched.
    pub oversized_fetches: u32,
}

impl Cost {
    /// The seconds with the penalties: what the search compares, and never a time to show.
    pub fn price(self) -> f64 {
        self.seconds + f64::from(self.oversized_fetches) * OVERSIZED_FETCH_PENALTY
    }
}

impl Item {
    /// The seconds that the op takes at a location.
    pub fn run(&self, location: Location) -> Option<f64> {
        match location {
            Location::Sites => Some(self.run_at_sites? + self.partials),
            Location::Coordinator => self.run_here,
        }
    }

    /// The earliest round in which the op can run at the sites, or after which it can at the coordinator.
    pub fn first_round(&self, location: Location) -> u32 {
        u32::from(location == Location::Sites && !self.is_one_time)
    }

    /// Where the result appears, before any transfer.
    pub fn output(&self, location: Location) -> Output {
        match location {
            Location::Sites if !self.merges => Output::Fout,
            Location::Sites | Location::Coordinator => Output::Lout,
        }
    }

    /// The further cost of having the result as `wanted`. A fetch comes with the reply of the round that computes the
    /// value, while a send has to wait for the next round.
    pub fn transfer(&self, location: Location, wanted: Output) -> Option<Cost> {
        match (self.output(location), wanted) {
            (Output::Fout, Output::Lout) => self.fetch_cost(),
            (Output::Lout, Output::Fout) => Some(Cost { rounds: 1, seconds: self.send, oversized_fetches: 0 }),
            (Output::Fout, Output::Fout) | (Output::Lout, Output::Lout) => Some(Cost::default()),
        }
    }

    pub fn fetch_cost(&self) -> Option<Cost> {
        Some(Cost { rounds: 0, seconds: self.fetch?, oversized_fetches: self.is_oversized.into() })
    }
}

/// The nodes of one batch, inputs first.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub items: Vec<Item>,
    /// The seconds of a round trip to the slowest site.
    pub latency: f64,
}

/// When a node runs under some choice of locations.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// The round in which the op runs at the sites, or after which it runs at the coordinator.
    pub round: u32,
    /// Whether the result is moved from where it appears.
    pub moved: bool,
}

impl Problem {
    /// The seconds of waiting for this many round trips.
    pub fn waiting(&self, rounds: u32) -> f64 {
        f64::from(rounds) * self.latency
    }

    /// The estimated time of a plan with this cost.
    pub fn seconds(&self, cost: Cost) -> f64 {
        cost.seconds + self.waiting(cost.rounds)
    }

    /// What the search minimises: the estimated time with the penalties.
    pub fn total(&self, cost: Cost) -> f64 {
        cost.price() + self.waiting(cost.rounds)
    }

    /// The cost of running each item at its location, or `None` if that cannot be done. A value with several
    /// consumers is computed and moved once. Leaves each item's timing in `timings`.
    pub fn evaluate(&self, locations: &[Location], timings: &mut Vec<Timing>) -> Option<Cost> {
        let mut cost = Cost::default();
        timings.clear();
        for (item, &location) in self.items.iter().zip(locations) {
            let (mut round, wanted) = (item.first_round(location), location.reads());
            for &input in &item.inputs {
                let (source, timing) = (&self.items[input], &mut timings[input]);
                let transfer = source.transfer(locations[input], wanted)?;
                round = round.max(timing.round + transfer.rounds);
                if source.output(locations[input]) != wanted && !timing.moved {
                    timing.moved = true;
                    cost.seconds += transfer.seconds;
                    cost.oversized_fetches += transfer.oversized_fetches;
                }
            }
            cost.rounds = cost.rounds.max(round);
            cost.seconds += item.run(location)?;
            timings.push(Timing { round, moved: false });
        }
        Some(cost)
    }

    /// The baseline that runs each item at `preferred` wherever that is allowed.
    pub fn always(&self, preferred: Location) -> Vec<Location> {
        let mut locations: Vec<Location> = Vec::with_capacity(self.items.len());
        for item in &self.items {
            let can_read = |&input: &usize| self.items[input].transfer(locations[input], preferred.reads()).is_some();
            let is_allowed = item.inputs.iter().all(can_read) && item.run(preferred).is_some();
            locations.push(if is_allowed { preferred } else { preferred.other() });
        }
        locations
    }
}

impl Hash for Problem {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.latency.to_bits().hash(state);
        for item in &self.items {
            let costs = [item.run_at_sites, item.run_here, item.fetch, Some(item.partials), Some(item.send)];
            let flags = [item.merges, item.is_oversized, item.is_one_time];
            (&item.inputs, flags, costs.map(|cost| cost.unwrap_or(-1.0).to_bits())).hash(state);
        }
    }
}
