//! Compresses a matrix that arrives some rows at a time, so that it never exists unpacked.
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
use crate::matrix::prefers_sparse;
use crate::memory::{self, Buffer, Reservation};
use crate::{Dense, Matrix, Result, Shape};

/// The rows in the sample of a matrix that is at hand, and in each later helping.
const SAMPLE_ROWS: usize = 4096;

/// A smaller matrix is read from cache, where dense rows are as fast as codes.
const LEAST_BYTES_FOR_A_GAIN: usize = 16 << 20;

/// Compression promises a gain if a product then takes at most this share of the time.
const MOST_TIME_FOR_A_GAIN: f64 = 0.65;

/// With fewer than one cell in so many not zero, a matrix is ultra-sparse: it is best held as offsets, which CSR is.
const ULTRA_SPARSE: usize = 100;

/// What a job asks of the site that loads a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Wish {
    #[default]
    Plain,
    /// If the dense form would not fit the memory budget, or a sample promises a gain in time.
    IfWorthwhile,
    Compressed,
}

pub struct Encoder {
    /// The rows so far, and all columns.
    shape: Shape,
    coders: Vec<Coder>,
    plain_columns: Vec<usize>,
    plain_cells: Buffer<f64>,
}

impl Encoder {
    /// An encoder for up to `rows` rows, of which `sample` is the first, unless the wish is better met without one.
    /// The sample still has to be [pushed](Self::push).
    pub fn for_wish(wish: Wish, sample: &Dense, rows: usize) -> Result<Option<Self>> {
        let (shape, sampled) = (sample.shape().with_rows(rows), sample.shape().rows);
        let (dense_bytes, is_small) = (shape.cells().saturating_mul(8), shape.rows < 2 || shape.cols < 2);
        let must = wish == Wish::Compressed || dense_bytes > memory::available();
        if wish == Wish::Plain || is_small || (!must && dense_bytes < LEAST_BYTES_FOR_A_GAIN) {
            return Ok(None);
        }
        let distinct = Buffer::collect((0..shape.cols).map(|col| count_distinct(sample, col, sampled / 2 + 2)))?;
        if !must && !promises_a_gain(sample, &distinct) {
            return Ok(None);
        }
        let (coded, plain_columns): (Vec<usize>, Vec<usize>) =
            (0..shape.cols).partition(|&col| distinct[col].is_some());
        Ok(Some(Self {
            shape: shape.with_rows(0),
            coders: coded.into_iter().map(|column| Coder::new(column, rows)).collect::<Result<_>>()?,
            plain_cells: Buffer::with_capacity(rows.saturating_mul(plain_columns.len()))?,
            plain_columns,
        }))
    }

    /// Meets a wish for a matrix that is already in memory.
    pub fn meet(wish: Wish, matrix: Matrix) -> Result<Stored> {
        let shape = matrix.shape();
        if wish == Wish::Plain || matrix.stored().len() < shape.cells() / ULTRA_SPARSE {
            return Ok(matrix.into());
        }
        let helping = |first: usize| matrix.slice_rows(first..shape.rows.min(first + SAMPLE_ROWS));
        let Some(mut encoder) = Self::for_wish(wish, &*helping(0).to_dense()?, shape.rows)? else {
            return Ok(matrix.into());
        };
        (0..shape.rows).step_by(SAMPLE_ROWS).try_for_each(|first| encoder.push(&*helping(first).to_dense()?))?;
        encoder.finish()
    }

    pub fn push(&mut self, rows: &Dense) -> Result<()> {
        self.coders.par_iter_mut().with_min_len(8).try_for_each(|coder| coder.push(rows))?;
        for row in (0..rows.shape().rows).map(|row| rows.row(row)) {
            self.plain_columns.iter().try_for_each(|&col| self.plain_cells.push(row[col]))?;
        }
        self.shape.rows += rows.shape().rows;
        Ok(())
    }

    pub fn finish(self) -> Result<Stored> {
        let Self { shape, coders, plain_columns, plain_cells } = self;
        let (mut groups, mut candidates) = (Vec::new(), Vec::new());
        for Coder { column, values, held, .. } in coders {
            let (columns, distinct) = (vec![column], values.len());
            let dictionary = Dense::new(Shape::new(distinct, 1), values);
            let codes = match held {
                Held::Bytes(codes) => match Codes::as_runs(&codes, distinct)? {
                    Some(runs) => runs,
                    None => {
                        candidates.push(Candidate { columns, dictionary, codes });
                        continue;
                    }
                },
                Held::Words(codes) => Codes::as_runs(&codes, distinct)?.unwrap_or(Codes::Words(codes)),
                Held::Plain(cells) => {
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

/// A look-up of one byte-wide code takes about as long as one dense cell from memory, or half a sparse one.
fn promises_a_gain(sample: &Dense, distinct: &[Option<usize>]) -> bool {
    // Columns seldom fill a shared code to the last bit.
    const USED_BITS: f64 = 7.0;
    let of_column =
        |distinct: &Option<usize>| distinct.map_or(1.0, |count| ((count as f64).log2() / USED_BITS).min(1.0));
    let (shape, non_zeros) = (sample.shape(), Matrix::from(sample.clone()).non_zeros());
    let plain = if prefers_sparse(shape, non_zeros) { 2 * non_zeros } else { shape.cells() } as f64 / shape.rows as f64;
    non_zeros >= shape.cells() / ULTRA_SPARSE
        && distinct.iter().map(of_column).sum::<f64>() <= MOST_TIME_FOR_A_GAIN * plain
}

/// `None` if there are more than `most`.
fn count_distinct(sample: &Dense, col: usize, most: usize) -> Option<usize> {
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

/// Values go by their bits, so that NaN and negative zero survive.
type Index = HashMap<u64, u16, BuildHasherDefault<BitMixer>>;

/// The default hasher would take longer than parsing the cell did.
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
struct Coder {
    column: usize,
    most_rows: usize,
    values: Buffer<f64>,
    index: Index,
    index_room: Reservation,
    held: Held,
}

enum Held {
    Bytes(Buffer<u8>),
    Words(Buffer<u16>),
    Plain(Buffer<f64>),
}

impl Coder {
    fn new(column: usize, most_rows: usize) -> Result<Self> {
        let (held, index_room) = (Held::Bytes(Buffer::with_capacity(most_rows)?), Reservation::of::<Self>(1)?);
        Ok(Self { column, most_rows, values: Buffer::new(), index: Index::default(), index_room, held })
    }

    fn push(&mut self, rows: &Dense) -> Result<()> {
        for value in column_of(rows, self.column) {
            let code = match (self.index.get(&value.to_bits()), &self.held) {
                (Some(&code), _) => code,
                (None, Held::Plain(_)) => 0,
                (None, _) => self.admit(value)?,
            };
            match &mut self.held {
                Held::Bytes(codes) => codes.push(code as u8),
                Held::Words(codes) => codes.push(code),
                Held::Plain(cells) => cells.push(value),
            }?;
        }
        Ok(())
    }

    /// Adds a new value to the dictionary, after making room for its code.
    #[cold]
    fn admit(&mut self, value: f64) -> Result<u16> {
        match &self.held {
            Held::Bytes(codes) if self.values.len() == BYTE_CODES => {
                let mut words = Buffer::with_capacity(self.most_rows)?;
                codes.iter().try_for_each(|&code| words.push(code.into()))?;
                self.held = Held::Words(words);
            }
            Held::Words(codes) if self.values.len() >= MAX_CODES.min(self.most_rows / 2) => {
                let mut cells = Buffer::with_capacity(self.most_rows)?;
                codes.iter().try_for_each(|&code| cells.push(self.values[usize::from(code)]))?;
                (self.held, self.index, self.values) = (Held::Plain(cells), Index::default(), Buffer::new());
                return Ok(0);
            }
            _ => {}
        }
        let code = self.values.len() as u16;
        self.values.push(value)?;
        self.index.insert(value.to_bits(), code);
        self.index_room = Reservation::of::<u8>(size_of::<Self>() + self.index.capacity() * size_of::<(u64, u16)>())?;
        Ok(code)
    }
}
