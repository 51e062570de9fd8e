//! A frame's cells at the coordinator, to be shown or written.

use std::borrow::Cow;
use std::sync::Arc;

use fedra_common::data::frame::{self, Cell, ColumnType, Dictionary, date, spelling};
use fedra_common::memory::Reservation;
use fedra_common::{Dense, Matrix, Result, Shape};

use super::Columns;

pub struct FetchedFrame<'a> {
    pub columns: Columns,
    pub layers: [Matrix; 3],
    /// A dictionary that has the text of every cell.
    pub dictionary: &'a Dictionary,
}

impl FetchedFrame<'_> {
    pub fn shape(&self) -> Shape {
        self.layers[0].shape()
    }

    pub fn cell(&self, row: usize, col: usize) -> Cell {
        let [number, code, check] = self.layers.each_ref().map(|layer| layer.get(row, col));
        Cell { number, code, check }
    }

    /// A cell's text, or None if the cell is missing. A bare number is spelled plainly, or as a date in a column of
    /// dates.
    pub fn text(&self, row: usize, col: usize) -> Option<Cow<'_, str>> {
        let cell = Some(self.cell(row, col)).filter(|cell| !cell.is_missing())?;
        let spell = if self.columns[col].kind == ColumnType::Date { date::format } else { spelling };
        Some(self.dictionary.get(cell.code).map_or_else(|| spell(cell.number).into(), Cow::from))
    }

    /// The texts of all cells, row by row.
    pub fn texts(&self) -> Result<Vec<String>> {
        let Shape { rows, cols } = self.shape();
        let texts = (0..rows * cols).map(|at| self.text(at / cols, at % cols).unwrap_or_default());
        // Many cells may share one long text.
        let _reservation = Reservation::of::<u8>(texts.clone().map(|text| size_of::<String>() + text.len()).sum())?;
        Ok(texts.map(String::from).collect())
    }

    pub fn for_file(&self) -> Result<frame::Frame> {
        let (mut dictionary, mut texts) = (Dictionary::default(), Dense::filled(self.shape(), 0.0)?);
        let cols = self.columns.len();
        for (at, code) in texts.cells_mut()?.iter_mut().enumerate() {
            if self.columns[at % cols].kind.holds_text()
                && let Some(text) = self.text(at / cols, at % cols)
            {
                *code = dictionary.insert(&text)?;
            }
        }
        let (columns, numbers) = (self.columns.to_vec(), self.layers[0].clone());
        Ok(frame::Frame { columns, numbers, texts: texts.into(), dictionary: Arc::new(dictionary) })
    }
}
