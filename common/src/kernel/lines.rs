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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::pipeline::apply;
    use crate::op::{Op, Reduction};

    #[test]
    fn a_cell_of_no_weight_is_absent_along_any_axis() {
        let shape = Shape::new(300, 5);
        let weight = |row: usize, col: usize| ((row * 7 + col * 3) % 4) as f64;
        let value = |row: usize, col: usize| match weight(row, col) {
            0.0 => [f64::NAN, f64::INFINITY, 1e300][row % 3],
            _ => ((row * row + 5 * col) % 11) as f64,
        };
        let [x, w] = [Dense::from_fn(shape, value), Dense::from_fn(shape, weight)].map(|it| Matrix::from(it.unwrap()));
        for over in [Over::Rows, Over::Cols, Over::All] {
            let [means, variances, deviations] = [Reduction::Mean, Reduction::Variance, Reduction::Deviation]
                .map(|reduction| apply(&Op::Reduce(reduction, over), &[&x, &w]).unwrap());
            for at in 0..means.shape().cells() {
                let cells = (0..shape.rows).flat_map(|row| (0..shape.cols).map(move |col| (row, col)));
                let own =
                    cells.filter(|&(row, col)| over == Over::All || at == if over == Over::Rows { col } else { row });
                let repeated: Vec<f64> =
                    own.flat_map(|(row, col)| vec![value(row, col); weight(row, col) as usize]).collect();
                let count = repeated.len() as f64;
                let mean = repeated.iter().sum::<f64>() / count;
                let variance = repeated.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0);
                assert_eq!(means.stored()[at], mean);
                assert!((variances.stored()[at] - variance).abs() < 1e-11, "{over:?} {at}");
                assert_eq!(deviations.stored()[at], variances.stored()[at].sqrt());
            }
        }
    }
}
