//! Where the rows went in a filter, a grouping or a join. That is known once the op has run, which is before anything
//! reads its result.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use fedra_common::data::{Selection, Stored};
use fedra_common::exec::pipeline::{Watcher, WholeRange};
use fedra_common::kernel::keyed::{self, position};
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
pub type FilterPositions = Record<Selection>;

/// The members of each group, as linked lists.
pub type GroupMembers = Record<Links>;

/// An index of pairs.
pub type PairPositions = Record<Pairs>;

pub enum Pairs {
    /// The index itself, where that is in memory anyway.
    Index(Dense),
    /// Its positions, from 1, with 0 for a side that is absent.
    Listed(Buffer<[u32; 2]>),
}

pub struct Links {
    /// Each group's first position.
    first: Buffer<u32>,
    /// For each position, the next in its group.
    next: Buffer<u32>,
    /// For each position, its group.
    group: Buffer<u32>,
}

/// The link after a group's last member, and the group of a position that is in none.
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
        self.recorded().position(position)
    }

    fn record(&self, mask: &Stored) -> Result<()> {
        if self.positions.get().is_none() {
            let selection = Selection::of(mask)?;
            self.positions.get_or_init(|| selection);
        }
        Ok(())
    }
}

/// Watches a filter's inputs.
impl Watcher for FilterPositions {
    fn observe(&self, _: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        self.record(&inputs[1].clone().into())
    }

    fn observe_range(&self, range: &WholeRange) -> Result<()> {
        self.record(range.values[1])
    }

    fn is_done(&self) -> bool {
        self.positions.get().is_some()
    }

    /// Another pass would find the same positions.
    fn reset(&self) {}
}

impl GroupMembers {
    /// Records an index of groups, and gives their number.
    pub fn record(&self, index: &Stored) -> Result<usize> {
        let (groups, unlinked) = (keyed::greatest(index)?, || Buffer::filled(index.shape().rows, END));
        let mut links = Links { first: Buffer::filled(groups, END)?, next: unlinked()?, group: unlinked()? };
        for piece in index.pieces().rev() {
            let (members, piece) = piece?;
            for (member, &group) in members.zip(piece.to_dense()?.cells()).rev() {
                if let Some(group) = position(group) {
                    links.next[member] = std::mem::replace(&mut links.first[group], member as u32);
                    links.group[member] = group as u32;
                }
            }
        }
        self.positions.get_or_init(|| links);
        Ok(groups)
    }

    pub fn group_of(&self, member: usize) -> Option<usize> {
        Some(self.recorded().group[member]).filter(|&group| group != END).map(|group| group as usize)
    }

    /// The positions in a group, rising.
    pub fn members(&self, group: usize) -> impl Iterator<Item = usize> {
        let Links { first, next, .. } = self.recorded();
        let linked = |link: u32| (link != END).then_some(link as usize);
        std::iter::successors(linked(first[group]), move |&member| linked(next[member]))
    }
}

impl PairPositions {
    pub fn record(&self, pairs: Pairs) {
        self.positions.get_or_init(|| pairs);
    }

    /// The position of one side's row in a pair, if it has one.
    pub fn source(&self, pair: usize, side: Side) -> Option<usize> {
        match self.recorded() {
            Pairs::Index(index) => position(index.cells()[2 * pair + side as usize]),
            Pairs::Listed(pairs) => (pairs[pair][side as usize] as usize).checked_sub(1),
        }
    }
}

/// A watcher of the index that an op gives, which it must see whole.
pub struct IndexWatcher<F>(pub F);

impl<F: Fn(&Stored) -> Result<()> + Send + Sync + 'static> Watcher for IndexWatcher<F> {
    fn observe(&self, _: Range<usize>, _: &[&Matrix]) -> Result<()> {
        unreachable!("an op that gives an index has a pass to itself")
    }

    fn observe_range(&self, index: &WholeRange) -> Result<()> {
        self.0(index.values[0])
    }

    /// Another pass would give the same index.
    fn reset(&self) {}
}

impl Pairs {
    pub fn of(index: &Stored) -> Result<Self> {
        if let Stored::Plain(index) = index {
            return Ok(Self::Index(index.to_dense()?.into_owned()));
        }
        let mut pairs = Buffer::with_capacity(index.shape().rows)?;
        keyed::for_pieces(index, 0..index.shape().rows, |_, piece| {
            piece.cells().as_chunks().0.iter().try_for_each(|pair: &[f64; 2]| pairs.push(pair.map(|row| row as u32)))
        })?;
        Ok(Self::Listed(pairs))
    }
}
