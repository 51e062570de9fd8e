//! Built-ins that work cell by cell.

use fedra_common::op::{Binary, Over, Reduction, Unary};
use fedra_common::{Error, ensure};
use fedra_dml::ast::Operator;
use fedra_planner::graph::Tensor;

use super::Invocation;
use super::frames::{if_else_in_frame, replace_in_frame};
use super::statistics::reduced;
use crate::script::compare::pattern;
use crate::script::operators;
use crate::script::value::{Numeric, Text, Value};
use crate::script_error::ScriptResult;

pub(super) fn map(call: &mut Invocation, function: Unary) -> ScriptResult<Value> {
    match call.get("x")? {
        Value::Frame(frame) if function == Unary::IsNan => {
            Ok(Value::Matrix(frame.is_missing(&mut call.cx.graph)?.with_names(frame.columns.names()?)))
        }
        x => operators::map(call.cx, function, x),
    }
}

pub(super) fn zip(call: &mut Invocation, function: Binary) -> ScriptResult<Value> {
    let operands = call.all()?;
    operators::zip(call.cx, function, operands)
}

pub(super) fn log(call: &mut Invocation) -> ScriptResult<Value> {
    let natural = map(call, Unary::Log)?;
    let Some(base) = call.optional("base")? else { return Ok(natural) };
    let divisor = operators::map(call.cx, Unary::Log, base)?;
    operators::zip(call.cx, Binary::Divide, vec![natural, divisor])
}

/// `min` and `max`: of all cells of one argument, or element-wise among several.
pub(super) fn extreme(call: &mut Invocation, reduction: Reduction, function: Binary) -> ScriptResult<Value> {
    let (skips_missing, mut operands): (_, Vec<Value>) = (call.skips_missing()?, call.all()?);
    if operands.len() == 1 {
        let x: Tensor = call.convert("x", operands.remove(0))?;
        return reduced(call, reduction, Over::All, &[x], skips_missing);
    }
    if !skips_missing {
        return operators::zip(call.cx, function, operands);
    }
    let has_matrix = operands.iter().any(Value::has_cells);
    let operands = operands.into_iter().map(|it| call.convert("x", it)).collect::<ScriptResult<Vec<Tensor>>>()?;
    operators::ensure_no_outer(&Vec::from_iter(operands.iter().map(Tensor::shape)))?;
    let (graph, mut best) = (&mut call.cx.graph, operands[0].clone());
    for next in &operands[1..] {
        let [lacks_best, lacks_next] = [graph.map(Unary::IsNan, &best)?, graph.map(Unary::IsNan, next)?];
        let of_both = graph.zip(function, vec![best.clone(), next.clone()])?;
        let unless_next_lacks = graph.select(lacks_next, best, of_both)?;
        best = graph.select(lacks_best, next.clone(), unless_next_lacks)?;
    }
    Ok(if has_matrix { Value::Matrix(best) } else { Value::scalar(&mut call.cx.graph, &best, Numeric::Double)? })
}

pub(super) fn if_else(call: &mut Invocation) -> ScriptResult<Value> {
    let [test, yes, no]: [Value; 3] = [call.get("test")?, call.get("yes")?, call.get("no")?];
    let test = test.into_numbers(call.cx)?;
    let needs_frame =
        |value: &Value| value.is_string() || value.is_date() || matches!(value, Value::Frame(it) if it.has_texts());
    let has_matrix = [&test, &yes, &no].into_iter().any(Value::has_cells);
    // A number beside a matrix is broadcast, even where one test decides for all cells.
    let is_mixed = has_matrix && (yes.numeric().is_some() != no.numeric().is_some());
    if (test.has_cells() || is_mixed) && (needs_frame(&yes) || needs_frame(&no)) {
        let test = call.convert("test", test)?;
        return if_else_in_frame(call.cx, &test, yes, no);
    }
    let is_truth = |value: &Value| value.is_blank() || value.is_boolean();
    let is_boolean = is_truth(&yes) && is_truth(&no);
    // A pending test need not be forced if the result's type is the same either way.
    let numeric = yes.numeric().filter(|&numeric| Some(numeric) == no.numeric() && numeric != Numeric::Integer);
    // In a training body the test cannot be forced, so any two numbers give a double.
    let numeric =
        numeric.or(yes.numeric().and(no.numeric()).filter(|_| call.cx.graph.is_body()).map(|_| Numeric::Double));
    let same_kind = matches!((&yes, &no), (Value::Matrix(yes), Value::Matrix(no)) if yes.shape() == no.shape())
        || numeric.is_some();
    if !matches!(test, Value::Matrix(_)) && !is_mixed && (test.as_cell().is_some() || !same_kind) {
        let may_be_missing = matches!(&test, Value::PendingNumber(cell, _) if cell.keeps_missing());
        let holds =
            if may_be_missing { call.convert("test", test)? } else { call.convert::<f64>("test", test)? != 0.0 };
        return Ok(if holds { yes } else { no });
    }
    let [test, yes, no]: [Tensor; 3] =
        [call.convert("test", test)?, call.convert("yes", yes)?, call.convert("no", no)?];
    operators::ensure_no_outer(&[test.shape(), yes.shape(), no.shape()])?;
    let chosen = call.cx.graph.select(test.clone(), yes, no)?;
    let chosen = call.cx.graph.missing_where(&test, chosen)?.boolean_if(is_boolean);
    Ok(match numeric {
        Some(numeric) if !has_matrix => Value::scalar(&mut call.cx.graph, &chosen, numeric)?,
        _ => Value::Matrix(chosen),
    })
}

pub(super) fn replace(call: &mut Invocation) -> ScriptResult<Value> {
    let (target, replacement): (Tensor, _) = match call.get("target")? {
        Value::Frame(frame) => return replace_in_frame(call, &frame),
        target => (call.convert("target", target)?, call.get("replacement")?),
    };
    let found = matches(call, target.clone())?;
    Ok(Value::Matrix(call.cx.graph.select(found, replacement, target)?))
}

pub(super) fn contains(call: &mut Invocation) -> ScriptResult<Value> {
    let found = match call.get("target")? {
        Value::Frame(frame) => {
            let sought: Value = call.get("pattern")?;
            ensure!(!sought.has_cells(), "the pattern of `contains` must be one value");
            let sought = pattern(call.cx, sought, &frame.columns)?;
            frame.equals(&mut call.cx.graph, &sought)?
        }
        target => {
            let target = call.convert("target", target)?;
            matches(call, target)?
        }
    };
    let (count, zero) = (reduced(call, Reduction::Sum, Over::All, &[found], false)?, Value::Integer(0));
    operators::zip(call.cx, Binary::Greater, vec![count, zero])
}

/// Where `target` equals the pattern. NaN matches itself.
fn matches(call: &mut Invocation, target: Tensor) -> ScriptResult<Tensor> {
    let pattern: Tensor = call.get("pattern")?;
    ensure!(pattern.shape().cells() == 1, "the pattern of `{}` must be one number", call.name);
    Ok(call.cx.graph.zip(Binary::Matches, vec![target, pattern])?)
}

pub(super) fn outer(call: &mut Invocation) -> ScriptResult<Value> {
    let (x, y, function): (Tensor, Tensor, _) = (call.get("x")?, call.get("y")?, operator(call)?);
    // `y` may also have a row for each row of `x`, which existing scripts rely on.
    ensure!(
        x.shape().cols == 1
            && [1, x.shape().rows].contains(&y.shape().rows)
            && (y.shape().rows == 1 || y.shape().cols > 1),
        "`outer` takes a column and a row, not {} and {}",
        x.shape(),
        y.shape()
    );
    Ok(Value::Matrix(call.cx.graph.zip_with_missing(function, vec![x, y])?))
}

pub(super) fn named_operator(call: &mut Invocation) -> ScriptResult<Value> {
    let function = operator(call)?;
    zip(call, function)
}

fn operator(call: &mut Invocation) -> ScriptResult<Binary> {
    let symbol: Text = call.get("op")?;
    let named = Binary::ALL.iter().copied().find(|function| function.name() == &*symbol);
    let function =
        Operator::from_symbol(&symbol).and_then(|operator| operators::element_wise_op(operator).ok()).or(named);
    Ok(function.ok_or_else(|| Error::invalid(format!("{:?} is not an operator", &*symbol)))?)
}
