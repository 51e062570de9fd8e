//! Federation maps, which say which rows of a matrix each site holds.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use crate::SiteId;

/// A run of consecutive rows at one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub site: SiteId,
    pub rows: usize,
}

/// The ranges that tile a matrix's rows, from the top. A site may hold several. Equal maps are aligned.
///
/// A matrix that is split by columns is the transposed view of one that is split by rows, so no other kind of map
/// is needed.
#[derive(Clone)]
pub struct FederationMap(Rc<Ranges>);

struct Ranges {
    /// The maps to coalesce, until the ranges are first asked for.
    parts: Cell<Vec<FederationMap>>,
    ranges: OnceCell<Vec<Range>>,
    /// The row after each range.
    ends: OnceCell<Vec<usize>>,
}

/// Maps with more ranges are coalesced only when the result is read, so that a loop of `rbind` takes linear time.
const FEW_RANGES: usize = 64;

impl FederationMap {
    /// The rows of these maps, one below the other, with the neighbouring ranges of a site made one and none empty.
    pub(crate) fn coalesced(parts: Vec<Self>) -> Self {
        let is_short = parts.iter().all(|part| part.0.ranges.get().is_some_and(|ranges| ranges.len() <= FEW_RANGES));
        let map = Self(Rc::new(Ranges { parts: Cell::new(parts), ranges: OnceCell::new(), ends: OnceCell::new() }));
        if is_short {
            map.ranges();
        }
        map
    }

    pub fn ranges(&self) -> &[Range] {
        self.0.ranges.get_or_init(|| {
            let (mut ranges, mut unvisited) = (Vec::<Range>::new(), self.0.parts.take());
            unvisited.reverse();
            while let Some(part) = unvisited.pop() {
                let inner = part.0.parts.take();
                unvisited.extend(inner.iter().rev().cloned());
                part.0.parts.set(inner);
                for range in part.0.ranges.get().into_iter().flatten().filter(|range| range.rows > 0) {
                    match ranges.last_mut() {
                        Some(last) if last.site == range.site => last.rows += range.rows,
                        _ => ranges.push(*range),
                    }
                }
            }
            ranges
        })
    }

    /// Each range's site and rows.
    pub fn spans(&self) -> impl Iterator<Item = (SiteId, std::ops::Range<usize>)> {
        self.ranges().iter().scan(0, |end, range| {
            *end += range.rows;
            Some((range.site, *end - range.rows..*end))
        })
    }

    /// The ranges that hold some of `rows`: the position and site of each, and which of its own rows those are.
    pub fn overlaps(
        &self,
        rows: std::ops::Range<usize>,
    ) -> impl Iterator<Item = (usize, SiteId, std::ops::Range<usize>)> {
        let ends = self.0.ends.get_or_init(|| self.spans().map(|(_, span)| span.end).collect());
        let [first, last] = [rows.start, rows.end].map(|edge| ends.partition_point(|&end| end <= edge));
        (first..ends.len().min(last + 1)).filter_map(move |position| {
            let Range { site, rows: count } = self.ranges()[position];
            let top = ends[position] - count;
            let (start, end) = (rows.start.max(top), rows.end.min(ends[position]));
            (start < end).then(|| (position, site, start - top..end - top))
        })
    }
}

/// Drops the parts iteratively, since a loop of `rbind` makes chains that would overflow the stack.
impl Drop for Ranges {
    fn drop(&mut self) {
        let mut parts = self.parts.take();
        while let Some(part) = parts.pop() {
            if let Some(last) = Rc::into_inner(part.0) {
                parts.append(&mut last.parts.take());
            }
        }
    }
}

impl FromIterator<Range> for FederationMap {
    fn from_iter<I: IntoIterator<Item = Range>>(ranges: I) -> Self {
        let ranges = Vec::from_iter(ranges).into();
        Self(Rc::new(Ranges { parts: Cell::default(), ranges, ends: OnceCell::new() }))
    }
}

impl PartialEq for FederationMap {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.ranges() == other.ranges()
    }
}

impl Eq for FederationMap {}

impl Hash for FederationMap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ranges().hash(state);
    }
}

impl fmt::Debug for FederationMap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ranges().fmt(out)
    }
}
