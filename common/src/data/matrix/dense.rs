//! Matrices that store every cell, row by row.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array1;

use super::{Shape, spare};
use crate::Result;
use crate::memory::{Buffer, Reservation};

/// A range of rows of a shared array, so that clones and row slices copy nothing.
#[derive(Clone, Debug)]
pub struct Dense {
    /// It has one dimension, since an array of two checks its layout whenever a row is asked for.
    storage: Arc<(Array1<f64>, Reservation)>,
    first_cell: usize,
    shape: Shape,
}

impl Dense {
    /// Takes `cells` row by row; there must be as many as `shape` has.
    pub fn new(shape: Shape, cells: Buffer<f64>) -> Self {
        let (cells, reservation) = cells.into_parts();
        assert_eq!(cells.len(), shape.cells(), "as many cells as the shape has");
        Self { storage: Arc::new((cells.into(), reservation)), first_cell: 0, shape }
    }

    pub fn filled(shape: Shape, value: f64) -> Result<Self> {
        Ok(Self::new(shape, Buffer::filled(shape.cells(), value)?))
    }

    /// A matrix whose cells `write` must all overwrite, since they may be those of a [spare] block.
    #[inline]
    pub(crate) fn written(shape: Shape, write: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<Self> {
        let mut out = spare::take(shape.cells()).map_or_else(|| Self::filled(shape, 0.0), Ok)?;
        out.shape = shape;
        write(out.cells_mut()?)?;
        Ok(out)
    }

    /// Whether it has all of its array, and shares that with no other matrix.
    #[inline]
    pub(super) fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.storage) == 1 && self.storage.0.len() == self.shape.cells()
    }

    pub fn from_fn(shape: Shape, mut cell: impl FnMut(usize, usize) -> f64) -> Result<Self> {
        let mut cells = Buffer::filled(shape.cells(), 0.0)?;
        for (i, row) in cells.chunks_exact_mut(shape.cols.max(1)).enumerate() {
            for (j, value) in row.iter_mut().enumerate() {
                *value = cell(i, j);
            }
        }
        Ok(Self::new(shape, cells))
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    #[inline(always)]
    pub fn cells(&self) -> &[f64] {
        &self.storage.0.as_slice().expect("standard layout")[self.first_cell..][..self.shape.cells()]
    }

    /// The cells, copied first if another matrix shares them.
    #[inline]
    pub fn cells_mut(&mut self) -> Result<&mut [f64]> {
        if Arc::strong_count(&self.storage) > 1 {
            *self = Self::new(self.shape, Buffer::copied(self.cells())?);
        }
        let (array, _) = Arc::get_mut(&mut self.storage).expect("just made unique");
        Ok(&mut array.as_slice_mut().expect("standard layout")[self.first_cell..][..self.shape.cells()])
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.cells()[row * self.shape.cols..][..self.shape.cols]
    }

    pub fn column(&self, col: usize) -> impl Iterator<Item = f64> + Clone {
        self.cells().iter().skip(col).step_by(self.shape.cols).copied()
    }

    /// A view for faer's products and solvers.
    pub fn faer(&self) -> faer::MatRef<'_, f64> {
        faer::MatRef::from_row_major_slice(self.cells(), self.shape.rows, self.shape.cols)
    }

    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let first_cell = self.first_cell + rows.start * self.shape.cols;
        Self { storage: self.storage.clone(), first_cell, shape: self.shape.with_rows(rows.len()) }
    }

    /// The same cells under another shape, which must have as many.
    pub fn reshaped(&self, shape: Shape) -> Self {
        assert_eq!(shape.cells(), self.shape.cells());
        Self { shape, ..self.clone() }
    }
}
