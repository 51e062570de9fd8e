//! Numbers as fixed-point integers in two's complement, which add with no rounding.

use fedra_common::exec::total::Exact;
use fedra_common::exec::training::UPDATE_UNIT;
use fedra_common::protocol::sums::Encoding;
use num_bigint::{BigInt, Sign};

use crate::cohort::MAX_MEMBERS;

/// The bits at the top that no term uses: one for the sign, and the rest for the sum of all members' terms.
const SPARE_BITS: u64 = 1 + MAX_MEMBERS.ilog2() as u64;

#[derive(Clone, Copy)]
pub struct FixedPoint {
    pub words: usize,
    /// The power of two that the last bit stands for.
    unit: i64,
    /// Whether each number has two flags, for the two infinities. NaN sets both.
    pub has_flags: bool,
}

impl FixedPoint {
    pub fn of(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Whole => Self { words: 1, unit: 0, has_flags: false },
            Encoding::Narrow => Self { words: 4, unit: UPDATE_UNIT.into(), has_flags: true },
            Encoding::Wide => Self { words: 34, unit: -1074, has_flags: true },
            Encoding::Widest => Self { words: 176, unit: -5632, has_flags: true },
        }
    }

    /// Writes a finite number, and returns whether it fits.
    pub fn encode(self, number: &Exact, words: &mut [u64]) -> bool {
        let fits = |integer: &BigInt| integer.bits() + SPARE_BITS <= 64 * self.words as u64;
        let Some(integer) = number.in_units(self.unit).filter(fits) else { return false };
        words.fill(0);
        words.iter_mut().zip(integer.iter_u64_digits()).for_each(|(word, digit)| *word = digit);
        if integer.sign() == Sign::Minus {
            let mut carry = true;
            words.iter_mut().for_each(|word| (*word, carry) = (!*word).overflowing_add(carry.into()));
        }
        true
    }

    pub fn decode(self, words: &[u64]) -> Exact {
        Exact::scaled(BigInt::from_signed_bytes_le(bytemuck::cast_slice(words)), self.unit)
    }
}
