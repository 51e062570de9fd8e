//! The pages of a column, each charged to the memory budget before it is allocated.
//!
//! The library believes the sizes that a file states, and unpacks a page with no limit. So it is told that the pages
//! are not compressed, and they are unpacked here.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::damaged;
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Error, Result};

/// How many texts are decoded at once. Each may be as long as its page.
pub const BATCH_TEXTS: usize = 16;

pub struct Pages {
    stored: SerializedPageReader<File>,
    compression: Compression,
    has_nulls: bool,
    /// The charge for the pages as they are in the file.
    _for_stored: Reservation,
    /// The charge for the dictionary, as the library decodes it.
    for_dictionary: Reservation,
    /// The charge for the library's decoder of the current page.
    for_decoder: Reservation,
}

impl Pages {
    pub fn of(file: Arc<File>, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let file_size = file.metadata().map_err(damaged)?.len();
        let size = u64::try_from(chunk.compressed_size()).ok().filter(|&size| size <= file_size);
        let size = size.ok_or_else(|| damaged("a column is longer than the file"))?;
        let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build();
        Ok(Self {
            stored: SerializedPageReader::new(file, &as_stored.map_err(damaged)?, rows, None).map_err(damaged)?,
            compression: chunk.compression(),
            has_nulls: chunk.column_descr().max_def_level() > 0,
            _for_stored: Reservation::of::<u8>(size as usize)?,
            for_dictionary: Reservation::default(),
            for_decoder: Reservation::default(),
        })
    }

    fn unpacked(&mut self, mut page: Page) -> Result<Page> {
        // Where the values start, after the levels that mark nulls.
        let values = match &mut page {
            Page::DictionaryPage { buf, num_values, .. } => {
                *buf = unpack(self.compression, buf, 0)?;
                if *num_values as usize > buf.len() + 1 {
                    return Err(damaged("a dictionary page is too short"));
                }
                self.for_dictionary = Reservation::of::<ByteArray>(*num_values as usize)?;
                return Ok(page);
            }
            Page::DataPage { buf, num_values, def_level_encoding, .. } => {
                *buf = unpack(self.compression, buf, 0)?;
                match (self.has_nulls, *def_level_encoding) {
                    (false, _) => 0,
                    (true, Encoding::RLE) => 4 + buf.first_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize),
                    (true, _) => (*num_values as usize).div_ceil(8),
                }
            }
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, is_compressed, .. } => {
                let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                if *is_compressed {
                    *buf = unpack(self.compression, buf, levels)?;
                }
                levels
            }
        };
        let needs = page.buffer().get(values..).and_then(|values| decoder_bytes(page.encoding(), values));
        self.for_decoder = Reservation::of::<u8>(needs.ok_or_else(|| damaged("a page is cut short"))?)?;
        Ok(page)
    }
}

/// A buffer that stays charged for as long as the library holds any part of it.
struct Charged(Buffer<u8>);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Decompresses a page, whose first `plain` bytes are not compressed.
fn unpack(compression: Compression, stored: &Bytes, plain: usize) -> Result<Bytes> {
    let (levels, packed) = stored.split_at_checked(plain).ok_or_else(|| damaged("a page is cut short"))?;
    let page = match compression {
        _ if packed.is_empty() => return Ok(stored.clone()),
        Compression::UNCOMPRESSED => return Ok(stored.clone()),
        Compression::SNAPPY => {
            let mut page = Buffer::filled(plain + snap::raw::decompress_len(packed).map_err(damaged)?, 0)?;
            page[..plain].copy_from_slice(levels);
            snap::raw::Decoder::new().decompress(packed, &mut page[plain..]).map_err(damaged)?;
            page
        }
        Compression::GZIP(_) => read_all(levels.chain(flate2::bufread::MultiGzDecoder::new(packed)))?,
        Compression::ZSTD(_) => read_all(levels.chain(zstd::Decoder::with_buffer(packed).map_err(damaged)?))?,
        other => return Err(damaged(format!("it is compressed with {other}"))),
    };
    Ok(Bytes::from_owner(Charged(page)))
}

fn read_all(mut stream: impl Read) -> Result<Buffer<u8>> {
    let (mut all, mut piece) = (Buffer::new(), [0; 1 << 15]);
    loop {
        match stream.read(&mut piece).map_err(damaged)? {
            0 => return Ok(all),
            count => all.extend_from_slice(&piece[..count])?,
        }
    }
}

/// What the library allocates to decode these values. The delta encodings of texts start with runs of lengths, which
/// it unpacks whole, and one of them has it copy each text.
fn decoder_bytes(encoding: Encoding, mut values: &[u8]) -> Option<usize> {
    let (runs, mut bytes) = match encoding {
        _ if values.is_empty() => return Some(0),
        Encoding::DELTA_LENGTH_BYTE_ARRAY => (1, 0),
        Encoding::DELTA_BYTE_ARRAY => (2, (BATCH_TEXTS + 1) * values.len()),
        _ => (0, 0),
    };
    for _ in 0..runs {
        bytes = bytes.checked_add(skip_deltas(&mut values)?.checked_mul(size_of::<i32>())?)?;
    }
    Some(bytes)
}

/// Passes over a run of integers in the encoding `DELTA_BINARY_PACKED`, and gives their number.
fn skip_deltas(bytes: &mut &[u8]) -> Option<usize> {
    let [block, miniblocks, count, _first] = [varint(bytes)?, varint(bytes)?, varint(bytes)?, varint(bytes)?];
    let (per_miniblock, mut left) = (block.checked_div(miniblocks)?, count.saturating_sub(1));
    while left > 0 {
        let _least = varint(bytes)?;
        for &bits in bytes.split_off(..miniblocks)? {
            if left > 0 {
                bytes.split_off(..per_miniblock.checked_mul(bits.into())? / 8)?;
                left = left.saturating_sub(per_miniblock);
            }
        }
    }
    Some(count)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().take(10).position(|&byte| byte < 0x80)?)?;
    Some(digits.iter().rev().fold(0, |high, &byte| high << 7 | usize::from(byte & 0x7f)))
}

/// The library's error, or fedra's own if it has passed through the library.
pub fn cause_of(error: ParquetError) -> Error {
    match &error {
        ParquetError::External(cause) if let Some(own) = cause.downcast_ref::<Error>() => own.clone(),
        ParquetError::General(text) if text.contains("checksum") => {
            Error::invalid("the Parquet file is damaged: a page does not match its checksum")
                .with_help("copy or export the file again")
        }
        _ => damaged(error),
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let page = self.stored.get_next_page()?.map(|page| self.unpacked(page));
        page.transpose().map_err(|error| ParquetError::External(Box::new(error)))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
