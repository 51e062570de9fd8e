//! Compresses a matrix that arrives some rows at a time, so that it never exists whole in plain form.
//!
//! The first rows are the sample that says which columns to code. A misleading sample costs space and never a value:
//! a column that outgrows its dictionary turns plain.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use rayon::prelude::*;

use super::codes::{BYTE_CODES, Codes, MAX_CODES};
use super::grouping::{Candidate, code_together};
use super::{Compressed, Group, Stored};
use crate::memory::{Buffer, Reservation};
use crate::{Dense, Result, Shape};

/// Builds a compressed matrix from blocks of rows.
pub struct Encoder {
    /// The shape of the rows that have been pushed so far.
    shape: Shape,
    encoders: Vec<ColumnEncoder>,
    plain_columns: Vec<usize>,
    plain_cells: Buffer<f64>,
}

impl Encoder {
    /// An encoder for up to `rows` rows. The first of them are the `sample`, and still have to be [pushed](Self::push).
    pub fn new(sample: &Dense, rows: usize) -> Result<Self> {
        let shape = sample.shape();
        let (coded, plain_columns): (Vec<usize>, Vec<usize>) =
            (0..shape.cols).partition(|&col| count_distinct(sample, col).is_some());
        Ok(Self {
            shape: shape.with_rows(0),
            encoders: coded.into_iter().map(|column| ColumnEncoder::new(column, rows)).collect::<Result<_>>()?,
            plain_cells: Buffer::with_capacity(rows.saturating_mul(plain_columns.len()))?,
            plain_columns,
        })
    }

    pub fn push(&mut self, rows: &Dense) -> Result<()> {
        self.encoders.par_iter_mut().with_min_len(8).try_for_each(|encoder| encoder.push(rows))?;
        for row in (0..rows.shape().rows).map(|row| rows.row(row)) {
            self.plain_columns.iter().try_for_each(|&col| self.plain_cells.push(row[col]))?;
        }
        self.shape.rows += rows.shape().rows;
        Ok(())
    }

    pub fn finish(self) -> Result<Stored> {
        let Self { shape, encoders, plain_columns, plain_cells } = self;
        let (mut groups, mut candidates) = (Vec::new(), Vec::new());
        for ColumnEncoder { column, values, encoded, .. } in encoders {
            let (columns, distinct) = (vec![column], values.len());
            let dictionary = Dense::new(Shape::new(distinct, 1), values);
            let codes = match encoded {
                Encoded::Bytes(codes) => match Codes::as_runs(&codes, distinct)? {
                    Some(runs) => runs,
                    None => {
                        candidates.push(Candidate { columns, dictionary, codes });
                        continue;
                    }
                },
                Encoded::Words(codes) => Codes::as_runs(&codes, distinct)?.unwrap_or(Codes::Words(codes)),
                Encoded::Plain(cells) => {
                    groups.push(Group::plain(columns, Dense::new(Shape::new(shape.rows, 1), cells)));
                    continue;
                }
            };
            groups.push(Group { columns, dictionary, codes: Some((Arc::new(codes), 0)) });
        }
        for Candidate { columns, dictionary, codes } in code_together(candidates)? {
            let codes = Codes::packed(codes, dictionary.shape().rows)?;
            groups.push(Group { columns, dictionary, codes: Some((Arc::new(codes), 0)) });
        }
        if !plain_columns.is_empty() {
            let cells = Dense::new(Shape::new(shape.rows, plain_columns.len()), plain_cells);
            groups.push(Group::plain(plain_columns, cells));
        }
        Ok(Stored::Compressed(Compressed::new(shape.checked()?, groups)))
    }
}

/// The number of distinct values in a column of a sample, unless they are too many for a dictionary to pay.
pub(super) fn count_distinct(sample: &Dense, col: usize) -> Option<usize> {
    let most = sample.shape().rows / 2 + 2;
    let mut seen = Index::default();
    column_of(sample, col).try_for_each(|value| {
        seen.insert(value.to_bits(), 0);
        (seen.len() <= most).then_some(())
    })?;
    Some(seen.len())
}

fn column_of(rows: &Dense, col: usize) -> impl Iterator<Item = f64> {
    rows.cells().iter().skip(col).step_by(rows.shape().cols).copied()
}

/// The code of each value. Values go by their bits, so that NaN and negative zero survive.
type Index = HashMap<u64, u16, BuildHasherDefault<BitMixer>>;

/// A quick hasher for the bits of a value. The default one would take longer than parsing the cell did.
#[derive(Default)]
struct BitMixer(u64);

impl Hasher for BitMixer {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxhash_rust::xxh3::xxh3_64(bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The dictionary and codes of one column.
struct ColumnEncoder {
    column: usize,
    max_rows: usize,
    values: Buffer<f64>,
    index: Index,
    index_reservation: Reservation,
    encoded: Encoded,
}

/// A column's rows so far: as codes, which widen as its dictionary grows, and past that as plain values.
enum Encoded {
    Bytes(Buffer<u8>),
    Words(Buffer<u16>),
    Plain(Buffer<f64>),
}

impl ColumnEncoder {
    fn new(column: usize, max_rows: usize) -> Result<Self> {
        let (encoded, index_reservation) =
            (Encoded::Bytes(Buffer::with_capacity(max_rows)?), Reservation::of::<Self>(1)?);
        Ok(Self { column, max_rows, values: Buffer::new(), index: Index::default(), index_reservation, encoded })
    }

    fn push(&mut self, rows: &Dense) -> Result<()> {
        for value in column_of(rows, self.column) {
            let code = match (self.index.get(&value.to_bits()), &self.encoded) {
                (Some(&code), _) => code,
                (None, Encoded::Plain(_)) => 0,
                (None, _) => self.insert(value)?,
            };
            match &mut self.encoded {
                Encoded::Bytes(codes) => codes.push(code as u8),
                Encoded::Words(codes) => codes.push(code),
                Encoded::Plain(cells) => cells.push(value),
            }?;
        }
        Ok(())
    }

    /// Adds a new value to the dictionary, after making room for its code.
    #[cold]
    fn insert(&mut self, value: f64) -> Result<u16> {
        match &self.encoded {
            Encoded::Bytes(codes) if self.values.len() == BYTE_CODES => {
                let mut words = Buffer::with_capacity(self.max_rows)?;
                codes.iter().try_for_each(|&code| words.push(code.into()))?;
                self.encoded = Encoded::Words(words);
            }
            Encoded::Words(codes) if self.values.len() >= MAX_CODES.min(self.max_rows / 2) => {
                let mut cells = Buffer::with_capacity(self.max_rows)?;
                codes.iter().try_for_each(|&code| cells.push(self.values[usize::from(code)]))?;
                (self.encoded, self.index, self.values) = (Encoded::Plain(cells), Index::default(), Buffer::new());
                return Ok(0);
            }
            _ => {}
        }
        let code = self.values.len() as u16;
        self.values.push(value)?;
        self.index.insert(value.to_bits(), code);
        self.index_reservation =
            Reservation::of::<u8>(size_of::<Self>() + self.index.capacity() * size_of::<(u64, u16)>())?;
        Ok(code)
    }
}
