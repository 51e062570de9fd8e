//! A hash table from the digests of keys to their numbers.
//!
//! A join spends its time waiting for this table's memory. The library tables wait twice for each key, and for one key
//! after the other. This one has a key and its number in one place, which can be fetched for many keys at once.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use crate::Result;
use crate::memory::{Buffer, prefetch};

/// A row's keys in 128 bits. One key is held exactly, and several are hashed: among a billion keys, the chance that two
/// share a hash is below 1e-20.
pub type Digest = [u64; 2];

/// A slot's number while it is empty, and so the number of a key that is not in the table.
pub const UNSEEN: u32 = 0;

/// Open addressing with linear probing. At least a quarter of the slots are empty, so every search ends.
pub struct KeyTable {
    slots: Buffer<(Digest, u32)>,
    len: usize,
    /// It has a random seed, so that no file can be made to crowd the table.
    hasher: RandomState,
}

impl KeyTable {
    pub fn new() -> Result<Self> {
        Ok(Self { slots: Buffer::filled(1, ([0; 2], UNSEEN))?, len: 0, hasher: RandomState::default() })
    }

    /// The slot at which the search for a key starts. Slots are in the order of the hashes, at any size of the table.
    #[inline(always)]
    pub fn home(&self, [low, high]: Digest) -> usize {
        ((u128::from(self.hasher.hash_one((low, high))) * self.slots.len() as u128) >> 64) as usize
    }

    /// Brings these slots into the cache. Both ends of each are read, since a slot can span two lines of it.
    #[inline(always)]
    pub fn prefetch(&self, homes: impl Iterator<Item = usize>) {
        prefetch(homes.map(|home| self.slots[home].0[0] | u64::from(self.slots[home].1)));
    }

    #[inline(always)]
    pub fn get(&self, key: Digest, home: usize) -> u32 {
        self.slots[self.find(key, home)].1
    }

    /// The number of a key, which is the next one if the key is new. Room for it must have been [made](Self::reserve).
    #[inline(always)]
    pub fn insert(&mut self, key: Digest, home: usize) -> u32 {
        let at = self.find(key, home);
        if self.slots[at].1 == UNSEEN {
            self.len += 1;
            self.slots[at] = (key, self.len as u32);
        }
        self.slots[at].1
    }

    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let needed = self.len + more;
        if needed * 4 <= self.slots.len() * 3 {
            return Ok(());
        }
        let larger = Buffer::filled((needed * 2).max(self.slots.len() * 2), ([0; 2], UNSEEN))?;
        for &slot in std::mem::replace(&mut self.slots, larger).iter().filter(|slot| slot.1 != UNSEEN) {
            let at = self.find(slot.0, self.home(slot.0));
            self.slots[at] = slot;
        }
        Ok(())
    }

    /// The slot that has this key, or else the empty one where it belongs.
    #[inline(always)]
    fn find(&self, key: Digest, mut at: usize) -> usize {
        while self.slots[at].0 != key && self.slots[at].1 != UNSEEN {
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_numbers_as_the_table_grows() {
        let mut table = KeyTable::new().unwrap();
        // The first key is the one that empty slots hold.
        let key = |at: u32| [u64::from(at / 2) << 40, u64::from(at % 2)];
        for at in 0..5000 {
            assert_eq!(table.get(key(at), table.home(key(at))), UNSEEN);
            table.reserve(1).unwrap();
            assert_eq!([at, at / 2].map(|at| table.insert(key(at), table.home(key(at)))), [at + 1, at / 2 + 1]);
        }
        assert_eq!(table.len, 5000);
        assert!((0..5000).all(|at| table.get(key(at), table.home(key(at))) == at + 1));
    }
}
