//! The loops that are running, for spreading one-time costs over their iterations.

struct Loop {
    /// The graph's serial number on entry. Older nodes are the same in every iteration.
    entered_at: u64,
    total: Option<u64>,
    done: u64,
    done_at_last_plan: u64,
    /// How many rounds deep the pending graph was after the last iteration.
    depth: Option<u32>,
}

/// From the outermost.
#[derive(Default)]
pub struct Loops(Vec<Loop>);

impl Loops {
    pub fn enter(&mut self, now: u64, iterations: Option<u64>) {
        self.0.push(Loop { entered_at: now, total: iterations, done: 0, done_at_last_plan: 0, depth: None });
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn end_iteration(&mut self) {
        self.0.last_mut().into_iter().for_each(|innermost| innermost.done += 1);
    }

    /// Notes the pending graph's depth between two iterations, and returns the depth noted before.
    pub fn note_depth(&mut self, depth: u32) -> Option<u32> {
        self.0.last_mut()?.depth.replace(depth)
    }

    /// How many plans like the present one will use a node, as far as the loops' lengths are known. It is rounded
    /// down to a power of two, so that most iterations find their plan in the cache.
    pub(super) fn uses(&self, serial: u64) -> f64 {
        let (mut left, mut per_outer_iteration) = (1.0, 1.0);
        for running in self.0.iter().rev().take_while(|running| serial < running.entered_at) {
            let Some(total) = running.total else { continue };
            let per_plan = (running.done - running.done_at_last_plan).max(1) as f64;
            left += per_outer_iteration * total.saturating_sub(running.done + 1) as f64 / per_plan;
            per_outer_iteration *= total as f64 / per_plan;
        }
        left.log2().floor().exp2()
    }

    pub(super) fn planned(&mut self) {
        self.0.iter_mut().for_each(|running| running.done_at_last_plan = running.done);
    }
}
