//! `unique` and `countDistinct`.

use fedra_common::memory::Buffer;
use fedra_common::op::{Over, Reduction, Unary};
use fedra_common::{Dense, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::Invocation;
use super::categories::distinct_texts;
use crate::script::value::Value;
use crate::script_error::ScriptResult;

pub(super) fn unique(call: &mut Invocation) -> ScriptResult<Value> {
    let x: Tensor = match data(call)? {
        Value::Frame(frame) if frame.has_texts() => return Ok(distinct_texts(call, &frame)?.into()),
        numbers => call.convert("data", numbers)?,
    };
    let values = distinct_values(call, &x)?;
    let values = call.cx.graph.constant(Dense::new(Shape::new(values.len(), 1), values).into());
    Ok(Value::Matrix(values.keeping_missing(x.keeps_missing())))
}

pub(super) fn count_distinct(call: &mut Invocation) -> ScriptResult<Value> {
    let count = match data(call)? {
        Value::Frame(frame) if frame.has_texts() => distinct_texts(call, &frame)?.shape().rows,
        numbers => {
            let x = call.convert("data", numbers)?;
            distinct_values(call, &x)?.len()
        }
    };
    Ok(Value::Integer(count as i64))
}

fn data(call: &mut Invocation) -> ScriptResult<Value> {
    let direction: String = call.get_or("dir", "rc".into())?;
    ensure!(direction == "rc", "`{}` takes all cells together, so `dir` is \"rc\", not {direction:?}", call.name);
    call.get("data")
}

/// The distinct values, rising, with NaN last. Their number decides a shape, so they are forced.
fn distinct_values(call: &mut Invocation, x: &Tensor) -> ScriptResult<Buffer<f64>> {
    let graph = &mut call.cx.graph;
    let is_missing = graph.map(Unary::IsNan, x)?;
    let missing = graph.reduce(Reduction::Sum, Over::All, &[is_missing])?;
    let nodes = [graph.distinct(x)?, graph.local(&missing)?.0];
    call.cx.materialise(&nodes)?;
    let graph = &call.cx.graph;
    let (distinct, missing) =
        graph.distinct_values(&nodes[0]).zip(graph.cells(&nodes[1], 0)).expect("both are materialised");
    let mut values = Buffer::copied(distinct.values())?;
    if missing.get(0, 0) > 0.0 {
        values.push(f64::NAN)?;
    }
    Ok(values)
}
