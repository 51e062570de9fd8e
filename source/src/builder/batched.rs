//! Cuts the rows of a format that gives them one by one into the batches of a stream.

use fedra_common::Result;
use fedra_common::data::frame::Column;

use super::{FrameBuilder, RowSink, Value};
use crate::source::{BatchSink, TEXT_BYTES_PER_CELL, batch_cells};

pub struct BatchBuilder<'a, 's> {
    /// The builder of the current batch.
    builder: FrameBuilder<'a>,
    declared: Vec<Column>,
    /// The rows of the batches that have been handed over.
    earlier_rows: usize,
    /// The length of the current batch's texts.
    text_bytes: usize,
    sink: &'s mut BatchSink<'s>,
}

impl<'a, 's> BatchBuilder<'a, 's> {
    /// `builder` has no columns yet.
    pub fn new(builder: FrameBuilder<'a>, sink: &'s mut BatchSink<'s>) -> Self {
        Self { builder, declared: Vec::new(), earlier_rows: 0, text_bytes: 0, sink }
    }

    /// Hands over the last batch.
    pub fn finish(self) -> Result<()> {
        self.builder.confirm_size(self.earlier_rows + self.builder.rows)?;
        (self.sink)(self.builder.into_contents()?)
    }
}

impl RowSink for BatchBuilder<'_, '_> {
    fn columns(&mut self, columns: Vec<Column>) -> Result<()> {
        self.declared = columns.clone();
        self.builder.columns(columns)
    }

    fn row(&mut self, cells: &[Value]) -> Result<()> {
        if self.builder.numbers.len().max(self.text_bytes / TEXT_BYTES_PER_CELL) >= batch_cells() {
            let mut next = FrameBuilder {
                file_names: self.builder.file_names.clone(),
                ..FrameBuilder::new(self.builder.settings)
            };
            next.columns(self.declared.clone())?;
            (self.earlier_rows, self.text_bytes) = (self.earlier_rows + self.builder.rows, 0);
            (self.sink)(std::mem::replace(&mut self.builder, next).into_contents()?)?;
        }
        self.text_bytes +=
            cells.iter().map(|it| if let Value::Text(text) = it { text.len() } else { 0 }).sum::<usize>();
        self.builder.row(cells)
    }
}
