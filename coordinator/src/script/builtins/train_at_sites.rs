//! The arguments of `trainAtSites`. The interpreter does the training, since that calls a function of the script.

use std::rc::Rc;

use fedra_common::op::{Number, Precision};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::{List, Value};
use crate::script_error::ScriptResult;

pub struct RoundOptions {
    pub step: String,
    pub model: Value,
    pub state: Value,
    pub features: Tensor,
    pub labels: Tensor,
    pub context: Value,
    pub batch_rows: usize,
    pub passes: Number,
    pub precision: Precision,
    pub seed: Option<u64>,
}

pub fn round_options(call: &mut Invocation) -> ScriptResult<RoundOptions> {
    Ok(RoundOptions {
        step: call.get("step")?,
        model: Value::List(call.get("model")?),
        state: Value::List(call.get_or("state", Rc::<List>::default())?),
        features: call.get("features")?,
        labels: call.get("labels")?,
        context: Value::List(call.get_or("context", Rc::<List>::default())?),
        batch_rows: call.count("batchSize", Some(64))?,
        passes: Number(call.get_or("epochs", 1.0)?),
        precision: call.precision()?,
        seed: call.seed()?,
    })
}

impl Invocation<'_, '_> {
    pub(super) fn precision(&mut self) -> ScriptResult<Precision> {
        let is_single = self.choice("precision", &["double", "single"])? == "single";
        Ok(if is_single { Precision::Single } else { Precision::Double })
    }

    /// The argument `seed`, for which -1 means none.
    pub(super) fn seed(&mut self) -> ScriptResult<Option<u64>> {
        Ok(self.optional::<i64>("seed")?.filter(|&seed| seed != -1).map(|seed| seed as u64))
    }
}
