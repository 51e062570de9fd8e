//! Runs a stage's [secure sums](super::sums) to their ends. They share their rounds, and the first is the stage's own.

use std::collections::BTreeMap;

use fedra_common::protocol::udf::ValueId;
use fedra_common::{Error, ErrorKind, Result};
use fedra_planner::graph::{Graph, Handle};
use fedra_planner::plan::{StageKind, Step};
use fedra_planner::{Pattern, PendingOp};

use super::replies::Replies;
use super::requests::Requests;
use super::sums::SecureSum;
use super::{PinnedStage, StageRunner};
use crate::exec::stats::RoundKind;
use crate::refusals;

/// The most times that one stage's sums start again because a member has restarted.
const MAX_RESTARTS: usize = 8;

/// A node whose sum is not finished, with the id of the shares that were last asked for.
pub struct OpenSum {
    node: Handle,
    sum: SecureSum,
    asked: Option<ValueId>,
}

/// Whether the members of a cohort give their part of an op's result as shares.
pub fn is_secure_sum(graph: &Graph, op: &PendingOp, kind: StageKind) -> bool {
    let is_masked = op.node.pooled_min_rows > 0 && op.tasks.iter().any(|task| graph.is_member(task.site));
    kind == StageKind::Round && op.pattern == Pattern::Reduce && is_masked
}

impl StageRunner<'_, '_> {
    /// The stage's secure sums by the serial numbers of their nodes. A step that can be none fails, and leaves the stage.
    pub(super) fn start_sums(&mut self, stage: &mut PinnedStage) -> Result<BTreeMap<u64, OpenSum>> {
        let mut sums = BTreeMap::new();
        for (node, step) in &stage.steps {
            if !is_secure_sum(self.graph, &step.op, stage.kind) {
                continue;
            }
            let members = self.dispatcher.sessions.cohort.members(&self.graph.sites)?;
            match SecureSum::new(self.graph, &step.op, &members, &self.dispatcher.sum_history) {
                Ok(sum) => _ = sums.insert(node.serial, OpenSum { node: node.clone(), sum, asked: None }),
                Err(error) => self.graph.fail(node, error),
            }
        }
        stage.steps.retain(|(node, _)| self.graph.failure(node).is_none());
        Ok(sums)
    }

    /// Adds the first total of each sum to the stage's requests, unless it must wait for the members' categories.
    pub(super) fn ask_first(&mut self, sums: &mut BTreeMap<u64, OpenSum>, requests: &mut Requests) -> Result<()> {
        if !sums.is_empty() {
            self.agree_keys()?;
        }
        for open in sums.values_mut().filter(|open| !open.sum.needs_offers()) {
            open.asked = Some(open.sum.ask(self.graph, &mut requests.by_site));
        }
        Ok(())
    }

    /// Takes from the stage's replies what came unmasked for a sum whose steps have all run.
    pub(super) fn take_unmasked(
        &mut self,
        open: &mut OpenSum,
        step: &Step,
        replies: &mut Replies,
    ) -> Result<Result<()>> {
        let (op, mut offers) = (&*step.op, Vec::new());
        for (range, task) in op.tasks.iter().enumerate() {
            let is_member = open.sum.ids.contains_key(&task.site);
            if !is_member || open.sum.needs_offers() {
                let partial = replies.take_partial(op.node.value_id(range), &op.tasks[0].op, op.node.shape);
                let partials = if is_member { &mut offers } else { &mut open.sum.plain };
                partials.push(partial.map_err(|error| self.malformed_reply(task.site, error))?);
            }
        }
        Ok(if open.sum.needs_offers() {
            open.sum.count_categories(&offers, &self.dispatcher.sum_history)
        } else {
            Ok(())
        })
    }

    /// Opens the shares in `replies`, and makes more rounds until each sum's node has ended.
    pub(super) fn finish_sums(&mut self, mut sums: Vec<OpenSum>, mut replies: Replies) -> Result<()> {
        let mut restarts = 0;
        loop {
            // After a restart the shares are under keys that not all members have, so the totals are asked for again.
            let are_void = !self.dispatcher.sessions.cohort.lacking_keys().is_empty();
            restarts += usize::from(are_void);
            sums.retain_mut(|open| {
                if self.graph.is_pending(&open.node) && (!are_void || restarts > MAX_RESTARTS) {
                    self.advance(open, &mut replies);
                }
                let is_open = self.graph.is_pending(&open.node);
                for (&site, ids) in open.sum.ids.iter().filter(|_| !is_open) {
                    ids.iter().for_each(|&id| self.graph.free_at_site(site, id));
                }
                is_open
            });
            if sums.is_empty() {
                return Ok(());
            }
            if restarts > MAX_RESTARTS {
                return Err(Error::new(ErrorKind::Unavailable, "the cohort's sites keep losing their keys"));
            }
            self.agree_keys()?;
            let mut requests = Requests::default();
            for open in &mut sums {
                open.asked = Some(open.sum.ask(self.graph, &mut requests.by_site));
            }
            replies = self.exchange(requests)?;
        }
    }

    /// Opens the shares that were asked for, and ends the sum's node if that gives its result or an error.
    fn advance(&mut self, open: &mut OpenSum, replies: &mut Replies) {
        let Some(id) = open.asked else { return };
        let (mut shares, mut faults) = (Vec::new(), Vec::new());
        for &site in open.sum.ids.keys() {
            match replies.take_share(site, id) {
                Some(Ok(share)) => shares.push(share),
                Some(Err(fault)) => faults.push(fault),
                None => faults.push(self.malformed_reply(site, Error::invalid("a share is missing"))),
            }
        }
        let result = refusals::combine(faults).map_or(Ok(()), Err);
        let result = result.and_then(|()| open.sum.advance(&shares, &mut self.dispatcher.sum_history));
        if let Some(result) = result.transpose() {
            self.end(&open.node, result);
        }
    }

    /// Makes a round for the members' keys, unless an earlier one has brought them.
    fn agree_keys(&mut self) -> Result<()> {
        let lacking = self.dispatcher.sessions.cohort.lacking_keys();
        if !lacking.is_empty() {
            let requests = lacking.iter().map(|&site| (site, Default::default())).collect();
            self.dispatcher.control_round(self.graph, requests, RoundKind::Opening)?;
        }
        Ok(())
    }
}
