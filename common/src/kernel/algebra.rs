//! Linear systems, through faer.

use faer::linalg::solvers::{Solve, SolveLstsq};
use faer::{Mat, MatRef, Side};

use crate::memory::Reservation;
use crate::op::Algebra;
use crate::{Dense, Error, Matrix, Result, Shape, ensure};

pub fn run(algebra: Algebra, inputs: &[&Matrix]) -> Result<Matrix> {
    // faer allocates its factors and work space outside the budget.
    let _room =
        Reservation::of::<[f64; 4]>(inputs.iter().map(|input| input.shape().cells()).fold(0, usize::saturating_add))?;
    let a = inputs[0].to_dense()?;
    let finite = inputs.iter().all(|input| input.stored().iter().all(|value| value.is_finite()));
    ensure!(finite, "the matrix holds NaN or infinite values");
    let result = match algebra {
        Algebra::Solve => solve(a.faer(), inputs[1].to_dense()?.faer())?,
        Algebra::Inverse => solve(a.faer(), Mat::identity(a.shape().rows, a.shape().rows).as_ref())?,
        Algebra::Cholesky => {
            ensure_symmetric(a.faer())?;
            a.faer().llt(Side::Lower).map_err(|_| Error::invalid("the matrix is not positive definite"))?.L().to_owned()
        }
    };
    from_faer(result.as_ref())
}

fn from_faer(matrix: MatRef<'_, f64>) -> Result<Matrix> {
    Ok(Dense::from_fn(Shape::new(matrix.nrows(), matrix.ncols()), |row, col| matrix[(row, col)] + 0.0)?.into())
}

fn ensure_symmetric(a: MatRef<'_, f64>) -> Result<()> {
    let tolerance = 1e-10 * a.norm_max();
    let symmetric = (0..a.nrows()).all(|row| (0..row).all(|col| (a[(row, col)] - a[(col, row)]).abs() <= tolerance));
    ensure!(symmetric, "the matrix is not symmetric");
    Ok(())
}

/// Exact for a square system and least squares for a tall one.
///
/// Rows and columns are first scaled by powers of two, which is exact. A pivot at the level of rounding error then
/// means a singular matrix, and not a column in other units.
fn solve(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let (rows, cols) = a.shape();
    if cols == 0 {
        return Ok(Mat::zeros(0, b.ncols()));
    }
    let unit = |largest: f64| if largest.is_normal() { (-largest.log2().round()).exp2() } else { 1.0 };
    // Scaling the rows of a tall system would weigh its equations.
    let row_units: Vec<f64> = a.row_iter().map(|row| if rows == cols { unit(row.norm_max()) } else { 1.0 }).collect();
    let a = Mat::from_fn(rows, cols, |row, col| a[(row, col)] * row_units[row]);
    let col_units: Vec<f64> = a.col_iter().map(|col| unit(col.norm_l2())).collect();
    let a = Mat::from_fn(rows, cols, |row, col| a[(row, col)] * col_units[col]);
    let b = Mat::from_fn(rows, b.ncols(), |row, col| b[(row, col)] * row_units[row]);

    let ensure_regular = |triangle: MatRef<'_, f64>| {
        let floor = 4.0 * f64::EPSILON * (rows as f64).sqrt();
        if (0..cols).all(|k| triangle[(k, k)].abs() > floor) {
            return Ok(());
        }
        Err(Error::invalid("the matrix is singular, so the system has no single solution").with_help(
            "look for columns that are constant or follow from others, or add a small ridge to the diagonal",
        ))
    };
    let x = if rows == cols {
        let lu = a.partial_piv_lu();
        ensure_regular(lu.U())?;
        lu.solve(&b)
    } else {
        let qr = a.col_piv_qr();
        ensure_regular(qr.thin_R())?;
        qr.solve_lstsq(&b)
    };
    Ok(Mat::from_fn(cols, x.ncols(), |row, col| x[(row, col)] * col_units[row]))
}
