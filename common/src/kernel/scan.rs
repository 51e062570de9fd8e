//! Running sums, products and extremes.

use super::wide::{self, Wide};
use super::{fold, sum};
use crate::data::Stored;
use crate::data::streamed::Collector;
use crate::memory::Buffer;
use crate::op::{self, Axis, Reduction, Scan};
use crate::{Dense, Matrix, Result, Shape};

/// The running values of `x` along an axis. `carry` is the state after the preceding rows: one row, or each row of a
/// [`carry`] as a matrix of its own.
pub fn scan(scan: Scan, axis: Axis, x: &Stored, carry: &[&Matrix], shape: Shape) -> Result<Stored> {
    if shape.cells() == 0 {
        return Ok(Matrix::from(Dense::filled(shape, 0.0)?).into());
    }
    let carried = |row: usize, col: usize, or: f64| carry.get(row).map_or(or, |carry| carry.get(0, col));
    match scan {
        Scan::Sum => {
            let start = |col| [0, 1].map(|row| Wide::new(carried(row, col, 0.0), carried(row + 2, col, 0.0)));
            running(x, axis, start, |so_far, cell| sum::add(so_far, sum::term(cell)), sum::total)
        }
        Scan::Product => {
            let start = |col| Wide::new(carried(0, col, 1.0), carried(1, col, 0.0));
            running(x, axis, start, |so_far, cell| so_far * cell.into(), Wide::to_f64)
        }
        Scan::Min => running(x, axis, |col| carried(0, col, f64::INFINITY), op::min, |least| least + 0.0),
        Scan::Max => running(x, axis, |col| carried(0, col, f64::NEG_INFINITY), op::max, |most| most + 0.0),
        Scan::Recurrence => {
            let mut last = carry.first().map(|carry| carry.get(0, 0));
            // A factor of zero restarts the sum, whatever came before.
            let next = |row: &[f64], last: Option<f64>| {
                row[0] + last.filter(|_| row[1] != 0.0).map_or(0.0, |last| row[1] * last) + 0.0
            };
            map_rows(x, shape, |row, out| out[0] = *last.insert(next(row, last)))
        }
    }
}

/// Folds `step` along an axis, and gives the `value` of the state after each cell. `start` gives a column's initial
/// state.
fn running<S: Copy>(
    x: &Stored,
    axis: Axis,
    start: impl Fn(usize) -> S,
    step: impl Fn(S, f64) -> S,
    value: impl Fn(S) -> f64,
) -> Result<Stored> {
    let mut states = Buffer::collect((0..if axis == Axis::Rows { x.shape().cols } else { 1 }).map(&start))?;
    map_rows(x, x.shape(), |row, out| {
        for (col, (&cell, out)) in row.iter().zip(out).enumerate() {
            let state = &mut states[if axis == Axis::Rows { col } else { 0 }];
            *state = step(if axis == Axis::Cols && col == 0 { start(0) } else { *state }, cell);
            *out = value(*state);
        }
    })
}

/// A matrix of this shape, whose rows `fill` writes from those of `x`, from the top.
fn map_rows(x: &Stored, shape: Shape, mut fill: impl FnMut(&[f64], &mut [f64])) -> Result<Stored> {
    let mut out = Collector::new(shape, x.spill())?;
    for piece in x.pieces() {
        let (rows, piece) = piece?;
        let (piece, out) = (piece.to_dense()?, out.next_rows(rows.len())?);
        let rows = piece.cells().chunks_exact(x.shape().cols);
        rows.zip(out.chunks_exact_mut(shape.cols)).for_each(|(row, out)| fill(row, out));
    }
    out.finish()
}

/// The state of a scan after some ranges. Each range is given as its own carry, or as the cells of its partial result
/// for the scan's total. The caller has checked their shapes.
pub fn carry<'a>(scan: Scan, shape: Shape, ranges: impl IntoIterator<Item = &'a Matrix>) -> Result<Matrix> {
    let reduction = scan.total();
    if reduction != Reduction::Sum {
        let mut total = fold::empty(reduction, shape.cols)?;
        for range in ranges {
            fold::merge(reduction, total.cells_mut()?, range.to_dense()?.cells());
        }
        return Ok(total.into());
    }
    let sums = shape.with_rows(sum::fields(reduction));
    let mut total = Buffer::filled(sums.cells(), Wide::ZERO)?;
    for range in ranges {
        sum::merge(&mut total, &wide::unpack_columns(range, sums)?);
    }
    wide::pack_with_powers(sums, |field, col| total[col * sums.rows + field])
}
