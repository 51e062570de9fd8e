//! Groups and joins by key. Each kernel but [`join::take`] has a range whole.

mod join;
mod key_table;
mod numbering;
mod summary;

use crate::op::Keyed;
use crate::{Matrix, Result, Shape, ensure};

pub fn run(op: &Keyed, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    match op {
        Keyed::Group(keys) => summary::group(keys, inputs[0]),
        Keyed::CountGroups => summary::count_groups(inputs[0]),
        Keyed::Summarise { summary, .. } => summary::summarise(*summary, inputs, shape),
        Keyed::Match { keys, relationship, .. } => join::match_keys(keys, inputs[0], inputs[1], *relationship),
        Keyed::CountPairs(join) => join::count_pairs(*join, inputs[0]),
        Keyed::Pair { join, .. } => join::pair(*join, inputs[0], shape),
        Keyed::Take { side, gap } => join::take(inputs[0], *side, inputs[1], *gap),
    }
}

/// A cell of an index as a position from 0, or None if it is NaN.
#[inline]
pub fn position(number: f64) -> Option<usize> {
    (number as u32 as usize).checked_sub(1)
}

/// The greatest number in an index, which must be at most its length. A request can pass any matrix as an index, so no
/// table is sized by its numbers before this check.
fn greatest(numbers: &[f64]) -> Result<usize> {
    let greater = |greatest: f64, number: f64| if number > greatest { number } else { greatest };
    // Separate lanes do not wait for each other.
    let (lanes, rest) = numbers.as_chunks::<8>();
    let lanes = lanes.iter().fold([0.0; 8], |all, next| std::array::from_fn(|at| greater(all[at], next[at])));
    let greatest = lanes.iter().chain(rest).copied().fold(0.0, greater);
    ensure!(greatest <= numbers.len() as f64, "this is not an index of keys");
    Ok(greatest as usize)
}
