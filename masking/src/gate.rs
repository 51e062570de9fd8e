//! The gate, which gives the coordinator a key only if no pooled count is small.
//!
//! There is a *slot* for each tally and each small count `j`. From the group key the members derive a random `r` and a
//! secret `s` for it, and their shares add up to `a = r * (count - j)` and `b = s * a`. If the count is not `j`, then `a`
//! is uniformly random and `b / a` is the secret. If it is, both are zero and the secret is lost. The slots are shuffled,
//! so that a zero does not tell its `j`. The key is a hash of all the secrets.

use fedra_common::Result;
use fedra_common::memory::Buffer;

use crate::digest::{Digest, Hasher, stream};
use crate::field::{Element, invert_all};

/// A slot's `a` and `b`.
pub const SLOT_WORDS: usize = 4;

pub fn slots_per_tally(min_rows: u32) -> usize {
    min_rows.saturating_sub(1) as usize
}

/// Writes a site's part of each slot, and gives the gate's key. The slots of each `group` tallies are shuffled together.
pub fn lock(
    seed: &Digest,
    tallies: &[u32],
    group: usize,
    min_rows: u32,
    is_first: bool,
    slots: &mut [[u64; SLOT_WORDS]],
) -> Result<Digest> {
    let (per_tally, random) = (slots_per_tally(min_rows), stream(seed, 5 * slots.len())?);
    let (random, mut order) = (random.as_chunks::<5>().0, Buffer::collect(0..slots.len())?);
    let group = (group * per_tally).max(1);
    for (order, random) in order.chunks_mut(group).zip(random.chunks(group)) {
        for (at, [.., draw]) in random.iter().enumerate() {
            order.swap(at, (draw % (at as u64 + 1)) as usize);
        }
    }
    let mut secrets = Buffer::with_capacity(slots.len())?;
    for ((slot, &which), &[r, r_high, s, s_high, _]) in slots.iter_mut().zip(order.iter()).zip(random) {
        let (tally, small_count) = (tallies[which / per_tally], if is_first { which % per_tally + 1 } else { 0 });
        let secret = Element::from_words([s, s_high]);
        let a = Element::from_words([r, r_high]) * (Element::new(tally.into()) - Element::new(small_count as u128));
        slot.copy_from_slice([a.words(), (secret * a).words()].as_flattened());
        secrets.push(secret.words())?;
    }
    Ok(key_of(&secrets))
}

/// Whether a slot of the total shows that its count is small.
pub fn is_shut(slot: &[u64; SLOT_WORDS]) -> bool {
    Element::from_words([slot[0], slot[1]]) == Element::ZERO
}

/// The key, from the slots of a total of which none is shut.
pub fn unlock(slots: &[[u64; SLOT_WORDS]]) -> Result<Digest> {
    let mut inverses = Buffer::collect(slots.iter().map(|slot| Element::from_words([slot[0], slot[1]])))?;
    invert_all(&mut inverses)?;
    let secret =
        |(slot, &inverse): (&[u64; SLOT_WORDS], _)| (Element::from_words([slot[2], slot[3]]) * inverse).words();
    Ok(key_of(&Buffer::collect(slots.iter().zip(inverses.iter()).map(secret))?))
}

fn key_of(secrets: &[[u64; 2]]) -> Digest {
    Hasher::new("gate key").with(bytemuck::cast_slice(secrets)).finish()
}
