//! Columns that are decoded ahead of their turn, and wait on disk.
//!
//! A column that is being read holds its dictionary and a page, which is often several megabytes. A stream needs all its
//! columns at once. So those that memory has no room for are decoded one by one to the end of their row group.

use std::io::{self, BufWriter, Read, Write};
use std::sync::{Arc, Mutex, Weak};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use fedra_common::data::streamed::{SpoolFile, Storage};
use fedra_common::memory::{self, Reservation};
use fedra_common::{Error, Result};

use super::damaged;

/// The columns that are read in place may take one part in so many of the free memory. Later pages may be larger than
/// the first.
const FREE_MEMORY_PER_PAGES: usize = 4;

const WRITE_BYTES: usize = 1 << 16;

/// Takes the columns of one stream. They must come one after the other.
pub struct Overflow<'a> {
    storage: &'a dyn Storage,
    /// With less free memory than this, a column is decoded ahead.
    floor: usize,
    /// The latest row group, and the file that its columns share.
    latest: Mutex<Option<(usize, Weak<dyn SpoolFile>)>>,
}

/// The rest of one column in one row group.
pub struct Ahead(StreamReader<Stretch>);

impl<'a> Overflow<'a> {
    pub fn new(storage: &'a dyn Storage) -> Self {
        let floor = memory::available() - memory::available() / FREE_MEMORY_PER_PAGES;
        Self { storage, floor, latest: Mutex::default() }
    }

    pub fn is_needed(&self) -> bool {
        self.storage.takes_all() || memory::available() < self.floor
    }

    /// Writes `first` and all that `next` gives.
    pub fn take(
        &self,
        group: usize,
        first: ArrayRef,
        mut next: impl FnMut() -> Result<Option<ArrayRef>>,
    ) -> Result<Ahead> {
        let (first, stretch) = (batch_of(first)?, Stretch { file: self.file_for(group)?, start: None, length: 0 });
        let mut writer = StreamWriter::try_new(BufWriter::with_capacity(WRITE_BYTES, stretch), &first.schema())
            .map_err(own_error)?;
        writer.write(&first).map_err(own_error)?;
        while let Some(values) = next()? {
            writer.write(&batch_of(values)?).map_err(own_error)?;
        }
        let stretch =
            writer.into_inner().and_then(|buffered| Ok(buffered.into_inner().map_err(|it| it.into_error())?));
        stretch.and_then(|stretch| StreamReader::try_new(stretch, None)).map(Ahead).map_err(own_error)
    }

    fn file_for(&self, group: usize) -> Result<Arc<dyn SpoolFile>> {
        let mut latest = self.latest.lock().expect("never poisoned");
        let open = latest.as_ref().filter(|(its_group, _)| *its_group == group).and_then(|(_, file)| file.upgrade());
        let file = open.map_or_else(|| self.storage.create(), Ok)?;
        *latest = Some((group, Arc::downgrade(&file)));
        Ok(file)
    }
}

impl Ahead {
    pub fn next(&mut self) -> Result<Option<ArrayRef>> {
        Ok(self.0.next().transpose().map_err(own_error)?.map(|batch| batch.column(0).clone()))
    }
}

/// The values without the pages that texts are views of.
pub fn detached(values: ArrayRef) -> Result<ArrayRef> {
    let Some(texts) = values.as_binary_view_opt() else { return Ok(values) };
    // A text of the dictionary is copied for each row that has it, and once more to be written.
    Reservation::of::<[u8; 2]>(texts.total_buffer_bytes_used())?;
    Ok(Arc::new(texts.gc()))
}

fn batch_of(values: ArrayRef) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable([("", detached(values)?, true)]).map_err(damaged)
}

/// The error of a [`Stretch`], which the library has passed on.
fn own_error(cause: ArrowError) -> Error {
    match cause {
        ArrowError::IoError(_, cause) => cause.downcast().unwrap_or_else(damaged),
        other => damaged(other),
    }
}

/// Bytes in a row of a file, which are written and then read.
struct Stretch {
    file: Arc<dyn SpoolFile>,
    start: Option<u64>,
    length: usize,
}

impl Write for Stretch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offset = self.file.append(&[bytes]).map_err(io::Error::other)?;
        if *self.start.get_or_insert(offset) + self.length as u64 != offset {
            return Err(io::Error::other("an earlier write has left a gap"));
        }
        self.length += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Stretch {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (start, count) = (self.start.unwrap_or(0), out.len().min(self.length));
        self.file.read_at(&mut out[..count], start).map_err(io::Error::other)?;
        (self.start, self.length) = (Some(start + count as u64), self.length - count);
        Ok(count)
    }
}
