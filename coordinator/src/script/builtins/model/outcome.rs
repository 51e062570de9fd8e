//! The left side of a formula.

use fedra_common::data::frame::ColumnType;
use fedra_common::op::{Axis, Binary};
use fedra_dml::formula::Node;
use fedra_planner::graph::Tensor;

use super::expression::Scope;
use super::variable::{Coding, Variable};
use crate::exec::frame::with_scalar;
use crate::script::Context;
use crate::script_error::ScriptResult;

/// One variable, or the arguments of `Surv` or `cbind`.
pub fn variables(cx: &mut Context, scope: &Scope, node: &Node) -> ScriptResult<Vec<Variable>> {
    let parts = match node.function() {
        Some("Surv") => match scope.bind(node, ["time", "time2", "event"], 1)? {
            [_, None, None] => {
                return Err(scope.fail(node.mistake("write `Surv(time, event)` or `Surv(entry, exit, event)`")));
            }
            parts => parts.to_vec(),
        },
        Some("cbind") => scope.bind(node, ["successes", "failures"], 2)?.to_vec(),
        _ => {
            let mut only = Variable::new(cx, scope, node)?;
            if only.column.columns.are_all(ColumnType::Boolean) {
                only.coding = Coding::Number;
            }
            return Ok(vec![only]);
        }
    };
    parts.into_iter().flatten().map(|part| Ok(Variable::coded(part, scope.column(cx, part)?, Coding::Number))).collect()
}

/// The outcome as named columns. A factor must have two levels, and is 1 at the second, unless it is to be given
/// `as_codes` from 1.
pub fn matrix(cx: &mut Context, scope: &Scope, variables: &[Variable], as_codes: bool) -> ScriptResult<Tensor> {
    let (mut columns, mut names) = (Vec::new(), Vec::new());
    for variable in variables {
        let label = variable.node.label();
        if as_codes && variable.is_factor() {
            columns.push(variable.codes(cx)?);
            names.push(label);
            continue;
        }
        if let [_, second] = &variable.levels[..] {
            let codes = variable.codes(cx)?;
            columns.push(with_scalar(&mut cx.graph, &codes, Binary::Subtract, 1.0)?);
            names.push(format!("{label} = {second}"));
            continue;
        }
        let numbers = (!variable.is_factor()).then(|| variable.columns(cx, false)).transpose();
        let Some((numbers, _)) = scope.at(&variable.node, numbers)?.filter(|(_, names)| names.len() == 1) else {
            let help = format!("to model one category, compare with it, as in `{label} == 'yes' ~ ...`");
            let mistake = variable.node.mistake("the outcome must be a number, or have two categories");
            return Err(scope.fail(mistake.with_help(help)));
        };
        columns.push(numbers);
        names.push(label);
    }
    Ok(cx.graph.bind(Axis::Cols, &columns)?.named(&names)?.boolean_if(false))
}
