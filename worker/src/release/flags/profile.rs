//! A fixed-size sketch of how much each person contributes to a sum.
//!
//! People are spread over a fixed number of buckets, and a profile is the sum of the absolute terms in each. People who
//! share a bucket look like one, so a profile can undercount people but never overcount them.

use fedra_common::Result;
use fedra_common::memory::Buffer;

/// The fewest buckets. It is a prime, so that every k-th row does not fall into a few buckets.
const MIN_BUCKETS: usize = 509;
const MAX_BUCKETS: usize = 16_381;

/// The buckets for each of `min_rows` people, so that a group of that size seldom shares one.
const BUCKETS_PER_PERSON: usize = 16;

const DOMINANT_SHARE: f64 = 0.9;

/// Buckets that differ by less than this share are equal but for rounding.
pub const ROUNDING: f64 = 1e-12;

/// The steps of a fit that has converged differ by about [`ROUNDING`], some buckets by more and some by less. So a
/// difference counts only if one bucket is well clear of that.
const CLEAR_DIFFERENCE: f64 = 1e-8;

pub struct Profile {
    /// The sum in each bucket, without the empty ones at the end.
    buckets: Buffer<f64>,
    /// The number of buckets that are not empty.
    filled: usize,
}

pub fn bucket_count(min_rows: u32) -> usize {
    ((min_rows as usize * BUCKETS_PER_PERSON) | 1).clamp(MIN_BUCKETS, MAX_BUCKETS)
}

/// What a person's terms are multiplied by. It differs a little from one to the next, so that a bucket changes when one
/// of its people takes the place of another.
pub fn weight(person: usize) -> f64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    1.0 + ((person as u64).wrapping_mul(GOLDEN_RATIO) >> 44) as f64 / (1_u64 << 30) as f64
}

impl Profile {
    /// Makes a profile from its buckets. None if all are zero or one is not finite, since such a sum reveals nothing.
    pub fn new(buckets: impl ExactSizeIterator<Item = f64>) -> Result<Option<Self>> {
        let mut buckets = Buffer::collect(buckets)?;
        let Some(last) = buckets.iter().rposition(|&sum| sum != 0.0) else { return Ok(None) };
        buckets.truncate(last + 1);
        let filled = buckets.iter().filter(|&&sum| sum != 0.0).count();
        Ok(buckets.iter().all(|sum| sum.is_finite()).then_some(Self { buckets, filled }))
    }

    /// An estimate of the number of contributors, which is close while that number is small.
    pub fn people(&self) -> usize {
        self.filled
    }

    pub fn total(&self) -> f64 {
        self.buckets.iter().sum()
    }

    /// Whether the two largest buckets make up nearly all of the total.
    pub fn is_dominated(&self) -> bool {
        let (first, second) = self
            .buckets
            .iter()
            .fold((0.0_f64, 0.0_f64), |(first, second), &sum| (first.max(sum), second.max(first.min(sum))));
        first + second > DOMINANT_SHARE * self.total()
    }

    /// By how many people the two differ, if that is fewer than `limit`.
    pub fn distance_below(&self, other: &Self, limit: usize) -> Option<usize> {
        if self.filled.abs_diff(other.filled) >= limit {
            return None;
        }
        let (mut differing, mut is_clear) = (0, false);
        for bucket in 0..self.buckets.len().max(other.buckets.len()) {
            let [a, b] = [self, other].map(|profile| profile.buckets.get(bucket).copied().unwrap_or(0.0));
            let (difference, size) = ((a - b).abs(), a.max(b));
            differing += usize::from(difference > ROUNDING * size);
            is_clear |= difference > CLEAR_DIFFERENCE * size;
            if differing >= limit {
                return None;
            }
        }
        Some(if is_clear { differing } else { 0 })
    }
}
