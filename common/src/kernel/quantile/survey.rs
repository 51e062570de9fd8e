//! What one pass finds out about a column: the weight in some ranges of its values, and the values in others.
//!
//! The inside of a wide range is weighed with vectors. Only the values in narrow ranges, and those next to an end of a
//! wide one, are looked at one by one.

use std::ops::Range;

use super::CompensatedSum;
use super::coarse::{self, Positions, Span, coarse};
use super::keys::{Keys, NUMBERS, is_within, key};
use super::segments::Segments;
use crate::Result;
use crate::data::BLOCK_ROWS;
use crate::kernel::simd::vectorised;
use crate::kernel::sum;
use crate::memory::{Buffer, Reservation};

/// With more sweeps than this, one search for each value's segment takes less time.
const MAX_SWEEPS: usize = 64;

/// How many values are listed before equal ones are first merged.
const UNMERGED_ENTRIES: usize = 1 << 16;

/// A value's key and its weight.
pub type Entry = (u64, f64);

pub struct Survey {
    pub segments: Segments,
    is_listed: Buffer<bool>,
    sweeps: Vec<Sweep>,
    takes_total: bool,
}

/// The coarse keys of all doubles but NaN.
const ALL: Span = (coarse(NUMBERS.0), coarse(NUMBERS.1 - 1));

/// One look at the coarse keys of a block.
enum Sweep {
    /// Adds the weight of a span to the segment that holds all of it.
    Weigh(Span, usize),
    /// Picks out the values of a span, and finds those that lie in this run of segments.
    Visit(Span, Range<usize>),
}

/// One column of a block.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub coarse: &'a [u32; BLOCK_ROWS],
    /// The first row's value and all cells after it, and the distance from one row's value to the next.
    pub cells: (&'a [f64], usize),
    pub rows: usize,
    /// With None, each row has a weight of 1.
    pub weights: Option<&'a [f64]>,
}

impl Block<'_> {
    #[inline(always)]
    fn key(&self, row: u32) -> u64 {
        key(self.cells.0[row as usize * self.cells.1])
    }

    #[inline(always)]
    fn weigh(&self, span: Span) -> CompensatedSum {
        let Some(weights) = self.weights else {
            return CompensatedSum { sum: coarse::count_within(self.coarse, span).into(), error: 0.0 };
        };
        let mut terms = [0.0; BLOCK_ROWS];
        for ((term, &key), &weight) in terms.iter_mut().zip(self.coarse).zip(weights) {
            *term = if coarse::is_within(key, span) { weight } else { 0.0 };
        }
        let [sum, error] = sum::in_doubles(&terms[..self.rows]);
        CompensatedSum { sum, error }
    }
}

/// What a [`Survey`] has found in some rows.
pub struct Findings {
    /// The weight of the values that are not NaN.
    pub total: CompensatedSum,
    /// Whether some NaN has weight.
    pub has_nan: bool,
    /// Whether some other value's weight is no whole number.
    pub is_fractional: bool,
    /// The weight in each segment.
    pub weights: Buffer<CompensatedSum>,
    /// The values in each segment, in no order. It is empty if none is listed.
    pub lists: Vec<Buffer<Entry>>,
    /// The length at which a list's equal values are merged, which keeps it short where they are mostly ties.
    merge_at: usize,
    _room: Reservation,
}

impl Survey {
    /// A survey of the weight in each of the `bins`, which may overlap. One that reaches an infinity may be wide.
    pub fn of_bins(bins: &[Keys]) -> Result<Self> {
        let narrow = bins.iter().copied().filter(|&(start, end)| NUMBERS.0 < start && end < NUMBERS.1);
        Self::new(bins, &Buffer::collect_all(narrow)?, false, false)
    }

    /// A survey of the values in some ranges.
    pub fn of_values(ranges: &[Keys]) -> Result<Self> {
        Self::new(&[], ranges, true, false)
    }

    /// A survey of the values in some windows, and of the total and all the weight between them, which is also cut at
    /// the ends of the `frequent` ranges.
    pub fn of_windows(windows: &[Keys], frequent: &[Keys]) -> Result<Self> {
        Self::new(&Buffer::collect_all(frequent.iter().copied().chain([NUMBERS]))?, windows, true, true)
    }

    fn new(weighed: &[Keys], visited: &[Keys], lists: bool, takes_total: bool) -> Result<Self> {
        let segments = Segments::covering(weighed.iter().chain(visited).copied())?;
        let is_weighed = segments.covered_by(weighed.iter().copied())?;
        let is_visited = segments.covered_by(visited.iter().copied())?;
        let mut sweeps = Vec::new();
        for segment in (0..segments.len()).filter(|&at| is_weighed[at] || is_visited[at]) {
            let (start, end) = segments.keys(&(segment..segment + 1));
            let (first, last) = (coarse(start), coarse(end - 1));
            if is_visited[segment] || last - first < 2 {
                Sweep::visit(&mut sweeps, (first, last), segment);
            } else {
                // An infinity has a coarse key to itself. Any other end shares one with the next segment.
                let (has_start, has_end) = (start > NUMBERS.0, end < NUMBERS.1);
                if has_start {
                    Sweep::visit(&mut sweeps, (first, first), segment);
                }
                sweeps.push(Sweep::Weigh((first + u32::from(has_start), last - u32::from(has_end)), segment));
                if has_end {
                    Sweep::visit(&mut sweeps, (last, last), segment);
                }
            }
            if sweeps.len() > MAX_SWEEPS {
                sweeps = vec![Sweep::Visit(ALL, 0..segments.len())];
                break;
            }
        }
        Ok(Self { segments, is_listed: if lists { is_visited } else { Buffer::new() }, sweeps, takes_total })
    }

    pub fn is_listed(&self, segment: usize) -> bool {
        self.is_listed.get(segment) == Some(&true)
    }

    /// The findings in no rows.
    pub fn start(&self) -> Result<Findings> {
        Ok(Findings {
            total: CompensatedSum::default(),
            has_nan: false,
            is_fractional: false,
            weights: Buffer::filled(self.segments.len(), CompensatedSum::default())?,
            _room: Reservation::of::<Buffer<Entry>>(self.is_listed.len())?,
            lists: self.is_listed.iter().map(|_| Buffer::new()).collect(),
            merge_at: UNMERGED_ENTRIES,
        })
    }

    /// Adds a block to the findings.
    pub fn add(&self, found: &mut Findings, block: Block, room: &mut Positions) -> Result<()> {
        vectorised(
            #[inline(always)]
            || {
                if self.takes_total {
                    found.add_total(block);
                }
                for sweep in &self.sweeps {
                    match *sweep {
                        Sweep::Weigh(span, segment) => found.weights[segment].absorb(block.weigh(span)),
                        Sweep::Visit(span, ref run) => {
                            self.visit(run, found, block, coarse::positions_within(block.coarse, span, room))?
                        }
                    }
                }
                Ok(())
            },
        )
    }

    /// Adds the values of these rows, if they lie in this run of segments.
    #[inline(always)]
    fn visit(&self, run: &Range<usize>, found: &mut Findings, block: Block, rows: &[u32]) -> Result<()> {
        // Most of the values that are ever picked out have no weights, and are all in the one window of their run.
        let middle = run.start.midpoint(run.end - 1);
        if block.weights.is_none() && !rows.is_empty() && self.is_listed(middle) {
            let (window, list) = (self.segments.keys(&(middle..middle + 1)), found.list(middle));
            let before = list.len();
            list.extend(rows.iter().map(|&row| (block.key(row), 1.0)))?;
            if list[before..].iter().fold(true, |all, &(key, _)| all & is_within(key, window)) {
                found.weights[middle].add(rows.len() as f64);
                return Ok(());
            }
            list.truncate(before);
        }
        let keys = self.segments.keys(run);
        for &row in rows {
            let (key, weight) = (block.key(row), block.weights.map_or(1.0, |weights| weights[row as usize]));
            if is_within(key, keys) && weight != 0.0 {
                let segment = self.segments.find(key, run);
                found.weights[segment].add(weight);
                if self.is_listed(segment) {
                    found.list(segment).push((key, weight))?;
                }
            }
        }
        Ok(())
    }

    /// The weight that was found in each of these ranges, which start and end at cuts.
    pub fn weights_in(&self, found: &Findings, ranges: &[Keys]) -> Result<Buffer<f64>> {
        // A tree of sums, since a difference of running sums would lose a light range that follows a heavy one.
        let leaves = self.segments.len();
        let mut tree = Buffer::filled(2 * leaves, 0.0)?;
        for (leaf, sum) in tree[leaves..].iter_mut().zip(found.weights.iter()) {
            *leaf = sum.value();
        }
        for node in (1..leaves).rev() {
            tree[node] = tree[2 * node] + tree[2 * node + 1];
        }
        Buffer::collect(ranges.iter().map(|&range| {
            let within = self.segments.within(range);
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
}

impl Sweep {
    /// Adds a visit to a segment, as part of the last sweep if their spans meet.
    fn visit(sweeps: &mut Vec<Self>, span: Span, segment: usize) {
        match sweeps.last_mut() {
            Some(Self::Visit(earlier, run)) if span.0 <= earlier.1 + 1 => (earlier.1, run.end) = (span.1, segment + 1),
            _ => sweeps.push(Self::Visit(span, segment..segment + 1)),
        }
    }
}

impl Findings {
    #[inline(always)]
    fn add_total(&mut self, block: Block) {
        let present = block.weigh(ALL);
        self.total.absorb(present);
        let Some(weights) = block.weights else {
            self.has_nan |= present.value() < block.rows as f64;
            return;
        };
        let (mut has_nan, mut is_fractional) = (false, false);
        for (&key, &weight) in block.coarse.iter().zip(weights) {
            has_nan |= !coarse::is_within(key, ALL) & (weight != 0.0);
            is_fractional |= coarse::is_within(key, ALL) & (weight != weight.trunc());
        }
        self.has_nan |= has_nan;
        self.is_fractional |= is_fractional;
    }

    #[inline(always)]
    fn list(&mut self, segment: usize) -> &mut Buffer<Entry> {
        let list = &mut self.lists[segment];
        if list.len() >= self.merge_at {
            merge_ties(list);
            self.merge_at = self.merge_at.max(4 * list.len());
        }
        list
    }

    /// Takes in the findings of the rows that follow.
    pub fn absorb(&mut self, later: Vec<Self>) -> Result<()> {
        for (segment, list) in self.lists.iter_mut().enumerate() {
            list.reserve(later.iter().map(|next| next.lists[segment].len()).sum())?;
        }
        for next in later {
            self.total.absorb(next.total);
            self.has_nan |= next.has_nan;
            self.is_fractional |= next.is_fractional;
            self.weights.iter_mut().zip(next.weights.iter()).for_each(|(own, &more)| own.absorb(more));
            self.lists.iter_mut().zip(next.lists).try_for_each(|(own, more)| own.extend_from_slice(&more))?;
        }
        Ok(())
    }

    /// The listed keys in rising order, each once with all its weight.
    pub fn into_distinct(self) -> Result<Buffer<Entry>> {
        let mut all = Buffer::new();
        for mut list in self.lists {
            merge_ties(&mut list);
            all.extend_from_slice(&list)?;
        }
        Ok(all)
    }
}

/// Sorts by key, and leaves one entry for each key with the sum of its weights.
fn merge_ties(entries: &mut Buffer<Entry>) {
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
