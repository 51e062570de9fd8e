//! The distinct values of a matrix, each with the number of rows that hold it.
//!
//! How many there are depends on the data, but an op's shape must not. So they travel as a sparse matrix of the
//! greatest width, which takes room only for what it holds: rising values in its first row, counts in its second.

use rayon::slice::ParallelSliceMut;

use crate::data::matrix::{MAX_DIMENSION, SparseBuilder};
use crate::memory::Buffer;
use crate::{Matrix, Result, Shape, ensure};

pub const SHAPE: Shape = Shape::new(2, MAX_DIMENSION);

/// Each value and its count, from a matrix of the shape [`SHAPE`].
pub fn iter(levels: &Matrix) -> impl ExactSizeIterator<Item = (f64, f64)> {
    levels.stored_in_row(1).iter().enumerate().map(|(position, &count)| (levels.get(0, position), count))
}

/// NaN is left out. A row counts once for a value, however many of its cells hold it.
pub fn of(x: &Matrix) -> Result<Matrix> {
    let Shape { rows, cols } = x.shape();
    let mut values = Buffer::with_capacity(x.stored().iter().filter(|cell| !cell.is_nan()).count())?;
    let mut rows_with_zero = 0;
    for row in 0..rows {
        let (start, cells) = (values.len(), x.stored_in_row(row));
        rows_with_zero += usize::from(cells.len() < cols || cells.contains(&0.0));
        cells.iter().filter(|&&cell| cell != 0.0 && !cell.is_nan()).try_for_each(|&cell| values.push(cell))?;
        if values.len() > start + 1 {
            let kept = deduplicate(&mut values[start..]);
            values.truncate(start + kept);
        }
    }
    values.par_sort_unstable_by(f64::total_cmp);
    let (negative, positive) = values.split_at(values.partition_point(|&value| value < 0.0));
    let zero = (rows_with_zero > 0).then_some((0.0, rows_with_zero as f64));
    pack(runs(negative).chain(zero).chain(runs(positive)))
}

/// A row for each of `x`'s and a column for each of its distinct values, with a 1 where the row holds the value.
pub fn holders(x: &Matrix) -> Result<Matrix> {
    let values = Buffer::collect(iter(&of(x)?).map(|(value, _)| value))?;
    let (mut out, mut held) = (SparseBuilder::new(Shape::new(x.shape().rows, values.len()), 0)?, Buffer::new());
    for row in 0..x.shape().rows {
        let cells = x.stored_in_row(row);
        let unstored = (cells.len() < x.shape().cols).then_some(&0.0);
        held.truncate(0);
        for cell in cells.iter().chain(unstored).filter(|cell| !cell.is_nan()) {
            held.push(values.partition_point(|value| value < cell))?;
        }
        held.sort_unstable();
        held.chunk_by(|a, b| a == b).try_for_each(|same| out.push(same[0], 1.0))?;
        out.end_row()?;
    }
    Ok(out.finish()?.into())
}

/// The levels of all ranges together, in one sort however many ranges there are.
pub(crate) fn merge<'a>(ranges: impl IntoIterator<Item = &'a Matrix>) -> Result<Matrix> {
    let mut all = Buffer::new();
    ranges.into_iter().flat_map(iter).try_for_each(|level| all.push(level))?;
    all.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    pack(all.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|(_, count)| count).sum())))
}

/// Moves one of each value to the front, and tells how many those are.
fn deduplicate(values: &mut [f64]) -> usize {
    values.sort_unstable_by(f64::total_cmp);
    let mut kept = 0;
    for at in 0..values.len() {
        values[kept] = values[at];
        kept += usize::from(kept == 0 || values[kept - 1] != values[at]);
    }
    kept
}

fn runs(sorted: &[f64]) -> impl Iterator<Item = (f64, f64)> + Clone {
    sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64))
}

fn pack(levels: impl Iterator<Item = (f64, f64)> + Clone) -> Result<Matrix> {
    let length = levels.clone().count();
    ensure!(length <= SHAPE.cols, "there are more than {} distinct values", SHAPE.cols);
    let mut out = SparseBuilder::new(SHAPE, 2 * length)?;
    levels.clone().enumerate().try_for_each(|(position, (value, _))| out.push(position, value))?;
    out.end_row()?;
    levels.enumerate().try_for_each(|(position, (_, count))| out.push(position, count))?;
    out.end_row()?;
    Ok(out.finish()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_counts_once_in_either_form_and_ranges_add_up() {
        let cells = [2.0, 2.0, -1.0, 0.0, f64::NAN, -0.0, 2.0, 0.0, 7.0];
        let dense = Matrix::from_cells(Shape::new(3, 3), &cells).unwrap();
        let ranges = [of(&dense.slice_rows(0..2)).unwrap(), of(&dense.slice_rows(2..3)).unwrap()];
        let sparse: Matrix = dense.to_sparse().unwrap().into_owned().into();
        for levels in [of(&dense), of(&sparse), merge(&ranges)] {
            assert_eq!(iter(&levels.unwrap()).collect::<Vec<_>>(), [(-1.0, 1.0), (0.0, 2.0), (2.0, 2.0), (7.0, 1.0)]);
        }
        for x in [dense, sparse] {
            let expected = [1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 1, 1].map(f64::from);
            assert_eq!(holders(&x).unwrap().to_dense().unwrap().cells(), expected);
        }
    }
}
