//! CSV and TSV files.
//!
//! A read takes two passes. The first only counts lines, so that the result is allocated once, at its size. In the
//! second, threads take turns to read a block, and each parses its block straight into the result.

mod fields;
mod layout;
mod number;
mod rows;
#[cfg(test)]
mod tests;
mod write;

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use layout::Layout;
use rayon::iter::{ParallelBridge, ParallelIterator};
use rows::{Cells, RowParser, Target};
pub use write::{write_frame, write_matrix};

use super::input::{Block, Blocks, utf8, whole_lines};
use super::settings::{DataType, Settings};
use super::{Contents, columns, confirm_size};
use crate::frame::{Column, ColumnType, Dictionary, Frame};
use crate::memory::Buffer;
use crate::{Dense, Error, Matrix, Result, Shape, bail, ensure};

pub fn read(file: &File, name: &str, settings: &Settings, wanted: Option<&[String]>) -> Result<Contents> {
    let head = Blocks::new(file, whole_lines)?.next().expect("even an empty file has a block")?;
    let layout = Layout::find(&head.text, name, settings, wanted)?;
    // An empty file has the stated columns, so that it can be stacked on others.
    let width = match layout.width {
        0 => wanted.map(<[_]>::len).or(settings.cols).or(settings.schema.as_ref().map(Vec::len)).unwrap_or(0),
        width => width,
    };
    columns::check_width(width)?;
    let is_margin = |col| settings.cols != Some(width) && layout.is_margin(col);
    let (picks, names) = pick_columns(&layout, width, wanted, is_margin)?;
    let kinds = (settings.data_type == Some(DataType::Frame)).then(|| column_types(settings, width)).transpose()?;

    let unpicked = if wanted.is_some() { Target::Ignored } else { Target::Margin };
    let mut targets = vec![unpicked; width];
    for (col, &pick) in picks.iter().enumerate() {
        targets[pick] = kinds.as_ref().map_or(Target::Matrix(col), |kinds| Target::Frame(col, kinds[pick]));
    }
    let notation = layout.notation(&picks, settings)?;
    let parser = RowParser { settings, separator: layout.separator, notation, targets, cols: picks.len() };
    let table = read_table(file, layout.start, &parser, kinds.is_some())?;
    ensure!(layout.width > 0 || table.rows == 0, "there is no whole row near the top of the file");

    let named_width = (0..width).filter(|&col| !is_margin(col)).count();
    let shape = Shape::new(confirm_size(Shape::new(table.rows, named_width), settings)?.rows, picks.len());
    let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
    let numbers = matrix(table.numbers)?;
    let Some(kinds) = kinds else {
        return Ok(Contents::Matrix {
            cells: numbers,
            names: (layout.header.is_some() || wanted.is_some()).then_some(names),
        });
    };
    let columns = names.into_iter().zip(picks).map(|(name, pick)| Column { name, kind: kinds[pick] }).collect();
    Ok(Contents::Frame(Frame { columns, numbers, texts: matrix(table.texts)?, dictionary: Arc::new(table.dictionary) }))
}

/// The positions in the file, and the names, of the result's columns.
fn pick_columns(
    layout: &Layout,
    width: usize,
    wanted: Option<&[String]>,
    is_margin: impl Fn(usize) -> bool,
) -> Result<(Vec<usize>, Vec<String>)> {
    let names = match (&layout.header, wanted) {
        (Some(header), _) => {
            header.fields.iter().map(|field| field.unescape(&String::from_utf8_lossy(field.bytes)).into()).collect()
        }
        (None, Some(wanted)) if layout.width == 0 => wanted.to_vec(),
        (None, _) => columns::default_names(width)?,
    };
    let picks = match wanted {
        Some(wanted) => columns::pick(&names, wanted).map_err(|error| match layout.header {
            Some(_) => error,
            None => error.with_help("the file has no header, so its columns are C1, C2 and so on"),
        })?,
        None => (0..width).filter(|&col| !is_margin(col)).collect(),
    };
    if let Some(header) = &layout.header {
        picks.iter().try_for_each(|&pick| utf8(header.fields[pick].bytes).map(drop))?;
    }
    let names = picks.iter().map(|&pick| names[pick].clone()).collect();
    Ok((picks, names))
}

fn column_types(settings: &Settings, width: usize) -> Result<Vec<ColumnType>> {
    match settings.schema.as_deref() {
        None => Ok(vec![ColumnType::String; width]),
        Some(schema) if schema.len() == width => Ok(schema.to_vec()),
        Some(_) => bail!("the schema does not have one type for each column of the file"),
    }
}

struct Table {
    rows: usize,
    numbers: Buffer<f64>,
    /// Empty for a matrix.
    texts: Buffer<f64>,
    dictionary: Dictionary,
}

fn read_table(file: &File, (offset, line): (usize, usize), parser: &RowParser, is_frame: bool) -> Result<Table> {
    let blocks = || Blocks::new(file, |text| fields::whole_records(text, parser.separator))?.starting_at(offset, line);
    let (mut most_rows, mut data_end) = (0, 0);
    for block in blocks()? {
        let block = block?;
        most_rows += parser.most_rows(&block);
        if let len @ 1.. = block.text.trim_ascii_end().len() {
            data_end = block.offset + len;
        }
    }
    // In a file of one column a blank line is a missing value, but not after the last value, unless rows were counted.
    let trims_end = parser.targets.len() == 1 && parser.settings.rows.is_none();
    let trim = |mut block: Block| {
        if trims_end {
            block.truncate(data_end.saturating_sub(block.offset));
        }
        block
    };

    let (cols, text_cols) = (parser.cols, if is_frame { parser.cols } else { 0 });
    let mut numbers = Buffer::filled(Shape::new(most_rows, cols).cells(), 0.0)?;
    let mut texts = Buffer::filled(Shape::new(most_rows, text_cols).cells(), 0.0)?;
    let (mut free_numbers, mut free_texts, mut next_row) = (&mut numbers[..], &mut texts[..], 0);
    let allot = |block: Result<Block>| {
        let block = trim(block?);
        let (first_row, room) = (next_row, parser.most_rows(&block));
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
        cells.dictionary.iter().try_for_each(|(_, text)| dictionary.insert(text).map(drop))?;
        Ok(first_row..first_row + rows)
    };
    let spans = try_map_in_parallel(blocks()?.map(allot), parse)?;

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

/// Gives the results in order, or the earliest error whichever thread was faster. Takes no items after an error.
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

fn unclear_notation() -> Error {
    Error::invalid("it is unclear whether a mark in a number stands for decimals or for thousands")
        .with_help(r#"state the decimal mark, as dec="." or dec=",", and use only that one"#)
}
