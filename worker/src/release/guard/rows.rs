//! The original rows of the site's data sets, and when two of them may be one person's.
//!
//! Rows are told apart by their person, where the steward has named a column for that, and else by their number alone.
//! Two data sets of a site often describe the same people in the same order, and where they do not, taking two rows for
//! one only makes the rule stricter. Tables that are joined by key are in no common order, so their files tell their
//! rows apart too.

use fedra_common::Result;
use fedra_common::memory::Buffer;

use crate::data::people::Person;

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
    Known(Person),
    /// The row's cell in the `person` column is empty.
    Missing,
}

impl Row {
    pub(super) fn new(number: usize, owner: Owner, is_protected: bool) -> Self {
        Self { number, owner, is_protected, joined_from: None }
    }

    /// Whether the two may be one person's.
    pub fn may_be(&self, other: &Self) -> bool {
        if let Some((own, other)) = self.person().zip(other.person()) {
            return own.key == other.key;
        }
        let may_share_a_file = self.joined_from.zip(other.joined_from).is_none_or(|(own, other)| own == other);
        may_share_a_file && (self.number, self.is_protected) == (other.number, other.is_protected)
    }

    pub(super) fn person(&self) -> Option<Person> {
        if let Owner::Known(person) = self.owner { Some(person) } else { None }
    }
}

/// The rows that have been counted towards something. A group brings many at once, so they are kept sorted.
pub struct SeenRows {
    by_number: Buffer<Row>,
    /// The keys of their people.
    people: Buffer<u64>,
}

impl Default for SeenRows {
    fn default() -> Self {
        Self { by_number: Buffer::new(), people: Buffer::new() }
    }
}

impl SeenRows {
    /// Adds these rows unless any may be one person's with an earlier one, and returns whether it did.
    pub fn add_if_new(&mut self, rows: &[Row]) -> Result<bool> {
        if rows.iter().any(|row| self.may_hold(row)) {
            return Ok(false);
        }
        self.by_number.extend_from_slice(rows)?;
        self.by_number.sort_by_key(|row| row.number);
        for person in rows.iter().filter_map(Row::person) {
            self.people.push(person.key)?;
        }
        self.people.sort();
        Ok(true)
    }

    fn may_hold(&self, row: &Row) -> bool {
        let from_its_number = &self.by_number[self.by_number.partition_point(|seen| seen.number < row.number)..];
        row.person().is_some_and(|person| self.people.binary_search(&person.key).is_ok())
            || from_its_number.iter().take_while(|seen| seen.number == row.number).any(|seen| seen.may_be(row))
    }
}
