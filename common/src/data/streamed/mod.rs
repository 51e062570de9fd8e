//! Matrices that are not in memory. Their rows are read from a [`Spool`] on disk, or computed from other matrices,
//! whenever they are asked for. `docs/internals/streaming.md` has the design.
//!
//! Nothing here opens a file. A site hands in its [`Storage`], which decides where files lie and how large they may be.

mod collector;
mod cursor;
mod spool;

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use self::collector::Collector;
pub use self::cursor::Cursor;
pub use self::spool::{Segment, Spool, SpoolWriter};
use crate::{Matrix, Result, Shape, check_cancelled, memory};

/// A result of streamed rows stays in memory if it takes no more than one part in so many of the free budget.
const FREE_MEMORY_PER_RESULT: usize = 8;

/// Where a site puts rows that are not to be in memory.
pub trait Storage: Any + Send + Sync {
    /// A new, empty file, which is removed when it is dropped.
    fn create(&self) -> Result<Arc<dyn SpoolFile>>;

    /// How many more bytes its files may take.
    fn room(&self) -> usize;

    /// Whether even small results stay out of memory, as they must if other machines are to read them.
    fn takes_all(&self) -> bool;
}

/// A file that only grows. Any number of threads may use it at once.
pub trait SpoolFile: Any + Send + Sync {
    /// Adds these bytes one after the other, and gives the offset of the first.
    fn append(&self, parts: &[&[u8]]) -> Result<u64>;

    fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()>;
}

/// What one job needs in order to work beyond memory.
#[derive(Clone)]
pub struct Spill {
    pub storage: Arc<dyn Storage>,
    /// Set once the job is cancelled. Every read looks at it, so no kernel that streams need do so.
    pub cancelled: Arc<AtomicBool>,
}

impl Spill {
    /// That of the first input that is streamed.
    pub fn of<'a>(inputs: impl IntoIterator<Item = &'a super::Stored>) -> Option<&'a Self> {
        inputs.into_iter().find_map(super::Stored::spill)
    }

    /// Whether a result of this size, made from streamed rows, is small enough to be held in memory.
    pub fn leaves_in_memory(&self, bytes: usize) -> bool {
        !self.storage.takes_all() && bytes <= memory::available() / FREE_MEMORY_PER_RESULT
    }
}

/// Gives any rows of one matrix, the same each time, in either form.
pub trait RowSource: Any + Send + Sync {
    /// `rows` is not empty.
    fn rows(&self, rows: Range<usize>) -> Result<Matrix>;

    /// Puts these rows in the place of as many others, if it can do so with no new memory. Returns whether it has.
    fn read_over(&self, _rows: Range<usize>, _block: &mut Matrix) -> Result<bool> {
        Ok(false)
    }

    /// What it takes to get all rows, counted in bytes read from disk.
    fn cost(&self) -> f64;

    /// How many sources lie between this one and rows that are stored.
    fn depth(&self) -> usize;
}

/// A matrix whose rows come from a [`RowSource`]. They come in the form that the whole would have in memory, so
/// kernels give the same bits for both.
#[derive(Clone)]
pub struct Streamed {
    shape: Shape,
    /// The number of stored cells, if it is sparse.
    sparse_entries: Option<usize>,
    source: Arc<dyn RowSource>,
    /// The source's, worked out once. Sources share their inputs, so the paths through them multiply.
    pub(crate) cost: f64,
    pub(crate) depth: usize,
    /// None for a view of rows that are in memory, whose results stay there too.
    spill: Option<Spill>,
}

impl Streamed {
    pub fn new(shape: Shape, sparse_entries: Option<usize>, source: Arc<dyn RowSource>, spill: Spill) -> Self {
        Self { sparse_entries, spill: Some(spill), ..Self::in_memory(shape, source) }
    }

    /// Dense rows that the source finds in memory.
    pub(crate) fn in_memory(shape: Shape, source: Arc<dyn RowSource>) -> Self {
        Self { shape, sparse_entries: None, cost: source.cost(), depth: source.depth(), source, spill: None }
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    pub fn sparse_entries(&self) -> Option<usize> {
        self.sparse_entries
    }

    pub fn source(&self) -> &Arc<dyn RowSource> {
        &self.source
    }

    pub fn spill(&self) -> Option<&Spill> {
        self.spill.as_ref()
    }

    pub(super) fn with_spill(&self, spill: Spill) -> Self {
        Self { spill: Some(spill), ..self.clone() }
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        assert!(rows.start <= rows.end && rows.end <= self.shape.rows);
        self.spill.iter().try_for_each(|spill| check_cancelled(&spill.cancelled))?;
        let is_sparse = self.sparse_entries.is_some();
        if rows.is_empty() {
            return Matrix::stacked(&[] as &[Matrix], self.shape.cols, is_sparse);
        }
        // A source may take many steps before it runs out of memory, so that is found out first.
        let share = rows.len() as f64 / self.shape.rows as f64;
        if share > 0.5 {
            memory::Reservation::of::<u8>((share * self.shape.bytes(self.sparse_entries) as f64) as usize)?;
        }
        self.source.rows(rows)?.in_form(is_sparse)
    }

    /// As [`rows`](Self::rows), in the memory of the block that was read last. Clearing new memory for each block would
    /// take a tenth of a light pass.
    pub(crate) fn next_block(&self, rows: Range<usize>, last: &mut Option<Matrix>) -> Result<Matrix> {
        if let Some(block) = last.as_mut().filter(|block| block.shape().rows == rows.len())
            && self.source.read_over(rows.clone(), block)?
        {
            return Ok(block.clone());
        }
        *last = None;
        Ok(last.insert(self.rows(rows)?).clone())
    }
}

impl fmt::Debug for Streamed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a streamed {} matrix", self.shape)
    }
}
