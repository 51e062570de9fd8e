//! The positions that a filter keeps, in little more than a bit for each position.

use std::ops::Range;

use super::Stored;
use crate::Result;
use crate::memory::Buffer;

/// One kept position in so many is written down, and the others are found from it.
const SAMPLE_EVERY: usize = 64;

pub struct Selection {
    /// A bit for each position, from the lowest bit of the first word.
    words: Buffer<u64>,
    samples: Buffer<u32>,
    len: usize,
}

impl Selection {
    /// The positions at which a single row or column is not zero.
    pub fn of(mask: &Stored) -> Result<Self> {
        let (mut words, cols) = (Buffer::filled(mask.shape().cells().div_ceil(64), 0)?, mask.shape().cols);
        for piece in mask.pieces() {
            let (rows, piece) = piece?;
            // Pieces of a column are whole blocks, so each begins at a word.
            let (piece, words) = (piece.to_dense()?, &mut words[rows.start * cols / 64..]);
            for (word, cells) in words.iter_mut().zip(piece.cells().chunks(64)) {
                *word = cells.iter().enumerate().fold(0, |bits, (at, &cell)| bits | u64::from(cell != 0.0) << at);
            }
        }
        Self::from_words(words)
    }

    pub fn from_words(words: Buffer<u64>) -> Result<Self> {
        let (mut samples, mut len) = (Buffer::new(), 0);
        for (at, &word) in words.iter().enumerate() {
            let (next_sample, end) = (samples.len() * SAMPLE_EVERY, len + word.count_ones() as usize);
            if next_sample < end {
                samples.push((64 * at + nth_bit(word, next_sample - len)) as u32)?;
            }
            len = end;
        }
        Ok(Self { words, samples, len })
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// The number of positions that are kept.
    pub fn count(&self) -> usize {
        self.len
    }

    /// The position of the kept one that has this many before it.
    pub fn position(&self, rank: usize) -> usize {
        let sample = self.samples[rank / SAMPLE_EVERY] as usize;
        let (mut at, mut skip) = (sample / 64, rank % SAMPLE_EVERY);
        let mut word = self.words[at] & u64::MAX << (sample % 64);
        while skip >= word.count_ones() as usize {
            (skip, at) = (skip - word.count_ones() as usize, at + 1);
            word = self.words[at];
        }
        64 * at + nth_bit(word, skip)
    }

    /// The positions of these ranks, rising.
    pub fn positions(&self, ranks: Range<usize>) -> Result<Buffer<u32>> {
        let first = if ranks.is_empty() { return Ok(Buffer::new()) } else { self.position(ranks.start) };
        let (mut at, mut word) = (first / 64, self.words[first / 64] & u64::MAX << (first % 64));
        Buffer::collect(ranks.map(|_| {
            while word == 0 {
                at += 1;
                word = self.words[at];
            }
            let bit = word.trailing_zeros();
            word &= word - 1;
            64 * at as u32 + bit
        }))
    }
}

/// The places of a word's set bits, from the lowest.
#[inline(always)]
pub fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        place
    })
}

/// The place of the set bit that has `skip` set bits below it.
fn nth_bit(mut word: u64, mut skip: usize) -> usize {
    let mut place = 0;
    for width in [32, 16, 8, 4, 2, 1] {
        let below = (word & ((1 << width) - 1)).count_ones() as usize;
        let shift = if skip >= below { width } else { 0 };
        (word, place, skip) = (word >> shift, place + shift, skip - if skip >= below { below } else { 0 });
    }
    place
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Dense, Matrix, Shape};

    #[test]
    fn every_rank_leads_to_its_position_however_dense_the_mask() {
        for every in [1, 2, 7, 64, 150, 5000] {
            let is_kept = |row: usize| (row * row / 3).is_multiple_of(every) && !(300..700).contains(&row);
            let mask = Dense::from_fn(Shape::new(20_001, 1), |row, _| f64::from(is_kept(row))).unwrap();
            let expected = Vec::from_iter((0..20_001).filter(|&row| is_kept(row as usize)));
            let selection = Selection::of(&Matrix::from(mask).into()).unwrap();
            assert_eq!(Vec::from_iter((0..selection.count()).map(|rank| selection.position(rank) as u32)), expected);
            assert_eq!(*selection.positions(3..expected.len()).unwrap(), expected[3..]);
        }
    }
}
