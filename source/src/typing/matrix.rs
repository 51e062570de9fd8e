//! A typed table as a matrix.

use fedra_common::data::Stored;
use fedra_common::data::frame::{ColumnType, Frame};
use fedra_common::{Error, Result};

/// The widest matrix in which columns with no value are looked for.
const MAX_COLUMNS_EXAMINED: usize = 1 << 16;
const BLOCK_ROWS: usize = 1024;

/// What to do about a word in a data set that is opened as a matrix.
pub const WORD_HELP: &str = "if a word means missing, list it in `missing` or `naStrings`; else use type=\"frame\", \
                             or leave the column out with `columns`";

/// Fails if a cell has a text and no number.
pub fn require_numbers(frame: &Frame) -> Result<()> {
    (0..frame.texts.shape().rows).try_for_each(|row| {
        frame.texts.try_for_non_zeros(row, |col, code| {
            if !frame.numbers.get(row, col).is_nan() {
                return Ok(());
            }
            let text = frame.dictionary.get(code).unwrap_or_default();
            Err(Error::invalid(format!("column {:?} holds text, not numbers", frame.columns[col].name))
                .with_help(WORD_HELP)
                .with_private(format!("row {}: {text:.60}", row + 1)))
        })
    })
}

/// The error with which a scan stops at a date or a duration in a column that began with no value. Only a whole read
/// can type that column.
pub fn needs_whole_read() -> Error {
    Error::invalid("a column cannot be read in batches")
}

/// The types that tell whether the matrices of several sites can be stacked: `Date`, `Duration`, `Unknown` for a column
/// with no value, and else `Fp64`. Empty if all are `Fp64`. `kinds` are those of the frame, if it was made from one.
pub fn column_types(cells: &Stored, kinds: &[ColumnType]) -> Result<Vec<ColumnType>> {
    let is_time = |kind: &ColumnType| matches!(kind, ColumnType::Date | ColumnType::Duration);
    let (rows, cols) = (cells.shape().rows, cells.shape().cols);
    let mut empty: Vec<usize> = if cols <= MAX_COLUMNS_EXAMINED && rows > 0 { (0..cols).collect() } else { Vec::new() };
    // The first row rules out most columns, so it is a block of its own.
    let mut block = 0..1;
    while !empty.is_empty() && !block.is_empty() {
        let values = cells.rows(block.clone())?;
        empty.retain(|&col| (0..block.len()).all(|row| values.get(row, col).is_nan()));
        block = block.end..rows.min(block.end + BLOCK_ROWS);
    }
    if empty.is_empty() && !kinds.iter().any(is_time) {
        return Ok(Vec::new());
    }
    let mut types: Vec<_> =
        (0..cols).map(|col| kinds.get(col).copied().filter(is_time).unwrap_or(ColumnType::Fp64)).collect();
    for col in empty {
        types[col] = ColumnType::Unknown;
    }
    Ok(types)
}
