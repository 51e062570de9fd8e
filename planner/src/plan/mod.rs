//! Decides where each node of a batch runs, and in which round.

pub mod batch;
mod cost;
mod explain;
mod line;
mod loops;
mod memo;
pub mod problem;
pub mod search;
mod spread;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub use self::cost::slowest;
pub use self::explain::LEGEND;
pub use self::loops::Loops;
use self::problem::{At, Cost, Problem, Timing};
use crate::graph::lineage::{self, Lineage};
use crate::graph::{Kind, Node};
use crate::{SiteId, SiteProfile};

/// The cache starts afresh once its plans have this many nodes, about 16 MB, which only a script without repetition
/// reaches. A plan itself counts as a few.
const MAX_CACHED_NODES: usize = 1 << 19;
const NODES_PER_PLAN: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Cost,
    /// Always FOUT: results stay at the sites until they are needed.
    Federated,
    /// Always LOUT: data comes to the coordinator wherever the sites allow it.
    Local,
}

/// Nodes that run together, by their positions in the batch.
#[derive(Debug, Default)]
pub struct Stage {
    /// Whether this is a round trip. Otherwise all runs at the coordinator.
    pub at_sites: bool,
    /// Whether the nodes are divided into ranges, and so fuse into passes. Otherwise they run one by one.
    pub ranged: bool,
    pub nodes: Vec<usize>,
    /// The federated values that come to the coordinator.
    pub fetches: Vec<usize>,
}

#[derive(Debug)]
pub struct Plan {
    pub places: Vec<At>,
    pub timings: Vec<Timing>,
    pub stages: Vec<Stage>,
}

/// A plan with what it was made for.
pub struct Planned {
    pub plan: Rc<Plan>,
    /// With every cost in full.
    pub problem: Problem,
    /// What the plan minimises: one-time costs are spread over the iterations that gain from them.
    spread: Problem,
    strategy: Strategy,
}

#[derive(Default)]
pub struct Planner {
    strategy: Strategy,
    pub loops: Loops,
    /// How many plans were made, and how many were taken from the cache.
    pub made: u64,
    pub reused: u64,
    cache: HashMap<Lineage, Rc<Plan>>,
    cached_nodes: usize,
}

impl Planner {
    pub fn new(strategy: Strategy) -> Self {
        Self { strategy, ..Self::default() }
    }

    pub fn plan(&mut self, batch: &[Rc<Node>], sites: &[SiteProfile]) -> Planned {
        let problem = problem(batch, sites);
        let spread = spread::spread(&problem, batch, &self.loops);
        self.loops.planned();

        let kinds: Vec<Option<Kind>> = batch.iter().map(|node| Some(node.pending_op()?.kind)).collect();
        let key = lineage::of(&(&spread, &kinds));
        let plan = if let Some(plan) = self.cache.get(&key) {
            self.reused += 1;
            plan.clone()
        } else {
            if self.cached_nodes >= MAX_CACHED_NODES {
                (self.cache, self.cached_nodes) = (HashMap::new(), 0);
            }
            self.cached_nodes += NODES_PER_PLAN + batch.len();
            self.made += 1;
            let plan = Rc::new(Plan::new(&problem, self.places(&spread), &kinds));
            self.cache.entry(key).or_insert(plan).clone()
        };
        let planned = Planned { plan, problem, spread, strategy: self.strategy };
        spread::charge_rent(&planned, batch);
        planned
    }

    fn places(&self, problem: &Problem) -> Vec<At> {
        match self.strategy {
            Strategy::Cost => search::cheapest(problem).expect("tracing has refused every node with no place to run").0,
            Strategy::Federated => problem.always(At::Sites),
            Strategy::Local => problem.always(At::Coordinator),
        }
    }
}

fn problem(batch: &[Rc<Node>], sites: &[SiteProfile]) -> Problem {
    let mut readers: Vec<Vec<SiteId>> = vec![Vec::new(); batch.len()];
    let mut problem = Problem::default();
    // From the last, so that all of a node's readers are known.
    for (at, node) in batch.iter().enumerate().rev() {
        readers[at].sort_unstable();
        readers[at].dedup();
        let mut item = cost::item(node, &readers[at], sites);
        let homes = (0..node.range_count()).map(|range| sites[node.home(range)].latency);
        problem.latency = homes.fold(problem.latency, f64::max);
        if let Some(pending_op) = node.pending_op() {
            item.inputs = pending_op
                .inputs
                .iter()
                .map(|input| batch::position(batch, input).expect("inputs are in the batch"))
                .collect();
            item.inputs.sort_unstable();
            item.inputs.dedup();
            for &input in item.inputs.iter().filter(|&&input| batch[input].map.is_none() && item.run_at_sites.is_some())
            {
                readers[input].extend(pending_op.tasks.iter().map(|task| task.site));
            }
        }
        problem.items.push(item);
    }
    problem.items.reverse();
    problem
}

impl Plan {
    /// Each round is a wave. At the coordinator, whole and ranged waves take turns after it.
    fn new(problem: &Problem, places: Vec<At>, kinds: &[Option<Kind>]) -> Self {
        let mut timings = Vec::new();
        problem.evaluate(&places, &mut timings).expect("the places are valid");
        let mut stages: BTreeMap<(u32, u32), Stage> = BTreeMap::new();
        let mut turns = vec![0; places.len()];
        for (node, item) in problem.items.iter().enumerate() {
            let (round, at_sites) = (timings[node].round, places[node] == At::Sites);
            let ranged = at_sites || !matches!(kinds[node], Some(Kind::Whole | Kind::Gather));
            if !at_sites && kinds[node].is_some() {
                let same_round = item.inputs.iter().filter(|&&input| timings[input].round == round);
                let earliest =
                    same_round.map(|&input| turns[input] + u32::from(problem.items[input].merges)).fold(1, u32::max);
                turns[node] = earliest + u32::from(earliest.is_multiple_of(2) != ranged);
            }
            if at_sites || kinds[node].is_some() {
                let stage =
                    stages.entry((round, turns[node])).or_insert(Stage { at_sites, ranged, ..Stage::default() });
                stage.nodes.extend(kinds[node].map(|_| node));
                stage.fetches.extend((at_sites && !item.merges && timings[node].moved).then_some(node));
            }
        }
        Self { places, timings, stages: stages.into_values().collect() }
    }
}

impl Planned {
    /// The estimate for this run of the plan.
    pub fn cost(&self) -> Cost {
        self.problem.evaluate(&self.plan.places, &mut Vec::new()).expect("the places are valid")
    }

    /// That estimate with the waiting for its rounds.
    pub fn seconds(&self) -> f64 {
        cost::without_penalties(self.problem.total(self.cost()))
    }
}
