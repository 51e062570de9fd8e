//! Sums, extremes and moments, from each dictionary and how often its entries occur.

use rayon::prelude::*;

use crate::data::BLOCK_ROWS;
use crate::data::compressed::{Compressed, Group};
use crate::exec::accumulator::Accumulator;
use crate::exec::partial::{self, Partial};
use crate::kernel::wide::{self, Wide};
use crate::memory::Buffer;
use crate::op::{Op, Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// The partial result of a reduction over all of `x`'s rows, on the way to a result of the shape `result`.
pub fn reduce(op: &Op, x: &Compressed, result: Shape) -> Result<Partial> {
    let of_group = |group| reduce_group(op, group, x.shape.rows, result);
    let parts = x.groups.par_iter().map(of_group).collect::<Result<Vec<_>>>()?;
    if matches!(op, Op::Reduce(_, Over::All)) {
        let mut total = Accumulator::new(op, result)?;
        for (_, part) in parts.iter().flatten() {
            total.merge(part)?;
        }
        return total.into_partial();
    }
    let kind = partial::merge_kind(op)?;
    let shape = partial::fixed_shape(kind, result).expect("the partial result of a reduction has a fixed shape");
    let mut cells = Buffer::filled(shape.cells(), Wide::ZERO)?;
    for (columns, part) in parts.iter().flatten() {
        let part = part.cells()?;
        for (field, cells) in cells.chunks_exact_mut(result.cols).enumerate() {
            for (at, &col) in columns.iter().enumerate() {
                cells[col] = wide::packed_cell(part, shape.rows, field, at);
            }
        }
    }
    Partial::from_cells(kind, wide::pack(shape, |field, col| cells[field * result.cols + col])?)
}

/// Partial results that together cover a group, each with its columns.
fn reduce_group<'a>(op: &Op, group: &'a Group, rows: usize, result: Shape) -> Result<Vec<(&'a [usize], Partial)>> {
    let start = |cols| Accumulator::new(op, Shape::new(result.rows, if result.cols == 1 { 1 } else { cols }));
    if group.codes.is_none() {
        let mut accumulator = start(group.columns.len())?;
        for first in (0..rows).step_by(BLOCK_ROWS) {
            accumulator.update(&[&group.rows(first..rows.min(first + BLOCK_ROWS))?])?;
        }
        return Ok(vec![(&group.columns, accumulator.into_partial()?)]);
    }
    let mut counts = Buffer::filled(group.dictionary.shape().rows, 0)?;
    group.visit(0..rows, |run, code| counts[code] += run.len());
    // After a slice of rows, some dictionary entries occur in no row.
    let used_codes: Vec<usize> = (0..counts.len()).filter(|&code| counts[code] > 0).collect();
    let column = |cell: &dyn Fn(usize) -> f64| {
        Dense::from_fn(Shape::new(used_codes.len(), 1), |at, _| cell(used_codes[at])).map(Matrix::from)
    };
    let count = |code: usize| counts[code] as f64;
    let of_column = |at: usize| {
        let (mut accumulator, value) = (start(1)?, |code| group.dictionary.row(code)[at]);
        match op {
            Op::Reduce(Reduction::Min | Reduction::Max, _) => accumulator.update(&[&column(&value)?]),
            _ => accumulator.update(&[&column(&value)?, &column(&count)?]),
        }?;
        Ok((&group.columns[at..=at], accumulator.into_partial()?))
    };
    (0..group.columns.len()).map(of_column).collect()
}
