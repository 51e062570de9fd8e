//! One job's values, and the running of its requests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fedra_common::disclosure::Release;
use fedra_common::op::{Axis, Form, Generator, Op};
use fedra_common::udf::{Evaluation, Open, Reply, Request, Step, Store, ValueId};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};

use crate::access::Access;
use crate::audit::Caller;
use crate::custodian::Custodian;
use crate::guard::{Admitted, Standing};
use crate::held::{Answer, Held, Provenance, with_remedy};
use crate::output::Output;
use crate::texts::Glossaries;

pub struct Session {
    custodian: Arc<Custodian>,
    access: Access,
    values: HashMap<ValueId, Held>,
    glossaries: Glossaries,
    output: Output,
    /// Counts the job against the site's limit.
    _seat: Arc<()>,
}

/// A request that has passed its checks.
pub struct Work {
    started: Instant,
    evaluation: Evaluation,
    /// In the order of the request.
    steps: Vec<ValueId>,
    known: HashMap<ValueId, (Standing, Provenance)>,
    keep: Vec<ValueId>,
    fetch: Vec<ValueId>,
    /// The steps that give distinct values.
    distinct: Vec<ValueId>,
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
    pub fn new(custodian: Arc<Custodian>, caller: Caller, seat: Arc<()>) -> Self {
        let access = Access::new(caller, custodian.config());
        Self {
            custodian,
            access,
            values: HashMap::new(),
            glossaries: Glossaries::default(),
            output: Output::default(),
            _seat: seat,
        }
    }

    /// Frees, opens and stores what the request names, and checks its graph. Only opening can take long.
    pub fn prepare(&mut self, request: Request) -> Result<Work> {
        let started = Instant::now();
        self.access.renew(self.custodian.config())?;
        request.free.iter().for_each(|id| drop(self.values.remove(id)));
        self.check_limits(&request)?;
        if !(request.steps.is_empty()
            && request.fetch.is_empty()
            && request.stores.is_empty()
            && request.tell.is_none())
        {
            self.custodian.check_approval(&self.access.caller)?;
        }
        let Request { free: _, opens, operands, mut steps, keep, fetch, withhold, tell, stores } = request;

        let mut answer = Answer::default();
        opens.into_iter().for_each(|open| self.open(open, &mut answer));
        for (id, matrix) in operands {
            let (standing, provenance) = (Standing::of_operand(&matrix), Provenance::default());
            self.values.insert(id, Held { matrix: matrix.into(), standing, provenance, _file: None });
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
        let distinct = steps.iter().filter(|step| step.op == Op::Distinct).map(|step| step.id).collect();
        let steps = steps.iter().map(|step| step.id).collect();
        Ok(Work { started, evaluation, steps, known, keep, fetch, distinct, tell: tell.transpose()?, stores, answer })
    }

    fn open(&mut self, Open { id, source, texts, wish }: Open, answer: &mut Answer) {
        let grant = self.access.open(&source, texts.is_some(), wish, &self.custodian.catalog);
        let Some(grant) = answer.report(id, grant) else { return };
        let mut layers = vec![(id, grant.file.cells.clone())];
        if let Some(([codes, checks], texts)) = texts.zip(grant.file.texts.as_ref()) {
            layers.extend([(codes, texts.codes.clone().into()), (checks, texts.checks.clone().into())]);
            self.glossaries.add(texts, grant.policy);
        }
        answer.describe(&layers, &grant);
        answer.mark(id, grant.file.mark, grant.policy);
        for (id, matrix) in layers {
            let standing = Standing::of_rows(matrix.shape(), grant.policy);
            let provenance = Provenance::of_data_set(&grant.data_set);
            self.values.insert(id, Held { matrix, standing, provenance, _file: Some(grant.file.clone()) });
        }
    }

    fn check_limits(&self, request: &Request) -> Result<()> {
        let (limits, Request { opens, operands, steps, keep, fetch, stores, .. }) =
            (self.access.config.limits, request);
        let parts = stores.iter().map(|store| store.ids.len()).sum();
        let within = |step: &Step| if let Op::Train(training) = &step.op { training.steps().count() } else { 0 };
        let steps = steps.len() + steps.iter().map(within).sum::<usize>();
        let message = if steps.max(fetch.len()).max(opens.len()).max(parts) > limits.steps {
            format!("a request may have {} steps (`limits.steps`)", limits.steps)
        } else if self.values.len() + 3 * opens.len() + operands.len() + keep.len() > limits.values {
            format!("a job may keep {} values (`limits.values`)", limits.values)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::TooLarge, message)
            .with_help("work on whole matrices rather than piece by piece, or ask its steward to raise the limit"))
    }

    /// Adds a step to the evaluation, under the rules of the data that it reads.
    fn admit(
        &mut self,
        step: &mut Step,
        withholds: bool,
        earlier: &HashMap<ValueId, (Standing, Provenance)>,
        evaluation: &mut Evaluation,
        answer: &mut Answer,
    ) -> Result<(Standing, Provenance)> {
        let stored = |id| self.values.get(&id).map(|held| held.matrix.clone());
        if let Op::Generate { generator: Generator::Random { seed, .. }, .. } = &mut step.op {
            let policy = self.access.draw();
            let mut source = 0;
            if policy.release == Release::Aggregates {
                *seed = self.custodian.catalog.secret_seed(*seed)?;
                // Mixed twice, it stands for the secret and does not give the seed away.
                source = self.custodian.catalog.secret_seed(*seed)?;
            }
            answer.mark(step.id, source, policy);
            let standing = Standing::of_random(evaluation.add(step, stored)?, policy);
            return Ok((standing, Provenance::after(&step.op, std::iter::empty())));
        }
        if let Op::Train(training) = &mut step.op {
            let standing = |id| earlier.get(id).map(|(it, _)| it).or(self.values.get(id).map(|held| &held.standing));
            let draws = |op: &Op| matches!(op, Op::Generate { generator: Generator::Random { .. }, .. });
            if training.steps().any(|it| draws(&it.op))
                && step.inputs.iter().filter_map(standing).any(Standing::is_protected)
            {
                Arc::make_mut(training).seed = self.custodian.catalog.secret_seed(training.seed)?;
            }
        }
        let shape = evaluation.add(step, stored)?;
        let known = |id| match earlier.get(id) {
            Some((standing, provenance)) => (standing, provenance),
            None => (&self.values[id].standing, &self.values[id].provenance),
        };
        let inputs: Vec<&Standing> = step.inputs.iter().map(|id| known(id).0).collect();
        let (Admitted { standing, watchers }, refusal) = Standing::after(&step.op, &inputs, shape, withholds);
        evaluation.watch(step.id, watchers);
        refusal.into_iter().for_each(|refusal| evaluation.forbid(step.id, refusal));
        Ok((standing, Provenance::after(&step.op, step.inputs.iter().map(|id| known(id).1))))
    }

    /// The reply to a request, or to one that did not pass its checks. Either is in the audit log by then.
    pub fn reply(&mut self, work: Result<Work>, cancelled: &AtomicBool) -> Result<Reply> {
        let (mut answer, outcome) = match work {
            // The rules may have changed while it ran.
            Ok(work) => (self.run(work, cancelled), self.access.renew(self.custodian.config())),
            Err(error) if error.kind == ErrorKind::Invalid => {
                (Answer::default(), Err(error.within("malformed request")))
            }
            Err(error) => (Answer::default(), Err(with_remedy(error))),
        };
        outcome.as_ref().err().into_iter().for_each(|error| answer.retract(error));
        let reply = answer.finish(&self.custodian, &self.access.caller)?;
        outcome.map(|()| reply)
    }

    fn run(&mut self, work: Work, cancelled: &AtomicBool) -> Answer {
        let Work { started, mut evaluation, steps, mut known, keep, fetch, distinct, tell, stores, mut answer } = work;
        evaluation.run(cancelled);
        let mut results = HashMap::new();
        for &id in &steps {
            let matrix = evaluation.outcome(id).and_then(|outcome| answer.report(id, outcome.clone()));
            if let Some((matrix, (standing, provenance))) = matrix.zip(known.remove(&id)) {
                results.insert(id, Held { matrix, standing, provenance, _file: None });
            }
        }
        for id in fetch {
            results.get(&id).or(self.values.get(&id)).into_iter().for_each(|value| answer.release(id, value));
        }
        distinct.into_iter().for_each(|id| answer.unlock(id, &mut self.glossaries));
        if let Some((id, codes)) = tell {
            answer.tell(id, &codes, &self.glossaries, self.access.data_sets().cloned().collect());
        }
        self.values.extend(keep.iter().filter_map(|id| results.remove_entry(id)));
        for store in stores {
            let stored = self.store(&store, &mut answer);
            answer.report(store.ids[0], stored);
        }
        self.custodian.metrics.request_seconds.observe(started.elapsed().as_secs_f64());
        answer.timed(steps.iter().map(|&id| evaluation.time(id)).collect(), started.elapsed());
        answer
    }

    fn store(&mut self, store: &Store, answer: &mut Answer) -> Result<()> {
        let Some(parts) = store.ids.iter().map(|id| self.values.get(id)).collect::<Option<Vec<_>>>() else {
            bail!("a value to store is not there");
        };
        let data_sets = Provenance::after(&Op::Bind(Axis::Rows), parts.iter().map(|part| &part.provenance)).data_sets;
        let cells = parts.iter().map(|part| part.matrix.whole()).collect::<Result<Vec<_>>>()?;
        answer.stored(&self.output.store(store, &Vec::from_iter(&cells), &data_sets, &self.access)?, &data_sets);
        Ok(())
    }
}
