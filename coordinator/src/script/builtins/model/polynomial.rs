//! Polynomials that are orthonormal over the values of a column, by the recurrence of Forsythe (1957).

use std::ops::RangeInclusive;

use fedra_common::op::{Axis, Binary};
use fedra_common::{Result, bail, ensure};
use fedra_planner::graph::{Graph, Tensor};

use crate::exec::frame::with_scalar;

/// From the mean and the sums of the powers 0 to twice the degree around it: the mean, the constant polynomial's
/// length, and then a shift and a length for each step of the recurrence. This is the method of Golub and Welsch (1969).
pub fn recurrence(mean: f64, sums: &[f64]) -> Result<Vec<f64>> {
    let degree = sums.len() / 2;
    let mut root = vec![vec![0.0; degree + 1]; degree + 1];
    for row in 0..=degree {
        for col in row..=degree {
            let rest = sums[row + col] - root[..row].iter().map(|above| above[row] * above[col]).sum::<f64>();
            ensure!(
                col > row || rest > 1e-9 * sums[2 * row],
                "the column has too few different values, or too skewed ones, for this degree; `ns` suits those better"
            );
            root[row][col] = if col == row { rest.sqrt() } else { rest / root[row][row] };
        }
    }
    let lean = |row: usize| root[row][row + 1] / root[row][row];
    let step =
        |row: usize| [lean(row) - if row > 0 { lean(row - 1) } else { 0.0 }, root[row + 1][row + 1] / root[row][row]];
    Ok([mean, root[0][0]].into_iter().chain((0..degree).flat_map(step)).collect())
}

/// A column for each degree from 1.
pub fn basis(graph: &mut Graph, x: &Tensor, recurrence: &[f64]) -> Result<Tensor> {
    let ([[mean, first_length], steps @ ..], []) = recurrence.as_chunks() else {
        bail!("these are not the coefficients of `poly`")
    };
    let centred = with_scalar(graph, x, Binary::Subtract, *mean)?;
    let (mut before, mut last, mut columns) = (graph.scalar(0.0)?, graph.scalar(1.0 / first_length)?, Vec::new());
    for &[shift, length] in steps {
        let shifted = with_scalar(graph, &centred, Binary::Subtract, shift)?;
        let raised = graph.zip(Binary::Multiply, vec![shifted, last.clone()])?;
        let next = graph.zip(Binary::Subtract, vec![raised, before])?;
        before = with_scalar(graph, &last, Binary::Multiply, length)?;
        last = with_scalar(graph, &next, Binary::Divide, length)?;
        columns.push(last.clone());
    }
    graph.bind(Axis::Cols, &columns)
}

/// The plain powers of a column.
pub fn powers(graph: &mut Graph, x: &Tensor, exponents: RangeInclusive<usize>) -> Result<Tensor> {
    let columns = exponents.map(|exponent| with_scalar(graph, x, Binary::Power, exponent as f64));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    graph.bind(Axis::Cols, &columns)
}
