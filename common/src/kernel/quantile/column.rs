//! Passes over one weighted column. None copies more of it than the values that it is asked for.

use std::ops::Range;

use super::CompensatedSum;
use crate::data::streamed::{Segment, Spool, SpoolWriter};
use crate::data::{Stored, common_pieces, spans};
use crate::kernel::arrange::transpose;
use crate::memory::{Buffer, Reservation};
use crate::{Result, ensure};

const SIGN: u64 = 1 << 63;

/// To find its own quantiles, a site cuts a long column at this many of its values, and sorts only a few segments.
const SPLITTERS: usize = 256;

/// How many values are collected before equal ones are first merged.
const UNMERGED_ENTRIES: usize = 1 << 16;

/// So many pieces are parted into their columns at once, so that each column has enough for a write.
const PIECES_PER_WRITE: usize = 4;

/// An empty spool takes about as much memory as this many of its segments.
const SEGMENTS_PER_SPOOL: usize = 4;

/// An integer key that sorts as the double does. Both zeros have one key, and NaN's is beyond the infinities'.
#[inline]
pub fn key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

/// The double that has this [`key`].
pub fn value(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

/// The ranges of keys between rising cuts. Keys before the first cut, or from the last on, are in none.
struct Segments(Buffer<u64>);

impl Segments {
    /// Segments such that each range is a run of them. `ranges` must not be empty.
    fn covering(ranges: &[(u64, u64)]) -> Result<Self> {
        let mut cuts = Buffer::with_capacity(2 * ranges.len())?;
        for &(start, end) in ranges {
            cuts.extend_from_slice(&[start, end])?;
        }
        cuts.sort_unstable();
        Ok(Self(Buffer::collect_all(cuts.chunk_by(|a, b| a == b).map(|same| same[0]))?))
    }

    fn len(&self) -> usize {
        self.0.len() - 1
    }

    #[inline]
    fn of(&self, key: u64) -> Option<usize> {
        let (first, last) = (self.0[0], self.0[self.len()]);
        (key.wrapping_sub(first) < last - first).then(|| self.0.partition_point(|&cut| cut <= key) - 1)
    }

    /// The segments of a range that starts and ends at cuts.
    fn within(&self, (start, end): (u64, u64)) -> Range<usize> {
        self.0.partition_point(|&cut| cut < start)..self.0.partition_point(|&cut| cut < end)
    }

    fn range(&self, segment: usize) -> (u64, u64) {
        (self.0[segment], self.0[segment + 1])
    }
}

/// The part of a column's distinct values, as [`Column::distinct`] gives them, that is in a range of keys.
pub fn slice(distinct: &[(u64, f64)], (start, end): (u64, u64)) -> &[(u64, f64)] {
    &distinct[distinct.partition_point(|&(key, _)| key < start)..distinct.partition_point(|&(key, _)| key < end)]
}

/// The columns of a matrix, with the weights of its rows.
pub struct Columns<'a> {
    x: &'a Stored,
    weights: &'a Stored,
    /// If `x` is streamed and has several columns, a spool of each. A query goes through a column several times, and
    /// would otherwise read all the others with it.
    apart: Vec<Stored>,
    /// The memory of those spools' lists of segments.
    _room: Reservation,
}

impl<'a> Columns<'a> {
    pub fn new(x: &'a Stored, weights: &'a Stored) -> Result<Self> {
        let (mut apart, mut room) = (Vec::new(), Reservation::default());
        if let Some(spill) = x.spill().filter(|_| x.shape().cols > 1) {
            let writes = spans(0..x.shape().rows, PIECES_PER_WRITE * x.piece_rows());
            room = Reservation::of::<(Segment, usize)>(
                (writes.len() + SEGMENTS_PER_SPOOL).saturating_mul(x.shape().cols),
            )?;
            let (file, mut segments) = (spill.storage.create()?, vec![Vec::new(); x.shape().cols]);
            for rows in writes {
                let by_column = transpose(&x.rows(rows)?)?;
                for (col, segments) in segments.iter_mut().enumerate() {
                    let mut writer = SpoolWriter::new(file.clone(), 1);
                    writer.push(transpose(&by_column.slice_rows(col..col + 1))?)?;
                    segments.extend(writer.finish()?);
                }
            }
            apart = segments.into_iter().map(|it| Spool::new(1, it).into_stored(None, spill)).collect::<Result<_>>()?;
        }
        Ok(Self { x, weights, apart, _room: room })
    }

    pub fn count(&self) -> usize {
        self.x.shape().cols
    }

    pub fn get(&self, col: usize) -> Column<'_> {
        let (x, col) = self.apart.get(col).map_or((self.x, col), |alone| (alone, 0));
        Column { x, weights: self.weights, col }
    }
}

/// One column of values, with the weights of its rows. Ranges of keys are given as their start and their end, which is
/// not included.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    x: &'a Stored,
    weights: &'a Stored,
    col: usize,
}

impl Column<'_> {
    /// Visits the value and weight of each row that has weight.
    #[inline]
    fn for_each(self, mut visit: impl FnMut(f64, f64) -> Result<()>) -> Result<()> {
        for rows in common_pieces(&[self.x, self.weights]) {
            let (x, weights) = (self.x.rows(rows.clone())?, self.weights.rows_or_broadcast(rows)?);
            let common = (weights.shape().rows == 1).then(|| weights.get(0, 0));
            for row in 0..x.shape().rows {
                let weight = common.unwrap_or_else(|| weights.get(row, 0));
                // Every pass checks this, since a row that was skipped for its sign would still count towards
                // `min_rows`.
                ensure!(weight >= 0.0 || weight.is_nan(), "a weight is negative; weights count how often a row occurs");
                if weight != 0.0 {
                    visit(x.get(row, self.col), weight)?;
                }
            }
        }
        Ok(())
    }

    /// The total weight, and whether any weight is fractional. A NaN with weight, or an infinite total, gives NaN.
    pub fn total(self) -> Result<(f64, bool)> {
        let (mut total, mut is_fractional) = (CompensatedSum::default(), false);
        self.for_each(|value, weight| {
            total.add(if value.is_nan() { value } else { weight });
            is_fractional |= weight != 1.0 && weight.fract() != 0.0;
            Ok(())
        })?;
        Ok((if total.value().is_finite() { total.value() } else { f64::NAN }, is_fractional))
    }

    fn segment_weights(self, segments: &Segments) -> Result<Buffer<CompensatedSum>> {
        let mut sums = Buffer::filled(segments.len(), CompensatedSum::default())?;
        self.for_each(|value, weight| {
            if let Some(segment) = segments.of(key(value)) {
                sums[segment].add(weight);
            }
            Ok(())
        })?;
        Ok(sums)
    }

    /// The weight in each range. The ranges may overlap.
    pub fn weigh(self, ranges: &[(u64, u64)]) -> Result<Buffer<f64>> {
        if ranges.is_empty() {
            return Ok(Buffer::new());
        }
        let segments = Segments::covering(ranges)?;
        // A tree of sums, since a difference of running sums would lose a light range that follows a heavy one.
        let (leaves, mut tree) = (segments.len(), Buffer::filled(2 * segments.len(), 0.0)?);
        for (leaf, sum) in tree[leaves..].iter_mut().zip(self.segment_weights(&segments)?.iter()) {
            *leaf = sum.value();
        }
        for node in (1..leaves).rev() {
            tree[node] = tree[2 * node] + tree[2 * node + 1];
        }
        Buffer::collect(ranges.iter().map(|&range| {
            let within = segments.within(range);
            let (mut from, mut to, mut weight) = (leaves + within.start, leaves + within.end, 0.0);
            while from < to {
                if from % 2 == 1 {
                    weight += tree[from];
                }
                if to % 2 == 1 {
                    weight += tree[to - 1];
                }
                (from, to) = (from.div_ceil(2), to / 2);
            }
            weight
        }))
    }

    /// The keys that occur in any of the ranges, in rising order, each with its weight.
    pub fn distinct(self, ranges: &[(u64, u64)]) -> Result<Buffer<(u64, f64)>> {
        if ranges.is_empty() {
            return Ok(Buffer::new());
        }
        let segments = Segments::covering(ranges)?;
        let mut depth = Buffer::filled(segments.len() + 1, 0_isize)?;
        for &range in ranges {
            let within = segments.within(range);
            depth[within.start] += 1;
            depth[within.end] -= 1;
        }
        for segment in 1..depth.len() {
            depth[segment] += depth[segment - 1];
        }
        let (mut found, mut room) = (Buffer::new(), UNMERGED_ENTRIES);
        self.for_each(|value, weight| {
            if segments.of(key(value)).is_some_and(|segment| depth[segment] > 0) {
                // Merging along the way keeps the buffer small where the values are mostly ties.
                if found.len() == room {
                    merge_ties(&mut found);
                    room = room.max(4 * found.len());
                }
                found.push((key(value), weight))?;
            }
            Ok(())
        })?;
        merge_ties(&mut found);
        Ok(found)
    }

    /// For each target, the least value with that much weight at or below it, or else the greatest value. The
    /// column's total must be positive.
    pub fn select(self, targets: &[f64]) -> Result<Buffer<f64>> {
        let segments = self.splitters()?;
        // Each segment that has weight, with the weight before it and up to its end.
        let (mut filled, mut running) = (Buffer::new(), CompensatedSum::default());
        for (segment, weight) in self.segment_weights(&segments)?.iter().enumerate() {
            if weight.value() > 0.0 {
                let before = running;
                running.add(weight.value());
                filled.push((segments.range(segment), before, running.value()))?;
            }
        }
        let segment_of = |target: f64| filled[filled.partition_point(|&(.., end)| end < target).min(filled.len() - 1)];
        let is_one_value = |(start, end): (u64, u64)| end - start == 1;
        let ranges = targets.iter().map(|&target| segment_of(target).0).filter(|&range| !is_one_value(range));
        let distinct = self.distinct(&Buffer::collect_all(ranges)?)?;
        Buffer::collect(targets.iter().map(|&target| {
            let (range, mut running, _) = segment_of(target);
            let mut reached = range.0;
            for &(key, weight) in slice(&distinct, range) {
                reached = key;
                running.add(weight);
                if running.value() >= target {
                    break;
                }
            }
            value(reached)
        }))
    }

    /// Segments that cover all values, cut at a sample of them. Each splitter has a segment to itself, so that a
    /// frequent value is never copied.
    fn splitters(self) -> Result<Segments> {
        let mut ranges = Buffer::copied(&[(key(f64::NEG_INFINITY), key(f64::INFINITY) + 1)])?;
        let rows = self.x.shape().rows;
        if rows > SPLITTERS {
            for row in (0..rows).step_by(rows / SPLITTERS) {
                let splitter = self.x.rows(row..row + 1)?.get(0, self.col);
                if !splitter.is_nan() && self.weights.rows_or_broadcast(row..row + 1)?.get(0, 0) != 0.0 {
                    ranges.push((key(splitter), key(splitter) + 1))?;
                }
            }
        }
        Segments::covering(&ranges)
    }
}

/// Sorts by key, and leaves one entry for each key with the sum of its weights.
fn merge_ties(entries: &mut Buffer<(u64, f64)>) {
    entries.sort_unstable_by_key(|&(key, _)| key);
    let (mut kept, mut next) = (0, 0);
    while let Some(&(key, _)) = entries.get(next) {
        let mut weight = CompensatedSum::default();
        while entries.get(next).is_some_and(|entry| entry.0 == key) {
            weight.add(entries[next].1);
            next += 1;
        }
        entries[kept] = (key, weight.value());
        kept += 1;
    }
    entries.truncate(kept);
}
