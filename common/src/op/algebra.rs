//! Linear algebra on whole matrices, which only the coordinator runs.

use crate::{Error, ErrorKind, Result, Shape, bail, ensure};

/// The limit on a matrix's shorter side. The work grows with its cube, and past this takes hours.
const MAX_SHORTER_SIDE: usize = 20_000;

/// A system or a decomposition. An op has one result, so the factors are stacked, in the order given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algebra {
    Solve,
    Inverse,
    Cholesky,
    Determinant,
    SquareRoot,
    /// A row of rising eigenvalues, and the vectors.
    Eigen,
    /// `U`, a row of falling singular values, and `V`.
    Svd,
    /// The Householder vectors, and `R`.
    Qr,
    /// `P`, `L` and `U`.
    Lu,
}

impl Algebra {
    pub fn name(self) -> &'static str {
        match self {
            Self::Solve => "solve",
            Self::Inverse => "inv",
            Self::Cholesky => "cholesky",
            Self::Determinant => "det",
            Self::SquareRoot => "sqrtMatrixJava",
            Self::Eigen => "eigen",
            Self::Svd => "svd",
            Self::Qr => "qr",
            Self::Lu => "lu",
        }
    }

    /// The number of rows of each stacked factor of a matrix of this shape.
    pub fn factor_rows(self, a: Shape) -> Vec<usize> {
        match self {
            Self::Solve | Self::Inverse | Self::Cholesky | Self::SquareRoot => vec![a.cols],
            Self::Determinant => vec![1],
            Self::Eigen => vec![1, a.rows],
            Self::Svd => vec![a.rows, 1, a.cols],
            Self::Qr => vec![a.rows; 2],
            Self::Lu => vec![a.rows; 3],
        }
    }

    pub(super) fn shape(self, inputs: &[Shape]) -> Result<Shape> {
        let name = self.name();
        let (a, cols) = match (self, inputs) {
            (Self::Solve, &[a, b]) => {
                ensure!(a.rows == b.rows, "`solve` needs as many rows on the right as on the left, not {a} and {b}");
                ensure!(a.rows >= a.cols, "a {a} system has more unknowns than equations");
                (a, b.cols)
            }
            (Self::Svd, &[a]) => (a, a.rows.min(a.cols)),
            (Self::Qr, &[a]) => (a, a.cols),
            (_, &[a]) if self != Self::Solve => {
                ensure!(a.rows == a.cols, "`{name}` needs a square matrix, not {a}");
                (a, if self == Self::Determinant { 1 } else { a.cols })
            }
            _ => bail!("`{name}` does not take {} inputs", inputs.len()),
        };
        ensure!(a.cells() > 0, "`{name}` needs a matrix with cells, and a {a} matrix is empty");
        if a.rows.min(a.cols) > MAX_SHORTER_SIDE {
            let message = format!("a {a} matrix is too large for `{name}`: its shorter side may be {MAX_SHORTER_SIDE}");
            return Err(Error::new(ErrorKind::TooLarge, message).with_help("use an iterative method, as `lmCG` does"));
        }
        Ok(Shape::new(self.factor_rows(a).iter().sum(), cols))
    }
}
