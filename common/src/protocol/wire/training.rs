//! A training as a protocol message. Its bodies are flat lists, so it nests no deeper however long they are.

use std::sync::Arc;

use fedra_proto::{self as proto, train};

use super::{op, present};
use crate::op::{Batching, Body, Instruction, Number, Precision, Stage, Training};
use crate::{Result, Shape};

pub fn encode(training: &Training) -> Result<proto::Train> {
    let numbers = |values: &[usize]| values.iter().map(|&value| value as u32).collect();
    let size = |shape: &Shape| proto::Size { rows: shape.rows as u64, cols: shape.cols as u64 };
    let step = |step: &Instruction| Ok(train::Step { op: Some(op::encode(&step.op)?), inputs: numbers(&step.inputs) });
    let stages = training.stages.iter().map(|Stage { batches, body }| {
        Ok(train::Stage {
            batches: *batches as u64,
            inputs: body.inputs().iter().map(size).collect(),
            steps: body.steps().iter().map(step).collect::<Result<_>>()?,
            next: numbers(body.next()),
        })
    });
    let (first_row, weight, shuffled_passes) = match training.batching {
        Batching::InOrder { first_row, weight } => (first_row as u64, weight.0, None),
        Batching::Shuffled { passes } => (0, 0.0, Some(passes.0)),
    };
    Ok(proto::Train {
        first_row,
        stages: stages.collect::<Result<_>>()?,
        reported: training.reported as u64,
        weight,
        seed: training.seed,
        shuffled_passes,
        single_precision: training.precision == Precision::Single,
    })
}

pub fn decode(training: proto::Train) -> Result<Training> {
    let proto::Train { first_row, stages, reported, weight, seed, shuffled_passes, single_precision } = training;
    let numbers = |values: Vec<u32>| values.into_iter().map(|value| value as usize).collect();
    let step =
        |step: train::Step| Ok(Instruction { op: op::decode(present(step.op, "op")?)?, inputs: numbers(step.inputs) });
    let stages = stages.into_iter().map(|train::Stage { batches, inputs, steps, next }| {
        let inputs = inputs.iter().map(|size| super::shape(size.rows, size.cols)).collect::<Result<_>>()?;
        let body = Body::new(inputs, steps.into_iter().map(step).collect::<Result<_>>()?, numbers(next))?;
        Ok(Stage { batches: batches as usize, body: Arc::new(body) })
    });
    Ok(Training {
        batching: match shuffled_passes {
            Some(passes) => Batching::Shuffled { passes: Number(passes) },
            None => Batching::InOrder { first_row: first_row as usize, weight: Number(weight) },
        },
        stages: stages.collect::<Result<_>>()?,
        reported: reported as usize,
        seed,
        precision: if single_precision { Precision::Single } else { Precision::Double },
    })
}
