//! A plan as the executor takes it: stages in order, with the liveness of every result and input stated.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::problem::{Problem, Timing};
use super::{Batch, Planned};
use crate::placement::Location;
use crate::{HERE, Node, Pattern, PendingOp, SiteId, Task};

/// Ops that run together.
pub struct Stage {
    pub kind: StageKind,
    pub steps: Vec<Step>,
    /// The federated values whose ranges come to the coordinator with the replies.
    pub fetches: Vec<Rc<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageKind {
    /// A round trip, in which each site runs the tasks of its ranges.
    Round,
    /// At the coordinator, range by range in fused passes, as a site would.
    Fused,
    /// At the coordinator, one op on whole matrices after another.
    Sequential,
}

impl StageKind {
    /// The site that runs a task in a stage of this kind.
    pub fn site_of(self, task: &Task) -> SiteId {
        if self.location() == Location::Sites { task.site } else { HERE }
    }

    fn location(self) -> Location {
        match self {
            Self::Round => Location::Sites,
            Self::Fused | Self::Sequential => Location::Coordinator,
        }
    }
}

/// One op of a stage.
pub struct Step {
    pub op: Rc<PendingOp>,
    /// The op's name in statistics.
    pub name: String,
    /// The estimated seconds of computing.
    pub estimate: f64,
    /// Whether the result is needed after this stage. If not, a fused pass never stores it.
    pub is_kept: bool,
    /// For each input, whether nothing needs it after this step, so that the op may overwrite it.
    pub is_last_use: Vec<bool>,
}

/// A [`Stage`] by positions in the batch. It holds for every batch of the same structure and costs, and so is cached.
#[derive(Debug)]
pub(super) struct StageOutline {
    pub kind: StageKind,
    steps: Vec<usize>,
    fetches: Vec<usize>,
}

/// Groups a batch into stages. Each round is one. After it, sequential and fused stages take turns at the coordinator.
pub(super) fn outline(
    batch: &Batch,
    problem: &Problem,
    locations: &[Location],
    timings: &[Timing],
) -> Vec<StageOutline> {
    // A round is turn 0, sequential stages have the odd turns after it, and fused ones the even turns.
    let mut stages: BTreeMap<(u32, u32), StageOutline> = BTreeMap::new();
    let mut turns = vec![0; batch.len()];
    for (position, item) in problem.items.iter().enumerate() {
        let (pattern, Timing { round, moved }) = (batch[position].pattern(), timings[position]);
        let kind = match (locations[position], pattern) {
            (Location::Sites, _) => StageKind::Round,
            (Location::Coordinator, Some(Pattern::Local | Pattern::Gather)) => StageKind::Sequential,
            (Location::Coordinator, Some(Pattern::Scatter | Pattern::Map | Pattern::Reduce)) => StageKind::Fused,
            (Location::Coordinator, None) => continue,
        };
        if kind != StageKind::Round {
            let same_round = item.inputs.iter().filter(|&&input| timings[input].round == round);
            let earliest =
                same_round.map(|&input| turns[input] + u32::from(problem.items[input].merges)).fold(1, u32::max);
            turns[position] = earliest + u32::from(earliest.is_multiple_of(2) != (kind == StageKind::Fused));
        }
        let empty = StageOutline { kind, steps: Vec::new(), fetches: Vec::new() };
        let stage = stages.entry((round, turns[position])).or_insert(empty);
        if pattern.is_some() {
            stage.steps.push(position);
        }
        if kind == StageKind::Round && moved && !item.merges {
            stage.fetches.push(position);
        }
    }
    stages.into_values().collect()
}

impl Planned {
    /// The stages to run, in order.
    pub fn stages(&self) -> Vec<Stage> {
        let batch = &self.batch;
        // For each node, the reads that are still to come: by later steps, or by pending ops outside the batch.
        let mut reads_left: Vec<usize> = batch.iter().map(|entry| entry.uses.consumers).collect();
        let is_needed = |position: usize, reads_left: &[usize]| {
            let entry = &batch[position];
            // A scattered value lives on with its source, so that it is moved only once.
            entry.uses.roots > 0 || reads_left[position] > 0 || entry.pattern() == Some(Pattern::Scatter)
        };

        let mut stages = Vec::with_capacity(self.plan.stages.len());
        for outline in &self.plan.stages {
            let mut steps = Vec::with_capacity(outline.steps.len());
            for &position in &outline.steps {
                let (entry, item) = (&batch[position], &self.problem.items[position]);
                let mut is_last_use = Vec::with_capacity(entry.inputs.len());
                for &input in &entry.inputs {
                    reads_left[input] -= 1;
                    is_last_use.push(!is_needed(input, &reads_left));
                }
                let estimate = match outline.kind.location() {
                    Location::Sites => item.run_at_sites,
                    Location::Coordinator => item.run_here,
                };
                steps.push(Step {
                    op: entry.op.clone().expect("a step is pending"),
                    name: batch.op_name(position).expect("a step is pending"),
                    estimate: estimate.unwrap_or(0.0),
                    is_kept: true,
                    is_last_use,
                });
            }
            // Only now are all the reads within the stage counted.
            for (step, &position) in steps.iter_mut().zip(&outline.steps) {
                step.is_kept = is_needed(position, &reads_left);
            }
            let fetches = outline.fetches.iter().map(|&position| batch[position].node.clone()).collect();
            stages.push(Stage { kind: outline.kind, steps, fetches });
        }
        stages
    }
}
