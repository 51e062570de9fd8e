//! The size of a matrix.

use std::fmt;

use crate::{Error, ErrorKind, Result};

/// The most rows or columns of a matrix. Column indices of sparse matrices take 32 bits.
pub const MAX_DIMENSION: usize = u32::MAX as usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rows: usize,
    pub cols: usize,
}

impl Shape {
    pub const SCALAR: Self = Self::new(1, 1);

    pub const fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// This shape, if it is within [`MAX_DIMENSION`].
    pub fn checked(self) -> Result<Self> {
        if self.rows.max(self.cols) <= MAX_DIMENSION {
            return Ok(self);
        }
        let message = format!("a {self} matrix is too large: the limit is {MAX_DIMENSION} rows or columns");
        Err(Error::new(ErrorKind::TooLarge, message))
    }

    #[inline]
    pub fn cells(self) -> usize {
        self.rows.saturating_mul(self.cols)
    }

    /// The size of a matrix of this shape: a dense one, or a sparse one with this many entries.
    pub fn bytes(self, sparse_entries: Option<usize>) -> usize {
        match sparse_entries {
            None => self.cells().saturating_mul(8),
            Some(entries) => entries.saturating_mul(12).saturating_add(8 * (self.rows + 1)),
        }
    }

    pub fn transposed(self) -> Self {
        Self::new(self.cols, self.rows)
    }

    pub fn with_rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} x {}", self.rows, self.cols)
    }
}
