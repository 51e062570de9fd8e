//! Observers of a step, by which a site counts the rows behind its result.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use crate::data::{BLOCK_ROWS, Stored, spans};
use crate::op::{Form, Op};
use crate::{Matrix, Result};

/// An observer of a step. It is shown the step's inputs block by block, from any thread, just before the kernel runs.
pub trait Watcher: Any + Send + Sync {
    /// Looks at one block of rows. An error makes the step fail.
    fn observe(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()>;

    /// Looks at all rows of a step that has a pass to itself. An error makes the step fail.
    fn observe_range(&self, range: &WholeRange) -> Result<()> {
        range.for_blocks(|| self.is_done(), |rows, blocks| self.observe(rows, blocks))
    }

    /// Drops all that it has seen, before a pass starts again and shows the same blocks.
    fn reset(&self);

    /// Whether it needs no more blocks, so that no input need be read or decompressed for its sake.
    fn is_done(&self) -> bool {
        false
    }

    /// An input of the site's own that follows the step's others. Only a step that takes its range whole is given it.
    fn added_input(&self) -> Result<Option<Matrix>> {
        Ok(None)
    }
}

/// All rows of a step's inputs, or of its result. They need not be in memory.
pub struct WholeRange<'a> {
    pub values: &'a [&'a Stored],
    /// For a watcher that goes through the rows many times.
    pub cancelled: &'a AtomicBool,
    rows: usize,
    /// For each value, whether it is cut into blocks.
    cut: Vec<bool>,
}

impl<'a> WholeRange<'a> {
    /// The inputs of an op that runs over these many rows. One that takes them whole runs over those of the first.
    pub(super) fn of_inputs(op: &Op, rows: usize, values: &'a [&'a Stored], cancelled: &'a AtomicBool) -> Self {
        if op.form() == Form::Whole {
            return Self::of(values, cancelled);
        }
        let cut = values.iter().enumerate().map(|(position, value)| op.cuts(position, value.shape(), rows));
        Self { values, cancelled, rows, cut: cut.collect() }
    }

    pub(super) fn of(values: &'a [&'a Stored], cancelled: &'a AtomicBool) -> Self {
        let rows = values[0].shape().rows;
        Self { values, cancelled, rows, cut: values.iter().map(|value| value.shape().rows == rows).collect() }
    }

    /// Visits block after block, until `is_done`. With no rows there is one block.
    pub fn for_blocks(
        &self,
        is_done: impl Fn() -> bool,
        mut visit: impl FnMut(Range<usize>, &[&Matrix]) -> Result<()>,
    ) -> Result<()> {
        let values = || self.values.iter().zip(&self.cut);
        let piece_rows = values().filter(|(_, cut)| **cut).map(|(value, _)| value.piece_rows()).min();
        let pieces = spans(0..self.rows, piece_rows.unwrap_or(self.rows)).chain((self.rows == 0).then_some(0..0));
        for span in pieces.take_while(|_| !is_done()) {
            let pieces = values().map(|(value, &cut)| if cut { value.rows(span.clone()) } else { value.whole() });
            let pieces = pieces.collect::<Result<Vec<_>>>()?;
            let blocks = spans(0..span.len(), BLOCK_ROWS).chain(span.is_empty().then_some(0..0));
            for block in blocks.take_while(|_| !is_done()) {
                let part =
                    |(piece, &cut): (&Matrix, &bool)| if cut { piece.slice_rows(block.clone()) } else { piece.clone() };
                let parts = Vec::from_iter(pieces.iter().zip(&self.cut).map(part));
                visit(span.start + block.start..span.start + block.end, &Vec::from_iter(&parts))?;
            }
        }
        Ok(())
    }
}
