//! Maps each row of a data set to a person, by its `person` column.

use std::hash::{Hash, Hasher};

use fedra_common::data::frame::{ColumnType, Frame, text_code};
use fedra_common::data::streamed::{Collector, Spill};
use fedra_common::data::{Stored, common_pieces};
use fedra_common::kernel::keyed;
use fedra_common::memory::Buffer;
use fedra_common::op::KeyKind;
use fedra_common::text::folded;
use fedra_common::{Dense, Matrix, Result, Shape, bail, ensure};
use fedra_source::{Contents, TableSink, Typed};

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
    /// Indexes a table's `person` column. `7`, `007` and `7.0` are one person, and so are `a1` and `A1`:
    /// taking two people for one only makes a threshold stricter.
    pub fn of(table: &Frame, col: usize) -> Result<Self> {
        Self::of_identifiers(&Matrix::from(identifiers(table, col)?).into(), None)
    }

    fn of_identifiers(identifiers: &Stored, spill: Option<&Spill>) -> Result<Self> {
        let (rows, groups) = (identifiers.shape().rows, keyed::group(&[KeyKind::Number], identifiers, spill)?);
        let (count, mut of_rows) = (keyed::greatest(&groups)?, Buffer::filled(rows, NO_ONE)?);
        let (mut keys, mut row_counts) = (Buffer::with_capacity(count)?, Buffer::filled(count, 0_u32)?);
        for rows in common_pieces(&[&groups, identifiers]) {
            let (groups, identifiers) = (groups.rows(rows.clone())?, identifiers.rows(rows.clone())?);
            for (row, (&group, identifier)) in rows.zip(groups.stored().iter().zip(identifiers.stored())) {
                let Some(index) = keyed::position(group) else { continue };
                if index == keys.len() {
                    keys.push((identifier + 0.0).to_bits())?;
                }
                row_counts[index] += 1;
                of_rows[row] = index as u32;
            }
        }
        Ok(Self {
            most_rows: row_counts.iter().max().map_or(0, |&most| most as usize),
            unattributed_rows: rows - row_counts.iter().sum::<u32>() as usize,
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

/// Takes the batches of a frame whose first column is the `person` column.
pub struct PeopleBuilder<'a> {
    identifiers: Collector<'a>,
    rows_to_come: usize,
    spill: Option<&'a Spill>,
}

impl<'a> PeopleBuilder<'a> {
    /// The column must have these many rows.
    pub fn new(rows: usize, spill: Option<&'a Spill>) -> Result<Self> {
        Ok(Self { identifiers: Collector::new(Shape::new(rows, 1), spill)?, rows_to_come: rows, spill })
    }

    pub fn finish(self) -> Result<People> {
        ensure!(self.rows_to_come == 0, "the column does not have a cell in each row");
        People::of_identifiers(&self.identifiers.finish()?, self.spill)
    }
}

impl TableSink for PeopleBuilder<'_> {
    fn push(&mut self, batch: Typed) -> Result<()> {
        let Contents::Frame(frame) = batch.contents else { bail!("it does not hold a table") };
        let rows = frame.numbers.shape().rows;
        ensure!(rows <= self.rows_to_come && !frame.columns.is_empty(), "the column does not have a cell in each row");
        self.rows_to_come -= rows;
        self.identifiers.next_rows(rows)?.copy_from_slice(identifiers(&frame, 0)?.cells());
        Ok(())
    }
}

/// Each row's [`identifier`]. That is worked out once for each different text, since a person has many rows.
fn identifiers(table: &Frame, col: usize) -> Result<Dense> {
    let column = |layer: &Matrix| Dense::from_fn(Shape::new(layer.shape().rows, 1), |row, _| layer.get(row, col));
    let mut numbers = column(&table.numbers)?;
    if !table.columns[col].kind.holds_text() {
        return Ok(numbers);
    }
    let (codes, mut known) = (column(&table.texts)?, Buffer::new());
    let texts = keyed::group(&[KeyKind::Number], &Matrix::from(codes.clone()).into(), None)?.whole()?;
    for (row, (cell, &text)) in numbers.cells_mut()?.iter_mut().zip(texts.stored()).enumerate() {
        let text = keyed::position(text).expect("no code is NaN");
        if text == known.len() {
            known.push(identifier(*cell, table.text(row, col)))?;
        }
        if codes.cells()[row] != 0.0 {
            *cell = known[text];
        }
    }
    Ok(numbers)
}

/// A cell's identifier as one number, which is NaN if it has none. Digits that a double would round go by their text.
fn identifier(number: f64, text: Option<&str>) -> f64 {
    let is_rounded = number.fract() == 0.0 && ColumnType::Int64.fit(number).is_none();
    match text {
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
