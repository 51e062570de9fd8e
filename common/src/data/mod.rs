//! Values: dense, sparse, compressed and streamed matrices, frames, and sets of distinct values.

pub mod compressed;
mod distinct;
pub mod frame;
pub mod matrix;
mod selection;
mod stored;
pub mod streamed;

pub use self::distinct::DistinctValues;
pub use self::selection::{Selection, set_bits};
pub use self::stored::{Stored, common_pieces, spans};
use crate::{Matrix, Result, bail};

/// The number of rows in a block, which is what most kernels take at a time. With a hundred columns a block takes
/// 200 KB, which leaves room in L2 for a few more.
pub const BLOCK_ROWS: usize = 256;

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
