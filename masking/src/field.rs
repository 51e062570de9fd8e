//! The integers modulo the prime 2^127 - 1.

use std::ops::{Add, Mul, Sub};

use fedra_common::Result;
use fedra_common::memory::Buffer;

const PRIME: u128 = u128::MAX >> 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element(u128);

impl Element {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    pub fn new(number: u128) -> Self {
        let folded = (number & PRIME) + (number >> 127);
        Self(if folded >= PRIME { folded - PRIME } else { folded })
    }

    pub fn from_words([low, high]: [u64; 2]) -> Self {
        Self::new(u128::from(high) << 64 | u128::from(low))
    }

    pub fn words(self) -> [u64; 2] {
        [self.0 as u64, (self.0 >> 64) as u64]
    }

    /// By Fermat's little theorem.
    fn inverse(self) -> Self {
        let step =
            |power: Self, bit: u32| if (PRIME - 2) >> bit & 1 == 1 { power * power * self } else { power * power };
        (0..127).rev().fold(Self::ONE, step)
    }
}

/// Inverts elements, none of which is zero, with one inversion in all.
pub fn invert_all(elements: &mut [Element]) -> Result<()> {
    let (mut before, mut product) = (Buffer::with_capacity(elements.len())?, Element::ONE);
    for &element in elements.iter() {
        before.push(product)?;
        product = product * element;
    }
    let mut inverse = product.inverse();
    for (element, &before) in elements.iter_mut().zip(before.iter()).rev() {
        (*element, inverse) = (inverse * before, inverse * *element);
    }
    Ok(())
}

impl Add for Element {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.0 + other.0)
    }
}

impl Sub for Element {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.0 + PRIME - other.0)
    }
}

impl Mul for Element {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let ([a, a_high], [b, b_high]) = (self.words().map(u128::from), other.words().map(u128::from));
        let middle = a * b_high + a_high * b;
        // 2^128 is 2 in this field.
        Self::new(a * b) + Self::new(middle << 64) + Self::new(2 * (a_high * b_high + (middle >> 64)))
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigUint;

    use super::*;
    use crate::digest::stream;

    #[test]
    fn it_computes_as_big_integers_do() {
        let words = stream(&[7; 32], 80).unwrap();
        let mut elements = Vec::from_iter(words.as_chunks().0.iter().copied().map(Element::from_words));
        elements.extend([1, 2, PRIME - 1, u128::MAX, 1 << 64].map(Element::new));
        for (&a, &b) in elements.iter().flat_map(|a| elements.iter().map(move |b| (a, b))) {
            assert_eq!(BigUint::from((a * b).0), BigUint::from(a.0) * b.0 % PRIME);
            assert_eq!(a + b - b, a);
        }
        let mut inverses = elements.clone();
        invert_all(&mut inverses).unwrap();
        assert!(elements.iter().zip(inverses).all(|(&element, inverse)| element * inverse == Element::ONE));
    }
}
