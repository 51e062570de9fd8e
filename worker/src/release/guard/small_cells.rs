//! Finds which columns of an op's inputs make its cells small, so that a refusal can name them.
//!
//! If most cells are empty, the positions of the small ones would reveal a row's values. So only the first small cell
//! is named, and only if its row and column have at least as many large cells as small ones.

use fedra_common::op::{Aggregate, Axis, Over};

use super::contributors::ContributorCounts;
use crate::release::provenance::{ColumnSet, InputColumns};

/// The most cells that are searched for the columns at fault.
const MAX_CELLS: usize = 1 << 22;

/// The columns of the data to name for an op that collapses `axis`, and whose counts have a small cell. Where none can
/// be singled out, they are all that the op reads, which tells nothing of the rows.
pub fn columns_behind(
    aggregate: Aggregate,
    axis: Axis,
    counter: &ContributorCounts,
    min_rows: u32,
    inputs: &InputColumns,
) -> ColumnSet {
    // Each row of the counts stands for a column of the first input. Their columns may stand for the second's.
    let pairs_columns = match aggregate {
        Aggregate::Products { .. } | Aggregate::Grouped(_) => true,
        Aggregate::Reduce(_, Over::Rows | Over::Cols) | Aggregate::Running(_) => false,
        Aggregate::Count => return inputs.of_input(1),
        Aggregate::Reduce(_, Over::All)
        | Aggregate::Multilinear
        | Aggregate::Table(_)
        | Aggregate::Distinct
        | Aggregate::Quantiles
        | Aggregate::PartialLikelihood
        | Aggregate::Histogram
        | Aggregate::Model(_) => return inputs.of_all(),
    };
    let Some([rows, cols]) = at_fault(counter, min_rows) else { return inputs.of_all() };
    let left = inputs.at(0, axis.other(), &rows);
    let named = if pairs_columns { ColumnSet::union([&left, &inputs.at(1, Axis::Cols, &cols)]) } else { left };
    if named.is_empty() { inputs.of_all() } else { named }
}

/// The rows and the columns of the counts that are at fault. None if that cannot be told without telling of single
/// rows.
fn at_fault(counter: &ContributorCounts, min_rows: u32) -> Option<[Vec<usize>; 2]> {
    let shape = counter.shape;
    if shape.cells() > MAX_CELLS {
        return None;
    }
    let (mut rows, mut cols) = (vec![Line::default(); shape.rows], vec![Line::default(); shape.cols]);
    let mut first_small = None;
    for cell in 0..shape.cells() {
        let (row, col, count) = (cell / shape.cols, cell % shape.cols, counter.rows_in(cell));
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

/// The numbers of cells in one row or column of the counts that have too few rows, and that have enough.
#[derive(Clone, Default)]
struct Line {
    small: usize,
    enough: usize,
}

/// The first line in which all cells with any rows are small, unless such lines outnumber those that have a large cell.
fn first_rare_line(lines: &[Line]) -> Option<usize> {
    let rare = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].small > 0 && lines[at].enough == 0));
    let common = lines.iter().filter(|line| line.enough > 0).count();
    rare.first().copied().filter(|_| rare.len() <= common)
}
