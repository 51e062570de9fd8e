//! Sorts the rows of a matrix that need not fit in memory: runs are sorted there, spooled, and then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::slice::ParallelSliceMut;

use crate::data::streamed::{Collector, Cursor, Spill};
use crate::data::{BLOCK_ROWS, Stored, spans};
use crate::memory::{self, Buffer};
use crate::{Result, Shape};

/// A run takes no more than one part in so many of the free budget. Jobs share that, and a run is held twice.
const FREE_MEMORY_PER_RUN: usize = 8;

/// The first `cols` columns of `x`, and after them each row's position, in the order of the rows' keys. Rows with equal
/// keys keep their order. With no `spill`, all rows are one run.
pub fn sorted_rows<K>(x: &Stored, cols: usize, key: impl Fn(&[f64]) -> K, spill: Option<&Spill>) -> Result<Stored>
where
    K: Copy + Ord + Send,
{
    let (rows, shape) = (x.shape().rows, Shape::new(x.shape().rows, cols + 1));
    let run_rows = match spill {
        Some(_) => (memory::available() / FREE_MEMORY_PER_RUN / (8 * x.shape().cols + 32)).max(BLOCK_ROWS),
        None => rows,
    };
    let mut runs = Collector::new(shape, spill)?;
    for run in spans(0..rows, run_rows) {
        let cells = x.rows(run.clone())?;
        let cells = cells.to_dense()?;
        let mut order = Buffer::collect((0..run.len()).map(|row| (key(cells.row(row)), row as u32)))?;
        order.par_sort_unstable();
        for &(_, row) in order.iter() {
            let out = runs.next_rows(1)?;
            out[..cols].copy_from_slice(&cells.row(row as usize)[..cols]);
            out[cols] = (run.start + row as usize) as f64;
        }
    }
    let runs = runs.finish()?;
    if rows <= run_rows { Ok(runs) } else { merged(&runs, run_rows, key, Collector::new(shape, spill)?) }
}

/// Merges sorted runs of this many rows, which lie one below the other.
fn merged<K: Ord>(runs: &Stored, run_rows: usize, key: impl Fn(&[f64]) -> K, mut out: Collector) -> Result<Stored> {
    let rows = runs.shape().rows;
    // All cursors together hold as much as one run.
    let piece_rows = (run_rows / rows.div_ceil(run_rows)).clamp(1, runs.piece_rows());
    let (mut cursors, mut heads) = (Vec::new(), BinaryHeap::new());
    for first in (0..rows).step_by(run_rows) {
        let mut cursor = Cursor::with_piece_rows(runs, piece_rows)?;
        heads.push(Reverse((key(cursor.row(first)?), first)));
        cursors.push(cursor);
    }
    while let Some(Reverse((_, row))) = heads.pop() {
        let (cursor, next) = (&mut cursors[row / run_rows], row + 1);
        out.next_rows(1)?.copy_from_slice(cursor.row(row)?);
        if next < rows && !next.is_multiple_of(run_rows) {
            heads.push(Reverse((key(cursor.row(next)?), next)));
        }
    }
    out.finish()
}
