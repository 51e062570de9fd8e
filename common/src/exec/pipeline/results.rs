//! Decides where each result of a pass is kept: in memory, in a spool, or nowhere, to be computed again.

use std::sync::Arc;

use super::pass::{Outcome, Pass, Source, Stage};
use super::sink::{Finished, Sink, StreamedRows};
use crate::data::streamed::{Spill, Spool, SpoolFile, SpoolWriter};
use crate::data::{BLOCK_ROWS, Stored};
use crate::exec::Output;
use crate::exec::streamed::{self, Chain, Place};
use crate::memory::{self, Buffer, Reservation};
use crate::op::{Form, Instruction};
use crate::{Dense, Matrix, Result, Shape};

/// A result stays in memory only if that leaves one part in so many of the budget, for the blocks of later passes and
/// for other jobs.
const BUDGET_PER_SLACK: usize = 8;

/// Where one stage's result goes.
pub enum Destination {
    /// It is a partial result, or nothing reads it after the pass.
    Nowhere,
    /// Into memory, where threads write it in place.
    Cells(Buffer<f64>),
    /// Into memory, as sparse blocks.
    Blocks,
    Spool {
        spill: Spill,
        is_sparse: bool,
        file: Arc<dyn SpoolFile>,
    },
    Recomputed {
        spill: Spill,
        is_sparse: bool,
        chain: Chain,
    },
}

/// What is left of a [`Destination`] for the chunks to come.
pub enum Outlet<'a> {
    Cells(&'a mut [f64]),
    Shared(&'a Destination),
}

impl Destination {
    pub fn outlet(&mut self) -> Outlet<'_> {
        match self {
            Self::Cells(cells) => Outlet::Cells(cells),
            shared => Outlet::Shared(shared),
        }
    }

    /// The stage's result, once all its chunks have merged.
    pub fn result(self, shape: Shape, finished: Finished) -> Result<Option<Output<Stored>>> {
        let matrix = match (self, finished) {
            (_, Finished::Partial(partial)) => return Ok(Some(Output::Partial(partial))),
            (Self::Cells(cells), _) => Stored::Plain(Dense::new(shape, cells).into()),
            (_, Finished::Blocks(blocks)) => Matrix::stacked(&blocks, shape.cols, true)?.into(),
            (Self::Spool { spill, .. }, Finished::Streamed(rows)) => {
                Spool::new(shape.cols, rows.segments).into_stored(rows.sparse_entries, &spill)?
            }
            (Self::Recomputed { spill, chain, .. }, Finished::Streamed(rows)) => {
                streamed::computed(shape, rows.sparse_entries, chain, &spill)
            }
            _ => return Ok(None),
        };
        crate::ensure!(matrix.shape() == shape, "a pass gave a {} matrix in place of a {shape} one", matrix.shape());
        Ok(Some(Output::Matrix(matrix)))
    }
}

impl<'a> Outlet<'a> {
    /// The sink for the next so many rows of a result of this shape.
    pub fn sink(&mut self, shape: Shape, rows: usize) -> Sink<'a> {
        match self {
            Self::Cells(cells) => Sink::Cells(cells.split_off_mut(..rows * shape.cols).expect("a cell for each")),
            Self::Shared(Destination::Nowhere | Destination::Cells(_)) => Sink::Nowhere,
            Self::Shared(Destination::Blocks) => Sink::Blocks(Vec::new()),
            Self::Shared(Destination::Spool { is_sparse, file, .. }) => {
                Sink::Streamed(StreamedRows::new(*is_sparse, Some(SpoolWriter::new(file.clone(), shape.cols))))
            }
            Self::Shared(Destination::Recomputed { is_sparse, .. }) => {
                Sink::Streamed(StreamedRows::new(*is_sparse, None))
            }
        }
    }
}

impl Pass<'_> {
    /// A destination for each stage. A trial on the first rows shows which results are dense, and which sparse.
    pub fn destinations(&self) -> Outcome<Vec<Destination>> {
        let mut destinations = Vec::from_iter(self.stages.iter().map(|_| Destination::Nowhere));
        if self.stages.iter().any(|stage| stage.reads > 0 && stage.op.form() == Form::RowWise) {
            let trial = if self.rows <= BLOCK_ROWS { 0..self.rows } else { 0..2 };
            self.run_block(trial.clone(), |position, stage, inputs| {
                if stage.op.form() != Form::RowWise {
                    return Ok(None);
                }
                let block = stage.run(inputs, trial.clone(), self.cancelled)?;
                if stage.reads > 0 {
                    destinations[position] = self.destination(position, stage, &block)?;
                }
                Ok(Some(block))
            })?;
        }
        Ok(destinations)
    }

    fn destination(&self, position: usize, stage: &Stage, trial: &Matrix) -> Result<Destination> {
        let is_sparse = trial.is_sparse();
        // A few rows may have no entry at all, so each row is taken to have one more than they.
        let entries = is_sparse.then(|| (trial.stored().len() / trial.shape().rows + 1).saturating_mul(self.rows));
        let bytes = stage.shape.bytes(entries);
        let spill = match self.spill() {
            _ if stage.shape.cols == 0 => None,
            Some(spill) if is_sparse || self.pipeline.spools_results => Some(spill),
            Some(spill) => Some(spill).filter(|spill| !spill.leaves_in_memory(bytes)),
            None => self.pipeline.spill.as_ref().filter(|spill| {
                !is_sparse
                    && !memory::has_room_for(bytes.saturating_add(memory::budget() / BUDGET_PER_SLACK))
                    && bytes <= spill.storage.room()
            }),
        };
        let Some(spill) = spill.cloned() else {
            if !is_sparse {
                return Buffer::filled(stage.shape.cells(), 0.0).map(Destination::Cells);
            }
            // Fails early if even the row pointers of the result would not fit the memory budget.
            return Reservation::of::<[usize; 2]>(self.rows).map(|_| Destination::Blocks);
        };
        let chain = self.chain(&self.stages_behind(position))?;
        let place = streamed::cheaper_place(&chain, bytes, stage.reads, true, &spill);
        Ok(if place == Place::Spool || self.pipeline.spools_results {
            Destination::Spool { file: spill.storage.create()?, spill, is_sparse }
        } else {
            Destination::Recomputed { spill, is_sparse, chain }
        })
    }

    /// A stage and those whose blocks it needs, in their order.
    pub fn stages_behind(&self, last: usize) -> Vec<usize> {
        let mut is_needed = vec![false; self.stages.len() + self.cut_inputs.len()];
        is_needed[last] = true;
        for position in (0..=last).rev() {
            for source in &self.stages[position].sources {
                if let &Source::Block(place) = source {
                    is_needed[place] |= is_needed[position];
                }
            }
        }
        (0..=last).filter(|&position| is_needed[position]).collect()
    }

    /// These stages with their inputs, apart from the pass. They must take in all that they need.
    pub fn chain(&self, stages: &[usize]) -> Result<Chain> {
        let (mut inputs, mut numbers) = (Vec::new(), vec![None; self.stages.len() + self.cut_inputs.len()]);
        // The steps are numbered after the inputs, so those are found first.
        let mut sources = Vec::new();
        for source in stages.iter().flat_map(|&position| &self.stages[position].sources) {
            let mut add = |input: Stored| {
                inputs.push(input);
                inputs.len() - 1
            };
            sources.push(match *source {
                Source::Whole(ref matrix) => Ok(add(matrix.clone().into())),
                Source::Block(place) => match place.checked_sub(self.stages.len()) {
                    Some(at) => Ok(*numbers[place].get_or_insert_with(|| add(self.cut_inputs[at].clone()))),
                    None => Err(stages.binary_search(&place).expect("the stages take in all that they need")),
                },
            });
        }
        let mut sources = sources.into_iter().map(|source| source.unwrap_or_else(|step| inputs.len() + step));
        let steps = stages.iter().map(|&position| {
            let Stage { op, sources: own, .. } = &self.stages[position];
            Instruction { op: (*op).clone(), inputs: sources.by_ref().take(own.len()).collect() }
        });
        let steps = steps.collect();
        Chain::new(inputs, steps)
    }
}
