//! Reshaping a matrix. The cells keep their row-major order, so their values are shared and not copied.

use std::ops::Range;

use rayon::prelude::*;

use super::pick::by_rows;
use crate::data::Stored;
use crate::data::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::{Matrix, Result, Shape, Sparse};

pub fn reshape(x: &Matrix, shape: Shape) -> Result<Matrix> {
    match x {
        Matrix::Dense(dense) => Ok(dense.reshaped(shape).into()),
        Matrix::Sparse(_) if shape.cells() == 0 => Matrix::zeros(shape),
        Matrix::Sparse(sparse) => Ok(reshape_sparse(sparse, shape)?.into()),
    }
}

/// These rows of what `x` becomes with `cols` columns. Only the rows of `x` that hold their cells are read.
pub fn reshaped_rows(x: &Stored, cols: usize, rows: Range<usize>) -> Result<Matrix> {
    let (shape, width) = (Shape::new(rows.len(), cols), x.shape().cols);
    let cells = rows.start * cols..rows.end * cols;
    let top = cells.start / width;
    let (source, skipped) = (x.rows(top..cells.end.div_ceil(width))?, cells.start - top * width);
    if !source.is_sparse() {
        return Matrix::from_cells(shape, &source.stored()[skipped..][..shape.cells()]);
    }
    let mut out = SparseBuilder::new(shape, source.stored().len())?;
    for row in 0..source.shape().rows {
        source.try_for_entries(row, |col, value| match (row * width + col).checked_sub(skipped) {
            Some(cell) if cell < shape.cells() => out.skip_to(cell / cols).and_then(|()| out.push(cell % cols, value)),
            _ => Ok(()),
        })?;
    }
    Ok(out.finish()?.into())
}

/// Rewrites only the row pointers and the column indices. Positions take 64 bits, whatever the number of cells.
fn reshape_sparse(x: &Sparse, shape: Shape) -> Result<Sparse> {
    let Shape { rows, cols } = x.shape();
    let mut old_starts = Buffer::filled(rows + 1, 0)?;
    for row in 0..rows {
        old_starts[row + 1] = old_starts[row] + x.row(row).0.len();
    }

    let starts = Buffer::collect((0..shape.rows + 1).map(|new_row| {
        let (row, col) = (new_row * shape.cols / cols, new_row * shape.cols % cols);
        old_starts[row] + if col == 0 { 0 } else { x.row(row).0.partition_point(|&stored| (stored as usize) < col) }
    }))?;

    let mut columns = Buffer::filled(old_starts[rows], 0)?;
    by_rows(&mut columns, &old_starts).collect::<Vec<_>>().into_par_iter().for_each(|(rows, mut out)| {
        for row in rows.filter(|&row| old_starts[row] < old_starts[row + 1]) {
            let (old, offset) = (x.row(row).0, row * cols % shape.cols);
            let moved = out.split_off_mut(..old.len()).expect("an entry for each stored cell").iter_mut().zip(old);
            // Where rows are joined, none wraps around, and the loop is a plain vector addition.
            if offset + cols <= shape.cols {
                moved.for_each(|(new, &old)| *new = old + offset as u32);
            } else {
                moved.for_each(|(new, &old)| *new = ((old as usize + offset) % shape.cols) as u32);
            }
        }
    });
    Sparse::new(shape, starts, columns, x.shared_values())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_of_three_trillion_cells_is_reshaped_with_its_values_shared() {
        let (rows, cols) = (3000, 1_000_000_000);
        let cells = [(0, 0), (1, cols - 1), (1500, 7), (2999, cols - 1)];
        let mut builder = SparseBuilder::new(Shape::new(rows, cols), 4).unwrap();
        for (row, col) in cells {
            builder.skip_to(row).unwrap();
            builder.push(col, 1.0 + row as f64).unwrap();
        }
        let x = Matrix::from(builder.finish().unwrap());
        for width in [4_000_000_000, 750_000_000, 1_200_000_000] {
            let reshaped = reshape(&x, Shape::new(rows * cols / width, width)).unwrap();
            assert!(std::ptr::eq(reshaped.stored(), x.stored()));
            for (row, col) in cells {
                assert_eq!(reshaped.get((row * cols + col) / width, (row * cols + col) % width), 1.0 + row as f64);
            }
        }
    }
}
