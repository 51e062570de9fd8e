//! `paramserv`. The script's gradient and update functions are traced once for each size of batch. In each round
//! every worker folds that graph over its batches, and the coordinator takes the weighted mean of what they report.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fedra_common::op::{Batching, Binary, Body, Number, Stage, Training};
use fedra_common::{Matrix, Shape};
use fedra_dml::Span;
use fedra_dml::ast::Function;
use fedra_planner::graph::{Handle, Subgraph, Tensor, TrainingTask};

use super::Interpreter;
use super::finite::{self, InputCheck};
use super::functions::{call_with, function_for};
use super::layout::{Layout, Numbers, ensure_shapes, shapes};
use super::workers::Worker;
use crate::exec::pairing;
use crate::script::builtins::TrainingOptions;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// Trains a model, and gives it.
pub fn paramserv(interpreter: &mut Interpreter, options: TrainingOptions, span: Span) -> ScriptResult<Value> {
    interpreter.with_seed(options.seed, |interpreter| Trainer::new(interpreter, &options, span)?.run())
}

struct Trainer<'t, 'a, 'e> {
    interpreter: &'t mut Interpreter<'a, 'e>,
    options: &'t TrainingOptions,
    span: Span,
    upd: &'a Function,
    agg: &'a Function,
    /// The features and the labels.
    rows: [Handle; 2],
    model: (Layout, Vec<Tensor>),
    hyperparams: (Layout, Vec<Matrix>),
    /// The layout and shapes of the gradients, which are known once the first batch has been traced.
    gradients: Option<(Layout, Vec<Shape>)>,
    /// The traced bodies by the number of rows in a batch, each with its constants.
    bodies: HashMap<usize, (Arc<Body>, Vec<Tensor>)>,
    /// Counts the tasks so far, so that no two draw the same random numbers.
    turn: u64,
}

impl<'t, 'a, 'e> Trainer<'t, 'a, 'e> {
    fn new(interpreter: &'t mut Interpreter<'a, 'e>, options: &'t TrainingOptions, span: Span) -> ScriptResult<Self> {
        let upd = function_for(interpreter, "upd", &options.upd, span)?;
        let agg = function_for(interpreter, "agg", &options.agg, span)?;
        let cx = &mut *interpreter.cx;
        let rows = cx.graph.training_rows(&options.features, &options.labels)?;
        pairing::check(&mut cx.graph, &mut cx.executor)?;
        let (layout, start) = Layout::of(cx, &options.model, Numbers::Vary)
            .map_err(|error| error.with_subject("`model` of `paramserv`"))?;
        let start = start.iter().map(|matrix| cx.cells(matrix).map(|cells| cx.graph.constant(cells)));
        let model = (layout, start.collect::<ScriptResult<_>>()?);
        let (layout, matrices) = Layout::of(cx, &options.hyperparams, Numbers::AreFixed)
            .map_err(|error| error.with_subject("`hyperparams` of `paramserv`"))?;
        let hyperparams = (layout, matrices.iter().map(|matrix| cx.cells(matrix)).collect::<ScriptResult<_>>()?);
        let (gradients, bodies, turn) = (None, HashMap::new(), 0);
        Ok(Self { interpreter, options, span, upd, agg, rows, model, hyperparams, gradients, bodies, turn })
    }

    fn run(mut self) -> ScriptResult<Value> {
        let (options, span) = (self.options, self.span);
        let val = options.validation.as_ref().map(|(name, ..)| function_for(self.interpreter, "val", name, span));
        let val = val.transpose()?;
        let workers = Worker::all(self.interpreter.cx, &self.rows[0], options.batch_rows, options.workers);
        let rounds = workers.iter().map(|worker| worker.rounds(options.batches_per_round)).max().unwrap_or(0);
        let cycles = options.cycles || self.must_cycle(&workers, rounds);
        let graph = &mut self.interpreter.cx.graph;
        let mut input_checks = Vec::from_iter(InputCheck::trace(graph, "features", &options.features)?);
        input_checks.extend(InputCheck::trace(graph, "labels", &options.labels)?);
        // An epoch's scores wait for the next round trip, and share it.
        let mut scores = None;
        for epoch in 1..=options.epochs {
            for round in 0..rounds {
                let taking_part = workers.iter().filter(|it| cycles || round < it.rounds(options.batches_per_round));
                self.round(taking_part, round)?;
                for check in input_checks.drain(..) {
                    check.finish(self.interpreter.cx)?;
                }
                finite::check_model(self.interpreter.cx, &self.model.1, epoch)?;
                if let Some(scores) = scores.take() {
                    self.report(scores)?;
                }
            }
            if let Some((val, (_, features, labels))) = val.zip(options.validation.as_ref()) {
                let model = self.model.0.fill_with(self.interpreter.cx, &self.model.1)?;
                let hyperparams = &options.hyperparams;
                let offered = [
                    ("val_features", features),
                    ("val_labels", labels),
                    ("model", &model),
                    ("hyperparams", hyperparams),
                ];
                scores = Some((epoch, val, call_with(self.interpreter, val, &offered, span)?));
            }
        }
        if let Some(scores) = scores {
            self.report(scores)?;
        }
        Ok(self.model.0.fill_with(self.interpreter.cx, &self.model.1)?)
    }

    fn report(&mut self, (epoch, val, scores): (usize, &Function, Vec<Value>)) -> ScriptResult<()> {
        let (cx, mut shown) = (&mut *self.interpreter.cx, Vec::new());
        for (result, score) in val.results.iter().zip(scores) {
            let score: f64 =
                cx.get(score).map_err(|error| error.with_subject(format_args!("`{}` of `val`", result.name)))?;
            shown.push(format!("{} {score:.4}", result.name));
        }
        cx.log.line(format_args!("epoch {epoch} of {}: {}", self.options.epochs, shown.join(", ")));
        Ok(())
    }

    /// Whether a member of a cohort would sit out a round, which would leave the total to fewer sites. It warns if so.
    fn must_cycle(&self, workers: &[Worker], rounds: usize) -> bool {
        let (cx, per_round) = (&*self.interpreter.cx, self.options.batches_per_round);
        let sits_out =
            workers.iter().any(|it| cx.graph.masks(&self.rows[0], it.range) && it.rounds(per_round) < rounds);
        if sits_out {
            let message = "no site of a cohort sits out a round, so one that has run out of batches starts again at its \
                           first; `runtime_balancing=\"CYCLE_ROUNDS\"` says so, and gives the same model with no cohort";
            cx.log.warn_once(cx.graph.reported_span(), message);
        }
        sits_out
    }

    /// Trains for one round trip of an epoch, in which each of these workers takes its next batches.
    fn round<'w>(&mut self, workers: impl Iterator<Item = &'w Worker>, round: usize) -> ScriptResult<()> {
        let per_round = self.options.batches_per_round;
        let turns = Vec::from_iter(workers.map(|worker| {
            let first = round % worker.rounds(per_round) * per_round;
            (worker, worker.first_row_of(first), worker.runs(first..first.saturating_add(per_round)))
        }));
        // The full batches come first, as they do at each worker.
        let sizes = turns.iter().flat_map(|(.., runs)| runs).map(|&(rows, _)| (rows != self.options.batch_rows, rows));
        let sizes = BTreeSet::from_iter(sizes);
        let (mut tasks, mut total_weight) = (Vec::new(), 0.0);
        for (.., runs) in &turns {
            runs.iter().try_for_each(|&(batch_rows, _)| self.add_body(batch_rows))?;
        }
        for (worker, first_row, mut runs) in turns {
            // A cohort's masks cancel only if all members get the same graphs.
            if self.interpreter.cx.graph.masks(&self.rows[0], worker.range) {
                let batches = |size: usize| runs.iter().find(|run| run.0 == size).map_or(0, |run| run.1);
                runs = sizes.iter().map(|&(_, size)| (size, batches(size))).collect();
            }
            let task = self.task(worker.range, first_row, &runs);
            total_weight += task.training.weight(0);
            tasks.push(task);
        }
        let (reported, cx) = (self.reported(), &mut *self.interpreter.cx);
        let sums = reported.iter().filter(|_| !self.options.averages_models);
        let mut start = sums.map(|&shape| cx.graph.filled(0.0, shape)).collect::<Result<Vec<_>, _>>()?;
        start.extend_from_slice(&self.model.1);
        let sum = cx.graph.train(&self.rows, &start, tasks)?;
        let sum = cx.cells(&sum)?;
        let sum = cx.graph.constant(sum);
        let means = cx.graph.weighted_means(sum, total_weight, &reported)?;
        self.model.1 = match &self.gradients {
            Some((layout, _)) if !self.options.averages_models => {
                let (gradients, model) = (layout.fill_with(cx, &means)?, self.model.1.clone());
                self.updated(&model, &gradients, &self.options.hyperparams)?
            }
            _ => means,
        };
        Ok(())
    }

    /// The shapes of what the workers report: their models, or the sums of their gradients.
    fn reported(&self) -> Vec<Shape> {
        match &self.gradients {
            Some((_, gradients)) if !self.options.averages_models => gradients.clone(),
            _ => shapes(&self.model.1),
        }
    }

    fn task(&mut self, range: usize, first_row: usize, runs: &[(usize, usize)]) -> TrainingTask {
        let (mut stages, mut constants, mut rows) = (vec![], vec![], 0);
        for &(batch_rows, batches) in runs {
            let (body, own) = &self.bodies[&batch_rows];
            stages.push(Stage { batches, body: body.clone() });
            constants.extend_from_slice(own);
            rows += batches * batch_rows;
        }
        self.turn += u64::from(rows > 0);
        let weight = Number(if self.options.weighs_rows || rows == 0 { rows as f64 } else { 1.0 });
        let (batching, precision) = (Batching::InOrder { first_row, weight }, self.options.precision);
        let training = Training { batching, stages, reported: self.reported().len(), seed: self.turn, precision };
        TrainingTask { range, training, constants }
    }

    /// Traces the body for this size of batch, unless that has been done.
    fn add_body(&mut self, batch_rows: usize) -> ScriptResult<()> {
        if self.bodies.contains_key(&batch_rows) {
            return Ok(());
        }
        let outer = self.interpreter.cx.graph.enter_body();
        let traced = self.trace_batch(batch_rows);
        let graph = &mut self.interpreter.cx.graph;
        graph.leave_body(outer);
        self.bodies.insert(batch_rows, graph.training_body(traced?)?);
        Ok(())
    }

    /// Traces the step for one batch. No value of the script's graph may enter here, and none of this graph may leave.
    fn trace_batch(&mut self, batch_rows: usize) -> ScriptResult<Subgraph> {
        let cx = &mut *self.interpreter.cx;
        let batch = self.rows.each_ref().map(|rows| cx.graph.placeholder(rows.shape.with_rows(batch_rows)));
        let model: Vec<_> = self.model.1.iter().map(|matrix| cx.graph.placeholder(matrix.shape())).collect();
        let constants: Vec<_> = self.hyperparams.1.iter().map(|cells| cx.graph.constant(cells.clone())).collect();
        let (list, hyperparams) = (self.model.0.fill_with(cx, &model)?, self.hyperparams.0.fill_with(cx, &constants)?);
        let [features, labels] = batch.clone().map(Value::Matrix);
        let offered = [("features", &features), ("labels", &labels), ("model", &list), ("hyperparams", &hyperparams)];
        let gradients = call_with(self.interpreter, self.upd, &offered, self.span)?.swap_remove(0);

        let about = format!("the result of `{}`", self.upd.name);
        let (layout, terms) =
            Layout::of(self.interpreter.cx, &gradients, Numbers::Vary).map_err(|error| error.with_subject(&about))?;
        let (_, wanted) = self.gradients.get_or_insert((layout, shapes(&terms)));
        ensure_shapes(&shapes(&terms), wanted, "that for a batch of another size").map_err(|it| it.within(&about))?;

        // If each round has one batch, no worker has a use for a model of its own.
        let steps_locally = self.options.averages_models || self.options.batches_per_round > 1;
        let updated = if steps_locally { self.updated(&model, &gradients, &hyperparams)? } else { model.clone() };
        let (graph, mut placeholders, mut next) = (&mut self.interpreter.cx.graph, batch.to_vec(), Vec::new());
        for term in terms.into_iter().filter(|_| !self.options.averages_models) {
            let sum = graph.placeholder(term.shape());
            next.push(graph.zip(Binary::Add, vec![sum.clone(), term])?);
            placeholders.push(sum);
        }
        Ok(graph.subgraph(&[placeholders, model].concat(), &[next, updated].concat())?)
    }

    /// The model after `agg`.
    fn updated(&mut self, model: &[Tensor], gradients: &Value, hyperparams: &Value) -> ScriptResult<Vec<Tensor>> {
        let list = self.model.0.fill_with(self.interpreter.cx, model)?;
        let offered = [("model", &list), ("gradients", gradients), ("hyperparams", hyperparams)];
        let result = call_with(self.interpreter, self.agg, &offered, self.span)?.swap_remove(0);
        let checked = Layout::of(self.interpreter.cx, &result, Numbers::Vary).and_then(|(layout, updated)| {
            layout.ensure_names(&self.model.0)?;
            ensure_shapes(&shapes(&updated), &shapes(model), "the model")?;
            Ok(updated)
        });
        checked.map_err(|error| error.with_subject(format_args!("the result of `{}`", self.agg.name)))
    }
}
