//! The loops that are running: how many plans are still to come, and which rounds no later iteration can join.

use std::rc::Rc;

use super::select;
use crate::PendingOp;

/// For this many iterations the count of later plans is exact, since a fetch gains most if it is made then. After
/// them it is rounded down to a power of two, so that most iterations find their plan in the cache.
const EXACT_ITERATIONS: u64 = 3;

/// An inner loop of at most this many iterations is traced whole, so that the outer loop's iterations can share its
/// rounds.
const SHORT_INNER_LOOP: u64 = 16;

/// How far tracing has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The serial number that the next node will get.
    pub next_serial: u64,
    /// The [steps](PendingOp::steps) of all ops so far that were left pending and are not symbolic.
    pub steps: u64,
}

struct Loop {
    /// The next serial number on entry. Older nodes are the same in every iteration.
    entered_at: u64,
    /// The number of iterations, where it is known in advance.
    total: Option<u64>,
    done: u64,
    done_at_last_plan: Option<u64>,
    /// Whether the plans run one iteration behind the tracing.
    is_behind: bool,
    last_snapshot: Snapshot,
}

/// The size of the pending graph between two iterations.
#[derive(Clone, Copy)]
struct Snapshot {
    progress: Progress,
    pending_ops: u64,
    /// The rounds that the newest ops take. On entry it is `u32::MAX`, since a first iteration follows no other.
    depth: u32,
}

/// The running loops, from the outermost.
#[derive(Default)]
pub struct Loops(Vec<Loop>);

impl Loops {
    pub fn enter(&mut self, progress: Progress, iterations: Option<u64>) {
        self.0.push(Loop {
            entered_at: progress.next_serial,
            total: iterations,
            done: 0,
            done_at_last_plan: None,
            is_behind: false,
            last_snapshot: Snapshot { progress, pending_ops: 0, depth: u32::MAX },
        });
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn end_iteration(&mut self) {
        if let Some(innermost) = self.0.last_mut() {
            innermost.done += 1;
        }
    }

    /// The number of rounds to run now, as an iteration ends.
    ///
    /// If the iteration has made the graph deeper by waiting for the one before, the next is taken to do the same. No
    /// later op can then join the rounds that it waits for, so nothing is gained by putting them off.
    pub fn rounds_due(&mut self, progress: Progress, pending: impl FnOnce() -> Vec<Rc<PendingOp>>) -> Option<u32> {
        let is_inner = self.0.len() > 1;
        let innermost = self.0.last_mut()?;
        if is_inner && innermost.total.is_some_and(|total| total <= SHORT_INNER_LOOP) {
            return None;
        }
        let last = innermost.last_snapshot;
        // A snapshot walks the whole pending graph, so it waits until that has grown by an eighth.
        if 8 * (progress.steps - last.progress.steps) <= last.pending_ops {
            return None;
        }
        let pending = pending();
        let first_new = pending.partition_point(|op| op.node.serial < last.progress.next_serial);
        let deepest = |depths: &[u32]| depths.iter().copied().max().unwrap_or(0);
        let depth = deepest(&select::depths(&pending, 0)[first_new..]);
        let own_depth =
            if depth > last.depth { deepest(&select::depths(&pending, first_new)).clamp(1, depth) } else { depth };
        let is_due = depth > own_depth;
        let pending_ops = if is_due { 0 } else { pending.len() as u64 };
        innermost.last_snapshot = Snapshot { progress, pending_ops, depth: own_depth };
        innermost.is_behind = is_due;
        is_due.then(|| depth - own_depth)
    }

    /// How many more plans like the present one will use a node, as far as the loops' lengths are known.
    pub(super) fn later_plans(&self, serial: u64) -> f64 {
        let (mut later, mut per_outer_iteration) = (0.0, 1.0);
        for running in self.0.iter().rev().take_while(|running| serial < running.entered_at) {
            let Some(total) = running.total else { continue };
            let per_plan = (running.done - running.done_at_last_plan.unwrap_or(0)).max(1) as f64;
            let iterations = total.saturating_sub(running.done + u64::from(!running.is_behind));
            later += per_outer_iteration * iterations as f64 / per_plan;
            per_outer_iteration *= total as f64 / per_plan;
        }
        if self.0.iter().all(|running| running.done < EXACT_ITERATIONS) { later } else { later.log2().floor().exp2() }
    }

    /// Whether the waiting so far predicts the waiting to come. Within loops of known length it does not, and relying
    /// on it could fetch the data just before the loop ends.
    pub(super) fn is_open_ended(&self) -> bool {
        self.0.first().is_none_or(|outermost| outermost.done_at_last_plan.is_none())
            || self.0.iter().any(|running| running.total.is_none())
    }

    pub(super) fn record_plan(&mut self) {
        for running in &mut self.0 {
            running.done_at_last_plan = Some(running.done);
        }
    }
}
