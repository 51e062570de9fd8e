//! Sums, means and moments of each column within groups of rows.

use rayon::prelude::*;

use super::arrange::transpose;
use super::lines::check_weights;
use super::wide::{self, Wide};
use super::{moments, sum};
use crate::data::BLOCK_ROWS;
use crate::memory::Buffer;
use crate::op::Reduction;
use crate::{Matrix, Result, Shape};

/// The cells of the partial result, `cols` wide, for each column of `x` under each column of weights in `members`.
pub fn state(reduction: Reduction, members: &Matrix, x: &Matrix, cols: usize) -> Result<Matrix> {
    let is_sum = matches!(reduction, Reduction::Sum | Reduction::Mean);
    let shape = Shape::new(if is_sum { sum::fields(reduction) } else { moments::fields(reduction) }, cols);
    check_weights(members)?;
    let by_group = transpose(&members.to_sparse()?.into_owned().into())?;
    let by_group = by_group.to_sparse()?;
    let mut cells = Buffer::filled(shape.cells(), Wide::ZERO)?;
    let states = cells.par_chunks_mut((x.shape().cols * shape.rows).max(1)).enumerate();
    states.for_each(|(group, state)| match reduction {
        Reduction::Sum | Reduction::Mean => sum::add_rows(reduction, state, x, by_group.entries(group)),
        _ => add_moments(reduction, state, x, by_group.row(group)),
    });
    wide::pack(shape, |field, col| cells[col * shape.rows + field])
}

fn add_moments(reduction: Reduction, state: &mut [Wide], x: &Matrix, (rows, weights): (&[u32], &[f64])) {
    let mut values = [0.0; BLOCK_ROWS];
    for (rows, weights) in rows.chunks(BLOCK_ROWS).zip(weights.chunks(BLOCK_ROWS)) {
        for (col, state) in state.chunks_exact_mut(moments::fields(reduction)).enumerate() {
            values.iter_mut().zip(rows).for_each(|(value, &row)| *value = x.get(row as usize, col));
            moments::add_weighted(reduction, state, &values[..rows.len()], weights);
        }
    }
}
