//! `t(A) %*% B` and `A %*% B` for narrow dense blocks, without packing the operands.
//!
//! A general routine first packs its operands, and waits for memory meanwhile. A few narrow rows fit the L1 cache as
//! they are, so here the result is built in tiles of registers while the next rows are prefetched.

use std::ops::RangeInclusive;

use pulp::{Arch, Simd, WithSimd};

use super::copy::{copy_rows, transpose};
use super::real::load;
use super::simd::{LANES, LOOKAHEAD, prefetch};
use crate::data::matrix::spare;
use crate::memory::Buffer;
use crate::{Dense, Result, Shape};

/// The widths that tiles suit. Narrower rows do not fill a vector, and with wider ones packing pays.
const WIDTHS: RangeInclusive<usize> = LANES..=160;

/// A tile has this many rows of up to three vectors, which with their operands fill sixteen registers.
const TILE_ROWS: usize = 4;

type Tile<S, const ROWS: usize, const N: usize> = [[<S as Simd>::f64s; ROWS]; N];

/// Rows of about so many cells are added to one tile before moving on to the next tile. They fit the L1 cache.
const PANEL_CELLS: usize = 3072;

/// Whether [`cross`] suits operands of these widths. One gives the vectors, and the other need only fill a tile's rows.
pub fn suits_cross(a: usize, b: usize) -> bool {
    WIDTHS.contains(&a.max(b)) && a.min(b) >= TILE_ROWS
}

/// Computes `t(a) %*% b`. Of a `symmetric` result only the lower triangle is given.
pub fn cross(a: &Dense, b: &Dense, symmetric: bool, out: &mut [f64]) -> Result<()> {
    let (height, width) = (a.shape().cols, b.shape().cols);
    if width >= LANES {
        return Arch::new().dispatch(Cross { a, b, symmetric, out });
    }
    let mut transposed = Buffer::filled(out.len(), 0.0)?;
    Arch::new().dispatch(Cross { a: b, b: a, symmetric, out: &mut transposed })?;
    transpose((&transposed, height), (out, width), width, height);
    Ok(())
}

/// Whether [`product`] suits these operands. `b` is read once for every few rows of `a`, so it must fit the L1 cache.
pub fn suits_product(a: &Dense, b: &Dense) -> bool {
    a.shape().rows >= TILE_ROWS && b.shape().rows * b.shape().cols.max(LANES) <= 4096
}

pub fn product(a: &Dense, b: &Dense, out: &mut [f64]) -> Result<()> {
    let Shape { rows: inner, cols: width } = b.shape();
    if width >= LANES {
        Arch::new().dispatch(Product { a, b, out });
    } else if width > 0 {
        let b = &Dense::from_fn(Shape::new(inner, LANES), |row, col| b.row(row).get(col).copied().unwrap_or(0.0))?;
        let padded = Dense::written(Shape::new(a.shape().rows, LANES), |out| {
            Arch::new().dispatch(Product { a, b, out });
            Ok(())
        })?;
        copy_rows(width, out.chunks_exact_mut(width).zip(padded.cells().chunks_exact(LANES)));
        spare::discard(padded.into());
    }
    Ok(())
}

/// Adds each factor times the vectors of `right` that begin at `cols`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "`k` is the tile's second index")]
fn add_terms<S: Simd, const ROWS: usize, const N: usize>(
    simd: S,
    tile: &mut Tile<S, ROWS, N>,
    factor: impl Fn(usize) -> f64,
    right: &[f64],
    cols: [usize; N],
) {
    let mut terms = [simd.splat_f64s(0.0); N];
    for n in 0..N {
        terms[n] = load::<f64, S>(&right[cols[n]..]);
    }
    for k in 0..ROWS {
        let factor = simd.splat_f64s(factor(k));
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
        // Taller tiles load less for each term, and need twice the registers.
        let is_tall = S::REGISTER_COUNT >= 32 && S::F64_LANES == LANES && self.a.shape().cols >= 2 * TILE_ROWS;
        if is_tall { self.run::<S, { 2 * TILE_ROWS }>(simd) } else { self.run::<S, TILE_ROWS>(simd) }
    }
}

impl Cross<'_> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize>(self, simd: S) -> Result<()> {
        let Self { a, b, symmetric, out } = self;
        let (height, width, lanes) = (a.shape().cols, b.shape().cols, S::F64_LANES);
        let (bands, vectors) = (height.div_ceil(ROWS), width.div_ceil(lanes));
        let mut sums = Buffer::filled(bands * vectors, [simd.splat_f64s(0.0); ROWS])?;
        let rows = PANEL_CELLS / height.max(width);
        let tiles = (bands * vectors.div_ceil(3)).div_ceil(if symmetric { 2 } else { 1 });
        for (left, right) in a.cells().chunks(rows * height).zip(b.cells().chunks(rows * width)) {
            let mut panel = Panel { left, right, height, width, ahead: left.len(), pace: height.div_ceil(tiles) };
            for first in (0..vectors).step_by(3) {
                for (band, sums) in sums.chunks_exact_mut(vectors).enumerate() {
                    let row = start(band, ROWS, height);
                    let end = if symmetric { (row + ROWS).div_ceil(lanes) } else { vectors };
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
            let rows = out[start(band, ROWS, height) * width..].chunks_exact_mut(width);
            for (k, out) in rows.take(ROWS).enumerate() {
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
    /// How far that moves with each row of a tile, so that it crosses the next panel while this one is added.
    pace: usize,
}

impl Panel<'_> {
    /// Adds the products of the panel's rows to the tile that begins at this row and vector.
    #[inline(always)]
    fn add_to<S: Simd, const ROWS: usize, const N: usize>(
        &mut self,
        simd: S,
        row: usize,
        first: usize,
        tile: [&mut [S::f64s; ROWS]; N],
    ) {
        let (mut sums, mut cols) = ([[simd.splat_f64s(0.0); ROWS]; N], [0; N]);
        for n in 0..N {
            (sums[n], cols[n]) = (*tile[n], start(first + n, S::F64_LANES, self.width));
        }
        let mut ahead = self.ahead;
        for (left, right) in self.left.chunks_exact(self.height).zip(self.right.chunks_exact(self.width)) {
            prefetch(self.left, ahead);
            ahead += self.pace;
            let left = &left[row..][..ROWS];
            add_terms(simd, &mut sums, |k| left[k], right, cols);
        }
        self.ahead = ahead;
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
        // Taller tiles have more sums under way at once, and need twice the registers.
        let is_tall = S::REGISTER_COUNT >= 32 && S::F64_LANES == LANES && self.a.shape().rows >= 2 * TILE_ROWS;
        if is_tall { self.run::<S, { 2 * TILE_ROWS }>(simd) } else { self.run::<S, TILE_ROWS>(simd) }
    }
}

impl Product<'_> {
    #[inline(always)]
    fn run<S: Simd, const ROWS: usize>(&mut self, simd: S) {
        let vectors = self.b.shape().cols.div_ceil(S::F64_LANES);
        for band in 0..self.a.shape().rows.div_ceil(ROWS) {
            let mut first = 0;
            while first < vectors {
                // A tile of one vector stalls on the latency of its own sums, so four vectors are split as two and two.
                first += match vectors - first {
                    1 => self.write::<S, ROWS, 1>(simd, band, first),
                    2 | 4 => self.write::<S, ROWS, 2>(simd, band, first),
                    _ => self.write::<S, ROWS, 3>(simd, band, first),
                };
            }
        }
    }

    /// Writes the tile of this band of rows that begins at this vector, and gives its number of vectors.
    #[inline(always)]
    fn write<S: Simd, const ROWS: usize, const N: usize>(&mut self, simd: S, band: usize, first: usize) -> usize {
        let (Shape { rows: inner, cols: width }, a, b) = (self.b.shape(), self.a.cells(), self.b.cells());
        let row = start(band, ROWS, self.a.shape().rows);
        let (mut tile, mut cols, mut left) = ([[simd.splat_f64s(0.0); ROWS]; N], [0; N], [&a[..inner]; ROWS]);
        for (n, col) in cols.iter_mut().enumerate() {
            *col = start(first + n, S::F64_LANES, width);
        }
        for (k, left) in left.iter_mut().enumerate() {
            *left = &a[(row + k) * inner..][..inner];
        }
        for (at, right) in (0..inner).zip(b.chunks_exact(width)) {
            prefetch(a, (row + ROWS) * inner + LOOKAHEAD + at * ROWS);
            add_terms(simd, &mut tile, |k| left[k][at], right, cols);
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
