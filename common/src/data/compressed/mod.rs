//! Lossless compression by groups of columns, after Elgohary et al., "Compressed Linear Algebra for Large-Scale
//! Machine Learning" (2016).
//!
//! A group has a dictionary of the distinct rows of its columns, and a code for each row. The [`direct`] ops work on
//! dictionaries and codes. No kernel knows this form: for any other op the pipeline unpacks it.

mod codes;
pub(crate) mod direct;
mod encoder;
mod grouping;
mod mode;
mod products;
mod reduce;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use self::codes::Codes;
pub use self::encoder::Encoder;
pub use self::mode::{CompressionMode, is_ultra_sparse, sample_rows};
use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, Shape};

/// A matrix as a site holds it. Cloning shares the cells.
#[derive(Clone, Debug)]
pub enum Stored {
    Plain(Matrix),
    Compressed(Compressed),
}

#[derive(Clone, Debug)]
pub struct Compressed {
    shape: Shape,
    groups: Arc<[Group]>,
    coding: direct::Coding,
}

#[derive(Clone, Debug)]
struct Group {
    /// For each column of the dictionary, its place in the matrix.
    columns: Vec<usize>,
    dictionary: Dense,
    /// With the position among them of the matrix's first row. If there are none, the dictionary is the rows.
    codes: Option<(Arc<Codes>, usize)>,
}

impl From<Matrix> for Stored {
    fn from(matrix: Matrix) -> Self {
        Self::Plain(matrix)
    }
}

impl Stored {
    pub fn shape(&self) -> Shape {
        match self {
            Self::Plain(matrix) => matrix.shape(),
            Self::Compressed(compressed) => compressed.shape,
        }
    }

    /// The size in memory.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain(matrix) => matrix.bytes(),
            Self::Compressed(compressed) => compressed.groups.iter().map(Group::bytes).sum(),
        }
    }

    /// The share of the cells that unpacking would store.
    pub fn density(&self) -> f64 {
        match self {
            Self::Plain(matrix) => matrix.stored().len().max(1) as f64 / matrix.shape().cells().max(1) as f64,
            Self::Compressed(_) => 1.0,
        }
    }

    /// The dense size over this one, if it is compressed.
    pub fn ratio(&self) -> Option<f64> {
        matches!(self, Self::Compressed(_)).then(|| 8.0 * self.shape().cells() as f64 / self.bytes() as f64)
    }

    /// Writes `new` over the cells of a column that are among `old`.
    pub fn replace_in_column(&mut self, col: usize, old: &[f64], new: f64) -> Result<()> {
        let replace = |cells: &mut [f64], at: usize, width: usize| {
            cells.iter_mut().skip(at).step_by(width).filter(|cell| old.contains(cell)).for_each(|cell| *cell = new);
        };
        match self {
            // A sparse matrix turns dense, so it is looked at first.
            Self::Plain(matrix) => {
                let Shape { rows, cols } = matrix.shape();
                if (0..rows).any(|row| old.contains(&matrix.get(row, col))) {
                    replace(matrix.cells_mut()?, col, cols);
                }
            }
            Self::Compressed(compressed) => {
                for Group { columns, dictionary, .. } in Arc::make_mut(&mut compressed.groups) {
                    if let Some(at) = columns.iter().position(|&column| column == col) {
                        replace(dictionary.cells_mut()?, at, columns.len());
                    }
                }
            }
        }
        Ok(())
    }

    /// These rows, unpacked if need be.
    pub fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        match self {
            Self::Plain(matrix) => Ok(matrix.slice_rows(rows)),
            Self::Compressed(compressed) => compressed.unpack(rows),
        }
    }

    pub fn whole(&self) -> Result<Matrix> {
        self.rows(0..self.shape().rows)
    }
}

impl Compressed {
    fn new(shape: Shape, groups: Vec<Group>) -> Self {
        Self { shape, groups: groups.into(), coding: direct::Coding::new() }
    }

    fn unpack(&self, rows: Range<usize>) -> Result<Matrix> {
        let shape = self.shape.with_rows(rows.len());
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        // Each group writes a little of every row, so the rows must stay in cache meanwhile.
        let span = ((1 << 12) / shape.cols.max(1)).max(32);
        for (first, cells) in rows.step_by(span).zip(cells.chunks_mut(span * shape.cols.max(1))) {
            let rows = first..first + cells.len() / shape.cols;
            self.groups.iter().for_each(|group| group.write(rows.clone(), &group.columns, shape.cols, cells));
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

    /// Visits stretches of `rows` that share a code, as (positions within `rows`, code).
    #[inline(always)]
    fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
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
            |stretch, code| {
                let tuple = &tuples[code * places.len()..][..places.len()];
                for at in stretch {
                    places.iter().zip(tuple).for_each(|(&place, &value)| cells[at * width + place] = value);
                }
            },
        );
    }

    /// These rows of the group's own columns.
    fn rows(&self, rows: Range<usize>) -> Result<Matrix> {
        if self.codes.is_none() {
            return Ok(self.dictionary.slice_rows(rows).into());
        }
        let shape = Shape::new(rows.len(), self.columns.len());
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        self.write(rows, &Vec::from_iter(0..shape.cols), shape.cols, &mut cells);
        Ok(Dense::new(shape, cells).into())
    }
}
