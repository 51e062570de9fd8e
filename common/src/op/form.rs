//! How an op divides over ranges of rows. Blocks, threads and sites all divide by this one rule.

use super::{Axis, BATCHED_INPUTS, Op, Over};
use crate::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Each range of the inputs' rows gives the same range of the result's.
    RowWise,
    /// Each range gives a [partial result](crate::exec::partial), and those merge.
    Reducing,
    /// The kernel takes its inputs whole.
    Whole,
}

impl Op {
    pub fn form(&self) -> Form {
        match self {
            Self::Generate { .. }
            | Self::Map(_)
            | Self::Zip(_)
            | Self::Select
            | Self::Probability(_)
            | Self::Reduce(_, Over::Cols)
            | Self::Product
            | Self::Slice(Axis::Cols, _)
            | Self::Bind(Axis::Cols)
            | Self::Diagonal { .. }
            | Self::Lookup
            | Self::Search { .. }
            | Self::Numbers { .. }
            | Self::Scan(_, Axis::Cols)
            | Self::Reverse(Axis::Cols)
            | Self::Filter { axis: Axis::Cols, .. }
            | Self::Band { .. }
            | Self::OneHot { .. } => Form::RowWise,
            Self::Reduce(_, Over::Rows | Over::All) | Self::Cross { .. } | Self::Train(_) => Form::Reducing,
            Self::Table(_) | Self::PartialLikelihood(_) | Self::QuantileQuery(_) | Self::Distinct => Form::Reducing,
            Self::Grouped(_) => Form::Reducing,
            Self::ConvOrPool(sweep, _) => sweep.form(),
            Self::Transpose
            | Self::Scan(_, Axis::Rows)
            | Self::Carry(_)
            | Self::Reverse(Axis::Rows)
            | Self::Filter { axis: Axis::Rows, .. }
            | Self::Order { .. }
            | Self::QuantileUpdate(_)
            | Self::Slice(Axis::Rows, _)
            | Self::Assign { .. }
            | Self::Bind(Axis::Rows)
            | Self::Reshape(_)
            | Self::Algebra(_) => Form::Whole,
        }
    }

    /// Whether a site runs it block by block, fused with its neighbours. A few ops that divide over sites still
    /// take each range whole, since the form and size of their result depend on all its rows.
    pub fn is_blocked(&self) -> bool {
        // Billions of rows with no cell in them take no memory, and so would otherwise get a pass.
        self.form() != Form::Whole
            && !matches!(self, Self::Generate { shape, .. } if shape.cols == 0)
            && !matches!(
                self,
                Self::Lookup
                    | Self::Table(_)
                    | Self::Grouped(_)
                    | Self::PartialLikelihood(_)
                    | Self::QuantileQuery(_)
                    | Self::Distinct
                    | Self::Train(_)
            )
    }

    /// The number of rows that a row-wise or reducing op runs over.
    pub fn rows_spanned(&self, inputs: &[Shape], output: Shape) -> usize {
        if self.form() == Form::Reducing { inputs[0].rows } else { output.rows }
    }

    /// Whether an input is cut into ranges along with those rows. If not, every range sees all of it.
    pub fn cuts(&self, position: usize, input: Shape, rows_spanned: usize) -> bool {
        match self.form() {
            Form::Whole => false,
            _ if matches!(self, Self::Product | Self::Lookup | Self::Filter { .. } | Self::Search { .. }) => {
                position == 0
            }
            _ if matches!(self, Self::QuantileQuery(_)) && position == 2 => false,
            _ if matches!(self, Self::ConvOrPool(sweep, _) if sweep.takes_filters()) => position == 0,
            _ if matches!(self, Self::Train(_)) => position < BATCHED_INPUTS,
            _ => input.rows == rows_spanned,
        }
    }

    /// The op that gives one range of the rows, for the few whose cells depend on their position.
    pub fn for_rows(&self, first: usize, rows: usize) -> Self {
        match *self {
            Self::Generate { generator, first_row, shape } => {
                Self::Generate { generator, first_row: first_row + first, shape: shape.with_rows(rows) }
            }
            Self::Diagonal { first_col } => Self::Diagonal { first_col: first_col + first },
            Self::Numbers { columns: Axis::Rows, first: before } => {
                Self::Numbers { columns: Axis::Rows, first: before + first }
            }
            Self::Band { from, to } => {
                Self::Band { from: from.saturating_add(first as i64), to: to.saturating_add(first as i64) }
            }
            _ => self.clone(),
        }
    }
}
