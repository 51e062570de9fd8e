//! The weights of a reduction.

use super::simd::vectorised;
use crate::{Matrix, Result, ensure};

pub fn check_weights(weights: &Matrix) -> Result<()> {
    let has_negative = vectorised(
        #[inline(always)]
        || weights.stored().iter().fold(false, |found, &weight| found | (weight < 0.0)),
    );
    ensure!(!has_negative, "a weight is negative; weights count how often a row occurs");
    Ok(())
}
