//! The rows that a query gave at one moment, in memory or, if they are many, in a spool.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use fedra_common::data::streamed::{SpoolFile, Storage};
use fedra_common::memory::{self, Buffer};
use fedra_common::{Error, Result};

use super::types::Kind;
use crate::Version;

/// The length that stands for NULL.
const NULL: u32 = u32::MAX;

/// A batch ends with the row that takes it past this size.
const BATCH_BYTES: usize = 1 << 18;

/// A snapshot keeps no more than one part in so many of the budget in memory.
const BUDGET_PER_SNAPSHOT: usize = 4;

/// Cells are kept as the server sent them, so a column that cannot be decoded fails only the reads that want it.
pub struct Snapshot {
    pub(super) columns: Vec<(String, Kind)>,
    /// Each batch's number of rows, and its cells by column.
    pub(super) batches: Vec<(usize, Vec<Cells>)>,
    version: Version,
}

/// One column of one batch: each cell's length in four bytes, and then its bytes.
pub enum Cells {
    InMemory(Arc<Buffer<u8>>),
    Spooled { file: Arc<dyn SpoolFile>, offset: u64, length: usize },
}

impl Cells {
    fn len(&self) -> usize {
        match self {
            Self::InMemory(bytes) => bytes.len(),
            Self::Spooled { length, .. } => *length,
        }
    }

    pub(super) fn bytes(&self) -> Result<Arc<Buffer<u8>>> {
        match self {
            Self::InMemory(bytes) => Ok(bytes.clone()),
            Self::Spooled { file, offset, length } => {
                let mut bytes = Buffer::filled(*length, 0)?;
                file.read_at(&mut bytes, *offset).map(|()| Arc::new(bytes))
            }
        }
    }
}

/// Takes the next cell from the [bytes](Cells) of a column. `None` is NULL.
pub fn next_cell<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
    if length == NULL { None } else { rest.split_off(..length as usize) }
}

pub struct SnapshotBuilder<'a> {
    snapshot: Snapshot,
    /// The rows and the columns of the batch that is being filled.
    rows: usize,
    cells: Vec<Buffer<u8>>,
    /// The size of all batches so far.
    bytes: usize,
    storage: &'a dyn Storage,
    file: Option<Arc<dyn SpoolFile>>,
}

impl<'a> SnapshotBuilder<'a> {
    pub fn new(columns: Vec<(String, Kind)>, storage: &'a dyn Storage) -> Self {
        let (version, cells) = (Version::of(&columns), columns.iter().map(|_| Buffer::new()).collect());
        Self {
            snapshot: Snapshot { columns, batches: Vec::new(), version },
            rows: 0,
            cells,
            bytes: 0,
            storage,
            file: None,
        }
    }

    /// Adds a cell to the current row.
    pub fn push(&mut self, col: usize, cell: Option<&[u8]>) -> Result<()> {
        self.cells[col].extend_from_slice(&cell.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes())?;
        self.cells[col].extend_from_slice(cell.unwrap_or_default())
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.cells.iter().map(|cells| cells.len()).sum::<usize>() < BATCH_BYTES { Ok(()) } else { self.end_batch() }
    }

    fn end_batch(&mut self) -> Result<()> {
        let cells = Vec::from_iter(self.cells.iter_mut().map(std::mem::take));
        self.snapshot.version = Version::of((self.snapshot.version, Vec::from_iter(cells.iter().map(|it| &it[..]))));
        self.bytes += cells.iter().map(|cells| cells.len()).sum::<usize>();
        let is_large = self.bytes > memory::budget() / BUDGET_PER_SNAPSHOT || self.storage.takes_all();
        if self.file.is_none() && is_large && self.storage.room() > 0 {
            self.file = Some(self.storage.create()?);
        }
        let keep = |cells: Buffer<u8>| match self.file.clone() {
            Some(file) => Ok(Cells::Spooled { offset: file.append(&[&cells])?, length: cells.len(), file }),
            None => Ok(Cells::InMemory(Arc::new(Buffer::copied(&cells)?))),
        };
        self.snapshot
            .batches
            .push((std::mem::take(&mut self.rows), cells.into_iter().map(keep).collect::<Result<_>>()?));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Snapshot> {
        if self.rows > 0 {
            self.end_batch()?;
        }
        Ok(self.snapshot)
    }
}

/// The columns, and each batch's number of rows with the bytes of each of its columns.
type Header = (Vec<(String, Kind)>, Vec<(usize, Vec<usize>)>);

impl Snapshot {
    /// A hash of the cells, so a query that gives the same rows again has the same version. Whoever has it can test a
    /// guess at the cells, so it must not leave the site as it is.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Writes the snapshot for another process of the same build.
    pub fn send(&self, to: &mut impl Write) -> io::Result<()> {
        let sizes = self.batches.iter().map(|(rows, cells)| (*rows, cells.iter().map(Cells::len).collect()));
        let header: Header = (self.columns.clone(), sizes.collect());
        to.write_all((serde_json::to_string(&header)? + "\n").as_bytes())?;
        let mut all = self.batches.iter().flat_map(|(_, cells)| cells);
        all.try_for_each(|cells| to.write_all(&cells.bytes().map_err(io::Error::other)?))
    }

    /// Reads what [`Self::send`] wrote. It reads to the end even if there is no room, which is the inner error.
    pub fn receive(from: &mut impl BufRead, storage: &dyn Storage) -> io::Result<Result<Self>> {
        let mut line = String::new();
        from.read_line(&mut line)?;
        let (columns, batches): Header = serde_json::from_str(&line)?;
        let mut body = from.take(batches.iter().flat_map(|(_, sizes)| sizes).map(|&bytes| bytes as u64).sum());
        let mut builder = SnapshotBuilder::new(columns, storage);
        let received = batches.into_iter().try_for_each(|(rows, sizes)| {
            for (cells, size) in builder.cells.iter_mut().zip(sizes) {
                *cells = Buffer::filled(size, 0)?;
                body.read_exact(cells).map_err(|cause| Error::invalid(format!("its rows are cut short: {cause}")))?;
            }
            builder.rows = rows;
            builder.end_batch()
        });
        io::copy(&mut body, &mut io::sink())?;
        Ok(received.and_then(|()| builder.finish()))
    }
}
