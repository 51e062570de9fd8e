//! When to force a graph that no branch has asked for. Waiting lets more work share a round trip; forcing bounds
//! the graph, keeps output flowing, and gives each step of an iterative method the same, cached, plan.

use std::time::{Duration, Instant};

use fedra_common::memory;
use fedra_planner::plan::batch::{self, Speculation};

use super::Engine;
use crate::script_error::ScriptResult;

/// Past this many pending steps and effects for each round that they take, the graph is forced between two
/// iterations, where the least is live. Past twice as many it is forced anywhere.
const BACKLOG_PER_ROUND: u64 = 3072;

/// Deeper graphs get no more room, which keeps a round within the 65,536 steps that a site takes by default.
const MAX_BACKLOG_ROUNDS: u32 = 8;

/// A small memory budget gets a shorter backlog. A waiting step takes about a quarter of this here and at each site.
const BUDGET_PER_STEP: usize = 8192;
const MIN_BACKLOG: u64 = 128;

/// How long the interpreter may work on its own while something is waiting. Tracing is not such work, and is allowed
/// for by the step.
const MAX_AGE: Duration = Duration::from_millis(200);
const AGE_PER_STEP: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct FlushPolicy {
    /// The graph's trace count when it was last forced.
    forced_at: u64,
    /// Less than that by what was still pending when the backlog was last counted.
    emptied_at: u64,
    /// The room for the rounds after the first, as of that count.
    extra_room: u64,
    waiting_since: Option<Instant>,
}

impl FlushPolicy {
    /// Time spent waiting for the sites is not the interpreter's own.
    pub fn waited(&mut self) {
        self.waiting_since = None;
    }

    pub fn forced(&mut self, trace_count: u64, speculation: Speculation) {
        (self.forced_at, self.waiting_since, self.extra_room) = (trace_count, None, 0);
        if speculation == Speculation::All {
            self.emptied_at = trace_count;
        }
    }
}

impl Engine<'_> {
    /// Called between any two steps of the interpreter.
    #[inline]
    pub fn keep_up(&mut self) -> ScriptResult<()> {
        self.cancel.check()?;
        if self.graph.is_body() {
            return Ok(());
        }
        let new_steps = self.graph.trace_count() - self.flush_policy.forced_at;
        if new_steps == 0 && self.effects.is_empty() {
            return Ok(());
        }
        self.limit_backlog(2)?;
        let waited = self.flush_policy.waiting_since.get_or_insert_with(Instant::now).elapsed();
        let backlog = new_steps.min(self.graph.trace_count() - self.flush_policy.emptied_at);
        if waited <= MAX_AGE + AGE_PER_STEP * backlog as u32 {
            return Ok(());
        }
        // While the script is still tracing, what it traces next can share the rounds after the first.
        match new_steps {
            0 => self.force(self.effects.needs(), Speculation::Within(u32::MAX)),
            _ => self.force(Vec::new(), Speculation::Within(1)),
        }
    }

    fn limit_backlog(&mut self, leeway: u64) -> ScriptResult<()> {
        let (traced, queued) = (self.graph.trace_count(), self.effects.len() as u64);
        let affordable = MIN_BACKLOG.max((memory::budget() / BUDGET_PER_STEP / self.graph.sites.len()) as u64);
        let room = affordable.min(BACKLOG_PER_ROUND + self.flush_policy.extra_room);
        if traced - self.flush_policy.emptied_at + queued <= leeway * room {
            return Ok(());
        }
        // Most of those steps may be done by now.
        let pending = self.graph.pending();
        let backlog: u64 = pending.iter().filter_map(|node| Some(node.pending_op()?.steps())).sum();
        let rounds = batch::depths(&pending).into_iter().fold(1, u32::max).min(MAX_BACKLOG_ROUNDS);
        drop(pending);
        let room = BACKLOG_PER_ROUND * u64::from(rounds);
        (self.flush_policy.emptied_at, self.flush_policy.extra_room) =
            (traced.saturating_sub(backlog), room - BACKLOG_PER_ROUND);
        let room = affordable.min(room);
        // Forcing well before the limit keeps these counts rare.
        if 4 * (backlog + queued) > 3 * leeway * room {
            self.force(self.effects.needs(), Speculation::All)
        } else {
            Ok(())
        }
    }

    pub fn enter_loop(&mut self, iterations: Option<u64>) {
        self.planner.loops.enter(&self.graph, iterations);
    }

    pub fn leave_loop(&mut self) {
        self.planner.loops.leave();
    }

    pub fn end_iteration(&mut self) -> ScriptResult<()> {
        if self.graph.is_body() {
            return Ok(());
        }
        if let Some(rounds) = self.planner.loops.rounds_due(&mut self.graph) {
            self.force(Vec::new(), Speculation::Within(rounds))?;
        }
        self.planner.loops.end_iteration();
        self.limit_backlog(1)?;
        self.keep_up()
    }
}
