//! What the formats that list cells by position share: DML's `text`, Matrix Market and LIBSVM.

use std::io::Write;

use rayon::slice::ParallelSliceMut;

use crate::output::{Output, unwritable};
use fedra_common::data::matrix::{MAX_DIMENSION, SparseBuilder};
use fedra_common::memory::Buffer;
use fedra_common::text::Double;
use fedra_common::{Error, Matrix, Result, Shape, ensure};

/// Cells in any order, with positions counted from 0.
#[derive(Default)]
pub struct Entries(Buffer<(u32, u32, f64)>);

impl Entries {
    pub fn push(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        self.0.push((row as u32, col as u32, value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Moves every cell one column to the left. None may be in the first.
    pub fn shift_left(&mut self) {
        self.0.iter_mut().for_each(|(_, col, _)| *col -= 1);
    }

    /// Builds the matrix. Every entry must lie within `shape`.
    pub fn into_matrix(mut self, shape: Shape) -> Result<Matrix> {
        self.0.par_sort_unstable_by_key(|&(row, col, _)| (row, col));
        // Some programs add repeated cells and others keep the last, so neither is safe.
        if let Some(&[(row, col, _), _]) = self.0.array_windows().find(|[a, b]| (a.0, a.1) == (b.0, b.1)) {
            return Err(repeated_cell(row as usize, col as usize));
        }
        let mut builder = SparseBuilder::new(shape, self.0.len())?;
        for &(row, col, value) in self.0.iter() {
            builder.skip_to(row as usize)?;
            builder.push(col as usize, value)?;
        }
        drop(self);
        Matrix::from(builder.finish()?).by_density()
    }
}

pub fn repeated_cell(row: usize, col: usize) -> Error {
    Error::invalid("the file lists a cell more than once").with_private(format!("row {}, column {}", row + 1, col + 1))
}

pub fn value(word: &[u8]) -> Result<f64> {
    fast_float2::parse(word).map_err(|_| Error::invalid("a value is not a number"))
}

pub fn count(word: &[u8]) -> Result<usize> {
    // Some programs write every number of a line alike, as in `1.0 2.0 0.5`.
    let count = value(word).ok().filter(|count| *count >= 0.0 && count.fract() == 0.0);
    count.map(|count| count as usize).ok_or_else(|| Error::invalid("an index or a size is not a whole number"))
}

/// Turns an index that counts from 1 into one that counts from 0.
pub fn index(word: &[u8], size: usize) -> Result<usize> {
    let index = count(word)?;
    ensure!(index >= 1, "an index is 0, but indices count from 1");
    ensure!(index <= size.min(MAX_DIMENSION), "an index lies outside the stated size");
    Ok(index - 1)
}

/// The words of a line that must have exactly `N`.
pub fn words<'a, const N: usize>(line: &'a [u8], form: &str) -> Result<[&'a [u8]; N]> {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let found = std::array::from_fn(|_| words.next().unwrap_or_default());
    ensure!(!found[N - 1].is_empty() && words.next().is_none(), "a line is not of the form `{form}`");
    Ok(found)
}

/// What SystemDS writes for a matrix of zeros, since Hadoop cannot read an empty file.
pub const PLACEHOLDER: &[u8] = b"0 0 0";

/// Writes a line `row column value` for each cell that is not zero.
pub fn write(out: &mut Output, cells: &Matrix) -> Result<()> {
    for row in 0..cells.shape().rows {
        let write_cell = |col: usize, value| writeln!(out, "{} {} {}", row + 1, col + 1, Double(value));
        cells.try_for_non_zeros(row, write_cell).map_err(unwritable)?;
    }
    Ok(())
}
