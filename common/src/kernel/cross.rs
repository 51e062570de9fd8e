//! `t(A) %*% B`, added up over blocks of rows. Zero factors count as in [`product`](super::product).

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, Par};

use super::arrange::transpose;
use super::elementwise::zip;
use super::matvec::{add_weighted_sparse_rows, row_dots, weighted_rows};
use super::product::{SAFE_TERM, add_scaled_row, may_overflow, sparse_product};
use super::simd::{are_within, largest_finite, vectorised};
use super::tiles;
use super::wide::{self, Wide};
use crate::data::matrix::SparseBuilder;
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

/// A sum of matrices that cannot overflow on the way to a result that fits, whatever the order of its terms.
pub struct CrossSum {
    /// The sum of the terms that are too small to overflow. Of a symmetric sum, only the lower triangle is sure to be
    /// there.
    plain: Matrix,
    /// The sum of the terms that are too large for `plain` or not symmetric, with both triangles. It is empty until
    /// there is such a term.
    rest: Buffer<Wide>,
    symmetric: bool,
}

impl CrossSum {
    pub fn new(zeros: Matrix, symmetric: bool) -> Self {
        Self { plain: zeros, rest: Buffer::new(), symmetric }
    }

    /// Adds `t(a) %*% b`.
    pub fn update(&mut self, a: &Matrix, b: &Matrix) -> Result<()> {
        let shape = self.plain.shape();
        if shape.cells() == 0 || a.shape().rows == 0 {
            return Ok(());
        }
        if let (Matrix::Dense(a), Matrix::Dense(b)) = (a, b) {
            let part = dense_cross(a, b, self.symmetric)?;
            if are_within(&part, SAFE_TERM) {
                add(self.plain.cells_mut()?, &part);
                return Ok(());
            }
        }
        if may_overflow(a, b) {
            let rest = self.rest()?;
            for row in 0..a.shape().rows {
                a.for_non_zeros(row, |i, left| {
                    let sums = &mut rest[i * shape.cols..];
                    b.for_non_zeros(row, |j, right| sums[j] = sums[j] + Wide::from(left) * Wide::from(right));
                });
            }
            return Ok(());
        }
        // In `t(X) %*% (w * X)` only one factor is weighted. A weight that is not finite turns a zero into NaN, and a
        // zero weight leaves a NaN standing. The two triangles then differ, so both are computed.
        let may_be_asymmetric = self.symmetric
            && !std::ptr::eq(a.stored(), b.stored())
            && !(are_within(a.stored(), f64::MAX) && are_within(b.stored(), f64::MAX));
        if !may_be_asymmetric {
            return add_terms(&mut self.plain, a, b, self.symmetric);
        }
        let mut part = empty(shape)?;
        add_terms(&mut part, a, b, false)?;
        self.add_to_rest(&part)
    }

    fn rest(&mut self) -> Result<&mut [Wide]> {
        if self.rest.is_empty() {
            self.rest = Buffer::filled(self.plain.shape().cells(), Wide::ZERO)?;
        }
        Ok(&mut self.rest)
    }

    /// Adds [packed](wide::pack) numbers, with both triangles, to the wide part of the sum.
    fn add_to_rest(&mut self, packed: &Matrix) -> Result<()> {
        let Shape { rows, cols } = self.plain.shape();
        for (at, sum) in self.rest()?.iter_mut().enumerate() {
            *sum = *sum + wide::packed_cell(packed, rows, at / cols, at % cols);
        }
        Ok(())
    }

    pub fn merge(&mut self, state: &Matrix) -> Result<()> {
        match state.shape() == self.plain.shape() {
            true if largest_finite(state.stored()) <= SAFE_TERM => merge(&mut self.plain, state),
            true if self.symmetric => self.add_to_rest(&mirror(state.clone())?),
            _ => self.add_to_rest(state),
        }
    }

    /// The plain sum with both triangles, and the total in wide numbers. The latter is empty if all terms were plain.
    fn into_cells(self) -> Result<(Matrix, Buffer<Wide>)> {
        let Self { plain, mut rest, symmetric } = self;
        let (cols, plain) = (plain.shape().cols, if symmetric { mirror(plain)? } else { plain });
        for at in 0..rest.len() {
            rest[at] = rest[at] + plain.get(at / cols, at % cols).into();
            // Finite cells differ from their mirror images by rounding alone.
            let image = at % cols * cols + at / cols;
            if symmetric && image < at && rest[at].is_finite() && rest[image].is_finite() {
                rest[image] = rest[at];
            }
        }
        Ok((plain, rest))
    }

    pub fn into_state(self) -> Result<Matrix> {
        if self.rest.is_empty() {
            return Ok(self.plain);
        }
        let (shape, symmetric) = (self.plain.shape(), self.symmetric);
        let (_, cells) = self.into_cells()?;
        let cell = |row: usize, col: usize| cells[row * shape.cols + col];
        if symmetric { pack_square(shape, cell) } else { wide::pack(shape, cell) }
    }

    pub fn finish(self) -> Result<Matrix> {
        let (plain, cells) = self.into_cells()?;
        if cells.is_empty() {
            return Ok(plain);
        }
        Ok(Dense::new(plain.shape(), Buffer::collect(cells.iter().map(|cell| cell.to_f64()))?).into())
    }
}

/// Packs the state of a symmetric sum. A state without powers is read as its lower triangle, so one that NaN or an
/// infinity has made asymmetric is packed with powers.
pub fn pack_square(shape: Shape, cell: impl Fn(usize, usize) -> Wide) -> Result<Matrix> {
    let agree = |a: Wide, b: Wide| a == b || (a.is_nan() && b.is_nan());
    let is_symmetric = (0..shape.rows).all(|row| (0..row).all(|col| agree(cell(row, col), cell(col, row))));
    if is_symmetric { wide::pack(shape, cell) } else { wide::pack_with_powers(shape, cell) }
}

/// Adds the terms of `t(a) %*% b` that have no zero factor.
fn add_terms(sum: &mut Matrix, a: &Matrix, b: &Matrix, symmetric: bool) -> Result<()> {
    let shape = sum.shape();
    if let (Matrix::Sparse(_), Matrix::Sparse(b), true) = (a, b, sum.is_sparse()) {
        let part = sparse_product(&*transpose(a)?.to_sparse()?, b, |row, col| !symmetric || col <= row)?;
        return merge(sum, &part.into());
    }
    let sum = sum.cells_mut()?;
    if let (Matrix::Sparse(rows), Matrix::Dense(weights)) | (Matrix::Dense(weights), Matrix::Sparse(rows)) = (a, b)
        && weights.shape().cols == 1
    {
        add_weighted_sparse_rows(rows, weights.cells(), sum);
        return Ok(());
    }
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
        _ if tiles::suits_cross(rows, cols) => tiles::cross(a, b, symmetric, &mut part)?,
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
fn mirror(mut lower: Matrix) -> Result<Matrix> {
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
