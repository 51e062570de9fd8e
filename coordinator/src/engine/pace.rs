//! When to force a graph that no branch has asked for. Waiting lets more work share a round trip; forcing bounds
//! the graph, keeps output flowing, and gives each step of an iterative method the same, cached, plan.

use std::time::{Duration, Instant};

use fedra_planner::plan::batch::{self, Riders};

use super::Engine;
use crate::stop::Outcome;

/// Past this many new nodes and effects the graph is forced between two iterations, where the least is live, and
/// past twice as many, anywhere.
const MAX_BACKLOG: u64 = 2048;

/// How long the interpreter may work on its own while something is waiting.
const MAX_AGE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Pace {
    /// The graph's trace count: when last forced, when last forced whole, and at the last end of an iteration.
    forced_at: u64,
    emptied_at: u64,
    iteration_ended_at: u64,
    waiting_since: Option<Instant>,
}

impl Pace {
    /// Time spent waiting for the sites is not the interpreter's own.
    pub fn waited(&mut self) {
        self.waiting_since = None;
    }

    pub fn forced(&mut self, trace_count: u64, riders: Riders) {
        (self.forced_at, self.waiting_since) = (trace_count, None);
        if riders == Riders::All {
            self.emptied_at = trace_count;
        }
    }
}

impl Engine<'_> {
    /// Called between any two steps of the interpreter.
    #[inline]
    pub fn keep_up(&mut self) -> Outcome<()> {
        if self.graph.trace_count() == self.pace.forced_at && self.effects.is_empty() {
            return Ok(());
        }
        self.limit_backlog(2 * MAX_BACKLOG)?;
        if self.pace.waiting_since.get_or_insert_with(Instant::now).elapsed() > MAX_AGE {
            self.force(self.effects.needs(), Riders::Within(u32::MAX))?;
        }
        Ok(())
    }

    fn limit_backlog(&mut self, limit: u64) -> Outcome<()> {
        let (traced, queued) = (self.graph.trace_count(), self.effects.len() as u64);
        if traced - self.pace.emptied_at + queued <= limit {
            return Ok(());
        }
        // Most of those nodes may be done by now.
        let backlog = self.graph.pending().len() as u64;
        self.pace.emptied_at = traced.saturating_sub(backlog);
        if backlog + queued > limit / 2 { self.force(self.effects.needs(), Riders::All) } else { Ok(()) }
    }

    pub fn enter_loop(&mut self, iterations: Option<u64>) {
        self.planner.loops.enter(self.graph.now(), iterations);
    }

    pub fn leave_loop(&mut self) {
        self.planner.loops.leave();
    }

    /// Where an iteration has made the graph deeper, it depends on the one before, and no later one can join its
    /// early rounds. Those run now. The last round waits, since the next iteration's first may share it.
    pub fn end_iteration(&mut self) -> Outcome<()> {
        self.planner.loops.end_iteration();
        if std::mem::replace(&mut self.pace.iteration_ended_at, self.graph.trace_count()) != self.graph.trace_count() {
            let depth = batch::depths(&self.graph.pending()).into_iter().max().unwrap_or(0);
            if self.planner.loops.note_depth(depth).is_some_and(|before| depth > before.max(1)) {
                self.force(Vec::new(), Riders::Within(depth - 1))?;
                self.planner.loops.note_depth(1);
            }
            self.limit_backlog(MAX_BACKLOG)?;
        }
        self.keep_up()
    }
}
