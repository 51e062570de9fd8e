//! Turns a stage into a request for each site. The coordinator's own ranges get one too, which runs here.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};

use fedra_common::op::Op;
use fedra_common::policy::suppress::Withholding;
use fedra_common::protocol::evaluation::Evaluation;
use fedra_common::protocol::udf::{Reply, Request, Step, ValueId};
use fedra_common::{Matrix, Result};
use fedra_planner::graph::{Graph, Handle};
use fedra_planner::{HERE, Pattern, SiteId};

use super::masked::is_secure_sum;
use super::{PinnedStage, input_cells};
use crate::cancel::Cancel;

#[derive(Default)]
pub struct Requests {
    pub by_site: BTreeMap<SiteId, Request>,
    /// The node and range behind each operand that goes to a site.
    pub operands: BTreeMap<(SiteId, ValueId), (Handle, usize)>,
}

impl Requests {
    pub fn of(graph: &Graph, stage: &PinnedStage) -> Self {
        let in_stage: HashSet<u64> = stage.steps.iter().map(|(node, _)| node.serial).collect();
        let (mut by_site, mut operands) = (BTreeMap::<SiteId, Request>::new(), BTreeMap::new());
        for (node, step) in &stage.steps {
            for (range, task) in step.op.tasks.iter().enumerate() {
                let (site, id) = (stage.kind.site_of(task), node.value_id(range));
                let request = by_site.entry(site).or_default();
                let mut inputs = Vec::with_capacity(task.inputs.len());
                for &(input, range) in &task.inputs {
                    let input = &step.op.inputs[input];
                    let is_there =
                        in_stage.contains(&input.serial) || (site != HERE && graph.is_at(input, site, range));
                    if !is_there && let Entry::Vacant(unsent) = operands.entry((site, input.value_id(range))) {
                        unsent.insert((graph.handle(input), range));
                        request.operands.push((input.value_id(range), input_cells(graph, input, range)));
                    }
                    inputs.push(input.value_id(range));
                }
                request.steps.push(Step { id, op: task.op.clone(), inputs });
                if graph.is_member(site) && is_secure_sum(graph, &step.op, stage.kind) {
                    request.keep.push(id);
                    // A member first names the categories that it may name by itself.
                    request.fetch.extend((task.op == Op::Distinct).then_some(id));
                } else if step.op.pattern == Pattern::Reduce {
                    request.fetch.push(id);
                } else if step.is_kept {
                    request.keep.push(id);
                }
                match step.op.withholding {
                    Some(Withholding::WithPartners) => request.withhold.push(id),
                    Some(Withholding::Alone) => request.withhold_alone.push(id),
                    None => {}
                }
            }
        }
        for node in &stage.fetches {
            for range in 0..node.range_count() {
                if node.site_of(range) != HERE && !graph.is_at(node, HERE, range) {
                    by_site.entry(node.site_of(range)).or_default().fetch.push(node.value_id(range));
                }
            }
        }
        Self { by_site, operands }
    }
}

/// Runs the coordinator's own request as a site would. What a site would keep comes back with the rest.
pub fn run_here(request: Request, cancel: &Cancel) -> Result<Reply> {
    let operands: HashMap<ValueId, Matrix> = request.operands.into_iter().collect();
    let mut evaluation = Evaluation::default();
    for step in &request.steps {
        evaluation.add(step, |id| operands.get(&id).cloned())?;
    }
    for &id in request.keep.iter().chain(&request.fetch) {
        evaluation.want(id);
    }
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
