//! Matrices that store their non-zero cells, as compressed sparse rows. A negative zero is stored too, since it keeps
//! its sign in a dense matrix.

use std::ops::{Deref, Range};
use std::sync::Arc;

use pulp::{Arch, Simd, WithSimd};

use super::{Matrix, Shape};
use crate::data::set_bits;
use crate::memory::Buffer;
use crate::{Result, ensure};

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

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.0[self.1.clone()]
    }
}

#[derive(Debug)]
struct Csr {
    cols: usize,
    /// Where each row's entries begin, and last where they all end.
    starts: Buffer<usize>,
    columns: Buffer<u32>,
    values: SharedValues,
}

/// The check of a matrix's columns.
struct RisingColumns<'a>(&'a Csr);

impl WithSimd for RisingColumns<'_> {
    type Output = bool;

    /// Whether each row's columns rise and fit. A column may be at or below the one before only where a row begins, so
    /// such places are counted in both ways, which needs no loop over each short row.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> bool {
        let (columns, starts) = (&self.0.columns[..], &self.0.starts[..]);
        let (mut largest, mut lengths, mut falls) = (0, 0, 0);
        for &col in columns {
            largest = col.max(largest);
        }
        if !columns.is_empty() && largest as usize >= self.0.cols {
            return false;
        }
        for (start, end) in starts.iter().zip(&starts[1..]) {
            lengths |= end - start;
        }
        // No row of a one-hot matrix has two columns to compare.
        if lengths <= 1 {
            return true;
        }
        for (before, col) in columns.iter().zip(&columns[1..]) {
            falls += usize::from(before >= col);
        }
        let begins_row = starts.array_windows().filter(|&&[start, end]| 0 < start && start < end);
        falls == begins_row.filter(|&&[start, _]| columns[start - 1] >= columns[start]).count()
    }
}

/// A range of rows of a shared CSR matrix, so that clones and row slices copy nothing.
#[derive(Clone, Debug)]
pub struct Sparse {
    storage: Arc<Csr>,
    rows: Range<usize>,
}

impl Sparse {
    /// Takes the three arrays of CSR. It checks that `starts` rises from 0, and that each row's columns rise and fit.
    pub fn new(shape: Shape, starts: Buffer<usize>, columns: Buffer<u32>, values: SharedValues) -> Result<Self> {
        let Shape { rows, cols } = shape.checked()?;
        ensure!(starts.first() == Some(&0), "the rows of a sparse matrix must start at 0");
        let spans_entries = starts.len() == rows + 1 && starts[rows] == columns.len() && columns.len() == values.len();
        ensure!(spans_entries && starts.is_sorted(), "not a valid sparse matrix: its rows do not divide its entries");
        let csr = Csr { cols, starts, columns, values };
        ensure!(
            Arch::new().dispatch(RisingColumns(&csr)),
            "not a valid sparse matrix: a row's columns must rise and fit"
        );
        Ok(Self { storage: Arc::new(csr), rows: 0..rows })
    }

    /// The matrix with these values in place of the stored ones.
    pub fn with_values(&self, values: Buffer<f64>) -> Result<Self> {
        let mut out = SparseBuilder::new(self.shape(), values.len())?;
        if values.iter().fold(true, |all, &value| all & needs_storing(value)) {
            out.append(self, &values)?;
            return out.finish();
        }
        let mut values = values.iter();
        for row in 0..self.rows.len() {
            self.row(row).0.iter().zip(&mut values).try_for_each(|(&col, &value)| out.push(col as usize, value))?;
            out.end_row()?;
        }
        out.finish()
    }

    pub fn zeros(shape: Shape) -> Result<Self> {
        Self::new(shape, Buffer::filled(shape.rows + 1, 0)?, Buffer::new(), Buffer::new().into())
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        Shape::new(self.rows.len(), self.storage.cols)
    }

    /// The columns and values of one row's stored cells.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let Csr { starts, columns, values, .. } = &*self.storage;
        let span = starts[self.rows.start + row]..starts[self.rows.start + row + 1];
        (&columns[span.clone()], &values[span])
    }

    /// One row's stored cells, as (column, value).
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let (columns, values) = self.row(row);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    /// Where each row's entries begin, and last where they all end. The first need not be 0.
    pub fn starts(&self) -> &[usize] {
        &self.storage.starts[self.rows.start..=self.rows.end]
    }

    fn span(&self) -> Range<usize> {
        self.storage.starts[self.rows.start]..self.storage.starts[self.rows.end]
    }

    /// The stored values, row by row.
    pub fn values(&self) -> &[f64] {
        &self.storage.values[self.span()]
    }

    pub fn shared_values(&self) -> SharedValues {
        let (SharedValues(buffer, all), span) = (&self.storage.values, self.span());
        SharedValues(buffer.clone(), all.start + span.start..all.start + span.end)
    }

    /// The column of each stored value.
    pub fn columns(&self) -> &[u32] {
        &self.storage.columns[self.span()]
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
    #[inline(always)]
    pub fn push(&mut self, column: usize, value: f64) -> Result<()> {
        if needs_storing(value) {
            self.columns.push(column as u32)?;
            self.values.push(value)?;
        }
        Ok(())
    }

    /// Adds all rows of `x`, between two rows.
    pub fn push_rows(&mut self, x: &Matrix) -> Result<()> {
        let x = match x {
            Matrix::Sparse(x) => return self.append(x, x.values()),
            Matrix::Dense(x) => x,
        };
        // The cells to store are found first, since a branch for each cell would often be mispredicted.
        let (Shape { rows, cols }, first_row) = (x.shape(), self.starts.len() - 1);
        let mut row_start = 0;
        for (word, cells) in x.cells().chunks(64).enumerate() {
            let stored =
                cells.iter().enumerate().fold(0, |bits, (at, &cell)| bits | u64::from(needs_storing(cell)) << at);
            for bit in set_bits(stored) {
                while 64 * word + bit >= row_start + cols {
                    self.end_row()?;
                    row_start += cols;
                }
                self.push(64 * word + bit - row_start, cells[bit])?;
            }
        }
        self.skip_to(first_row + rows)
    }

    /// Adds the rows of `x`, with these values in its cells.
    fn append(&mut self, x: &Sparse, values: &[f64]) -> Result<()> {
        let (before, starts) = (self.values.len(), x.starts());
        self.starts.extend(starts[1..].iter().map(|end| before + (end - starts[0])))?;
        self.columns.extend_from_slice(x.columns())?;
        self.values.extend_from_slice(values)
    }

    #[inline]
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
