//! Training stops where it would otherwise give a model of NaN, or one that took a missing value for a number.

use fedra_common::{Error, Result};
use fedra_planner::graph::{Graph, Tensor};

use crate::script::Context;
use crate::script::builtins::names_of;
use crate::script_error::ScriptResult;

/// The search for missing values in features or labels, which shares the first round of training.
pub struct InputCheck {
    parameter: &'static str,
    input: Tensor,
    total: Tensor,
}

impl InputCheck {
    /// Traces the check. None unless the input is from a named data set. In others NaN may mean something to the
    /// gradient function.
    pub fn trace(graph: &mut Graph, parameter: &'static str, input: &Tensor) -> Result<Option<Self>> {
        let total = input.keeps_missing().then(|| graph.nan_unless_finite(input)).transpose()?;
        Ok(total.map(|total| Self { parameter, input: input.clone(), total }))
    }

    pub fn finish(self, cx: &mut Context) -> ScriptResult<()> {
        let Self { parameter, input, total } = self;
        if !cx.cells(&total)?.get(0, 0).is_nan() {
            return Ok(());
        }
        let totals = cx.graph.nan_unless_finite_by_column(&input)?;
        let totals = cx.cells(&totals)?;
        let col = (0..input.shape().cols).find(|&col| totals.get(0, col).is_nan()).unwrap_or(0);
        let message =
            format!("the column {:?} of `{parameter}` has missing or infinite values", names_of(&input)?[col]);
        Err(Error::invalid(message).with_help("leave those rows out with `dropIncomplete`, or impute them").into())
    }
}

/// Fails unless the model is finite. It is at the coordinator, so this takes no round trip.
pub fn check_model(cx: &mut Context, model: &[Tensor], epoch: usize) -> ScriptResult<()> {
    for (entry, matrix) in (1..).zip(model) {
        if !cx.cells(matrix)?.stored().iter().all(|cell| cell.is_finite()) {
            let message = format!("in epoch {epoch}, entry {entry} of the model is no longer finite");
            let remedy = "lower the learning rate, scale the features, or look for NaN in them";
            return Err(Error::invalid(message).with_help(remedy).into());
        }
    }
    Ok(())
}
