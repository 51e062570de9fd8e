//! Decompositions, in the layouts that DML gives them.

use faer::{ColRef, Mat, MatRef, Side};

use super::{power_of_two_near, scaled};
use crate::{Error, Result, ensure};

/// The relative tolerance for rounding error. A matrix that is symmetric in theory, such as an inverse, is so in
/// practice to about this share of its scale.
const ROUNDING: f64 = 1e-8;

pub fn cholesky(a: MatRef<'_, f64>) -> Result<Mat<f64>> {
    ensure_symmetric(a)?;
    // A pivot that is all rounding error belongs to a singular matrix.
    let is_regular = |l: MatRef<'_, f64>| (0..a.nrows()).all(|k| l[(k, k)].powi(2) > 8.0 * f64::EPSILON * a[(k, k)]);
    let factor = a.llt(Side::Lower).ok().filter(|factor| is_regular(factor.L()));
    Ok(factor.ok_or_else(|| Error::invalid("the matrix is not positive definite"))?.L().to_owned())
}

/// A row of eigenvalues, and the eigenvectors.
pub fn eigen(a: MatRef<'_, f64>) -> Result<[Mat<f64>; 2]> {
    ensure_symmetric(a)?;
    let (a, scale_factor) = normalised(a);
    let eigen = a.self_adjoint_eigen(Side::Lower).map_err(|_| Error::invalid("the eigenvalues do not converge"))?;
    let ones = vec![1.0; a.nrows()];
    Ok([as_row(eigen.S().column_vector(), scale_factor), scaled(eigen.U(), &ones, &signs(eigen.U()))])
}

pub fn square_root(a: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let [values, vectors] = eigen(a)?;
    ensure!(
        values[(0, 0)] >= -4.0 * f64::EPSILON * a.nrows() as f64 * values.norm_max(),
        "the matrix has a negative eigenvalue, and so no real square root"
    );
    let roots: Vec<f64> = values.row(0).iter().map(|value| value.max(0.0).sqrt()).collect();
    Ok(scaled(vectors.as_ref(), &vec![1.0; a.nrows()], &roots) * vectors.transpose())
}

/// `U`, a row of singular values, and `V`.
pub fn svd(a: MatRef<'_, f64>) -> Result<[Mat<f64>; 3]> {
    let (a, scale_factor) = normalised(a);
    let svd = a.thin_svd().map_err(|_| Error::invalid("the singular values do not converge"))?;
    let (ones, signs) = (vec![1.0; a.nrows().max(a.ncols())], signs(svd.V()));
    Ok([scaled(svd.U(), &ones, &signs), as_row(svd.S().column_vector(), scale_factor), scaled(svd.V(), &ones, &signs)])
}

/// The Householder vectors and `R`, both in the shape of `a`.
pub fn qr(a: MatRef<'_, f64>) -> [Mat<f64>; 2] {
    let (a, scale_factor) = normalised(a);
    let (qr, (rows, cols)) = (a.qr(), a.shape());
    let (mut h, mut r) = (Mat::zeros(rows, cols), Mat::zeros(rows, cols));
    for k in 0..rows.min(cols) {
        // Where a column is already zero below the diagonal, faer skips the reflection. A script divides by each
        // vector's length, so the reflection along the axis stands in, which only changes the sign of a row.
        let divisor = qr.Q_coeff()[(k % qr.Q_coeff().nrows(), k)];
        if divisor.is_finite() {
            (k..rows).for_each(|row| h[(row, k)] = qr.Q_basis()[(row, k)] / divisor);
        } else {
            h[(k, k)] = 2.0;
        }
        let scale_factor = if divisor.is_finite() { scale_factor } else { -scale_factor };
        (k..cols).for_each(|col| r[(k, col)] = qr.R()[(k, col)] / scale_factor);
    }
    [h, r]
}

pub fn lu(a: MatRef<'_, f64>) -> Result<[Mat<f64>; 3]> {
    let (lu, size) = (a.partial_piv_lu(), a.nrows());
    ensure!((0..size).all(|k| lu.U()[(k, k)] != 0.0), "the matrix is singular, so `lu` finds no pivot");
    let p = Mat::from_fn(size, size, |row, col| f64::from(lu.P().arrays().0[row] == col));
    Ok([p, lu.L().to_owned(), lu.U().to_owned()])
}

fn ensure_symmetric(a: MatRef<'_, f64>) -> Result<()> {
    let noise = 64.0 * f64::EPSILON * a.norm_max();
    let mirrors = |row: usize, col: usize| {
        let scale = (a[(row, row)].abs().sqrt() * a[(col, col)].abs().sqrt()).max(a[(row, col)].abs());
        (a[(row, col)] - a[(col, row)]).abs() <= ROUNDING * scale + noise
    };
    if (0..a.nrows()).all(|row| (0..row).all(|col| mirrors(row, col))) {
        return Ok(());
    }
    Err(Error::invalid("the matrix is not symmetric").with_help("if only rounding is to blame, use `(A + t(A)) / 2`"))
}

/// Scales the matrix by a power of two so that its squares stay within the range of doubles. Returns it and that scale.
fn normalised(a: MatRef<'_, f64>) -> (Mat<f64>, f64) {
    let scale_factor = power_of_two_near(a.norm_max().recip().clamp(1e-300, 1e300));
    (a * faer::Scale(scale_factor), scale_factor)
}

fn as_row(values: ColRef<'_, f64>, scale_factor: f64) -> Mat<f64> {
    Mat::from_fn(1, values.nrows(), |_, k| values[k] / scale_factor)
}

/// The signs that make each vector's first largest entry positive. Rounding, and so the split of the data, would
/// otherwise choose them.
fn signs(vectors: MatRef<'_, f64>) -> Vec<f64> {
    let sign = |vector: ColRef<'_, f64>| {
        let large = (1.0 - ROUNDING) * vector.norm_max();
        vector.iter().find(|entry| entry.abs() >= large).map_or(1.0, |entry| entry.signum())
    };
    vectors.col_iter().map(sign).collect()
}
