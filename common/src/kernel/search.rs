//! Looking cells up in a sorted table.

use std::hint::select_unpredictable;

use crate::{Dense, Matrix, Result, bail};

/// So many binary searches advance in lockstep, so that their waits for memory overlap.
const SEARCHES: usize = 8;

/// See [`Op::SearchSorted`](crate::op::Op::SearchSorted).
pub fn search_sorted(x: &Matrix, table: &Matrix, exact: bool) -> Result<Matrix> {
    // A sparse table would be made dense anew for each block.
    let Matrix::Dense(table) = table else { bail!("the table of a search must be dense") };
    let (x, keys, values) = (x.to_dense()?, table.row(0), table.row(1));
    let out = Dense::written(x.shape(), |out| {
        if keys.is_empty() {
            out.fill(f64::NAN);
            return Ok(());
        }
        for (out, cells) in out.chunks_mut(SEARCHES).zip(x.cells().chunks(SEARCHES)) {
            let sought = std::array::from_fn(|at| cells[at.min(cells.len() - 1)]);
            for ((out, cell), at) in out.iter_mut().zip(sought).zip(lower_bounds(keys, sought)) {
                let at = at.min(keys.len() - 1);
                let is_found = (keys[at] == cell) | (!exact & (keys[at] > cell));
                *out = select_unpredictable(is_found, values[at] + 0.0, f64::NAN);
            }
        }
        Ok(())
    });
    Ok(out?.into())
}

/// For each cell, how many keys are below it.
#[inline(always)]
fn lower_bounds(keys: &[f64], cells: [f64; SEARCHES]) -> [usize; SEARCHES] {
    let (mut bounds, mut span) = ([0; SEARCHES], keys.len());
    while span > 0 {
        let step = span.div_ceil(2);
        let probes = &keys[step - 1..];
        for (bound, cell) in bounds.iter_mut().zip(cells) {
            *bound = select_unpredictable(probes[*bound] < cell, *bound + step, *bound);
        }
        span -= step;
    }
    bounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_those_of_a_plain_search_at_every_length() {
        let cells: Vec<f64> = (-1..87).map(|half| f64::from(half) / 2.0).collect();
        for length in 0..40 {
            let keys: Vec<f64> = (0..length).map(|key| f64::from(key - key % 3 / 2)).collect();
            for &cells in cells.as_chunks().0 {
                assert_eq!(lower_bounds(&keys, cells), cells.map(|cell| keys.partition_point(|&key| key < cell)));
            }
        }
    }
}
