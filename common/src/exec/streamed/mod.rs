//! Results that are not held in memory, but computed again from their inputs whenever their rows are read, and the
//! choice between that and a spool.

mod chain;
mod view;

use std::sync::Arc;

pub use self::chain::Chain;
pub(super) use self::view::Layout;
pub use self::view::View;
use crate::Shape;
use crate::data::Stored;
use crate::data::streamed::{RowSource, Spill, Streamed};

/// Writing a byte takes about as long as reading this many.
const WRITE_COST: f64 = 2.0;

/// The most results that are computed one from the other before one is spooled. It bounds the stack.
const MAX_DEPTH: usize = 12;

/// Where a result is to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Memory,
    Spool,
    /// Nowhere: it is computed for each read.
    Recomputed,
}

/// Chooses between a spool and computing again, for a result of these many bytes that is read so often. With
/// `is_running`, the pass that computes it runs anyway, so filling a spool costs only the writing.
pub(super) fn cheaper_place(
    source: &dyn RowSource,
    bytes: usize,
    reads: usize,
    is_running: bool,
    spill: &Spill,
) -> Place {
    let to_fill = WRITE_COST * bytes as f64 + if is_running { 0.0 } else { source.cost() };
    let is_worth_it = to_fill + (reads * bytes) as f64 <= reads as f64 * source.cost() && bytes <= spill.storage.room();
    if is_worth_it || source.depth() > MAX_DEPTH { Place::Spool } else { Place::Recomputed }
}

/// A matrix in memory as a streamed one, so that what is made from it may go to disk.
pub(super) fn as_streamed(x: &Stored, spill: &Spill) -> Stored {
    computed(x.shape(), x.sparse_entries(), View::slice(x.clone(), 0..x.shape().rows), spill)
}

pub(super) fn computed(shape: Shape, sparse_entries: Option<usize>, source: impl RowSource, spill: &Spill) -> Stored {
    Streamed::new(shape, sparse_entries, Arc::new(source), spill.clone()).into()
}

/// What it takes to read all of an input, as [`RowSource::cost`] counts. Memory is several times as fast as a file.
fn cost_of(input: &Stored) -> f64 {
    input.streamed().map_or(input.plain_bytes() as f64 / 4.0, |streamed| streamed.cost)
}

fn depth_above(inputs: &[Stored]) -> usize {
    1 + inputs.iter().filter_map(Stored::streamed).map(|streamed| streamed.depth).max().unwrap_or(0)
}
