//! Which of a data set's original rows lie behind each position of a value's axis.
//!
//! Rows are told apart by their number alone. Two data sets of a site often describe the same people in the same
//! order, and where they do not, taking two rows for one only makes the rule stricter.

use std::sync::{Arc, OnceLock};

use fedra_common::memory::Buffer;

/// Past these, following a position back would take too long or too deep a recursion.
const MAX_ROWS_PER_POSITION: usize = 64;
const MAX_POSITIONS_PER_ROW: usize = 4096;
const MAX_DEPTH: usize = 500;

/// The positions that a filter keeps. They are known once it has run, and that is before anything reads its result.
#[derive(Default)]
pub struct Kept {
    /// Filters with the same mask keep the same positions.
    pub mask: u64,
    pub positions: OnceLock<Buffer<u32>>,
}

impl PartialEq for Kept {
    fn eq(&self, other: &Self) -> bool {
        self.mask == other.mask
    }
}

impl Eq for Kept {}

#[derive(PartialEq, Eq)]
enum Map {
    /// Position `p` is row `p`.
    Rows,
    Shifted(Origins, usize),
    Reversed(Origins, usize),
    /// Each position stands for `covers / per` of the source's.
    Scaled {
        source: Origins,
        covers: usize,
        per: usize,
    },
    Filtered(Origins, Arc<Kept>),
    /// One after the other, each with its first position. `None` is a stretch from the coordinator.
    Joined(Vec<(usize, Option<Origins>)>),
    Mixed(Vec<Origins>),
    /// Too involved to follow, so nothing that depends on it is released.
    Lost,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Origins {
    /// Upper bounds, both.
    positions_per_row: usize,
    rows_per_position: usize,
    depth: usize,
    map: Arc<Map>,
}

impl Origins {
    pub fn rows() -> Self {
        Self { positions_per_row: 1, rows_per_position: 1, depth: 0, map: Arc::new(Map::Rows) }
    }

    pub fn lost() -> Self {
        Self { positions_per_row: usize::MAX, rows_per_position: usize::MAX, depth: 0, map: Arc::new(Map::Lost) }
    }

    fn derived(depth: usize, positions_per_row: usize, rows_per_position: usize, map: Map) -> Self {
        let is_tangled = positions_per_row > MAX_POSITIONS_PER_ROW && rows_per_position > MAX_ROWS_PER_POSITION;
        if is_tangled || depth >= MAX_DEPTH {
            return Self::lost();
        }
        Self { positions_per_row, rows_per_position, depth: depth + 1, map: Arc::new(map) }
    }

    fn rearranged(&self, map: Map) -> Self {
        Self::derived(self.depth, self.positions_per_row, self.rows_per_position, map)
    }

    /// If positions are to be counted in place of rows, how many make sure of one row. That is exact where each has
    /// rows of its own, and a safe bound where each has too many to list.
    pub fn positions_for_a_row(&self) -> Option<u32> {
        let is_counted = self.positions_per_row == 1 || self.rows_per_position > MAX_ROWS_PER_POSITION;
        (is_counted && !self.is_lost()).then_some(self.positions_per_row as u32)
    }

    /// For an axis that is counted again in every block.
    pub fn repeated(&self) -> Self {
        Self::derived(self.depth, usize::MAX, self.rows_per_position, Map::Shifted(self.clone(), 0))
    }

    pub fn is_lost(&self) -> bool {
        *self.map == Map::Lost
    }

    /// From position `start` on.
    pub fn from(&self, start: usize) -> Self {
        match &*self.map {
            _ if start == 0 => self.clone(),
            Map::Shifted(source, earlier) => source.from(earlier + start),
            _ => self.rearranged(Map::Shifted(self.clone(), start)),
        }
    }

    pub fn reversed(&self, length: usize) -> Self {
        match &*self.map {
            Map::Reversed(source, same) if *same == length => source.clone(),
            _ => self.rearranged(Map::Reversed(self.clone(), length)),
        }
    }

    pub fn filtered(&self, kept: Arc<Kept>) -> Self {
        self.rearranged(Map::Filtered(self.clone(), kept))
    }

    /// The same stretch of rows in `to` positions in place of `from`, as after a reshape or a broadcast.
    pub fn scaled(&self, from: usize, to: usize) -> Self {
        let common = gcd(from, to).max(1);
        let (covers, per) = (from / common, to / common);
        match &*self.map {
            _ if covers == per || covers * per == 0 => self.clone(),
            // Rows that were only split can be regrouped exactly.
            Map::Scaled { source, covers: 1, per: pieces } => source.scaled(covers, per.saturating_mul(*pieces)),
            _ => {
                let ragged = usize::from(covers > 1 && per > 1);
                let positions = self.positions_per_row.saturating_mul(per.div_ceil(covers) + ragged);
                let rows = self.rows_per_position.saturating_mul(covers.div_ceil(per) + ragged);
                Self::derived(self.depth, positions, rows, Map::Scaled { source: self.clone(), covers, per })
            }
        }
    }

    /// Stretches of these lengths, one after the other.
    pub fn joined(stretches: impl IntoIterator<Item = (usize, Option<Self>)>) -> Option<Self> {
        let mut end = 0;
        let stretches = stretches.into_iter().filter(|(length, _)| *length > 0).map(|(length, origins)| {
            end += length;
            (end - length, origins)
        });
        let stretches: Vec<_> = stretches.collect();
        let own = || stretches.iter().filter_map(|(_, origins)| origins.as_ref());
        let (depth, widest) =
            (own().map(|origins| origins.depth).max()?, own().map(|origins| origins.rows_per_position).max()?);
        // At least 2, since the coordinator's positions must not be counted as rows.
        let positions = own().map(|origins| origins.positions_per_row).fold(0, usize::saturating_add).max(2);
        match &stretches[..] {
            [(_, only)] => only.clone(),
            _ => Some(if widest > MAX_ROWS_PER_POSITION {
                Self::lost()
            } else {
                Self::derived(depth, positions, widest, Map::Joined(stretches))
            }),
        }
    }

    /// Each position has the rows that it has in any of these.
    pub fn mixed(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut parts: Vec<Self> = Vec::new();
        for origins in all {
            let own = if let Map::Mixed(parts) = &*origins.map { &parts[..] } else { std::slice::from_ref(&origins) };
            for part in own {
                if parts.len() <= MAX_ROWS_PER_POSITION && !parts.contains(part) {
                    parts.push(part.clone());
                }
            }
        }
        if parts.len() <= 1 {
            return parts.pop();
        }
        let depth = parts.iter().map(|part| part.depth).max()?;
        let rows = parts.iter().map(|part| part.rows_per_position).fold(0, usize::saturating_add);
        let positions = parts.iter().map(|part| part.positions_per_row).fold(0, usize::saturating_add);
        let is_complete = parts.len() <= MAX_ROWS_PER_POSITION;
        Some(if is_complete { Self::derived(depth, positions, rows, Map::Mixed(parts)) } else { Self::lost() })
    }

    /// Adds the rows behind a position to `rows`.
    pub fn collect(&self, position: usize, rows: &mut Vec<usize>) {
        match &*self.map {
            Map::Rows => rows.push(position),
            Map::Shifted(source, start) => source.collect(start + position, rows),
            Map::Reversed(source, length) => source.collect(length - 1 - position, rows),
            Map::Scaled { source, covers, per } => {
                (position * covers / per..=((position + 1) * covers - 1) / per)
                    .for_each(|position| source.collect(position, rows));
            }
            Map::Filtered(source, kept) => {
                source.collect(kept.positions.get().expect("the filter has run")[position] as usize, rows);
            }
            Map::Joined(stretches) => {
                let (start, origins) = &stretches[stretches.partition_point(|(start, _)| *start <= position) - 1];
                origins.iter().for_each(|origins| origins.collect(position - start, rows));
            }
            Map::Mixed(parts) => parts.iter().for_each(|part| part.collect(position, rows)),
            // All positions may be the same row.
            Map::Lost => rows.push(0),
        }
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
