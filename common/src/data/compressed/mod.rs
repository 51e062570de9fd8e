//! Lossless compression by groups of columns, after Elgohary et al., "Compressed Linear Algebra for Large-Scale
//! Machine Learning" (2016).
//!
//! A group has a dictionary of the distinct rows of its columns, and a code for each row. The ops in
//! `exec/compressed` work on dictionaries and codes. For any other op the pipeline decompresses its inputs, so no
//! kernel knows this form.

mod arrange;
mod codes;
mod encoder;
mod grouping;
mod mode;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use self::codes::{BYTE_CODES, Codes};
pub use self::encoder::Encoder;
pub use self::mode::{CompressionMode, is_ultra_sparse, sample_rows};
use super::Stored;
use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape};

/// A matrix as groups of columns.
#[derive(Clone, Debug)]
pub struct Compressed {
    pub(crate) shape: Shape,
    pub(crate) groups: Arc<[Group]>,
    pub(crate) coding: Coding,
}

/// Columns that share one code for each row.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// For each column of the dictionary, its place in the matrix.
    pub columns: Vec<usize>,
    /// A row for each code. In a group with no codes, these are the matrix's own rows.
    pub dictionary: Dense,
    /// The codes, and the position among them of the matrix's first row.
    pub codes: Option<(Arc<Codes>, usize)>,
}

/// Identifies the groups and codes of a matrix. Matrices with the same coding differ only in their dictionaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coding(u64);

impl Coding {
    pub fn new() -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self(SERIALS.fetch_add(1, Ordering::Relaxed))
    }

    pub fn of(value: &Stored) -> Option<Self> {
        value.compressed().map(|compressed| compressed.coding)
    }
}

impl Compressed {
    fn new(shape: Shape, groups: Vec<Group>) -> Self {
        Self { shape, groups: groups.into(), coding: Coding::new() }
    }

    /// The size in memory.
    pub(super) fn bytes(&self) -> usize {
        self.groups.iter().map(Group::bytes).sum()
    }

    /// Writes `new` over the cells of a column that are among `old`.
    pub fn replace_in_column(&mut self, col: usize, old: &[f64], new: f64) -> Result<()> {
        for Group { columns, dictionary, .. } in Arc::make_mut(&mut self.groups) {
            if let Some(at) = columns.iter().position(|&column| column == col) {
                let cells = dictionary.cells_mut()?.iter_mut().skip(at).step_by(columns.len());
                cells.filter(|cell| old.contains(cell)).for_each(|cell| *cell = new);
            }
        }
        Ok(())
    }

    pub(crate) fn decompress(&self, rows: Range<usize>) -> Result<Matrix> {
        let shape = self.shape.with_rows(rows.len());
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        // Each group writes a little of every row, so the rows must stay in cache meanwhile.
        let span = ((1 << 12) / shape.cols.max(1)).max(32);
        for (first, cells) in rows.step_by(span).zip(cells.chunks_mut(span * shape.cols.max(1))) {
            let rows = first..first + cells.len() / shape.cols;
            for group in self.groups.iter() {
                group.write(rows.clone(), &group.columns, shape.cols, cells);
            }
        }
        Ok(Dense::new(shape, cells).into())
    }
}

impl Group {
    fn plain(columns: Vec<usize>, rows: Dense) -> Self {
        Self { columns, dictionary: rows, codes: None }
    }

    fn bytes(&self) -> usize {
        size_of_val(self.dictionary.cells()) + self.codes.as_ref().map_or(0, |(codes, _)| codes.bytes())
    }

    /// Visits the runs of `rows` that share a code, as (positions within `rows`, code).
    #[inline(always)]
    pub fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
        match &self.codes {
            Some((codes, first)) => codes.visit(first + rows.start..first + rows.end, visit),
            None => rows.enumerate().for_each(|(at, row)| visit(at..at + 1, row)),
        }
    }

    /// Writes the group's cells to these `places` in rows of `width` cells.
    fn write(&self, rows: Range<usize>, places: &[usize], width: usize, cells: &mut [f64]) {
        let tuples = self.dictionary.cells();
        self.visit(
            rows,
            #[inline(always)]
            |run, code| {
                let tuple = &tuples[code * places.len()..][..places.len()];
                for at in run {
                    places.iter().zip(tuple).for_each(|(&place, &value)| cells[at * width + place] = value);
                }
            },
        );
    }

    /// These rows of the group's own columns.
    pub fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        if self.codes.is_none() {
            return Ok(self.dictionary.slice_rows(rows).into());
        }
        let shape = Shape::new(rows.len(), self.columns.len());
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        self.write(rows, &Vec::from_iter(0..shape.cols), shape.cols, &mut cells);
        Ok(Dense::new(shape, cells).into())
    }
}
