//! Parquet has no type for a duration. Arrow, and so pandas and Polars, save one as a plain integer, and note its
//! unit in a schema of their own.

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::file::metadata::FileMetaData;

use super::damaged;
use fedra_common::Result;

/// For each column that the Arrow schema lists, how many of its units make a day, if it holds durations.
pub fn units_per_day(metadata: &FileMetaData) -> Result<Vec<Option<f64>>> {
    let entry = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "ARROW:schema");
    let Some(text) = entry.and_then(|entry| entry.value.as_ref()) else { return Ok(Vec::new()) };
    let message = BASE64_STANDARD.decode(text).map_err(damaged)?;
    // The message's length comes first, and before that a marker in all but early versions.
    let start = if message.starts_with(&[0xff; 4]) { 8 } else { 4 };
    FlatBuffer(&message).units_per_day(start).ok_or_else(|| damaged("its Arrow schema cannot be read"))
}

/// Just enough of FlatBuffers to walk Arrow's `Message.fbs` and `Schema.fbs`. Tables and fields go by their positions.
struct FlatBuffer<'a>(&'a [u8]);

impl FlatBuffer<'_> {
    fn units_per_day(&self, root: usize) -> Option<Vec<Option<f64>>> {
        const MESSAGE_HEADER: usize = 2;
        const SCHEMA_FIELDS: usize = 1;
        const FIELD_TYPE_TAG: usize = 2;
        const FIELD_TYPE: usize = 3;
        const DURATION: u8 = 18;
        const MILLISECONDS: usize = 1;

        let schema = self.follow(self.field(self.follow(root)?, MESSAGE_HEADER)?)?;
        let columns = self.follow(self.field(schema, SCHEMA_FIELDS)?)?;
        let of_column = |at: usize| {
            let column = self.follow(columns + 4 + 4 * at)?;
            if self.bytes(self.field(column, FIELD_TYPE_TAG)?)? != [DURATION] {
                return Some(None);
            }
            let unit = match self.field(self.follow(self.field(column, FIELD_TYPE)?)?, 0) {
                Some(unit) => self.short(unit)?,
                None => MILLISECONDS,
            };
            Some(Some(86_400.0 * [1.0, 1e3, 1e6, 1e9].get(unit)?))
        };
        (0..u32::from_le_bytes(self.bytes(columns)?) as usize).map(of_column).collect()
    }

    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    fn short(&self, at: usize) -> Option<usize> {
        Some(u16::from_le_bytes(self.bytes(at)?).into())
    }

    fn follow(&self, offset: usize) -> Option<usize> {
        Some(offset + u32::from_le_bytes(self.bytes(offset)?) as usize)
    }

    /// Where a table has its field of this number, unless that is left at its default.
    fn field(&self, table: usize, number: usize) -> Option<usize> {
        let slots = table.checked_add_signed(-(i32::from_le_bytes(self.bytes(table)?) as isize))?;
        let slot = Some(4 + 2 * number).filter(|&slot| Some(slot) < self.short(slots))?;
        self.short(slots + slot).filter(|&offset| offset > 0).map(|offset| table + offset)
    }
}
