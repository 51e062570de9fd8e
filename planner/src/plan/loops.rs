//! The loops that are running: how many plans are still to come, and which rounds no later step can join.

use super::batch;
use crate::graph::Graph;

/// For this many iterations the count of later plans is exact, since a fetch gains most if it is made then. After
/// them it is rounded down to a power of two, so that most iterations find their plan in the cache.
const EXACT_ITERATIONS: u64 = 3;

/// An inner loop this short is traced whole, so that the outer loop's iterations can share its rounds.
const SHORT_INNER_LOOP: u64 = 16;

struct Loop {
    /// The graph's serial number on entry. Older nodes are the same in every iteration.
    entered_at: u64,
    total: Option<u64>,
    done: u64,
    done_at_last_plan: Option<u64>,
    /// Whether the plans run one iteration behind the tracing.
    is_behind: bool,
    last_look: Look,
}

/// The pending graph between two iterations.
#[derive(Clone, Copy)]
struct Look {
    serial: u64,
    trace_count: u64,
    nodes: u64,
    /// In rounds, of the newest nodes. On entry it is the greatest, since a first iteration follows no other.
    depth: u32,
}

/// From the outermost.
#[derive(Default)]
pub struct Loops(Vec<Loop>);

impl Loops {
    pub fn enter(&mut self, graph: &Graph, iterations: Option<u64>) {
        let last_look = Look { serial: graph.now(), trace_count: graph.trace_count(), nodes: 0, depth: u32::MAX };
        self.0.push(Loop {
            entered_at: graph.now(),
            total: iterations,
            done: 0,
            done_at_last_plan: None,
            is_behind: false,
            last_look,
        });
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn end_iteration(&mut self) {
        self.0.last_mut().into_iter().for_each(|innermost| innermost.done += 1);
    }

    /// To be asked as an iteration ends. If it has made the graph deeper by waiting for the one before, the next is
    /// taken to do the same, so none can join the rounds that it waits for. Gives their number.
    pub fn rounds_due(&mut self, graph: &mut Graph) -> Option<u32> {
        let is_inner = self.0.len() > 1;
        let running =
            self.0.last_mut().filter(|it| !is_inner || it.total.is_none_or(|total| total > SHORT_INNER_LOOP))?;
        let (last, serial, trace_count) = (running.last_look, graph.now(), graph.trace_count());
        // A look walks the whole pending graph, so it waits until that has grown by an eighth.
        if 8 * (trace_count - last.trace_count) <= last.nodes {
            return None;
        }
        let pending = graph.pending();
        let first_new = pending.partition_point(|node| node.serial < last.serial);
        let deepest = |depths: &[u32]| depths.iter().copied().max().unwrap_or(0);
        let depth = deepest(&batch::depths(&pending)[first_new..]);
        let alone =
            if depth > last.depth { deepest(&batch::depths(&pending[first_new..])).clamp(1, depth) } else { depth };
        let is_due = depth > alone;
        let nodes = if is_due { 0 } else { pending.len() as u64 };
        running.last_look = Look { serial, trace_count, nodes, depth: alone };
        running.is_behind = is_due;
        is_due.then(|| depth - alone)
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

    /// Whether the rounds already paid are a guide to those to come. Within loops of known length they are not, and
    /// would have a table fetched just before the end.
    pub(super) fn is_open_ended(&self) -> bool {
        self.0.first().is_none_or(|outermost| outermost.done_at_last_plan.is_none())
            || self.0.iter().any(|running| running.total.is_none())
    }

    pub(super) fn planned(&mut self) {
        self.0.iter_mut().for_each(|running| running.done_at_last_plan = Some(running.done));
    }
}
