//! Runs one stage of a plan, and records its results in the graph. The plan says what to keep and what may be
//! overwritten, so nothing here asks what is live.

mod masked;
mod replies;
mod requests;
mod sums;

use std::collections::BTreeMap;
use std::time::Instant;

use fedra_common::data::Datum;
use fedra_common::exec::{Partial, total};
use fedra_common::op::{CoordinatorOp, Op};
use fedra_common::{Error, Matrix, Result, kernel};
use fedra_planner::graph::{self, Graph, Handle};
use fedra_planner::plan::{Stage, StageKind, Step, slowest};
use fedra_planner::{HERE, Node, NodeOp, Pattern, PendingOp, SiteId};

use self::masked::OpenSum;
use self::replies::{Expected, Replies};
use self::requests::{Requests, run_here};
pub use self::sums::SumHistory;
use super::dispatcher::Dispatcher;
use super::stats::RoundKind;
use crate::cancel::Cancel;
use crate::refusals;
use crate::sites::malformed_reply;

/// A stage with a handle to each of its nodes, so that they live until it has run even if their consumers fail.
pub struct PinnedStage {
    pub kind: StageKind,
    steps: Vec<(Handle, Step)>,
    fetches: Vec<Handle>,
}

impl PinnedStage {
    pub fn new(graph: &Graph, stage: Stage) -> Self {
        Self {
            kind: stage.kind,
            steps: stage.steps.into_iter().map(|step| (graph.handle(&step.op.node), step)).collect(),
            fetches: stage.fetches.iter().map(|node| graph.handle(node)).collect(),
        }
    }
}

pub struct StageRunner<'r, 'a> {
    pub graph: &'r mut Graph,
    pub dispatcher: &'r mut Dispatcher<'a>,
    pub cancel: &'r Cancel,
}

impl StageRunner<'_, '_> {
    /// Runs a stage. It returns only errors that end the job. Any other stays with its node, and fails what uses that.
    pub fn run(&mut self, stage: PinnedStage) -> Result<()> {
        self.graph.reclaim();
        match stage.kind {
            StageKind::Round | StageKind::Fused => self.run_by_ranges(stage)?,
            StageKind::Sequential => {
                for (node, step) in stage.steps {
                    self.run_whole(&node, &step);
                }
            }
        }
        self.graph.reclaim();
        Ok(())
    }

    /// Runs one op at the coordinator, on whole matrices.
    fn run_whole(&mut self, node: &Handle, step: &Step) {
        if self.graph.inherit_failure(node) {
            return;
        }
        self.graph.reclaim();
        let (PendingOp { op, inputs, .. }, started) = (&*step.op, Instant::now());
        let result = match op.shared() {
            Some(&Op::Assign { row, col }) if step.is_last_use[0] => {
                let target = self.graph.take_cells(&inputs[0]).expect("the target has been computed");
                kernel::assign(target, row, col, &input_cells(self.graph, &inputs[1], 0)).map(Datum::Matrix)
            }
            _ => {
                let ranges = inputs.iter().flat_map(|input| (0..input.range_count()).map(move |range| (input, range)));
                graph::compute(op, &Vec::from_iter(ranges.map(|(input, range)| input_cells(self.graph, input, range))))
            }
        };
        self.dispatcher.stats.record_op(step, started.elapsed().as_secs_f64());
        self.end(node, result);
    }

    /// Runs a stage as one request for each site, and one for the coordinator's own ranges.
    fn run_by_ranges(&mut self, mut stage: PinnedStage) -> Result<()> {
        stage.steps.retain(|(node, _)| !self.graph.inherit_failure(node));
        stage.steps.retain(|(node, step)| !self.ends_unasked(node, &step.op));
        stage.fetches.retain(|node| self.graph.failure(node).is_none());
        if stage.kind == StageKind::Round {
            for (_, step) in &stage.steps {
                self.dispatcher.audit_notes.note_merge(self.graph, &step.op);
            }
        }
        for node in &stage.fetches {
            self.dispatcher.audit_notes.note_fetch(self.graph, node);
        }

        let mut sums = self.start_sums(&mut stage)?;
        let mut requests = Requests::of(self.graph, &stage);
        self.ask_first(&mut sums, &mut requests)?;
        let mut replies = self.exchange(requests)?;
        for (node, step) in &stage.steps {
            self.finish_step(node, step, stage.kind, sums.get_mut(&node.serial), &mut replies)?;
        }
        for node in &stage.fetches {
            self.finish_fetch(node, &mut replies)?;
        }
        self.finish_sums(sums.into_values().collect(), replies)
    }

    /// Ends a round of a search for quantiles that has found them all already, since no site would have anything to add.
    fn ends_unasked(&mut self, node: &Handle, op: &PendingOp) -> bool {
        let (Some(Op::QuantileQuery { query, .. }), [x, _, searches]) = (op.op.shared(), &op.inputs[..]) else {
            return false;
        };
        let searches = self.graph.cells(searches, 0).filter(|_| !query.takes_shares());
        let is_open = searches.and_then(|searches| kernel::quantile::open_columns(&searches, x.shape.cols).ok());
        let has_ended = is_open.is_some_and(|is_open| !is_open.contains(&true));
        if has_ended {
            self.end(node, merge(op, &[]));
        }
        has_ended
    }

    /// Has each request run, and records the operands that the sites hold afterwards.
    fn exchange(&mut self, Requests { mut by_site, operands }: Requests) -> Result<Replies> {
        let mut replies = Replies::default();
        if let Some(own) = by_site.remove(&HERE) {
            replies.add(HERE, &Expected::of(&own), run_here(own, self.cancel), |error| error);
        }
        let expected: BTreeMap<_, _> = by_site.iter().map(|(&site, request)| (site, Expected::of(request))).collect();
        let exchanges = self.dispatcher.round(self.graph, by_site, RoundKind::Work)?;
        for ((site, _), (node, range)) in operands {
            if exchanges.get(&site).is_some_and(|exchange| exchange.reply.is_ok()) {
                self.graph.record_copy(&node, site, range);
            }
        }
        for (site, mut exchange) in exchanges {
            if let Some(reply) = exchange.reply.as_mut().ok().filter(|reply| !reply.texts.bytes().is_empty()) {
                self.dispatcher.offered_texts.push((site, std::mem::take(&mut reply.texts)));
            }
            replies.add(site, &expected[&site], exchange.reply, |error| self.graph.sites[site].attribute(error));
        }
        Ok(replies)
    }

    /// Ends a node whose tasks have run, unless it has a secure `sum` that goes on.
    fn finish_step(
        &mut self,
        node: &Handle,
        step: &Step,
        kind: StageKind,
        sum: Option<&mut OpenSum>,
        replies: &mut Replies,
    ) -> Result<()> {
        let op = &*step.op;
        let tasks = || op.tasks.iter().enumerate().map(|(range, task)| (kind.site_of(task), node.value_id(range)));
        let seconds = slowest(tasks().filter_map(|(site, id)| Some((site, replies.seconds(id)?))));
        self.dispatcher.stats.record_op(step, seconds);
        let fault = refusals::combine(tasks().filter_map(|(_, id)| replies.fault(id)));

        if op.pattern == Pattern::Reduce {
            let merged = match (fault, sum) {
                (Some(fault), _) => Err(fault),
                (None, Some(sum)) => match self.take_unmasked(sum, step, replies)? {
                    Ok(()) => return Ok(()),
                    Err(error) => Err(error),
                },
                (None, None) => merge(op, &self.take_partials(op, kind, replies)?),
            };
            self.end(node, merged);
            return Ok(());
        }
        // Even where one site has failed, the others hold their ranges, and must be told to free them.
        for (range, (site, id)) in tasks().enumerate() {
            if step.is_kept && site != HERE {
                self.graph.record_copy(node, site, range);
            } else if step.is_kept && fault.is_none() {
                self.graph.store_value(node, range, replies.take_matrix(id, node.shape_of(range))?);
            }
        }
        match fault {
            Some(fault) => self.graph.fail(node, fault),
            None => self.graph.complete(node),
        }
        Ok(())
    }

    /// The partial results of a reducing op, in range order.
    fn take_partials(&mut self, op: &PendingOp, kind: StageKind, replies: &mut Replies) -> Result<Vec<Partial>> {
        let node = &op.node;
        if kind == StageKind::Round && self.graph.holds_records(node) {
            for task in &op.tasks {
                self.dispatcher.stats.record_fetch(task.site, node.shape.cells(), node.span);
            }
        }
        let partials = op.tasks.iter().enumerate().map(|(range, task)| {
            let partial = replies.take_partial(node.value_id(range), &op.tasks[0].op, node.shape);
            partial.map_err(|error| self.malformed_reply(task.site, error))
        });
        partials.collect()
    }

    /// Stores the ranges of a federated value that was fetched.
    fn finish_fetch(&mut self, node: &Handle, replies: &mut Replies) -> Result<()> {
        let fetched = Vec::from_iter((0..node.range_count()).filter(|&range| !self.graph.is_at(node, HERE, range)));
        if let Some(fault) = refusals::combine(fetched.iter().filter_map(|&range| replies.fault(node.value_id(range))))
        {
            self.graph.fail(node, fault);
        }
        if self.graph.failure(node).is_some() {
            return Ok(());
        }
        for range in fetched {
            let (site, shape) = (node.site_of(range), node.shape_of(range));
            let cells = replies.take_matrix(node.value_id(range), shape);
            let cells = cells.map_err(|error| self.malformed_reply(site, error))?;
            self.graph.store_value(node, range, cells);
            if self.graph.holds_records(node) {
                self.dispatcher.stats.record_fetch(site, shape.cells(), node.span);
            }
        }
        Ok(())
    }

    /// Ends a local node with its value or its error.
    fn end(&mut self, node: &Handle, result: Result<Datum>) {
        match result {
            Ok(value) => {
                self.graph.store_value(node, 0, value);
                self.graph.complete(node);
            }
            Err(error) => self.graph.fail(node, error),
        }
    }

    fn malformed_reply(&self, site: SiteId, error: Error) -> Error {
        self.graph.sites[site].attribute(malformed_reply(error))
    }
}

/// The result of a reducing op, from its partial results.
fn merge(op: &PendingOp, partials: &[Partial]) -> Result<Datum> {
    if let NodeOp::Coordinator(CoordinatorOp::Carry(scan)) = op.op {
        let totals = partials.iter().map(Partial::cells).collect::<Result<Vec<_>>>()?;
        return kernel::carry(scan, op.node.shape, totals).map(Datum::Matrix);
    }
    total::of(&op.tasks[0].op, op.node.shape, partials)
}

fn input_cells(graph: &Graph, input: &Node, range: usize) -> Matrix {
    graph.cells(input, range).expect("the plan brings each input to where it is read")
}
