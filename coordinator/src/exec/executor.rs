//! Forces the graph: selects a batch of pending nodes, has it planned, runs the plan's stages, and then emits the
//! effects and warnings that were waiting for those nodes.

use std::collections::HashSet;
use std::io::Write;
use std::time::{Duration, Instant};

use fedra_common::{Error, Matrix, Result, memory};
use fedra_planner::HERE;
use fedra_planner::graph::{Graph, Handle, Tensor};
use fedra_planner::plan::{Batch, LEGEND, Planned, Planner, Speculation, StageKind, Strategy};

use super::dispatcher::Dispatcher;
use super::effects::{Action, EffectQueue};
use super::flush_policy::{Checkpoint, FlushPolicy};
use super::stage::{PinnedStage, StageRunner};
use super::stats::Stats;
use super::warnings::DeferredWarnings;
use crate::cancel::Cancel;
use crate::log::Log;
use crate::script_error::ScriptResult;
use crate::sites::Sessions;

pub struct Executor<'a> {
    pub dispatcher: Dispatcher<'a>,
    pub warnings: DeferredWarnings<'a>,
    planner: Planner,
    effects: EffectQueue<'a>,
    flush_policy: FlushPolicy,
    /// The signatures of the plans that have been logged. None without `--explain`.
    explained: Option<HashSet<u128>>,
    started: Instant,
    cancel: &'a Cancel,
    log: &'a Log<'a>,
}

impl<'a> Executor<'a> {
    /// `output` gets what the script prints. With `explain`, each distinct plan is logged.
    pub fn new(sessions: Sessions<'a>, strategy: Strategy, explain: bool, output: &'a mut dyn Write) -> Self {
        let (cancel, log) = (sessions.env.cancel, sessions.env.log);
        Self {
            dispatcher: Dispatcher::new(sessions),
            warnings: DeferredWarnings::new(log),
            planner: Planner::new(strategy, memory::budget()),
            effects: EffectQueue::new(output),
            flush_policy: FlushPolicy::default(),
            explained: explain.then(HashSet::new),
            started: Instant::now(),
            cancel,
            log,
        }
    }

    /// Computes a matrix now, and gives its cells.
    pub fn cells(&mut self, graph: &mut Graph, tensor: &Tensor) -> ScriptResult<Matrix> {
        match graph.local(tensor)? {
            (_, Some(cells)) => Ok(cells),
            (node, None) => Ok(self.resolve(graph, vec![node])?.remove(0)),
        }
    }

    /// Computes local nodes now, all in one batch.
    pub fn materialise(&mut self, graph: &mut Graph, nodes: &[Handle]) -> ScriptResult<()> {
        if nodes.iter().any(|node| !graph.is_at(node, HERE, 0)) {
            self.force(graph, nodes.to_vec(), Speculation::Within(0))?;
        }
        Ok(())
    }

    /// [Materialises](Self::materialise) matrices, and gives their cells.
    pub fn resolve(&mut self, graph: &mut Graph, nodes: Vec<Handle>) -> ScriptResult<Vec<Matrix>> {
        self.materialise(graph, &nodes)?;
        Ok(nodes.iter().map(|node| graph.cells(node, 0).expect("forcing gives a value or an error")).collect())
    }

    /// Computes the `needed` nodes and those that `speculation` adds, and emits the effects that are then due.
    pub(super) fn force(
        &mut self,
        graph: &mut Graph,
        needed: Vec<Handle>,
        speculation: Speculation,
    ) -> ScriptResult<()> {
        self.cancel.check()?;
        ensure_not_body(graph)?;
        let batch = graph.batch(needed.iter().chain(self.warnings.needs()), speculation);
        if !batch.is_empty() {
            self.run_batch(graph, batch, &needed)?;
        }
        self.warnings.emit(graph);
        self.flush_policy.forced(graph, speculation);
        self.effects.emit(graph, &needed, speculation == Speculation::None)
    }

    fn run_batch(&mut self, graph: &mut Graph, batch: Batch, needed: &[Handle]) -> ScriptResult<()> {
        let started = Instant::now();
        let planned = self.planner.plan(batch, &graph.sites);
        let planning = started.elapsed();
        self.explain(graph, &planned);

        let stages = Vec::from_iter(planned.stages().into_iter().map(|stage| PinnedStage::new(graph, stage)));
        let mut stages = stages.into_iter().peekable();
        let started = Instant::now();
        while let Some(stage) = stages.next() {
            StageRunner { graph, dispatcher: &mut self.dispatcher, cancel: self.cancel }.run(stage)?;
            // Output need not wait for the next round trip.
            if stages.peek().is_some_and(|next| next.kind == StageKind::Round) {
                self.effects.emit(graph, needed, false)?;
            }
        }
        self.dispatcher.stats.record_plan(planning, planned.seconds(), started.elapsed());
        Ok(())
    }

    /// Logs a plan the first time that it runs.
    fn explain(&mut self, graph: &Graph, planned: &Planned) {
        let Some(explained) = &mut self.explained else { return };
        if !explained.insert(planned.signature()) {
            return;
        }
        if explained.len() == 1 {
            self.log.line(format_args!("\n{LEGEND}"));
        }
        let plan = planned.explain(&graph.sites, self.log.sources());
        self.log.line(format_args!("plan {}: {plan}", explained.len()));
    }

    /// Queues an effect that waits for `needs`, which are local nodes.
    pub fn queue_effect(&mut self, graph: &mut Graph, needs: Vec<Handle>, action: Action) -> ScriptResult<()> {
        ensure_not_body(graph)?;
        self.effects.push(graph, needs, action)
    }

    /// Queues an effect that a later `read` must see.
    pub fn queue_write(&mut self, graph: &mut Graph, needs: Vec<Handle>, action: Action) -> ScriptResult<()> {
        self.effects.has_writes = true;
        self.queue_effect(graph, needs, action)
    }

    /// Runs all queued effects, if a write may be among them.
    pub fn flush_writes(&mut self, graph: &mut Graph) -> ScriptResult<()> {
        if std::mem::take(&mut self.effects.has_writes) { self.flush(graph) } else { Ok(()) }
    }

    /// Runs all queued effects.
    pub fn flush(&mut self, graph: &mut Graph) -> ScriptResult<()> {
        // A failure drops the effects after its cause, which leaves the ones before it to do.
        let mut outcome = Ok(());
        while !self.effects.is_empty() {
            let queued = self.effects.len();
            outcome = self.force(graph, self.effects.needs(), Speculation::None).and(outcome);
            if self.effects.len() == queued {
                // A site is lost. The effects that have their values can still run.
                return self.effects.run_up_to(graph, u64::MAX).and(outcome);
            }
        }
        outcome
    }

    /// Computes all that has been traced, and gives the time since the job began.
    pub fn synchronise(&mut self, graph: &mut Graph) -> ScriptResult<Duration> {
        self.force(graph, self.effects.needs(), Speculation::All)?;
        Ok(self.started.elapsed())
    }

    /// Stops a cancelled job, frees the values that the script has dropped, and forces the graph if the flush policy
    /// says so. The interpreter calls this between any two statements, so it must cost next to nothing while nothing is
    /// pending.
    #[inline]
    pub fn poll(&mut self, graph: &mut Graph) -> ScriptResult<()> {
        self.cancel.check()?;
        graph.reclaim();
        if graph.is_body() {
            return Ok(());
        }
        let new_steps = self.flush_policy.new_steps(graph);
        if new_steps == 0 && self.effects.is_empty() {
            return Ok(());
        }
        self.limit_backlog(graph, Checkpoint::Statement)?;
        if !self.flush_policy.is_overdue(graph, new_steps, self.dispatcher.sessions.rounds()) {
            return Ok(());
        }
        // While the script is still tracing, what it traces next can share the rounds after the first.
        match new_steps {
            0 => self.force(graph, self.effects.needs(), Speculation::Within(u32::MAX)),
            _ => self.force(graph, Vec::new(), Speculation::Within(1)),
        }
    }

    fn limit_backlog(&mut self, graph: &mut Graph, checkpoint: Checkpoint) -> ScriptResult<()> {
        if self.flush_policy.is_backlog_full(graph, self.effects.len(), checkpoint) {
            self.force(graph, self.effects.needs(), Speculation::All)?;
        }
        Ok(())
    }

    /// Tells the planner that a loop begins, with its number of iterations if that is known.
    pub fn enter_loop(&mut self, graph: &Graph, iterations: Option<u64>) {
        self.planner.loops.enter(graph.progress(), iterations);
    }

    pub fn leave_loop(&mut self) {
        self.planner.loops.leave();
    }

    pub fn end_iteration(&mut self, graph: &mut Graph) -> ScriptResult<()> {
        if graph.is_body() {
            return Ok(());
        }
        if let Some(rounds) = self.planner.loops.rounds_due(graph.progress(), || graph.pending()) {
            self.force(graph, Vec::new(), Speculation::Within(rounds))?;
        }
        self.planner.loops.end_iteration();
        self.limit_backlog(graph, Checkpoint::Iteration)?;
        self.poll(graph)
    }

    /// Ends the job's sessions. `failure` is the error that the analyst is about to see, if any.
    pub fn finish(self, graph: &mut Graph, failure: Option<&Error>) -> Stats {
        let mut dispatcher = self.dispatcher;
        dispatcher.send_last_notes(graph, failure);
        dispatcher.stats.finish(graph, &self.planner, self.log.sources(), self.started.elapsed());
        dispatcher.stats
    }
}

/// A body is traced once for all its inputs, so nothing pending in it has a value at the coordinator.
fn ensure_not_body(graph: &Graph) -> Result<()> {
    if !graph.is_body() {
        return Ok(());
    }
    Err(Error::invalid("this function is traced once and then run many times, so it cannot branch on data")
        .with_help("conditions, sizes and positions must not depend on the data or the model: use `ifelse` for `if`"))
}
