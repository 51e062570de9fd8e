//! A matrix as a site holds it: plain, compressed, or outside memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::BLOCK_ROWS;
use super::compressed::Compressed;
use super::streamed::{Spill, Streamed};
use crate::{Matrix, Result, Shape};

/// About how many cells make a [piece](Stored::pieces). They fit a core's cache, and are worth a read of their own.
const PIECE_CELLS: usize = 1 << 16;

/// A matrix as a site holds it. Cloning shares the cells.
#[derive(Clone, Debug)]
pub enum Stored {
    Plain(Matrix),
    Compressed(Compressed),
    /// Behind a pointer, since it is larger than the others and a job may have many thousands of values.
    Streamed(Arc<Streamed>),
}

impl From<Matrix> for Stored {
    fn from(matrix: Matrix) -> Self {
        Self::Plain(matrix)
    }
}

impl From<Streamed> for Stored {
    fn from(streamed: Streamed) -> Self {
        Self::Streamed(Arc::new(streamed))
    }
}

impl Stored {
    #[inline]
    pub fn shape(&self) -> Shape {
        match self {
            Self::Plain(matrix) => matrix.shape(),
            Self::Compressed(compressed) => compressed.shape,
            Self::Streamed(streamed) => streamed.shape(),
        }
    }

    pub(crate) fn compressed(&self) -> Option<&Compressed> {
        if let Self::Compressed(compressed) = self { Some(compressed) } else { None }
    }

    pub fn streamed(&self) -> Option<&Streamed> {
        if let Self::Streamed(streamed) = self { Some(streamed) } else { None }
    }

    /// Where the results that are made from it go, if it is streamed.
    pub fn spill(&self) -> Option<&Spill> {
        self.streamed().and_then(Streamed::spill)
    }

    /// The same rows. If they are streamed, the results that are made from them go to `spill`.
    pub(crate) fn with_spill(&self, spill: Spill) -> Self {
        self.streamed().map_or_else(|| self.clone(), |streamed| streamed.with_spill(spill).into())
    }

    /// The same rows for the job that has this flag, since jobs share the spools of tables.
    pub fn for_job(&self, cancelled: &Arc<AtomicBool>) -> Self {
        let Some(Spill { storage, .. }) = self.spill() else { return self.clone() };
        self.with_spill(Spill { storage: storage.clone(), cancelled: cancelled.clone() })
    }

    /// The size in memory.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain(matrix) => matrix.bytes(),
            Self::Compressed(compressed) => compressed.bytes(),
            Self::Streamed(_) => 0,
        }
    }

    /// The number of cells that the plain form stores, if that is sparse.
    pub fn sparse_entries(&self) -> Option<usize> {
        match self {
            Self::Plain(matrix) => matrix.is_sparse().then(|| matrix.stored().len()),
            Self::Compressed(_) => None,
            Self::Streamed(streamed) => streamed.sparse_entries(),
        }
    }

    /// The size that the plain form has, or would have.
    pub fn plain_bytes(&self) -> usize {
        self.shape().bytes(self.sparse_entries())
    }

    /// The share of the cells that the plain form would store.
    pub fn density(&self) -> f64 {
        self.sparse_entries().map_or(1.0, |entries| entries.max(1) as f64 / self.shape().cells().max(1) as f64)
    }

    /// The compression ratio, if it is compressed: the dense size over its own.
    pub fn ratio(&self) -> Option<f64> {
        matches!(self, Self::Compressed(_)).then(|| 8.0 * self.shape().cells() as f64 / self.bytes() as f64)
    }

    /// These rows, decompressed, read or computed if need be.
    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        match self {
            Self::Plain(matrix) => Ok(matrix.slice_rows(rows)),
            Self::Compressed(compressed) => compressed.decompress(rows),
            Self::Streamed(streamed) => streamed.rows(rows),
        }
    }

    /// All rows, in memory.
    pub fn whole(&self) -> Result<Matrix> {
        self.rows(0..self.shape().rows)
    }

    /// How many rows to take at a time, to go through it in little memory. A plain matrix is there already.
    pub fn piece_rows(&self) -> usize {
        let rows = self.shape().rows.max(1);
        if matches!(self, Self::Plain(_)) {
            return rows;
        }
        (PIECE_CELLS / (self.plain_bytes() / 8 / rows).max(1)).max(1).next_multiple_of(BLOCK_ROWS)
    }

    /// Its rows, a [piece](Self::piece_rows) at a time, each with its position.
    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = Result<(Range<usize>, Matrix)>> {
        self.pieces_within(0..self.shape().rows)
    }

    /// As [`pieces`](Self::pieces), for some of its rows.
    pub fn pieces_within(&self, rows: Range<usize>) -> impl DoubleEndedIterator<Item = Result<(Range<usize>, Matrix)>> {
        spans(rows, self.piece_rows()).map(|rows| Ok((rows.clone(), self.rows(rows)?)))
    }

    /// These rows or, of a single row that stands for all, that one.
    pub fn rows_or_broadcast(&self, rows: Range<usize>) -> Result<Matrix> {
        if self.shape().rows == 1 { self.whole() } else { self.rows(rows) }
    }
}

/// Cuts a range into consecutive ones of this length. The last may be shorter.
pub fn spans(rows: Range<usize>, length: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator {
    let end = rows.end;
    rows.step_by(length.max(1)).map(move |first| first..end.min(first.saturating_add(length.max(1))))
}

/// The pieces in which to go through several matrices side by side, over the rows of the first.
pub fn common_pieces(inputs: &[&Stored]) -> impl Iterator<Item = Range<usize>> + use<> {
    let rows = inputs[0].shape().rows;
    let alike = inputs.iter().filter(|input| input.shape().rows == rows);
    spans(0..rows, alike.map(|input| input.piece_rows()).min().unwrap_or(rows))
}
