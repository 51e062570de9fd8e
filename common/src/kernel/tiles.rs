//! `t(A) %*% B` and `A %*% B` for narrow dense blocks, without packing the operands.
//!
//! A general routine first packs its operands, and waits for memory meanwhile. A few narrow rows fit the L1 cache as
//! they are, so here the result is built in tiles of registers while the next rows are prefetched.

use std::ops::RangeInclusive;

use pulp::{Arch, Simd, WithSimd};

use super::simd::{LANES, prefetch_next};
use crate::memory::Buffer;
use crate::{Dense, Result, Shape};

/// The widths that tiles suit. Narrower rows do not fill a vector, and with wider ones packing pays.
pub const WIDTHS: RangeInclusive<usize> = LANES..=160;

/// A tile has this many rows of up to three vectors, which with their operands fill sixteen registers.
const TILE_ROWS: usize = 4;

type Tile<S, const N: usize> = [[<S as Simd>::f64s; TILE_ROWS]; N];

/// How many rows of the operands are added to one tile before moving on to the next tile.
const PANEL_ROWS: usize = 64;

/// Computes `t(a) %*% b`. Both must have a width among [`WIDTHS`]. Of a `symmetric` result only the lower triangle is
/// given.
pub fn cross(a: &Dense, b: &Dense, symmetric: bool, out: &mut [f64]) -> Result<()> {
    Arch::new().dispatch(Cross { a, b, symmetric, out })
}

/// Whether [`product`] suits these operands. `b` is read once for every few rows of `a`, so it must fit the L1 cache.
pub fn suits_product(a: &Dense, b: &Dense) -> bool {
    a.shape().rows >= TILE_ROWS && b.shape().cols >= LANES && b.cells().len() <= 4096
}

pub fn product(a: &Dense, b: &Dense, out: &mut [f64]) {
    Arch::new().dispatch(Product { a, b, out });
}

/// Adds each factor times the vectors of `right` that begin at `cols`.
#[inline(always)]
fn add_terms<S: Simd, const N: usize>(
    simd: S,
    tile: &mut Tile<S, N>,
    factors: &[f64],
    right: &[f64],
    cols: [usize; N],
) {
    let mut terms = [simd.splat_f64s(0.0); N];
    for n in 0..N {
        terms[n] = S::as_simd_f64s(&right[cols[n]..][..S::F64_LANES]).0[0];
    }
    for k in 0..TILE_ROWS {
        let factor = simd.splat_f64s(factors[k]);
        for n in 0..N {
            tile[n][k] = simd.mul_add_e_f64s(factor, terms[n], tile[n][k]);
        }
    }
}

struct Cross<'a> {
    a: &'a Dense,
    b: &'a Dense,
    symmetric: bool,
    out: &'a mut [f64],
}

/// Where a span of columns starts. The last one moves left to fit, and so repeats part of the one before.
#[inline(always)]
fn start(index: usize, span: usize, width: usize) -> usize {
    (index * span).min(width - span)
}

impl WithSimd for Cross<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<()> {
        let Self { a, b, symmetric, out } = self;
        let (height, width, lanes) = (a.shape().cols, b.shape().cols, S::F64_LANES);
        let (bands, vectors) = (height.div_ceil(TILE_ROWS), width.div_ceil(lanes));
        let mut sums = Buffer::filled(bands * vectors, [simd.splat_f64s(0.0); TILE_ROWS])?;
        for (left, right) in a.cells().chunks(PANEL_ROWS * height).zip(b.cells().chunks(PANEL_ROWS * width)) {
            let mut panel = Panel { left, right, height, width, ahead: left.len() };
            for first in (0..vectors).step_by(3) {
                for (band, sums) in sums.chunks_exact_mut(vectors).enumerate() {
                    let row = start(band, TILE_ROWS, height);
                    let end = if symmetric { (row + TILE_ROWS).div_ceil(lanes) } else { vectors };
                    match &mut sums[first..end.clamp(first, first + 3)] {
                        [] => {}
                        [p] => panel.add_to(simd, row, first, [p]),
                        [p, q] => panel.add_to(simd, row, first, [p, q]),
                        [p, q, r, ..] => panel.add_to(simd, row, first, [p, q, r]),
                    }
                }
            }
        }
        // The tiles are written last to first. Where two overlap, only the first is sure to have been computed, so it
        // must overwrite the second.
        for (band, sums) in sums.chunks_exact(vectors).enumerate().rev() {
            let rows = out[start(band, TILE_ROWS, height) * width..].chunks_exact_mut(width);
            for (k, out) in rows.take(TILE_ROWS).enumerate() {
                for (vector, sums) in sums.iter().enumerate().rev() {
                    S::as_mut_simd_f64s(&mut out[start(vector, lanes, width)..]).0[0] = sums[k];
                }
            }
        }
        for (row, out) in out.chunks_exact_mut(width).enumerate().filter(|_| symmetric) {
            out[row + 1..].fill(0.0);
        }
        Ok(())
    }
}

struct Panel<'a> {
    left: &'a [f64],
    right: &'a [f64],
    height: usize,
    width: usize,
    /// The next cell to prefetch, from the start of `left`.
    ahead: usize,
}

impl Panel<'_> {
    /// Adds the products of the panel's rows to the tile that begins at this row and vector.
    #[inline(always)]
    fn add_to<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        row: usize,
        first: usize,
        tile: [&mut [S::f64s; TILE_ROWS]; N],
    ) {
        let (mut sums, mut cols) = ([[simd.splat_f64s(0.0); TILE_ROWS]; N], [0; N]);
        for n in 0..N {
            (sums[n], cols[n]) = (*tile[n], start(first + n, S::F64_LANES, self.width));
        }
        prefetch_next(self.left, &mut self.ahead, PANEL_ROWS);
        for (left, right) in self.left.chunks_exact(self.height).zip(self.right.chunks_exact(self.width)) {
            add_terms(simd, &mut sums, &left[row..][..TILE_ROWS], right, cols);
        }
        for n in 0..N {
            *tile[n] = sums[n];
        }
    }
}

struct Product<'a> {
    a: &'a Dense,
    b: &'a Dense,
    out: &'a mut [f64],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (Shape { rows, cols: inner }, vectors) = (self.a.shape(), self.b.shape().cols.div_ceil(S::F64_LANES));
        for row in (0..rows.div_ceil(TILE_ROWS)).map(|band| start(band, TILE_ROWS, rows)) {
            let mut next_band = (row + TILE_ROWS) * inner;
            prefetch_next(self.a.cells(), &mut next_band, TILE_ROWS * inner);
            let mut first = 0;
            while first < vectors {
                // A tile of one vector stalls on the latency of its own sums, so four vectors are split as two and two.
                first += match vectors - first {
                    1 => self.write::<S, 1>(simd, row, first),
                    2 | 4 => self.write::<S, 2>(simd, row, first),
                    _ => self.write::<S, 3>(simd, row, first),
                };
            }
        }
    }
}

impl Product<'_> {
    /// Writes the tile that begins at this row and vector, and gives its number of vectors.
    #[inline(always)]
    fn write<S: Simd, const N: usize>(&mut self, simd: S, row: usize, first: usize) -> usize {
        let Shape { rows: inner, cols: width } = self.b.shape();
        let (mut tile, mut cols) = ([[simd.splat_f64s(0.0); TILE_ROWS]; N], [0; N]);
        for (n, col) in cols.iter_mut().enumerate() {
            *col = start(first + n, S::F64_LANES, width);
        }
        let left = |k: usize| &self.a.cells()[(row + k) * inner..][..inner];
        let factors = left(0).iter().zip(left(1)).zip(left(2)).zip(left(3));
        for ((((&p, &q), &r), &s), right) in factors.zip(self.b.cells().chunks_exact(width)) {
            add_terms(simd, &mut tile, &[p, q, r, s], right, cols);
        }
        for (sums, col) in tile.into_iter().zip(cols) {
            for (k, sum) in sums.into_iter().enumerate() {
                S::as_mut_simd_f64s(&mut self.out[(row + k) * width + col..][..S::F64_LANES]).0[0] = sum;
            }
        }
        N
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(rows: usize, cols: usize) -> Dense {
        Dense::from_fn(Shape::new(rows, cols), |i, j| ((7 * i + j * j) % 11) as f64).unwrap()
    }

    /// With vectors of one, two, four and eight cells, whatever this processor has.
    #[test]
    fn every_size_of_matrix_and_vector_gives_the_sums_of_products() {
        check(pulp::Scalar);
        check(pulp::Scalar128b);
        check(pulp::Scalar256b);
        check(pulp::Scalar512b);
    }

    fn check(simd: impl Simd) {
        for (rows, width) in (4..10).flat_map(|rows| (8..45).map(move |width| (rows, width))) {
            let (a, b, mut out) = (numbers(rows, 5), numbers(5, width), vec![f64::NAN; rows * width]);
            Product { a: &a, b: &b, out: &mut out }.with_simd(simd);
            let cell = |at: usize| (0..5).map(|k| a.row(at / width)[k] * b.row(k)[at % width]).sum::<f64>();
            assert_eq!(out, Vec::from_iter((0..rows * width).map(cell)), "{rows} x {width}");
        }
        for (height, width) in (8..36).flat_map(|height| [(height, height), (height, 43 - height)]) {
            let (a, b, mut out) = (numbers(70, height), numbers(70, width), vec![f64::NAN; height * width]);
            let symmetric = height == width;
            Cross { a: &a, b: &b, symmetric, out: &mut out }.with_simd(simd).unwrap();
            let cell = |at: usize| match (at / width, at % width) {
                (i, j) if symmetric && j > i => 0.0,
                (i, j) => (0..70).map(|row| a.row(row)[i] * b.row(row)[j]).sum(),
            };
            assert_eq!(out, Vec::from_iter((0..height * width).map(cell)), "{height} x {width}");
        }
    }
}
