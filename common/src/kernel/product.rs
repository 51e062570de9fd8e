//! `A %*% B` for a block of rows of `A`.
//!
//! A term with a zero factor counts as zero, as it must in a sparse matrix. The fast dense routines do not know
//! that, so rows in which they give NaN are done again term by term. Cells that may have overflowed on the way are done
//! again in [wide](Wide) numbers, so that the order of the terms does not matter.

use faer::{Accum, MatMut, Par};

use super::matvec::{row_dots, sparse_row_dots};
use super::simd::{are_within, has_nan, largest_finite, vectorised};
use super::tiles;
use super::wide::Wide;
use crate::data::matrix::SparseBuilder;
use crate::data::{BLOCK_ROWS, spans};
use crate::{Dense, Matrix, Result, Shape, Sparse};

/// The largest size of a term for which no sum along a matrix's row or column can overflow.
pub const SAFE_TERM: f64 = 1e280;

/// Whether the products of finite cells of `a` and `b` could add up to an overflow.
pub fn may_overflow(a: &Matrix, b: &Matrix) -> bool {
    largest_finite(a.stored()) * largest_finite(b.stored()) > SAFE_TERM
}

pub fn product(a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let shape = Shape::new(a.shape().rows, b.shape().cols);
    if let (Matrix::Sparse(left), Matrix::Sparse(right)) = (a, b) {
        return Ok(sparse_product(left, right, |_, _| true)?.into());
    }
    // A row's sum may be taken in another order at the end of a block, so the blocks are the same however many come at once.
    let by_blocks = |out: &mut [f64]| {
        let mut blocks = spans(0..shape.rows, BLOCK_ROWS).zip(out.chunks_mut(BLOCK_ROWS * shape.cols.max(1)));
        blocks
            .try_for_each(|(rows, out)| write_product(&a.slice_rows(rows.clone()), b, shape.with_rows(rows.len()), out))
    };
    Dense::written(shape, by_blocks).map(Into::into)
}

fn write_product(a: &Matrix, b: &Matrix, shape: Shape, out: &mut [f64]) -> Result<()> {
    match (a, b) {
        _ if a.shape().cols == 0 => out.fill(0.0),
        (Matrix::Dense(left), Matrix::Dense(right)) => {
            if shape.cols == 1 {
                row_dots(left.cells(), right.cells(), out)?;
            } else if tiles::suits_product(left, right) {
                tiles::product(left, right, out)?;
            } else {
                let out = MatMut::from_row_major_slice_mut(out, shape.rows, shape.cols);
                faer::linalg::matmul::matmul(out, Accum::Replace, left.faer(), right.faer(), 1.0, Par::Seq);
            }
        }
        (Matrix::Sparse(left), Matrix::Dense(right)) if shape.cols == 1 => sparse_row_dots(left, right.cells(), out),
        _ => out.chunks_exact_mut(shape.cols.max(1)).enumerate().for_each(|(row, out)| term_by_term(out, a, row, b)),
    }
    // A fused multiply-add that underflows can give a negative zero.
    let is_finite = vectorised(
        #[inline(always)]
        || {
            out.iter_mut().fold(true, |all, cell| {
                *cell += 0.0;
                all & cell.is_finite()
            })
        },
    );
    if !is_finite {
        let (multiplied_zeros, may_overflow) =
            (!b.is_sparse() && (!a.is_sparse() || shape.cols == 1), may_overflow(a, b));
        for (row, out) in out.chunks_exact_mut(shape.cols).enumerate() {
            if multiplied_zeros && has_nan(out) {
                term_by_term(out, a, row, b);
            }
            if may_overflow {
                out.iter_mut().enumerate().for_each(|(col, cell)| *cell = checked_cell(*cell, a, b, row, col));
            }
        }
    }
    Ok(())
}

/// A cell of the product: `found` if that is finite, or else the cell computed again in wide numbers.
fn checked_cell(found: f64, a: &Matrix, b: &Matrix, row: usize, col: usize) -> f64 {
    if found.is_finite() {
        return found + 0.0;
    }
    let mut sum = Wide::ZERO;
    a.for_non_zeros(row, |inner, left| {
        let right = b.get(inner, col);
        if right != 0.0 {
            sum = sum + Wide::from(left) * Wide::from(right);
        }
    });
    sum.to_f64()
}

/// One row of the product, with the terms that have a zero factor left out.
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
            for (col, value) in b.entries(row).take_while(|&(col, _)| col < reach) {
                out[col] += if value == 0.0 { 0.0 } else { factor * value };
            }
        }
    }
}

/// The cells of `a %*% b` that are `wanted`, by row and column.
pub fn sparse_product(a: &Sparse, b: &Sparse, wanted: impl Fn(usize, usize) -> bool) -> Result<Sparse> {
    let shape = Shape::new(a.shape().rows, b.shape().cols);
    // sprs allocates outside the budget, so hold room for its result and its work arrays meanwhile.
    let terms: usize = a.columns().iter().map(|&inner| b.row(inner as usize).0.len()).sum();
    let _room = crate::memory::Reservation::of::<[u8; 12]>(terms.min(shape.cells()) + shape.rows + shape.cols)?;
    let full = sprs::smmp::mul_csr_csr(view(a), view(b));
    let (a, b) = (Matrix::from(a.clone()), Matrix::from(b.clone()));
    let is_suspect = !are_within(full.data(), f64::MAX)
        && (may_overflow(&a, &b) || a.stored().contains(&0.0) || b.stored().contains(&0.0));
    let mut out = SparseBuilder::new(shape, full.nnz())?;
    for (row, cells) in full.outer_iterator().enumerate() {
        for (col, &cell) in cells.iter().filter(|&(col, _)| wanted(row, col)) {
            out.push(col, if is_suspect { checked_cell(cell, &a, &b, row, col) } else { cell + 0.0 })?;
        }
        out.end_row()?;
    }
    out.finish()
}

#[expect(unsafe_code, reason = "checking all of the right factor again for each block would outweigh the product")]
fn view(x: &Sparse) -> sprs::CsMatViewI<'_, f64, u32, usize> {
    let Shape { rows, cols } = x.shape();
    // SAFETY: `Sparse::new` has checked that the starts divide the entries, and that each row's columns rise and fit.
    unsafe { sprs::CsMatViewI::new_unchecked(sprs::CSR, (rows, cols), x.starts(), x.columns(), x.values()) }
}
