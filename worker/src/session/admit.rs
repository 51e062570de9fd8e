//! Admits one step to a request's evaluation: works out the label and provenance of its result, and sets its watchers.

use std::collections::HashMap;
use std::sync::Arc;

use fedra_common::exec::pipeline::Home;
use fedra_common::op::{Axis, Binary, Generator, Keyed, Op, Relationship};
use fedra_common::policy::suppress::Withholding;
use fedra_common::policy::{Policy, Release};
use fedra_common::protocol::evaluation::Evaluation;
use fedra_common::protocol::udf::{Step, ValueId};
use fedra_common::{Error, Result};

use super::Session;
use crate::cohort::Recipe;
use crate::release::flags::Probe;
use crate::release::guard::{PrivacyLabel, Threshold};
use crate::release::provenance::{Provenance, compares_keys};
use crate::release::reply::ReplyBuilder;

/// How many additions are followed back from a sum.
const MAX_ADDITIONS: usize = 4;

/// What the site knows of a step before it runs: its result's label and provenance, and its probe.
pub(super) struct AdmittedStep {
    pub label: PrivacyLabel,
    pub provenance: Provenance,
    pub op: Op,
    pub home: Home,
    pub recipe: Option<Arc<Recipe>>,
    /// The watchers that look for flags while the step runs.
    pub probe: Option<Probe>,
    /// For an addition or subtraction, the position and id of each input that has the result's shape and comes from a
    /// data set's rows.
    addends: Vec<(usize, ValueId)>,
}

impl Session {
    /// Adds a step to the evaluation, under the rules of the data that it reads.
    pub(super) fn admit(
        &mut self,
        step: &mut Step,
        withholding: Option<Withholding>,
        earlier: &HashMap<ValueId, AdmittedStep>,
        evaluation: &mut Evaluation,
        reply: &mut ReplyBuilder,
    ) -> Result<AdmittedStep> {
        if let (Op::Generate { generator: Generator::Site, .. }, Some(monitor)) = (&step.op, &mut self.monitor) {
            monitor.unpooled();
        }
        let recipe = self.localise(step, earlier)?;
        let hides_rows = recipe.as_ref().is_some_and(|recipe| recipe.reads_hidden_rows);
        let is_beside_rows = recipe.is_some() && matches!(step.op, Op::Generate { .. }) && !step.inputs.is_empty();
        if is_beside_rows || step.op.is_random() {
            let beside = if is_beside_rows { step.inputs.pop() } else { None };
            let policy = self.draw(step, reply)?;
            let beside = beside.map(|id| earlier.get(&id).map_or_else(|| &self.values[&id].label, |it| &it.label));
            beside.map_or(Ok(()), PrivacyLabel::check_beside)?;
            let shape = evaluation.add(step, |id| self.values.get(&id).map(|value| value.matrix.clone()));
            let shape = shape.map_err(|error| without_rows(error, hides_rows))?;
            let label = beside.map_or_else(|| PrivacyLabel::of_random(shape, policy), |it| it.beside(shape, policy));
            let (provenance, _) = Provenance::after(&step.op, &[], shape);
            let (op, home) = (step.op.clone(), Home::Anywhere);
            return Ok(AdmittedStep { label, provenance, op, home, recipe, probe: None, addends: Vec::new() });
        }
        let stored = |id| self.values.get(&id).map(|value| value.matrix.clone());
        if let Op::Train(training) = &mut step.op {
            let label = |id| earlier.get(id).map(|it| &it.label).or(self.values.get(id).map(|value| &value.label));
            if training.is_random() && step.inputs.iter().filter_map(label).any(PrivacyLabel::is_protected) {
                Arc::make_mut(training).seed = self.state.catalog.secret_seed(training.seed)?;
            }
        }
        // A stand-in's rows are repeated, so its keys repeat where the real site's may not.
        if let Op::Keyed(Keyed::Match { relationship, .. }) = &mut step.op
            && self.access.config.stand_in(&self.access.caller.site).is_some()
        {
            *relationship = Relationship::Thinned;
        }
        let shape = evaluation.add(step, stored).map_err(|error| without_rows(error, hides_rows))?;
        let home_of = |id| earlier.get(id).map_or_else(|| self.values[id].home, |step| step.home);
        let home = Home::of_all(step.inputs.iter().map(home_of));
        evaluation.set_home(step.id, home);
        let input = |id| match earlier.get(id) {
            Some(step) => (&step.label, &step.provenance),
            None => (&self.values[id].label, &self.values[id].provenance),
        };
        let (inputs, sources): (Vec<&PrivacyLabel>, Vec<_>) =
            step.inputs.iter().map(input).map(|(label, provenance)| (label, (provenance, label.shape()))).unzip();
        let columns = || self.usage.input_columns(&sources);
        let threshold = match &self.membership {
            Some(membership) => Threshold::Pooled { count_to: membership.count_to },
            None => Threshold::Own { withholding },
        };
        let (mut admitted, refusal) = PrivacyLabel::after(&step.op, &inputs, shape, threshold, columns);
        let (provenance, used) = Provenance::after(&step.op, &sources, shape);
        // A frame becomes a matrix whole, before the script can leave its `person` column out. No op has changed
        // that column by then, so a failure tells only that it holds text.
        let is_conversion = matches!(step.op, Op::Numbers { .. });
        let allowed = if is_conversion {
            self.usage.use_at_site(&used)
        } else if compares_keys(&step.op) {
            self.usage.use_as_keys(sources.iter().map(|(keys, _)| keys.columns()), &used)
        } else {
            self.usage.use_for_release(&used)
        };
        let mut probe = None;
        match (allowed.err().or(refusal), &mut self.monitor) {
            (Some(refusal), _) => evaluation.forbid(step.id, refusal),
            (None, Some(monitor)) => probe = monitor.probe(&step.op, &inputs, &admitted, &provenance),
            (None, None) => {}
        }
        admitted.watchers.extend(probe.iter().flat_map(Probe::input_watchers));
        evaluation.watch(step.id, admitted.watchers);
        if let Some(watcher) = admitted.result_watcher.or_else(|| probe.as_ref()?.result_watcher()) {
            evaluation.watch_result(step.id, watcher);
        }
        if let Some(probe) = &mut probe {
            for (addition, positions) in addends(step, earlier) {
                let watchers = probe.watch_addends(&step.op, inputs[0], positions);
                evaluation.watch(addition, watchers);
            }
        }
        let is_addition = matches!(step.op, Op::Zip(Binary::Add | Binary::Subtract));
        let is_whole = |label: &PrivacyLabel| label.shape() == shape && label.rows_behind(Axis::Rows).is_some();
        let whole = step.inputs.iter().enumerate().filter(|(position, _)| is_addition && is_whole(inputs[*position]));
        let addends = whole.map(|(position, &id)| (position, id)).collect();
        Ok(AdmittedStep { label: admitted.label, provenance, op: step.op.clone(), home, recipe, probe, addends })
    }

    /// Gives the policy of the numbers that a step generates. If they are random, the site's secret goes into their seed.
    fn draw(&mut self, step: &mut Step, reply: &mut ReplyBuilder) -> Result<Policy> {
        let Op::Generate { generator: Generator::Random { seed, .. }, .. } = &mut step.op else {
            return Ok(Policy::OPEN);
        };
        let (policy, mut source) = (self.access.draw_random_numbers(), 0);
        if policy.release == Release::Aggregates {
            *seed = self.state.catalog.secret_seed(*seed)?;
            // The fingerprint uses the seed mixed a second time, so that it depends on the secret but does not reveal
            // the seed in use.
            source = self.state.catalog.secret_seed(*seed)?;
        }
        reply.add_fingerprint(step.id, source, policy);
        Ok(policy)
    }
}

/// The additions of this request that a step's first input is made of, each with the positions of its addends.
fn addends(step: &Step, earlier: &HashMap<ValueId, AdmittedStep>) -> Vec<(ValueId, Vec<usize>)> {
    let (mut additions, mut unvisited) = (Vec::new(), Vec::from_iter(step.inputs.first().copied()));
    while let Some(id) = unvisited.pop().filter(|_| additions.len() < MAX_ADDITIONS) {
        if let Some(addition) = earlier.get(&id).filter(|step| !step.addends.is_empty()) {
            let (positions, inputs): (Vec<_>, Vec<_>) = addition.addends.iter().take(MAX_ADDITIONS).copied().unzip();
            additions.push((id, positions));
            unvisited.extend(inputs);
        }
    }
    additions
}

/// An error about a step's shapes would state how many rows its inputs have.
fn without_rows(error: Error, hides_rows: bool) -> Error {
    if !hides_rows {
        return error;
    }
    Error {
        message: "the inputs of a step do not fit its op".into(),
        private: Some(error.message),
        help: None,
        ..error
    }
}
