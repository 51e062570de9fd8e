//! Withholds the small cells of a table, and enough others that its totals do not give them away.
//!
//! A withheld cell cannot be worked out from the totals of rows and columns if it is a corner of a withheld
//! rectangle, since then any amount can be moved around the four corners with no total changing. In a single row or
//! column, one partner does the same.
//!
//! Among zeros, the place of a withheld cell would tell a row's values, so there the zeros are withheld too.

use std::iter::StepBy;
use std::ops::Range;

use crate::op::{Aggregate, Op, Over};
use crate::{Error, ErrorKind, Result, Shape};

/// The most cells among which some are withheld. Finding the rectangles takes time in the square of this.
const MAX_CELLS: usize = 20_000;

/// Which cells of a result are NaN, in place of a refusal for its small ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Withholding {
    /// The small cells, and the others of their [`pattern`].
    WithPartners,
    /// The small cells alone. Each is a statistic of one column, and leaves as if it had been asked for by itself.
    Alone,
}

impl Withholding {
    /// How the cells of this op are withheld if this way is asked for. With None, a small cell has all of it refused.
    pub fn of(self, op: &Op) -> Option<Self> {
        match op.aggregate()? {
            Aggregate::Reduce(_, Over::Rows) => Some(self),
            Aggregate::Quantiles => {
                matches!(op, Op::QuantileQuery { query, .. } if query.takes_shares()).then_some(Self::Alone)
            }
            Aggregate::Table(_) | Aggregate::Products { .. } | Aggregate::Reduce(..) | Aggregate::Grouped(_) => {
                Some(Self::WithPartners)
            }
            Aggregate::Running(_) | Aggregate::Multilinear | Aggregate::Count | Aggregate::Distinct => None,
            Aggregate::PartialLikelihood | Aggregate::Model(_) | Aggregate::Histogram => None,
        }
    }

    /// Whether a result of this shape is small enough to withhold cells of.
    pub fn fits(self, shape: Shape) -> bool {
        self == Self::Alone || shape.cells() <= MAX_CELLS
    }
}

/// Fails unless a result with small cells [fits](Withholding::fits).
pub fn check_size(way: Withholding, shape: Shape, min_rows: u32) -> Result<()> {
    if way.fits(shape) {
        return Ok(());
    }
    let message = format!(
        "some cells have fewer than {min_rows} rows (`min_rows`), and it withholds only in results of up to {MAX_CELLS} cells"
    );
    Err(Error::new(ErrorKind::Refused, message).with_help("merge rare categories"))
}

/// The positions of the cells in each row, and then in each column.
pub fn lines(shape: Shape) -> impl Iterator<Item = StepBy<Range<usize>>> {
    let rows = (0..shape.rows).map(move |row| (row * shape.cols..(row + 1) * shape.cols).step_by(1));
    rows.chain((0..shape.cols).map(move |col| (col..shape.cells()).step_by(shape.cols)))
}

/// The small cells, and the empty ones of a row, column or table in which small cells outnumber those with enough.
fn primary_cells(counts: &[u32], shape: Shape, min_rows: u32) -> Vec<bool> {
    let mut hidden: Vec<bool> = counts.iter().map(|count| (1..min_rows).contains(count)).collect();
    for cells in lines(shape).chain([(0..counts.len()).step_by(1)]) {
        let filled = cells.clone().filter(|&cell| counts[cell] > 0);
        if 2 * filled.clone().filter(|&cell| counts[cell] < min_rows).count() > filled.count() {
            for cell in cells {
                hidden[cell] |= counts[cell] == 0;
            }
        }
    }
    hidden
}

/// Which cells to withhold: those of [`primary_cells`], and for each small cell the other corners of a rectangle.
pub fn pattern(counts: &[u32], shape: Shape, min_rows: u32) -> Vec<bool> {
    let is_small = |cell: usize| (1..min_rows).contains(&counts[cell]);
    let mut hidden = primary_cells(counts, shape, min_rows);
    for small in (0..counts.len()).filter(|&cell| is_small(cell)) {
        let (row, col) = (small / shape.cols, small % shape.cols);
        let corners =
            |other: usize| [other, row * shape.cols + other % shape.cols, other / shape.cols * shape.cols + col];
        // A count near zero leaves little room to move an amount, so large partners come first. Among those, the
        // ones that lose the least, and then the nearest.
        let cost = |other: &usize| {
            let partners = corners(*other).into_iter().filter(|&cell| cell != small);
            let losses = partners.fold((0, 0, 0), |(empty, small_partners, lost), cell| {
                let newly_lost = if hidden[cell] { 0 } else { u64::from(counts[cell]) };
                (empty + u32::from(counts[cell] == 0), small_partners + u32::from(is_small(cell)), lost + newly_lost)
            });
            (losses, row.abs_diff(other / shape.cols) + col.abs_diff(other % shape.cols))
        };
        let is_opposite = |&other: &usize| {
            other != small
                && (shape.rows == 1 || other / shape.cols != row)
                && (shape.cols == 1 || other % shape.cols != col)
        };
        if let Some(opposite) = (0..counts.len()).filter(is_opposite).min_by_key(cost) {
            for cell in corners(opposite) {
                hidden[cell] = true;
            }
        }
    }
    hidden
}

/// As [`pattern`], where it is only known which cells are empty and which small. A small count may be 1, so the blanks of
/// a row or column that has one must include a large cell, or else be all its cells.
pub fn pattern_unseen(counts: &[u32], shape: Shape, min_rows: u32) -> Vec<bool> {
    let (mut hidden, mut is_settled) = (pattern(counts, shape, min_rows), false);
    while !std::mem::replace(&mut is_settled, true) {
        for line in lines(shape) {
            let most = line.clone().filter(|&cell| hidden[cell]).map(|cell| counts[cell]).max().unwrap_or(0);
            if (1..min_rows).contains(&most) && line.clone().any(|cell| !hidden[cell]) {
                let small = line.clone().find(|&cell| hidden[cell] && counts[cell] > 0).expect("it has one");
                let large = line.clone().filter(|&cell| counts[cell] >= min_rows).min_by_key(|it| it.abs_diff(small));
                line.filter(|&cell| large.is_none_or(|large| cell == large)).for_each(|cell| hidden[cell] = true);
                is_settled = false;
            }
        }
    }
    hidden
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn shown(counts: &[u32], shape: Shape) -> String {
        let cells = counts
            .iter()
            .zip(pattern(counts, shape, 5))
            .map(|(count, hidden)| if hidden { "*".into() } else { count.to_string() });
        cells.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_partners_are_the_smallest_cells_that_are_large_enough() {
        assert_eq!(shown(&[40, 1, 0, 9, 1, 30], Shape::new(6, 1)), "40 * 0 * * 30");
        assert_eq!(shown(&[2, 50, 8, 7, 60, 9, 70, 80, 90], Shape::new(3, 3)), "* 50 * * 60 * 70 80 90");
        assert_eq!(shown(&[5, 0, 9], Shape::new(1, 3)), "5 0 9");
    }

    #[test]
    fn the_place_of_a_withheld_cell_tells_no_value() {
        assert_eq!(shown(&[0, 1, 0, 0, 1, 0], Shape::new(6, 1)), "* * * * * *");
        assert_eq!(shown(&[0, 1, 0, 1, 0, 0, 0, 0, 0], Shape::new(3, 3)), "* * * * * * * * *");
        assert_eq!(shown(&[0, 1, 0, 7, 8, 9, 0, 9, 9], Shape::new(3, 3)).split_at(5).0, "* * *");
    }

    #[test]
    fn every_small_cell_is_a_corner_of_a_withheld_rectangle() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(5);
        for _ in 0..300 {
            let (rows, cols) = (random.random_range(2..7), random.random_range(2..7));
            let counts: Vec<u32> = (0..rows * cols).map(|_| random.random_range(0..25)).collect();
            let hidden = pattern(&counts, Shape::new(rows, cols), 5);
            let at = |row: usize, col: usize| hidden[row * cols + col];
            for (row, col) in
                (0..counts.len()).filter(|&cell| (1..5).contains(&counts[cell])).map(|cell| (cell / cols, cell % cols))
            {
                let closes = |(i, j): (usize, usize)| {
                    i != row && j != col && at(row, col) && at(i, j) && at(row, j) && at(i, col)
                };
                assert!((0..counts.len()).map(|cell| (cell / cols, cell % cols)).any(closes), "{counts:?}");
            }
        }
    }
}
