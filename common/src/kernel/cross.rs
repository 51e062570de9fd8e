//! `t(A) %*% B`, added up over blocks of rows. Zero factors count as in [`product`](super::product).

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, Par};

use super::arrange::transpose;
use super::cellwise::zip;
use super::matvec::{row_dots, weighted_rows};
use super::product::{add_scaled_row, sparse_product};
use super::simd::{has_nan, vectorised};
use super::tiles;
use crate::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::op::Binary;
use crate::{Dense, Matrix, Result, Shape, Sparse};

/// A sum with more cells than this stays sparse for as long as its terms are.
const ALWAYS_DENSE_CELLS: usize = 1 << 24;

pub fn empty(shape: Shape) -> Result<Matrix> {
    Ok(if shape.cells() > ALWAYS_DENSE_CELLS {
        Sparse::zeros(shape)?.into()
    } else {
        Dense::filled(shape, 0.0)?.into()
    })
}

pub fn update(sum: &mut Matrix, a: &Matrix, b: &Matrix, symmetric: bool) -> Result<()> {
    let shape = sum.shape();
    match (a, b) {
        _ if shape.cells() == 0 || a.shape().rows == 0 => return Ok(()),
        (Matrix::Dense(a), Matrix::Dense(b)) => {
            let part = dense_cross(a, b, symmetric)?;
            if !has_nan(&part) {
                add(sum.cells_mut()?, &part);
                return Ok(());
            }
        }
        (Matrix::Sparse(_), Matrix::Sparse(b)) if sum.is_sparse() => {
            let part = sparse_product(&*transpose(a)?.to_sparse()?, b, |row, col| !symmetric || col <= row)?;
            return merge(sum, &part.into());
        }
        _ => {}
    }
    let sum = sum.cells_mut()?;
    vectorised(
        #[inline(always)]
        || {
            for row in 0..a.shape().rows {
                a.for_non_zeros(
                    row,
                    #[inline(always)]
                    |col, factor| {
                        let reach = if symmetric { col + 1 } else { shape.cols };
                        add_scaled_row(&mut sum[col * shape.cols..][..reach], factor, b, row);
                    },
                );
            }
        },
    );
    Ok(())
}

fn dense_cross(a: &Dense, b: &Dense, symmetric: bool) -> Result<Buffer<f64>> {
    let (rows, cols) = (a.shape().cols, b.shape().cols);
    let mut part = Buffer::filled(rows * cols, 0.0)?;
    match (rows, cols) {
        (1, 1) => row_dots(a.cells(), b.cells(), &mut part)?,
        (_, 1) => part = weighted_rows(a.cells(), b.cells())?,
        (1, _) => part = weighted_rows(b.cells(), a.cells())?,
        _ if tiles::WIDTHS.contains(&rows) && tiles::WIDTHS.contains(&cols) => {
            tiles::cross(a, b, symmetric, &mut part)?
        }
        _ => {
            use BlockStructure::{Rectangular, TriangularLower};
            let out = MatMut::from_row_major_slice_mut(&mut part, rows, cols);
            let wanted = if symmetric { TriangularLower } else { Rectangular };
            let (left, right) = (a.faer().transpose(), b.faer());
            triangular::matmul(out, wanted, Accum::Replace, left, Rectangular, right, Rectangular, 1.0, Par::Seq);
        }
    }
    Ok(part)
}

fn add(sum: &mut [f64], part: &[f64]) {
    vectorised(
        #[inline(always)]
        || sum.iter_mut().zip(part).for_each(|(sum, part)| *sum += part),
    );
}

pub fn merge(sum: &mut Matrix, other: &Matrix) -> Result<()> {
    match other {
        Matrix::Dense(other) => add(sum.cells_mut()?, other.cells()),
        Matrix::Sparse(_) => *sum = zip(Binary::Add, sum, other)?,
    }
    Ok(())
}

/// The symmetric matrix with this lower triangle.
pub fn mirror(mut lower: Matrix) -> Result<Matrix> {
    let size = lower.shape().rows;
    if let Matrix::Dense(dense) = &mut lower {
        let cells = dense.cells_mut()?;
        for row in 0..size {
            (0..row).for_each(|col| cells[col * size + row] = cells[row * size + col]);
        }
        return Ok(lower);
    }
    let upper = transpose(&lower)?;
    let mut out = SparseBuilder::new(lower.shape(), 2 * lower.stored().len())?;
    for row in 0..size {
        lower.try_for_non_zeros(row, |col, value| if col <= row { out.push(col, value) } else { Ok(()) })?;
        upper.try_for_non_zeros(row, |col, value| if col > row { out.push(col, value) } else { Ok(()) })?;
        out.end_row()?;
    }
    Ok(out.finish()?.into())
}
