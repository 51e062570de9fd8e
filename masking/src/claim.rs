//! Claims as sums. A site that claims `v` adds `r` and `r * v` to two elements of the field, for a random `r` of its own.
//! If all claims agree, the quotient of the totals is `v`. If two differ it is uniformly random, and almost never as
//! small as a word.

use fedra_common::Result;
use fedra_common::exec::total::Claim;
use fedra_common::memory::Buffer;

use crate::field::{Element, invert_all};

pub const CLAIM_WORDS: usize = 4;

/// Writes a claim over noise.
pub fn write(claim: Claim, words: &mut [u64; CLAIM_WORDS]) {
    let random = Element::from_words([words[0], words[1]]);
    match claim {
        Claim::None => *words = [0; CLAIM_WORDS],
        Claim::Agreed(value) => words[2..].copy_from_slice(&(random * Element::new(value.into())).words()),
        Claim::Disputed => {}
    }
}

pub fn read(totals: &[[u64; CLAIM_WORDS]]) -> Result<Buffer<Claim>> {
    let weight =
        |total: &[u64; CLAIM_WORDS]| Some(Element::from_words([total[0], total[1]])).filter(|it| *it != Element::ZERO);
    let mut inverses = Buffer::collect(totals.iter().map(|total| weight(total).unwrap_or(Element::ONE)))?;
    invert_all(&mut inverses)?;
    Buffer::collect(totals.iter().zip(inverses.iter()).map(|(total, &inverse)| {
        match (weight(total), (Element::from_words([total[2], total[3]]) * inverse).words()) {
            (None, _) => Claim::None,
            (Some(_), [value, 0]) => Claim::Agreed(value),
            (Some(_), _) => Claim::Disputed,
        }
    }))
}
