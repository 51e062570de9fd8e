//! Reading a CSV file in batches of rows, a few blocks at a time.

use fedra_common::{Dense, Matrix, Result, Shape};
use fedra_disk::unreadable;

use super::plan::ParsePlan;
use super::table::{self, Extent};
use super::totals;
use crate::blocks::{Block, Blocks};
use crate::source::{Batches, Sample, Scan};
use crate::typing::matrix::needs_whole_read;

/// The least number of blocks in a batch. They are parsed in parallel.
const BATCH_BLOCKS: usize = 8;

pub struct CsvScan<'a>(pub ParsePlan<'a>);

impl Scan for CsvScan<'_> {
    fn width(&self) -> usize {
        self.0.parser.cols
    }

    fn names(&self) -> Option<Vec<String>> {
        self.0.matrix_names()
    }

    fn sample(&self, min_rows: usize) -> Result<Option<Sample>> {
        let plan = &self.0;
        let top = take_blocks(&mut plan.record_blocks()?, 1, min_rows)?;
        let file_bytes = plan.file.handle.metadata().map_err(unreadable)?.len();
        let share = top.iter().map(Block::bytes).sum::<usize>() as f64 / file_bytes as f64;
        let Ok(rows) = parse(plan, top, usize::MAX) else { return Ok(None) };
        Ok(Some(Sample { total_rows: (rows.shape().rows as f64 / share) as usize, rows }))
    }

    fn batches(&self, min_rows: usize) -> Result<Batches<'_>> {
        let plan = &self.0;
        let Extent { max_rows, end } = table::measure(plan)?;
        let mut cursor = Cursor { plan, blocks: plan.record_blocks()?, end, min_rows, rows: 0, last_row: None };
        Ok(Batches { max_rows, iter: Box::new(std::iter::from_fn(move || cursor.next_batch().transpose())) })
    }
}

/// The state of one pass over the file.
struct Cursor<'a> {
    plan: &'a ParsePlan<'a>,
    blocks: Blocks<'a>,
    /// The byte at which the data ends.
    end: usize,
    /// The least number of lines in the next batch.
    min_rows: usize,
    /// The number of rows so far.
    rows: usize,
    /// A copy of the latest row, for the check against a row of totals.
    last_row: Option<Matrix>,
}

impl Cursor<'_> {
    fn next_batch(&mut self) -> Result<Option<Dense>> {
        let blocks = take_blocks(&mut self.blocks, BATCH_BLOCKS, std::mem::take(&mut self.min_rows))?;
        if blocks.is_empty() {
            self.check_table()?;
            return Ok(None);
        }
        let batch = parse(self.plan, blocks, self.end)?;
        self.rows += batch.shape().rows;
        if let Some(last) = batch.shape().rows.checked_sub(1) {
            self.last_row = Some(Matrix::from_cells(batch.shape().with_rows(1), batch.row(last))?);
        }
        Ok(Some(batch))
    }

    /// Runs the checks that need every row. The check for totals parses the file again, until it can rule them out.
    fn check_table(&mut self) -> Result<()> {
        self.plan.confirm_shape(self.rows)?;
        let Some(last_row) = self.last_row.take() else { return Ok(()) };
        let mut rows_left = self.rows - 1;
        let above = self.plan.record_blocks()?.map(|block| {
            let rows = parse(self.plan, vec![block?], self.end)?;
            let count = rows.shape().rows.min(rows_left);
            rows_left -= count;
            Ok(rows.slice_rows(0..count).into())
        });
        totals::require_none(self.plan, &last_row, above)
    }
}

/// Parses blocks as far as the byte `end`.
fn parse(plan: &ParsePlan, blocks: Vec<Block>, end: usize) -> Result<Dense> {
    let parser = &plan.parser;
    let max_rows = blocks.iter().map(|block| parser.max_rows(block.lines(), block.bytes())).sum();
    let table = table::parse(blocks.into_iter().map(Ok), Extent { max_rows, end }, parser)?;
    if parser.has_misfits() {
        return Err(needs_whole_read());
    }
    Ok(Dense::new(Shape::new(table.rows, parser.cols), table.numbers))
}

/// Takes at least `min_blocks` blocks and `min_lines` lines, or all that are left.
fn take_blocks(blocks: &mut Blocks, min_blocks: usize, min_lines: usize) -> Result<Vec<Block>> {
    let (mut taken, mut lines) = (Vec::new(), 0);
    while taken.len() < min_blocks || lines < min_lines {
        let Some(block) = blocks.next().transpose()? else { break };
        lines += block.lines();
        taken.push(block);
    }
    Ok(taken)
}
