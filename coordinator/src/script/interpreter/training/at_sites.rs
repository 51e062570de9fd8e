//! `trainAtSites`: one round of federated training. Each site takes a function's step for each of its shuffled batches,
//! and the result is the mean of their models, weighted by their rows.

use fedra_common::op::{Batching, Stage, Training};
use fedra_dml::Span;
use fedra_planner::graph::TrainingTask;
use rand::Rng;

use super::Interpreter;
use super::layout::{Layout, Numbers, ensure_shapes, shapes};
use crate::exec::pairing;
use crate::script::builtins::RoundOptions;
use crate::script::value::{List, Value};
use crate::script_error::ScriptResult;

/// The model after the round. It is pending, so other results can share the round trip.
pub fn train_at_sites(interpreter: &mut Interpreter, options: RoundOptions, span: Span) -> ScriptResult<Value> {
    let RoundOptions { step, model, state, features, labels, context, batch_rows, passes, precision, seed } = options;
    let function = interpreter.function_named(&step, span)?;
    let cx = &mut *interpreter.cx;
    let rows = cx.graph.training_rows(&features, &labels)?;
    pairing::check(&mut cx.graph, &mut cx.executor)?;
    let mut flat = |parameter: &str, list: &Value, numbers| {
        Layout::of(cx, list, numbers)
            .map_err(|error| error.with_subject(format_args!("`{parameter}` of `trainAtSites`")))
    };
    let (model_layout, reported) = flat("model", &model, Numbers::Vary)?;
    let (state_layout, unreported) = flat("state", &state, Numbers::Vary)?;
    let (context_layout, context) = flat("context", &context, Numbers::AreFixed)?;
    let context = context.iter().map(|matrix| cx.cells(matrix)).collect::<ScriptResult<Vec<_>>>()?;
    let start = [&reported[..], &unreported].concat();

    let batch_rows = batch_rows.min(features.shape().rows);
    let (subgraph, seeds) = interpreter.with_seed(seed, |interpreter| {
        let subgraph = interpreter.in_body(|interpreter| {
            let cx = &mut *interpreter.cx;
            let batch = rows.each_ref().map(|rows| cx.graph.placeholder(rows.shape.with_rows(batch_rows)));
            let carried = Vec::from_iter(start.iter().map(|matrix| cx.graph.placeholder(matrix.shape())));
            let context = Vec::from_iter(context.into_iter().map(|cells| cx.graph.constant(cells)));
            let arguments = [
                model_layout.fill_with(cx, &carried[..reported.len()])?,
                state_layout.fill_with(cx, &carried[reported.len()..])?,
                Value::Matrix(batch[0].clone().with_names(features.names().cloned())),
                Value::Matrix(batch[1].clone().with_names(labels.names().cloned())),
                context_layout.fill_with(cx, &context)?,
            ];
            let results = interpreter.call_function(function, arguments.map(|it| (None, it)).into(), span, 2)?;
            let (cx, results) =
                (&mut *interpreter.cx, List::value(results.into_iter().map(|it| (None, it)).collect())?);
            let next = Layout::of(cx, &results, Numbers::Vary).and_then(|(layout, next)| {
                layout.ensure_names(&Layout::List(vec![(None, model_layout.clone()), (None, state_layout)]))?;
                Ok(ensure_shapes(&shapes(&next), &shapes(&start), "the model with its state").map(|()| next)?)
            });
            let next = next.map_err(|error| error.with_subject(format_args!("the result of `{step}`")))?;
            Ok(cx.graph.subgraph(&[&batch[..], &carried].concat(), &next)?)
        });
        (subgraph, interpreter.cx.seeds.next_u64())
    });

    let graph = &mut interpreter.cx.graph;
    let (body, constants) = graph.training_body(subgraph?)?;
    let tasks = (0..rows[0].range_count()).map(|range| {
        let (batching, stages) = (Batching::Shuffled { passes }, vec![Stage { batches: 0, body: body.clone() }]);
        let seed = seeds.wrapping_add(range as u64);
        let training = Training { batching, stages, reported: reported.len(), seed, precision };
        TrainingTask { range, training, constants: constants.clone() }
    });
    let sum = graph.train(&rows, &start, tasks.collect())?;
    let means = graph.weighted_means(sum, features.shape().rows as f64, &shapes(&reported))?;
    Ok(model_layout.fill_with(interpreter.cx, &means)?)
}
