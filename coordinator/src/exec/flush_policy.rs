//! When to force a graph that no branch has asked for. Waiting lets more work share a round trip; forcing bounds
//! the graph, keeps output flowing, and gives each step of an iterative method the same, cached, plan.

use std::time::{Duration, Instant};

use fedra_common::memory;
use fedra_planner::graph::Graph;
use fedra_planner::plan::{Speculation, rounds_needed};

/// The backlog, in pending steps and effects, that is allowed for each round that those steps take.
const BACKLOG_PER_ROUND: u64 = 3072;

/// The most rounds that add to the allowed backlog. This keeps a round within the 65,536 steps that a site takes by
/// default.
const MAX_BACKLOG_ROUNDS: u32 = 8;

/// The bytes of memory budget for each step of backlog, so that a small budget gets a shorter backlog. A pending step
/// takes about a quarter of this here and at each site.
const BUDGET_PER_STEP: usize = 8192;
const MIN_BACKLOG: u64 = 128;

/// How long the interpreter may work on its own while something is pending. Tracing is not such work, so each pending
/// step adds the time that tracing it takes.
const MAX_AGE: Duration = Duration::from_millis(200);
const AGE_PER_STEP: Duration = Duration::from_micros(250);

/// Where in the script the backlog is checked.
#[derive(Clone, Copy)]
pub enum Checkpoint {
    /// Between two iterations of a loop, which is the best place to force, since the least is live there.
    Iteration,
    /// Between any two statements, where twice the backlog is allowed.
    Statement,
}

#[derive(Default)]
pub struct FlushPolicy {
    /// The steps that had been traced when the graph was last forced.
    forced_at: u64,
    /// The steps that were no longer pending at the last count. The traced steps minus this is an upper bound on the
    /// backlog.
    completed: u64,
    /// The backlog that was allowed beyond one round's worth, when the pending steps were last counted.
    extra_backlog: u64,
    /// When the interpreter was first seen to work while something was pending, and the job's rounds by then.
    waiting_since: Option<(Instant, u64)>,
}

impl FlushPolicy {
    /// Records that the graph has been forced.
    pub fn forced(&mut self, graph: &Graph, speculation: Speculation) {
        (self.forced_at, self.waiting_since, self.extra_backlog) = (graph.progress().steps, None, 0);
        if speculation == Speculation::All {
            self.completed = graph.progress().steps;
        }
    }

    /// The steps that have been traced since the graph was last forced.
    #[inline]
    pub fn new_steps(&self, graph: &Graph) -> u64 {
        graph.progress().steps - self.forced_at
    }

    /// Whether pending work has waited too long. `rounds` counts the job's rounds so far: each starts the clock again,
    /// since time spent waiting for the sites is not the interpreter's own.
    pub fn is_overdue(&mut self, graph: &Graph, new_steps: u64, rounds: u64) -> bool {
        self.waiting_since.take_if(|(_, rounds_then)| *rounds_then != rounds);
        let (since, _) = self.waiting_since.get_or_insert_with(|| (Instant::now(), rounds));
        let backlog = new_steps.min(graph.progress().steps - self.completed);
        since.elapsed() > MAX_AGE + AGE_PER_STEP * backlog as u32
    }

    /// Whether the pending steps and the queued effects are so many that all of them should run now.
    pub fn is_backlog_full(&mut self, graph: &mut Graph, effects: usize, checkpoint: Checkpoint) -> bool {
        let slack = match checkpoint {
            Checkpoint::Iteration => 1,
            Checkpoint::Statement => 2,
        };
        let (traced, effects) = (graph.progress().steps, effects as u64);
        let affordable = MIN_BACKLOG.max((memory::budget() / BUDGET_PER_STEP / graph.sites.len()) as u64);
        if traced - self.completed + effects <= slack * affordable.min(BACKLOG_PER_ROUND + self.extra_backlog) {
            return false;
        }
        // The upper bound is over the limit, but most of those steps may be done by now, so count them.
        let pending = graph.pending();
        let backlog: u64 = pending.iter().map(|op| op.steps()).sum();
        let rounds = rounds_needed(&pending).clamp(1, MAX_BACKLOG_ROUNDS);
        let limit = BACKLOG_PER_ROUND * u64::from(rounds);
        (self.completed, self.extra_backlog) = (traced.saturating_sub(backlog), limit - BACKLOG_PER_ROUND);
        // Forcing at three quarters of the limit keeps these counts rare.
        4 * (backlog + effects) > 3 * slack * affordable.min(limit)
    }
}
