//! The texts of a loaded frame.

use std::sync::Arc;

use fedra_common::data::frame::{ColumnType, Dictionary, Frame};
use fedra_common::{Matrix, Result};

/// What a frame has beside its numbers and names.
pub struct Texts {
    pub column_types: Vec<ColumnType>,
    /// Each cell's [code](fedra_common::data::frame::Cell::code).
    pub codes: Matrix,
    /// Each cell's [check](fedra_common::data::frame::Cell::check).
    pub checks: Matrix,
    pub dictionary: Arc<Dictionary>,
}

impl Texts {
    pub fn of(frame: &Frame) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            column_types: frame.columns.iter().map(|column| column.kind).collect(),
            codes: frame.texts.clone(),
            checks: frame.checks()?,
            dictionary: frame.dictionary.clone(),
        }))
    }

    /// Applies `change` to both `codes` and `checks`, for example to repeat their rows.
    pub fn map(&self, change: impl Fn(&Matrix) -> Result<Matrix>) -> Result<Arc<Self>> {
        let (codes, checks) = (change(&self.codes)?, change(&self.checks)?);
        Ok(Arc::new(Self {
            column_types: self.column_types.clone(),
            codes,
            checks,
            dictionary: self.dictionary.clone(),
        }))
    }
}
