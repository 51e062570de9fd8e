//! A frame in DML's format `text`. Its types are in `schema`, and its columns have no names.

use std::sync::Arc;

use fedra_common::data::frame::{Column, ColumnType, Dictionary, Frame};
use fedra_common::memory::Buffer;
use fedra_common::{Dense, Error, Matrix, Result, Shape, ensure};
use fedra_disk::utf8;

use crate::SourceFile;
use crate::blocks::for_each_line;
use crate::columns::default_names;
use crate::entries::{PLACEHOLDER, index, repeated_cell};

/// Reads a frame. A cell that is not listed is 0 or FALSE, or missing in a column of text.
pub fn read(file: &SourceFile, shape: Shape, schema: &[ColumnType]) -> Result<Frame> {
    ensure!(schema.len() == shape.cols, "the schema does not have one type for each column of the file");
    let (mut numbers, mut codes) = (Buffer::filled(shape.cells(), 0.0)?, Buffer::filled(shape.cells(), 0.0)?);
    for (number, kind) in numbers.iter_mut().zip(schema.iter().cycle()) {
        *number = if kind.holds_text() || *kind == ColumnType::Unknown { f64::NAN } else { 0.0 };
    }
    let (mut is_listed, mut dictionary) = (Buffer::filled(shape.cells(), 0u8)?, Dictionary::default());
    for_each_line(file, |line| {
        let (row, rest) = first_word(line);
        // Rows -1 and -2 hold what SystemDS's `transformencode` notes about a column.
        if line == PLACEHOLDER || matches!(row, b"-1" | b"-2") {
            return Ok(());
        }
        let (col, text) = first_word(rest);
        let (row, col, text) = (index(row, shape.rows)?, index(col, shape.cols)?, utf8(text)?);
        let (place, kind) = (row * shape.cols + col, schema[col]);
        if std::mem::replace(&mut is_listed[place], 1) == 1 {
            return Err(repeated_cell(row, col));
        }
        let number = kind.parse(text).and_then(|number| kind.fit(number));
        if !kind.holds_text() {
            numbers[place] = number.ok_or_else(|| Error::invalid(format!("a cell does not fit the type {kind}")))?;
        } else if !text.is_empty() {
            (numbers[place], codes[place]) = (number.unwrap_or(f64::NAN), dictionary.insert(text)?);
        }
        Ok(())
    })?;
    let matrix = |cells| Matrix::from(Dense::new(shape, cells)).by_density();
    let columns = default_names(shape.cols)?.into_iter().zip(schema).map(|(name, &kind)| Column { name, kind });
    let (numbers, texts) = (matrix(numbers)?, matrix(codes)?);
    Ok(Frame { columns: columns.collect(), numbers, texts, dictionary: Arc::new(dictionary) })
}

/// The first word of a line, and all that follows it. A text may have spaces.
fn first_word(line: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    (word, rest.trim_ascii_start())
}
