//! Finds which columns of an op's inputs make its cells small, so that a refusal can name them.
//!
//! Among empty cells, the places of the small ones would tell a row's values. So only the first is singled out, and only
//! where those with enough rows are no fewer.

use fedra_common::op::{Axis, Op, Over};

use super::tally::Tally;
use crate::release::provenance::{ColumnSet, InputColumns};

/// A larger result is not searched.
const MAX_CELLS: usize = 1 << 22;

/// The columns of the data to name for an op that collapses `axis`, and whose tally has a small cell. Where none can be
/// singled out, they are all that the op reads, which tells nothing of the rows.
pub fn columns_behind(op: &Op, axis: Axis, tally: &Tally, min_rows: u32, inputs: &InputColumns) -> ColumnSet {
    let places = match op {
        Op::Filter { .. } => return inputs.of_input(1),
        Op::Reduce(_, Over::All) => None,
        Op::Product | Op::Cross { .. } | Op::Grouped(_) | Op::Reduce(..) | Op::Scan(..) => at_fault(tally, min_rows),
        _ => None,
    };
    let Some([rows, cols]) = places else { return inputs.of_all() };
    let left = inputs.at(0, axis.other(), &rows);
    let named = match op {
        Op::Product | Op::Cross { .. } | Op::Grouped(_) => ColumnSet::union([&left, &inputs.at(1, Axis::Cols, &cols)]),
        _ => left,
    };
    if named.is_empty() { inputs.of_all() } else { named }
}

/// The rows and the columns of a tally that are at fault. None if that cannot be told without telling of single rows.
fn at_fault(tally: &Tally, min_rows: u32) -> Option<[Vec<usize>; 2]> {
    let shape = tally.shape;
    if shape.cells() > MAX_CELLS {
        return None;
    }
    let (mut rows, mut cols) = (vec![Line::default(); shape.rows], vec![Line::default(); shape.cols]);
    let mut first_small = None;
    for cell in 0..shape.cells() {
        let (row, col, count) = (cell / shape.cols, cell % shape.cols, tally.rows_in(cell));
        if count >= min_rows {
            rows[row].enough += 1;
            cols[col].enough += 1;
        } else if count > 0 {
            rows[row].small += 1;
            cols[col].small += 1;
            first_small.get_or_insert((row, col));
        }
    }

    // An input's column that is rare by itself is named without its partners, which would be those that its rows have.
    let rare = [first_rare_line(&rows), first_rare_line(&cols)];
    if rare.iter().any(Option::is_some) {
        return Some(rare.map(Vec::from_iter));
    }
    let (row, col) = first_small?;
    (rows[row].small <= rows[row].enough && cols[col].small <= cols[col].enough).then(|| [vec![row], vec![col]])
}

/// The numbers of cells in one row or column of a tally that have too few rows, and that have enough.
#[derive(Clone, Default)]
struct Line {
    small: usize,
    enough: usize,
}

/// The first in which all cells with any rows are small, unless such lines outnumber those that have a large cell.
fn first_rare_line(lines: &[Line]) -> Option<usize> {
    let rare = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].small > 0 && lines[at].enough == 0));
    let common = lines.iter().filter(|line| line.enough > 0).count();
    rare.first().copied().filter(|_| rare.len() <= common)
}
