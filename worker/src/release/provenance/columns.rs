//! A set of the columns that a job has opened, by their numbers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A set of column numbers, held as sorted, disjoint ranges so that a table of any width is one entry. Clones are
/// cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ColumnSet(Arc<[Range<usize>]>);

impl ColumnSet {
    pub fn of(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges.into())
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sets: Vec<_> = sets.into_iter().filter(|set| !set.is_empty()).collect();
        sets.dedup();
        match sets[..] {
            [] => Self::default(),
            [only] => only.clone(),
            _ => Self::of(sets.iter().flat_map(|set| set.ranges().iter().cloned())),
        }
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The parts of this set within `range`.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let candidates = &self.0[self.0.partition_point(|own| own.end <= range.start)..];
        let parts = candidates.iter().take_while(move |own| own.start < range.end);
        parts.map(move |own| own.start.max(range.start)..own.end.min(range.end))
    }

    pub fn without(&self, other: &Self) -> Self {
        let starts = [0].into_iter().chain(other.0.iter().map(|range| range.end));
        let ends = other.0.iter().map(|range| range.start).chain([usize::MAX]);
        self.intersection(&Self::of(starts.zip(ends).map(|(start, end)| start..end)))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(self.0.iter().flat_map(|range| other.within(range.clone())))
    }
}

/// A set that a loop adds to one column at a time, in any order. It holds each range's end by its start.
#[derive(Default)]
pub struct GrowingSet(BTreeMap<usize, usize>);

impl GrowingSet {
    /// Adds a range, and gives the parts of it that are new.
    pub fn insert(&mut self, range: Range<usize>) -> Vec<Range<usize>> {
        let before = self.0.range(..=range.start).next_back().filter(|(_, end)| **end >= range.start);
        let (start, mut end) = before.map_or((range.start, range.start), |(&start, &end)| (start, end));
        let mut new = Vec::new();
        while end < range.end {
            let next = self.0.range(end + 1..=range.end).next().map(|(&next, _)| next);
            new.push(end..next.unwrap_or(range.end));
            end = next.and_then(|next| self.0.remove(&next)).unwrap_or(range.end);
        }
        self.0.insert(start, end);
        new
    }

    pub fn to_set(&self) -> ColumnSet {
        ColumnSet::of(self.0.iter().map(|(&start, &end)| start..end))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn ranges_behave_as_the_sets_of_their_members() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(3);
        let members = |set: &ColumnSet| BTreeSet::from_iter(set.ranges().iter().cloned().flatten());
        for _ in 0..500 {
            let [a, b] = [(); 2].map(|()| {
                let range = |_| random.random_range(0..30)..random.random_range(0..20);
                let ranges: Vec<_> = (0..6).map(range).collect();
                (ColumnSet::of(ranges.clone()), BTreeSet::from_iter(ranges.into_iter().flatten()))
            });
            assert_eq!(members(&ColumnSet::union([&a.0, &b.0])), &a.1 | &b.1);
            assert_eq!(members(&a.0.intersection(&b.0)), &a.1 & &b.1);
            assert_eq!(members(&a.0.without(&b.0)), &a.1 - &b.1);
            let mut growing = GrowingSet::default();
            for range in b.0.ranges().iter().rev() {
                growing.insert(range.clone());
            }
            let new = ColumnSet::of(a.0.ranges().iter().flat_map(|range| growing.insert(range.clone())));
            assert_eq!((members(&new), members(&growing.to_set())), (&a.1 - &b.1, &a.1 | &b.1));
        }
    }
}
