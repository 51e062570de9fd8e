//! Ops that move cells without changing them.

use std::ops::Range;

use super::copy::{self, copy_rows};
use super::simd::{SHORT_ROW, prefetch, prefetch_next};
use crate::data::matrix::SparseBuilder;
use crate::data::spans;
use crate::memory::Buffer;
use crate::op::Axis;
use crate::{Dense, Matrix, Result, Shape, Sparse};

/// `cbind` fills this many cells at a time, input by input, so that they stay in the cache.
const STRIP_CELLS: usize = 1024;

/// Where cells are picked from rows, those of so many rows further on are prefetched.
const ROWS_AHEAD: usize = 96;

pub fn transpose(x: &Matrix) -> Result<Matrix> {
    let shape = x.shape().transposed();
    match x {
        Matrix::Dense(dense) if shape.rows <= 1 || shape.cols <= 1 => Ok(dense.reshaped(shape).into()),
        Matrix::Dense(dense) => {
            // The copy goes tile by tile, so that no cache line of the input or output is evicted half used.
            const TILE: usize = 32;
            let (cells, Shape { rows, cols }) = (dense.cells(), dense.shape());
            let out = Dense::written(shape, |out| {
                for (down, across) in
                    spans(0..rows, TILE).flat_map(|down| spans(0..cols, TILE).map(move |it| (down.clone(), it)))
                {
                    let (from, to) =
                        (&cells[down.start * cols + across.start..], &mut out[across.start * rows + down.start..]);
                    copy::transpose((from, cols), (to, rows), down.len(), across.len());
                }
                Ok(())
            });
            Ok(out?.into())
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
            let (mut entries, ends) = (sparse.columns().iter().zip(sparse.values()), sparse.starts());
            for (row, [start, end]) in ends.array_windows().enumerate() {
                for (&col, &value) in entries.by_ref().take(end - start) {
                    let at = starts[col as usize + 1];
                    (columns[at], values[at], starts[col as usize + 1]) = (row as u32, value, at + 1);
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
        (Axis::Cols, Matrix::Dense(dense)) => {
            let (cols, width) = (x.shape().cols.max(1), shape.cols);
            let out = Dense::written(shape, |out| {
                let rows = dense.cells().chunks_exact(cols).map(|row| {
                    prefetch_next(row, &mut (range.start + ROWS_AHEAD * cols), width.min(SHORT_ROW));
                    &row[range.start..]
                });
                match width {
                    1 => out.iter_mut().zip(dense.cells().chunks_exact(cols)).for_each(|(out, row)| {
                        prefetch(row, range.start + ROWS_AHEAD * cols);
                        *out = row[range.start];
                    }),
                    _ => copy_rows(width, out.chunks_exact_mut(width.max(1)).zip(rows)),
                }
                Ok(())
            });
            Ok(out?.into())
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
    let inputs = inputs.iter().map(|input| input.to_dense()).collect::<Result<Vec<_>>>()?;
    let height = (STRIP_CELLS / shape.cols.max(1)).max(1);
    Dense::written(shape, |out| {
        for (strip, top) in out.chunks_mut(height * shape.cols.max(1)).zip((0..).step_by(height)) {
            let mut left = 0;
            for (cells, width) in inputs.iter().map(|it| (it.cells(), it.shape().cols)).filter(|(_, width)| *width > 0)
            {
                let places = strip.chunks_exact_mut(shape.cols).map(|row| &mut row[left..]);
                copy_rows(width, places.zip(cells[top * width..].chunks_exact(width)));
                left += width;
            }
        }
        Ok(())
    })
}

fn sparse_side_by_side(inputs: &[&Matrix], shape: Shape) -> Result<Sparse> {
    let inputs = inputs.iter().map(|input| input.to_sparse()).collect::<Result<Vec<_>>>()?;
    // Each row's entry is at first where the row before it begins. It moves on as that row is filled, input by input.
    let mut starts = Buffer::filled(shape.rows + 1, 0)?;
    for own in inputs.iter().map(|input| input.starts()) {
        starts[1..].iter_mut().zip(own).for_each(|(start, more)| *start += more - own[0]);
    }
    let stored = inputs.iter().map(|input| input.values().len()).sum();
    let (mut columns, mut values, mut left) = (Buffer::filled(stored, 0)?, Buffer::filled(stored, 0.0)?, 0);
    for input in &inputs {
        let mut entries = input.columns().iter().zip(input.values());
        for (at, [start, end]) in starts[1..].iter_mut().zip(input.starts().array_windows()) {
            for (&col, &value) in entries.by_ref().take(end - start) {
                (columns[*at], values[*at]) = (left + col, value);
                *at += 1;
            }
        }
        left += input.shape().cols as u32;
    }
    Sparse::new(shape, starts, columns, values.into())
}

pub fn diagonal(x: &Matrix, first_col: usize) -> Result<Matrix> {
    Ok(Dense::from_fn(Shape::new(x.shape().rows, 1), |row, _| x.get(row, first_col + row))?.into())
}
