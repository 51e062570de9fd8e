//! `t(A) %*% B`, added up over blocks of rows. Zero factors count as in [`product`](super::product).

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, Par};
use pulp::{Arch, Simd, WithSimd};

use super::arrange::transpose;
use super::cellwise::zip;
use super::product::{RowDots, add_scaled_row, sparse_product};
use super::simd::{has_nan, vectorised};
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
        (1, 1) => Arch::new().dispatch(RowDots { rows: a.cells(), vector: b.cells(), out: &mut part }),
        (_, 1) => Arch::new().dispatch(WeightedRows { rows: a.cells(), weights: b.cells(), out: &mut part }),
        (1, _) => Arch::new().dispatch(WeightedRows { rows: b.cells(), weights: a.cells(), out: &mut part }),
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

/// Adds up rows, each times its weight.
struct WeightedRows<'a> {
    rows: &'a [f64],
    weights: &'a [f64],
    out: &'a mut [f64],
}

impl WithSimd for WeightedRows<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (fours, rest) = self.weights.as_chunks::<4>();
        let (first, last) = self.rows.split_at(4 * fours.len() * self.out.len());
        add_rows(simd, self.out, first, fours);
        add_rows(simd, self.out, last, rest.as_chunks::<1>().0);
    }
}

/// Takes `N` rows at a time, so that the sums pass through memory less often.
#[inline(always)]
fn add_rows<S: Simd, const N: usize>(simd: S, out: &mut [f64], rows: &[f64], weights: &[[f64; N]]) {
    let width = out.len();
    let (head, tail) = S::as_mut_simd_f64s(out);
    let mut tail_sum = simd.partial_load_f64s(tail);
    for (group, weights) in rows.chunks_exact(N * width).zip(weights) {
        let mut scaled = [(simd.splat_f64s(0.0), &[] as &[S::f64s]); N];
        for k in 0..N {
            let (row, row_tail) = S::as_simd_f64s(&group[k * width..][..width]);
            scaled[k] = (simd.splat_f64s(weights[k]), &row[..head.len()]);
            tail_sum = simd.mul_add_e_f64s(scaled[k].0, simd.partial_load_f64s(row_tail), tail_sum);
        }
        for (at, sum) in head.iter_mut().enumerate() {
            let mut total = *sum;
            for (weight, row) in scaled {
                total = simd.mul_add_e_f64s(weight, row[at], total);
            }
            *sum = total;
        }
    }
    simd.partial_store_f64s(tail, tail_sum);
}
