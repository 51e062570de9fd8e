//! Linear systems and determinants. The matrix is first balanced, so that being within rounding error of a singular
//! one means dependent columns, and never a row or column in other units.

use faer::linalg::solvers::{Solve, SolveLstsq};
use faer::{Mat, MatRef};

use super::{exact, scaled};
use crate::{Error, Result};

/// A balanced matrix this near to a singular one has a solution with no reliable digit.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// Most matrices balance in fewer than ten sweeps, but a banded one in wild units takes hundreds. So the limit is on
/// the cells that all sweeps read.
const BALANCING_CELLS: usize = 1 << 28;

/// Solves `a x = b`: exactly for a square system, and by least squares for a tall one.
pub fn solve(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let (rows, cols) = a.shape();
    let [row_units, col_units] = if rows == cols {
        balance(a)
    } else {
        // Scaling the rows of a tall system would weigh its equations.
        [vec![1.0; rows], a.col_iter().map(|col| exact(col.norm_l2().recip())).collect()]
    };
    let ones = vec![1.0; b.ncols()];
    let (a, b) = (scaled(a, &row_units, &col_units), scaled(b, &row_units, &ones));
    let x = if rows == cols {
        let lu = a.partial_piv_lu();
        // Pivots can hide a dependence. One round of inverse iteration finds the least singular value if it is tiny.
        let weakest = lu.solve(Mat::from_fn(rows, 1, |row, _| (row as f64 + 1.0).sqrt().sin()));
        let least = weakest.norm_l2() / lu.solve_transpose(&weakest).norm_l2();
        (least > ROUNDING / 4.0).then(|| lu.solve(&b))
    } else {
        let qr = a.col_piv_qr();
        (0..cols).all(|k| qr.thin_R()[(k, k)].abs() > ROUNDING * (rows as f64).sqrt()).then(|| qr.solve_lstsq(&b))
    };
    let x = x.ok_or_else(|| {
        Error::invalid("the matrix is singular, so the system has no single solution")
            .with_help("look for columns that are constant or follow from others, or add a small ridge to the diagonal")
    })?;
    Ok(scaled(x.as_ref(), &col_units, &ones))
}

pub fn determinant(a: MatRef<'_, f64>) -> f64 {
    let [row_units, col_units] = balance(a);
    let lu = scaled(a, &row_units, &col_units).partial_piv_lu();
    let pivots = || lu.U().diagonal().column_vector().iter().copied();
    // After a zero pivot the others are NaN.
    if !pivots().all(f64::is_normal) {
        return 0.0;
    }
    let (mut order, mut sign) = (lu.P().arrays().0.to_vec(), 1.0);
    for row in 0..order.len() {
        while order[row] != row {
            let home = order[row];
            order.swap(row, home);
            sign = -sign;
        }
    }
    // The exponent is kept apart, so that only the result can overflow.
    let factors = pivots().chain(row_units.iter().chain(&col_units).map(|unit| unit.recip()));
    let (fraction, exponent) = factors.fold((sign, 0), |(fraction, exponent), factor| {
        let (fraction, more) = libm::frexp(fraction * factor);
        (fraction, exponent + more)
    });
    libm::ldexp(fraction, exponent)
}

/// Factors for the rows and columns of a square matrix, after which the absolute values in each add up to about one
/// (Knight, Ruiz and Uçar, 2014).
fn balance(a: MatRef<'_, f64>) -> [Vec<f64>; 2] {
    let mut units = [vec![1.0; a.nrows()], vec![1.0; a.ncols()]];
    for _ in 0..(BALANCING_CELLS / a.nrows().pow(2)).clamp(100, 10_000) {
        let mut sums = [vec![0.0; a.nrows()], vec![0.0; a.ncols()]];
        for (row, cells) in a.row_iter().enumerate() {
            for (col, cell) in cells.iter().enumerate() {
                let size = cell.abs() * units[0][row] * units[1][col];
                sums[0][row] += size;
                sums[1][col] += size;
            }
        }
        if sums.iter().flatten().all(|sum: &f64| (sum - 1.0).abs() < 0.1) || sums.iter().any(|it| it.contains(&0.0)) {
            break;
        }
        for (unit, sum) in units.iter_mut().flatten().zip(sums.iter().flatten()) {
            *unit /= sum.min(f64::MAX).sqrt();
        }
    }
    units.map(|units| units.into_iter().map(exact).collect())
}
