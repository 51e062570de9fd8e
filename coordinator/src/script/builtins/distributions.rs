//! Distribution functions and quantiles, of numbers or cell by cell.

use fedra_common::op::{Distribution, Op, Probability};
use fedra_common::text::double;
use fedra_common::{Error, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use crate::script::operators::ensure_no_outer;
use crate::script::value::{Numeric, Value};
use crate::script_error::ScriptResult;

pub(super) fn cdf(call: &mut Invocation, distribution: Option<Distribution>) -> ScriptResult<Value> {
    probability(call, distribution, false)
}

pub(super) fn icdf(call: &mut Invocation, distribution: Option<Distribution>) -> ScriptResult<Value> {
    probability(call, distribution, true)
}

fn probability(call: &mut Invocation, distribution: Option<Distribution>, inverse: bool) -> ScriptResult<Value> {
    let distribution = distribution.map_or_else(|| named_distribution(call), Ok)?;
    let mut operands: Vec<Value> = vec![call.get("target")?];
    if inverse {
        ensure_within(call, "target", &operands[0], "from 0 to 1", |p| (0.0..=1.0).contains(&p))?;
    }
    for &(name, default) in distribution.parameters() {
        let value = match default {
            Some(default) => call.get_or(name, Value::Double(default))?,
            None => call.get(name)?,
        };
        if name != "mean" {
            ensure_within(call, name, &value, "above 0", |parameter| parameter > 0.0)?;
        }
        operands.push(value);
    }
    for (name, _) in Distribution::ALL.iter().flat_map(|other| other.parameters()) {
        ensure!(call.optional::<Value>(name)?.is_none(), "the {} distribution has no `{name}`", distribution.name());
    }

    let op = Op::Probability(Probability { distribution, inverse, upper: !call.get_or("lower.tail", true)? });
    let has_matrix = operands.iter().any(Value::has_cells);
    let inputs = operands.into_iter().map(|operand| call.cx.get(operand)).collect::<ScriptResult<Vec<Tensor>>>()?;
    ensure_no_outer(&inputs.iter().map(Tensor::shape).collect::<Vec<_>>())?;
    let result = call.cx.graph.apply_either(op.clone(), op, &inputs)?;
    Ok(if has_matrix { Value::Matrix(result) } else { Value::scalar(&mut call.cx.graph, &result, Numeric::Double)? })
}

fn named_distribution(call: &mut Invocation) -> ScriptResult<Distribution> {
    let name: String = call.get("dist")?;
    let distribution =
        Distribution::ALL.into_iter().find(|distribution| distribution.name().eq_ignore_ascii_case(&name));
    Ok(distribution.ok_or_else(|| {
        Error::invalid(format!("`dist` is one of {:?}, not {name:?}", Distribution::ALL.map(Distribution::name)))
    })?)
}

/// Fails for a scalar that is out of range, which is a mistake in the script. In a matrix it is data, and gives NaN.
fn ensure_within(
    call: &mut Invocation,
    parameter: &str,
    value: &Value,
    range: &str,
    holds: fn(f64) -> bool,
) -> ScriptResult<()> {
    if !value.has_cells() {
        let (number, name): (f64, _) = (call.convert(parameter, value.clone())?, call.name);
        ensure!(number.is_nan() || holds(number), "`{parameter}` of `{name}` must be {range}, not {}", double(number));
    }
    Ok(())
}
