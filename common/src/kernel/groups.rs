//! Sums, means and moments of each column within groups of rows.
//!
//! Dense values are added to their groups in doubles, in the order of the rows. If that leaves the range of doubles, or
//! the values are sparse, the rows are sorted by group and each group is taken by itself.

use rayon::prelude::*;

use super::arrange::transpose;
use super::moments::{self, distance};
use super::simd::{plus, vectorised};
use super::sum;
use super::weights::check_weights;
use super::wide::{self, Wide};
use crate::data::BLOCK_ROWS;
use crate::memory::Buffer;
use crate::op::{Reduction, two_sum};
use crate::{Dense, Matrix, Result, Shape, Sparse};

/// The cells of the partial result, `cols` wide, for each column of `x` under each column of weights in `members`.
pub fn state(reduction: Reduction, members: &Matrix, x: &Matrix, cols: usize) -> Result<Matrix> {
    let is_sum = matches!(reduction, Reduction::Sum | Reduction::Mean);
    let shape = Shape::new(if is_sum { sum::fields(reduction) } else { moments::fields(reduction) }, cols);
    check_weights(members)?;
    let (members, mut cells) = (members.to_sparse()?, Buffer::filled(shape.cells(), Wide::ZERO)?);
    let is_done = match x {
        Matrix::Dense(x) if is_sum => Memberships { members: &members, x }.write_sums(reduction, &mut cells)?,
        Matrix::Dense(x) => Memberships { members: &members, x }.write_moments(reduction, &mut cells)?,
        Matrix::Sparse(_) => false,
    };
    if !is_done {
        let by_group = transpose(&members.into_owned().into())?;
        let by_group = by_group.to_sparse()?;
        let states = cells.par_chunks_mut((x.shape().cols * shape.rows).max(1)).enumerate();
        states.for_each(|(group, state)| {
            state.fill(Wide::ZERO);
            match reduction {
                Reduction::Sum | Reduction::Mean => sum::add_rows(reduction, state, x, by_group.entries(group)),
                _ => add_moments(reduction, state, x, by_group.row(group)),
            }
        });
    }
    wide::pack(shape, |field, col| cells[col * shape.rows + field])
}

fn add_moments(reduction: Reduction, state: &mut [Wide], x: &Matrix, (rows, weights): (&[u32], &[f64])) {
    let mut values = [0.0; BLOCK_ROWS];
    for (rows, weights) in rows.chunks(BLOCK_ROWS).zip(weights.chunks(BLOCK_ROWS)) {
        for (col, state) in state.chunks_exact_mut(moments::fields(reduction)).enumerate() {
            values.iter_mut().zip(rows).for_each(|(value, &row)| *value = x.get(row as usize, col));
            moments::add_weighted(reduction, state, &values[..rows.len()], weights);
        }
    }
}

/// Four sums with their rounding errors, which fill a cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Sums {
    sums: [f64; 4],
    errors: [f64; 4],
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, terms: [f64; 4]) {
        for ((sum, error), term) in self.sums.iter_mut().zip(&mut self.errors).zip(terms) {
            let (total, lost) = two_sum(*sum, term);
            (*sum, *error) = (total, *error + lost);
        }
    }

    fn totals(&self) -> [f64; 4] {
        plus(self.sums, self.errors)
    }
}

/// The rows of a dense matrix, with their weights in the groups.
#[derive(Clone, Copy)]
struct Memberships<'a> {
    members: &'a Sparse,
    x: &'a Dense,
}

impl Memberships<'_> {
    /// Visits each value with its weight, row after row, and with the cell of the result that is its group's and column's.
    fn for_each(self, mut visit: impl FnMut(usize, f64, f64)) {
        let (members, cells, cols) = (self.members, self.x.cells(), self.x.shape().cols);
        let (groups, weights, starts) = (members.columns(), members.values(), members.starts());
        vectorised(
            #[inline(always)]
            || {
                // This is the usual case, and a loop over each row's one group and one value would take twice as long.
                if cols == 1 && starts.iter().zip(&starts[1..]).fold(true, |all, (start, end)| all & (end - start == 1))
                {
                    for ((&group, &weight), &value) in groups.iter().zip(weights).zip(cells) {
                        visit(group as usize, value, weight);
                    }
                    return;
                }
                for (row, &[start, end]) in cells.chunks_exact(cols.max(1)).zip(starts.array_windows()) {
                    for at in start - starts[0]..end - starts[0] {
                        for (cell, &value) in (groups[at] as usize * cols..).zip(row) {
                            visit(cell, value, weights[at]);
                        }
                    }
                }
            },
        );
    }

    /// Writes the sums or means, unless one has left the range of doubles.
    fn write_sums(self, reduction: Reduction, cells: &mut [Wide]) -> Result<bool> {
        let states = cells.chunks_exact_mut(sum::fields(reduction));
        let mut all = Buffer::filled(states.len(), Sums::default())?;
        let sums = &mut all[..];
        self.for_each(
            #[inline(always)]
            |cell, x, w| {
                let x = distance(x, 0.0, w);
                sums[cell].add([x * w, w, x.abs(), x.mul_add(w, -(x * w))]);
            },
        );
        Ok(states.zip(sums).all(|(state, Sums { sums, errors })| {
            sum::write_products(state, [sums[0], errors[0] + sums[3], sums[2]], [sums[1], errors[1]])
        }))
    }

    /// Writes the moments, unless some group's spread or weight is extreme. Distances are taken from each group's first
    /// value, and again from its mean if that has cost too many digits.
    fn write_moments(self, reduction: Reduction, cells: &mut [Wide]) -> Result<bool> {
        const MAX_CANCELLATION: f64 = 64.0;
        let (states, has_higher) =
            (cells.chunks_exact_mut(moments::fields(reduction)), reduction == Reduction::Moments);
        let mut centres = Buffer::filled(states.len(), f64::NAN)?;
        let mut lower = self.lower_powers(&mut centres)?;
        let is_off_centre = |[weight, s1, s2, _]: [f64; 4]| MAX_CANCELLATION * (s2 - s1 * (s1 / weight)) < s2;
        if has_higher || lower.iter().map(Sums::totals).any(is_off_centre) {
            centres.iter_mut().zip(lower.iter()).for_each(|(centre, it)| *centre += it.sums[1] / it.sums[0]);
            lower = self.lower_powers(&mut centres)?;
        }
        let mut higher = Buffer::filled(if has_higher { centres.len() } else { 0 }, Sums::default())?;
        if has_higher {
            self.for_each(|cell, x, w| higher[cell].add(moments::powers(distance(x, centres[cell], w), w)));
        }
        Ok(states.enumerate().all(|(cell, state)| {
            let [weight, s1, s2, spread] = lower[cell].totals();
            let powers = higher.get(cell).map_or([s1, s2, 0.0, 0.0], Sums::totals);
            moments::write_powers(state, weight, centres[cell], powers, spread)
        }))
    }

    /// For each cell of the result: its weight, the sums of the distances to its centre and of their squares, and that of
    /// their sizes. A centre that is NaN becomes the first value with weight.
    fn lower_powers(self, centres: &mut [f64]) -> Result<Buffer<Sums>> {
        let mut all = Buffer::filled(centres.len(), Sums::default())?;
        let sums = &mut all[..];
        self.for_each(
            #[inline(always)]
            |cell, x, w| {
                if centres[cell].is_nan() && w != 0.0 {
                    centres[cell] = x;
                }
                let d = distance(x, centres[cell], w);
                sums[cell].add([w, w * d, w * d * d, d.abs()]);
            },
        );
        Ok(all)
    }
}
