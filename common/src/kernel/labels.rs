//! Matrices that are addressed by columns of labels.

use rayon::slice::ParallelSliceMut;

use super::pick::position;
use super::product::SAFE_TERM;
use super::simd::largest_finite;
use super::sparse_zip::broadcast_cell;
use super::wide::{self, Wide};
use crate::data::BLOCK_ROWS;
use crate::data::matrix::{SparseBuilder, prefers_sparse};
use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape};

pub fn one_hot(labels: &Matrix, values: &Matrix, shape: Shape) -> Result<Matrix> {
    let mut out = SparseBuilder::new(shape, shape.rows)?;
    for row in 0..shape.rows {
        if let Some(col) = position(broadcast_cell(labels, row, 0), shape.cols)? {
            out.push(col, broadcast_cell(values, row, 0) + 0.0)?;
        }
        out.end_row()?;
    }
    let out = Matrix::from(out.finish()?);
    let any_block = Shape::new(BLOCK_ROWS, shape.cols);
    if prefers_sparse(any_block, any_block.rows) { Ok(out) } else { Ok(out.to_dense()?.into_owned().into()) }
}

/// Adds each row's weight to the cell that its two labels name.
pub fn table(inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let rows = inputs[0].shape().rows;
    let entries = (0..rows).filter_map(|row| {
        let [a, b, weight] = [0, 1, 2].map(|input| broadcast_cell(inputs[input], row, 0));
        let cell = position(a, shape.rows).and_then(|a| Ok(a.zip(position(b, shape.cols)?)));
        cell.map(|cell| cell.map(|(a, b)| (a, b, weight))).transpose()
    });
    if largest_finite(inputs[2].stored()) > SAFE_TERM {
        let mut cells = Buffer::filled(shape.cells(), Wide::ZERO)?;
        for entry in entries {
            let (row, col, weight) = entry?;
            cells[row * shape.cols + col] = cells[row * shape.cols + col] + weight.into();
        }
        return wide::pack(shape, |row, col| cells[row * shape.cols + col]);
    }
    if !prefers_sparse(shape, rows) {
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        for entry in entries {
            let (row, col, weight) = entry?;
            cells[row * shape.cols + col] += weight;
        }
        return Ok(Dense::new(shape, cells).into());
    }

    let mut sorted = Buffer::with_capacity(rows)?;
    for (order, entry) in entries.enumerate() {
        let (row, col, weight) = entry?;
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
