//! Reads a matrix one row at a time.

use std::ops::Range;

use crate::data::Stored;
use crate::{Dense, Result, Shape};

/// Gives dense rows by their positions. It holds one piece of the matrix, so rows that lie together are cheap, in either
/// direction.
pub struct Cursor<'a> {
    matrix: &'a Stored,
    piece_rows: usize,
    held: Range<usize>,
    piece: Dense,
}

impl<'a> Cursor<'a> {
    pub fn new(matrix: &'a Stored) -> Result<Self> {
        Self::with_piece_rows(matrix, matrix.piece_rows())
    }

    pub fn with_piece_rows(matrix: &'a Stored, piece_rows: usize) -> Result<Self> {
        Ok(Self { matrix, piece_rows, held: 0..0, piece: Dense::filled(Shape::default(), 0.0)? })
    }

    #[inline]
    pub fn row(&mut self, row: usize) -> Result<&[f64]> {
        if !self.held.contains(&row) {
            self.load(row - row % self.piece_rows)?;
        }
        Ok(self.piece.row(row - self.held.start))
    }

    #[cold]
    fn load(&mut self, first: usize) -> Result<()> {
        let rows = first..self.matrix.shape().rows.min(first + self.piece_rows);
        (self.piece, self.held) = (self.matrix.rows(rows.clone())?.to_dense()?.into_owned(), rows);
        Ok(())
    }
}
