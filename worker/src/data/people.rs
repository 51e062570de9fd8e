//! Maps each row of a data set to a person, by its `person` column.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use fedra_common::Result;
use fedra_common::data::frame::Frame;
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::text::folded;

use crate::data::catalog::fingerprint;

/// The entry in [`People::of_rows`] of a row that names no one.
const NO_ONE: u32 = u32::MAX;

pub struct People {
    /// For each row, a position in `keys`.
    of_rows: Buffer<u32>,
    /// The [`Person::key`] of each person, in the order of their first rows.
    keys: Buffer<u64>,
    /// The most rows that one person has.
    pub most_rows: usize,
    /// The number of rows that name no one. They could be anyone's, so they count as no person.
    pub unattributed_rows: usize,
    hash: u64,
}

#[derive(Clone, Copy)]
pub struct Person {
    /// The person's number in this data set, from 0.
    pub index: usize,
    /// A hash of the person's identifier, which is the same in every data set of the site.
    pub key: u64,
}

impl People {
    /// Indexes a frame of the `person` column alone. `7`, `007` and `7.0` are one person, and so are `a1` and `A1`:
    /// taking two people for one only makes a threshold stricter.
    pub fn of(column: &Frame) -> Result<Self> {
        let rows = column.numbers.shape().rows;
        let key = |row| match column.numbers.get(row, 0) {
            number if number.is_nan() => {
                column.text(row, 0).map(folded).filter(|text| !text.is_empty()).map(fingerprint)
            }
            number => Some(fingerprint((number + 0.0).to_bits())),
        };
        let (mut of_rows, mut keys, mut row_counts) = (Buffer::with_capacity(rows)?, Buffer::new(), Buffer::new());
        let (mut indices, _reservation) = (HashMap::new(), Reservation::of::<[u64; 4]>(rows)?);
        for row in 0..rows {
            let Some(key) = key(row) else {
                of_rows.push(NO_ONE)?;
                continue;
            };
            let index = *indices.entry(key).or_insert(keys.len());
            if index == keys.len() {
                keys.push(key)?;
                row_counts.push(0_usize)?;
            }
            row_counts[index] += 1;
            of_rows.push(index as u32)?;
        }
        Ok(Self {
            most_rows: row_counts.iter().copied().max().unwrap_or(0),
            unattributed_rows: rows - row_counts.iter().sum::<usize>(),
            hash: fingerprint((&of_rows[..], &keys[..])),
            of_rows,
            keys,
        })
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn at(&self, row: usize) -> Option<Person> {
        let index = Some(self.of_rows[row]).filter(|&index| index != NO_ONE)? as usize;
        Some(Person { index, key: self.keys[index] })
    }
}

/// Two data sets with the same people in the same order hash alike.
impl Hash for People {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}
