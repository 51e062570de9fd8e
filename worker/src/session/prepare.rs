//! Checks a request, and does all that comes before its steps run.

use std::collections::HashMap;
use std::time::Instant;

use fedra_common::data::streamed::Spill;
use fedra_common::exec::pipeline::{Home, Pipeline};
use fedra_common::memory::Reservation;
use fedra_common::op::Form;
use fedra_common::policy::suppress::Withholding;
use fedra_common::protocol::evaluation::Evaluation;
use fedra_common::protocol::sums::Sum;
use fedra_common::protocol::udf::{Request, Step, Store, ValueId};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};

use super::admit::AdmittedStep;
use super::{Session, SessionValue};
use crate::cohort::Recipe;
use crate::data::pairing;
use crate::release::guard::PrivacyLabel;
use crate::release::provenance::Provenance;
use crate::release::reply::ReplyBuilder;

/// What a value takes beside its cells: its place in the session's table, which may be half empty, and the handles of
/// its cells, rows and columns.
const VALUE_BYTES: usize = 2 * size_of::<SessionValue>() + 384;

/// A request that has passed its checks.
pub struct PreparedRequest {
    pub(super) started: Instant,
    pub(super) evaluation: Evaluation,
    /// The ids of the steps, in the order of the request.
    pub(super) steps: Vec<ValueId>,
    pub(super) admitted: HashMap<ValueId, AdmittedStep>,
    pub(super) keep: Vec<ValueId>,
    pub(super) fetch: Vec<ValueId>,
    /// The codes whose texts are asked for.
    pub(super) decode_strings: Option<(ValueId, SessionValue)>,
    pub(super) stores: Vec<Store>,
    pub(super) sums: Vec<Sum>,
    pub(super) reply: ReplyBuilder,
    /// Whether it reads or writes files beside those of its steps.
    uses_files: bool,
}

impl PreparedRequest {
    /// Roughly how many cells the request touches. One that uses a file can take any time, so it gives `usize::MAX`.
    pub fn size(&self) -> usize {
        if self.uses_files { usize::MAX } else { self.evaluation.work() }
    }
}

impl Session {
    /// Frees and opens what a request names, takes in its operands, and checks its graph.
    /// Only opening can take long.
    pub fn prepare(&mut self, request: Request) -> Result<PreparedRequest> {
        let started = Instant::now();
        self.access.update_config(self.state.config())?;
        for id in &request.free {
            self.values.remove(id);
            if let Some(membership) = &mut self.membership {
                membership.partials.remove(id);
            }
        }
        self.check_limits(&request)?;
        // The old reservation is released first, so that the old and the new need not fit the budget together.
        self.reservation = Reservation::default();
        self.reservation = Reservation::of::<[u8; VALUE_BYTES]>(self.values_after(&request))?;
        let may_compute = self.check_approval(&request)?;
        let Request {
            free: _,
            opens,
            operands,
            mut steps,
            keep,
            fetch,
            withhold,
            withhold_alone,
            decode_strings,
            stores,
            audit_note,
            paired,
            describe,
            masking,
        } = request;

        let mut reply = ReplyBuilder::default();
        if let Some(reason) = &audit_note.refusal {
            reply.log_predicted_refusal(reason);
        }
        if let Some(monitor) = self.monitor.as_mut().filter(|_| audit_note.unpooled) {
            monitor.unpooled();
        }
        let sums = self.agree_keys(masking, &mut reply)?;
        for open in opens {
            self.open(open, may_compute, &mut reply);
        }
        if let Some(name) = describe {
            let described = self.describe(&name);
            reply.add_description(name, described);
        }
        // A stand-in's rows are not those of the site that it plays.
        if let Some(names) = paired.filter(|_| self.access.config.stand_in(&self.access.caller.site).is_none()) {
            let verdict = pairing::check(&mut self.access, &self.state.catalog, &names)?;
            reply.release_pairing(names, verdict);
        }
        for (id, matrix) in operands {
            let (label, provenance) = (PrivacyLabel::of_operand(&matrix), Provenance::default());
            let (home, recipe) =
                (Home::Anywhere, self.membership.is_some().then(|| Recipe::of_operand(&matrix).into()));
            self.values.insert(id, SessionValue { matrix: matrix.into(), label, provenance, home, recipe, file: None });
        }

        let spill = Spill { storage: self.state.catalog.spool.clone(), cancelled: self.cancelled().clone() };
        let pipeline = Pipeline::at_site(spill, self.cluster.clone());
        let (mut evaluation, mut admitted) = (Evaluation::new(pipeline), HashMap::<ValueId, AdmittedStep>::new());
        let ways = [(withhold_alone, Withholding::Alone), (withhold, Withholding::WithPartners)];
        let ways = ways.into_iter().flat_map(|(ids, way)| ids.into_iter().map(move |id| (id, way)));
        let withholding = HashMap::<ValueId, Withholding>::from_iter(ways);
        for step in &mut steps {
            ensure!(!self.values.contains_key(&step.id), "value {} is defined twice", step.id);
            let next = self.admit(step, withholding.get(&step.id).copied(), &admitted, &mut evaluation, &mut reply)?;
            admitted.insert(step.id, next);
        }
        for id in keep.iter().chain(&fetch) {
            if admitted.contains_key(id) {
                evaluation.want(*id);
            } else {
                ensure!(self.values.contains_key(id), "there is no value {id}");
            }
        }
        let is_partial = |id| admitted.get(id).is_some_and(|step| step.op.form() == Form::Reducing);
        ensure!(self.membership.is_some() || !keep.iter().any(is_partial), "a partial result cannot be kept");
        ensure!(stores.iter().all(|store| !store.ids.is_empty()), "a file must have at least one part");
        let decode_strings = decode_strings.map(|id| match self.values.get(&id) {
            Some(codes) => Ok::<_, Error>((id, codes.clone())),
            None => bail!("there is no value {id}"),
        });
        let steps = steps.iter().map(|step| step.id).collect();
        let is_streamed = |id| self.values.get(id).is_some_and(|value| value.matrix.spill().is_some());
        let uses_files = !stores.is_empty() || decode_strings.is_some() || fetch.iter().any(is_streamed);
        Ok(PreparedRequest {
            uses_files,
            started,
            evaluation,
            steps,
            admitted,
            keep,
            fetch,
            decode_strings: decode_strings.transpose()?,
            stores,
            sums,
            reply,
        })
    }

    /// The most values that the job has once a request has run.
    fn values_after(&self, request: &Request) -> usize {
        let partials = self.membership.as_ref().map_or(0, |membership| membership.partials.len());
        self.values.len() + partials + 3 * request.opens.len() + request.operands.len() + request.keep.len()
    }

    fn check_limits(&self, request: &Request) -> Result<()> {
        let (limits, Request { opens, steps, fetch, stores, masking, .. }) = (self.access.config.limits, request);
        let parts = stores.iter().map(|store| &store.ids).chain(masking.sums.iter().map(|sum| &sum.ids));
        let parts = parts.map(Vec::len).sum();
        let steps: usize = steps.iter().map(Step::weight).sum();
        let message = if steps.max(fetch.len()).max(opens.len()).max(parts) > limits.steps {
            format!("a request may have {} steps (`limits.steps`)", limits.steps)
        } else if self.values_after(request) > limits.values {
            format!("a job may keep {} values (`limits.values`)", limits.values)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::TooLarge, message)
            .with_help("work on whole matrices rather than piece by piece, or ask its steward to raise the limit"))
    }
}
