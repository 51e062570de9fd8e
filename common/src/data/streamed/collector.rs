//! Takes the rows that a kernel gives one after the other, so that the kernel need not know where they go.

use super::{Spill, Spool, SpoolWriter};
use crate::data::Stored;
use crate::memory::Buffer;
use crate::{Dense, Result, Shape};

/// How many cells wait in memory on their way to a spool.
const BUFFER_CELLS: usize = 1 << 15;

/// Builds a dense matrix from the top: in memory, or in a spool if it comes from streamed rows and may be large.
pub struct Collector<'a> {
    cols: usize,
    cells: Buffer<f64>,
    /// How many of `cells` have been handed out.
    used: usize,
    spool: Option<(SpoolWriter, &'a Spill)>,
}

impl<'a> Collector<'a> {
    /// A collector for up to `most.rows` rows, which must have columns.
    pub fn new(most: Shape, spill: Option<&'a Spill>) -> Result<Self> {
        let spool = match spill.filter(|spill| !spill.leaves_in_memory(most.bytes(None))) {
            Some(spill) => Some((SpoolWriter::new(spill.storage.create()?, most.cols), spill)),
            None => None,
        };
        let cells = Buffer::filled(if spool.is_some() { 0 } else { most.cells() }, 0.0)?;
        Ok(Self { cols: most.cols, cells, used: 0, spool })
    }

    /// The cells of the next rows, as zeros for the caller to fill.
    #[inline]
    pub fn next_rows(&mut self, rows: usize) -> Result<&mut [f64]> {
        let count = rows * self.cols;
        if self.used + count > self.cells.len() {
            self.flush(count.max(BUFFER_CELLS))?;
        }
        self.used += count;
        Ok(&mut self.cells[self.used - count..self.used])
    }

    /// Writes the rows so far, and makes room for this many cells.
    fn flush(&mut self, room: usize) -> Result<()> {
        let rows = self.take_rows();
        self.spool.as_mut().expect("no more rows come than were stated").0.push(rows.into())?;
        self.cells = Buffer::filled(room, 0.0)?;
        Ok(())
    }

    fn take_rows(&mut self) -> Dense {
        let (mut cells, used) = (std::mem::take(&mut self.cells), std::mem::take(&mut self.used));
        cells.truncate(used);
        Dense::new(Shape::new(used / self.cols, self.cols), cells)
    }

    pub fn finish(mut self) -> Result<Stored> {
        let rest = self.take_rows().into();
        let Some((mut writer, spill)) = self.spool else { return Ok(Stored::Plain(rest)) };
        writer.push(rest)?;
        Spool::new(self.cols, writer.finish()?).into_stored(None, spill)
    }
}
