//! Looking cells up in a sorted table.

use crate::memory::Buffer;
use crate::{Dense, Matrix, Result, bail};

/// See [`Op::SearchSorted`](crate::op::Op::SearchSorted).
pub fn search_sorted(x: &Matrix, table: &Matrix, exact: bool) -> Result<Matrix> {
    // A sparse table would be made dense anew for each block.
    let Matrix::Dense(table) = table else { bail!("the table of a search must be dense") };
    let (x, keys, values) = (x.to_dense()?, table.row(0), table.row(1));
    let found = lower_bounds(keys, x.cells())?;
    let cells = x.cells().iter().zip(found.iter()).map(|(&cell, &at)| match keys.get(at) {
        Some(&key) if key == cell || (!exact && key > cell) => values[at] + 0.0,
        _ => f64::NAN,
    });
    Ok(Dense::new(x.shape(), Buffer::collect(cells)?).into())
}

/// For each cell, how many keys are below it. The binary searches advance in lockstep, so that their cache misses
/// overlap.
fn lower_bounds(keys: &[f64], cells: &[f64]) -> Result<Buffer<usize>> {
    let (mut bounds, mut span) = (Buffer::filled(cells.len(), 0)?, keys.len());
    while span > 0 {
        let step = span.div_ceil(2);
        for (bound, &cell) in bounds.iter_mut().zip(cells) {
            *bound += step * usize::from(keys[*bound + step - 1] < cell);
        }
        span -= step;
    }
    Ok(bounds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_those_of_a_plain_search_at_every_length() {
        let cells: Vec<f64> = (-1..80).map(|half| f64::from(half) / 2.0).collect();
        for length in 0..40 {
            let keys: Vec<f64> = (0..length).map(|key| f64::from(key - key % 3 / 2)).collect();
            let expected = cells.iter().map(|&cell| keys.partition_point(|&key| key < cell));
            assert_eq!(*lower_bounds(&keys, &cells).unwrap(), expected.collect::<Vec<_>>());
        }
    }
}
