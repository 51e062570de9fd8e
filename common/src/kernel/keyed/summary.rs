//! Groups rows by their keys, and gives a row for each group.

use super::by_sorting::{self, or_by_sorting};
use super::numbering::Numbering;
use super::{for_pieces, greatest, position};
use crate::data::streamed::{Collector, Spill};
use crate::data::{Stored, common_pieces};
use crate::kernel::pick::{NO_ROW, take_rows_or};
use crate::kernel::wide::Wide;
use crate::memory::Buffer;
use crate::op::{self, KeyKind, Summary};
use crate::{Dense, Matrix, Result, Shape, ensure};

/// The kernel of [`Keyed::Group`](crate::op::Keyed::Group).
pub fn group(kinds: &[KeyKind], keys: &Stored, spill: Option<&Spill>) -> Result<Stored> {
    let in_table = || {
        let rows = keys.shape().rows;
        let (mut numbering, mut groups) = (Numbering::new(kinds)?, Collector::new(Shape::new(rows, 1), spill)?);
        for_pieces(keys, 0..rows, |_, keys| numbering.add(keys, groups.next_rows(keys.shape().rows)?))?;
        groups.finish()
    };
    or_by_sorting(in_table(), spill, |spill| by_sorting::number(&Numbering::new(kinds)?, &[keys], spill))
}

pub fn count_groups(index: &Stored) -> Result<Matrix> {
    let mut has_missing = false;
    for_pieces(index, 0..index.shape().rows, |_, groups| {
        has_missing |= groups.cells().iter().any(|group| group.is_nan());
        Ok(())
    })?;
    Matrix::from_cells(Shape::new(1, 2), &[greatest(index)? as f64, f64::from(has_missing)])
}

pub fn summarise(summary: Summary, inputs: &[&Stored], shape: Shape) -> Result<Matrix> {
    let (groups, values) = (inputs[0], inputs[1]);
    // A group too many would have no row behind it, and still count towards a threshold.
    ensure!(greatest(groups)? == shape.rows, "an index does not have the stated number of groups");
    let total = |skips_nan, finish: fn(Wide, f64) -> Wide| {
        let add = |(sum, count): (Wide, f64), value: f64| (sum + value.into(), count + 1.0);
        let states = fold(groups, values, shape, skips_nan, (Wide::ZERO, 0.0), add)?;
        Buffer::collect(states.iter().map(|&(sum, count)| finish(sum, count).to_f64()))
    };
    let extreme = |skips_nan, better: fn(f64, f64) -> f64| {
        let meet = |best: Option<f64>, value| Some(best.map_or(value, |best| better(best, value)));
        let states = fold(groups, values, shape, skips_nan, None, meet)?;
        Buffer::collect(states.iter().map(|best| best.unwrap_or(f64::NAN)))
    };
    let cells = match summary {
        Summary::Sum { skips_nan } => total(skips_nan, |sum, _| sum),
        Summary::Mean { skips_nan } => total(skips_nan, |sum, count| sum / count.into()),
        Summary::Min { skips_nan } => extreme(skips_nan, op::min),
        Summary::Max { skips_nan } => extreme(skips_nan, op::max),
        Summary::Pick { last, gap } => {
            return take_rows_or(values, &picked_rows(groups, inputs[2], shape.rows, last)?, gap.cell());
        }
    };
    Ok(Dense::new(shape, cells?).into())
}

/// Folds each group's values, column by column and in the order of the rows.
#[inline(always)]
fn fold<State: Copy>(
    groups: &Stored,
    values: &Stored,
    shape: Shape,
    skips_nan: bool,
    empty: State,
    update: impl Fn(State, f64) -> State,
) -> Result<Buffer<State>> {
    let mut states = Buffer::filled(shape.cells(), empty)?;
    for rows in common_pieces(&[groups, values]) {
        let (groups, values) = (groups.rows(rows.clone())?, values.rows(rows)?);
        let (groups, values) = (groups.to_dense()?, values.to_dense()?);
        for col in 0..shape.cols {
            let mut rest = values.cells();
            // A join leaves a person's rows together, and their state then stays in a register.
            for run in groups.cells().chunk_by(|a, b| a == b) {
                let rows = rest.split_off(..run.len() * shape.cols).expect("a row for each number of the index");
                let Some(group) = position(run[0]) else { continue };
                let cells = rows[col..].iter().step_by(shape.cols).copied();
                let state = &mut states[group * shape.cols + col];
                *state = cells.filter(|cell| !(skips_nan && cell.is_nan())).fold(*state, &update);
            }
        }
    }
    Ok(states)
}

/// Each group's row with the least order or, if `last`, the greatest.
fn picked_rows(groups: &Stored, order: &Stored, count: usize, last: bool) -> Result<Buffer<u32>> {
    let mut best = Buffer::filled(count, (0.0, NO_ROW))?;
    for rows in common_pieces(&[groups, order]) {
        let (groups, order) = (groups.rows(rows.clone())?, order.rows_or_broadcast(rows.clone())?);
        let (groups, order) = (groups.to_dense()?, order.to_dense()?);
        // A single order stands for all rows.
        for (row, (&group, &order)) in rows.zip(groups.cells().iter().zip(order.cells().iter().cycle())) {
            let Some(group) = position(group).filter(|_| !order.is_nan()) else { continue };
            let (best_order, best_row) = best[group];
            if best_row == NO_ROW || if last { order >= best_order } else { order < best_order } {
                best[group] = (order, row as u32);
            }
        }
    }
    Buffer::collect(best.iter().map(|&(_, row)| row))
}
