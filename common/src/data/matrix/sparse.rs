//! Matrices that store their non-zero cells, as compressed sparse rows. A negative zero is stored too, since it keeps
//! its sign in a dense matrix.

use std::ops::{Deref, Range};
use std::sync::Arc;

use sprs::{CsMatBase, CsMatViewI};

use super::Shape;
use crate::memory::Buffer;
use crate::{Error, Result, ensure};

/// Whether a sparse matrix has an entry for this value.
#[inline]
pub fn needs_storing(value: f64) -> bool {
    value.to_bits() != 0
}

/// Values that several matrices can hold, since a reshape changes only their positions.
#[derive(Clone, Debug)]
pub struct SharedValues(Arc<Buffer<f64>>, Range<usize>);

impl From<Buffer<f64>> for SharedValues {
    fn from(values: Buffer<f64>) -> Self {
        let all = 0..values.len();
        Self(Arc::new(values), all)
    }
}

impl Deref for SharedValues {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0[self.1.clone()]
    }
}

type Csr = CsMatBase<f64, u32, Buffer<usize>, Buffer<u32>, SharedValues, usize>;

/// A range of rows of a shared CSR matrix, so that clones and row slices copy nothing.
#[derive(Clone, Debug)]
pub struct Sparse {
    storage: Arc<Csr>,
    /// The same values as in `storage`, which does not lend out its own handle.
    values: SharedValues,
    rows: Range<usize>,
}

impl Sparse {
    /// Takes the three arrays of CSR. It checks that `starts` rises from 0, and that each row's columns rise and fit.
    pub fn new(shape: Shape, starts: Buffer<usize>, columns: Buffer<u32>, values: SharedValues) -> Result<Self> {
        let shape = shape.checked()?;
        ensure!(starts.first() == Some(&0), "the rows of a sparse matrix must start at 0");
        let csr = Csr::try_new((shape.rows, shape.cols), starts, columns, values.clone())
            .map_err(|(.., cause)| Error::invalid(format!("not a valid sparse matrix: {cause}")))?;
        Ok(Self { storage: Arc::new(csr), values, rows: 0..shape.rows })
    }

    pub fn zeros(shape: Shape) -> Result<Self> {
        Self::new(shape, Buffer::filled(shape.rows + 1, 0)?, Buffer::new(), Buffer::new().into())
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.rows.len(), self.storage.cols())
    }

    /// The columns and values of one row's stored cells.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let span = self.storage.indptr().outer_inds_sz(self.rows.start + row);
        (&self.storage.indices()[span.clone()], &self.storage.data()[span])
    }

    /// One row's stored cells, as (column, value).
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (columns, values) = self.row(row);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    fn span(&self) -> Range<usize> {
        let starts = self.storage.indptr().into_raw_storage();
        starts[self.rows.start]..starts[self.rows.end]
    }

    /// The stored values, row by row.
    pub fn values(&self) -> &[f64] {
        &self.storage.data()[self.span()]
    }

    pub fn shared_values(&self) -> SharedValues {
        let (SharedValues(buffer, all), span) = (&self.values, self.span());
        SharedValues(buffer.clone(), all.start + span.start..all.start + span.end)
    }

    /// The column of each stored value.
    pub fn columns(&self) -> &[u32] {
        &self.storage.indices()[self.span()]
    }

    pub fn view(&self) -> CsMatViewI<'_, f64, u32, usize> {
        self.storage.slice_outer(self.rows.clone())
    }

    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        Self { rows: self.rows.start + rows.start..self.rows.start + rows.end, ..self.clone() }
    }
}

/// Builds a [`Sparse`] matrix row by row, each row from left to right.
pub struct SparseBuilder {
    shape: Shape,
    starts: Buffer<usize>,
    columns: Buffer<u32>,
    values: Buffer<f64>,
}

impl SparseBuilder {
    /// An empty builder, with room for `stored` non-zero cells. It grows if there are more.
    pub fn new(shape: Shape, stored: usize) -> Result<Self> {
        let mut starts = Buffer::with_capacity(shape.checked()?.rows + 1)?;
        starts.push(0)?;
        Ok(Self { shape, starts, columns: Buffer::with_capacity(stored)?, values: Buffer::with_capacity(stored)? })
    }

    /// Adds a cell to the current row, unless it is a positive zero.
    #[inline]
    pub fn push(&mut self, column: usize, value: f64) -> Result<()> {
        if needs_storing(value) {
            self.columns.push(column as u32)?;
            self.values.push(value)?;
        }
        Ok(())
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.starts.push(self.values.len())
    }

    /// Ends rows until `row` is the current one.
    pub fn skip_to(&mut self, row: usize) -> Result<()> {
        while self.starts.len() <= row {
            self.end_row()?;
        }
        Ok(())
    }

    /// The matrix, with any rows that were not reached left empty.
    pub fn finish(mut self) -> Result<Sparse> {
        self.skip_to(self.shape.rows)?;
        Sparse::new(self.shape, self.starts, self.columns, self.values.into())
    }
}
