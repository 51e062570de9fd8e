//! Which of a data set's original rows lie behind each position of a value's axis.
//!
//! Rows are told apart by their person, where the steward has named a column for that, and else by their number alone.
//! Two data sets of a site often describe the same people in the same order, and where they do not, taking two rows for
//! one only makes the rule stricter.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock, OnceLock};

use fedra_common::Error;
use fedra_common::memory::Buffer;

use crate::data::people::{People, Person};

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

impl Hash for Kept {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.mask.hash(state);
    }
}

#[derive(Clone, Copy)]
pub struct Row {
    pub number: usize,
    owner: Owner,
    /// False for random numbers and for a data set that releases its rows. Neither hides a protected row.
    pub is_protected: bool,
}

#[derive(Clone, Copy)]
enum Owner {
    /// The data set has no `person` column, so each row is taken for someone's only one.
    Unstated,
    Known(Person),
    /// Its cell in that column is empty.
    Missing,
}

impl Row {
    /// Whether the two may be one person's.
    pub fn may_be(&self, other: &Self) -> bool {
        match (self.owner, other.owner) {
            (Owner::Known(own), Owner::Known(other)) => own.key == other.key,
            _ => (self.number, self.is_protected) == (other.number, other.is_protected),
        }
    }
}

#[derive(Hash)]
enum Map {
    /// Position `p` is row `p`, protected or not.
    Rows(bool),
    /// The same for protected rows whose people are known.
    People(Arc<People>),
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

impl Map {
    /// Whether it has protected rows, and whether it may have padding.
    fn cover(&self) -> (bool, bool) {
        match self {
            Self::Rows(are_protected) => (*are_protected, false),
            Self::Shifted(source, _)
            | Self::Reversed(source, _)
            | Self::Scaled { source, .. }
            | Self::Filtered(source, _) => (source.is_protected, source.has_padding),
            Self::Joined(stretches) => {
                let stretches = || stretches.iter().map(|(_, origins)| origins);
                let is_protected = stretches().flatten().any(|origins| origins.is_protected);
                (
                    is_protected,
                    stretches().any(|origins| origins.as_ref().is_none_or(|origins| origins.pads(is_protected))),
                )
            }
            Self::Mixed(parts) => {
                let is_protected = parts.iter().any(|part| part.is_protected);
                (is_protected, parts.iter().all(|part| part.pads(is_protected)))
            }
            Self::People(_) | Self::Lost => (true, false),
        }
    }

    fn has_people(&self) -> bool {
        match self {
            Self::Rows(_) | Self::Lost => false,
            Self::People(_) => true,
            Self::Shifted(source, _)
            | Self::Reversed(source, _)
            | Self::Scaled { source, .. }
            | Self::Filtered(source, _) => source.has_people,
            Self::Joined(stretches) => stretches.iter().flat_map(|(_, origins)| origins).any(|it| it.has_people),
            Self::Mixed(parts) => parts.iter().any(|part| part.has_people),
        }
    }
}

#[derive(Clone)]
pub struct Origins {
    /// Upper bounds, both. All the rows of one person count as one row here.
    positions_per_row: usize,
    rows_per_position: usize,
    depth: usize,
    is_protected: bool,
    /// Whether some position may have no row behind it, or no protected one while others have.
    has_padding: bool,
    /// Whether some of its rows come from a data set with a `person` column.
    has_people: bool,
    /// A keyed hash of the map. Maps share their parts, so comparing them whole could take exponential time.
    fingerprint: u64,
    map: Arc<Map>,
}

impl PartialEq for Origins {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Hash for Origins {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

impl Origins {
    pub fn rows(are_protected: bool) -> Self {
        Self::new(0, 1, 1, Map::Rows(are_protected))
    }

    pub fn people(people: Arc<People>) -> Self {
        // A row that names no one may be anyone's.
        let positions = people.most_rows.max(1) + people.nameless_rows;
        Self::new(0, positions, 1, Map::People(people))
    }

    pub fn lost() -> Self {
        Self::new(0, usize::MAX, usize::MAX, Map::Lost)
    }

    fn new(depth: usize, positions_per_row: usize, rows_per_position: usize, map: Map) -> Self {
        static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let ((is_protected, has_padding), has_people) = (map.cover(), map.has_people());
        let (fingerprint, map) = (SECRET.hash_one(&map), Arc::new(map));
        Self { positions_per_row, rows_per_position, depth, is_protected, has_padding, has_people, fingerprint, map }
    }

    fn derived(depth: usize, positions_per_row: usize, rows_per_position: usize, map: Map) -> Self {
        let origins = Self::new(depth + 1, positions_per_row, rows_per_position, map);
        let is_uncountable = positions_per_row > MAX_POSITIONS_PER_ROW || origins.has_padding;
        if depth >= MAX_DEPTH || (is_uncountable && rows_per_position > MAX_ROWS_PER_POSITION) {
            return Self::lost();
        }
        origins
    }

    fn rearranged(&self, map: Map) -> Self {
        Self::derived(self.depth, self.positions_per_row, self.rows_per_position, map)
    }

    fn pads(&self, protected_rows: bool) -> bool {
        self.has_padding || self.is_protected != protected_rows
    }

    /// Whether these rows, of one position, may count towards a cell.
    pub fn are_no_padding(&self, rows: &[Row]) -> bool {
        rows.iter().any(|row| row.is_protected == self.is_protected)
            && !rows.iter().any(|row| matches!(row.owner, Owner::Missing))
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

    /// Adds to a refusal for too few rows how they were counted, if not one by one.
    pub fn explain(&self, refusal: Error) -> Error {
        let counted = if self.has_people { "; all the rows of one person count as one (`person`)" } else { "" };
        Error { message: refusal.message + counted, ..refusal }
    }

    pub fn is_lost(&self) -> bool {
        matches!(*self.map, Map::Lost)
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
            _ if covers == per || covers == 0 || per == 0 => self.clone(),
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
        // At least 2, since padding must not be counted as rows.
        let positions = own().map(|origins| origins.positions_per_row).fold(0, usize::saturating_add).max(2);
        match &stretches[..] {
            [(_, only)] => only.clone(),
            _ => Some(Self::derived(depth, positions, widest, Map::Joined(stretches))),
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
    pub fn collect(&self, position: usize, rows: &mut Vec<Row>) {
        match &*self.map {
            &Map::Rows(is_protected) => rows.push(Row { number: position, owner: Owner::Unstated, is_protected }),
            Map::People(people) => {
                let owner = people.at(position).map_or(Owner::Missing, Owner::Known);
                rows.push(Row { number: position, owner, is_protected: true });
            }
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
            Map::Lost => rows.push(Row { number: 0, owner: Owner::Unstated, is_protected: true }),
        }
    }

    /// A number for the first person behind a position, if there is any. Leaves the protected rows there in `rows`.
    pub fn person_at(&self, position: usize, rows: &mut Vec<Row>) -> Option<usize> {
        rows.clear();
        self.collect(position, rows);
        rows.retain(|row| row.is_protected);
        let known = rows.iter().find_map(|row| if let Owner::Known(person) = row.owner { Some(person) } else { None });
        known.map(|person| person.index).or(Some(rows.first()?.number))
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
