//! Finds the distinct values of a matrix, and how many rows hold each.

use rayon::slice::ParallelSliceMut;

use crate::data::DistinctValues;
use crate::memory::Buffer;
use crate::{Matrix, Result, Shape};

/// The distinct values other than NaN, with their row counts. A row counts once for a value, however many of its cells
/// hold it.
pub(crate) fn of(x: &Matrix) -> Result<DistinctValues> {
    let Shape { rows, cols } = x.shape();
    if let (Matrix::Dense(column), 1) = (x, cols)
        && let Some(few) = count_few(column.cells())
    {
        return collect(few.into_iter());
    }
    let mut values = Buffer::with_capacity(x.stored().iter().filter(|cell| !cell.is_nan()).count())?;
    let mut rows_with_zero = 0;
    for row in 0..rows {
        let (start, cells) = (values.len(), x.stored_in_row(row));
        rows_with_zero += u64::from(cells.len() < cols || cells.contains(&0.0));
        cells.iter().filter(|&&cell| cell != 0.0 && !cell.is_nan()).try_for_each(|&cell| values.push(cell))?;
        if values.len() > start + 1 {
            let kept = deduplicate(&mut values[start..]);
            values.truncate(start + kept);
        }
    }
    values.par_sort_unstable_by(f64::total_cmp);
    let (negative, positive) = values.split_at(values.partition_point(|&value| value < 0.0));
    let zero = (rows_with_zero > 0).then_some((0.0, rows_with_zero));
    collect(runs(negative).chain(zero).chain(runs(positive)))
}

/// The rising values of a column with their counts, unless they are so many that sorting the cells is as fast.
fn count_few(cells: &[f64]) -> Option<Vec<(f64, u64)>> {
    const FEW: usize = 1 << 12;
    let mut counts = foldhash::HashMap::<u64, u64>::default();
    for cells in cells.chunks(FEW) {
        for cell in cells.iter().filter(|cell| !cell.is_nan()) {
            *counts.entry((cell + 0.0).to_bits()).or_default() += 1;
        }
        if counts.len() > FEW {
            return None;
        }
    }
    let mut counts = Vec::from_iter(counts.into_iter().map(|(bits, count)| (f64::from_bits(bits), count)));
    counts.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    Some(counts)
}

/// The distinct values of many ranges together. It holds no more than a few times its result, and sorts each value a few
/// times however many ranges there are.
#[derive(Default)]
pub(crate) struct Union {
    ranges: Vec<DistinctValues>,
    /// How many values those have together.
    length: usize,
}

impl Union {
    pub fn add(&mut self, range: DistinctValues) -> Result<()> {
        self.length += range.values().len();
        self.ranges.push(range);
        if self.length >= 2 * self.ranges[0].values().len() {
            self.ranges = vec![merge(&self.ranges)?];
            self.length = self.ranges[0].values().len();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<DistinctValues> {
        merge(&self.ranges)
    }
}

fn merge(ranges: &[DistinctValues]) -> Result<DistinctValues> {
    if let [only] = ranges {
        return Ok(only.clone());
    }
    let mut all = Buffer::collect_all(ranges.iter().flat_map(DistinctValues::iter))?;
    all.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let total = |same: &[(f64, u64)]| same.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
    collect(all.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, total(same))))
}

/// Moves one of each value to the front, and returns how many those are.
fn deduplicate(values: &mut [f64]) -> usize {
    values.sort_unstable_by(f64::total_cmp);
    let mut kept = 0;
    for at in 0..values.len() {
        values[kept] = values[at];
        kept += usize::from(kept == 0 || values[kept - 1] != values[at]);
    }
    kept
}

/// Each value of a sorted slice, with how often it occurs there.
fn runs(sorted: &[f64]) -> impl Iterator<Item = (f64, u64)> + Clone {
    sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64))
}

fn collect(entries: impl Iterator<Item = (f64, u64)> + Clone) -> Result<DistinctValues> {
    let length = entries.clone().count();
    let (mut values, mut counts) = (Buffer::with_capacity(length)?, Buffer::with_capacity(length)?);
    for (value, count) in entries {
        values.push(value)?;
        counts.push(count)?;
    }
    DistinctValues::new(values, counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_counts_once_in_either_form_and_ranges_add_up() {
        let cells = [2.0, 2.0, -1.0, 0.0, f64::NAN, -0.0, 2.0, 0.0, 7.0];
        let dense = Matrix::from_cells(Shape::new(3, 3), &cells).unwrap();
        let ranges = [of(&dense.slice_rows(0..2)).unwrap(), of(&dense.slice_rows(2..3)).unwrap()];
        let sparse: Matrix = dense.to_sparse().unwrap().into_owned().into();
        for distinct in [of(&dense), of(&sparse), merge(&ranges)] {
            assert_eq!(Vec::from_iter(distinct.unwrap().iter()), [(-1.0, 1), (0.0, 2), (2.0, 2), (7.0, 1)]);
        }
    }
}
