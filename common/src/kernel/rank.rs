//! Exact quantiles from counts alone. A double maps to a 64-bit key of the same order. The key of a wanted value is
//! found one byte at a time: the sites count their rows by the next byte, and the coordinator narrows on the sums.
//!
//! A *search* is a row of four numbers: its column, the upper and lower 32 bits of the key so far, and the weight
//! that is still to be passed among the rows whose keys start that way.

use super::simd::two_sum;
use super::sparse_zip::stretched_cell;
use crate::memory::Buffer;
use crate::op::{KEY_BYTES, SEARCH_FIELDS, SHARE_TOLERANCE};
use crate::{Dense, Matrix, Result, Shape, ensure};

const SIGN: u64 = 1 << 63;

fn key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn value(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

fn prefix(search: &[f64]) -> u64 {
    (search[1] as u64) << 32 | search[2] as u64
}

/// For each search, the weight of the rows with each value of the key's next byte. The first byte needs no
/// searches, and has a row for each column. A NaN with weight makes its column's weights NaN.
pub fn histogram(byte: usize, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let (x, weights) = (inputs[0], inputs[1]);
    let searches = inputs.get(2).map(|searches| searches.to_dense()).transpose()?;
    let start = |row: usize| searches.as_ref().map_or((row, 0), |all| (all.row(row)[0] as usize, prefix(all.row(row))));
    let mut sorted = Buffer::collect((0..shape.rows).map(|row| (start(row), row)))?;
    sorted.sort_unstable();

    let (mut counts, mut errors) = (Buffer::filled(shape.cells(), 0.0)?, Buffer::filled(shape.cells(), 0.0)?);
    let columns: Vec<_> =
        sorted.chunk_by(|a, b| a.0.0 == b.0.0).filter(|column| column[0].0.0 < x.shape().cols).collect();
    for row in 0..x.shape().rows {
        let weight = stretched_cell(weights, row, 0);
        ensure!(weight >= 0.0 || weight.is_nan(), "a weight is negative; weights count how often a row occurs");
        for column in columns.iter().filter(|_| weight != 0.0) {
            let cell = x.get(row, column[0].0.0);
            let digits = key(cell) >> (8 * (KEY_BYTES - 1 - byte));
            // Searches that have come the same way are counted once, under the first of them.
            let first = column.partition_point(|&((_, prefix), _)| prefix < digits >> 8);
            if let Some(&(_, search)) = column.get(first).filter(|((_, prefix), _)| *prefix == digits >> 8) {
                let at = search * shape.cols + (digits & 0xff) as usize;
                let (sum, lost) = two_sum(counts[at], if cell.is_nan() { cell } else { weight });
                (counts[at], errors[at]) = (sum, errors[at] + lost);
            }
        }
    }
    counts.iter_mut().zip(errors.iter()).for_each(|(count, error)| *count += error);
    for same in sorted.chunk_by(|a, b| a.0 == b.0) {
        let first = same[0].1 * shape.cols;
        same[1..].iter().for_each(|&(_, search)| counts.copy_within(first..first + shape.cols, search * shape.cols));
    }
    // Past the first bytes nearly all counts are zero.
    Matrix::from(Dense::new(shape, counts)).by_density()
}

/// Extends each search by the byte in which its weight is reached. The first step starts a search for each column
/// and each share of the total weight, and the last gives the values, or NaN where there is none.
pub fn narrow(byte: usize, from: &Matrix, counts: &Matrix, shape: Shape) -> Result<Matrix> {
    let (from, counts) = (from.to_dense()?, counts.to_dense()?);
    ensure!(
        byte > 0 || from.cells().iter().all(|share| (0.0..=1.0).contains(share)),
        "a quantile must be between 0 and 1"
    );
    let mut out = Buffer::with_capacity(shape.cells())?;
    for search in 0..shape.rows {
        let (col, prefix, counts, mut wanted) = if byte == 0 {
            let (col, share) = (search / from.cells().len(), from.cells()[search % from.cells().len()]);
            (col as f64, 0, counts.row(col), share * counts.row(col).iter().sum::<f64>())
        } else {
            (from.row(search)[0], prefix(from.row(search)), counts.row(search), from.row(search)[3])
        };
        // Fractional weights can fall short by rounding, so less is asked of them, and the last byte with any weight
        // takes what is left.
        if counts.iter().any(|count| count.fract() != 0.0) {
            wanted *= 1.0 - SHARE_TOLERANCE / KEY_BYTES as f64;
        }
        let last = counts.iter().rposition(|&count| count > 0.0);
        let mut next = 0;
        while Some(next) < last && (counts[next] == 0.0 || counts[next] < wanted) {
            (wanted, next) = (wanted - counts[next], next + 1);
        }
        let (prefix, wanted) = (prefix << 8 | next as u64, if last.is_some() { wanted } else { f64::NAN });
        if shape.cols == SEARCH_FIELDS {
            out.extend_from_slice(&[col, (prefix >> 32) as f64, prefix as u32 as f64, wanted])?;
        } else {
            out.push(if wanted.is_nan() { wanted } else { value(prefix) })?;
        }
    }
    Ok(Dense::new(shape, out).into())
}
