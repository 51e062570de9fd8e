//! The inputs of a reduction that takes several, arranged so that the values behind each cell of the result are slices.

use super::arrange::transpose;
use super::simd::vectorised;
use crate::op::Over;
use crate::{Dense, Matrix, Result, Shape, ensure};

/// For each input, a matrix with a row for each cell of the result.
pub fn lines(over: Over, inputs: &[&Matrix]) -> Result<Vec<Dense>> {
    let Shape { rows, cols } = inputs[0].shape();
    let arranged = |input: &&Matrix| match over {
        Over::Cols => Ok(input.to_dense()?.into_owned()),
        Over::Rows if cols != 1 => Ok(transpose(input)?.to_dense()?.into_owned()),
        Over::Rows | Over::All => Ok(input.to_dense()?.reshaped(Shape::new(1, rows * cols))),
    };
    inputs.iter().map(arranged).collect()
}

pub fn check_weights(weights: &Matrix) -> Result<()> {
    let has_negative = vectorised(
        #[inline(always)]
        || weights.stored().iter().fold(false, |found, &weight| found | (weight < 0.0)),
    );
    ensure!(!has_negative, "a weight is negative; weights count how often a row occurs");
    Ok(())
}
