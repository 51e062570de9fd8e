//! Groups and joins by key. Each kernel goes through its rows a piece at a time, and holds something in memory only
//! for each different key.

mod by_sorting;
mod join;
mod key_table;
mod numbering;
mod summary;

use std::ops::Range;

pub use self::join::count_pairs;
pub(crate) use self::join::take;
pub use self::summary::group;
use crate::data::Stored;
use crate::op::Keyed;
use crate::{Dense, Result, Shape, ensure};

pub fn run(op: &Keyed, inputs: &[&Stored], shape: Shape) -> Result<Stored> {
    match op {
        Keyed::Group(keys) => group(keys, inputs[0], inputs[0].spill()),
        Keyed::CountGroups => summary::count_groups(inputs[0]).map(Stored::from),
        Keyed::Summarise { summary, .. } => summary::summarise(*summary, inputs, shape).map(Stored::from),
        Keyed::Match { keys, relationship, .. } => join::match_keys(keys, inputs[0], inputs[1], *relationship),
        Keyed::CountPairs(join) => join::count_pairs(*join, inputs[0]).map(Stored::from),
        Keyed::Pair { join, .. } => join::pair(*join, inputs[0], shape),
        Keyed::Take { side, gap } => join::take(&inputs[0].whole()?, *side, inputs[1], *gap).map(Stored::from),
    }
}

/// Visits these rows of an index or of keys a piece at a time, each with the number of rows before it among them.
pub fn for_pieces(x: &Stored, rows: Range<usize>, mut visit: impl FnMut(usize, &Dense) -> Result<()>) -> Result<()> {
    x.pieces_within(rows.clone()).try_for_each(|piece| {
        let (own, piece) = piece?;
        visit(own.start - rows.start, &*piece.to_dense()?)
    })
}

/// A cell of an index as a position from 0, or None if it is NaN.
#[inline]
pub fn position(number: f64) -> Option<usize> {
    (number as u32 as usize).checked_sub(1)
}

/// The greatest number in an index, which must be at most its length. A request can pass any matrix as an index, so no
/// table is sized by its numbers before this check.
pub fn greatest(index: &Stored) -> Result<usize> {
    let greater = |greatest: f64, number: f64| if number > greatest { number } else { greatest };
    let (mut greatest, rows) = (0.0, index.shape().rows);
    for_pieces(index, 0..rows, |_, piece| {
        // Separate lanes do not wait for each other.
        let (lanes, rest) = piece.cells().as_chunks::<8>();
        let lanes = lanes.iter().fold([0.0; 8], |all, next| std::array::from_fn(|at| greater(all[at], next[at])));
        greatest = lanes.iter().chain(rest).copied().fold(greatest, greater);
        Ok(())
    })?;
    ensure!(greatest <= rows as f64, "this is not an index of keys");
    Ok(greatest as usize)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::op::{Join, KeyKind, Relationship};

    /// Keys in runs of three that come back later, with some missing.
    fn keys(rows: usize, stride: usize) -> Vec<f64> {
        (0..rows).map(|row| if row % 101 == 0 { f64::NAN } else { (row / 3 * stride % 20_011) as f64 }).collect()
    }

    fn column(cells: &[f64]) -> Stored {
        crate::Matrix::from_cells(Shape::new(cells.len(), 1), cells).unwrap().into()
    }

    fn positions(index: &Stored) -> Vec<Option<usize>> {
        index.whole().unwrap().stored().iter().map(|&number| position(number)).collect()
    }

    #[test]
    fn groups_are_numbered_by_their_first_rows_across_batches() {
        let (keys, mut seen) = (keys(150_000, 7), HashMap::new());
        let expected = Vec::from_iter(keys.iter().map(|key| {
            let next = seen.len();
            (!key.is_nan()).then(|| *seen.entry(key.to_bits()).or_insert(next))
        }));
        assert!(positions(&group(&[KeyKind::Number], &column(&keys), None).unwrap()) == expected);
    }

    #[test]
    fn pairs_are_in_the_order_of_both_sides_across_tasks() {
        let (left, right, mut rows_of) = (keys(40_000, 7), keys(35_000, 11), HashMap::<u64, Vec<_>>::new());
        for (row, key) in right.iter().enumerate().filter(|(_, key)| !key.is_nan()) {
            rows_of.entry(key.to_bits()).or_default().push(Some(row));
        }
        let index = join::match_keys(&[KeyKind::Number], &column(&left), &column(&right), Relationship::ManyToMany);
        let index = index.unwrap();
        for keeps_unmatched in [false, true] {
            let (mut expected, unmatched) = (Vec::new(), vec![None; keeps_unmatched.into()]);
            for (row, key) in left.iter().enumerate() {
                let others = rows_of.get(&key.to_bits()).unwrap_or(&unmatched);
                expected.extend(others.iter().flat_map(|&other| [Some(row), other]));
            }
            let join = Join { left_rows: left.len(), keeps_unmatched };
            assert!(positions(&join::pair(join, &index, Shape::new(expected.len() / 2, 2)).unwrap()) == expected);
        }
    }
}
