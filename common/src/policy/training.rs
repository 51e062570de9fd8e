//! The rules within a batch of training. No rows are counted there, since a network's units are each active for only
//! some. Instead the graph must treat all rows of a batch alike, and carry none of them on.

use super::{Exposure, Role, refusal};
use crate::op::{Aggregate, Axis, BATCHED_INPUTS, Body, ElementWise, Flow, Instruction, Move, Over, Training};
use crate::{Result, Shape};

/// Whether a site that releases only aggregates will run a training on these inputs.
pub fn check(training: &Training, inputs: &[Exposure]) -> Result<()> {
    let batched = &inputs[..BATCHED_INPUTS];
    if batched.iter().any(|input| input.has_records_across()) {
        return Err(refusal("it trains only on batches of its rows").with_help("keep the data's rows as the rows"));
    }
    inputs[training.carried()].iter().try_for_each(|start| start.may_leave())?;
    for (body, constants) in training.bodies(inputs) {
        constants.iter().try_for_each(|constant| constant.may_leave())?;
        // A carried value may start out the same all along, but it need not stay so.
        let carried = body.shapes()[training.carried()].iter().map(|&shape| Exposure::of_shape(shape));
        let mut values: Vec<Exposure> = batched.iter().copied().chain(carried).collect();
        values.extend(constants);
        for step in body.steps() {
            values.push(after(step, body, &values)?);
        }
        if body.next().iter().any(|&next| values[next].holds_records()) {
            return Err(refusal("this would put a value for each row of a batch into the model")
                .with_help("sum each gradient over the batch, as `t(X) %*% dout` and `colSums(dout)` do"));
        }
    }
    Ok(())
}

/// The exposure of a step's result, given those of the `values` before it.
fn after(Instruction { op, inputs }: &Instruction, body: &Body, values: &[Exposure]) -> Result<Exposure> {
    let (shape, batch_rows) = (body.shapes()[values.len()], body.batch_rows());
    let shapes: Vec<Shape> = inputs.iter().map(|&input| body.shapes()[input]).collect();
    let inputs: Vec<Exposure> = inputs.iter().map(|&input| values[input]).collect();
    // Random numbers of another height than the batch are for the model.
    if op.is_random() && shape.rows != batch_rows {
        return Ok(Exposure::of_shape(shape));
    }
    let has_records = |axis| inputs.iter().any(|input| input.along(axis) == Role::Records);
    let has_any = Axis::BOTH.into_iter().any(has_records);
    let treats_rows_alike = match op.flow() {
        Flow::Generated(_) | Flow::Product { .. } | Flow::Move(Move::Transpose) => true,
        Flow::ElementWise(ElementWise::Arithmetic | ElementWise::Opaque | ElementWise::InTable) => true,
        Flow::ElementWise(ElementWise::Check | ElementWise::ByPosition) => !has_any,
        Flow::Move(Move::Diagonal { .. }) | Flow::Training(_) => !has_any,
        Flow::Move(Move::Slice(axis, _) | Move::Bind(axis) | Move::Reverse(axis) | Move::Filter(axis))
        | Flow::Scan(axis) => !has_records(axis),
        Flow::Move(Move::Assign { .. }) => {
            Axis::BOTH.into_iter().all(|axis| !has_records(axis) || axis.length(shapes[1]) == axis.length(shape))
        }
        Flow::Move(Move::Reshape) => !has_any || (!has_records(Axis::Cols) && shape.rows.is_multiple_of(batch_rows)),
        Flow::WithinRows | Flow::Lookup | Flow::Table => !has_records(Axis::Cols),
        Flow::Reduce(_) if op.aggregate().is_some_and(blends_rows) => true,
        Flow::Reduce(Over::Rows) => !has_records(Axis::Rows),
        Flow::Reduce(Over::Cols) => !has_records(Axis::Cols),
        Flow::Reduce(Over::All) => !has_any,
        Flow::AcrossRows(_) if op.aggregate().is_some_and(blends_rows) => !has_records(Axis::Cols),
        Flow::AcrossRows(_) | Flow::Keyed(_) => !has_any,
    };
    if !treats_rows_alike {
        return Err(refusal(&format!("in training `{op}` could single out a row of the batch"))
            .with_help("compute on all rows of the batch alike, and sum over them"));
    }
    Exposure::after(op, &inputs, shape)
}

/// Whether every row goes into the aggregate in the same way, so that none is picked out by its rank or its value.
fn blends_rows(aggregate: Aggregate) -> bool {
    match aggregate {
        Aggregate::Reduce(reduction, _) | Aggregate::Grouped(reduction) => !reduction.gives_single_values(),
        Aggregate::Products { .. } | Aggregate::Multilinear | Aggregate::Table(_) | Aggregate::Count => true,
        Aggregate::Running(_) | Aggregate::Distinct | Aggregate::Quantiles => false,
        Aggregate::PartialLikelihood | Aggregate::Model(_) | Aggregate::Histogram => false,
    }
}
