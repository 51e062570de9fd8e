//! Whether a matrix is compressed: what a job asks for, and what the site makes of that from a sample.

use super::Stored;
use super::encoder::{Encoder, count_distinct};
use crate::data::matrix::prefers_sparse;
use crate::{Dense, Matrix, Result, memory};

/// The least size at which compression can save time. A smaller matrix is read from cache, where dense rows are as fast
/// as codes.
const LEAST_BYTES_FOR_A_GAIN: usize = 16 << 20;

/// Compression promises a gain if a product then takes at most this share of the time.
const MOST_TIME_FOR_A_GAIN: f64 = 0.65;

/// What a job asks of the site that loads a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CompressionMode {
    #[default]
    Plain,
    /// Compressed if the dense form would not fit the memory budget, or a sample promises a gain in time.
    IfWorthwhile,
    Compressed,
}

/// Whether a matrix of this density is too sparse to gain by compression. CSR is already its best form.
pub fn is_ultra_sparse(density: f64) -> bool {
    density < 0.01
}

/// How many rows make a sample of a matrix this wide.
pub fn sample_rows(cols: usize) -> usize {
    ((1 << 17) / cols.max(1)).clamp(64, 4096)
}

impl CompressionMode {
    /// Whether to compress a matrix of about `rows` rows that starts with `sample`.
    pub fn should_compress(self, sample: &Dense, rows: usize) -> bool {
        let dense_bytes = sample.shape().with_rows(rows).cells().saturating_mul(8);
        match self {
            _ if sample.shape().rows < 2 || sample.shape().cols < 2 => false,
            Self::Plain => false,
            Self::IfWorthwhile if !memory::has_room_for(dense_bytes) => true,
            Self::IfWorthwhile => dense_bytes >= LEAST_BYTES_FOR_A_GAIN && promises_a_gain(sample),
            Self::Compressed => true,
        }
    }

    /// Compresses a matrix that is already in memory, if this mode calls for it. It evidently fits the budget, so only
    /// speed can make compression worthwhile.
    pub fn maybe_compress(self, matrix: Matrix) -> Result<Stored> {
        let (shape, step) = (matrix.shape(), sample_rows(matrix.shape().cols));
        if self == Self::Plain || is_ultra_sparse(matrix.stored().len() as f64 / shape.cells() as f64) {
            return Ok(matrix.into());
        }
        let chunk = |first: usize| matrix.slice_rows(first..shape.rows.min(first + step));
        let sample = chunk(0).to_dense()?.into_owned();
        let gains = || matrix.bytes() >= LEAST_BYTES_FOR_A_GAIN && promises_a_gain(&sample);
        if !Self::Compressed.should_compress(&sample, shape.rows) || (self == Self::IfWorthwhile && !gains()) {
            return Ok(matrix.into());
        }
        let mut encoder = Encoder::new(&sample, shape.rows)?;
        for first in (0..shape.rows).step_by(step) {
            encoder.push(&*chunk(first).to_dense()?)?;
        }
        encoder.finish()
    }
}

/// Whether products would be faster on compressed rows like these. A look-up of one byte-wide code takes about as long
/// as one dense cell from memory, or half a sparse one.
fn promises_a_gain(sample: &Dense) -> bool {
    // Columns seldom fill a shared code to the last bit.
    const USED_BITS: f64 = 7.0;
    let (shape, non_zeros) = (sample.shape(), Matrix::from(sample.clone()).non_zeros());
    let of_column = |col| count_distinct(sample, col).map_or(1.0, |count| ((count as f64).log2() / USED_BITS).min(1.0));
    let plain = if prefers_sparse(shape, non_zeros) { 2 * non_zeros } else { shape.cells() } as f64 / shape.rows as f64;
    !is_ultra_sparse(non_zeros as f64 / shape.cells() as f64)
        && (0..shape.cols).map(of_column).sum::<f64>() <= MOST_TIME_FOR_A_GAIN * plain
}
