//! `modelFrame` and `modelMatrix`, which turn a formula and a table into the matrices that the library fits. All of
//! those stay where the table's rows are.

mod design;
mod expression;
mod frame;
mod inputs;
mod learn;
mod outcome;
mod polynomial;
mod predictors;
mod rows;
mod spline;
mod variable;

use fedra_common::Shape;
use fedra_dml::formula::Formula;

use self::design::Design;
use self::expression::Scope;
pub(super) use self::frame::model_frame;
pub use self::inputs::{Features, ModelInputs};
use self::predictors::Predictors;
use super::Invocation;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

/// The columns and the offset of a fit for every row of a table, and its outcome if that is asked for. A row that lacks
/// a variable has NaN.
pub(super) fn model_matrix(call: &mut Invocation) -> ScriptResult<Vec<Value>> {
    let (design, wants_outcome): (Design, bool) = (call.get("design")?, call.get_or("outcome", false)?);
    let (scope, cx) = (Scope { text: design.formula.as_str().into(), table: call.table("data")? }, &mut *call.cx);
    let formula = parse(&scope, &design)?;
    let left = formula.outcome.as_ref().filter(|_| wants_outcome);
    let mut outcome = left.map_or(Ok(Vec::new()), |left| outcome::variables(cx, &scope, left))?;
    let (mut predictors, all_rows) = (Predictors::new(cx, &scope, &formula)?, cx.graph.scalar(1.0)?);
    let mut variables = Vec::from_iter(outcome.iter_mut().chain(predictors.variables.values_mut()));
    learn::from_design(cx, &mut variables, &all_rows, &design)?;
    let y = match left {
        Some(_) => outcome::matrix(cx, &scope, &outcome, design.is_coded)?,
        None => cx.graph.filled(0.0, Shape::default())?,
    };
    let x = if design.is_coded { predictors.codes(cx, &scope)? } else { predictors.matrix(cx, &scope, &formula)? };
    Ok([x.0, predictors.offset(cx)?, y].map(Value::Matrix).into())
}

fn parse(scope: &Scope, design: &Design) -> ScriptResult<Formula> {
    let mut formula = Formula::parse(&design.formula, &design.columns).map_err(|mistake| scope.fail(mistake))?;
    // A baseline hazard takes the place of the intercept.
    formula.has_intercept |= is_survival(&formula);
    Ok(formula)
}

fn is_survival(formula: &Formula) -> bool {
    formula.outcome.as_ref().is_some_and(|outcome| outcome.function() == Some("Surv"))
}
