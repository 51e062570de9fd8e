//! Plain loops that compile to vector code, chosen at run time.

use super::copy::transpose;
use crate::Result;
use crate::memory::Buffer;

/// Sums run in this many independent lanes, whatever the processor's width.
pub const LANES: usize = 8;

/// The number of doubles in a cache line.
const LINE_CELLS: usize = 8;

/// The least distance, in cells, by which prefetching runs ahead of reading.
pub const LOOKAHEAD: usize = 512;

/// A row of fewer cells than this is too short for a vector loop of its own.
pub const SHORT_ROW: usize = 40;

/// Runs `body` compiled for the widest vectors that this processor has. Only what is inlined into `body` is
/// compiled that way, so it and all that it calls are marked `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// Folds `N` equally long slices into `K` accumulators, lane by lane, and then joins the lanes.
#[inline(always)]
pub fn fold_lanes<const N: usize, const K: usize>(
    inputs: [&[f64]; N],
    empty: [f64; K],
    add: impl Fn([f64; K], [f64; N]) -> [f64; K],
    join: impl Fn([f64; K], [f64; K]) -> [f64; K],
) -> [f64; K] {
    let len = inputs[0].len();
    let mut total = empty;
    if len >= LANES {
        let mut lanes = [[0.0; LANES]; K];
        for lane in 0..LANES {
            scatter(&mut lanes, lane, empty);
        }
        let mut chunk = [[0.0; LANES]; N];
        for start in (0..len / LANES).map(|index| index * LANES) {
            for (chunk, input) in chunk.iter_mut().zip(inputs) {
                chunk.copy_from_slice(&input[start..start + LANES]);
            }
            for lane in 0..LANES {
                let sums = add(gather(&lanes, lane), gather(&chunk, lane));
                scatter(&mut lanes, lane, sums);
            }
        }
        for width in [LANES / 2, LANES / 4, LANES / 8] {
            for lane in 0..width {
                let joined = join(gather(&lanes, lane), gather(&lanes, lane + width));
                scatter(&mut lanes, lane, joined);
            }
        }
        total = gather(&lanes, 0);
    }
    for at in len - len % LANES..len {
        total = add(total, gather(&inputs, at));
    }
    total
}

/// Folds each column of `N` blocks of one shape into `K` accumulators, which begin as `start` says. Short rows are taken
/// several at a time, so that they fill the lanes, and `join` then brings their accumulators together.
#[inline(always)]
pub fn fold_columns<const N: usize, const K: usize>(
    inputs: [&[f64]; N],
    cols: usize,
    start: impl Fn(usize) -> [f64; K],
    add: impl Fn([f64; K], [f64; N]) -> [f64; K],
    join: impl Fn([f64; K], [f64; K]) -> [f64; K],
) -> Result<Buffer<[f64; K]>> {
    const LINE: usize = 16 * LANES;
    let (mut totals, cells) = (Buffer::collect((0..cols).map(&start))?, inputs[0].len());
    if cols == 0 {
        return Ok(totals);
    }
    let mut length = cols;
    while cols < LINE / 2 && (length < LINE || !length.is_multiple_of(LANES)) {
        length *= 2;
    }
    let mut state = Buffer::filled(K * length, 0.0)?;
    let mut lines = state.chunks_exact_mut(length);
    let mut state: [&mut [f64]; K] = std::array::from_fn(|_| lines.next().expect("there are so many"));
    for (k, line) in state.iter_mut().enumerate().filter(|&(k, _)| totals.iter().any(|start| start[k] != 0.0)) {
        line.iter_mut().zip(totals.iter()).for_each(|(lane, start)| *lane = start[k]);
        for filled in (0..(length / cols).ilog2()).map(|doublings| cols << doublings) {
            line.copy_within(..filled, filled);
        }
    }
    for first in (0..cells).step_by(length) {
        let (here, mut lines) = (length.min(cells - first), inputs);
        for line in &mut lines {
            *line = &line[first..][..here];
        }
        let mut state = state.each_mut().map(
            #[inline(always)]
            |line| &mut line[..here],
        );
        for at in 0..here {
            let sums = add(gather(&state, at), gather(&lines, at));
            scatter(&mut state, at, sums);
        }
    }
    while length > cols {
        length /= 2;
        let (mut lower, mut upper): ([&mut [f64]; K], [&[f64]; K]) = (std::array::from_fn(|_| &mut [][..]), [&[]; K]);
        for (k, line) in state.iter_mut().enumerate() {
            let (first, second) = line.split_at_mut(length);
            (lower[k], upper[k]) = (first, &second[..length]);
        }
        for at in 0..length {
            let joined = join(gather(&lower, at), gather(&upper, at));
            scatter(&mut lower, at, joined);
        }
    }
    totals.iter_mut().enumerate().for_each(|(col, total)| *total = gather(&state, col));
    Ok(totals)
}

/// Folds each row from left to right, with a lane for each row. `add` is told the cell's column.
#[inline(always)]
pub fn fold_rows<const K: usize>(
    cells: &[f64],
    out: &mut [f64],
    empty: [f64; K],
    add: impl Fn([f64; K], f64, usize) -> [f64; K],
    finish: impl Fn([f64; K]) -> f64,
) {
    const ROWS: usize = 16 * LANES;
    let (cols, mut columns) = (cells.len() / out.len().max(1), [[0.0; ROWS]; LANES]);
    for (group, out) in out.chunks_mut(ROWS).enumerate() {
        let (rows, mut lanes) = (out.len().min(ROWS), [[0.0; ROWS]; K]);
        let cells = &cells[group * ROWS * cols..][..rows * cols];
        for (lanes, empty) in lanes.iter_mut().zip(empty) {
            lanes.fill(empty);
        }
        for first in (0..cols).step_by(LANES) {
            let width = LANES.min(cols - first);
            transpose((&cells[first..], cols), (columns.as_flattened_mut(), ROWS), rows, width);
            for (col, column) in (first..first + width).zip(&columns) {
                for (lane, &cell) in column[..rows].iter().enumerate() {
                    let sums = add(gather(&lanes, lane), cell, col);
                    scatter(&mut lanes, lane, sums);
                }
            }
        }
        for (lane, out) in out[..rows].iter_mut().enumerate() {
            *out = finish(gather(&lanes, lane));
        }
    }
}

/// The sums of `K` terms over `N` equally long slices.
#[inline(always)]
pub fn sum_terms<const N: usize, const K: usize>(
    inputs: [&[f64]; N],
    terms: impl Fn([f64; N]) -> [f64; K],
) -> [f64; K] {
    fold_lanes(
        inputs,
        [0.0; K],
        #[inline(always)]
        |sums, values| plus(sums, terms(values)),
        plus,
    )
}

#[inline(always)]
pub fn plus<const K: usize>(mut a: [f64; K], b: [f64; K]) -> [f64; K] {
    for k in 0..K {
        a[k] += b[k];
    }
    a
}

#[inline(always)]
fn gather<const K: usize>(rows: &[impl AsRef<[f64]>; K], at: usize) -> [f64; K] {
    let mut values = [0.0; K];
    for k in 0..K {
        values[k] = rows[k].as_ref()[at];
    }
    values
}

#[inline(always)]
fn scatter<const K: usize>(rows: &mut [impl AsMut<[f64]>; K], at: usize, values: [f64; K]) {
    for k in 0..K {
        rows[k].as_mut()[at] = values[k];
    }
}

/// Prefetches `count` cells from `ahead` on, a cache line at a time, and moves `ahead` past them.
#[inline(always)]
pub fn prefetch_next(cells: &[f64], ahead: &mut usize, count: usize) {
    for line in 0..count.div_ceil(LINE_CELLS) {
        prefetch(cells, *ahead + line * LINE_CELLS);
    }
    *ahead += count;
}

/// Prefetches the cache line of the cell at this position, which may lie past the slice's end.
#[inline(always)]
pub fn prefetch(cells: &[f64], at: usize) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "there is no safe prefetch")]
    // SAFETY: a prefetch reads nothing and never faults, whatever the address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(cells.as_ptr().wrapping_add(at).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (cells, at);
}

pub fn has_nan(values: &[f64]) -> bool {
    vectorised(
        #[inline(always)]
        || values.iter().fold(false, |found, value| found | value.is_nan()),
    )
}

/// Whether no value is NaN or larger in size than `limit`.
pub fn are_within(values: &[f64], limit: f64) -> bool {
    vectorised(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & (value.abs() <= limit)),
    )
}

/// The largest absolute value among the finite values, or zero if there is none.
pub fn largest_finite(values: &[f64]) -> f64 {
    // Positive doubles sort as their bits do, and the compiler vectorises a maximum of integers.
    let bits = vectorised(
        #[inline(always)]
        || {
            values
                .iter()
                .map(|value| if value.is_finite() { value.abs().to_bits() as i64 } else { 0 })
                .fold(0, i64::max)
        },
    );
    f64::from_bits(bits as u64)
}
