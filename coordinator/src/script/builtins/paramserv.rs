//! The arguments of `paramserv`. The interpreter does the training, since that calls the script's functions.

use std::rc::Rc;

use fedra_common::op::Precision;
use fedra_common::{bail, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::{List, Text, Value};
use crate::script_error::ScriptResult;

pub struct TrainingOptions {
    pub model: Value,
    pub hyperparams: Value,
    pub features: Tensor,
    pub labels: Tensor,
    pub upd: Text,
    pub agg: Text,
    /// The function's name, with its features and labels.
    pub validation: Option<(Text, Value, Value)>,
    pub epochs: usize,
    pub batch_rows: usize,
    pub batches_per_round: usize,
    /// The parts that a local matrix is cut into.
    pub workers: usize,
    pub weighs_rows: bool,
    pub averages_models: bool,
    /// Whether a worker that has run out of batches in an epoch starts again at its first.
    pub cycles: bool,
    pub precision: Precision,
    pub seed: Option<u64>,
}

pub fn training_options(call: &mut Invocation) -> ScriptResult<TrainingOptions> {
    call.choice("mode", &["LOCAL"])?;
    call.choice("checkpointing", &["NONE"])?;
    call.choice("utype", &["BSP"])?;
    call.choice("scheme", &["DISJOINT_CONTIGUOUS", "KEEP_DATA_ON_WORKER"])?;
    ensure!(!switch(call, "he", false)?, "`paramserv` has no homomorphic encryption (`he`)");
    ensure!(call.get_or("num_backup_workers", 0usize)? == 0, "`paramserv` has no backup workers: it waits for all");

    let batches = call.count("nbatches", Some(1))?;
    let validation = match (call.optional("val")?, call.optional("val_features")?, call.optional("val_labels")?) {
        (Some(name), Some(features), Some(labels)) => Some((name, features, labels)),
        (Some(_), ..) => bail!("`val` of `paramserv` needs `val_features` and `val_labels`"),
        (None, ..) => None,
    };
    Ok(TrainingOptions {
        model: Value::List(call.get("model")?),
        hyperparams: call.optional::<Rc<List>>("hyperparams")?.map(Value::List).map_or(List::value(vec![]), Ok)?,
        features: call.get("features")?,
        labels: call.get("labels")?,
        upd: call.get("upd")?,
        agg: call.get("agg")?,
        validation,
        epochs: call.count("epochs", None)?,
        batch_rows: call.count("batchsize", Some(64))?,
        batches_per_round: match call.choice("freq", &["EPOCH", "BATCH", "NBATCHES"])? {
            "BATCH" => 1,
            "NBATCHES" => batches,
            _ => usize::MAX,
        },
        workers: call.count("k", Some(1))?,
        weighs_rows: switch(call, "weighting", true)?,
        averages_models: switch(call, "modelAvg", false)?,
        cycles: call.choice("runtime_balancing", &["NONE", "CYCLE_ROUNDS"])? != "NONE",
        precision: call.precision()?,
        seed: call.seed()?,
    })
}

/// Takes a boolean argument, which SystemDS also accepts as a string.
fn switch(call: &mut Invocation, parameter: &str, default: bool) -> ScriptResult<bool> {
    let mut value = call.get_or(parameter, Value::Boolean(default))?;
    if let Value::String(word) = &value {
        value = Value::parse(&word.to_uppercase())?;
    }
    call.convert(parameter, value)
}
