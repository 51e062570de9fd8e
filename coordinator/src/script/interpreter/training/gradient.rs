//! `gradient`, which differentiates a function of the script by its first argument.

use std::rc::Rc;

use fedra_common::ensure;
use fedra_dml::Span;
use fedra_planner::graph::Tensor;

use super::Interpreter;
use super::layout::{Layout, Numbers};
use crate::script::value::{List, Numeric, Value};
use crate::script_error::ScriptResult;

/// Gives the gradient, laid out like `at`; the function's first result; and a list of its other results.
pub fn gradient(
    interpreter: &mut Interpreter,
    name: &str,
    at: Value,
    others: Vec<(Option<Rc<str>>, Value)>,
    span: Span,
) -> ScriptResult<Vec<Value>> {
    let function = interpreter.function_named(name, span)?;
    ensure!(!function.results.is_empty(), "`{}` has no result", function.name);
    let cx = &mut *interpreter.cx;
    let (layout, mut arguments) =
        Layout::of(cx, &at, Numbers::Vary).map_err(|error| error.with_subject("`at` of `gradient`"))?;
    let variables = arguments.len();
    let (other_layout, other_matrices) = Layout::of(cx, &List::value(others)?, Numbers::AreFixed)?;

    let (subgraph, result_layout) = interpreter.in_body(|interpreter| {
        let cx = &mut *interpreter.cx;
        let mut placeholders = Vec::from_iter(arguments.iter().map(|variable| cx.graph.placeholder_for(variable)));
        let (first, mut inner) = (layout.fill_with(cx, &placeholders)?, Vec::new());
        for matrix in other_matrices {
            inner.push(cx.graph.constant_for(&matrix).unwrap_or_else(|| {
                placeholders.push(cx.graph.placeholder_for(&matrix));
                arguments.push(matrix);
                placeholders[placeholders.len() - 1].clone()
            }));
        }
        let others = other_layout.fill_with(cx, &inner)?;
        let others: Rc<List> = cx.get(others)?;
        let given = [(None, first)].into_iter().chain(others.entries().cloned()).collect();
        let mut results = interpreter.call_function(function, given, span, usize::MAX)?;

        let cx = &mut *interpreter.cx;
        let about =
            |error: Box<crate::script_error::ScriptError>| error.with_subject(format_args!("the result of `{name}`"));
        let value: Tensor = cx.get(results.remove(0)).map_err(about)?;
        let names = function.results[1..].iter().map(|result| Some(result.name.as_str().into()));
        let (layout, rest) =
            Layout::of(cx, &List::value(names.zip(results).collect())?, Numbers::Vary).map_err(about)?;
        Ok((cx.graph.subgraph(&placeholders, &[vec![value], rest].concat())?, layout))
    })?;

    let cx = &mut *interpreter.cx;
    let (outputs, gradients) = cx.graph.differentiate(&subgraph, &arguments, variables)?;
    let value = Value::scalar(&mut cx.graph, &outputs[0], Numeric::Double)?;
    Ok(vec![layout.fill_with(cx, &gradients)?, value, result_layout.fill_with(cx, &outputs[1..])?])
}
