//! The footer of a Parquet file, which has its schema and the places of its columns.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fedra_common::Result;
use fedra_common::memory::{Buffer, Reservation};
use fedra_disk::unreadable;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};

use super::{catching_panics, damaged, nesting};

/// The most memory that a byte of the footer takes once it is decoded, apart from the schema.
const GROWTH: usize = 16;

pub struct Footer {
    pub metadata: ParquetMetaData,
    /// The number of rows in each row group.
    pub heights: Vec<usize>,
    pub rows: usize,
    _charge: Reservation,
}

impl Footer {
    pub fn read(file: &File) -> Result<Self> {
        let bytes = read_bytes(file)?;
        let charge = Reservation::of::<u8>(nesting::schema_memory(&bytes)?.saturating_add(bytes.len() * GROWTH))?;
        let metadata = catching_panics(|| {
            // Given a schema, the library passes over any second one, which has not been checked.
            let schema = ParquetMetaDataReader::decode_schema(&bytes).map_err(damaged)?;
            let options = ParquetMetaDataOptions::new().with_schema(schema);
            ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options)).map_err(damaged)
        })?;
        let heights = metadata.row_groups().iter().map(|group| usize::try_from(group.num_rows()).map_err(damaged));
        let heights: Vec<_> = heights.collect::<Result<_>>()?;
        let rows = usize::try_from(metadata.file_metadata().num_rows()).map_err(damaged)?;
        if heights.iter().try_fold(rows, |left, &height| left.checked_sub(height)) != Some(0) {
            return Err(damaged("the row groups do not have the file's number of rows"));
        }
        Ok(Self { metadata, heights, rows, _charge: charge })
    }
}

/// The footer is followed by its length and by `PAR1`.
fn read_bytes(file: &File) -> Result<Buffer<u8>> {
    let cut_short = || damaged("the file is cut short or encrypted");
    let end = file.metadata().map_err(unreadable)?.len().checked_sub(8).ok_or_else(cut_short)?;
    let mut tail = [[0; 4]; 2];
    file.read_exact_at(tail.as_flattened_mut(), end).map_err(unreadable)?;
    let length = u32::from_le_bytes(tail[0]);
    let start = end.checked_sub(length.into()).filter(|_| tail[1] == *b"PAR1").ok_or_else(cut_short)?;
    let mut bytes = Buffer::filled(length as usize, 0)?;
    file.read_exact_at(&mut bytes, start).map_err(unreadable)?;
    Ok(bytes)
}
