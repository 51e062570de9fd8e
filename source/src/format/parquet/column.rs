//! Reads one column from a row group on, as Arrow arrays.

use std::fs::File;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, Int64Array};
use fedra_common::memory::Reservation;
use fedra_common::{Error, Result};
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::ahead::{Ahead, Overflow, detached};
use super::chunk::Chunk;
use super::fields::{Field, Storage};
use super::footer::Footer;
use super::{catching_panics, damaged};

/// The most that the library holds for each row of a batch: a wide decimal as it is stored and as it is decoded.
const ROW_BYTES: usize = 80;

pub struct ColumnReader<'a> {
    file: &'a Arc<File>,
    footer: &'a Footer,
    field: &'a Field,
    batch_rows: usize,
    next_group: usize,
    /// The position in the file of the next row to be decoded.
    row: usize,
    /// The reader of the current row group, and the number of rows that it has still to give.
    group: Option<(ParquetRecordBatchReader, usize)>,
    /// Values that are decoded and not yet handed out.
    pending: Option<ArrayRef>,
    /// Where the rest of a row group goes if memory is short, and what is still to come of it.
    overflow: Option<&'a Overflow<'a>>,
    ahead: Option<Ahead>,
    failure: Arc<OnceLock<Error>>,
    _charge: Reservation,
}

/// Where a row group starts: its position, and that of its first row.
#[derive(Clone, Copy, Default)]
pub struct Start {
    pub group: usize,
    pub row: usize,
}

impl<'a> ColumnReader<'a> {
    pub fn new(file: &'a Arc<File>, footer: &'a Footer, field: &'a Field, start: Start, rows: usize) -> Result<Self> {
        Ok(Self {
            file,
            footer,
            field,
            batch_rows: rows,
            next_group: start.group,
            row: start.row,
            group: None,
            pending: None,
            overflow: None,
            ahead: None,
            failure: Arc::default(),
            _charge: Reservation::of::<[u8; ROW_BYTES]>(rows)?,
        })
    }

    pub fn with_overflow(self, overflow: Option<&'a Overflow<'a>>) -> Self {
        Self { overflow, ..self }
    }

    /// The next values, at least one and at most `max_rows`. The file must have more rows.
    pub fn next(&mut self, max_rows: usize) -> Result<ArrayRef> {
        let values = match (self.pending.take(), &self.field.storage) {
            (Some(values), _) => values,
            (None, Storage::Leaf(leaf, levels)) => catching_panics(|| self.next_stored(*leaf, levels))?,
            (None, &Storage::Range { start, step }) => {
                let rows = self.row..self.row + max_rows;
                self.row = rows.end;
                Arc::new(Int64Array::from_iter_values(
                    rows.map(|row| start.wrapping_add(step.wrapping_mul(row as i64))),
                ))
            }
            (None, Storage::Unreadable(_)) => unreachable!("a table refuses such a column when it is opened"),
        };
        if values.len() <= max_rows {
            return Ok(values);
        }
        self.pending = Some(values.slice(max_rows, values.len() - max_rows));
        Ok(values.slice(0, max_rows))
    }

    fn next_stored(&mut self, leaf: usize, levels: &FieldLevels) -> Result<ArrayRef> {
        if let Some(values) = self.ahead.as_mut().map(Ahead::next).transpose()?.flatten() {
            return Ok(values);
        }
        self.ahead = None;
        let is_new_group = self.group.is_none();
        let values = self.decode(leaf, levels)?;
        if let Some(overflow) = self.overflow.filter(|it| is_new_group && self.group.is_some() && it.is_needed()) {
            let (group, first) = (self.next_group - 1, self.decode(leaf, levels)?);
            let rest = || self.group.is_some().then(|| self.decode(leaf, levels)).transpose();
            self.ahead = Some(overflow.take(group, first, rest)?);
            return detached(values);
        }
        Ok(values)
    }

    fn decode(&mut self, leaf: usize, levels: &FieldLevels) -> Result<ArrayRef> {
        let (mut reader, rows_left) = match self.group.take() {
            Some(group) => group,
            None => self.open_group(leaf, levels)?,
        };
        let mut next_batch = || reader.next().transpose().map_err(|cause| self.error(cause));
        let batch = next_batch()?.ok_or_else(|| damaged("a column has too few values"))?;
        if batch.num_rows() < rows_left {
            self.group = Some((reader, rows_left - batch.num_rows()));
        } else if batch.num_rows() > rows_left || next_batch()?.is_some() {
            return Err(damaged("a column has too many values"));
        }
        Ok(batch.column(0).clone())
    }

    /// Opens the next row group that has rows.
    fn open_group(&mut self, leaf: usize, levels: &FieldLevels) -> Result<(ParquetRecordBatchReader, usize)> {
        let Footer { metadata, heights, .. } = self.footer;
        let group = (self.next_group..).find(|&group| heights[group] > 0).expect("the range has no end");
        self.next_group = group + 1;
        let failure = self.failure.clone();
        let chunk = Chunk { file: self.file, metadata, group, leaf, max_batch_rows: self.batch_rows, failure };
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(levels, &chunk, chunk.batch_rows(), None);
        Ok((reader.map_err(|cause| self.error(cause))?, heights[group]))
    }

    fn error(&self, cause: impl ToString) -> Error {
        match self.failure.get() {
            Some(own) => own.clone(),
            None if cause.to_string().contains("checksum") => {
                Error::invalid("the Parquet file is damaged: a page does not match its checksum")
                    .with_help("copy or export the file again")
            }
            None => damaged(cause),
        }
    }
}
