//! Doubles as integer keys.

const SIGN: u64 = 1 << 63;

/// A range of keys, as its start and its end, which is not included.
pub type Keys = (u64, u64);

/// The keys of all doubles but NaN.
pub const NUMBERS: Keys = (key(f64::NEG_INFINITY), key(f64::INFINITY) + 1);

/// An integer key that sorts as the double does. Both zeros have one key, and NaN's is beyond the infinities'.
#[inline(always)]
pub const fn key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

/// The double that has this [`key`].
pub fn value(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

#[inline(always)]
pub fn is_within(key: u64, (start, end): Keys) -> bool {
    key.wrapping_sub(start) < end - start
}
