//! `t(A) %*% B` for narrow dense blocks, read where they lie.
//!
//! A general routine first packs its operands, and waits for memory meanwhile. A few narrow rows fit the first cache
//! as they are, so here the result is built in tiles of registers while the next rows are asked for.

use std::ops::RangeInclusive;

use pulp::{Arch, Simd, WithSimd};

use super::simd::{LANES, prefetch};
use crate::memory::Buffer;
use crate::{Dense, Result};

/// Narrower rows do not fill a vector, and with wider ones packing pays.
pub const WIDTHS: RangeInclusive<usize> = LANES..=160;

/// A tile has this many rows of up to three vectors, which with their operands fill sixteen registers.
const TILE_ROWS: usize = 4;

/// The rows of the operands that pass through one tile before the next.
const PANEL_ROWS: usize = 64;

/// Both must have a width among [`WIDTHS`]. Of a `symmetric` result only the lower triangle is given.
pub fn cross(a: &Dense, b: &Dense, symmetric: bool, out: &mut [f64]) -> Result<()> {
    Arch::new().dispatch(Cross { a, b, symmetric, out })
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
        // Backwards, since only the first of two overlapping tiles is sure to be needed, and so computed.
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
    /// The next cell to ask for, from the start of `left`.
    ahead: usize,
}

impl Panel<'_> {
    /// Adds its rows' terms to the tile that begins at this row and vector.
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
        for _ in 0..PANEL_ROWS / LANES {
            prefetch(self.left, self.ahead);
            self.ahead += LANES;
        }
        for (left, right) in self.left.chunks_exact(self.height).zip(self.right.chunks_exact(self.width)) {
            let (factors, mut terms) = (&left[row..][..TILE_ROWS], [simd.splat_f64s(0.0); N]);
            for n in 0..N {
                terms[n] = S::as_simd_f64s(&right[cols[n]..][..S::F64_LANES]).0[0];
            }
            for k in 0..TILE_ROWS {
                let factor = simd.splat_f64s(factors[k]);
                for n in 0..N {
                    sums[n][k] = simd.mul_add_e_f64s(factor, terms[n], sums[n][k]);
                }
            }
        }
        for n in 0..N {
            *tile[n] = sums[n];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    #[test]
    fn every_width_gives_the_sums_of_products() {
        let numbers =
            |rows, cols| Dense::from_fn(Shape::new(rows, cols), |i, j| ((7 * i + j * j) % 11) as f64).unwrap();
        for (height, width) in (8..36).flat_map(|height| [(height, height), (height, 43 - height)]) {
            let (a, b, symmetric) = (numbers(70, height), numbers(70, width), height == width);
            let (mut widest, mut scalar) = (vec![0.0; height * width], vec![0.0; height * width]);
            cross(&a, &b, symmetric, &mut widest).unwrap();
            Arch::Scalar.dispatch(Cross { a: &a, b: &b, symmetric, out: &mut scalar }).unwrap();
            for (i, j) in (0..height).flat_map(|i| (0..if symmetric { i + 1 } else { width }).map(move |j| (i, j))) {
                let expected: f64 = (0..70).map(|row| a.row(row)[i] * b.row(row)[j]).sum();
                assert_eq!([widest[i * width + j], scalar[i * width + j]], [expected; 2], "{height} x {width}");
            }
        }
    }
}
