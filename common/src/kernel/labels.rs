//! Matrices that are addressed by columns of labels.

use rayon::slice::ParallelSliceMut;

use super::pick::position;
use super::product::SAFE_TERM;
use super::simd::{largest_finite, vectorised};
use super::wide::{self, Wide};
use crate::data::matrix::{SparseBuilder, prefers_sparse};
use crate::memory::Buffer;
use crate::{Dense, Error, Matrix, Result, Shape, Sparse};

/// Up to this many columns, a one-hot matrix is dense. A row then fills one vector, and no sparse kernel is as fast.
const MAX_DENSE_COLS: usize = 8;

/// The cells of a column, one for each row, or else its only cell again and again.
fn down(column: &Dense, rows: usize) -> impl Iterator<Item = f64> {
    let (cells, step) = (column.cells(), usize::from(column.shape().rows > 1));
    (0..rows).map(move |row| cells[row * step])
}

/// Whether each label names one of so many places, as is usual.
fn are_all_labels(labels: &Dense, count: usize) -> bool {
    vectorised(
        #[inline(always)]
        || labels.cells().iter().fold(true, |all, &label| all & (label >= 1.0) & (label <= count as f64)),
    )
}

pub fn one_hot(labels: &Matrix, values: &Matrix, shape: Shape) -> Result<Matrix> {
    let (labels, values) = (labels.to_dense()?, values.to_dense()?);
    let rows = down(&labels, shape.rows).zip(down(&values, shape.rows));
    if shape.cols <= MAX_DENSE_COLS {
        let out = Dense::written(shape, |cells| {
            cells.fill(0.0);
            for (row, (label, value)) in rows.enumerate() {
                if let Some(col) = position(label, shape.cols)? {
                    cells[row * shape.cols + col] = value + 0.0;
                }
            }
            Ok(())
        });
        return Ok(out?.into());
    }
    if let (&[value], true) = (values.cells(), labels.shape().rows == shape.rows && are_all_labels(&labels, shape.cols))
        && value != 0.0
    {
        let columns = Buffer::collect(labels.cells().iter().map(|&label| label as i64 as u32 - 1))?;
        let (starts, cells) = (Buffer::collect(0..shape.rows + 1)?, Buffer::filled(shape.rows, value)?);
        return Ok(Sparse::new(shape, starts, columns, cells.into())?.into());
    }
    let (mut starts, mut stored) = (Buffer::filled(shape.rows + 1, 0)?, 0);
    let (mut columns, mut cells) = (Buffer::filled(shape.rows, 0)?, Buffer::filled(shape.rows, 0.0)?);
    for (end, (label, value)) in starts[1..].iter_mut().zip(rows) {
        if let Some(col) = position(label, shape.cols)?.filter(|_| value != 0.0) {
            (columns[stored], cells[stored]) = (col as u32, value);
            stored += 1;
        }
        *end = stored;
    }
    columns.truncate(stored);
    cells.truncate(stored);
    Ok(Sparse::new(shape, starts, columns, cells.into())?.into())
}

/// Adds each row's weight to the cell that its two labels name.
pub fn table(inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let rows = inputs[0].shape().rows;
    let (a, b, weights) = (inputs[0].to_dense()?, inputs[1].to_dense()?, inputs[2].to_dense()?);
    let entries = down(&a, rows).zip(down(&b, rows)).zip(down(&weights, rows));
    let cell = |a: f64, b: f64| Ok::<_, Error>(position(a, shape.rows)?.zip(position(b, shape.cols)?));
    if largest_finite(inputs[2].stored()) > SAFE_TERM {
        let mut cells = Buffer::filled(shape.cells(), Wide::ZERO)?;
        for ((a, b), weight) in entries {
            let Some((row, col)) = cell(a, b)? else { continue };
            cells[row * shape.cols + col] = cells[row * shape.cols + col] + weight.into();
        }
        return wide::pack(shape, |row, col| cells[row * shape.cols + col]);
    }
    if !prefers_sparse(shape, rows) {
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        // Most tables count one column's labels.
        if let ([1.0], &[weight], true) =
            (b.cells(), weights.cells(), shape.cols == 1 && are_all_labels(&a, shape.rows))
        {
            a.cells().iter().for_each(|&label| cells[label as i64 as usize - 1] += weight);
            return Ok(Dense::new(shape, cells).into());
        }
        for ((a, b), weight) in entries {
            let Some((row, col)) = cell(a, b)? else { continue };
            cells[row * shape.cols + col] += weight;
        }
        return Ok(Dense::new(shape, cells).into());
    }

    let mut sorted = Buffer::with_capacity(rows)?;
    for (order, ((a, b), weight)) in entries.enumerate() {
        let Some((row, col)) = cell(a, b)? else { continue };
        sorted.push(([row as u32, col as u32, order as u32], weight))?;
    }
    sorted.par_sort_unstable_by_key(|&(key, _)| key);
    let mut out = SparseBuilder::new(shape, sorted.len())?;
    for cell in sorted.chunk_by(|a, b| a.0[..2] == b.0[..2]) {
        let [row, col, _] = cell[0].0;
        out.skip_to(row as usize)?;
        out.push(col as usize, cell.iter().fold(0.0, |sum, (_, weight)| sum + weight))?;
    }
    Ok(out.finish()?.into())
}
