//! `A %*% B` for a block of rows of `A`.
//!
//! A term with a zero factor counts as zero, as it must in a sparse matrix. The fast dense routines do not know
//! that, so rows in which they give NaN are done again term by term.

use faer::{Accum, MatMut, Par};

use super::matvec::row_dots;
use super::simd::{has_nan, vectorised};
use super::tiles;
use crate::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape, Sparse};

pub fn product(a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let shape = Shape::new(a.shape().rows, b.shape().cols);
    if let (Matrix::Sparse(a), Matrix::Sparse(b)) = (a, b) {
        return Ok(sparse_product(a, b, |_, _| true)?.into());
    }
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    let rows = |out| <[f64]>::chunks_exact_mut(out, shape.cols.max(1)).enumerate();
    match (a, b) {
        _ if a.shape().cols == 0 => {}
        (Matrix::Dense(left), Matrix::Dense(right)) => {
            if shape.cols == 1 {
                row_dots(left.cells(), right.cells(), &mut out)?;
            } else if tiles::suits_product(left, right) {
                tiles::product(left, right, &mut out);
            } else {
                let out = MatMut::from_row_major_slice_mut(&mut out, shape.rows, shape.cols);
                faer::linalg::matmul::matmul(out, Accum::Replace, left.faer(), right.faer(), 1.0, Par::Seq);
            }
            if has_nan(&out) {
                rows(&mut out).filter(|(_, out)| has_nan(out)).for_each(|(row, out)| term_by_term(out, a, row, b));
            }
        }
        _ => rows(&mut out).for_each(|(row, out)| term_by_term(out, a, row, b)),
    }
    Ok(Dense::new(shape, out).into())
}

fn term_by_term(out: &mut [f64], a: &Matrix, row: usize, b: &Matrix) {
    out.fill(0.0);
    vectorised(
        #[inline(always)]
        || {
            a.for_non_zeros(
                row,
                #[inline(always)]
                |inner, factor| add_scaled_row(out, factor, b, inner),
            );
        },
    );
}

/// Adds `factor` times a row of `b` to `out`, as far as `out` reaches.
#[inline(always)]
pub fn add_scaled_row(out: &mut [f64], factor: f64, b: &Matrix, row: usize) {
    match b {
        Matrix::Dense(b) => {
            for (out, &value) in out.iter_mut().zip(b.row(row)) {
                *out += if value == 0.0 { 0.0 } else { factor * value };
            }
        }
        Matrix::Sparse(b) => {
            let reach = out.len();
            b.entries(row).take_while(|&(col, _)| col < reach).for_each(|(col, value)| out[col] += factor * value);
        }
    }
}

/// The cells of `a %*% b` that are `wanted`, by row and column.
pub fn sparse_product(a: &Sparse, b: &Sparse, wanted: impl Fn(usize, usize) -> bool) -> Result<Sparse> {
    let shape = Shape::new(a.shape().rows, b.shape().cols);
    // sprs allocates outside the budget, so hold room for its result and its work arrays meanwhile.
    let terms: usize = a.columns().iter().map(|&inner| b.row(inner as usize).0.len()).sum();
    let _room = crate::memory::Reservation::of::<[u8; 12]>(terms.min(shape.cells()) + shape.rows + shape.cols)?;
    let full = sprs::smmp::mul_csr_csr(a.view(), b.view());
    let mut out = SparseBuilder::new(shape, full.nnz())?;
    for (row, cells) in full.outer_iterator().enumerate() {
        cells.iter().filter(|&(col, _)| wanted(row, col)).try_for_each(|(col, &value)| out.push(col, value))?;
        out.end_row()?;
    }
    out.finish()
}
