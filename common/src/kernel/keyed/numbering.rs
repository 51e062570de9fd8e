//! Gives each distinct key a number, from 1, in the order of their first rows.

use foldhash::HashMap;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::data::frame::{Cell, ColumnType, spelling};
use crate::memory::Reservation;
use crate::op::KeyKind;
use crate::{Dense, Result};

/// The rows that all threads look up before the new keys among them are added by one.
const BATCH_ROWS: usize = 1 << 16;
const ROWS_PER_TASK: usize = 1 << 12;

/// A row's keys in 128 bits. One key is held exactly, and several are hashed: among a billion keys, the chance that two
/// share a hash is below 1e-20.
type Digest = [u64; 2];

/// The mark of a row whose key has no number yet.
const UNSEEN: f64 = 0.0;

pub struct Numbering<'a> {
    kinds: &'a [KeyKind],
    /// For each key, whether a word that can be read as a number is that number.
    by_value: Vec<bool>,
    numbers: HashMap<Digest, u32>,
    reservation: Reservation,
}

impl<'a> Numbering<'a> {
    pub fn new(kinds: &'a [KeyKind]) -> Self {
        let by_value = vec![false; kinds.len()];
        Self { kinds, by_value, numbers: HashMap::default(), reservation: Reservation::default() }
    }

    /// A numbering for the keys of two tables. Where one has identifiers such as `007` and the other none of that form,
    /// as after a spreadsheet has saved it, they go by their values. Codes such as `345.10` always keep their spelling.
    pub fn for_join(kinds: &'a [KeyKind], tables: [&Dense; 2]) -> Self {
        let (mut numbering, mut first) = (Self::new(kinds), 0);
        for (kind, by_value) in kinds.iter().zip(&mut numbering.by_value) {
            if *kind != KeyKind::Number {
                let [ours, theirs] = tables.map(|keys| numeric_words(keys, first));
                let is_one_sided = ours.clone().next().is_some() != theirs.clone().next().is_some();
                *by_value = is_one_sided && ours.chain(theirs).all(|number| ColumnType::Int64.fit(number).is_some());
            }
            first += kind.width();
        }
        numbering
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    /// Writes the number of each row's key, or NaN if a part of it is missing. New keys get new numbers.
    pub fn add(&mut self, keys: &Dense, out: &mut [f64]) -> Result<()> {
        for (batch, out) in out.chunks_mut(BATCH_ROWS).enumerate() {
            let keys = keys.slice_rows(batch * BATCH_ROWS..batch * BATCH_ROWS + out.len());
            self.look_up(&keys, out, UNSEEN);
            self.make_room(out.iter().filter(|&&number| number == UNSEEN).count())?;
            let mut previous = None;
            for (row, number) in out.iter_mut().enumerate().filter(|(_, number)| **number == UNSEEN) {
                let (key, next) = (self.digest(keys.row(row)).expect("it was looked up"), self.count() + 1);
                *number = match previous {
                    Some((same, known)) if same == key => known,
                    _ => f64::from(*self.numbers.entry(key).or_insert(next as u32)),
                };
                previous = Some((key, *number));
            }
        }
        Ok(())
    }

    /// As [`add`](Self::add), but a key that has no number gives `unseen`.
    pub fn look_up(&self, keys: &Dense, out: &mut [f64], unseen: f64) {
        let width = keys.shape().cols;
        let tasks = out.par_chunks_mut(ROWS_PER_TASK).zip(keys.cells().par_chunks(ROWS_PER_TASK * width));
        tasks.for_each_init(Vec::new, |digests, (out, keys)| {
            // The digests come first, since in a loop that only looks up, the waits for memory overlap.
            digests.clear();
            digests.extend(keys.chunks_exact(width).map(|row| self.digest(row)));
            // Exports are often sorted by their key, so a row tends to have the key of the one before.
            let mut previous = (None, f64::NAN);
            for (&key, number) in digests.iter().zip(out) {
                if key != previous.0 {
                    let known = |key| self.numbers.get(&key).map_or(unseen, |&number| f64::from(number));
                    previous = (key, key.map_or(f64::NAN, known));
                }
                *number = previous.1;
            }
        });
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        if self.numbers.capacity() - self.count() < more {
            // The table doubles, and is never over seven eighths full.
            let slots = ((self.count() + more) * 8 / 7 + 1).next_power_of_two();
            let reservation = Reservation::of::<[u8; size_of::<(Digest, u32)>() + 1]>(slots)?;
            self.numbers.reserve(more);
            self.reservation = reservation;
        }
        Ok(())
    }

    /// The digest of a row of keys, or None if one of them is missing.
    #[inline(always)]
    fn digest(&self, mut cells: &[f64]) -> Option<Digest> {
        let mut next = |key: usize| {
            let kind = self.kinds[key];
            digest_of_one(kind, self.by_value[key], cells.split_off(..kind.width())?)
        };
        let mut all = next(0)?;
        for key in 1..self.kinds.len() {
            all = bytemuck::cast(xxh3_128(bytemuck::bytes_of(&[all, next(key)?])));
        }
        Some(all)
    }
}

/// The numbers of the words that have one, in the key whose three layers start at this column.
fn numeric_words(keys: &Dense, first: usize) -> impl Iterator<Item = f64> + Clone {
    let rows = keys.cells().chunks_exact(keys.shape().cols);
    let cells = rows.map(move |row| Cell { number: row[first], code: row[first + 1], check: row[first + 2] });
    cells.filter(|cell| cell.is_word() && !cell.number.is_nan()).map(|cell| cell.number)
}

#[inline(always)]
fn digest_of_one(kind: KeyKind, by_value: bool, cells: &[f64]) -> Option<Digest> {
    let of_number = |number: f64| (!number.is_nan()).then(|| [(number + 0.0).to_bits(), 0]);
    let of_text = |cell: Cell| Some([cell.code.to_bits(), cell.check.abs().to_bits()]);
    let &[number, code, check] = cells else { return of_number(cells[0]) };
    let cell = Cell { number, code, check };
    match kind {
        _ if cell.is_missing() => None,
        _ if by_value && !number.is_nan() => of_number(number),
        KeyKind::Spelling if code == 0.0 => of_text(Cell::of_text(&spelling(number))),
        KeyKind::Spelling => of_text(cell),
        KeyKind::Cell | KeyKind::Number if cell.is_word() => of_text(cell),
        KeyKind::Cell | KeyKind::Number => of_number(number),
    }
}
