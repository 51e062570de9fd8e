//! Counts the rows that contribute to each cell of `t(L) %*% R`, which every reduction over rows can be put as.
//!
//! A cell is left alone once it has enough, so on dense data the counting ends within the first block.

use fedra_common::data::matrix::SparseBuilder;
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Dense, Matrix, Result, Shape, ensure};
use fedra_masking::Tally;
use foldhash::{HashMap, HashMapExt};

use super::row_provenance::RowProvenance;
use super::rows::{Listing, SeenRows};

/// Up to this many cells the counts are an array. A larger result is sparse, or else would not fit.
const ARRAY_CELLS: usize = 1 << 26;

/// Dense blocks are read as one bit for each row, a word at a time.
const WORD_ROWS: usize = 64;

/// For each cell of a result, how many different rows contribute to it.
pub struct ContributorCounts {
    pub shape: Shape,
    provenance: RowProvenance,
    /// If positions are counted in place of rows, how many of them guarantee one row. None if the rows themselves are
    /// counted.
    positions_per_counted_row: Option<u32>,
    /// The count at which a cell has enough rows, and is no longer counted.
    enough: u32,
    counts: Counts,
    /// The number of cells that do not have enough yet.
    unfilled: usize,
    /// For dense blocks: the cells that may still be short, and the columns of `R` that were ever not zero.
    open: Option<(Buffer<usize>, Buffer<bool>)>,
    /// If rows are counted, the rows that each unfilled cell has had so far. The list is empty for a cell that has only
    /// had padding.
    seen: HashMap<usize, (SeenRows, Reservation)>,
    listing: Listing,
}

enum Counts {
    Array(Buffer<u32>),
    Map(HashMap<usize, u32>),
}

impl Counts {
    fn at(&mut self, cell: usize) -> &mut u32 {
        match self {
            Self::Array(counts) => &mut counts[cell],
            Self::Map(counts) => counts.entry(cell).or_default(),
        }
    }
}

impl ContributorCounts {
    pub fn new(shape: Shape, provenance: RowProvenance, enough: u32) -> Result<Self> {
        let positions_per_counted_row = provenance.positions_per_counted_row();
        let enough = enough.saturating_mul(positions_per_counted_row.unwrap_or(1));
        let counts = if shape.cells() <= ARRAY_CELLS {
            Counts::Array(Buffer::filled(shape.cells(), 0)?)
        } else {
            Counts::Map(HashMap::new())
        };
        Ok(Self {
            shape,
            provenance,
            positions_per_counted_row,
            enough,
            counts,
            unfilled: shape.cells(),
            open: None,
            seen: HashMap::new(),
            listing: Listing::default(),
        })
    }

    /// Counts with a cell for each different value, whose number is the value's bits.
    pub fn by_value(provenance: RowProvenance, enough: u32) -> Result<Self> {
        Self::new(Shape::new(usize::MAX, 1), provenance, enough)
    }

    /// The tally of the first positions together, up to `enough` people.
    pub fn people_in(provenance: RowProvenance, positions: usize, enough: u32) -> Result<Tally> {
        let mut counter = Self::new(Shape::SCALAR, provenance, enough)?;
        counter.add_rows(0, positions, |_| Some(0))?;
        Ok(counter.tally(0))
    }

    /// The counts from a table that has counted the positions itself.
    pub fn of_counts(table: &Matrix, provenance: RowProvenance) -> Result<Self> {
        let shape = table.shape();
        let mut counter = Self::new(shape, provenance, u32::MAX)?;
        for row in 0..shape.rows {
            table.for_non_zeros(row, |col, count| *counter.counts.at(row * shape.cols + col) = count as u32);
        }
        Ok(counter)
    }

    /// The counts of positions so far, for [`Self::add_counts`] in another process.
    pub fn to_matrix(&self) -> Result<Matrix> {
        let mut cells = match &self.counts {
            Counts::Array(counts) => Buffer::collect_all(counts.iter().copied().enumerate().filter(|(_, n)| *n > 0))?,
            Counts::Map(counts) => Buffer::collect(counts.iter().map(|(&cell, &count)| (cell, count)))?,
        };
        cells.sort_unstable();
        let mut out = SparseBuilder::new(self.shape, cells.len())?;
        for &(cell, count) in cells.iter() {
            out.skip_to(cell / self.shape.cols)?;
            out.push(cell % self.shape.cols, count.into())?;
        }
        Ok(out.finish()?.into())
    }

    /// Adds the counts of other positions. That is right only where positions are counted in place of rows.
    pub fn add_counts(&mut self, counts: &Matrix) -> Result<()> {
        ensure!(counts.shape() == self.shape && self.positions_per_counted_row.is_some(), "these counts do not add");
        for row in 0..self.shape.rows {
            counts.for_non_zeros(row, |col, more| {
                let count = self.counts.at(row * self.shape.cols + col);
                let was_short = *count < self.enough;
                *count = count.saturating_add(more as u32).min(self.enough);
                self.unfilled -= usize::from(was_short && *count == self.enough);
            });
        }
        Ok(())
    }

    /// Takes a cell to have enough rows, since nothing of it will leave.
    pub fn exempt(&mut self, cell: usize) {
        let count = self.counts.at(cell);
        self.unfilled -= usize::from(*count < self.enough);
        *count = self.enough;
    }

    /// Whether every cell has enough rows.
    pub fn is_full(&self) -> bool {
        self.unfilled == 0
    }

    /// How many rows are sure to contribute to a cell, but at least one if any does.
    pub fn rows_in(&self, cell: usize) -> u32 {
        let Tally { people, has_terms } = self.tally(cell);
        people.max(has_terms.into())
    }

    pub fn tally(&self, cell: usize) -> Tally {
        let count = self.count(cell);
        let people = (count / self.positions_per_counted_row.unwrap_or(1)).max(count.min(1));
        Tally { people, has_terms: count > 0 || self.seen.contains_key(&cell) }
    }

    fn count(&self, cell: usize) -> u32 {
        match &self.counts {
            Counts::Array(counts) => counts[cell],
            Counts::Map(counts) => counts.get(&cell).copied().unwrap_or(0),
        }
    }

    /// Whether some cell has terms, but from fewer than `least` rows. Padding, a position with no protected row behind
    /// it, counts as a term but not as a row, since it may hold a row's value after a running sum.
    pub fn has_small_cell(&self, least: u32) -> bool {
        let is_small =
            |count: &u32| (1..least.saturating_mul(self.positions_per_counted_row.unwrap_or(1))).contains(count);
        match &self.counts {
            _ if self.is_full() => false,
            _ if self.positions_per_counted_row.is_none() => least > 1 && !self.seen.is_empty(),
            Counts::Array(counts) => counts.iter().any(is_small),
            Counts::Map(counts) => counts.values().any(is_small),
        }
    }

    /// Counts a position towards a cell, and returns whether the cell has enough. A position counts only if none of
    /// its rows has contributed before, so a row that is stacked, split or spread over others is still one row.
    pub fn credit(&mut self, cell: usize, position: usize) -> Result<bool> {
        if self.count(cell) >= self.enough {
            return Ok(true);
        }
        if self.positions_per_counted_row.is_none() {
            let (seen, reservation) = self.seen.entry(cell).or_default();
            if !self.listing.credit(&self.provenance, position, seen)? {
                return Ok(false);
            }
            // The entry's own slot, in a table that may be half empty.
            *reservation = Reservation::of::<(usize, SeenRows, Reservation)>(2)?;
        }
        let count = self.counts.at(cell);
        *count += 1;
        let is_filled = *count == self.enough;
        if is_filled {
            self.unfilled -= 1;
            self.seen.remove(&cell);
        }
        Ok(is_filled)
    }

    /// Counts `rows` positions from `first` on, each towards the cell that `cell_of` gives it, if any.
    pub fn add_rows(&mut self, first: usize, rows: usize, cell_of: impl Fn(usize) -> Option<usize>) -> Result<()> {
        for (row, cell) in (0..rows).filter_map(|row| Some((row, cell_of(row)?))) {
            if self.credit(cell, first + row)? && self.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// Counts a block for a result with one cell for each column. A row contributes where `counts` holds for its value.
    pub fn add_columns(&mut self, first: usize, block: &Matrix, counts: impl Fn(f64) -> bool) -> Result<()> {
        let Shape { rows, cols } = block.shape();
        if block.is_sparse() && !counts(0.0) {
            return (0..rows).try_for_each(|row| {
                block.try_for_non_zeros(row, |col, value| {
                    if counts(value) { self.credit(col, first + row).map(drop) } else { Ok(()) }
                })
            });
        }
        // A column in which nothing counts never fills, and often all are such, as the missing values of complete data are.
        if !block.is_sparse() && !block.stored().iter().fold(false, |any, &value| any | counts(value)) {
            return Ok(());
        }
        for col in 0..cols {
            let mut row = 0;
            while self.count(col) < self.enough
                && let Some(skipped) = rows_before(block, row, col, &counts)
            {
                self.credit(col, first + row + skipped)?;
                row += skipped + 1;
            }
        }
        Ok(())
    }

    /// Counts a block [by value](Self::by_value). A row counts once for each value that it holds, but for NaN.
    pub fn add_values(&mut self, first: usize, block: &Matrix) -> Result<()> {
        let mut held = Buffer::new();
        for row in 0..block.shape().rows {
            let cells = block.stored_in_row(row);
            let unstored = (cells.len() < block.shape().cols).then_some(&0.0);
            held.truncate(0);
            for cell in cells.iter().chain(unstored).filter(|cell| !cell.is_nan()) {
                held.push((cell + 0.0).to_bits() as usize)?;
            }
            held.sort_unstable();
            held.chunk_by(|a, b| a == b).try_for_each(|same| self.credit(same[0], first + row).map(drop))?;
        }
        Ok(())
    }

    /// Counts a block for a result with a row of cells for each column of `members`. A row contributes to all cells of
    /// each group in whose column it is not zero.
    pub fn add_members(&mut self, first: usize, members: &Matrix) -> Result<()> {
        let cols = self.shape.cols;
        for row in 0..members.shape().rows {
            if self.is_full() {
                break;
            }
            members.try_for_non_zeros(row, |group, _| match self.count(group * cols) >= self.enough {
                true => Ok(()),
                false => (0..cols).try_for_each(|col| self.credit(group * cols + col, first + row).map(drop)),
            })?;
        }
        Ok(())
    }

    /// Counts a block of rows of `L` and `R`, the first of which is at position `first`.
    pub fn add_pairs(&mut self, first: usize, left: &Matrix, right: &Matrix) -> Result<()> {
        let rows = left.shape().rows;
        match (left, right) {
            (Matrix::Dense(left), Matrix::Dense(right)) => {
                for start in (0..rows).step_by(WORD_ROWS) {
                    if self.is_full() {
                        break;
                    }
                    let word = start..rows.min(start + WORD_ROWS);
                    self.add_word(first + start, &left.slice_rows(word.clone()), &right.slice_rows(word))?;
                }
                Ok(())
            }
            // The sparse kernel visits these same terms.
            (left, right) => (0..rows).try_for_each(|row| {
                if self.is_full() {
                    return Ok(());
                }
                left.try_for_non_zeros(row, |i, _| {
                    right.try_for_non_zeros(row, |j, _| self.credit(i * self.shape.cols + j, first + row).map(drop))
                })
            }),
        }
    }

    /// Counts up to [`WORD_ROWS`] dense rows, with a bit mask for each column. Only the columns of unfilled cells are
    /// read. A column of zeros leaves its cells unfilled to the end, so it is tested first, which saves reading the
    /// columns that it is paired with.
    fn add_word(&mut self, first: usize, left: &Dense, right: &Dense) -> Result<()> {
        let Shape { rows, cols } = self.shape;
        let (mut open, mut is_used) = match self.open.take() {
            Some(open) => open,
            None => (Buffer::collect(0..self.shape.cells())?, Buffer::filled(cols, false)?),
        };
        let (mut left_bits, mut right_bits) = (Buffer::filled(rows, None)?, Buffer::filled(cols, None)?);
        let mut still_open = 0;
        for at in 0..open.len() {
            let (cell, i, j) = (open[at], open[at] / cols, open[at] % cols);
            let mut of_left = || *left_bits[i].get_or_insert_with(|| non_zero_bits(left, i));
            let mut of_right = || *right_bits[j].get_or_insert_with(|| non_zero_bits(right, j));
            let is_empty = if is_used[j] { of_left() == 0 } else { of_right() == 0 };
            is_used[j] |= !is_empty;
            let (mut terms, mut is_filled) = (if is_empty { 0 } else { of_left() & of_right() }, false);
            while terms != 0 && !is_filled {
                is_filled = self.credit(cell, first + terms.trailing_zeros() as usize)?;
                terms &= terms - 1;
            }
            open[still_open] = cell;
            still_open += usize::from(!is_filled);
        }
        open.truncate(still_open);
        self.open = Some((open, is_used));
        Ok(())
    }
}

/// How many rows, from `row` on, come before the next whose value in this column `counts`.
fn rows_before(block: &Matrix, row: usize, col: usize, counts: impl Fn(f64) -> bool) -> Option<usize> {
    let Shape { rows, cols } = block.shape();
    match block {
        Matrix::Dense(dense) => {
            dense.cells().iter().skip(row * cols + col).step_by(cols).position(|&cell| counts(cell))
        }
        Matrix::Sparse(_) => (row..rows).position(|row| counts(block.get(row, col))),
    }
}

fn non_zero_bits(block: &Dense, col: usize) -> u64 {
    let column = block.cells()[col..].iter().step_by(block.shape().cols);
    column.enumerate().fold(0, |bits, (row, &cell)| bits | u64::from(cell != 0.0) << row)
}
