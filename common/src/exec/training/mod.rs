//! Runs a training's body over each batch in turn.

mod batches;
mod single;

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;

use xxhash_rust::xxh3::xxh3_64;

pub use self::batches::{Batch, for_each_batch};
use self::single::Singles;
use super::pipeline::apply;
use crate::check_cancelled;
use crate::data::Stored;
use crate::memory::Buffer;
use crate::op::{BATCHED_INPUTS, Body, Generator, Op, Precision, Training};
use crate::{Dense, Matrix, Result, Shape};

/// The power of two of a model update's last place. Gradients that have all but vanished would otherwise need the
/// whole range of doubles in a secure sum, at six times the bytes.
pub const UPDATE_UNIT: i32 = -152;

/// How the values of a body are held and computed.
trait Arithmetic {
    type Value: Clone;

    fn import(&mut self, matrix: Matrix) -> Result<Self::Value>;

    fn export(&self, value: &Self::Value) -> Result<Matrix>;

    /// The batch's features or labels.
    fn load(&mut self, batch: &Batch, input: usize) -> Result<Self::Value>;

    fn apply(&mut self, op: &Op, inputs: &[&Self::Value], shape: Shape) -> Result<Self::Value>;

    /// Takes a value that no later step reads.
    fn discard(&mut self, _: Self::Value) {}
}

/// The kernels that every other op runs.
struct Doubles;

impl Arithmetic for Doubles {
    type Value = Matrix;

    fn import(&mut self, matrix: Matrix) -> Result<Matrix> {
        Ok(matrix)
    }

    fn export(&self, value: &Matrix) -> Result<Matrix> {
        Ok(value.clone())
    }

    fn load(&mut self, batch: &Batch, input: usize) -> Result<Matrix> {
        batch.matrix(input)
    }

    fn apply(&mut self, op: &Op, inputs: &[&Matrix], _: Shape) -> Result<Matrix> {
        apply(op, inputs)
    }
}

/// The model update of one range: a column with the reported values' cells after the last batch, times the weight.
pub(super) fn train(training: &Training, inputs: &[&Stored], shape: Shape, cancelled: &AtomicBool) -> Result<Matrix> {
    let reported = match training.precision {
        Precision::Double => fold(Doubles, training, inputs, cancelled)?,
        Precision::Single => fold(Singles::default(), training, inputs, cancelled)?,
    };
    let (mut cells, weight) = (Buffer::filled(shape.cells(), 0.0)?, training.weight(inputs[0].shape().rows));
    let mut unwritten = &mut cells[..];
    for value in &reported {
        value.write_cells(unwritten.split_off_mut(..value.shape().cells()).expect("a cell for each"));
    }
    for cell in cells.iter_mut() {
        *cell = at_resolution(*cell * weight);
    }
    Ok(Dense::new(shape, cells).into())
}

/// The reported values after the last batch.
fn fold<A: Arithmetic>(
    mut arithmetic: A,
    training: &Training,
    inputs: &[&Stored],
    cancelled: &AtomicBool,
) -> Result<Vec<Matrix>> {
    let mut import =
        |values: &[&Stored]| values.iter().map(|value| arithmetic.import(value.whole()?)).collect::<Result<Vec<_>>>();
    let mut carried = import(&inputs[training.carried()])?;
    let stages = training.bodies(inputs).map(|(body, constants)| Ok((body, last_reads(body), import(constants)?)));
    let stages = stages.collect::<Result<Vec<_>>>()?;
    for_each_batch(training, inputs, cancelled, |batch| {
        let (body, last_reads, constants) = &stages[batch.stage];
        let rows = (0..BATCHED_INPUTS).map(|input| arithmetic.load(batch, input)).collect::<Result<Vec<_>>>()?;
        let mut values = Vec::from_iter(rows.into_iter().chain(carried.drain(..)).chain(constants.clone()).map(Some));
        for step in body.steps() {
            check_cancelled(cancelled)?;
            let op = reseeded(&step.op, [training.seed, batch.span.start as u64, batch.span.end as u64]);
            let read = step.inputs.iter().map(|&input| values[input].as_ref().expect("it lives to its last read"));
            let at = values.len();
            let value = arithmetic.apply(&op, &Vec::from_iter(read), body.shapes()[at])?;
            values.push(Some(value).filter(|_| last_reads[at] > at));
            for &input in step.inputs.iter().filter(|&&input| last_reads[input] == at) {
                values[input].take().into_iter().for_each(|value| arithmetic.discard(value));
            }
        }
        carried.extend(body.next().iter().map(|&next| values[next].clone().expect("it outlives the batch")));
        Ok(())
    })?;
    carried[..training.reported].iter().map(|value| arithmetic.export(value)).collect()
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
