//! Finds the slot of a list's n-th entry, and the reverse, where removed entries have left empty slots.

/// A Fenwick tree over the slots: element `i` counts the entries in the `span(i)` slots that end with slot `i`.
#[derive(Clone, Default)]
pub struct Ranks(Vec<usize>);

fn span(slot: usize) -> usize {
    1 << slot.trailing_ones()
}

impl Ranks {
    /// The ranks of this many slots, all filled.
    pub fn filled(slots: usize) -> Self {
        Self((0..slots).map(span).collect())
    }

    /// Adds a filled slot at the end.
    pub fn push(&mut self) {
        let slot = self.0.len();
        self.0.push(1 + self.position(slot) - self.position(slot + 1 - span(slot)));
    }

    pub fn vacate(&mut self, mut slot: usize) {
        while slot < self.0.len() {
            self.0[slot] -= 1;
            slot += span(slot);
        }
    }

    /// The number of entries before a slot.
    pub fn position(&self, mut slot: usize) -> usize {
        let mut entries = 0;
        while slot > 0 {
            entries += self.0[slot - 1];
            slot -= span(slot - 1);
        }
        entries
    }

    /// The slot of the entry at a position.
    pub fn slot(&self, mut position: usize) -> usize {
        let (mut slot, mut step) = (0, self.0.len().next_power_of_two());
        while step > 0 {
            if let Some(&entries) = self.0.get(slot + step - 1).filter(|&&entries| entries <= position) {
                (slot, position) = (slot + step, position - entries);
            }
            step /= 2;
        }
        slot
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn positions_and_slots_agree_with_a_plain_vector() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(5);
        for start in 0..20 {
            let (mut ranks, mut filled, mut slots) = (Ranks::filled(start), Vec::from_iter(0..start), start);
            for _ in 0..200 {
                if filled.is_empty() || random.random_ratio(3, 5) {
                    ranks.push();
                    filled.push(slots);
                    slots += 1;
                } else {
                    ranks.vacate(filled.remove(random.random_range(0..filled.len())));
                }
                for (position, &slot) in filled.iter().enumerate() {
                    assert_eq!((ranks.slot(position), ranks.position(slot)), (slot, position));
                }
            }
        }
    }
}
