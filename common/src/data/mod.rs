//! Values in memory: dense, sparse and compressed matrices, frames, and sets of distinct values.

pub mod compressed;
mod distinct;
pub mod frame;
pub mod matrix;

pub use self::distinct::DistinctValues;
use crate::{Matrix, Result, bail};

/// The finished result of an op. Cloning shares the cells.
#[derive(Clone, Debug)]
pub enum Datum {
    Matrix(Matrix),
    /// No op takes these as an input.
    Distinct(DistinctValues),
}

impl From<Matrix> for Datum {
    fn from(matrix: Matrix) -> Self {
        Self::Matrix(matrix)
    }
}

impl Datum {
    pub fn into_matrix(self) -> Result<Matrix> {
        match self {
            Self::Matrix(matrix) => Ok(matrix),
            Self::Distinct(_) => bail!("distinct values are not a matrix"),
        }
    }
}
