//! Ops that move cells without changing them.

use std::ops::Range;

use crate::data::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::op::Axis;
use crate::{Dense, Matrix, Result, Shape, Sparse};

/// `cbind` fills this many cells at a time, input by input, so that they stay in the cache.
const STRIP_CELLS: usize = 2048;

/// Fills `to` with the first cells of `from`. A table's rows are often so short that a call to copy them costs more
/// than the copy.
#[inline(always)]
pub fn copy_row(to: &mut [f64], from: &[f64]) {
    match to.len() {
        1 => to[..1].copy_from_slice(&from[..1]),
        2 => to[..2].copy_from_slice(&from[..2]),
        3 => to[..3].copy_from_slice(&from[..3]),
        4 => to[..4].copy_from_slice(&from[..4]),
        len => to.copy_from_slice(&from[..len]),
    }
}

pub fn transpose(x: &Matrix) -> Result<Matrix> {
    let shape = x.shape().transposed();
    match x {
        Matrix::Dense(dense) if shape.rows <= 1 || shape.cols <= 1 => Ok(dense.reshaped(shape).into()),
        Matrix::Dense(dense) => {
            // The copy goes tile by tile, so that no cache line of the input or output is evicted half used.
            const TILE: usize = 32;
            let (cells, mut out) = (dense.cells(), Buffer::filled(shape.cells(), 0.0)?);
            for first in (0..shape.cols).step_by(TILE) {
                let tile = first..shape.cols.min(first + TILE);
                for (row, out) in out.chunks_exact_mut(shape.cols).enumerate() {
                    for col in tile.clone() {
                        out[col] = cells[col * shape.rows + row];
                    }
                }
            }
            Ok(Dense::new(shape, out).into())
        }
        Matrix::Sparse(sparse) => {
            // A counting sort by column. `starts[c + 1]` is the next free position of column `c`, so afterwards it is
            // the end of that column, as CSR needs.
            let mut starts = Buffer::filled(shape.rows + 2, 0)?;
            for &col in sparse.columns() {
                starts[col as usize + 2] += 1;
            }
            for at in 2..starts.len() {
                starts[at] += starts[at - 1];
            }
            let stored = sparse.values().len();
            let (mut columns, mut values) = (Buffer::filled(stored, 0)?, Buffer::filled(stored, 0.0)?);
            for row in 0..shape.cols {
                for (col, value) in sparse.entries(row) {
                    let at = starts[col + 1];
                    (columns[at], values[at], starts[col + 1]) = (row as u32, value, at + 1);
                }
            }
            starts.truncate(shape.rows + 1);
            Ok(Sparse::new(shape, starts, columns, values.into())?.into())
        }
    }
}

pub fn slice(x: &Matrix, axis: Axis, range: Range<usize>) -> Result<Matrix> {
    let shape = axis.resize(x.shape(), range.len());
    match (axis, x) {
        // A small slice is copied. A view would keep the whole matrix alive, and prevent changing it in place.
        (Axis::Rows, Matrix::Dense(dense)) if shape.cells() <= (x.shape().cells() / 64).min(1 << 16) => {
            Ok(Dense::new(shape, Buffer::copied(dense.slice_rows(range).cells())?).into())
        }
        (Axis::Rows, _) => Ok(x.slice_rows(range)),
        (Axis::Cols, Matrix::Dense(dense)) if shape.cols == 1 => {
            let column = dense.cells().chunks_exact(x.shape().cols).map(|row| row[range.start]);
            Ok(Dense::new(shape, Buffer::collect(column)?).into())
        }
        (Axis::Cols, Matrix::Dense(dense)) => {
            let mut out = Buffer::filled(shape.cells(), 0.0)?;
            for (row, out) in out.chunks_exact_mut(shape.cols.max(1)).enumerate() {
                copy_row(out, &dense.row(row)[range.start..]);
            }
            Ok(Dense::new(shape, out).into())
        }
        (Axis::Cols, Matrix::Sparse(sparse)) => {
            let mut out = SparseBuilder::new(shape, 0)?;
            for row in 0..shape.rows {
                let (columns, values) = sparse.row(row);
                let [from, to] =
                    [range.start, range.end].map(|edge| columns.partition_point(|&col| (col as usize) < edge));
                (from..to).try_for_each(|at| out.push(columns[at] as usize - range.start, values[at]))?;
                out.end_row()?;
            }
            Ok(out.finish()?.into())
        }
    }
}

pub fn bind(axis: Axis, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    if let [only] = inputs {
        return Ok((*only).clone());
    }
    let forms = inputs.iter().map(|input| (input.shape(), input.is_sparse()));
    match (axis, is_bound_sparse(forms, shape)) {
        (Axis::Rows, is_sparse) => Matrix::stacked(inputs, shape.cols, is_sparse),
        (Axis::Cols, true) => Ok(sparse_side_by_side(inputs, shape)?.into()),
        (Axis::Cols, false) => Ok(dense_side_by_side(inputs, shape)?.into()),
    }
}

/// Whether matrices of these shapes, each sparse or not, are bound into a sparse one. That follows from their layouts
/// and not from their values, so that all blocks of one matrix come out alike.
pub fn is_bound_sparse(mut inputs: impl Iterator<Item = (Shape, bool)> + Clone, result: Shape) -> bool {
    let dense_cells: usize = inputs.clone().filter(|(_, is_sparse)| !is_sparse).map(|(shape, _)| shape.cells()).sum();
    inputs.any(|(_, is_sparse)| is_sparse) && dense_cells <= result.cells() / 5
}

fn dense_side_by_side(inputs: &[&Matrix], shape: Shape) -> Result<Dense> {
    let mut out = Buffer::with_capacity(shape.cells())?;
    let inputs = inputs.iter().map(|input| input.to_dense()).collect::<Result<Vec<_>>>()?;
    let height = (STRIP_CELLS / shape.cols.max(1)).clamp(1, shape.rows.max(1));
    let mut strip = Buffer::filled(height * shape.cols, 0.0)?;
    for top in (0..shape.rows).step_by(height) {
        let (strip, mut left) = (&mut strip[..height.min(shape.rows - top) * shape.cols], 0);
        for (input, width) in inputs.iter().map(|it| (it, it.shape().cols)).filter(|(_, width)| *width > 0) {
            let rows = input.cells()[top * width..].chunks_exact(width);
            for (to, from) in strip.chunks_exact_mut(shape.cols).zip(rows) {
                copy_row(&mut to[left..left + width], from);
            }
            left += width;
        }
        out.extend_from_slice(strip)?;
    }
    Ok(Dense::new(shape, out))
}

fn sparse_side_by_side(inputs: &[&Matrix], shape: Shape) -> Result<Sparse> {
    let mut out = SparseBuilder::new(shape, inputs.iter().map(|input| input.stored().len()).sum())?;
    for row in 0..shape.rows {
        let mut offset = 0;
        for input in inputs {
            input.try_for_entries(row, |col, value| out.push(offset + col, value))?;
            offset += input.shape().cols;
        }
        out.end_row()?;
    }
    out.finish()
}

pub fn diagonal(x: &Matrix, first_col: usize) -> Result<Matrix> {
    Ok(Dense::from_fn(Shape::new(x.shape().rows, 1), |row, _| x.get(row, first_col + row))?.into())
}
