//! Linear systems and decompositions, through faer.

mod factors;
mod systems;

use faer::{Mat, MatRef};

use crate::memory::Reservation;
use crate::op::Algebra;
use crate::{Dense, Matrix, Result, Shape, ensure};

pub fn run(algebra: Algebra, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    // faer allocates its factors and work space outside the budget.
    let cells = inputs.iter().map(|input| input.shape().cells()).fold(shape.cells(), usize::saturating_add);
    let _room = Reservation::of::<[f64; 4]>(cells)?;
    let is_finite = |matrix: &Matrix| matrix.stored().iter().all(|value| value.is_finite());
    let name = algebra.name();
    ensure!(inputs.iter().all(|input| is_finite(input)), "the matrix for `{name}` holds NaN or infinite values");
    let a = inputs[0].to_dense()?;
    let a = a.faer();
    let factors = match algebra {
        Algebra::Solve => vec![systems::solve(a, inputs[1].to_dense()?.faer())?],
        Algebra::Inverse => vec![systems::solve(a, Mat::identity(a.nrows(), a.nrows()).as_ref())?],
        Algebra::Determinant => vec![Mat::full(1, 1, systems::determinant(a))],
        Algebra::Cholesky => vec![factors::cholesky(a)?],
        Algebra::SquareRoot => vec![factors::square_root(a)?],
        Algebra::Eigen => factors::eigen(a)?.into(),
        Algebra::Svd => factors::svd(a)?.into(),
        Algebra::Qr => factors::qr(a).into(),
        Algebra::Lu => factors::lu(a)?.into(),
    };
    let mut cells = factors.iter().flat_map(|factor| factor.row_iter()).flat_map(|row| row.iter());
    let stacked = Dense::from_fn(shape, |_, _| cells.next().expect("the factors fill the shape") + 0.0)?.into();
    // A product of many pivots leaves the range of doubles as any product may.
    ensure!(algebra == Algebra::Determinant || is_finite(&stacked), "the result of `{name}` overflows");
    Ok(stacked)
}

/// A power of two near `factor`. Scaling by it is exact.
fn power_of_two_near(factor: f64) -> f64 {
    if factor.is_normal() { factor.log2().floor().exp2() } else { 1.0 }
}

fn scaled(a: MatRef<'_, f64>, rows: &[f64], cols: &[f64]) -> Mat<f64> {
    Mat::from_fn(a.nrows(), a.ncols(), |row, col| a[(row, col)] * rows[row] * cols[col])
}
