//! Runs a training's body over each batch in turn.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;

use xxhash_rust::xxh3::xxh3_64;

use super::pipeline::apply;
use crate::check_cancelled;
use crate::data::Stored;
use crate::memory::Buffer;
use crate::op::{BATCHED_INPUTS, Body, Generator, Op, Training};
use crate::{Dense, Matrix, Result, Shape};

/// The power of two of a model update's last place. Gradients that have all but vanished would otherwise need the
/// whole range of doubles in a secure sum, at six times the bytes.
pub const UPDATE_UNIT: i32 = -152;

/// The model update of one range: a column with the reported values' cells after the last batch, times the weight.
pub fn train(training: &Training, inputs: &[&Stored], shape: Shape, cancelled: &AtomicBool) -> Result<Matrix> {
    let in_memory = |values: &[&Stored]| values.iter().map(|value| value.whole()).collect::<Result<Vec<Matrix>>>();
    let mut carried = in_memory(&inputs[training.carried()])?;
    for (body, constants, batches) in training.schedule(inputs) {
        let (last_reads, constants) = (last_reads(body), in_memory(constants)?);
        for rows in batches {
            check_cancelled(cancelled)?;
            let batch = inputs[..BATCHED_INPUTS].iter().map(|input| input.rows(rows.clone()));
            let batch = batch.collect::<Result<Vec<_>>>()?.into_iter();
            let mut values: Vec<_> = batch.chain(carried).chain(constants.iter().cloned()).map(Some).collect();
            for step in body.steps() {
                check_cancelled(cancelled)?;
                let (at, op) = (values.len(), reseeded(&step.op, [training.seed, rows.start as u64, rows.end as u64]));
                let read = step.inputs.iter().map(|&input| values[input].as_ref().expect("it lives to its last read"));
                let value = apply(&op, &read.collect::<Vec<_>>())?;
                values.push(Some(value).filter(|_| last_reads[at] > at));
                for &input in step.inputs.iter().filter(|&&input| last_reads[input] == at) {
                    values[input] = None;
                }
            }
            carried = body.next().iter().map(|&next| values[next].clone().expect("it outlives the batch")).collect();
        }
    }

    let mut cells = Buffer::filled(shape.cells(), 0.0)?;
    let mut unwritten = &mut cells[..];
    for value in &carried[..training.reported] {
        value.write_cells(unwritten.split_off_mut(..value.shape().cells()).expect("a cell for each"));
    }
    for cell in cells.iter_mut() {
        *cell = at_resolution(*cell * training.weight.0);
    }
    Ok(Dense::new(shape, cells).into())
}

/// Rounds to a multiple of [`UPDATE_UNIT`]. Only a number near the bottom of single precision's range changes.
fn at_resolution(cell: f64) -> f64 {
    let unit = 2_f64.powi(UPDATE_UNIT);
    if cell.abs() < unit / f64::EPSILON { (cell / unit).round_ties_even() * unit } else { cell }
}

/// For each value, the last step that reads it.
fn last_reads(body: &Body) -> Vec<usize> {
    let mut last_reads = vec![0; body.shapes().len()];
    for (step, at) in body.steps().iter().zip(body.inputs().len()..) {
        for &input in step.inputs.iter() {
            last_reads[input] = at;
        }
    }
    for &next in body.next().iter() {
        last_reads[next] = usize::MAX;
    }
    last_reads
}

/// Reseeds a random generator so that it draws anew for each batch. Its shape goes into the seed too, so that noise for
/// the model, which may leave a site, tells nothing of the numbers that were drawn for rows.
fn reseeded(op: &Op, batch: [u64; 3]) -> Cow<'_, Op> {
    let Op::Generate { mut generator, first_row, shape } = *op else { return Cow::Borrowed(op) };
    if let Generator::Random { seed, .. } | Generator::Permutation { seed, .. } = &mut generator {
        let words = [batch, [*seed, shape.rows as u64, shape.cols as u64]].map(|words| words.map(u64::to_le_bytes));
        *seed = xxh3_64(words.as_flattened().as_flattened());
    }
    Cow::Owned(Op::Generate { generator, first_row, shape })
}
