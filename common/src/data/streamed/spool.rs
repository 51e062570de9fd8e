//! Rows on disk, as segments of files. A spool lives no longer than its process, so its layout has no version.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{RowSource, Spill, SpoolFile, Streamed};
use crate::data::Stored;
use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape, Sparse, ensure};

/// A writer collects blocks until they are worth a write of their own.
const SEGMENT_BYTES: usize = 1 << 18;

/// Consecutive rows in one file.
///
/// Dense rows are their cells. Sparse ones are the three arrays of CSR: the start of each row and the end of the last,
/// the values, and their columns. Sparse rows with no entry take no bytes.
#[derive(Clone)]
pub struct Segment {
    pub file: Arc<dyn SpoolFile>,
    pub offset: u64,
    pub rows: usize,
    /// The number of stored cells, if the rows are sparse.
    pub sparse_entries: Option<usize>,
}

impl Segment {
    fn read<T: Pod>(&self, at: usize, count: usize) -> Result<Buffer<T>> {
        let mut values = Buffer::filled(count, T::zeroed())?;
        self.file.read_at(cast_slice_mut(&mut values), self.offset + at as u64)?;
        Ok(values)
    }

    fn rows(&self, rows: Range<usize>, cols: usize) -> Result<Matrix> {
        let shape = Shape::new(rows.len(), cols);
        let entries = match self.sparse_entries {
            None => return Ok(Dense::new(shape, self.read(8 * rows.start * cols, shape.cells())?).into()),
            Some(0) => return Ok(Sparse::zeros(shape)?.into()),
            Some(entries) => entries,
        };
        let mut starts = self.read::<usize>(8 * rows.start, rows.len() + 1)?;
        let (first, end, values_at) = (starts[0], starts[rows.len()], 8 * (self.rows + 1));
        ensure!(starts.is_sorted() && end <= entries, "a spool file is damaged");
        starts.iter_mut().for_each(|start| *start -= first);
        let values = self.read::<f64>(values_at + 8 * first, end - first)?;
        let columns = self.read(values_at + 8 * entries + 4 * first, end - first)?;
        Ok(Sparse::new(shape, starts, columns, values.into())?.into())
    }
}

/// The rows of one matrix on disk.
pub struct Spool {
    cols: usize,
    segments: Vec<Segment>,
    /// The row after each segment.
    ends: Vec<usize>,
}

impl Spool {
    pub fn new(cols: usize, segments: Vec<Segment>) -> Self {
        let ends = segments.iter().scan(0, |end, segment| {
            *end += segment.rows;
            Some(*end)
        });
        Self { cols, ends: ends.collect(), segments }
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.ends.last().copied().unwrap_or(0), self.cols)
    }

    /// The spool as a matrix, which is sparse if it is given the number of its entries.
    pub fn into_stored(self, sparse_entries: Option<usize>, spill: &Spill) -> Result<Stored> {
        Ok(Streamed::new(self.shape().checked()?, sparse_entries, Arc::new(self), spill.clone()).into())
    }
}

impl RowSource for Spool {
    fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        let [first, last] = [rows.start, rows.end - 1].map(|row| self.ends.partition_point(|&end| end <= row));
        let part = |at: usize| {
            let (segment, top) = (&self.segments[at], self.ends[at] - self.segments[at].rows);
            segment.rows(rows.start.max(top) - top..rows.end.min(self.ends[at]) - top, self.cols)
        };
        if first == last {
            return part(first);
        }
        let parts = (first..=last).map(part).collect::<Result<Vec<_>>>()?;
        Matrix::stacked(&parts, self.cols, parts.iter().all(Matrix::is_sparse))
    }

    fn read_over(&self, rows: Range<usize>, block: &mut Matrix) -> Result<bool> {
        let at = self.ends.partition_point(|&end| end <= rows.start);
        let (Segment { file, offset, rows: length, sparse_entries }, end) = (&self.segments[at], self.ends[at]);
        if block.is_sparse() || sparse_entries.is_some() || rows.end > end {
            return Ok(false);
        }
        let skipped = 8 * (rows.start - (end - length)) * self.cols;
        file.read_at(cast_slice_mut(block.cells_mut()?), offset + skipped as u64).map(|()| true)
    }

    fn cost(&self) -> f64 {
        self.segments.iter().map(|it| Shape::new(it.rows, self.cols).bytes(it.sparse_entries) as f64).sum()
    }

    fn depth(&self) -> usize {
        0
    }
}

/// Writes blocks of rows to a file, which other writers may share.
pub struct SpoolWriter {
    file: Arc<dyn SpoolFile>,
    cols: usize,
    /// The blocks that are not written yet, all of one form.
    pending: Vec<Matrix>,
    pending_bytes: usize,
    segments: Vec<Segment>,
}

impl SpoolWriter {
    pub fn new(file: Arc<dyn SpoolFile>, cols: usize) -> Self {
        Self { file, cols, pending: Vec::new(), pending_bytes: 0, segments: Vec::new() }
    }

    pub fn push(&mut self, block: Matrix) -> Result<()> {
        assert_eq!(block.shape().cols, self.cols);
        if self.pending.last().is_some_and(|last| last.is_sparse() != block.is_sparse()) {
            self.flush()?;
        }
        self.pending_bytes += block.bytes() + size_of::<Matrix>();
        self.pending.push(block);
        if self.pending_bytes >= SEGMENT_BYTES { self.flush() } else { Ok(()) }
    }

    /// The segments of all that was pushed.
    pub fn finish(mut self) -> Result<Vec<Segment>> {
        self.flush()?;
        Ok(self.segments)
    }

    fn flush(&mut self) -> Result<()> {
        let Some(is_sparse) = self.pending.first().map(Matrix::is_sparse) else { return Ok(()) };
        let block = Matrix::stacked(&std::mem::take(&mut self.pending), self.cols, is_sparse)?;
        let (rows, sparse_entries) = (block.shape().rows, is_sparse.then(|| block.stored().len()));
        self.pending_bytes = 0;
        let offset = match &block {
            _ if block.stored().is_empty() => 0,
            Matrix::Dense(dense) => self.file.append(&[cast_slice(dense.cells())])?,
            Matrix::Sparse(sparse) => {
                let mut starts = Buffer::filled(rows + 1, 0_usize)?;
                (0..rows).for_each(|row| starts[row + 1] = starts[row] + sparse.row(row).0.len());
                self.file.append(&[cast_slice(&starts), cast_slice(sparse.values()), cast_slice(sparse.columns())])?
            }
        };
        let continues = |last: &Segment| match (last.sparse_entries, sparse_entries) {
            (None, None) => last.offset + 8 * (last.rows * self.cols) as u64 == offset,
            both => both == (Some(0), Some(0)),
        };
        match self.segments.last_mut() {
            _ if rows == 0 => {}
            Some(last) if continues(last) => last.rows += rows,
            _ => self.segments.push(Segment { file: self.file.clone(), offset, rows, sparse_entries }),
        }
        Ok(())
    }
}
