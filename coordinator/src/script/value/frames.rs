//! Conversions between a script's values and the cells of frames.

use fedra_common::Result;
use fedra_common::data::frame::{Cell, ColumnType, spelling};

use super::{Numeric, Value};
use crate::exec::StringDictionary;
use crate::exec::frame::{Columns, FetchedFrame, Frame, Levels, columns};
use crate::script::Context;
use crate::script_error::ScriptResult;

impl Value {
    /// A frame as the matrix of its numbers, under the same names. Any other value stays as it is.
    #[inline]
    pub fn into_numbers(self, cx: &mut Context) -> Result<Self> {
        let Self::Frame(frame) = self else { return Ok(self) };
        Ok(Self::Matrix(frame.to_matrix(&mut cx.graph, 0)?.with_names(frame.columns.names()?)))
    }

    /// A number or matrix of days as a date, or as a frame of dates.
    pub fn into_dates(self, cx: &mut Context) -> ScriptResult<Self> {
        match self.into_numbers(cx)? {
            Self::Matrix(days) => Ok(Frame::of_numbers(&mut cx.graph, days, ColumnType::Date)?.into()),
            days => days.cast(cx, Numeric::Date),
        }
    }

    /// Whether it is `NaN` or `""`, which a script writes for a missing cell.
    pub fn is_blank(&self) -> bool {
        self.as_cell().is_some_and(f64::is_nan) || matches!(self, Self::String(text) if text.is_empty())
    }

    /// A frame's cell as a scalar of its column's type. A missing cell is an empty string, or NaN.
    pub fn of_frame_cell(frame: &FetchedFrame, row: usize, col: usize) -> Result<Self> {
        Ok(match (frame.columns[col].kind, frame.layers[0].get(row, col)) {
            (kind, _) if kind.holds_text() => Self::string(frame.text(row, col).unwrap_or_default())?,
            (ColumnType::Int64 | ColumnType::Int32, number) if !number.is_nan() => Self::Integer(number as i64),
            (ColumnType::Boolean, number) if !number.is_nan() => Self::Boolean(number != 0.0),
            (ColumnType::Date, days) => Self::Date(days),
            (_, number) => Self::Double(number),
        })
    }

    /// The text that a materialised scalar has in a column of this type, which is empty if it is missing.
    pub fn text_in(&self, kind: ColumnType) -> Result<String> {
        match *self {
            _ if self.is_blank() => Ok(String::new()),
            // There, `1.0` would be another text than the `1` that a bare number shows as.
            Self::Double(number) if kind.keeps_spelling() => Ok(spelling(number)),
            _ => self.printed().ok_or_else(|| self.type_error("a scalar")),
        }
    }

    /// A materialised scalar as a cell of a column of this type, or None if it does not fit.
    pub fn to_frame_cell(&self, strings: &mut StringDictionary, kind: ColumnType) -> Result<Option<Cell>> {
        let text = self.text_in(kind)?;
        if text.is_empty() {
            return Ok(Some(Cell::MISSING));
        }
        if kind.holds_text() {
            return strings.encode_in(&text, kind).map(Some);
        }
        let number = self.as_cell().or_else(|| kind.parse(&text));
        let fits = !self.is_date() || kind == ColumnType::Date;
        Ok(number.filter(|_| fits).and_then(|number| kind.fit(number + 0.0)).map(Cell::of_number))
    }

    /// The type for a scalar that does not fit a column of this type.
    fn type_beside(&self, kind: ColumnType) -> ColumnType {
        match (self.numeric(), kind) {
            (Some(Numeric::Date), _) => ColumnType::Date,
            (Some(Numeric::Integer), ColumnType::Unknown) => ColumnType::Int64,
            (Some(Numeric::Boolean), ColumnType::Unknown) => ColumnType::Boolean,
            (Some(_), _) => ColumnType::Fp64,
            (None, ColumnType::Unknown) => ColumnType::Text,
            (None, _) => ColumnType::String,
        }
    }

    /// A frame of one row that has this scalar in each column: in that column's type if it fits, and else in its own.
    pub fn into_frame_row(self, cx: &mut Context, like: &Columns) -> ScriptResult<Frame> {
        let (scalar, mut kinds, mut cells) = (self.materialise(cx)?, Vec::new(), Vec::new());
        for mut kind in like.iter().map(|column| column.kind) {
            if scalar.to_frame_cell(&mut cx.strings, kind)?.is_none() {
                kind = scalar.type_beside(kind);
            }
            let cell = scalar.to_frame_cell(&mut cx.strings, kind)?;
            if cell.is_none() {
                // An integer from 2^53 on fits no column of integers.
                kind = ColumnType::Fp64;
            }
            kinds.push(kind);
            cells.extend(cell.or(scalar.as_cell().map(Cell::of_number)));
        }
        let mut columns = like.retyped(|at, _| Ok(kinds[at]))?;
        for at in (0..like.len()).filter(|&at| like.levels(at).is_some()) {
            columns.set_levels(at, Some(Levels::new([scalar.text_in(like[at].kind)?.as_str()])?))?;
        }
        Ok(Frame::of_cells(&mut cx.graph, columns, 1, &cells)?)
    }

    /// The value as cells that go into these columns or beside them. A scalar gives [one row](Self::into_frame_row).
    pub fn into_frame_like(self, cx: &mut Context, like: &Columns) -> ScriptResult<Frame> {
        match self {
            Self::Matrix(x) if x.is_boolean() => Ok(Frame::of_numbers(&mut cx.graph, x, ColumnType::Boolean)?),
            Self::Matrix(_) | Self::Frame(_) => self.into_frame(cx),
            scalar => scalar.into_frame_row(cx, like),
        }
    }

    /// A frame, a matrix or a scalar as a frame.
    pub fn into_frame(self, cx: &mut Context) -> ScriptResult<Frame> {
        let kind = match (&self, self.numeric()) {
            (Self::Frame(frame), _) => return Ok(Frame::clone(frame)),
            (Self::Matrix(x), _) => return Ok(Frame::of_numbers(&mut cx.graph, x.clone(), ColumnType::Fp64)?),
            (_, Some(Numeric::Integer)) => ColumnType::Int64,
            (_, Some(Numeric::Double)) => ColumnType::Fp64,
            (_, Some(Numeric::Boolean)) => ColumnType::Boolean,
            (_, Some(Numeric::Date)) => ColumnType::Date,
            (_, None) => ColumnType::String,
        };
        self.into_frame_row(cx, &columns::unnamed(1, |_| kind)?)
    }
}
