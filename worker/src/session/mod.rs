//! One job's values, and the running of its requests.

mod admit;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fedra_common::data::compressed::CompressionMode;
use fedra_common::exec::{Output, Partial};
use fedra_common::memory::Reservation;
use fedra_common::op::Form;
use fedra_common::policy::Release;
use fedra_common::protocol::udf::{Evaluation, Open, Reply, Request, Source, Step, Store, ValueId};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};

use self::admit::Known;
use crate::access::{Access, Grant};
use crate::approval::Permit;
use crate::audit::Caller;
use crate::data::texts::Glossaries;
use crate::data::{output, pairing};
use crate::release::flags::{Disposition, Monitor};
use crate::release::guard::PrivacyLabel;
use crate::release::held::{Answer, Held, with_remedy};
use crate::release::provenance::{Provenance, Usage};
use crate::state::{JobPermit, WorkerState};

/// A value's place in its session's table, which may be half empty, and the handles of its cells, rows and columns.
const VALUE_BYTES: usize = 2 * size_of::<Held>() + 384;

pub struct Session {
    state: Arc<WorkerState>,
    access: Access,
    values: HashMap<ValueId, Held>,
    /// What the values take from the memory budget beside their cells.
    room: Reservation,
    usage: Usage,
    /// None at a site with no audit log to put flags in.
    monitor: Option<Monitor>,
    permit: Option<Permit>,
    /// Whether the job has taken one of its approval's runs.
    is_counted: bool,
    /// The data sets whose sizes its approval has on record.
    measured: HashSet<String>,
    glossaries: Glossaries,
    output: output::Output,
    /// Counts the job against the site's limit.
    _job_permit: JobPermit,
}

/// A request that has passed its checks.
pub struct Work {
    started: Instant,
    evaluation: Evaluation,
    /// In the order of the request.
    steps: Vec<ValueId>,
    known: HashMap<ValueId, Known>,
    keep: Vec<ValueId>,
    fetch: Vec<ValueId>,
    tell: Option<(ValueId, Held)>,
    stores: Vec<Store>,
    answer: Answer,
}

impl Work {
    /// Roughly how many cells it touches. A file can take any time to write.
    pub fn size(&self) -> usize {
        const WORK_PER_TEXT: usize = 100;
        let texts = self.tell.as_ref().map_or(0, |(_, codes)| codes.matrix.shape().cells());
        if self.stores.is_empty() { self.evaluation.work().saturating_add(texts * WORK_PER_TEXT) } else { usize::MAX }
    }
}

impl Session {
    pub fn new(state: Arc<WorkerState>, caller: Caller, job_permit: JobPermit) -> Self {
        let access = Access::new(caller, state.config());
        Self {
            monitor: state.monitor(&access.caller),
            state,
            access,
            values: HashMap::new(),
            room: Reservation::default(),
            usage: Usage::default(),
            permit: None,
            is_counted: false,
            measured: HashSet::new(),
            glossaries: Glossaries::default(),
            output: output::Output::default(),
            _job_permit: job_permit,
        }
    }

    /// The size of the job's values, without the files, which jobs share.
    pub fn kept_bytes(&self) -> usize {
        self.values.values().filter(|held| held._file.is_none()).map(|held| held.matrix.bytes()).sum()
    }

    pub fn forget_values(&mut self) {
        self.values.clear();
    }

    /// Frees, opens and stores what the request names, and checks its graph. Only opening can take long.
    pub fn prepare(&mut self, request: Request) -> Result<Work> {
        let started = Instant::now();
        self.access.renew(self.state.config())?;
        request.free.iter().for_each(|id| drop(self.values.remove(id)));
        self.check_limits(&request)?;
        self.room = Reservation::default();
        self.room = Reservation::of::<[u8; VALUE_BYTES]>(self.values_after(&request))?;
        let may_compute = self.check_approval(&request)?;
        let Request { free: _, opens, operands, mut steps, keep, fetch, withhold, tell, stores, remarks, paired } =
            request;

        let mut answer = Answer::default();
        if let Some(reason) = &remarks.refusal {
            answer.note_foreseen(reason);
        }
        if let Some(monitor) = self.monitor.as_mut().filter(|_| remarks.unpooled) {
            monitor.unpooled();
        }
        opens.into_iter().for_each(|open| self.open(open, may_compute, &mut answer));
        // A stand-in's rows are not those of the site that it plays.
        if let Some(names) = paired.filter(|_| self.access.config.stand_in(&self.access.caller.site).is_none()) {
            let verdict = pairing::check(&mut self.access, &self.state.catalog, &names)?;
            answer.tell_pairing(names, verdict);
        }
        for (id, matrix) in operands {
            let (label, provenance) = (PrivacyLabel::of_operand(&matrix), Provenance::default());
            self.values.insert(id, Held { matrix: matrix.into(), label, provenance, _file: None });
        }

        let (mut evaluation, mut known) = (Evaluation::default(), HashMap::new());
        let (mut partials, withhold) = (HashSet::new(), HashSet::<ValueId>::from_iter(withhold));
        for step in &mut steps {
            ensure!(!self.values.contains_key(&step.id), "value {} is defined twice", step.id);
            let admitted = self.admit(step, withhold.contains(&step.id), &known, &mut evaluation, &mut answer)?;
            known.insert(step.id, admitted);
            partials.extend((step.op.form() == Form::Reducing).then_some(step.id));
        }
        for id in keep.iter().chain(&fetch) {
            match (known.contains_key(id), self.values.contains_key(id)) {
                (true, _) => evaluation.want(*id),
                (false, true) => {}
                (false, false) => bail!("there is no value {id}"),
            }
        }
        ensure!(!keep.iter().any(|id| partials.contains(id)), "a partial result cannot be kept");
        ensure!(stores.iter().all(|store| !store.ids.is_empty()), "a file must have at least one part");
        let tell = tell.map(|id| match self.values.get(&id) {
            Some(codes) => Ok::<_, Error>((id, codes.clone())),
            None => bail!("there is no value {id}"),
        });
        let steps = steps.iter().map(|step| step.id).collect();
        Ok(Work { started, evaluation, steps, known, keep, fetch, tell: tell.transpose()?, stores, answer })
    }

    /// Holds the job to its approval, as that is now. Returns whether it may compute: one that names no script needs no
    /// approval to look at names and shapes.
    fn check_approval(&mut self, request: &Request) -> Result<bool> {
        let (caller, gate) = (&self.access.caller, &self.state.gate);
        if !self.access.config.needs_approval(&caller.analyst) {
            self.usage.limit_to(None);
            return Ok(true);
        }
        let Request { opens, steps, fetch, stores, tell, paired, .. } = request;
        let computes =
            !(steps.is_empty() && fetch.is_empty() && stores.is_empty() && tell.is_none() && paired.is_none());
        if !computes && (opens.is_empty() || caller.script.is_empty()) {
            return Ok(false);
        }
        self.usage.limit_to(Some(gate.scope(caller, &mut self.permit)?));
        // Not before, so that a job which another site turns away uses up no run.
        if computes && !self.is_counted {
            gate.count_run(caller)?;
            self.is_counted = true;
        }
        Ok(true)
    }

    fn grant(&mut self, source: Source, as_frame: bool, mode: CompressionMode, may_compute: bool) -> Result<Grant> {
        let (config, catalog) = (self.access.config.clone(), &self.state.catalog);
        if let Some(stand_in) = config.stand_in(&self.access.caller.site) {
            return stand_in.grant(self.access.open(
                &stand_in.source(source),
                as_frame,
                CompressionMode::Plain,
                catalog,
                &self.usage,
            )?);
        }
        let (grant, caller) = (self.access.open(&source, as_frame, mode, catalog, &self.usage)?, &self.access.caller);
        let is_bound =
            may_compute && config.needs_approval(&caller.analyst) && grant.policy.release == Release::Aggregates;
        if is_bound && !self.measured.contains(&grant.data_set) {
            let rows = grant.file.cells.shape().rows;
            let size = [rows, grant.file.people.as_ref().map_or(rows, |people| people.count())];
            self.state.gate.check_size(caller, &grant.data_set, size, grant.policy.min_rows)?;
            self.measured.insert(grant.data_set.clone());
        }
        Ok(grant)
    }

    fn open(&mut self, Open { id, source, texts, mode }: Open, may_compute: bool, answer: &mut Answer) {
        let grant = self.grant(source, texts.is_some(), mode, may_compute);
        let Some(grant) = answer.report(id, grant) else { return };
        let (shape, people) = (grant.file.cells.shape(), &grant.file.people);
        let provenance = self.usage.add(&grant.data_set, grant.column_names(), shape, grant.person.as_deref());
        let mut layers = vec![(id, grant.file.cells.clone())];
        if let Some(([codes, checks], texts)) = texts.zip(grant.file.texts.as_ref()) {
            layers.extend([(codes, texts.codes.clone().into()), (checks, texts.checks.clone().into())]);
            self.glossaries.add(texts, people.clone(), grant.policy, provenance.columns());
        }
        answer.describe(&layers, &grant, may_compute && self.usage.allows(provenance.columns()));
        answer.mark(id, grant.file.mark, grant.policy);
        for (id, matrix) in layers {
            let (label, provenance) = (PrivacyLabel::of_rows(shape, grant.policy, people.clone()), provenance.clone());
            if let Some(monitor) = &mut self.monitor {
                monitor.opened(&grant.data_set, &label, &provenance);
            }
            self.values.insert(id, Held { matrix, label, provenance, _file: Some(grant.file.clone()) });
        }
    }

    /// The most values that the job has once a request has run.
    fn values_after(&self, request: &Request) -> usize {
        self.values.len() + 3 * request.opens.len() + request.operands.len() + request.keep.len()
    }

    fn check_limits(&self, request: &Request) -> Result<()> {
        let (limits, Request { opens, steps, fetch, stores, .. }) = (self.access.config.limits, request);
        let parts = stores.iter().map(|store| store.ids.len()).sum();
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

    /// The reply to a request, or to one that did not pass its checks. Either is in the audit log by then.
    pub fn reply(&mut self, work: Result<Work>, cancelled: &AtomicBool) -> Result<Reply> {
        let (mut answer, outcome) = match work {
            Ok(work) => {
                let (answer, examined) = self.run(work, cancelled);
                let outcome = examined.map_err(with_remedy).and_then(|()| self.recheck(&answer));
                (answer, outcome)
            }
            Err(error) if error.kind == ErrorKind::Invalid => {
                (Answer::default(), Err(error.within("malformed request")))
            }
            Err(error) => (Answer::default(), Err(with_remedy(error))),
        };
        if let Err(error) = &outcome {
            answer.retract(error);
        }
        let reply = answer.finish(&self.state.recorder, &self.access.caller, &mut self.usage, self.monitor.as_mut())?;
        outcome.map(|()| reply)
    }

    /// The rules and the approval may have changed while a request ran.
    fn recheck(&mut self, answer: &Answer) -> Result<()> {
        self.access.renew(self.state.config())?;
        if !self.access.config.needs_approval(&self.access.caller.analyst) || !answer.releases_anything() {
            return Ok(());
        }
        self.usage.limit_to(Some(self.state.gate.scope(&self.access.caller, &mut self.permit)?));
        self.usage.check_used()
    }

    /// An error is a failure to look for flags, without which nothing may leave.
    fn run(&mut self, work: Work, cancelled: &AtomicBool) -> (Answer, Result<()>) {
        let Work { started, mut evaluation, steps, mut known, keep, fetch, tell, stores, mut answer } = work;
        evaluation.run(cancelled);
        for &id in &steps {
            if let Some(Err(error)) = evaluation.outcome(id) {
                answer.fail(id, error.clone());
                known.remove(&id);
            }
        }
        for id in fetch {
            let (usage, monitor) = (&mut self.usage, self.monitor.as_mut());
            if let Some(Known { label, provenance, .. }) = known.get(&id) {
                if let Some(Ok(output)) = evaluation.outcome(id) {
                    answer.release(id, output, label, provenance, usage, monitor);
                }
            } else if let Some(Held { matrix, label, provenance, .. }) = self.values.get(&id) {
                answer.release(id, &Output::Matrix(matrix.clone()), label, provenance, usage, monitor);
            }
        }
        let examined = self.examine(&steps, &known, &answer);
        if let Some((id, codes)) = tell {
            answer.tell(id, &codes, &self.glossaries, &mut self.usage, self.access.data_sets().cloned().collect());
        }
        for id in keep {
            if let Some(Known { label, provenance, .. }) = known.remove(&id)
                && let Some(Ok(Output::Matrix(matrix))) = evaluation.outcome(id)
            {
                self.values.insert(id, Held { matrix: matrix.clone(), label, provenance, _file: None });
            }
        }
        for store in stores {
            let stored = self.store(&store, &mut answer);
            answer.report(store.ids[0], stored);
        }
        self.state.metrics.request_seconds.observe(started.elapsed().as_secs_f64());
        answer.timed(steps.iter().map(|&id| evaluation.time(id)).collect(), started.elapsed());
        (answer, examined)
    }

    /// Goes over the steps that have not failed: unlocks the texts among the distinct values that were released, and
    /// raises flags.
    fn examine(&mut self, steps: &[ValueId], known: &HashMap<ValueId, Known>, answer: &Answer) -> Result<()> {
        let released: HashMap<_, _> = answer.released().collect();
        let steps = || steps.iter().filter_map(|id| Some((known.get(id)?, released.get(id))));
        for (step, released) in steps() {
            if let Some(Output::Partial(Partial::Distinct(codes))) = released {
                self.glossaries.unlock(codes, step.provenance.columns())?;
            }
        }
        let Some(monitor) = &mut self.monitor else { return Ok(()) };
        for (step, released) in steps() {
            let Some(probe) = &step.probe else { continue };
            let disposition = match (step.form, released) {
                (Form::Reducing, Some(Output::Partial(partial))) => Disposition::Released(partial),
                (Form::Reducing, _) => Disposition::Refused,
                (Form::RowWise | Form::Whole, _) => Disposition::Kept,
            };
            monitor.examine(probe, &step.provenance, disposition, &self.usage)?;
        }
        Ok(())
    }

    fn store(&mut self, store: &Store, answer: &mut Answer) -> Result<()> {
        let Some(parts) = store.ids.iter().map(|id| self.values.get(id)).collect::<Option<Vec<_>>>() else {
            bail!("a value to store is not there");
        };
        parts.iter().try_for_each(|part| self.usage.use_at_site(part.provenance.columns()))?;
        let data_sets = Provenance::data_sets_of(parts.iter().map(|part| &part.provenance));
        let cells = parts.iter().map(|part| part.matrix.whole()).collect::<Result<Vec<_>>>()?;
        answer.stored(&self.output.store(store, &Vec::from_iter(&cells), &data_sets, &self.access)?, &data_sets);
        Ok(())
    }
}
