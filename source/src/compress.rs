//! Compresses a matrix as its batches arrive, so that no more than one of them is dense at a time.

use fedra_common::Result;
use fedra_common::data::Stored;
use fedra_common::data::compressed::{CompressionMode, Encoder, sample_rows};
use fedra_common::data::frame::ColumnType;

use crate::source::{Batches, Scan};

pub struct CompressedMatrix {
    pub cells: Stored,
    pub names: Option<Vec<String>>,
    /// As in [`crate::Typed`].
    pub column_types: Vec<ColumnType>,
}

/// Reads a scan into the compressed form. `None` if its first rows show that the matrix is better held plain.
pub fn compress(scan: &dyn Scan, mode: CompressionMode) -> Result<Option<CompressedMatrix>> {
    let min_rows = sample_rows(scan.width());
    if mode == CompressionMode::IfWorthwhile
        && !scan.sample(min_rows)?.is_some_and(|sample| mode.should_compress(&sample.rows, sample.total_rows))
    {
        return Ok(None);
    }
    let Batches { max_rows, iter: mut batches } = scan.batches(min_rows)?;
    let mut encoder = match batches.next().transpose()? {
        Some(first) if CompressionMode::Compressed.should_compress(&first, first.shape().rows) => {
            let mut encoder = Encoder::new(&first, max_rows)?;
            encoder.push(&first)?;
            encoder
        }
        _ => return Ok(None),
    };
    for batch in batches {
        encoder.push(&batch?)?;
    }
    Ok(Some(CompressedMatrix { cells: encoder.finish()?, names: scan.names(), column_types: Vec::new() }))
}
