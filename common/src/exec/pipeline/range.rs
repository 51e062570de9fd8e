//! Runs a step that takes its range whole, and so has a pass to itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Entry, Method, Pipeline, Slot, WholeRange};
use crate::data::matrix::prefers_sparse;
use crate::data::streamed::{RowSource, Spill, Streamed};
use crate::data::{BLOCK_ROWS, Stored, spans};
use crate::exec::compressed;
use crate::exec::streamed::{self, Layout, Place, View};
use crate::exec::{Output, dispatch};
use crate::op::{Axis, Keyed, Op};
use crate::{ErrorKind, Matrix, Result, Shape};

impl Pipeline {
    /// Runs a step on the compressed form of its inputs.
    pub(super) fn run_compressed(&self, slot: Slot, cancelled: &AtomicBool) -> Result<Output<Stored>> {
        let in_memory =
            |input: &Stored| if input.spill().is_some() { input.whole().map(Into::into) } else { Ok(input.clone()) };
        let inputs = self.inputs_of(slot).map(in_memory).collect::<Result<Vec<Stored>>>()?;
        self.watched(slot, &Vec::from_iter(&inputs), cancelled, |op, inputs| {
            compressed::run(op, inputs, self.shape(slot), cancelled)
        })
    }

    /// Runs a step whose result will be read so often. If memory runs out, it runs again as if its inputs were streamed.
    pub(super) fn run_on_range(&self, slot: Slot, reads: usize, cancelled: &AtomicBool) -> Result<Output<Stored>> {
        let own_spill = self.spill_for(self.step_at(slot).home);
        let rehomed = |input: &Stored| own_spill.map_or_else(|| input.clone(), |spill| input.with_spill(spill.clone()));
        let inputs = Vec::from_iter(self.inputs_of(slot).map(rehomed));
        let (shape, inputs) = (self.shape(slot), Vec::from_iter(&inputs));
        let run = |op: &Op, inputs: &[&Stored]| match Spill::of(inputs.iter().copied()) {
            Some(spill) if View::is_of(op) && shape.cells() > 0 => {
                self.keep_view(op, inputs, shape, reads, spill).map(Output::Matrix)
            }
            None if copies_dense_rows(op, inputs) && self.is_read_in_one_pass(slot) => {
                let view = View::of(op, inputs.iter().map(|&input| input.clone()).collect())?;
                Ok(Output::Matrix(Streamed::in_memory(shape, Arc::new(view)).into()))
            }
            _ => dispatch::run_on_range(op, inputs, shape, cancelled),
        };
        let outcome = self.watched(slot, &inputs, cancelled, run);
        let is_short = outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::TooLarge);
        match self.spill.as_ref().filter(|_| is_short && Spill::of(inputs.iter().copied()).is_none()) {
            Some(spill) if !inputs.is_empty() && shape.bytes(None) <= spill.storage.room() => {
                self.step_at(slot).reset_watchers();
                let inputs = Vec::from_iter(inputs.iter().map(|input| streamed::as_streamed(input, spill)));
                self.watched(slot, &Vec::from_iter(&inputs), cancelled, run)
            }
            _ => outcome,
        }
    }

    /// Whether a result is only read block by block, in one pass over rows that are all in memory.
    fn is_read_in_one_pass(&self, slot: Slot) -> bool {
        let Entry { wanted, readers, .. } = &self.entries[slot];
        let Some(level) = readers.first().map(|&first| self.step_at(first).level) else { return false };
        let reads_blocks = |&reader: &Slot| {
            let step = self.step_at(reader);
            let cuts = step.inputs.iter().zip(&step.cut).all(|(&input, &cut)| cut || input != slot);
            step.method == Method::Fused && step.level == level && cuts
        };
        !wanted && self.shape(slot).rows > BLOCK_ROWS && !self.has_streamed_input && readers.iter().all(reads_blocks)
    }

    /// Shows a step's watchers its inputs, runs it, and shows them its result.
    fn watched(
        &self,
        slot: Slot,
        inputs: &[&Stored],
        cancelled: &AtomicBool,
        run: impl FnOnce(&Op, &[&Stored]) -> Result<Output<Stored>>,
    ) -> Result<Output<Stored>> {
        let step = self.step_at(slot);
        step.watchers.iter().try_for_each(|watcher| {
            watcher.observe_range(&WholeRange::of_inputs(&step.op, step.rows, inputs, cancelled))
        })?;
        let added = step.watchers.iter().filter_map(|watcher| watcher.added_input().transpose());
        let added = added.map(|input| input.map(Stored::from)).collect::<Result<Vec<_>>>()?;
        let output = run(&step.op, &Vec::from_iter(inputs.iter().copied().chain(&added)))?;
        if let (Some(watcher), Output::Matrix(result)) = (&step.result_watcher, &output) {
            watcher.observe_range(&WholeRange::of(&[result], cancelled))?;
        }
        Ok(output)
    }

    /// The result of an op that moves streamed rows: in memory if it is small, and else a view or its spool.
    fn keep_view(&self, op: &Op, inputs: &[&Stored], shape: Shape, reads: usize, spill: &Spill) -> Result<Stored> {
        let mut inputs = Vec::from_iter(inputs.iter().map(|&input| input.clone()));
        // A join looks up single rows, and a computed row would cost its whole block.
        if let (Op::Keyed(Keyed::Take { .. }), Some(table)) = (op, inputs.get_mut(1))
            && table.streamed().is_some_and(|streamed| streamed.depth > 0)
        {
            *table = self.spooled(table)?;
        }
        let view = View::of(op, inputs)?;
        let entries = match view.layout(shape) {
            Layout::Dense => None,
            Layout::Sparse(Some(entries)) => Some(entries),
            Layout::Sparse(None) => Some(count_entries(&view, shape)?),
            Layout::ByDensity => Some(count_entries(&view, shape)?).filter(|&entries| prefers_sparse(shape, entries)),
        };
        let place = match shape.bytes(entries) {
            bytes if spill.leaves_in_memory(bytes) => Place::Memory,
            bytes => streamed::cheaper_place(&view, bytes, reads, false, spill),
        };
        let must_be_read = view.checks_its_input();
        let view = streamed::computed(shape, entries, view, spill);
        match place {
            Place::Memory => in_memory(&view),
            Place::Spool => self.spooled(&view),
            Place::Recomputed if must_be_read => {
                view.pieces().try_for_each(|piece| piece.map(drop)).map(|()| view.clone())
            }
            Place::Recomputed => Ok(view),
        }
    }

    /// Writes a streamed matrix to a spool, in a pass of its own.
    fn spooled(&self, x: &Stored) -> Result<Stored> {
        let spill = x.spill().expect("it is streamed");
        let mut copy = Self { cluster: self.cluster.clone(), spools_results: true, ..Self::default() };
        let input = copy.input(x.clone());
        copy.finish_with(Op::Bind(Axis::Cols), vec![input], &spill.cancelled)?.into_matrix()
    }
}

/// Whether the op's kernel would only copy dense rows to other places, which a view can do a block at a time.
fn copies_dense_rows(op: &Op, inputs: &[&Stored]) -> bool {
    matches!(op, Op::Filter { axis: Axis::Rows, .. } | Op::Reverse(Axis::Rows) | Op::Bind(Axis::Rows))
        && inputs.iter().all(|input| matches!(input, Stored::Plain(Matrix::Dense(_))))
}

fn count_entries(view: &View, shape: Shape) -> Result<usize> {
    spans(0..shape.rows, BLOCK_ROWS).map(|rows| Ok(view.rows(rows)?.entries())).sum()
}

/// Reads a streamed matrix piece by piece, since its source may need more than the rows that it gives.
fn in_memory(x: &Stored) -> Result<Stored> {
    let pieces = x.pieces().map(|piece| Ok(piece?.1)).collect::<Result<Vec<_>>>()?;
    Ok(Matrix::stacked(&pieces, x.shape().cols, x.sparse_entries().is_some())?.into())
}
