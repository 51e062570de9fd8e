//! Maps each row of a data set to a person, by its `person` column.

use std::hash::{Hash, Hasher};

use fedra_common::data::frame::{ColumnType, Frame, text_code};
use fedra_common::kernel::keyed;
use fedra_common::memory::Buffer;
use fedra_common::op::{KeyKind, Keyed};
use fedra_common::text::folded;
use fedra_common::{Dense, Result, Shape};

use crate::data::catalog::fingerprint;

/// The entry in [`People::of_rows`] of a row that names no one.
const NO_ONE: u32 = u32::MAX;

pub struct People {
    /// For each row, a position in `keys`.
    of_rows: Buffer<u32>,
    /// The people, in the order of their first rows.
    keys: Buffer<PersonKey>,
    /// The most rows that one person has.
    pub most_rows: usize,
    /// The number of rows that name no one. They could be anyone's, so they count as no person.
    pub unattributed_rows: usize,
    hash: u64,
}

/// Stands for a person's identifier, and is the same in every data set of the site.
pub type PersonKey = u64;

impl People {
    /// Indexes a frame of the `person` column alone. `7`, `007` and `7.0` are one person, and so are `a1` and `A1`:
    /// taking two people for one only makes a threshold stricter.
    pub fn of(column: &Frame) -> Result<Self> {
        let rows = column.numbers.shape().rows;
        let identifiers = match column.dictionary.iter().next() {
            None => column.numbers.clone(),
            Some(_) => Dense::from_fn(Shape::new(rows, 1), |row, _| identifier(column, row))?.into(),
        };
        let groups = keyed::run(&Keyed::Group([KeyKind::Number].into()), &[&identifiers], identifiers.shape())?;
        let (mut of_rows, mut keys, mut row_counts) = (Buffer::filled(rows, NO_ONE)?, Buffer::new(), Buffer::new());
        for (row, &group) in groups.to_dense()?.cells().iter().enumerate() {
            let Some(index) = keyed::position(group) else { continue };
            if index == keys.len() {
                keys.push((identifiers.get(row, 0) + 0.0).to_bits())?;
                row_counts.push(0_u32)?;
            }
            row_counts[index] += 1;
            of_rows[row] = index as u32;
        }
        Ok(Self {
            most_rows: row_counts.iter().max().map_or(0, |&most| most as usize),
            unattributed_rows: of_rows.iter().filter(|&&index| index == NO_ONE).count(),
            hash: fingerprint((&of_rows[..], &keys[..])),
            of_rows,
            keys,
        })
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// The number of a row's person in this data set, from 0.
    pub fn index_at(&self, row: usize) -> Option<usize> {
        Some(self.of_rows[row]).filter(|&index| index != NO_ONE).map(|index| index as usize)
    }

    pub fn key_at(&self, row: usize) -> Option<PersonKey> {
        self.index_at(row).map(|index| self.keys[index])
    }
}

/// A row's identifier as one number, which is NaN if it has none. Digits that a double would round go by their text.
fn identifier(column: &Frame, row: usize) -> f64 {
    let number = column.numbers.get(row, 0);
    let is_rounded = number.fract() == 0.0 && ColumnType::Int64.fit(number).is_none();
    match column.text(row, 0) {
        Some(text) if is_rounded => text_code(folded(text).trim_start_matches('0')),
        Some(text) if number.is_nan() && !text.trim().is_empty() => text_code(&folded(text)),
        _ => number,
    }
}

/// Two data sets with the same people in the same order hash alike.
impl Hash for People {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash.hash(state);
    }
}
