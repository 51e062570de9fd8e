//! The made-up people of one site, and the rows that each has.

use fedra_common::Result;
use fedra_common::memory::Buffer;
use fedra_common::protocol::dictionary::DataDictionary;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::cells::UNLISTED_CATEGORIES;

/// The most rows of one person, in a table that has several.
const MAX_ROWS_EACH: usize = 5;

/// All tables with several rows for each person have the same rows, so that their other keys can join too.
pub struct Layout {
    pub people: usize,
    rows: Buffer<Row>,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// The person's number, from 0.
    pub person: usize,
    /// The row's number in a table with several rows for each person. It is the same for a person's first row in all
    /// tables.
    pub number: usize,
    pub is_first: bool,
}

impl Layout {
    pub fn new(people: usize, mut random: ChaCha8Rng) -> Result<Self> {
        let mut rows = Buffer::new();
        for person in 0..people {
            for visit in 0..random.random_range(1..=MAX_ROWS_EACH as u32) {
                rows.push(Row { person, number: rows.len(), is_first: visit == 0 })?;
            }
        }
        Ok(Self { people, rows })
    }

    pub fn rows(&self, dictionary: &DataDictionary) -> Result<Buffer<Row>> {
        let has_several = has_several_rows(dictionary);
        Buffer::collect_all(self.rows.iter().copied().filter(|row| has_several || row.is_first))
    }
}

/// Unless its steward says otherwise, a table has one row for each person, since that joins with any other.
fn has_several_rows(dictionary: &DataDictionary) -> bool {
    dictionary.person.as_ref().is_some_and(|person| person.has_one_row == Some(false))
}

pub fn most_rows(dictionary: &DataDictionary, people: usize) -> usize {
    people.saturating_mul(if has_several_rows(dictionary) { MAX_ROWS_EACH } else { 1 })
}

/// How many people lack a column's value. A count below the threshold would be refused, so it is at least that.
pub fn people_missing(dictionary: &DataDictionary, people: usize) -> usize {
    (people / 50).max(dictionary.policy.min_rows as usize)
}

/// The fewest people with whom every category passes the threshold, even among the rows that lack no value.
pub fn people_needed(dictionary: &DataDictionary) -> usize {
    let categories =
        dictionary.columns.iter().map(|column| column.categories.len()).fold(UNLISTED_CATEGORIES, usize::max);
    let least = (categories + 2).saturating_mul(dictionary.policy.min_rows as usize);
    least.saturating_add(least / 10)
}
