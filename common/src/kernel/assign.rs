//! Writing a block over part of a matrix.

use crate::data::matrix::SparseBuilder;
use crate::{Matrix, Result};

/// Up to this many cells a target is made dense, since loops fill matrices cell by cell, and each assignment to
/// a sparse one copies it.
pub const DENSE_TARGET_CELLS: usize = 1 << 26;

/// Writes `block` over `target` from this cell on. It works in place if nothing shares the target's cells.
pub fn assign(mut target: Matrix, first_row: usize, first_col: usize, block: &Matrix) -> Result<Matrix> {
    let shape = target.shape();
    let (rows, cols) = (first_row..first_row + block.shape().rows, first_col..first_col + block.shape().cols);
    if !target.is_sparse() || shape.cells() <= DENSE_TARGET_CELLS {
        let cells = target.cells_mut()?;
        for row in rows {
            let out = &mut cells[row * shape.cols..][cols.clone()];
            out.fill(0.0);
            block.for_entries(row - first_row, |col, value| out[col] = value);
        }
        return Ok(target);
    }

    let mut out = SparseBuilder::new(shape, target.stored().len() + block.non_zeros())?;
    for row in 0..shape.rows {
        let copy = |out: &mut SparseBuilder, within: std::ops::Range<usize>| {
            target.try_for_entries(row, |col, value| if within.contains(&col) { out.push(col, value) } else { Ok(()) })
        };
        if rows.contains(&row) {
            copy(&mut out, 0..cols.start)?;
            block.try_for_entries(row - first_row, |col, value| out.push(first_col + col, value))?;
            copy(&mut out, cols.end..shape.cols)?;
        } else {
            copy(&mut out, 0..shape.cols)?;
        }
        out.end_row()?;
    }
    Ok(out.finish()?.into())
}
