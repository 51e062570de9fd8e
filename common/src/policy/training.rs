//! The rules within a batch of training. No rows are counted there, since a network's units are each active for only
//! some. Instead the graph must treat all rows of a batch alike, and carry none of them on.

use super::{Exposure, Role, refusal};
use crate::op::{Axis, BATCHED_INPUTS, Body, Generator, Instruction, Op, Over, Reduction, Training};
use crate::{Result, Shape};

const AXES: [Axis; 2] = [Axis::Rows, Axis::Cols];

pub fn check(training: &Training, inputs: &[Exposure]) -> Result<()> {
    let batched = &inputs[..BATCHED_INPUTS];
    if batched.iter().any(|input| input.has_records_across()) {
        return Err(refusal("it trains only on batches of its rows").with_help("keep the data's rows as the rows"));
    }
    inputs[training.carried()].iter().try_for_each(|start| start.may_leave())?;
    for (body, constants, _) in training.schedule(inputs) {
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

fn after(Instruction { op, inputs }: &Instruction, body: &Body, values: &[Exposure]) -> Result<Exposure> {
    let (shape, batch_rows) = (body.shapes()[values.len()], body.batch_rows());
    let shapes: Vec<Shape> = inputs.iter().map(|&input| body.shapes()[input]).collect();
    let inputs: Vec<Exposure> = inputs.iter().map(|&input| values[input]).collect();
    let has_records =
        |axis| inputs.iter().any(|input| Role::Records == if axis == Axis::Rows { input.rows } else { input.cols });
    let has_any = AXES.into_iter().any(has_records);
    let treats_rows_alike = match *op {
        // Random numbers of another height than the batch are for the model.
        Op::Generate { generator: Generator::Random { .. }, .. } if shape.rows != batch_rows => {
            return Ok(Exposure::of_shape(shape));
        }
        Op::Reduce(Reduction::Min | Reduction::Max | Reduction::IndexMin | Reduction::IndexMax, over) => match over {
            Over::Rows => !has_records(Axis::Rows),
            Over::Cols => !has_records(Axis::Cols),
            Over::All => !has_any,
        },
        Op::Generate { .. } | Op::Map(_) | Op::Zip(_) | Op::Select | Op::Probability(_) | Op::Search { .. } => true,
        Op::Reduce(..) | Op::Product | Op::Cross { .. } | Op::Transpose => true,
        Op::Slice(axis, _) | Op::Bind(axis) | Op::Reverse(axis) | Op::Scan(_, axis) | Op::Filter { axis, .. } => {
            !has_records(axis)
        }
        Op::Assign { .. } => AXES.into_iter().all(|it| !has_records(it) || it.length(shapes[1]) == it.length(shape)),
        Op::Reshape(_) => !has_any || (!has_records(Axis::Cols) && shape.rows.is_multiple_of(batch_rows)),
        Op::OneHot { .. } | Op::Lookup | Op::Table(_) | Op::Grouped(_) | Op::ConvOrPool(..) => !has_records(Axis::Cols),
        Op::Carry(_) => !has_any,
        Op::Diagonal { .. } | Op::Band { .. } | Op::Distinct | Op::Numbers { .. } | Op::QuantileQuery(_) => !has_any,
        Op::PartialLikelihood(_) | Op::Order { .. } | Op::QuantileUpdate(_) | Op::Algebra(_) | Op::Train(_) => !has_any,
    };
    if !treats_rows_alike {
        return Err(refusal(&format!("in training `{op}` could single out a row of the batch"))
            .with_help("compute on all rows of the batch alike, and sum over them"));
    }
    Exposure::after(op, &inputs, shape)
}
