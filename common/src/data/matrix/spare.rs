//! The dense blocks that one thread has finished with, for its next kernels to overwrite. Allocating, charging and
//! clearing a block takes longer than most kernels do.

use std::cell::RefCell;

use super::{Dense, Matrix};
use crate::memory;

/// A thread keeps up to so many blocks, and so many cells in all, or fewer under a small budget.
const MAX_BLOCKS: usize = 24;
const MAX_CELLS: usize = 1 << 19;
const BUDGET_PER_CELL: usize = 1 << 10;

thread_local! {
    /// The latest is last. None outside [`reusing`], so that no block outlasts the pass whose rows it held.
    static SPARE: RefCell<Option<Vec<Dense>>> = const { RefCell::new(None) };
}

/// Runs `work`, during which the blocks that this thread [discards](discard) are used again.
pub fn reusing<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Vec<Dense>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            SPARE.set(self.0.take());
        }
    }

    let _restore = Restore(SPARE.replace(Some(Vec::with_capacity(MAX_BLOCKS))));
    work()
}

/// Drops a block, or keeps it if nothing else shares its cells.
#[inline]
pub fn discard(block: Matrix) {
    let Matrix::Dense(block) = block else { return };
    SPARE.with_borrow_mut(|spare| {
        let Some(spare) = spare.as_mut().filter(|_| block.is_sole_owner()) else { return };
        spare.push(block);
        let room = MAX_CELLS.min(memory::budget() / BUDGET_PER_CELL);
        while spare.len() >= MAX_BLOCKS || spare.iter().map(|it| it.shape().cells()).sum::<usize>() > room {
            spare.remove(0);
        }
    });
}

/// The latest block of this many cells, which is the likeliest to be in the cache.
#[inline]
pub(super) fn take(cells: usize) -> Option<Dense> {
    SPARE.with_borrow_mut(|spare| {
        let spare = spare.as_mut()?;
        Some(spare.remove(spare.iter().rposition(|block| block.shape().cells() == cells)?))
    })
}
