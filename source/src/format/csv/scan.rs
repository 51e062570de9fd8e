//! Reading a CSV file in batches of rows, a few blocks at a time.

use fedra_common::{Dense, Matrix, Result, Shape, ensure};
use fedra_disk::unreadable;

use super::plan::ParsePlan;
use super::table::{self, Extent, Table};
use super::totals;
use crate::blocks::{BLOCK_BYTES, Block, Blocks};
use crate::source::{BatchSink, Batches, Sample, Scan, batch_cells};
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
        let Ok(rows) = parse(plan, top, usize::MAX).and_then(|table| numbers(plan, table)) else { return Ok(None) };
        Ok(Some(Sample { total_rows: (rows.shape().rows as f64 / share) as usize, rows }))
    }

    fn batches(&self, min_rows: usize) -> Result<Batches<'_>> {
        let plan = &self.0;
        let Extent { max_rows, end } = table::measure(plan)?;
        let mut cursor = Cursor::new(plan, end, min_rows)?;
        let mut next = move || cursor.next_batch(BATCH_BLOCKS)?.map(|table| numbers(plan, table)).transpose();
        Ok(Batches { max_rows, iter: Box::new(std::iter::from_fn(move || next().transpose())) })
    }
}

/// Hands over the rows of the plan's file in batches.
pub fn stream(mut plan: ParsePlan, sink: &mut BatchSink) -> Result<()> {
    let (end, blocks) = (table::measure(&plan)?.end, (4 * batch_cells() / BLOCK_BYTES).max(1));
    // Only a look at all rows shows which columns of a data set need their texts.
    if plan.parser.settings.is_data_set {
        let mut unread = plan.record_blocks()?;
        while parse_next(&plan, &mut unread, blocks, 0, end)?.is_some() {}
        drop(unread);
        plan.parser.keep_texts_of_misfits();
    }
    let mut cursor = Cursor::new(&plan, end, 0)?;
    while let Some(table) = cursor.next_batch(blocks)? {
        ensure!(!plan.parser.has_misfits(), "the file changed while it was being read");
        sink(table.into_contents(&plan)?)?;
    }
    Ok(())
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

impl<'a> Cursor<'a> {
    fn new(plan: &'a ParsePlan<'a>, end: usize, min_rows: usize) -> Result<Self> {
        Ok(Self { plan, blocks: plan.record_blocks()?, end, min_rows, rows: 0, last_row: None })
    }

    fn next_batch(&mut self, blocks: usize) -> Result<Option<Table>> {
        let min_rows = std::mem::take(&mut self.min_rows);
        let Some(batch) = parse_next(self.plan, &mut self.blocks, blocks, min_rows, self.end)? else {
            return self.check_table().map(|()| None);
        };
        self.rows += batch.rows;
        if let Some(last) = batch.rows.checked_sub(1) {
            let cols = self.plan.parser.cols;
            self.last_row = Some(Matrix::from_cells(Shape::new(1, cols), &batch.numbers[last * cols..])?);
        }
        Ok(Some(batch))
    }

    /// Runs the checks that need every row. The check for totals parses the file again, until it can rule them out.
    fn check_table(&mut self) -> Result<()> {
        self.plan.confirm_shape(self.rows)?;
        let Some(last_row) = self.last_row.take() else { return Ok(()) };
        let mut rows_left = self.rows - 1;
        let above = self.plan.record_blocks()?.map(|block| {
            let rows = numbers(self.plan, parse(self.plan, vec![block?], self.end)?)?;
            let count = rows.shape().rows.min(rows_left);
            rows_left -= count;
            Ok(rows.slice_rows(0..count).into())
        });
        totals::require_none(self.plan, &last_row, above)
    }
}

/// Parses the next blocks, as [`take_blocks`] gives them, if there are any.
fn parse_next(plan: &ParsePlan, blocks: &mut Blocks, count: usize, lines: usize, end: usize) -> Result<Option<Table>> {
    let taken = take_blocks(blocks, count, lines)?;
    (!taken.is_empty()).then(|| parse(plan, taken, end)).transpose()
}

/// Parses blocks as far as the byte `end`.
fn parse(plan: &ParsePlan, blocks: Vec<Block>, end: usize) -> Result<Table> {
    let parser = &plan.parser;
    let max_rows = blocks.iter().map(|block| parser.max_rows(block.lines(), block.bytes())).sum();
    table::parse(blocks.into_iter().map(Ok), Extent { max_rows, end }, parser)
}

/// The numbers of some rows, unless a cell so far was more than its number.
fn numbers(plan: &ParsePlan, table: Table) -> Result<Dense> {
    if plan.parser.has_misfits() {
        return Err(needs_whole_read());
    }
    Ok(Dense::new(Shape::new(table.rows, plan.parser.cols), table.numbers))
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
