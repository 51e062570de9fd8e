//! A frame's cells as a matrix.

use crate::data::frame::text_code;
use crate::op::Axis;
use crate::{Error, Matrix, Result};

/// Returns `numbers` unchanged, or an error if `codes` shows that one of its NaNs was a text. See
/// [`Op::Numbers`](crate::op::Op::Numbers).
pub fn numbers(numbers: &Matrix, codes: &Matrix, columns: Axis, first: usize) -> Result<Matrix> {
    let not_a_number = ["NaN", "nan"].map(text_code);
    for row in 0..codes.shape().rows {
        codes.try_for_non_zeros(row, |col, code| {
            if !numbers.get(row, col).is_nan() || not_a_number.contains(&code) {
                return Ok(());
            }
            let column = first + if columns == Axis::Cols { col } else { row } + 1;
            Err(Error::invalid(format!("column {column} of the frame holds text that is not a number"))
                .with_help("encode it with `recode`, `dummycode` or `hash`, or leave it out"))
        })?;
    }
    Ok(numbers.clone())
}
