//! Reading all the rows of a CSV file.
//!
//! It takes two passes. The first only counts lines, so that the result is allocated once, at its size. In the second,
//! threads take turns to read a block, and each parses its block straight into the result.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rayon::iter::{ParallelBridge, ParallelIterator};

use super::plan::ParsePlan;
use super::rows::{Cells, RowParser};
use super::totals;
use crate::Contents;
use crate::blocks::{Block, split_line, whole_lines};
use crate::settings::DataType;
use crate::typing::no_texts;
use fedra_common::data::frame::{Dictionary, Frame};
use fedra_common::memory::Buffer;
use fedra_common::{Dense, Error, Matrix, Result, Shape};

pub struct Table {
    pub rows: usize,
    pub numbers: Buffer<f64>,
    /// The codes of a frame's texts. Empty if no column keeps its texts.
    pub texts: Buffer<f64>,
    pub dictionary: Dictionary,
}

impl Table {
    /// The matrix or the frame that the plan is for.
    pub fn into_contents(self, plan: &ParsePlan) -> Result<Contents> {
        let shape = Shape::new(self.rows, plan.parser.cols);
        let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
        let numbers = matrix(self.numbers)?;
        let Some(columns) = plan.frame_columns() else {
            return Ok(Contents::Matrix { cells: numbers, names: plan.matrix_names() });
        };
        let texts = if plan.parser.keeps_texts() { matrix(self.texts)? } else { no_texts(shape)? };
        Ok(Contents::Frame(Frame { columns, numbers, texts, dictionary: Arc::new(self.dictionary) }))
    }
}

/// How far the data of a file, or of some of its blocks, reaches.
#[derive(Clone, Copy)]
pub struct Extent {
    /// An upper bound on the number of rows.
    pub max_rows: usize,
    /// The byte at which the data ends. A footer or blank lines may follow.
    pub end: usize,
}

/// The second pass: parses blocks in parallel, each into its own rows of the result.
pub fn parse(
    blocks: impl Iterator<Item = Result<Block>> + Send,
    Extent { max_rows, end }: Extent,
    parser: &RowParser,
) -> Result<Table> {
    let (cols, text_cols) = (parser.cols, if parser.keeps_texts() { parser.cols } else { 0 });
    let mut numbers = Buffer::filled(Shape::new(max_rows, cols).cells(), 0.0)?;
    let mut texts = Buffer::filled(Shape::new(max_rows, text_cols).cells(), 0.0)?;
    let (mut free_numbers, mut free_texts, mut next_row) = (&mut numbers[..], &mut texts[..], 0);
    let assign_rows = |block: Result<Block>| {
        let mut block = block?;
        block.truncate(end.saturating_sub(block.offset));
        let (first_row, room) = (next_row, parser.max_rows(block.lines(), block.bytes()));
        next_row += room;
        match (free_numbers.split_off_mut(..room * cols), free_texts.split_off_mut(..room * text_cols)) {
            (Some(numbers), Some(texts)) => {
                Ok((block, first_row, Cells { numbers, texts, dictionary: Dictionary::default() }))
            }
            _ => Err(Error::invalid("the file changed while it was being read")),
        }
    };

    let dictionary = Mutex::new(Dictionary::default());
    let parse = |(block, first_row, mut cells): (Block, usize, Cells)| {
        let rows = parser.parse(&block, &mut cells)?;
        let mut dictionary = dictionary.lock().expect("no holder panics");
        for (_, text) in cells.dictionary.iter() {
            dictionary.insert(text)?;
        }
        Ok(first_row..first_row + rows)
    };
    let spans = try_map_in_parallel(blocks.map(assign_rows), parse)?;

    // Blank lines and line breaks inside quotes leave gaps.
    let mut rows = 0;
    for span in spans {
        if span.start != rows {
            numbers.copy_within(span.start * cols..span.end * cols, rows * cols);
            texts.copy_within(span.start * text_cols..span.end * text_cols, rows * text_cols);
        }
        rows += span.len();
    }
    numbers.truncate(rows * cols);
    texts.truncate(rows * text_cols);
    Ok(Table { rows, numbers, texts, dictionary: dictionary.into_inner().expect("no holder panics") })
}

/// The first pass: counts the lines, and finds where the data ends.
pub fn measure(plan: &ParsePlan) -> Result<Extent> {
    let parser = &plan.parser;
    let is_content = |byte: &u8| !byte.is_ascii_whitespace() && *byte != parser.separator;
    let (mut lines, mut bytes, mut last_line, mut is_total) = (0, 0, 0..0, false);
    let mut ends_in_empty_row = false;
    for block in plan.line_blocks()? {
        let block = block?;
        let mut below_data = &block.text[..];
        (lines, bytes) = (lines + block.lines(), bytes + block.bytes());
        if let Some(last) = block.text.iter().rposition(is_content) {
            let start = whole_lines(&block.text[..last]).unwrap_or(0);
            last_line = block.offset + start..block.offset + last + 1;
            is_total = totals::is_labelled(&block.text[start..=last], parser.separator);
            (below_data, ends_in_empty_row) = (split_line(&block.text[last..]).1, false);
        }
        ends_in_empty_row |= below_data.contains(&parser.separator);
    }
    let settings = parser.settings;
    let is_stated = settings.rows.is_some() || settings.fill.is_some() || settings.default.is_some();
    if ends_in_empty_row && !is_stated && settings.data_type != Some(DataType::Frame) {
        return Err(Error::invalid("it is unclear whether the bare separators at the end are rows of zeros")
            .with_help("state fill=TRUE to read them so, or delete those lines"));
    }
    let end = match settings.footer {
        Some(true) => last_line.start,
        None if is_total && settings.infers_layout() && parser.targets.len() > 1 => {
            return Err(crate::totals::unclear());
        }
        // In a file of one column a blank line is a missing value, but not at the end unless rows were counted.
        _ if parser.targets.len() == 1 && settings.rows.is_none() => last_line.end,
        _ => usize::MAX,
    };
    Ok(Extent { max_rows: parser.max_rows(lines, bytes), end })
}

/// Applies `work` in parallel, and gives the results in order. After an error it takes no more items, and gives the
/// error of the earliest item, whichever thread was faster.
fn try_map_in_parallel<T: Send, U: Send>(
    items: impl Iterator<Item = Result<T>> + Send,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let failed = AtomicBool::new(false);
    let mut results: Vec<_> = items
        .take_while(|_| !failed.load(Relaxed))
        .enumerate()
        .par_bridge()
        .map(|(index, item)| (index, item.and_then(&work).inspect_err(|_| failed.store(true, Relaxed))))
        .collect();
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
