//! The trait that the reader of every format implements.

use std::hash::Hash;

use fedra_common::data::streamed::Storage;
use fedra_common::protocol::udf::Features;
use fedra_common::{Dense, Result, memory};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{Contents, Options};

/// The columns to read, by name and in order. `None` is all of them.
pub type Projection<'a> = Option<&'a [String]>;

/// One table, with the settings that it is to be read by. Opening one does not read it, so it is cheap to open a source
/// only for its version.
///
/// An implementation has these duties:
///
/// - It gives NaN for what the settings call missing (`is_na_string`, `missing_numbers_in`). In a named data set it may
///   give a frame whatever is asked for, and leave that to the reader, which then types the columns.
/// - It charges the memory budget before it allocates by a size that the file states, and fails on damage without a
///   panic.
/// - It checks its size with `Settings::confirm_size`, so that a file that was cut short is an error.
/// - It refuses a number that a double cannot hold exactly, such as a large integer.
/// - Its errors reach the analyst, so any text of the file, and a decoder's own message, goes in their private part.
pub trait Source {
    /// The version that the data had when the source was opened.
    fn version(&self) -> Version;

    /// The schema: the names that the source itself gives its columns. Empty if it gives none.
    fn column_names(&self) -> Result<Vec<String>>;

    /// The options that state what the source has found out about its own layout, such as its separator.
    fn layout(&self) -> Result<Options> {
        Ok(Options::new())
    }

    /// All rows of these columns, as the matrix or frame that the source naturally holds. The reader converts it to
    /// the data type that was asked for. A format that cannot skip columns ends with [`crate::columns::select`].
    fn read(&self, columns: Projection) -> Result<Contents>;

    /// After a read, what it showed of the features, if the source lists only those that are not zero.
    fn features(&self) -> Option<Features> {
        None
    }

    /// Prepares to read these columns as numbers, a batch of rows at a time. `None` if the source can only be read
    /// whole.
    fn scan(&self, _columns: Projection) -> Result<Option<Box<dyn Scan + '_>>> {
        Ok(None)
    }

    /// Hands `sink` all rows of these columns from the top, a few megabytes at a time, each batch as [`Self::read`] would
    /// give it. There is at least one batch. An error about the table as a whole may come after the last.
    ///
    /// It returns whether it can. One that can only be read whole returns `false`, and has handed over nothing.
    fn stream(&self, _columns: Projection, _scratch: Scratch, _sink: &mut BatchSink) -> Result<bool> {
        Ok(false)
    }

    /// Whether it reads all the parts of a folder itself, as one file. Otherwise each part is opened as a table.
    fn spans_parts(&self) -> bool {
        false
    }
}

/// Where a [stream](Source::stream) may put what it has decoded ahead and has no memory for.
pub type Scratch<'a> = Option<&'a dyn Storage>;

/// Takes the batches of a [stream](Source::stream).
pub type BatchSink<'a> = dyn FnMut(Contents) -> Result<()> + 'a;

/// About how many cells a source puts into one batch of a stream. In tests that is few, so that their files have many.
pub fn batch_cells() -> usize {
    /// A batch is held several times over, with its texts and their dictionary.
    const BUDGET_BYTES_PER_CELL: usize = 512;
    if cfg!(test) { 1 << 8 } else { (memory::budget() / BUDGET_BYTES_PER_CELL).clamp(1 << 12, 1 << 18) }
}

/// So many bytes of text count as one of a batch's cells.
pub const TEXT_BYTES_PER_CELL: usize = 32;

/// Identifies one state of a source's data. The same read of two equal versions gives the same table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(u128);

impl Version {
    /// The version of a source whose data stays the same for as long as `state` does.
    pub fn of(state: impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        state.hash(&mut hasher);
        Self(hasher.digest128())
    }
}

/// Chosen columns of a source, ready to be read in batches.
pub trait Scan {
    /// The number of columns in each batch.
    fn width(&self) -> usize;

    /// The names of those columns, as [`Source::read`] gives them for a matrix.
    fn names(&self) -> Option<Vec<String>>;

    /// About `min_rows` rows or more from the top, without reading the rest. `None` if they hold an error, which a full
    /// read reports better.
    fn sample(&self, min_rows: usize) -> Result<Option<Sample>>;

    /// All rows, in order. The first batch has about `min_rows` rows or more, so that it can serve as a sample.
    fn batches(&self, min_rows: usize) -> Result<Batches<'_>>;
}

pub struct Sample {
    pub rows: Dense,
    /// An estimate of the number of rows in the whole source.
    pub total_rows: usize,
}

pub struct Batches<'a> {
    /// An upper bound on the rows of all batches, so that a consumer can allocate once.
    pub max_rows: usize,
    /// An error about the table as a whole, such as a wrong number of rows, comes after the last batch. So a consumer
    /// must not use what it has built until it has reached the end.
    pub iter: Box<dyn Iterator<Item = Result<Dense>> + 'a>,
}
