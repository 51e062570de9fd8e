//! The mini-batches of a range, in the order of its rows or shuffled.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::data::{Stored, spans};
use crate::kernel::pick::take_rows_or;
use crate::memory::Buffer;
use crate::op::{BATCHED_INPUTS, Batching, Training};
use crate::{Matrix, Result, check_cancelled};

/// Rows are shuffled within a window of about this many cells, so that rows on a disk need not be read one by one.
const WINDOW_CELLS: usize = 1 << 20;

/// A window is filled with this many runs of consecutive rows, from all over the range.
const RUNS_IN_WINDOW: usize = 256;

pub struct Batch<'a> {
    /// The position of its stage in the training.
    pub stage: usize,
    /// Its place among all the rows that the training takes, which tells it from the other batches.
    pub span: Range<usize>,
    /// Its rows, by their positions in the range. They repeat only if the range has fewer than a batch.
    pub rows: &'a [u32],
    /// Features and labels that include the batch's, and the place of each of its rows in those.
    pub source: &'a [Matrix; BATCHED_INPUTS],
    pub places: &'a [u32],
}

impl Batch<'_> {
    /// The batch's features or labels.
    pub fn matrix(&self, input: usize) -> Result<Matrix> {
        let source = &self.source[input];
        if self.places.iter().copied().eq(0..source.shape().rows as u32) {
            return Ok(source.clone());
        }
        take_rows_or(&source.clone().into(), self.places, 0.0)
    }
}

/// Visits each batch in turn, until the job is cancelled. `inputs` are the training's, and have passed its shape rule.
pub fn for_each_batch(
    training: &Training,
    inputs: &[&Stored],
    cancelled: &AtomicBool,
    mut visit: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    let mut visit = |batch: &Batch| check_cancelled(cancelled).and_then(|()| visit(batch));
    let Batching::InOrder { first_row, .. } = training.batching else { return shuffled(training, inputs, visit) };
    let mut end = first_row;
    for (stage, (size, count)) in training.batches(inputs[0].shape().rows).enumerate().filter(|(_, it)| it.1 > 0) {
        let places = &Buffer::collect(0..size as u32)?;
        for span in spans(end..end + count * size, size) {
            let source = &[inputs[0].rows(span.clone())?, inputs[1].rows(span.clone())?];
            let rows = &Buffer::collect(span.start as u32..span.end as u32)?;
            visit(&Batch { stage, span, rows, source, places })?;
        }
        end += count * size;
    }
    Ok(())
}

fn shuffled(training: &Training, inputs: &[&Stored], mut visit: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
    let (length, cols) = (inputs[0].shape().rows, inputs[0].shape().cols + inputs[1].shape().cols);
    let (size, count) = training.batches(length).next().expect("a shuffled training has one stage");
    let window_rows = (WINDOW_CELLS / cols.max(1)).max(1).next_multiple_of(size);
    let run_rows = window_rows.div_ceil(RUNS_IN_WINDOW);
    let (mut random, mut taken) = (ChaCha8Rng::seed_from_u64(training.seed), 0);
    while taken < count {
        let mut runs = Buffer::collect((0..length as u32).step_by(run_rows))?;
        runs.shuffle(&mut random);
        let mut order = runs.iter().flat_map(|&first| first..length.min(first as usize + run_rows) as u32);
        let mut left = length;
        while left > 0 && taken < count {
            // Rows that would not fill a batch join the window before them.
            let here = if left < window_rows + size { left } else { window_rows };
            left -= here;
            let mut rows = Buffer::collect_all(order.by_ref().take(here))?;
            rows.shuffle(&mut random);
            // The last batch is filled up from the first.
            for at in 0..here.next_multiple_of(size) - here {
                rows.push(rows[at])?;
            }
            let (source, places) = &window(inputs, &rows)?;
            for (rows, places) in rows.chunks(size).zip(places.chunks(size)).take(count - taken) {
                visit(&Batch { stage: 0, span: taken * size..(taken + 1) * size, rows, source, places })?;
                taken += 1;
            }
        }
    }
    Ok(())
}

/// Features and labels that hold these rows, and the place of each row in them.
fn window(inputs: &[&Stored], rows: &[u32]) -> Result<([Matrix; BATCHED_INPUTS], Buffer<u32>)> {
    if let [Stored::Plain(features), Stored::Plain(labels), ..] = inputs {
        return Ok(([features.clone(), labels.clone()], Buffer::copied(rows)?));
    }
    let source = [take_rows_or(inputs[0], rows, 0.0)?, take_rows_or(inputs[1], rows, 0.0)?];
    Ok((source, Buffer::collect(0..rows.len() as u32)?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Shape;
    use crate::op::{Body, Number, Precision, Stage};

    /// The batches of 10 from so many rows, which are wide enough to need several windows.
    fn batches(rows: usize, passes: f64, seed: u64) -> Vec<Vec<u32>> {
        let inputs = [8192, 1].map(|cols| Stored::from(Matrix::zeros(Shape::new(rows, cols)).unwrap()));
        let body = Body::new(inputs.iter().map(|it| it.shape().with_rows(10)).collect(), vec![], vec![]).unwrap();
        let training = Training {
            batching: Batching::Shuffled { passes: Number(passes) },
            stages: vec![Stage { batches: 0, body: Arc::new(body) }],
            reported: 0,
            seed,
            precision: Precision::Double,
        };
        let mut found = Vec::new();
        let keep = |batch: &Batch| {
            found.push(batch.rows.to_vec());
            Ok(())
        };
        for_each_batch(&training, &inputs.each_ref(), &AtomicBool::new(false), keep).unwrap();
        found
    }

    fn distinct(mut rows: Vec<u32>) -> usize {
        rows.sort_unstable();
        rows.dedup();
        rows.len()
    }

    #[test]
    fn each_pass_takes_every_row_in_full_batches_of_different_rows() {
        for rows in [0, 3, 10, 11, 130, 131, 139, 140, 1003] {
            let found = batches(rows, 2.0, 1);
            assert_eq!(found.len(), 2 * rows.div_ceil(10));
            assert!(found.iter().all(|batch| batch.len() == 10 && distinct(batch.clone()) == rows.min(10)), "{rows}");
            for pass in found.chunks(rows.div_ceil(10).max(1)) {
                assert_eq!(distinct(pass.concat()), rows);
            }
        }
    }

    #[test]
    fn the_order_follows_from_the_seed_and_mixes_the_whole_range() {
        let found = batches(1000, 2.0, 1);
        assert_eq!(found, batches(1000, 2.0, 1));
        assert_ne!(found, batches(1000, 2.0, 2));
        assert_ne!(found[..100], found[100..]);
        assert_eq!(batches(1000, 0.25, 1), found[..25]);
        let mixes_halves = |batch: &&Vec<u32>| (1..10).contains(&batch.iter().filter(|&&row| row < 500).count());
        assert!(found.iter().filter(mixes_halves).count() > 190);
    }
}
