//! Which of a data set's original rows lie behind each position of a value's axis.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use fedra_common::Error;
use fedra_common::op::Side;

use super::recorded::{FilterPositions, GroupMembers, PairPositions};
use super::rows::{Listing, Owner, Row};
use crate::data::people::People;

/// The limits past which rows are no longer tracked, since tracing a position would take too long or recurse too
/// deeply.
const MAX_ROWS_PER_POSITION: usize = 64;
const MAX_POSITIONS_PER_ROW: usize = 4096;
const MAX_DEPTH: usize = 500;

/// How the positions of an axis lead back to original rows.
#[derive(Hash)]
enum Map {
    /// Position `p` is row `p`. The flag says whether the rows are protected.
    Rows(bool),
    /// Position `p` is row `p` of a protected data set whose people are known.
    People(Arc<People>),
    /// The source from this position on.
    Shifted(RowProvenance, usize),
    /// The source, of this length, backwards.
    Reversed(RowProvenance, usize),
    /// Each position stands for `covers / per` of the source's.
    Scaled {
        source: RowProvenance,
        covers: usize,
        per: usize,
    },
    Filtered(RowProvenance, Arc<FilterPositions>),
    /// Each position is a group of the source's.
    Grouped(RowProvenance, Arc<GroupMembers>),
    /// Each position has the rows of its whole group, which is a position of the source.
    Peers(RowProvenance, Arc<GroupMembers>),
    /// Each position has the source's from one side of a pair, if any. The last field is the source's file.
    Paired(RowProvenance, Arc<PairPositions>, Side, Option<u64>),
    /// Segments one after the other, each with its first position. `None` is a segment from the coordinator.
    Stacked(Vec<(usize, Option<RowProvenance>)>),
    /// Each position has its rows from all of these.
    Mixed(Vec<RowProvenance>),
    /// The mapping is too complex to track, so nothing that depends on it is released.
    Lost,
}

impl Map {
    /// Whether it has protected rows, and whether it may have padding.
    fn protection_and_padding(&self) -> (bool, bool) {
        match self {
            Self::Rows(are_protected) => (*are_protected, false),
            Self::Shifted(source, _)
            | Self::Reversed(source, _)
            | Self::Scaled { source, .. }
            | Self::Filtered(source, _)
            | Self::Grouped(source, _)
            | Self::Peers(source, _) => (source.is_protected, source.has_padding),
            // Only a right side can be absent from a pair.
            Self::Paired(source, _, side, _) => (source.is_protected, source.has_padding || *side == Side::Right),
            Self::Stacked(segments) => {
                let segments = || segments.iter().map(|(_, provenance)| provenance);
                let is_protected = segments().flatten().any(|provenance| provenance.is_protected);
                (
                    is_protected,
                    segments()
                        .any(|provenance| provenance.as_ref().is_none_or(|provenance| provenance.pads(is_protected))),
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
            | Self::Filtered(source, _)
            | Self::Grouped(source, _)
            | Self::Peers(source, _)
            | Self::Paired(source, ..) => source.has_people,
            Self::Stacked(segments) => segments.iter().flat_map(|(_, provenance)| provenance).any(|it| it.has_people),
            Self::Mixed(parts) => parts.iter().any(|part| part.has_people),
        }
    }
}

/// The original rows behind one axis of a value. Clones are cheap.
#[derive(Clone)]
pub struct RowProvenance {
    /// The most positions that one row lies behind. All the rows of one person count as one row here.
    positions_per_row: usize,
    /// The most rows behind one position.
    rows_per_position: usize,
    /// How many maps lie between this one and the data.
    depth: usize,
    /// Whether any of the rows is protected.
    is_protected: bool,
    /// Whether some position may have no row behind it, or no protected one while others have.
    has_padding: bool,
    /// Whether some of its rows come from a data set with a `person` column.
    has_people: bool,
    /// A hash of the file that all the rows come from, if that is known.
    file: Option<u64>,
    /// A keyed hash of the map. Maps share their parts, so comparing them whole could take exponential time.
    fingerprint: u64,
    map: Arc<Map>,
}

impl PartialEq for RowProvenance {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Hash for RowProvenance {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

impl RowProvenance {
    pub fn rows(are_protected: bool) -> Self {
        Self::new(0, 1, 1, Map::Rows(are_protected))
    }

    pub fn people(people: Arc<People>) -> Self {
        // A row that names no one may be anyone's.
        let positions = people.most_rows.max(1) + people.unattributed_rows;
        Self::new(0, positions, 1, Map::People(people))
    }

    /// Stands in for any provenance that has this [count of positions](Self::positions_per_counted_row), in a task that
    /// only counts them.
    pub fn counted_by_position(positions_per_row: u32) -> Self {
        Self::new(0, positions_per_row as usize, usize::MAX, Map::Rows(true))
    }

    pub fn untracked() -> Self {
        Self::new(0, usize::MAX, usize::MAX, Map::Lost)
    }

    fn new(depth: usize, positions_per_row: usize, rows_per_position: usize, map: Map) -> Self {
        static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let ((is_protected, has_padding), has_people) = (map.protection_and_padding(), map.has_people());
        let (fingerprint, map) = (SECRET.hash_one(&map), Arc::new(map));
        Self {
            positions_per_row,
            rows_per_position,
            depth,
            is_protected,
            has_padding,
            has_people,
            file: None,
            fingerprint,
            map,
        }
    }

    fn derived(depth: usize, positions_per_row: usize, rows_per_position: usize, map: Map) -> Self {
        let provenance = Self::new(depth + 1, positions_per_row, rows_per_position, map);
        let is_uncountable = positions_per_row > MAX_POSITIONS_PER_ROW || provenance.has_padding;
        if depth >= MAX_DEPTH || (is_uncountable && rows_per_position > MAX_ROWS_PER_POSITION) {
            return Self::untracked();
        }
        provenance
    }

    fn rearranged(&self, map: Map) -> Self {
        Self { file: self.file, ..Self::derived(self.depth, self.positions_per_row, self.rows_per_position, map) }
    }

    pub fn of_file(self, file: u64) -> Self {
        Self { file: Some(file), ..self }
    }

    pub fn is_protected(&self) -> bool {
        self.is_protected
    }

    /// Whether some position may have no row of the kind that counts, protected or not.
    fn pads(&self, protected_rows: bool) -> bool {
        self.has_padding || self.is_protected != protected_rows
    }

    /// Whether these rows, of one position, may count towards a cell.
    pub fn counts_as_row(&self, rows: &[Row]) -> bool {
        rows.iter().any(|row| row.is_protected == self.is_protected)
            && !rows.iter().any(|row| matches!(row.owner, Owner::Missing))
    }

    /// How many positions guarantee one distinct row, if positions are to be counted in place of rows. That is exact
    /// where each position has rows of its own, and a safe bound where each has too many to list.
    pub fn positions_per_counted_row(&self) -> Option<u32> {
        let is_counted = self.positions_per_row == 1 || self.rows_per_position > MAX_ROWS_PER_POSITION;
        (is_counted && !self.is_lost()).then_some(self.positions_per_row as u32)
    }

    /// The same rows, for an axis that is counted again in every block.
    pub fn repeated(&self) -> Self {
        Self::derived(self.depth, usize::MAX, self.rows_per_position, Map::Shifted(self.clone(), 0))
    }

    /// Adds to a refusal for too few rows that people were counted and not rows, if that is so.
    pub fn explain(&self, refusal: Error) -> Error {
        let counted = if self.has_people { "; all the rows of one person count as one (`person`)" } else { "" };
        Error { message: refusal.message + counted, ..refusal }
    }

    /// Whether each position is the protected row of that number, and a person of its own.
    pub fn is_plain(&self) -> bool {
        matches!(*self.map, Map::Rows(true))
    }

    pub fn is_lost(&self) -> bool {
        matches!(*self.map, Map::Lost)
    }

    /// The rows behind the positions from `start` on.
    pub fn starting_at(&self, start: usize) -> Self {
        if start == 0 {
            self.clone()
        } else if let Map::Shifted(source, earlier) = &*self.map {
            source.starting_at(earlier + start)
        } else {
            self.rearranged(Map::Shifted(self.clone(), start))
        }
    }

    pub fn reversed(&self, length: usize) -> Self {
        if let Map::Reversed(source, same) = &*self.map
            && *same == length
        {
            return source.clone();
        }
        self.rearranged(Map::Reversed(self.clone(), length))
    }

    pub fn filtered(&self, kept: Arc<FilterPositions>) -> Self {
        self.rearranged(Map::Filtered(self.clone(), kept))
    }

    /// A fit goes from rows to their groups and back many times. That adds no rows to a group, so it adds no depth.
    pub fn grouped(&self, members: Arc<GroupMembers>) -> Self {
        let (mut of_groups, mut of_rows) = (Vec::new(), Vec::new());
        for part in self.parts() {
            if let Map::Peers(groups, own) = &*part.map
                && Arc::ptr_eq(own, &members)
            {
                of_groups.push(groups.clone());
            } else {
                of_rows.push(part.clone());
            }
        }
        let rows = if of_groups.is_empty() { Some(self.clone()) } else { Self::union(of_rows) };
        let group = |rows: Self| Self {
            file: rows.file,
            ..rows.keyed(rows.positions_per_row, Map::Grouped(rows.clone(), members))
        };
        Self::union(rows.map(group).into_iter().chain(of_groups)).expect("it has a part")
    }

    /// The rows behind these groups, at each of their members. None if the positions are not these groups.
    pub fn back_at_rows(&self, members: &Arc<GroupMembers>) -> Option<Self> {
        let is_of_groups = |part: &Self| matches!(&*part.map, Map::Grouped(_, own) if Arc::ptr_eq(own, members));
        self.parts().iter().all(is_of_groups).then(|| self.keyed(usize::MAX, Map::Peers(self.clone(), members.clone())))
    }

    /// What it is the union of.
    fn parts(&self) -> &[Self] {
        if let Map::Mixed(parts) = &*self.map { parts } else { std::slice::from_ref(self) }
    }

    /// The rows as one side of a join, in which each may lie behind any number of positions.
    pub fn joined(&self, pairs: Arc<PairPositions>, side: Side) -> Self {
        self.keyed(usize::MAX, Map::Paired(self.clone(), pairs, side, self.file))
    }

    /// A position of a group or a join counts as one row against the limits, since a [`Listing`] bounds its own work.
    /// That needs each of the source's positions to have a row.
    fn keyed(&self, positions_per_row: usize, map: Map) -> Self {
        if self.has_padding || self.is_lost() {
            Self::untracked()
        } else {
            Self::derived(self.depth, positions_per_row, 1, map)
        }
    }

    /// The same rows in `to` positions in place of `from`, as after a reshape or a broadcast.
    pub fn scaled(&self, from: usize, to: usize) -> Self {
        let common = gcd(from, to).max(1);
        let (covers, per) = (from / common, to / common);
        if covers == per || covers == 0 || per == 0 {
            return self.clone();
        }
        // Rows that were only split can be regrouped exactly.
        if let Map::Scaled { source, covers: 1, per: pieces } = &*self.map {
            return source.scaled(covers, per.saturating_mul(*pieces));
        }
        let ragged = usize::from(covers > 1 && per > 1);
        let positions = self.positions_per_row.saturating_mul(per.div_ceil(covers) + ragged);
        let rows = self.rows_per_position.saturating_mul(covers.div_ceil(per) + ragged);
        Self::derived(self.depth, positions, rows, Map::Scaled { source: self.clone(), covers, per })
    }

    /// Concatenates segments, each given with its length. None if no segment has rows behind it.
    pub fn concat(segments: impl IntoIterator<Item = (usize, Option<Self>)>) -> Option<Self> {
        let mut end = 0;
        let segments = segments.into_iter().filter(|(length, _)| *length > 0).map(|(length, provenance)| {
            end += length;
            (end - length, provenance)
        });
        let segments: Vec<_> = segments.collect();
        let own = || segments.iter().filter_map(|(_, provenance)| provenance.as_ref());
        let (depth, widest) = (
            own().map(|provenance| provenance.depth).max()?,
            own().map(|provenance| provenance.rows_per_position).max()?,
        );
        // At least 2, since padding must not be counted as rows.
        let positions = own().map(|provenance| provenance.positions_per_row).fold(0, usize::saturating_add).max(2);
        match &segments[..] {
            [(_, only)] => only.clone(),
            _ => Some(Self::derived(depth, positions, widest, Map::Stacked(segments))),
        }
    }

    /// The union of several provenances: each position has the rows that it has in any of them.
    pub fn union(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut parts: Vec<Self> = Vec::new();
        for provenance in all {
            for part in provenance.parts() {
                if let Some(same) = parts.iter_mut().find(|known| *known == part) {
                    same.file = same.file.filter(|_| same.file == part.file);
                } else if parts.len() <= MAX_ROWS_PER_POSITION {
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
        Some(if is_complete { Self::derived(depth, positions, rows, Map::Mixed(parts)) } else { Self::untracked() })
    }

    /// Adds the rows behind a position to a listing.
    pub(super) fn collect(&self, position: usize, listing: &mut Listing) {
        match &*self.map {
            &Map::Rows(is_protected) => listing.rows.push(Row::new(position, Owner::Unstated, is_protected)),
            Map::People(people) => listing.add_row_of(people, position),
            Map::Shifted(source, start) => source.collect(start + position, listing),
            Map::Reversed(source, length) => source.collect(length - 1 - position, listing),
            Map::Scaled { source, covers, per } => {
                for position in position * covers / per..=((position + 1) * covers - 1) / per {
                    source.collect(position, listing);
                }
            }
            Map::Filtered(source, kept) => source.collect(kept.source(position), listing),
            Map::Grouped(..) | Map::Paired(..) if !listing.enter(self.fingerprint, position) => {}
            Map::Grouped(source, groups) => {
                for member in groups.members(position) {
                    source.collect(member, listing);
                    if !listing.goes_on() {
                        break;
                    }
                }
            }
            Map::Peers(source, groups) => {
                if let Some(group) = groups.group_of(position) {
                    source.collect(group, listing);
                }
            }
            Map::Paired(source, pairs, side, file) => {
                let first = listing.rows.len();
                if let Some(position) = pairs.source(position, *side) {
                    source.collect(position, listing);
                }
                for row in listing.rows.iter_mut().skip(first) {
                    row.joined_from = row.joined_from.or(*file);
                }
            }
            Map::Stacked(segments) => {
                let (start, segment) = &segments[segments.partition_point(|(start, _)| *start <= position) - 1];
                if let Some(segment) = segment {
                    segment.collect(position - start, listing);
                }
            }
            Map::Mixed(parts) => {
                for part in parts {
                    part.collect(position, listing);
                }
            }
            // All positions may be the same row.
            Map::Lost => listing.rows.push(Row::new(0, Owner::Unstated, true)),
        }
    }

    /// A number that identifies the first person behind a position, if there is any. `listing` is left with the
    /// protected rows of a [glance](Listing::glance) at that position.
    pub fn person_at(&self, position: usize, listing: &mut Listing) -> Option<usize> {
        listing.glance(self, position);
        listing.rows.retain(|row| row.is_protected);
        let index = |row: &Row| if let Owner::Numbered(index) = row.owner { Some(index) } else { None };
        listing.rows.iter().find_map(index).or(Some(listing.rows.first()?.number))
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
