//! Conversions between a script's values and the cells of frames.

use fedra_common::Result;
use fedra_common::data::frame::{Cell, Column, ColumnType};

use super::{Numeric, Value};
use crate::exec::StringDictionary;
use crate::exec::frame::{Columns, FetchedFrame, Frame, columns};
use crate::script::Context;
use crate::script_error::ScriptResult;

impl Value {
    /// A frame's cell as a scalar of its column's type. A missing cell is an empty string, or NaN.
    pub fn of_frame_cell(frame: &FetchedFrame, row: usize, col: usize) -> Result<Self> {
        Ok(match (frame.columns[col].kind, frame.layers[0].get(row, col)) {
            (kind, _) if kind.holds_text() => Self::string(frame.text(row, col).unwrap_or_default())?,
            (ColumnType::Int64 | ColumnType::Int32, number) if !number.is_nan() => Self::Integer(number as i64),
            (ColumnType::Boolean, number) if !number.is_nan() => Self::Boolean(number != 0.0),
            (_, number) => Self::Double(number),
        })
    }

    /// A materialised scalar as a cell of a column of this type, or None if it does not fit. NaN and "" are missing.
    pub fn to_frame_cell(&self, strings: &mut StringDictionary, kind: ColumnType) -> Result<Option<Cell>> {
        let text = self.printed().ok_or_else(|| self.type_error("a scalar"))?;
        if text.is_empty() || self.as_cell().is_some_and(f64::is_nan) {
            return Ok(Some(Cell::MISSING));
        }
        if kind.holds_text() {
            return strings.encode(&text).map(|_| Some(Cell::of_text_in(&text, kind)));
        }
        let number = self.as_cell().or_else(|| kind.parse(&text));
        Ok(number.and_then(|number| kind.fit(number + 0.0)).map(Cell::of_number))
    }

    /// A frame of one row that has this scalar in each column: in that column's type if it fits, and else in its own.
    pub fn into_frame_row(self, cx: &mut Context, columns: &[Column]) -> ScriptResult<Frame> {
        let scalar = self.materialise(cx)?;
        let (mut columns, mut cells) = (columns.to_vec(), Vec::new());
        for column in &mut columns {
            if scalar.to_frame_cell(&mut cx.strings, column.kind)?.is_none() {
                column.kind = if scalar.is_string() { ColumnType::String } else { ColumnType::Fp64 };
            }
            cells.push(scalar.to_frame_cell(&mut cx.strings, column.kind)?.expect("any scalar fits its own type"));
        }
        Ok(Frame::of_cells(&mut cx.graph, Columns::new(columns)?, 1, &cells)?)
    }

    /// A frame, a matrix or a scalar as a frame.
    pub fn into_frame(self, cx: &mut Context) -> ScriptResult<Frame> {
        let kind = match (&self, self.numeric()) {
            (Self::Frame(frame), _) => return Ok(Frame::clone(frame)),
            (Self::Matrix(x), _) => return Ok(Frame::of_numbers(&mut cx.graph, x.clone(), ColumnType::Fp64)?),
            (_, Some(Numeric::Integer)) => ColumnType::Int64,
            (_, Some(Numeric::Double)) => ColumnType::Fp64,
            (_, Some(Numeric::Boolean)) => ColumnType::Boolean,
            (_, None) => ColumnType::String,
        };
        self.into_frame_row(cx, &columns::unnamed(1, |_| kind)?)
    }
}
