//! The words of a share, and how two shares add.
//!
//! | part | holds | adds |
//! | --- | --- | --- |
//! | signals | [`CHECK`], [`HAS_SMALL_CELL`], and with [`Gate::ByCell`] two flags for each cell | by words |
//! | slots | the [gate](crate::gate) | in its field |
//! | flags | [`OUT_OF_RANGE`], the terms' own flags, and two for each number | by words |
//! | numbers | the terms' numbers | with carries within each |
//! | claims | the terms' [claims](crate::claim) | in the field |
//!
//! A flag that is set is a random word, and one that is not is zero. So a total shows whether some site set it, and not
//! how many did. The last three parts are the *value*, which a gate's key must unlock.
//!
//! [`Gate::ByCell`]: fedra_common::protocol::sums::Gate::ByCell

use std::ops::{Add, Sub};

use fedra_common::exec::total::Terms;
use fedra_common::protocol::sums::Encoding;

use crate::claim::CLAIM_WORDS;
use crate::encoding::FixedPoint;
use crate::field::Element;
use crate::gate::SLOT_WORDS;

/// The signal that is zero at every site, and so in the total if the masks have cancelled.
pub const CHECK: usize = 0;
/// The signal of a site that sends noise, because it has a small cell that no gate would stop.
pub const HAS_SMALL_CELL: usize = 1;
pub const FIRST_CELL: usize = 2;

/// The flag of a site that sends noise, because one of its numbers does not fit the encoding.
pub const OUT_OF_RANGE: usize = 0;
pub const FIRST_FLAG: usize = 1;

#[derive(Clone, Copy)]
pub struct Layout {
    pub fixed_point: FixedPoint,
    pub cell_flags: usize,
    pub slots: usize,
    /// How many flags, numbers and claims the terms have.
    pub flags: usize,
    pub numbers: usize,
    pub claims: usize,
}

/// The parts of one share.
pub struct Parts<'a> {
    pub signals: &'a mut [u64],
    pub slots: &'a mut [[u64; SLOT_WORDS]],
    pub value: &'a mut [u64],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Layout {
    pub fn new(encoding: Encoding, terms: &Terms, cell_flags: usize, slots: usize) -> Self {
        Self {
            fixed_point: FixedPoint::of(encoding),
            cell_flags,
            slots,
            flags: terms.flags.len(),
            numbers: terms.count,
            claims: terms.claims.len(),
        }
    }

    /// The position in the value of a number's first flag.
    pub fn flags_of(self, number: usize) -> usize {
        FIRST_FLAG + self.flags + number.saturating_mul(if self.fixed_point.has_flags { 2 } else { 0 })
    }

    /// The position in the value of the first number.
    pub fn first_number(self) -> usize {
        self.flags_of(self.numbers)
    }

    /// The position in the value of the first claim.
    pub fn first_claim(self) -> usize {
        self.numbers.saturating_mul(self.fixed_point.words).saturating_add(self.first_number())
    }

    pub fn words(self) -> usize {
        let parts = [self.slots.saturating_mul(SLOT_WORDS), self.claims * CLAIM_WORDS];
        parts.into_iter().fold(FIRST_CELL + self.cell_flags, usize::saturating_add).saturating_add(self.first_claim())
    }

    pub fn parts(self, words: &mut [u64]) -> Parts<'_> {
        let (signals, rest) = words.split_at_mut(FIRST_CELL + self.cell_flags);
        let (slots, value) = rest.split_at_mut(self.slots * SLOT_WORDS);
        Parts { signals, slots: slots.as_chunks_mut().0, value }
    }

    /// Adds or subtracts another share, or a mask of a share's length.
    pub fn combine(self, share: &mut [u64], sign: Sign, other: &[u64]) {
        let Parts { signals, slots, value } = self.parts(share);
        let (their_signals, rest) = other.split_at(signals.len());
        let (their_slots, their_value) = rest.split_at(slots.len() * SLOT_WORDS);
        combine_integers(signals, sign, their_signals, 1);
        combine_elements(slots.as_flattened_mut(), sign, their_slots);
        self.combine_values(value, sign, their_value);
    }

    pub fn combine_values(self, value: &mut [u64], sign: Sign, other: &[u64]) {
        let (numbers, claims) = (self.first_number(), self.first_claim());
        combine_integers(&mut value[..numbers], sign, &other[..numbers], 1);
        combine_integers(&mut value[numbers..claims], sign, &other[numbers..claims], self.fixed_point.words);
        combine_elements(&mut value[claims..], sign, &other[claims..]);
    }
}

/// Adds or subtracts elements of the field, of two words each.
fn combine_elements(own: &mut [u64], sign: Sign, other: &[u64]) {
    let operation = if sign == Sign::Plus { Element::add } else { Element::sub };
    for (own, &theirs) in own.as_chunks_mut().0.iter_mut().zip(other.as_chunks().0) {
        *own = operation(Element::from_words(*own), Element::from_words(theirs)).words();
    }
}

/// Adds or subtracts integers of `width` words each.
#[inline]
fn combine_integers(own: &mut [u64], sign: Sign, other: &[u64], width: usize) {
    // To subtract is to add the complement and one.
    let complement = if sign == Sign::Minus { u64::MAX } else { 0 };
    for (own, other) in own.chunks_exact_mut(width).zip(other.chunks_exact(width)) {
        let mut carry = sign == Sign::Minus;
        for (word, other) in own.iter_mut().zip(other) {
            (*word, carry) = word.carrying_add(other ^ complement, carry);
        }
    }
}
