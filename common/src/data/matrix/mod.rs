//! Matrices of doubles, dense or sparse. Both forms stand for the same values and give the same results.

mod dense;
mod shape;
pub(crate) mod spare;
mod sparse;

use std::borrow::{Borrow, Cow};
use std::convert::Infallible;
use std::ops::Range;

pub use dense::Dense;
pub use shape::{MAX_DIMENSION, Shape};
pub use sparse::{SharedValues, Sparse, SparseBuilder, needs_storing};

use crate::Result;
use crate::memory::Buffer;

/// A matrix of doubles. Cloning shares the cells.
#[derive(Clone, Debug)]
pub enum Matrix {
    Dense(Dense),
    Sparse(Sparse),
}

impl From<Dense> for Matrix {
    fn from(dense: Dense) -> Self {
        Self::Dense(dense)
    }
}

impl From<Sparse> for Matrix {
    fn from(sparse: Sparse) -> Self {
        Self::Sparse(sparse)
    }
}

/// Whether a matrix with this many non-zero cells is better held sparse. Vector code over dense rows beats
/// indexed access until four cells in five are zero, and a narrow or tiny matrix saves nothing.
pub fn prefers_sparse(shape: Shape, non_zeros: usize) -> bool {
    shape.cols >= 4 && shape.cells() >= 256 && non_zeros <= shape.cells() / 5
}

impl Matrix {
    pub fn scalar(value: f64) -> Result<Self> {
        Ok(Dense::filled(Shape::SCALAR, value)?.into())
    }

    /// A dense matrix with a copy of `cells`, row by row.
    pub fn from_cells(shape: Shape, cells: &[f64]) -> Result<Self> {
        Ok(Dense::new(shape, Buffer::copied(cells)?).into())
    }

    pub fn zeros(shape: Shape) -> Result<Self> {
        Ok(if prefers_sparse(shape, 0) { Sparse::zeros(shape)?.into() } else { Dense::filled(shape, 0.0)?.into() })
    }

    /// These matrices of `cols` columns, one below the other, in the stated form.
    pub fn stacked(parts: &[impl Borrow<Self>], cols: usize, sparse: bool) -> Result<Self> {
        if let [only] = parts {
            return only.borrow().clone().in_form(sparse);
        }
        let parts = || parts.iter().map(Borrow::<Self>::borrow);
        let shape = Shape::new(parts().map(|part| part.shape().rows).sum(), cols);
        if !sparse {
            let mut cells = Buffer::with_capacity(shape.cells())?;
            parts().try_for_each(|part| cells.extend_from_slice(part.to_dense()?.cells()))?;
            return Ok(Dense::new(shape, cells).into());
        }
        let entries = |part: &Self| if part.is_sparse() { part.stored().len() } else { part.entries() };
        let mut builder = SparseBuilder::new(shape, parts().map(entries).sum())?;
        parts().try_for_each(|part| builder.push_rows(part))?;
        Ok(builder.finish()?.into())
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        match self {
            Self::Dense(dense) => dense.shape(),
            Self::Sparse(sparse) => sparse.shape(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Sparse(_))
    }

    /// The values in memory: every cell of a dense matrix, the non-zero ones of a sparse one.
    pub fn stored(&self) -> &[f64] {
        match self {
            Self::Dense(dense) => dense.cells(),
            Self::Sparse(sparse) => sparse.values(),
        }
    }

    /// One row's part of the [stored](Self::stored) values.
    #[inline]
    pub fn stored_in_row(&self, row: usize) -> &[f64] {
        match self {
            Self::Dense(dense) => dense.row(row),
            Self::Sparse(sparse) => sparse.row(row).1,
        }
    }

    /// Every cell, row by row, for writing. A sparse matrix is first made dense, and shared cells are copied.
    pub fn cells_mut(&mut self) -> Result<&mut [f64]> {
        match self {
            Self::Dense(dense) => dense.cells_mut(),
            Self::Sparse(_) => {
                *self = self.to_dense()?.into_owned().into();
                self.cells_mut()
            }
        }
    }

    pub fn non_zeros(&self) -> usize {
        self.stored().iter().filter(|&&value| value != 0.0).count()
    }

    /// The number of cells that the sparse form stores, which takes in negative zeros.
    pub fn entries(&self) -> usize {
        self.stored().iter().filter(|&&value| needs_storing(value)).count()
    }

    /// The size in memory and on the wire.
    pub fn bytes(&self) -> usize {
        self.shape().bytes(self.is_sparse().then(|| self.stored().len()))
    }

    #[inline]
    pub fn get(&self, row: usize, col: usize) -> f64 {
        match self {
            Self::Dense(dense) => dense.row(row)[col],
            Self::Sparse(sparse) => {
                let (columns, values) = sparse.row(row);
                columns.binary_search(&(col as u32)).map_or(0.0, |at| values[at])
            }
        }
    }

    /// Visits the cells of one row that are not zero, from left to right, as (column, value).
    #[inline]
    pub fn try_for_non_zeros<E>(
        &self,
        row: usize,
        mut visit: impl FnMut(usize, f64) -> Result<(), E>,
    ) -> Result<(), E> {
        self.try_for_entries(row, |col, value| if value == 0.0 { Ok(()) } else { visit(col, value) })
    }

    /// As [`try_for_non_zeros`](Self::try_for_non_zeros), but with negative zeros, for copying cells as they are.
    #[inline]
    pub fn try_for_entries<E>(&self, row: usize, mut visit: impl FnMut(usize, f64) -> Result<(), E>) -> Result<(), E> {
        let mut visit = |(col, value): (usize, f64)| if needs_storing(value) { visit(col, value) } else { Ok(()) };
        match self {
            Self::Dense(dense) => dense.row(row).iter().copied().enumerate().try_for_each(&mut visit),
            Self::Sparse(sparse) => sparse.entries(row).try_for_each(&mut visit),
        }
    }

    /// As [`try_for_entries`](Self::try_for_entries), for a visitor that cannot fail.
    #[inline]
    pub fn for_entries(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let Ok(()) = self.try_for_entries::<Infallible>(row, |col, value| {
            visit(col, value);
            Ok(())
        });
    }

    /// As [`try_for_non_zeros`](Self::try_for_non_zeros), for a visitor that cannot fail.
    #[inline(always)]
    pub fn for_non_zeros(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let columns = match self {
            Self::Dense(_) => None,
            Self::Sparse(sparse) => Some(sparse.row(row).0),
        };
        for (at, &value) in self.stored_in_row(row).iter().enumerate() {
            if value != 0.0 {
                visit(columns.map_or(at, |columns| columns[at] as usize), value);
            }
        }
    }

    /// Writes every cell to `out`, row by row.
    pub fn write_cells(&self, out: &mut [f64]) {
        match self {
            Self::Dense(dense) => out.copy_from_slice(dense.cells()),
            Self::Sparse(sparse) => {
                out.fill(0.0);
                for (i, row) in out.chunks_exact_mut(sparse.shape().cols.max(1)).enumerate() {
                    for (j, value) in sparse.entries(i) {
                        row[j] = value;
                    }
                }
            }
        }
    }

    /// These rows, which share their cells with the whole.
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.shape().rows);
        match self {
            Self::Dense(dense) => dense.slice_rows(rows).into(),
            Self::Sparse(sparse) => sparse.slice_rows(rows).into(),
        }
    }

    pub fn to_dense(&self) -> Result<Cow<'_, Dense>> {
        if let Self::Dense(dense) = self {
            return Ok(Cow::Borrowed(dense));
        }
        let mut cells = Buffer::filled(self.shape().cells(), 0.0)?;
        self.write_cells(&mut cells);
        Ok(Cow::Owned(Dense::new(self.shape(), cells)))
    }

    pub fn to_sparse(&self) -> Result<Cow<'_, Sparse>> {
        if let Self::Sparse(sparse) = self {
            return Ok(Cow::Borrowed(sparse));
        }
        let mut builder = SparseBuilder::new(self.shape(), self.non_zeros())?;
        builder.push_rows(self)?;
        Ok(Cow::Owned(builder.finish()?))
    }

    /// The same values in the form that their density calls for.
    pub fn by_density(self) -> Result<Self> {
        let shape = self.shape();
        // Counting stops as soon as the answer is known, which for full matrices is early.
        let mut non_zeros = 0;
        let sparse = prefers_sparse(shape, 0)
            && self.stored().chunks(4096).all(|chunk| {
                non_zeros += chunk.iter().filter(|&&value| needs_storing(value)).count();
                prefers_sparse(shape, non_zeros)
            });
        self.in_form(sparse)
    }

    /// The same values, sparse or dense.
    pub fn in_form(self, sparse: bool) -> Result<Self> {
        Ok(match (sparse, self.is_sparse()) {
            (true, false) => self.to_sparse()?.into_owned().into(),
            (false, true) => self.to_dense()?.into_owned().into(),
            _ => self,
        })
    }
}
