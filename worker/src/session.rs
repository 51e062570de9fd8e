//! One job's values, and the running of its requests.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fedra_common::disclosure::{Policy, Release};
use fedra_common::op::{Form, Generator, Op};
use fedra_common::udf::{Evaluation, Open, Reply, Request, Step, ValueId};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};

use crate::catalog::Catalog;
use crate::guard::{Admitted, Standing};
use crate::held::{Answer, Held};
use crate::texts::Glossaries;

/// The most steps in one request.
pub const MAX_STEPS: usize = 1 << 16;

/// The most values that one job keeps at a site.
const MAX_VALUES: usize = 1 << 18;

pub struct Session {
    release: Release,
    values: HashMap<ValueId, Held>,
    glossaries: Glossaries,
}

/// A request that has passed its checks.
pub struct Work {
    started: Instant,
    evaluation: Evaluation,
    /// In the order of the request.
    steps: Vec<ValueId>,
    standings: HashMap<ValueId, Standing>,
    keep: Vec<ValueId>,
    fetch: Vec<ValueId>,
    /// The steps that give distinct values.
    distinct: Vec<ValueId>,
    tell: Option<(ValueId, Held)>,
    answer: Answer,
}

impl Work {
    /// Roughly how many cells it touches.
    pub fn size(&self) -> usize {
        const WORK_PER_TEXT: usize = 100;
        let texts = self.tell.as_ref().map_or(0, |(_, codes)| codes.matrix.stored().len());
        self.evaluation.work().saturating_add(texts * WORK_PER_TEXT)
    }
}

impl Session {
    pub fn new(release: Release) -> Self {
        Self { release, values: HashMap::new(), glossaries: Glossaries::default() }
    }

    /// Frees, opens and stores what the request names, and checks its graph. Only opening can take long.
    pub fn prepare(&mut self, request: Request, catalog: &Catalog) -> Result<Work> {
        let started = Instant::now();
        let Request { free, opens, operands, mut steps, keep, fetch, withhold, tell } = request;
        free.iter().for_each(|id| drop(self.values.remove(id)));
        let stored = self.values.len() + 3 * opens.len() + operands.len() + keep.len();
        if steps.len().max(fetch.len()) > MAX_STEPS || stored > MAX_VALUES {
            let message = format!("a request may have {MAX_STEPS} steps, and a job may keep {MAX_VALUES} values");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }

        let mut answer = Answer::default();
        for Open { id, source, texts } in opens {
            let Some(file) = answer.report(id, catalog.load(&source, texts.is_some())) else { continue };
            let policy = Policy::default_for(self.release);
            let mut layers = vec![(id, &file.cells)];
            if let Some(([codes, checks], texts)) = texts.zip(file.texts.as_ref()) {
                layers.extend([(codes, &texts.codes), (checks, &texts.checks)]);
                self.glossaries.add(texts, policy);
            }
            for (id, cells) in layers {
                answer.describe(id, cells, &file, policy);
                let (matrix, standing) = (cells.clone(), Standing::of_rows(cells.shape(), policy));
                self.values.insert(id, Held { matrix, standing, _file: Some(file.clone()) });
            }
        }
        for (id, matrix) in operands {
            self.values.insert(id, Held { standing: Standing::of_operand(&matrix), matrix, _file: None });
        }

        let (mut evaluation, mut standings) = (Evaluation::default(), HashMap::new());
        let (mut partials, withhold) = (HashSet::new(), HashSet::<ValueId>::from_iter(withhold));
        for step in &mut steps {
            ensure!(!self.values.contains_key(&step.id), "value {} is defined twice", step.id);
            let standing = self.admit(step, withhold.contains(&step.id), &standings, &mut evaluation, catalog)?;
            standings.insert(step.id, standing);
            partials.extend((step.op.form() == Form::Reducing).then_some(step.id));
        }
        for id in keep.iter().chain(&fetch) {
            match (standings.contains_key(id), self.values.contains_key(id)) {
                (true, _) => evaluation.want(*id),
                (false, true) => {}
                (false, false) => bail!("there is no value {id}"),
            }
        }
        ensure!(!keep.iter().any(|id| partials.contains(id)), "a partial result cannot be kept");
        let tell = tell.map(|id| match self.values.get(&id) {
            Some(codes) => Ok::<_, Error>((id, codes.clone())),
            None => bail!("there is no value {id}"),
        });
        Ok(Work {
            started,
            evaluation,
            steps: steps.iter().map(|step| step.id).collect(),
            standings,
            keep,
            fetch,
            distinct: steps.iter().filter(|step| step.op == Op::Distinct).map(|step| step.id).collect(),
            tell: tell.transpose()?,
            answer,
        })
    }

    /// Adds a step to the evaluation, under the rules of the data that it reads.
    fn admit(
        &self,
        step: &mut Step,
        withholds: bool,
        earlier: &HashMap<ValueId, Standing>,
        evaluation: &mut Evaluation,
        catalog: &Catalog,
    ) -> Result<Standing> {
        let stored = |id| self.values.get(&id).map(|held| held.matrix.clone());
        if let Op::Generate { generator: Generator::Random { seed, .. }, .. } = &mut step.op {
            if self.release == Release::Aggregates {
                *seed = catalog.secret_seed(*seed)?;
            }
            return Ok(Standing::of_rows(evaluation.add(step, stored)?, Policy::default_for(self.release)));
        }
        let shape = evaluation.add(step, stored)?;
        let inputs: Vec<&Standing> =
            step.inputs.iter().map(|id| earlier.get(id).unwrap_or_else(|| &self.values[id].standing)).collect();
        let (Admitted { standing, watchers }, refusal) = Standing::after(&step.op, &inputs, shape, withholds);
        evaluation.watch(step.id, watchers);
        refusal.into_iter().for_each(|refusal| evaluation.forbid(step.id, refusal));
        Ok(standing)
    }

    pub fn run(&mut self, work: Work, cancelled: &AtomicBool) -> Reply {
        let Work { started, mut evaluation, steps, standings, keep, fetch, distinct, tell, mut answer } = work;
        evaluation.run(cancelled);
        let mut results = HashMap::new();
        for &id in &steps {
            let matrix = evaluation
                .outcome(id)
                .and_then(|outcome| answer.report(id, outcome.clone().and_then(|value| value.whole())));
            results.extend(matrix.map(|matrix| (id, Held { matrix, standing: standings[&id].clone(), _file: None })));
        }
        for id in fetch {
            results.get(&id).or(self.values.get(&id)).into_iter().for_each(|value| answer.release(id, value));
        }
        distinct.into_iter().for_each(|id| answer.unlock(id, &mut self.glossaries));
        tell.into_iter().for_each(|(id, codes)| answer.tell(id, &codes, &self.glossaries));
        self.values.extend(keep.iter().filter_map(|id| results.remove_entry(id)));
        answer.finish(steps.iter().map(|&id| evaluation.time(id)).collect(), started.elapsed())
    }
}
