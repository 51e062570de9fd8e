//! Gives each distinct key a number, from 1, in the order of their first rows.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::for_pieces;
use super::key_table::{Digest, KeyTable, UNSEEN};
use crate::data::Stored;
use crate::data::frame::{Cell, ColumnType, spelling};
use crate::memory::PREFETCH_BATCH;
use crate::op::KeyKind;
use crate::{Dense, Result};

/// The rows that all threads look up before the new keys among them are added by one.
const BATCH_ROWS: usize = 1 << 16;

/// The marks of a row whose key has no number yet, and of one that has the key of the row before.
const NEW: f64 = UNSEEN as f64;
const REPEATED: f64 = -1.0;

pub struct Numbering<'a> {
    kinds: &'a [KeyKind],
    /// For each key, whether a word that can be read as a number is that number.
    by_value: Vec<bool>,
    numbers: KeyTable,
}

impl<'a> Numbering<'a> {
    pub fn new(kinds: &'a [KeyKind]) -> Result<Self> {
        Ok(Self { kinds, by_value: vec![false; kinds.len()], numbers: KeyTable::new()? })
    }

    /// A numbering for the keys of two tables. Where one has identifiers such as `007` and the other none of that form,
    /// as after a spreadsheet has saved it, they go by their values. Codes such as `345.10` always keep their spelling.
    pub fn for_join(kinds: &'a [KeyKind], tables: [&Stored; 2]) -> Result<Self> {
        let (mut numbering, mut first) = (Self::new(kinds)?, 0);
        for (kind, by_value) in kinds.iter().zip(&mut numbering.by_value) {
            if *kind != KeyKind::Number {
                let (ours, theirs) = (NumericWords::of(tables[0], first)?, NumericWords::of(tables[1], first)?);
                *by_value = ours.exist != theirs.exist && ours.are_whole && theirs.are_whole;
            }
            first += kind.width();
        }
        Ok(numbering)
    }

    /// Writes the number of each row's key, or NaN if a part of it is missing. New keys get new numbers.
    pub fn add(&mut self, keys: &Dense, out: &mut [f64]) -> Result<()> {
        let width = keys.shape().cols;
        for (out, keys) in out.chunks_mut(BATCH_ROWS).zip(keys.cells().chunks(BATCH_ROWS * width)) {
            self.search(keys, out, |number, is_repeated| match number {
                UNSEEN if is_repeated => REPEATED,
                _ => f64::from(number),
            });
            self.numbers.reserve(out.iter().filter(|&&number| number == NEW).count())?;
            let chunks = out.chunks_mut(PREFETCH_BATCH).zip(keys.chunks(PREFETCH_BATCH * width));
            chunks.for_each(|(out, keys)| self.insert(keys, out));
        }
        Ok(())
    }

    /// Gives numbers to the rows of one task that are marked as [`NEW`] or [`REPEATED`].
    fn insert(&mut self, keys: &[f64], out: &mut [f64]) {
        let rows = keys.chunks_exact(keys.len() / out.len()).zip(&*out).filter(|(_, number)| **number == NEW);
        let new = Vec::from_iter(rows.filter_map(|(row, _)| self.digest(row)).map(|key| (key, self.numbers.home(key))));
        self.numbers.prefetch(new.iter().map(|&(_, home)| home));
        let (mut new, mut latest) = (new.into_iter(), NEW);
        for number in out.iter_mut().filter(|number| **number <= NEW) {
            if *number == NEW {
                let (key, home) = new.next().expect("a key for each new row");
                latest = f64::from(self.numbers.insert(key, home));
            }
            *number = latest;
        }
    }

    /// As [`add`](Self::add), but a key that has no number gives NaN.
    pub fn look_up(&self, keys: &Dense, out: &mut [f64]) {
        self.search(keys.cells(), out, |number, _| if number == UNSEEN { f64::NAN } else { f64::from(number) });
    }

    /// Writes NaN for each row with a missing key. For the others it writes what `cell` makes of the key's number, and
    /// of whether the row before has that key.
    fn search(&self, keys: &[f64], out: &mut [f64], cell: impl Fn(u32, bool) -> f64 + Sync) {
        let width = self.kinds.iter().map(|kind| kind.width()).sum();
        let tasks = out.par_chunks_mut(PREFETCH_BATCH).zip(keys.par_chunks(PREFETCH_BATCH * width));
        tasks.with_min_len(8).for_each_init(Vec::new, |searches, (out, keys)| {
            let with_home = |key: Option<Digest>| key.map(|key| (key, self.numbers.home(key)));
            searches.clear();
            match self.kinds {
                [KeyKind::Number] => searches.extend(keys.iter().map(|&number| with_home(digest_of_number(number)))),
                _ => searches.extend(keys.chunks_exact(width).map(|row| with_home(self.digest(row)))),
            }
            self.numbers.prefetch(searches.iter().flatten().map(|&(_, home)| home));
            let mut previous = None;
            for (&search, out) in searches.iter().zip(out) {
                *out = search.map_or(f64::NAN, |(key, home)| cell(self.numbers.get(key, home), search == previous));
                previous = search;
            }
        });
    }

    /// The digest of a row of keys, or None if one of them is missing.
    pub(super) fn digest(&self, mut cells: &[f64]) -> Option<Digest> {
        let mut all: Option<Digest> = None;
        for (&kind, &by_value) in self.kinds.iter().zip(&self.by_value) {
            let next = digest_of_one(kind, by_value, cells.split_off(..kind.width())?)?;
            all = Some(all.map_or(next, |all| bytemuck::cast(xxh3_128(bytemuck::bytes_of(&[all, next])))));
        }
        all
    }
}

/// What is known of the words in one key that can be read as numbers.
struct NumericWords {
    exist: bool,
    are_whole: bool,
}

impl NumericWords {
    /// Goes through the key whose three layers start at this column.
    fn of(keys: &Stored, first: usize) -> Result<Self> {
        let mut words = Self { exist: false, are_whole: true };
        for_pieces(keys, 0..keys.shape().rows, |_, keys| {
            let rows = keys.cells().chunks_exact(keys.shape().cols);
            let cells = rows.map(|row| Cell { number: row[first], code: row[first + 1], check: row[first + 2] });
            for cell in cells.filter(|cell| cell.is_word() && !cell.number.is_nan()) {
                words =
                    Self { exist: true, are_whole: words.are_whole && ColumnType::Int64.fit(cell.number).is_some() };
            }
            Ok(())
        })?;
        Ok(words)
    }
}

#[inline(always)]
fn digest_of_number(number: f64) -> Option<Digest> {
    (!number.is_nan()).then(|| [(number + 0.0).to_bits(), 0])
}

#[inline(always)]
fn digest_of_one(kind: KeyKind, by_value: bool, cells: &[f64]) -> Option<Digest> {
    let of_text = |cell: Cell| Some([cell.code.to_bits(), cell.check.abs().to_bits()]);
    let &[number, code, check] = cells else { return digest_of_number(cells[0]) };
    let cell = Cell { number, code, check };
    match kind {
        _ if cell.is_missing() => None,
        _ if by_value && !number.is_nan() => digest_of_number(number),
        KeyKind::Spelling if code == 0.0 => of_text(Cell::of_text(&spelling(number))),
        KeyKind::Spelling => of_text(cell),
        KeyKind::Cell | KeyKind::Number if cell.is_word() => of_text(cell),
        KeyKind::Cell | KeyKind::Number => digest_of_number(number),
    }
}
