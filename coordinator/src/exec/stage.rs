//! Runs one wave of a plan: builds a UDF for each site, and merges what comes back in range order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use fedra_common::data::Datum;
use fedra_common::exec::{Output, Partial, partial};
use fedra_common::op::{CoordinatorOp, Op};
use fedra_common::protocol::udf::{Evaluation, Reply, Request, Step, ValueId};
use fedra_common::{Error, Matrix, Result, Shape, kernel};
use fedra_planner::graph::{self, Graph, Kind, Node, NodeOp, Task};
use fedra_planner::plan::{Planned, slowest};
use fedra_planner::{HERE, SiteId};

use super::dispatcher::Dispatcher;
use super::stats::RoundKind;
use crate::cancel::Cancel;
use crate::refusals;
use crate::sites::malformed_reply;

/// A wave that holds its nodes. Nothing else of the batch does, so a node that only its own wave reads is known to
/// be dead after it, and is never stored.
pub struct Stage {
    pub at_sites: bool,
    ranged: bool,
    /// Each with its estimated seconds of computing.
    nodes: Vec<(Rc<Node>, f64)>,
    fetches: Vec<Rc<Node>>,
}

pub fn prepare(planned: &Planned, batch: Vec<Rc<Node>>) -> Vec<Stage> {
    let estimate = |node: usize, at_sites: bool| {
        let item = &planned.problem.items[node];
        if at_sites { item.run_at_sites } else { item.run_here }.unwrap_or(0.0)
    };
    let stages = planned.plan.stages.iter().map(|stage| Stage {
        at_sites: stage.at_sites,
        ranged: stage.ranged,
        nodes: stage.nodes.iter().map(|&node| (batch[node].clone(), estimate(node, stage.at_sites))).collect(),
        fetches: stage.fetches.iter().map(|&node| batch[node].clone()).collect(),
    });
    stages.collect()
}

/// What came back from a round, by the ids of values.
#[derive(Default)]
struct Results {
    values: HashMap<ValueId, Output>,
    faults: HashMap<ValueId, Error>,
    seconds: HashMap<ValueId, f64>,
    kept: HashSet<ValueId>,
}

pub struct StageRunner<'r, 'a> {
    pub graph: &'r mut Graph,
    pub dispatcher: &'r mut Dispatcher<'a>,
    pub cancel: &'r Cancel,
}

impl StageRunner<'_, '_> {
    /// An error is one that ends the job. Any other stays with its node, and fails only what uses it.
    pub fn run(&mut self, mut stage: Stage) -> Result<()> {
        if !stage.ranged {
            stage.nodes.into_iter().for_each(|(node, estimate)| self.run_whole(&node, estimate));
            return Ok(());
        }
        stage.nodes.retain(|(node, _)| !node.inherit_failure());
        stage.fetches.retain(|node| node.failure().is_none());

        if stage.at_sites {
            stage.nodes.iter().for_each(|(node, _)| self.dispatcher.audit_notes.note_merge(node));
        }
        stage.fetches.iter().for_each(|node| self.dispatcher.audit_notes.note_fetch(node));
        let (mut requests, sent) = self.requests(&stage);
        let mut results = Results::default();
        if let Some(own) = requests.remove(&HERE) {
            let (asked, reply) = (Asked::of(&own), run_here(own, self.cancel));
            results.take(asked, reply, |error| error);
        }
        let mut asked: BTreeMap<SiteId, Asked> =
            requests.iter().map(|(&site, request)| (site, Asked::of(request))).collect();
        let exchanges = self.dispatcher.round(self.graph, requests, RoundKind::Work)?;
        for (site, node, range) in &sent {
            if exchanges.get(site).is_some_and(|exchange| exchange.reply.is_ok()) {
                self.graph.copied(node, *site, *range);
            }
        }
        for (site, exchange) in exchanges {
            results.take(asked.remove(&site).expect("it was asked"), exchange.reply, |error| {
                self.graph.sites[site].attribute(error)
            });
        }

        for (node, estimate) in &stage.nodes {
            self.settle(node, *estimate, stage.at_sites, &mut results)?;
        }
        stage.fetches.iter().try_for_each(|node| self.receive(node, &mut results))
    }

    fn run_whole(&mut self, node: &Rc<Node>, estimate: f64) {
        if node.inherit_failure() {
            return;
        }
        let started = Instant::now();
        let result = {
            let pending_op = node.pending_op().expect("the node is pending");
            let inputs =
                pending_op.inputs.iter().flat_map(|input| (0..input.range_count()).map(|range| part(input, range)));
            match (pending_op.op.shared(), &pending_op.inputs[..]) {
                // Nothing else will read the target, so it can change in place.
                (Some(&Op::Assign { row, col }), [target, block]) if Rc::strong_count(target) == 1 => {
                    kernel::assign(target.take_part(0).expect("it has been computed"), row, col, &part(block, 0))
                        .map(Datum::Matrix)
                }
                _ => graph::compute(&pending_op.op, &inputs.collect::<Vec<_>>()),
            }
        };
        self.dispatcher.stats.ran(node, estimate, started.elapsed().as_secs_f64());
        match result {
            Ok(value) => {
                node.hold(0, value);
                self.graph.complete(node);
            }
            Err(error) => node.fail(error),
        }
    }

    /// The request for each site and for the coordinator itself, and the ranges that go with them as operands.
    #[expect(clippy::type_complexity, reason = "used in one place")]
    fn requests(&self, stage: &Stage) -> (BTreeMap<SiteId, Request>, Vec<(SiteId, Rc<Node>, usize)>) {
        let mut reads_within: HashMap<u64, usize> = stage.nodes.iter().map(|(node, _)| (node.serial, 0)).collect();
        for (node, _) in &stage.nodes {
            for input in &node.pending_op().expect("the node is pending").inputs {
                reads_within.entry(input.serial).and_modify(|reads| *reads += 1);
            }
        }
        let (mut requests, mut sent) = (BTreeMap::<SiteId, Request>::new(), BTreeMap::new());
        for (node, _) in &stage.nodes {
            let pending_op = node.pending_op().expect("the node is pending");
            // A scattered value lives on with its source, so that it is moved only once.
            let is_live = pending_op.kind == Kind::Scatter || Rc::strong_count(node) > 1 + reads_within[&node.serial];
            for (range, task) in pending_op.tasks.iter().enumerate() {
                let site = if stage.at_sites { task.site } else { HERE };
                let request = requests.entry(site).or_default();
                let inputs = task.inputs.iter().map(|&(input, range)| {
                    let input = &pending_op.inputs[input];
                    let is_there =
                        reads_within.contains_key(&input.serial) || (site != HERE && input.is_at(site, range));
                    if !is_there && sent.insert((site, input.id(range)), (site, input.clone(), range)).is_none() {
                        request.operands.push((input.id(range), part(input, range)));
                    }
                    input.id(range)
                });
                let step = Step { id: node.id(range), op: task.op.clone(), inputs: inputs.collect() };
                match pending_op.kind {
                    Kind::Merge => request.fetch.push(step.id),
                    _ if is_live => request.keep.push(step.id),
                    _ => {}
                }
                request.withhold.extend(pending_op.withholds.then_some(step.id));
                request.steps.push(step);
            }
        }
        for node in &stage.fetches {
            for range in (0..node.range_count()).filter(|&range| node.home(range) != HERE && !node.is_at(HERE, range)) {
                requests.entry(node.home(range)).or_default().fetch.push(node.id(range));
            }
        }
        (requests, sent.into_values().collect())
    }

    /// Ends a node whose tasks have run.
    fn settle(&mut self, node: &Rc<Node>, estimate: f64, at_sites: bool, results: &mut Results) -> Result<()> {
        let pending_op = node.pending_op().expect("the node is pending");
        let ids = || (0..pending_op.tasks.len()).map(|range| node.id(range));
        let site = |task: &Task| if at_sites { task.site } else { HERE };
        let times =
            pending_op.tasks.iter().zip(ids()).filter_map(|(task, id)| Some((site(task), *results.seconds.get(&id)?)));
        self.dispatcher.stats.ran(node, estimate, slowest(times));
        let mut error = refusals::combine(ids().filter_map(|id| results.faults.get(&id).cloned()));
        if pending_op.kind == Kind::Merge && error.is_none() {
            let reduction = &pending_op.tasks[0].op;
            if at_sites && node.holds_records() {
                pending_op
                    .tasks
                    .iter()
                    .for_each(|task| self.dispatcher.stats.fetched(task.site, node.shape.cells(), node.span));
            }
            let partials = pending_op.tasks.iter().zip(ids()).map(|(task, id)| {
                checked_partial(results.values.remove(&id), reduction, node.shape)
                    .map_err(|error| self.malformed_reply(task.site, error))
            });
            let partials = partials.collect::<Result<Vec<_>>>()?;
            let merged = match pending_op.op {
                NodeOp::Coordinator(CoordinatorOp::Carry(scan)) => {
                    let totals = partials.iter().map(Partial::cells).collect::<Result<Vec<_>>>()?;
                    kernel::carry(scan, node.shape, totals).map(Datum::Matrix)
                }
                _ => partial::merge(reduction, node.shape, &partials),
            };
            match merged {
                Ok(merged) => node.hold(0, merged),
                Err(too_large) => error = Some(too_large),
            }
        } else if pending_op.kind != Kind::Merge {
            for (range, task) in pending_op.tasks.iter().enumerate() {
                let id = node.id(range);
                match results.kept.contains(&id) {
                    true if at_sites && task.site != HERE => self.graph.copied(node, task.site, range),
                    _ => {
                        if let Some(Output::Matrix(matrix)) = results.values.remove(&id) {
                            node.hold(range, matrix);
                        }
                    }
                }
            }
        }
        drop(pending_op);
        match error {
            Some(error) => node.fail(error),
            None => self.graph.complete(node),
        }
        Ok(())
    }

    /// Takes in the ranges of a federated value that was fetched.
    fn receive(&mut self, node: &Rc<Node>, results: &mut Results) -> Result<()> {
        let fetched = Vec::from_iter((0..node.range_count()).filter(|&range| !node.is_at(HERE, range)));
        if let Some(error) =
            refusals::combine(fetched.iter().filter_map(|&range| results.faults.remove(&node.id(range))))
        {
            node.fail(error);
        }
        if node.failure().is_some() {
            return Ok(());
        }
        for range in fetched {
            let (site, shape) = (node.home(range), node.shape_of(range));
            let matrix = checked_matrix(results.values.remove(&node.id(range)), shape);
            node.hold(range, matrix.map_err(|error| self.malformed_reply(site, error))?);
            if node.holds_records() {
                self.dispatcher.stats.fetched(site, shape.cells(), node.span);
            }
        }
        Ok(())
    }

    fn malformed_reply(&self, site: SiteId, error: Error) -> Error {
        self.graph.sites[site].attribute(malformed_reply(error))
    }
}

/// What a site has sent for a fetched range, if it is a matrix of the expected shape.
fn checked_matrix(sent: Option<Output>, expected: Shape) -> Result<Matrix> {
    let matrix = sent.map(Output::into_matrix).transpose()?.filter(|matrix| matrix.shape() == expected);
    matrix.ok_or_else(|| Error::invalid(format!("a {expected} value is missing")))
}

/// What a site has sent for a reducing op, if it is a partial result of that op's kind and shape.
fn checked_partial(sent: Option<Output>, op: &Op, result: Shape) -> Result<Partial> {
    let partial =
        sent.ok_or_else(|| Error::invalid(format!("the partial result of `{op}` is missing")))?.into_partial()?;
    partial.check(op, result)?;
    Ok(partial)
}

fn part(node: &Node, range: usize) -> Matrix {
    node.part(range).expect("the plan brings each input to where it is read")
}

/// The ids in a request, for reading its reply.
struct Asked {
    steps: Vec<ValueId>,
    keep: Vec<ValueId>,
    fetch: Vec<ValueId>,
}

impl Asked {
    fn of(request: &Request) -> Self {
        Self {
            steps: request.steps.iter().map(|step| step.id).collect(),
            keep: request.keep.clone(),
            fetch: request.fetch.clone(),
        }
    }
}

impl Results {
    /// Takes from a reply only what was asked of that site, so that none can answer for another.
    fn take(&mut self, asked: Asked, reply: Result<Reply>, attribute: impl Fn(Error) -> Error) {
        let ids: HashSet<ValueId> = asked.steps.iter().chain(&asked.fetch).copied().collect();
        let reply = reply.unwrap_or_else(|error| Reply {
            faults: ids.iter().map(|&id| (id, error.clone())).collect(),
            ..Reply::default()
        });
        self.values.extend(reply.values.into_iter().filter(|(id, _)| ids.contains(id)));
        self.faults.extend(
            reply.faults.into_iter().filter(|(id, _)| ids.contains(id)).map(|(id, error)| (id, attribute(error))),
        );
        self.seconds.extend(asked.steps.into_iter().zip(reply.step_times.iter().map(|time| time.as_secs_f64())));
        self.kept.extend(asked.keep);
    }
}

/// The coordinator's own share, run as a site would run it. What a site would keep comes back with the rest.
fn run_here(request: Request, cancel: &Cancel) -> Result<Reply> {
    let operands: HashMap<ValueId, Matrix> = request.operands.into_iter().collect();
    let mut evaluation = Evaluation::default();
    for step in &request.steps {
        evaluation.add(step, |id| operands.get(&id).cloned())?;
    }
    request.keep.iter().chain(&request.fetch).for_each(|&id| evaluation.want(id));
    evaluation.run(cancel.flag());
    let mut reply = Reply::default();
    for step in &request.steps {
        match evaluation.outcome(step.id).map(|outcome| outcome.clone()?.decompress()) {
            Some(Ok(output)) => reply.values.push((step.id, output)),
            Some(Err(error)) => reply.faults.push((step.id, error)),
            None => {}
        }
        reply.step_times.push(evaluation.time(step.id));
    }
    Ok(reply)
}
