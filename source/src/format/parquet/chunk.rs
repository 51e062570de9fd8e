//! Hands the library the pages of one column in one row group, each charged to the memory budget together with what
//! the library will allocate to decode it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Error, Result};
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Compression, ConvertedType, Encoding, Type as Physical};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::codecs::{unpack, varint};
use super::damaged;

/// The rows in a batch whose values the library copies, since each may be as long as its page.
const COPIED_ROWS: usize = 16;

/// The most that the library keeps for an entry of a dictionary, beside the entry's bytes.
const ENTRY_BYTES: usize = 16;

/// One column in one row group. To the library it is a file with that column alone.
pub struct Chunk<'a> {
    pub file: &'a Arc<File>,
    pub metadata: &'a ParquetMetaData,
    pub group: usize,
    pub leaf: usize,
    /// The rows in a batch whose values are not copied.
    pub max_batch_rows: usize,
    /// The first error of fedra's own. The library passes on only the text of an error.
    pub failure: Arc<OnceLock<Error>>,
}

impl Chunk<'_> {
    fn column(&self) -> &ColumnChunkMetaData {
        self.metadata.row_group(self.group).column(self.leaf)
    }

    /// Whether it holds decimals of any length, which the library copies. It reads texts as views of their pages.
    fn has_long_decimals(&self) -> bool {
        let column = self.column().column_descr();
        (column.physical_type(), column.converted_type()) == (Physical::BYTE_ARRAY, ConvertedType::DECIMAL)
    }

    pub fn batch_rows(&self) -> usize {
        let copies = self.has_long_decimals() || self.column().encodings().any(|it| it == Encoding::DELTA_BYTE_ARRAY);
        if copies { COPIED_ROWS } else { self.max_batch_rows }
    }

    fn pages(&self) -> ParquetResult<Box<dyn PageReader>> {
        let column = self.column();
        if column.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(ParquetError::General("its columns are in other files".into()));
        }
        let as_stored = column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        let file = Stored { file: self.file.clone(), size: self.file.metadata()?.len(), failure: self.failure.clone() };
        Ok(Box::new(Pages {
            stored: SerializedPageReader::new(Arc::new(file), &as_stored, self.num_rows(), None)?,
            compression: column.compression(),
            has_nulls: column.column_descr().max_def_level() > 0,
            has_long_decimals: self.has_long_decimals(),
            batch_rows: self.batch_rows(),
            failure: self.failure.clone(),
            for_dictionary: Reservation::default(),
            for_decoder: Reservation::default(),
        }))
    }
}

impl RowGroups for Chunk<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, _: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(OnlyChunk(Some(self.pages()?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OnlyChunk(Option<Box<dyn PageReader>>);

impl Iterator for OnlyChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OnlyChunk {}

/// Keeps an error of fedra's own in `failure`, and gives the library one to stop at.
fn keep(failure: &OnceLock<Error>, error: Error) -> ParquetError {
    ParquetError::General(failure.get_or_init(|| error).message.clone())
}

/// A buffer that stays charged for as long as the library holds any part of it.
struct Charged(Buffer<u8>);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The file, read by position, so that threads can share it.
struct Stored {
    file: Arc<File>,
    size: u64,
    failure: Arc<OnceLock<Error>>,
}

impl Length for Stored {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Stored {
    type T = BufReader<ReadAt>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        // Only the header of a page is read this way.
        Ok(BufReader::with_capacity(512, ReadAt { file: self.file.clone(), position: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if length as u64 > self.size.saturating_sub(start) {
            return Err(ParquetError::EOF("a page is longer than the file".into()));
        }
        let mut bytes = Buffer::filled(length, 0).map_err(|error| keep(&self.failure, error))?;
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(Bytes::from_owner(Charged(bytes)))
    }
}

struct ReadAt {
    file: Arc<File>,
    position: u64,
}

impl Read for ReadAt {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(out, self.position).inspect(|&count| self.position += count as u64)
    }
}

struct Pages {
    /// The pages as they are in the file, with their checksums verified.
    stored: SerializedPageReader<Stored>,
    compression: Compression,
    has_nulls: bool,
    has_long_decimals: bool,
    batch_rows: usize,
    failure: Arc<OnceLock<Error>>,
    for_dictionary: Reservation,
    for_decoder: Reservation,
}

impl Pages {
    fn unpacked(&mut self, mut page: Page) -> Result<Page> {
        // Where the values start, after the levels that mark nulls.
        let start = match &mut page {
            Page::DictionaryPage { buf, num_values, .. } => {
                self.unpack(buf, 0)?;
                if *num_values as usize > 8 * buf.len() {
                    return Err(damaged("a dictionary page is too short"));
                }
                let copies = if self.has_long_decimals { self.batch_rows + 1 } else { 0 };
                self.for_dictionary = Reservation::of::<u8>(*num_values as usize * ENTRY_BYTES + copies * buf.len())?;
                return Ok(page);
            }
            Page::DataPage { buf, num_values, def_level_encoding, .. } => {
                self.unpack(buf, 0)?;
                match (self.has_nulls, *def_level_encoding) {
                    (false, _) => 0,
                    (true, Encoding::RLE) => 4 + buf.first_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize),
                    (true, _) => (*num_values as usize).div_ceil(8),
                }
            }
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, is_compressed, .. } => {
                let levels = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                if *is_compressed {
                    self.unpack(buf, levels)?;
                }
                levels
            }
        };
        let needs = page.buffer().get(start..).and_then(|values| self.decoder_bytes(page.encoding(), values));
        self.for_decoder = Reservation::of::<u8>(needs.ok_or_else(|| damaged("a page is cut short"))?)?;
        Ok(page)
    }

    /// Unpacks a page whose first `plain` bytes are not compressed.
    fn unpack(&self, page: &mut Bytes, plain: usize) -> Result<()> {
        let (plain, packed) = page.split_at_checked(plain).ok_or_else(|| damaged("a page is cut short"))?;
        if self.compression != Compression::UNCOMPRESSED && !packed.is_empty() {
            *page = Bytes::from_owner(Charged(unpack(self.compression, plain, packed)?));
        }
        Ok(())
    }

    /// What the library allocates to decode these values. The delta encodings of texts start with runs of lengths,
    /// which it unpacks whole, and one of them has it copy each text.
    fn decoder_bytes(&self, encoding: Encoding, mut values: &[u8]) -> Option<usize> {
        let (runs, copies) = match encoding {
            _ if values.is_empty() => return Some(0),
            Encoding::DELTA_BYTE_ARRAY => (2, self.batch_rows + 1),
            Encoding::DELTA_LENGTH_BYTE_ARRAY => (1, self.has_long_decimals.into()),
            _ => (0, self.has_long_decimals.into()),
        };
        let mut bytes = copies * values.len();
        for _ in 0..runs {
            bytes = bytes.checked_add(skip_deltas(&mut values)?.checked_mul(size_of::<i32>())?)?;
        }
        Some(bytes)
    }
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

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let page = self.stored.get_next_page()?.map(|page| self.unpacked(page));
        page.transpose().map_err(|error| keep(&self.failure, error))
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
