//! Linear systems and determinants. The matrix is first equilibrated, so that it counts as singular only if its columns
//! are dependent, and never because a row or column is badly scaled.

use faer::linalg::solvers::{Solve, SolveLstsq};
use faer::{Mat, MatRef};

use super::{power_of_two_near, scaled};
use crate::{Error, Result};

/// The tolerance for singularity. An equilibrated matrix this near to a singular one has a solution with no reliable
/// digit.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// The limit on the cells that all sweeps of [`equilibrate`] read. Most matrices need fewer than ten sweeps, but a
/// badly scaled banded one takes hundreds.
const EQUILIBRATION_CELLS: usize = 1 << 28;

/// Solves `a x = b`: exactly for a square system, and by least squares for a tall one.
pub fn solve(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let (rows, cols) = a.shape();
    let [row_scales, col_scales] = if rows == cols {
        equilibrate(a)
    } else {
        // Scaling the rows of a tall system would weigh its equations.
        [vec![1.0; rows], a.col_iter().map(|col| power_of_two_near(col.norm_l2().recip())).collect()]
    };
    let ones = vec![1.0; b.ncols()];
    let (a, b) = (scaled(a, &row_scales, &col_scales), scaled(b, &row_scales, &ones));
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
    Ok(scaled(x.as_ref(), &col_scales, &ones))
}

pub fn determinant(a: MatRef<'_, f64>) -> f64 {
    let [row_scales, col_scales] = equilibrate(a);
    let lu = scaled(a, &row_scales, &col_scales).partial_piv_lu();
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
    let factors = pivots().chain(row_scales.iter().chain(&col_scales).map(|scale| scale.recip()));
    let (fraction, exponent) = factors.fold((sign, 0), |(fraction, exponent), factor| {
        let (fraction, more) = libm::frexp(fraction * factor);
        (fraction, exponent + more)
    });
    libm::ldexp(fraction, exponent)
}

/// Scale factors for the rows and columns of a square matrix, after which the absolute values in each add up to about
/// one (Knight, Ruiz and Uçar, 2014).
fn equilibrate(a: MatRef<'_, f64>) -> [Vec<f64>; 2] {
    let mut scales = [vec![1.0; a.nrows()], vec![1.0; a.ncols()]];
    for _ in 0..(EQUILIBRATION_CELLS / a.nrows().pow(2)).clamp(100, 10_000) {
        let mut sums = [vec![0.0; a.nrows()], vec![0.0; a.ncols()]];
        for (row, cells) in a.row_iter().enumerate() {
            for (col, cell) in cells.iter().enumerate() {
                let size = cell.abs() * scales[0][row] * scales[1][col];
                sums[0][row] += size;
                sums[1][col] += size;
            }
        }
        if sums.iter().flatten().all(|sum: &f64| (sum - 1.0).abs() < 0.1) || sums.iter().any(|it| it.contains(&0.0)) {
            break;
        }
        for (scale, sum) in scales.iter_mut().flatten().zip(sums.iter().flatten()) {
            *scale /= sum.min(f64::MAX).sqrt();
        }
    }
    scales.map(|scales| scales.into_iter().map(power_of_two_near).collect())
}
