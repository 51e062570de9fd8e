//! Ops that pick or reorder rows, columns and cells.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::copy::copy_rows;
use super::simd::{LANES, SHORT_ROW, prefetch_next};
use crate::data::matrix::{SparseBuilder, needs_storing, prefers_sparse};
use crate::data::{BLOCK_ROWS, Selection, Stored};
use crate::memory::Buffer;
use crate::op::Axis;
use crate::{Dense, Matrix, Result, Shape, Sparse, ensure};

/// The zero-based position for a one-based label, or `None` if the label is NaN or larger than `count`.
#[inline(always)]
pub fn position(label: f64, count: usize) -> Result<Option<usize>> {
    // The signed conversion is a single instruction, and the checks are off the usual path.
    let position = (label as i64 as usize).wrapping_sub(1);
    if position < count {
        return Ok(Some(position));
    }
    ensure!(label >= 1.0 || label.is_nan(), "a label is less than 1");
    Ok(None)
}

pub fn reverse(x: &Matrix, axis: Axis) -> Result<Matrix> {
    let order = Buffer::collect((0..axis.length(x.shape()) as u32).rev())?;
    pick(x, axis, &order)
}

pub fn filter(x: &Matrix, mask: &Matrix, axis: Axis, kept: usize) -> Result<Matrix> {
    pick(x, axis, &selection(&mask.clone().into(), axis, kept)?.positions(0..kept)?)
}

/// The positions at which a filter's mask is not zero, of which there must be `kept`.
pub fn selection(mask: &Stored, axis: Axis, kept: usize) -> Result<Selection> {
    let selection = Selection::of(mask)?;
    ensure!(selection.count() == kept, "a filter does not keep the stated number of {}", axis.noun());
    Ok(selection)
}

/// Selects the rows or columns at these positions. Column positions must be in ascending or descending order.
fn pick(x: &Matrix, axis: Axis, positions: &[u32]) -> Result<Matrix> {
    let shape = axis.resize(x.shape(), positions.len());
    match (axis, x) {
        (Axis::Rows, _) => take_rows(x, positions, x.is_sparse()),
        (Axis::Cols, Matrix::Dense(x)) => {
            Ok(Dense::from_fn(shape, |row, col| x.row(row)[positions[col] as usize])?.into())
        }
        (Axis::Cols, Matrix::Sparse(x)) => {
            let falling = positions.first() > positions.last();
            let place = |col: usize| {
                positions
                    .binary_search_by(|&at| if falling { col.cmp(&(at as usize)) } else { (at as usize).cmp(&col) })
                    .ok()
            };
            let (mut out, mut cells) = (SparseBuilder::new(shape, 0)?, Vec::new());
            for row in 0..shape.rows {
                cells.extend(x.entries(row).filter_map(|(col, value)| Some((place(col)?, value))));
                cells.sort_by_key(|&(col, _)| col);
                cells.drain(..).try_for_each(|(col, value)| out.push(col, value))?;
                out.end_row()?;
            }
            Ok(out.finish()?.into())
        }
    }
}

/// The position that stands for a row with no source.
pub const NO_ROW: u32 = u32::MAX;

/// The rows of `table` that the labels name, in the form that the result's own density calls for.
pub fn lookup(labels: &Matrix, table: &Matrix) -> Result<Matrix> {
    let mut positions = Buffer::with_capacity(labels.shape().rows)?;
    for &label in labels.to_dense()?.cells() {
        positions.push(position(label, table.shape().rows)?.map_or(NO_ROW, |row| row as u32))?;
    }
    take_rows(table, &positions, true)
}

/// The rows at these positions, with `gap` in each cell of one that has no source. Of a table that is not in memory,
/// only the rows around them are read.
pub fn take_rows_or(table: &Stored, positions: &[u32], gap: f64) -> Result<Matrix> {
    if let Stored::Plain(table) = table {
        return take_plain_rows_or(table, positions, gap);
    }
    let mut wanted = Buffer::collect_all(positions.iter().copied().filter(|&row| row != NO_ROW))?;
    let is_in_order = wanted.len() == positions.len() && wanted.is_sorted();
    wanted.sort_unstable();
    let found = read_rows(table, &wanted)?;
    if is_in_order {
        return Ok(found);
    }
    let place = |row: &u32| wanted.binary_search(row).map_or(NO_ROW, |place| place as u32);
    take_plain_rows_or(&found, &Buffer::collect(positions.iter().map(place))?, gap)
}

/// The rows at rising positions. Those that lie close together are read at once, with the rows between them.
fn read_rows(table: &Stored, mut rising: &[u32]) -> Result<Matrix> {
    /// Reading this many bytes more costs about as much as starting another read.
    const SEEK_BYTES: usize = 1 << 14;
    let is_sparse = table.sparse_entries().is_some();
    // Rows that are computed come in whole blocks anyway.
    let is_computed = table.streamed().is_some_and(|streamed| streamed.source().depth() > 0);
    let row_bytes = (table.plain_bytes() / table.shape().rows.max(1)).max(1);
    let (max_step, max_span) = (if is_computed { BLOCK_ROWS } else { 1 + SEEK_BYTES / row_bytes }, table.piece_rows());
    let mut parts = Vec::new();
    while let Some(&first) = rising.first() {
        let goes_on =
            |&&[row, next]: &&[u32; 2]| (next - row) as usize <= max_step && ((next - first) as usize) < max_span;
        let (run, rest) = rising.split_at(1 + rising.array_windows().take_while(goes_on).count());
        let span = table.rows(first as usize..run[run.len() - 1] as usize + 1)?;
        parts.push(take_rows(&span, &Buffer::collect(run.iter().map(|row| row - first))?, is_sparse)?);
        rising = rest;
    }
    Matrix::stacked(&parts, table.shape().cols, is_sparse)
}

fn take_plain_rows_or(table: &Matrix, positions: &[u32], gap: f64) -> Result<Matrix> {
    let has_gaps = gap != 0.0 && positions.contains(&NO_ROW);
    let mut rows = take_rows(table, positions, table.is_sparse() && !has_gaps)?;
    if has_gaps {
        let gaps = rows.cells_mut()?.chunks_exact_mut(table.shape().cols.max(1)).zip(positions);
        for (cells, _) in gaps.filter(|(_, row)| **row == NO_ROW) {
            cells.fill(gap);
        }
    }
    Ok(rows)
}

/// The rows at these positions, with zeros for one that has no source. The result is often the largest matrix of a script, so it is counted first, allocated
/// once and filled in parallel.
fn take_rows(table: &Matrix, positions: &[u32], may_be_sparse: bool) -> Result<Matrix> {
    let shape = table.shape().with_rows(positions.len());
    let starts = (may_be_sparse && prefers_sparse(shape, 0)).then(|| row_starts(table, positions)).transpose()?;
    let Some(starts) = starts.filter(|starts| prefers_sparse(shape, starts[shape.rows])) else {
        let cols = shape.cols.max(1);
        let out = Dense::written(shape, |cells| {
            let tasks = cells.par_chunks_mut(ROWS_PER_TASK * cols).zip(positions.par_chunks(ROWS_PER_TASK));
            tasks.for_each(|(out, rows)| write_rows(table, rows, out));
            Ok(())
        });
        return Ok(out?.into());
    };

    let (mut columns, mut values) = (Buffer::filled(starts[shape.rows], 0)?, Buffer::filled(starts[shape.rows], 0.0)?);
    let tasks: Vec<_> = by_rows(&mut columns, &starts).zip(by_rows(&mut values, &starts)).collect();
    tasks.into_par_iter().for_each(|((rows, columns), (_, values))| {
        let mut at = 0;
        for row in rows.filter(|&row| starts[row] < starts[row + 1]) {
            if starts[row + 1] - starts[row] == shape.cols {
                columns[at..].iter_mut().zip(0..shape.cols as u32).for_each(|(out, col)| *out = col);
                values[at..][..shape.cols].copy_from_slice(table.stored_in_row(positions[row] as usize));
                at += shape.cols;
                continue;
            }
            table.for_entries(positions[row] as usize, |col, value| {
                (columns[at], values[at]) = (col as u32, value);
                at += 1;
            });
        }
    });
    Ok(Sparse::new(shape, starts, columns, values.into())?.into())
}

/// Writes every cell of the rows at these positions, of which there is at least one.
fn write_rows(table: &Matrix, positions: &[u32], out: &mut [f64]) {
    let cols = table.shape().cols;
    if table.is_sparse() || positions.contains(&NO_ROW) {
        out.fill(0.0);
    }
    let rows = out.chunks_exact_mut(cols).zip(positions).filter(|(_, row)| **row != NO_ROW);
    match table {
        Matrix::Dense(table) => {
            let (cells, mut later) = (table.cells(), positions.iter().skip(ROWS_AHEAD));
            let pairs = rows.map(|(out, &row)| {
                if let Some(&later) = later.next() {
                    prefetch_next(cells, &mut (later as usize * cols), cols.min(SHORT_ROW) + LANES - 1);
                }
                (out, &cells[row as usize * cols..])
            });
            copy_rows(cols, pairs);
        }
        Matrix::Sparse(table) => {
            rows.for_each(|(out, &row)| table.entries(row as usize).for_each(|(col, value)| out[col] = value));
        }
    }
}

const ROWS_PER_TASK: usize = 4096;

/// The rows that are taken so much later are prefetched.
const ROWS_AHEAD: usize = 24;

/// Cuts an array with one entry for each stored cell into ranges of rows, for threads to fill.
pub fn by_rows<'a, T>(
    mut array: &'a mut [T],
    starts: &'a [usize],
) -> impl Iterator<Item = (std::ops::Range<usize>, &'a mut [T])> {
    let rows = starts.len() - 1;
    (0..rows).step_by(ROWS_PER_TASK).map(move |first| {
        let end = rows.min(first + ROWS_PER_TASK);
        (first..end, array.split_off_mut(..starts[end] - starts[first]).expect("an entry for each stored cell"))
    })
}

/// The row pointers of a sparse matrix with the rows of `table` at these positions.
fn row_starts(table: &Matrix, positions: &[u32]) -> Result<Buffer<usize>> {
    let count = |row: usize| table.stored_in_row(row).iter().filter(|&&value| needs_storing(value)).count();
    // Where rows are taken many times over, each is counted once.
    let mut counts = Buffer::filled(if table.shape().rows < positions.len() { table.shape().rows } else { 0 }, 0)?;
    counts.par_iter_mut().with_min_len(ROWS_PER_TASK).enumerate().for_each(|(row, out)| *out = count(row));
    let mut starts = Buffer::filled(positions.len() + 1, 0)?;
    for (at, &row) in positions.iter().enumerate() {
        let stored =
            if row == NO_ROW { 0 } else { counts.get(row as usize).copied().unwrap_or_else(|| count(row as usize)) };
        starts[at + 1] = starts[at] + stored;
    }
    Ok(starts)
}

/// Keeps the cells for which `col - row` is within `from..=to`, and sets the others to zero.
pub fn band(x: &Matrix, from: i64, to: i64) -> Result<Matrix> {
    let within = |row: usize, col: usize| (from..=to).contains(&(col as i64 - row as i64));
    match x {
        Matrix::Dense(dense) => {
            Ok(Dense::from_fn(x.shape(), |row, col| if within(row, col) { dense.row(row)[col] } else { 0.0 })?.into())
        }
        Matrix::Sparse(sparse) => {
            let mut out = SparseBuilder::new(x.shape(), 0)?;
            for row in 0..x.shape().rows {
                sparse
                    .entries(row)
                    .filter(|&(col, _)| within(row, col))
                    .try_for_each(|(col, value)| out.push(col, value))?;
                out.end_row()?;
            }
            Ok(out.finish()?.into())
        }
    }
}

/// The one-based row numbers that sort the rows of `keys` lexicographically. The sort is stable, and NaN is the largest
/// value.
pub fn order(keys: &Matrix, decreasing: bool) -> Result<Matrix> {
    let keys = keys.to_dense()?;
    let compare = |(a, b): (&f64, &f64)| a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
    // The first key lies beside the row number, so most comparisons stay within the array.
    let mut rows =
        Buffer::collect((0..keys.shape().rows).map(|row| (keys.row(row).first().copied().unwrap_or(0.0), row)))?;
    rows.par_sort_unstable_by(|(first_a, a), (first_b, b)| {
        let later_keys = || keys.row(*a).iter().zip(keys.row(*b)).skip(1).map(compare).find(|order| order.is_ne());
        let order = compare((first_a, first_b)).then_with(|| later_keys().unwrap_or(Ordering::Equal));
        if decreasing { order.reverse() } else { order }.then(a.cmp(b))
    });
    Ok(Dense::from_fn(Shape::new(rows.len(), 1), |at, _| (rows[at].1 + 1) as f64)?.into())
}
