//! A planning problem in the abstract: nodes with costs, and the exact cost of any choice of places.

use std::hash::{Hash, Hasher};

/// Where an op runs, or where a value is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum At {
    Sites,
    Coordinator,
}

impl At {
    pub const BOTH: [Self; 2] = [Self::Sites, Self::Coordinator];

    pub fn other(self) -> Self {
        match self {
            Self::Sites => Self::Coordinator,
            Self::Coordinator => Self::Sites,
        }
    }
}

/// A node, with its costs in seconds. `None` marks what is impossible or would be refused. A value that exists
/// already "runs" at no cost where it is.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// Earlier items, each once.
    pub inputs: Vec<usize>,
    pub run_at_sites: Option<f64>,
    pub run_here: Option<f64>,
    /// Whether the result is at the coordinator wherever the op runs.
    pub merges: bool,
    /// Bringing the partial results of an op that merges, if it runs at the sites.
    pub partials: f64,
    pub fetch: Option<f64>,
    pub send: f64,
    /// Whether later plans will find it done, so that a round trip for its sake alone does not recur.
    pub once: bool,
}

impl Item {
    pub fn run(&self, at: At) -> Option<f64> {
        match at {
            At::Sites => Some(self.run_at_sites? + self.partials),
            At::Coordinator => self.run_here,
        }
    }

    /// The earliest round in which the op runs at `at`, or after which it does.
    pub fn first_round(&self, at: At) -> u32 {
        u32::from(at == At::Sites && !self.once)
    }

    /// Where the result appears if the op runs at `at`.
    pub fn home(&self, at: At) -> At {
        if self.merges { At::Coordinator } else { at }
    }

    /// The seconds and further rounds that it takes to have the result at `wanted`. A fetch rides on the reply of
    /// the round that computes the value; a send has to wait for the next.
    pub fn transfer(&self, at: At, wanted: At) -> Option<(f64, u32)> {
        match (self.home(at), wanted) {
            (At::Sites, At::Coordinator) => Some((self.fetch?, 0)),
            (At::Coordinator, At::Sites) => Some((self.send, 1)),
            _ => Some((0.0, 0)),
        }
    }
}

/// The nodes of one forcing of the graph, inputs first.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub items: Vec<Item>,
    /// Of the slowest site.
    pub latency: f64,
}

/// Ops share rounds, so rounds are a maximum over paths and stay apart from the seconds, which add up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub rounds: u32,
    pub seconds: f64,
}

/// The round in which an op runs at the sites, or after which it runs at the coordinator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub round: u32,
    /// Whether its result is moved from where it appears.
    pub moved: bool,
}

impl Problem {
    pub fn total(&self, cost: Cost) -> f64 {
        cost.seconds + f64::from(cost.rounds) * self.latency
    }

    /// The cost of running each item at its place, or `None` if that cannot be done. A value with several
    /// consumers is computed and moved once. Leaves each item's timing in `timings`.
    pub fn evaluate(&self, places: &[At], timings: &mut Vec<Timing>) -> Option<Cost> {
        let mut cost = Cost::default();
        timings.clear();
        for (item, &at) in self.items.iter().zip(places) {
            let mut round = item.first_round(at);
            for &input in &item.inputs {
                let source = &self.items[input];
                let (seconds, wait) = source.transfer(places[input], at)?;
                round = round.max(timings[input].round + wait);
                if source.home(places[input]) != at && !std::mem::replace(&mut timings[input].moved, true) {
                    cost.seconds += seconds;
                }
            }
            cost = Cost { rounds: cost.rounds.max(round), seconds: cost.seconds + item.run(at)? };
            timings.push(Timing { round, moved: false });
        }
        Some(cost)
    }

    /// The baseline that runs each item at `preferred` wherever that is allowed.
    pub fn always(&self, preferred: At) -> Vec<At> {
        let mut places: Vec<At> = Vec::with_capacity(self.items.len());
        for item in &self.items {
            let reachable =
                item.inputs.iter().all(|&input| self.items[input].transfer(places[input], preferred).is_some());
            places.push(if reachable && item.run(preferred).is_some() { preferred } else { preferred.other() });
        }
        places
    }
}

impl Hash for Problem {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.latency.to_bits().hash(state);
        for item in &self.items {
            let costs = [item.run_at_sites, item.run_here, item.fetch, Some(item.partials), Some(item.send)];
            (&item.inputs, item.merges, item.once, costs.map(|cost| cost.unwrap_or(-1.0).to_bits())).hash(state);
        }
    }
}
