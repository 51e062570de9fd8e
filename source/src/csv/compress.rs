//! Reading a CSV file straight into the compressed form, a few blocks at a time.

use std::fs::File;

use super::Outline;
use super::fields::whole_records;
use super::table::{parse, survey};
use super::totals;
use crate::Compressed;
use crate::input::{Block, Blocks, unreadable, whole_lines};
use crate::settings::Settings;
use fedra_common::data::compressed::{CompressionMode, Encoder, sample_rows};
use fedra_common::{Dense, Result, Shape};

/// The least number of blocks that are parsed together, by as many threads.
const BATCH_BLOCKS: usize = 8;

/// The matrix and its column names. `None` if the wish is better met by a plain matrix, which takes only a look at
/// the top of the file.
pub fn compress(
    file: &File,
    name: &str,
    settings: &Settings,
    wanted: Option<&[String]>,
    mode: CompressionMode,
) -> Result<Option<Compressed>> {
    let outline = Outline::find(file, name, settings, wanted)?;
    let (parser, (offset, line)) = (&outline.parser, outline.start);
    let blocks = || Blocks::new(file, |text| whole_records(text, parser.separator))?.starting_at(offset, line);
    let parse = |batch: Vec<Block>, end| {
        let most_rows = batch.iter().map(|block| parser.most_rows(block.lines(), block.bytes())).sum();
        let table = parse(batch.into_iter().map(Ok), (most_rows, end), parser, false)?;
        Ok::<_, fedra_common::Error>(Dense::new(Shape::new(table.rows, parser.cols), table.numbers))
    };
    let sample_lines = sample_rows(parser.cols);

    if mode == CompressionMode::IfWorthwhile {
        let top = next_batch(&mut blocks()?, 1, sample_lines)?;
        let share =
            top.iter().map(Block::bytes).sum::<usize>() as f64 / file.metadata().map_err(unreadable)?.len() as f64;
        // What is wrong with the file is for the plain reader to say.
        let Ok(sample) = parse(top, usize::MAX) else { return Ok(None) };
        if !mode.should_compress(&sample, (sample.shape().rows as f64 / share) as usize) {
            return Ok(None);
        }
    }
    let (most_rows, end) = survey(Blocks::new(file, whole_lines)?.starting_at(offset, line)?, parser)?;
    let mut blocks = blocks()?;
    let mut rows = parse(next_batch(&mut blocks, BATCH_BLOCKS, sample_lines)?, end)?;
    if !CompressionMode::Compressed.should_compress(&rows, rows.shape().rows) {
        return Ok(None);
    }
    let mut encoder = Encoder::new(&rows, most_rows)?;
    loop {
        encoder.push(&rows)?;
        drop(rows);
        let batch = next_batch(&mut blocks, BATCH_BLOCKS, 0)?;
        if batch.is_empty() {
            break;
        }
        rows = parse(batch, end)?;
    }
    let cells = encoder.finish()?;
    totals::require_none(file, name, settings, wanted.is_some(), outline.shape(cells.shape().rows)?, |rows| {
        cells.rows(rows)
    })?;
    Ok(Some((cells, outline.matrix_names())))
}

/// At least so many blocks and lines, or all that are left.
fn next_batch(
    blocks: &mut impl Iterator<Item = Result<Block>>,
    least: usize,
    least_lines: usize,
) -> Result<Vec<Block>> {
    let (mut batch, mut lines) = (Vec::new(), 0);
    while batch.len() < least || lines < least_lines {
        let Some(block) = blocks.next().transpose()? else { break };
        lines += block.lines();
        batch.push(block);
    }
    Ok(batch)
}
