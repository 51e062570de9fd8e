//! The original rows of the site's data sets, and when two of them may be one person's.
//!
//! Rows are told apart by their person, where the steward has named a column for that, and else by their number alone.
//! Two data sets of a site often describe the same people in the same order, and where they do not, taking two rows for
//! one only makes the rule stricter. Tables that are joined by key are in no common order, so their files tell their
//! rows apart too.

use std::collections::HashSet;

use fedra_common::Result;
use fedra_common::memory::Buffer;

use super::row_provenance::RowProvenance;
use crate::data::people::{People, PersonKey};

/// The most steps through groups and joins that one count may take. Later positions then count as no one. Only large
/// groups that overlap come near it, since a count ends once it has enough.
const MAX_STEPS: usize = 1 << 27;

#[derive(Clone, Copy)]
pub struct Row {
    pub number: usize,
    pub(super) owner: Owner,
    /// False for random numbers and for a data set that releases its rows. Neither hides a protected row.
    pub is_protected: bool,
    /// A hash of the row's file, if it has come through a join.
    pub(super) joined_from: Option<u64>,
}

/// Whom a row is about.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// The data set has no `person` column, so each row is taken for someone's only one.
    Unstated,
    Known(PersonKey),
    /// The person's number in the data set, which stands in for the key in a [glance](Listing::glance).
    Numbered(usize),
    /// The row's cell in the `person` column is empty.
    Missing,
}

/// Someone whose rows count as one: a known person, or else a row by its file and number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Person {
    Known(PersonKey),
    Row(Option<u64>, usize),
}

impl Row {
    pub(super) fn new(number: usize, owner: Owner, is_protected: bool) -> Self {
        Self { number, owner, is_protected, joined_from: None }
    }

    /// Whether the two may be one person's.
    pub fn may_be(&self, other: &Self) -> bool {
        if let Some((own, other)) = self.person().zip(other.person()) {
            return own == other;
        }
        let may_share_a_file = self.joined_from.zip(other.joined_from).is_none_or(|(own, other)| own == other);
        may_share_a_file && (self.number, self.is_protected) == (other.number, other.is_protected)
    }

    pub(super) fn person(&self) -> Option<PersonKey> {
        if let Owner::Known(person) = self.owner { Some(person) } else { None }
    }
}

/// How much of a position a listing gives.
#[derive(Clone, Copy, Default, PartialEq)]
enum Detail {
    #[default]
    Full,
    /// Of the rows that come through groups and joins, only one.
    Brief,
    /// As `Brief`, and people come without their keys, which in a large table take longer to fetch than all the rest.
    Glance,
}

/// The rows behind one position after another.
#[derive(Default)]
pub struct Listing {
    pub rows: Vec<Row>,
    detail: Detail,
    /// Whether the latest listing may have left rows out.
    is_cut: bool,
    /// The groups and pairs that it has entered, by their map and position. A chain of joins reaches each by many paths.
    entered: HashSet<(u64, usize)>,
    steps: usize,
}

impl Listing {
    /// Lists a position at a [glance](Detail::Glance).
    pub fn glance(&mut self, provenance: &RowProvenance, position: usize) {
        self.list(provenance, position, Detail::Glance);
    }

    /// Adds a row of a data set that has a `person` column.
    pub(super) fn add_row_of(&mut self, people: &People, row: usize) {
        let owner = match self.detail {
            Detail::Glance => people.index_at(row).map(Owner::Numbered),
            Detail::Full | Detail::Brief => people.key_at(row).map(Owner::Known),
        };
        self.rows.push(Row::new(row, owner.unwrap_or(Owner::Missing), true));
    }

    fn list(&mut self, provenance: &RowProvenance, position: usize, detail: Detail) {
        self.rows.clear();
        (self.detail, self.is_cut) = (detail, false);
        if !self.is_brief() {
            self.entered = HashSet::new();
        }
        provenance.collect(position, self);
    }

    fn is_brief(&self) -> bool {
        self.detail != Detail::Full
    }

    /// Whether to list the rows of a group or a pair.
    pub(super) fn enter(&mut self, map: u64, position: usize) -> bool {
        (self.is_brief() && self.rows.is_empty()) || (self.goes_on() && self.entered.insert((map, position)))
    }

    /// Whether to take a further step. If not, the listing is cut.
    pub(super) fn goes_on(&mut self) -> bool {
        self.steps += usize::from(!self.is_brief());
        self.is_cut |= self.is_brief() || self.steps > MAX_STEPS;
        // A person's rows tend to follow each other, and one of them is enough.
        if let [.., before, last] = self.rows[..]
            && last.person().is_some()
            && before.person() == last.person()
            && !self.is_brief()
        {
            self.rows.pop();
        }
        !self.is_cut
    }

    /// The people behind a position, perhaps more than once. There are none if it would not count as a row.
    pub(super) fn people_at(&mut self, provenance: &RowProvenance, position: usize) -> impl Iterator<Item = Person> {
        self.list(provenance, position, Detail::Full);
        let counts = !self.is_cut && provenance.counts_as_row(&self.rows);
        let rows = self.rows.iter().filter(move |row| counts && row.is_protected);
        rows.map(|row| row.person().map_or(Person::Row(row.joined_from, row.number), Person::Known))
    }

    /// Adds a position's rows to those that were `seen`, and returns whether the position counts: it must have rows of its
    /// own, and none that was seen before.
    pub fn credit(&mut self, provenance: &RowProvenance, position: usize, seen: &mut SeenRows) -> Result<bool> {
        // Most positions that do not count are found out by their first row.
        self.list(provenance, position, Detail::Brief);
        if self.is_cut && !seen.may_hold_any(&self.rows) {
            self.list(provenance, position, Detail::Full);
        }
        let counts = !self.is_cut && provenance.counts_as_row(&self.rows) && !seen.may_hold_any(&self.rows);
        if counts {
            seen.add(&self.rows)?;
        }
        Ok(counts)
    }
}

/// The rows that have been counted towards something. A group brings many at once, so they are kept sorted.
pub struct SeenRows {
    by_number: Buffer<Row>,
    people: Buffer<PersonKey>,
}

impl Default for SeenRows {
    fn default() -> Self {
        Self { by_number: Buffer::new(), people: Buffer::new() }
    }
}

impl SeenRows {
    fn add(&mut self, rows: &[Row]) -> Result<()> {
        self.by_number.extend_from_slice(rows)?;
        self.by_number.sort_by_key(|row| row.number);
        for person in rows.iter().filter_map(Row::person) {
            self.people.push(person)?;
        }
        self.people.sort();
        Ok(())
    }

    fn may_hold_any(&self, rows: &[Row]) -> bool {
        rows.iter().any(|row| self.may_hold(row))
    }

    fn may_hold(&self, row: &Row) -> bool {
        let from_its_number = &self.by_number[self.by_number.partition_point(|seen| seen.number < row.number)..];
        row.person().is_some_and(|person| self.people.binary_search(&person).is_ok())
            || from_its_number.iter().take_while(|seen| seen.number == row.number).any(|seen| seen.may_be(row))
    }
}
