//! Sums, extremes and moments, from each dictionary and how often its entries occur.

use rayon::prelude::*;

use super::{Compressed, Group};
use crate::exec::partial::Partial;
use crate::exec::pipeline::BLOCK_ROWS;
use crate::kernel::wide::{self, Wide};
use crate::memory::Buffer;
use crate::op::{Op, Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// The state of a reduction over all of `x`'s rows, on the way to a result of this shape.
pub fn state(op: &Op, x: &Compressed, result: Shape) -> Result<Matrix> {
    let of_group = |group| states(op, group, x.shape.rows, result);
    let states = x.groups.par_iter().map(of_group).collect::<Result<Vec<_>>>()?;
    if matches!(op, Op::Reduce(_, Over::All)) {
        let mut total = Partial::new(op, result)?;
        states.iter().flatten().try_for_each(|(_, state)| total.merge(state))?;
        return total.into_state();
    }
    let shape = Partial::state_shape(op, result);
    let mut cells = Buffer::filled(shape.cells(), Wide::ZERO)?;
    for (columns, state) in states.iter().flatten() {
        for (field, cells) in cells.chunks_exact_mut(result.cols).enumerate() {
            for (at, &col) in columns.iter().enumerate() {
                cells[col] = wide::packed_cell(state, shape.rows, field, at);
            }
        }
    }
    wide::pack(shape, |field, col| cells[field * result.cols + col])
}

/// States that together cover a group, each with its columns.
fn states<'a>(op: &Op, group: &'a Group, rows: usize, result: Shape) -> Result<Vec<(&'a [usize], Matrix)>> {
    let start = |cols| Partial::new(op, Shape::new(result.rows, if result.cols == 1 { 1 } else { cols }));
    if group.codes.is_none() {
        let mut partial = start(group.columns.len())?;
        for first in (0..rows).step_by(BLOCK_ROWS) {
            partial.update(&[&group.rows(first..rows.min(first + BLOCK_ROWS))?])?;
        }
        return Ok(vec![(&group.columns, partial.into_state()?)]);
    }
    let mut counts = Buffer::filled(group.dictionary.shape().rows, 0)?;
    group.visit(0..rows, |stretch, code| counts[code] += stretch.len());
    // After a slice some entries are held by no row.
    let held: Vec<usize> = (0..counts.len()).filter(|&code| counts[code] > 0).collect();
    let column = |cell: &dyn Fn(usize) -> f64| {
        Dense::from_fn(Shape::new(held.len(), 1), |at, _| cell(held[at])).map(Matrix::from)
    };
    let count = |code: usize| counts[code] as f64;
    let of_column = |at: usize| {
        let (mut partial, value) = (start(1)?, |code| group.dictionary.row(code)[at]);
        match op {
            Op::Reduce(Reduction::Min | Reduction::Max, _) => partial.update(&[&column(&value)?]),
            _ => partial.update(&[&column(&value)?, &column(&count)?]),
        }?;
        Ok((&group.columns[at..=at], partial.into_state()?))
    };
    (0..group.columns.len()).map(of_column).collect()
}
