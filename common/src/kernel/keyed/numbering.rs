//! Gives each distinct key a number, from 1, in the order of their first rows.

use foldhash::HashMap;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::data::frame::{Cell, spelling};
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
    numbers: HashMap<Digest, u32>,
    reservation: Reservation,
}

impl<'a> Numbering<'a> {
    pub fn new(kinds: &'a [KeyKind]) -> Self {
        Self { kinds, numbers: HashMap::default(), reservation: Reservation::default() }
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
                let (key, next) = (digest(self.kinds, keys.row(row)).expect("it was looked up"), self.count() + 1);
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
        out.par_chunks_mut(ROWS_PER_TASK).enumerate().for_each(|(task, out)| {
            // Exports are often sorted by their key, so a row tends to have the key of the one before.
            let mut previous = (None, f64::NAN);
            for (row, number) in (task * ROWS_PER_TASK..).zip(out) {
                let key = digest(self.kinds, keys.row(row));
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
}

/// The digest of a row of keys, or None if one of them is missing.
#[inline]
fn digest(kinds: &[KeyKind], mut cells: &[f64]) -> Option<Digest> {
    let mut next = |kind: KeyKind| digest_of_one(kind, cells.split_off(..kind.width())?);
    let mut all = next(kinds[0])?;
    for &kind in &kinds[1..] {
        all = bytemuck::cast(xxh3_128(bytemuck::bytes_of(&[all, next(kind)?])));
    }
    Some(all)
}

#[inline]
fn digest_of_one(kind: KeyKind, cells: &[f64]) -> Option<Digest> {
    let of_number = |number: f64| (!number.is_nan()).then(|| [(number + 0.0).to_bits(), 0]);
    let of_text = |cell: Cell| Some([cell.code.to_bits(), cell.check.abs().to_bits()]);
    let &[number, code, check] = cells else { return of_number(cells[0]) };
    let cell = Cell { number, code, check };
    match kind {
        _ if cell.is_missing() => None,
        KeyKind::Spelling if code == 0.0 => of_text(Cell::of_text(&spelling(number))),
        KeyKind::Spelling => of_text(cell),
        KeyKind::Cell | KeyKind::Number if cell.is_word() => of_text(cell),
        KeyKind::Cell | KeyKind::Number => of_number(number),
    }
}
