//! Running sums, products and extremes.

use super::simd::two_sum;
use crate::memory::Buffer;
use crate::op::{self, Axis, Scan};
use crate::{Dense, Matrix, Result, Shape};

/// A running value and, for sums, the rounding error that it has collected.
type State = [f64; 2];

impl Scan {
    fn start(self) -> f64 {
        match self {
            Self::Sum | Self::Recurrence => 0.0,
            Self::Product => 1.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    /// Takes in a cell, and gives the running value.
    #[inline]
    fn step(self, [value, error]: &mut State, cell: f64) -> f64 {
        match self {
            Self::Sum | Self::Recurrence => {
                let (sum, lost) = two_sum(*value, cell);
                (*value, *error) = (sum, if lost.is_finite() { *error + lost } else { 0.0 });
            }
            Self::Product => *value *= cell,
            Self::Min => *value = op::min(*value, cell),
            Self::Max => *value = op::max(*value, cell),
        }
        *value + *error
    }
}

/// `carry` is the row of running values that the rows before these ended with.
pub fn scan(scan: Scan, axis: Axis, x: &Matrix, carry: Option<&Matrix>, shape: Shape) -> Result<Matrix> {
    let x = x.to_dense()?;
    let start = |col: usize| [carry.map_or(scan.start(), |carry| carry.get(0, col)), 0.0];
    let result = match (scan, axis) {
        (Scan::Recurrence, _) => {
            let mut last = carry.map(|carry| carry.get(0, 0));
            // A factor of zero restarts the sum, whatever came before.
            let next = |row: &[f64], last: Option<f64>| {
                row[0] + last.filter(|_| row[1] != 0.0).map_or(0.0, |last| row[1] * last)
            };
            Dense::from_fn(shape, |row, _| *last.insert(next(x.row(row), last)))
        }
        (_, Axis::Rows) => {
            let mut states = Buffer::collect((0..shape.cols).map(start))?;
            Dense::from_fn(shape, |row, col| scan.step(&mut states[col], x.row(row)[col]))
        }
        (_, Axis::Cols) => {
            let mut state = start(0);
            Dense::from_fn(shape, |row, col| {
                state = if col == 0 { start(0) } else { state };
                scan.step(&mut state, x.row(row)[col])
            })
        }
    };
    Ok(result?.into())
}
