//! Decides where each node of a batch runs, and in which round. It reads only a [`Batch`], which is plain data.
//!
//! `select` chooses the batch, `cost` prices it as a [`Problem`], `amortise` adjusts the prices within loops,
//! [`search`] finds the cheapest locations, and `schedule` turns those into [`Stage`]s. `explain` shows the result.

mod amortise;
mod batch;
mod cost;
mod explain;
mod loops;
mod memo;
pub mod problem;
mod schedule;
pub mod search;
mod select;

use std::collections::HashMap;
use std::rc::Rc;

use self::amortise::{AvoidableLatency, amortise};
pub use self::batch::Batch;
pub(crate) use self::batch::{BatchEntry, Uses};
use self::cost::CostModel;
pub use self::cost::slowest;
pub use self::explain::LEGEND;
pub use self::loops::{Loops, Progress};
use self::problem::{Cost, Problem, Timing};
use self::schedule::StageOutline;
pub use self::schedule::{Stage, StageKind, Step};
pub(crate) use self::select::select;
pub use self::select::{Speculation, rounds_needed};
use crate::SiteProfile;
use crate::fingerprint::{self, Fingerprint};
use crate::placement::Location;

/// The plan cache is emptied once its plans have this many nodes, about 16 MB, which only a script without repetition
/// reaches. Each plan also counts as [`NODES_PER_PLAN`] nodes of overhead.
const MAX_CACHED_NODES: usize = 1 << 19;
const NODES_PER_PLAN: usize = 32;

/// How the planner chooses locations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// The lowest estimated time.
    #[default]
    Cost,
    /// Always FOUT: results stay at the sites until they are needed.
    Federated,
    /// Always LOUT: data comes to the coordinator wherever the sites allow it.
    Local,
}

/// The decisions for a batch, by the positions of its nodes. Batches of the same structure and costs share one.
#[derive(Debug)]
struct Plan {
    locations: Vec<Location>,
    timings: Vec<Timing>,
    stages: Vec<StageOutline>,
}

/// A batch with its plan.
pub struct Planned {
    batch: Batch,
    plan: Rc<Plan>,
    /// The batch's costs without amortisation.
    pub problem: Problem,
    /// What the plan minimises: one-time costs are amortised over the iterations that gain from them.
    amortised: Problem,
    strategy: Strategy,
}

pub struct Planner {
    strategy: Strategy,
    memory_limit: usize,
    pub loops: Loops,
    /// How many plans were searched for.
    pub made: u64,
    /// How many plans were taken from the cache.
    pub reused: u64,
    avoidable_latency: AvoidableLatency,
    cache: HashMap<Fingerprint, Rc<Plan>>,
    cached_nodes: usize,
}

impl Planner {
    /// A planner for a coordinator that may use `memory_limit` bytes.
    pub fn new(strategy: Strategy, memory_limit: usize) -> Self {
        Self {
            strategy,
            memory_limit,
            loops: Loops::default(),
            made: 0,
            reused: 0,
            avoidable_latency: AvoidableLatency::default(),
            cache: HashMap::new(),
            cached_nodes: 0,
        }
    }

    pub fn plan(&mut self, batch: Batch, sites: &[SiteProfile]) -> Planned {
        let problem = CostModel { sites, memory_limit: self.memory_limit }.problem(&batch);
        let amortised = amortise(&problem, &batch, &self.loops, &self.avoidable_latency);
        self.loops.record_plan();

        let key = fingerprint::of(&(&amortised, Vec::from_iter(batch.iter().map(BatchEntry::pattern))));
        let plan = if let Some(plan) = self.cache.get(&key) {
            self.reused += 1;
            plan.clone()
        } else {
            self.made += 1;
            let plan = Rc::new(Plan::new(&batch, &problem, self.locations(&amortised)));
            self.cache(key, plan.clone());
            plan
        };
        let planned = Planned { batch, plan, problem, amortised, strategy: self.strategy };
        self.avoidable_latency.record(&planned);
        planned
    }

    fn locations(&self, problem: &Problem) -> Vec<Location> {
        match self.strategy {
            Strategy::Cost => search::cheapest(problem).expect("tracing has refused every node with no place to run").0,
            Strategy::Federated => problem.always(Location::Sites),
            Strategy::Local => problem.always(Location::Coordinator),
        }
    }

    fn cache(&mut self, key: Fingerprint, plan: Rc<Plan>) {
        if self.cached_nodes >= MAX_CACHED_NODES {
            (self.cache, self.cached_nodes) = (HashMap::new(), 0);
        }
        self.cached_nodes += NODES_PER_PLAN + plan.locations.len();
        self.cache.insert(key, plan);
    }
}

impl Plan {
    fn new(batch: &Batch, problem: &Problem, locations: Vec<Location>) -> Self {
        let mut timings = Vec::new();
        problem.evaluate(&locations, &mut timings).expect("the locations are valid");
        let stages = schedule::outline(batch, problem, &locations, &timings);
        Self { locations, timings, stages }
    }
}

impl Planned {
    /// The estimated time of this run of the plan.
    pub fn seconds(&self) -> f64 {
        self.problem.seconds(self.cost(&self.problem))
    }

    /// The plan's cost by the full or the amortised prices.
    fn cost(&self, prices: &Problem) -> Cost {
        prices.evaluate(&self.plan.locations, &mut Vec::new()).expect("the locations are valid")
    }
}
