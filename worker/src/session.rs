//! One job's values, and the running of its requests.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fedra_common::disclosure::{Exposure, Release};
use fedra_common::op::{Form, Generator, Op};
use fedra_common::udf::{Evaluation, Open, Reply, Request, ValueId};
use fedra_common::{Error, ErrorKind, Result, bail, ensure};

use crate::catalog::Catalog;
use crate::held::{Answer, Held};

/// The most steps in one request.
pub const MAX_STEPS: usize = 1 << 16;

/// The most values that one job keeps at a site.
const MAX_VALUES: usize = 1 << 18;

pub struct Session {
    release: Release,
    values: HashMap<ValueId, Held>,
}

/// A request that has passed its checks.
pub struct Work {
    started: Instant,
    evaluation: Evaluation,
    /// In the order of the request.
    steps: Vec<ValueId>,
    exposures: HashMap<ValueId, Exposure>,
    keep: Vec<ValueId>,
    fetch: Vec<ValueId>,
    answer: Answer,
}

impl Work {
    /// Roughly how many cells it touches.
    pub fn size(&self) -> usize {
        self.evaluation.work()
    }
}

impl Session {
    pub fn new(release: Release) -> Self {
        Self { release, values: HashMap::new() }
    }

    /// Frees, opens and stores what the request names, and checks its graph. Only opening can take long.
    pub fn prepare(&mut self, request: Request, catalog: &Catalog) -> Result<Work> {
        let started = Instant::now();
        let Request { free, opens, operands, mut steps, keep, fetch } = request;
        free.iter().for_each(|id| drop(self.values.remove(id)));
        let stored = self.values.len() + opens.len() + operands.len() + keep.len();
        if steps.len().max(fetch.len()) > MAX_STEPS || stored > MAX_VALUES {
            let message = format!("a request may have {MAX_STEPS} steps, and a job may keep {MAX_VALUES} values");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }

        let mut answer = Answer::new(self.release);
        for Open { id, source } in opens {
            let Some(file) = answer.report(id, catalog.load(&source)) else { continue };
            answer.describe(id, &file);
            self.values.insert(id, Held { matrix: file.cells.clone(), exposure: Exposure::RECORDS, _file: Some(file) });
        }
        for (id, matrix) in operands {
            self.values.insert(id, Held { exposure: Exposure::of_operand(&matrix), matrix, _file: None });
        }

        let (mut evaluation, mut exposures) = (Evaluation::default(), HashMap::new());
        let mut partials = HashSet::new();
        for step in &mut steps {
            if let (Release::Aggregates, Op::Generate { generator: Generator::Random { seed, .. }, .. }) =
                (self.release, &mut step.op)
            {
                *seed = catalog.secret_seed(*seed)?;
            }
            ensure!(!self.values.contains_key(&step.id), "value {} is defined twice", step.id);
            let shape = evaluation.add(step, |id| self.values.get(&id).map(|held| held.matrix.clone()))?;
            let exposure = |id| exposures.get(id).copied().unwrap_or_else(|| self.values[id].exposure);
            let inputs: Vec<Exposure> = step.inputs.iter().map(exposure).collect();
            let exposure = Exposure::after(&step.op, &inputs, shape).unwrap_or_else(|refusal| {
                if self.release == Release::Aggregates {
                    evaluation.forbid(step.id, refusal);
                }
                Exposure::RECORDS
            });
            exposures.insert(step.id, exposure);
            partials.extend((step.op.form() == Form::Reducing).then_some(step.id));
        }
        for id in keep.iter().chain(&fetch) {
            match (exposures.contains_key(id), self.values.contains_key(id)) {
                (true, _) => evaluation.want(*id),
                (false, true) => {}
                (false, false) => bail!("there is no value {id}"),
            }
        }
        ensure!(!keep.iter().any(|id| partials.contains(id)), "a partial result cannot be kept");
        Ok(Work {
            started,
            evaluation,
            steps: steps.iter().map(|step| step.id).collect(),
            exposures,
            keep,
            fetch,
            answer,
        })
    }

    pub fn run(&mut self, work: Work, cancelled: &AtomicBool) -> Reply {
        let Work { started, mut evaluation, steps, exposures, keep, fetch, mut answer } = work;
        evaluation.run(cancelled);
        let mut results = HashMap::new();
        for &id in &steps {
            let matrix = evaluation.outcome(id).and_then(|outcome| answer.report(id, outcome.clone()));
            results.extend(matrix.map(|matrix| (id, Held { matrix, exposure: exposures[&id], _file: None })));
        }
        for id in fetch {
            results.get(&id).or(self.values.get(&id)).into_iter().for_each(|value| answer.release(id, value));
        }
        self.values.extend(keep.iter().filter_map(|id| results.remove_entry(id)));
        answer.finish(steps.iter().map(|&id| evaluation.time(id)).collect(), started.elapsed())
    }
}
