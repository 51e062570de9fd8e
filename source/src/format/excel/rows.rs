//! Gathers a sheet's cells into rows. A cell that is merged over several rows has its value in each of them.

use std::iter::Peekable;

use calamine::Dimensions;
use fedra_common::Result;

use super::cell::{Cell, Content};
use super::damaged;
use super::workbook::Cells;

/// The size of a sheet in Excel and LibreOffice.
const MAX_ROWS: usize = 1 << 20;
pub const MAX_COLUMNS: usize = 1 << 14;

/// A row that is not blank.
pub struct Row {
    /// Its place in the sheet, counted from 0.
    pub index: usize,
    /// At least one cell, from left to right.
    pub cells: Vec<Cell>,
    /// Whether a cell of it is merged over several columns.
    pub has_wide_cell: bool,
    /// Whether the row above it is blank.
    pub follows_gap: bool,
}

impl Row {
    pub fn get(&self, col: usize) -> Option<&Content> {
        self.position(col).ok().map(|at| &self.cells[at].content)
    }

    fn position(&self, col: usize) -> Result<usize, usize> {
        self.cells.binary_search_by_key(&col, |cell| cell.col)
    }

    /// The text of the first cell. Empty if that holds something else.
    pub fn label(&self) -> &str {
        self.cells[0].content.text().unwrap_or_default()
    }

    /// The row's only cell, if that is a text.
    pub fn lone_text(&self) -> Option<&str> {
        self.cells[0].content.text().filter(|_| self.cells.len() == 1)
    }
}

pub struct Rows<'a> {
    cells: Peekable<Cells<'a>>,
    /// The merged ranges that start in later rows, with the next one last.
    merged: Vec<Dimensions>,
    /// The cells that are merged downwards, each with the last row that it covers.
    tall_cells: Vec<(Cell, usize)>,
    next_index: usize,
}

impl<'a> Rows<'a> {
    pub fn new(cells: Cells<'a>, mut merged: Vec<Dimensions>) -> Self {
        merged.sort_by_key(|range| std::cmp::Reverse(range.start));
        Self { cells: cells.peekable(), merged, tall_cells: Vec::new(), next_index: 0 }
    }

    fn gather(&mut self, first: Cell) -> Result<Row> {
        let (index, mut cells) = (first.row, vec![first]);
        while let Some(cell) = self.cells.next_if(|cell| cell.as_ref().map_or(true, |cell| cell.row == index)) {
            cells.push(cell?);
        }
        cells.sort_by_key(|cell| cell.col);
        if index < self.next_index || !cells.is_sorted_by(|one, next| one.col < next.col) {
            return Err(damaged("its cells are out of order"));
        }
        if index >= MAX_ROWS || cells.iter().any(|cell| cell.col >= MAX_COLUMNS) {
            return Err(damaged("a cell lies outside the sheet"));
        }
        let mut row = Row { index, cells, has_wide_cell: false, follows_gap: index > self.next_index };
        self.next_index = index + 1;
        self.apply_merges(&mut row);
        Ok(row)
    }

    fn apply_merges(&mut self, row: &mut Row) {
        self.tall_cells.retain(|&(_, last_row)| last_row >= row.index);
        for (cell, _) in &self.tall_cells {
            if let Err(at) = row.position(cell.col) {
                row.cells.insert(at, Cell { row: row.index, ..cell.clone() });
            }
        }
        while let Some(Dimensions { start, end }) = self.merged.pop_if(|range| range.start.0 as usize <= row.index) {
            if start.0 as usize == row.index
                && let Ok(at) = row.position(start.1 as usize)
            {
                row.has_wide_cell |= end.1 > start.1;
                self.tall_cells.push((row.cells[at].clone(), end.0 as usize));
            }
        }
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        Some(self.cells.next()?.and_then(|first| self.gather(first)))
    }
}
