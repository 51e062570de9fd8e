//! What an op gives for one range of rows.

use super::Partial;
use crate::data::Stored;
use crate::{Matrix, Result, bail};

/// The result of one step at one site. As `Output<Stored>`, its matrix may be compressed. Cloning shares the cells.
#[derive(Clone, Debug)]
pub enum Output<M = Matrix> {
    /// The result of a row-wise or whole op, which later steps can read.
    Matrix(M),
    /// The result of a reducing op, which can only be merged with those of the other ranges.
    Partial(Partial),
}

impl<M> Output<M> {
    pub fn into_matrix(self) -> Result<M> {
        match self {
            Self::Matrix(matrix) => Ok(matrix),
            Self::Partial(partial) => {
                bail!("a matrix was expected, and this is the partial result of {}", partial.kind())
            }
        }
    }

    pub fn into_partial(self) -> Result<Partial> {
        match self {
            Self::Matrix(_) => bail!("a partial result was expected, and this is a matrix"),
            Self::Partial(partial) => Ok(partial),
        }
    }
}

impl Output<Stored> {
    pub fn decompress(&self) -> Result<Output> {
        Ok(match self {
            Self::Matrix(stored) => Output::Matrix(stored.whole()?),
            Self::Partial(partial) => Output::Partial(partial.clone()),
        })
    }
}

impl From<Output> for Output<Stored> {
    fn from(output: Output) -> Self {
        match output {
            Output::Matrix(matrix) => Self::Matrix(matrix.into()),
            Output::Partial(partial) => Self::Partial(partial),
        }
    }
}
