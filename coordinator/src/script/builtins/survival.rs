//! `coxLikelihood` and `coxResiduals`, which each site computes from its own rows.

use fedra_common::op::{Axis, CoxForm, Op, Ties};
use fedra_common::{bail, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

pub(super) fn cox_likelihood(call: &mut Invocation) -> ScriptResult<Value> {
    let is_plain = !["entry", "weights", "factor"].into_iter().any(|parameter| call.has(parameter));
    Ok(Value::Matrix(terms(call, if is_plain { CoxForm::Plain } else { CoxForm::General }, ("factor", 1.0))?))
}

pub(super) fn cox_residuals(call: &mut Invocation) -> ScriptResult<Value> {
    let squares = terms(call, CoxForm::Residuals, ("cluster", 0.0))?;
    let (features, graph) = (1..squares.shape().cols, &mut call.cx.graph);
    let rows = graph.slice(&squares, Axis::Rows, features.clone())?;
    Ok(Value::Matrix(graph.slice(&rows, Axis::Cols, features)?))
}

/// `mark` is the parameter that gives the form's marks, with its default.
fn terms(call: &mut Invocation, form: CoxForm, mark: (&str, f64)) -> ScriptResult<Tensor> {
    let ties = match call.get_or("ties", String::from("efron"))?.as_str() {
        "efron" => Ties::Efron,
        "breslow" => Ties::Breslow,
        "hypergeometric" => Ties::Hypergeometric,
        other => bail!("`ties` is \"efron\", \"breslow\" or \"hypergeometric\", not {other:?}"),
    };
    let mut columns: Vec<Tensor> = vec![call.get("strata")?, call.get("time")?, call.get("event")?];
    if form != CoxForm::Plain {
        let shape = columns[1].shape();
        for (parameter, default) in [("entry", f64::MIN), ("weights", 1.0), mark] {
            columns.push(call.optional(parameter)?.map_or_else(|| call.cx.graph.filled(default, shape), Ok)?);
        }
    }
    columns.push(call.get("score")?);
    ensure!(
        columns.iter().all(|column| column.shape().cols == 1),
        "all matrices of `{}` but `X` must be columns",
        call.name
    );
    columns.push(call.get("X")?);
    let graph = &mut call.cx.graph;
    let rows = graph.bind(Axis::Cols, &columns)?;
    let rows = graph.grouped_by_site(&rows)?;
    Ok(graph.apply(Op::PartialLikelihood(ties, form), &[rows])?)
}
