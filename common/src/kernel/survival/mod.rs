//! The partial likelihood of Cox (1972), with tied events by Breslow (1974) or Efron (1977), and the terms of the
//! log-rank test (Mantel, 1966).
//!
//! One op sorts, scans and reduces. The sums over a risk set mix a few rows at a time, so they never become a value
//! that another op could read.

mod contributions;
mod event_times;
mod general;
mod plain;
mod span_tree;
mod timeline;

pub use self::contributions::Contributions;
use crate::data::Stored;
use crate::op::{CoxForm, Ties};
use crate::{Dense, Matrix, Result, Shape};

/// The columns of the input. The score is the last before the features, and the plain form has it right after the event.
const STRATUM: usize = 0;
const TIME: usize = 1;
const EVENT: usize = 2;
const ENTRY: usize = 3;
const WEIGHT: usize = 4;
const MARK: usize = 5;

/// The log-likelihood in the first cell, its gradient beside and below that, and the information matrix in the
/// rest. All is NaN if an input is not finite.
pub(crate) fn partial_likelihood(ties: Ties, form: CoxForm, rows: &Stored, shape: Shape) -> Result<Matrix> {
    if !is_finite(rows)? {
        return Ok(Dense::filled(shape, f64::NAN)?.into());
    }
    match form {
        CoxForm::Plain => plain::terms(ties, rows, shape),
        CoxForm::General | CoxForm::Residuals => general::terms(ties, form, rows, shape),
    }
}

fn is_finite(rows: &Stored) -> Result<bool> {
    for piece in rows.pieces() {
        if !piece?.1.stored().iter().all(|cell| cell.is_finite()) {
            return Ok(false);
        }
    }
    Ok(true)
}
