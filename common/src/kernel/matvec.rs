//! Products of a block with a vector, on either side.
//!
//! For dense blocks both are limited by memory bandwidth, so they prefetch. In `t(X) %*% (X %*% v)`, `row_dots` reads a block from
//! memory and `weighted_rows` reads it again from cache. `weighted_rows` prefetches the start of the next block and
//! `row_dots` the rest, so that memory is busy throughout.
//!
//! Rows are read in whole vectors, so the last one runs into the following row. Those lanes are multiplied by zero
//! or dropped. A NaN that enters this way is no harm, since the callers redo any result that is NaN.

use pulp::{Arch, Simd, WithSimd};

use super::simd::{LOOKAHEAD, prefetch_next};
use crate::memory::Buffer;
use crate::{Result, Sparse};

/// The most doubles in one vector.
const WIDEST: usize = 8;

/// How many vectors of the next block `weighted_rows` prefetches for every eight that it reads from cache.
const AHEAD_PER_EIGHT: usize = 3;

/// How many rows can be read `padded` cells wide without running past the end of the block.
fn rows_with_room(cells: usize, width: usize, padded: usize) -> usize {
    cells.checked_sub(padded).map_or(0, |rest| rest / width + 1)
}

/// Writes the dot product of each row with `vector` to `out`.
pub fn row_dots(rows: &[f64], vector: &[f64], out: &mut [f64]) -> Result<()> {
    let mut padded = Buffer::filled(vector.len().next_multiple_of(WIDEST), 0.0)?;
    padded[..vector.len()].copy_from_slice(vector);
    Arch::new().dispatch(RowDots { rows, width: vector.len(), padded: &padded, out });
    Ok(())
}

struct RowDots<'a> {
    rows: &'a [f64],
    width: usize,
    padded: &'a [f64],
    out: &'a mut [f64],
}

impl WithSimd for RowDots<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, width, padded, out } = self;
        let (vector, _) = S::as_simd_f64s(padded);
        let (fours, _) = out[..rows_with_room(rows.len(), width, padded.len())].as_chunks_mut::<4>();
        let done = 4 * fours.len();
        let (mut ahead, prefetch_step) =
            (LOOKAHEAD + rows.len() / 8 * AHEAD_PER_EIGHT, S::F64_LANES * (8 - AHEAD_PER_EIGHT) / 2);
        for (group, out) in fours.iter_mut().enumerate() {
            let first = 4 * group * width;
            let four = vectors_of::<S, 4>(&rows[first..], width, padded.len());
            let mut sums = [simd.splat_f64s(0.0); 4];
            for (at, &factors) in vector.iter().enumerate() {
                prefetch_next(rows, &mut ahead, prefetch_step);
                for k in 0..4 {
                    sums[k] = simd.mul_add_e_f64s(four[k][at], factors, sums[k]);
                }
            }
            for k in 0..4 {
                out[k] = simd.reduce_sum_f64s(sums[k]);
            }
        }
        for (out, row) in out[done..].iter_mut().zip(rows[done * width..].chunks_exact(width)) {
            let (head, tail) = S::as_simd_f64s(row);
            let mut sum = simd.splat_f64s(0.0);
            for (&cells, &factors) in head.iter().zip(vector) {
                sum = simd.mul_add_e_f64s(cells, factors, sum);
            }
            let rest = tail.iter().zip(&padded[width - tail.len()..]).map(|(cell, factor)| cell * factor);
            *out = rest.fold(simd.reduce_sum_f64s(sum), |sum, term| sum + term);
        }
    }
}

/// The first `N` rows, each as `padded` cells in whole vectors.
#[inline(always)]
fn vectors_of<S: Simd, const N: usize>(rows: &[f64], width: usize, padded: usize) -> [&[S::f64s]; N] {
    let mut vectors = [&[] as &[S::f64s]; N];
    for (k, vectors) in vectors.iter_mut().enumerate() {
        *vectors = S::as_simd_f64s(&rows[k * width..][..padded]).0;
    }
    vectors
}

/// The sum of the rows, each times its weight.
pub fn weighted_rows(rows: &[f64], weights: &[f64]) -> Result<Buffer<f64>> {
    let width = rows.len() / weights.len();
    let mut sums = Buffer::filled(width.next_multiple_of(WIDEST), 0.0)?;
    Arch::new().dispatch(WeightedRows { rows, width, weights, sums: &mut sums });
    sums.truncate(width);
    Ok(sums)
}

struct WeightedRows<'a> {
    rows: &'a [f64],
    width: usize,
    weights: &'a [f64],
    sums: &'a mut [f64],
}

impl WithSimd for WeightedRows<'_> {
    type Output = ();

    /// Takes eight rows at a time, so that the sums pass through memory less often.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { rows, width, weights, sums } = self;
        let padded = sums.len();
        let (eights, _) = weights[..rows_with_room(rows.len(), width, padded)].as_chunks::<8>();
        let (vectors, _) = S::as_mut_simd_f64s(sums);
        let mut ahead = LOOKAHEAD + rows.len();
        for (group, weights) in eights.iter().enumerate() {
            let eight = vectors_of::<S, 8>(&rows[8 * group * width..], width, padded);
            let mut factors = [simd.splat_f64s(0.0); 8];
            for k in 0..8 {
                factors[k] = simd.splat_f64s(weights[k]);
            }
            for (at, sum) in vectors.iter_mut().enumerate() {
                let mut total = *sum;
                for k in 0..8 {
                    total = simd.mul_add_e_f64s(factors[k], eight[k][at], total);
                }
                *sum = total;
                prefetch_next(rows, &mut ahead, AHEAD_PER_EIGHT * S::F64_LANES);
            }
        }
        let done = 8 * eights.len();
        for (row, weight) in rows[done * width..].chunks_exact(width).zip(&weights[done..]) {
            sums.iter_mut().zip(row).for_each(|(sum, cell)| *sum += weight * cell);
        }
    }
}

/// As [`row_dots`], for sparse rows. Each row's terms are added in the order of its columns.
pub fn sparse_row_dots(rows: &Sparse, vector: &[f64], out: &mut [f64]) {
    for (row, out) in out.iter_mut().enumerate() {
        let (columns, values) = rows.row(row);
        *out = columns.iter().zip(values).fold(0.0, |sum, (&col, value)| sum + value * vector[col as usize]);
    }
}

/// Adds each sparse row, times its weight, to `sums`. A term with a zero factor is left out.
pub fn add_weighted_sparse_rows(rows: &Sparse, weights: &[f64], sums: &mut [f64]) {
    for (row, &weight) in weights.iter().enumerate().filter(|&(_, &weight)| weight != 0.0) {
        let (columns, values) = rows.row(row);
        for (&col, &value) in columns.iter().zip(values) {
            sums[col as usize] += if value == 0.0 { 0.0 } else { value * weight };
        }
    }
}
