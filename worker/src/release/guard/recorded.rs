//! Where the rows went in a filter, a grouping or a join. That is known once the op has run, which is before anything
//! reads its result.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use fedra_common::exec::pipeline::Watcher;
use fedra_common::kernel::keyed::position;
use fedra_common::memory::Buffer;
use fedra_common::op::Side;
use fedra_common::{Dense, Matrix, Result};

use super::next_serial;

/// What one op has recorded. Records with the same serial number hold the same positions.
pub struct Record<T> {
    serial: u64,
    positions: OnceLock<T>,
}

/// The positions that a filter keeps.
pub type FilterPositions = Record<Buffer<u32>>;

/// The members of each group, as linked lists.
pub type GroupMembers = Record<Links>;

/// An index of pairs.
pub type PairPositions = Record<Dense>;

pub struct Links {
    /// Each group's first position.
    first: Buffer<u32>,
    /// For each position, the next in its group.
    next: Buffer<u32>,
}

/// The link after a group's last member.
const END: u32 = u32::MAX;

impl<T> Record<T> {
    fn recorded(&self) -> &T {
        self.positions.get().expect("the op has run")
    }
}

impl<T> Default for Record<T> {
    fn default() -> Self {
        Self { serial: next_serial(), positions: OnceLock::new() }
    }
}

impl<T> Hash for Record<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.serial.hash(state);
    }
}

impl FilterPositions {
    /// The record for a filter whose mask has this serial number. Filters with one mask keep the same positions.
    pub fn of_mask(serial: u64) -> Self {
        Self { serial, positions: OnceLock::new() }
    }

    /// The position before the filter.
    pub fn source(&self, position: usize) -> usize {
        self.recorded()[position] as usize
    }
}

/// Watches a filter's inputs.
impl Watcher for FilterPositions {
    fn observe(&self, _: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        if self.positions.get().is_none() {
            let mut positions = Buffer::new();
            for (position, _) in inputs[1].to_dense()?.cells().iter().enumerate().filter(|(_, cell)| **cell != 0.0) {
                positions.push(position as u32)?;
            }
            self.positions.get_or_init(|| positions);
        }
        Ok(())
    }

    /// Another pass would find the same positions.
    fn reset(&self) {}
}

impl GroupMembers {
    /// Records an index of groups, and gives their number.
    pub fn record(&self, index: &Matrix) -> Result<usize> {
        let index = index.to_dense()?;
        let groups = index.cells().iter().map(|&group| group as usize).max().unwrap_or(0);
        let mut links = Links { first: Buffer::filled(groups, END)?, next: Buffer::filled(index.cells().len(), 0)? };
        for (member, &group) in index.cells().iter().enumerate().rev() {
            if let Some(group) = position(group) {
                links.next[member] = std::mem::replace(&mut links.first[group], member as u32);
            }
        }
        self.positions.get_or_init(|| links);
        Ok(groups)
    }

    /// The positions in a group, rising.
    pub fn members(&self, group: usize) -> impl Iterator<Item = usize> {
        let Links { first, next } = self.recorded();
        let linked = |link: u32| (link != END).then_some(link as usize);
        std::iter::successors(linked(first[group]), move |&member| linked(next[member]))
    }
}

impl PairPositions {
    pub fn record(&self, index: &Matrix) -> Result<()> {
        let index = index.to_dense()?;
        self.positions.get_or_init(|| index.into_owned());
        Ok(())
    }

    /// The position of one side's row in a pair, if it has one.
    pub fn source(&self, pair: usize, side: Side) -> Option<usize> {
        position(self.recorded().cells()[2 * pair + side as usize])
    }
}

/// Watches the result of the op that pairs rows.
impl Watcher for PairPositions {
    fn observe(&self, _: Range<usize>, index: &[&Matrix]) -> Result<()> {
        self.record(index[0])
    }

    fn reset(&self) {}
}
