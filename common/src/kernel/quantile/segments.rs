//! The ranges of keys between cuts.

use std::ops::Range;

use super::keys::Keys;
use crate::Result;
use crate::memory::Buffer;

/// The ranges of keys between rising cuts. Keys before the first cut, or from the last on, are in none.
pub struct Segments(Buffer<u64>);

impl Segments {
    /// Segments such that each range is a run of them.
    pub fn covering(ranges: impl Iterator<Item = Keys>) -> Result<Self> {
        let mut cuts = Buffer::collect_all(ranges.flat_map(|(start, end)| [start, end]))?;
        cuts.sort_unstable();
        Ok(Self(Buffer::collect_all(cuts.chunk_by(|a, b| a == b).map(|same| same[0]))?))
    }

    pub fn len(&self) -> usize {
        self.0.len().saturating_sub(1)
    }

    /// The segment of a key that lies in one of this run.
    #[inline(always)]
    pub fn find(&self, key: u64, run: &Range<usize>) -> usize {
        run.start + self.0[run.start + 1..run.end].partition_point(|&cut| cut <= key)
    }

    /// The segments of a range that starts and ends at cuts.
    pub fn within(&self, (start, end): Keys) -> Range<usize> {
        self.0.partition_point(|&cut| cut < start)..self.0.partition_point(|&cut| cut < end)
    }

    #[inline(always)]
    pub fn keys(&self, run: &Range<usize>) -> Keys {
        (self.0[run.start], self.0[run.end])
    }

    /// For each segment, whether it is in one of these ranges.
    pub fn covered_by(&self, ranges: impl Iterator<Item = Keys>) -> Result<Buffer<bool>> {
        let mut changes = Buffer::filled(self.0.len(), 0_isize)?;
        for run in ranges.map(|range| self.within(range)) {
            changes[run.start] += 1;
            changes[run.end] -= 1;
        }
        let mut depth = 0;
        Buffer::collect(changes[..self.len()].iter().map(|change| {
            depth += change;
            depth > 0
        }))
    }
}
