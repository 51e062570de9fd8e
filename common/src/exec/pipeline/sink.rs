//! What takes each stage's blocks within one chunk of a pass, and the merging of chunks in the order of their rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::pass::{Outcome, Stage};
use crate::data::BLOCK_ROWS;
use crate::data::streamed::{Segment, SpoolWriter};
use crate::exec::accumulator::Accumulator;
use crate::exec::{Partial, dispatch};
use crate::op::Grain;
use crate::{Matrix, Result};

/// Consecutive blocks that one thread or task takes.
pub struct Chunk<'a> {
    pub index: usize,
    pub rows: Range<usize>,
    pub sinks: Vec<Sink<'a>>,
    pub times: Vec<Duration>,
}

impl<'a> Chunk<'a> {
    pub fn new(index: usize, rows: Range<usize>, sinks: Vec<Sink<'a>>) -> Self {
        Self { index, rows, times: vec![Duration::ZERO; sinks.len()], sinks }
    }
}

/// Where one stage's blocks go within a chunk.
pub enum Sink<'a> {
    Nowhere,
    Cells(&'a mut [f64]),
    /// Sparse blocks, in memory.
    Blocks(Vec<Matrix>),
    Streamed(StreamedRows),
    Accumulator(Accumulator<'a>),
}

/// What remains of rows that are not kept in memory.
#[derive(Default)]
pub struct StreamedRows {
    /// The number of their entries, if they are sparse.
    pub sparse_entries: Option<usize>,
    /// Where they lie, if they are spooled.
    pub segments: Vec<Segment>,
    /// What writes them, until their chunk has ended.
    writer: Option<SpoolWriter>,
}

impl StreamedRows {
    pub fn new(is_sparse: bool, writer: Option<SpoolWriter>) -> Self {
        Self { sparse_entries: is_sparse.then_some(0), segments: Vec::new(), writer }
    }

    pub fn written(sparse_entries: Option<usize>, segments: Vec<Segment>) -> Self {
        Self { sparse_entries, segments, writer: None }
    }
}

/// What a sink holds once all its rows have come.
pub enum Finished {
    Nothing,
    Blocks(Vec<Matrix>),
    Streamed(StreamedRows),
    Partial(Partial),
}

impl<'a> Sink<'a> {
    pub fn accumulating(stage: &Stage<'a>) -> Result<Self> {
        Accumulator::new(stage.op, stage.shape).map(Self::Accumulator)
    }

    /// Runs a stage on some rows, and returns those of its result, if it has any.
    #[inline(always)]
    pub fn feed(
        &mut self,
        stage: &Stage<'a>,
        inputs: &[&Matrix],
        rows: Range<usize>,
        cancelled: &AtomicBool,
    ) -> Result<Option<Matrix>> {
        if stage.op.grain() == Grain::Batch {
            let partial = dispatch::run(stage.op, inputs, stage.shape, cancelled)?.into_partial()?;
            match self {
                Self::Accumulator(accumulator) => accumulator.merge(&partial)?,
                _ => *self = Self::Accumulator(Accumulator::resume(stage.op, stage.shape, &partial)?),
            }
            return Ok(None);
        }
        if let Self::Accumulator(accumulator) = self {
            stage.for_blocks(rows, BLOCK_ROWS, inputs, |_, blocks| accumulator.update(blocks))?;
            return Ok(None);
        }
        let block = stage.run(inputs, rows, cancelled)?;
        match self {
            Self::Cells(cells) => {
                block.write_cells(cells.split_off_mut(..block.shape().cells()).expect("a cell for each"))
            }
            Self::Blocks(blocks) => blocks.push(block.clone().in_form(true)?),
            Self::Streamed(StreamedRows { sparse_entries, writer, .. }) => {
                *sparse_entries = sparse_entries.map(|entries| entries + block.entries());
                if let Some(writer) = writer {
                    writer.push(block.clone().in_form(sparse_entries.is_some())?)?;
                }
            }
            Self::Nowhere | Self::Accumulator(_) => {}
        }
        Ok(Some(block))
    }

    /// Ends its chunk.
    pub fn close(&mut self) -> Result<()> {
        match self {
            Self::Streamed(rows) => {
                if let Some(writer) = rows.writer.take() {
                    rows.segments = writer.finish()?;
                }
            }
            Self::Accumulator(accumulator) => accumulator.catch_up()?,
            Self::Nowhere | Self::Cells(_) | Self::Blocks(_) => {}
        }
        Ok(())
    }

    /// Takes in the sink of the chunk that follows.
    fn absorb(&mut self, next: Self) -> Result<()> {
        match (self, next) {
            (Self::Accumulator(total), Self::Accumulator(next)) => total.absorb(next)?,
            (Self::Blocks(total), Self::Blocks(next)) => total.extend(next),
            (Self::Streamed(total), Self::Streamed(next)) => {
                total.sparse_entries = total.sparse_entries.zip(next.sparse_entries).map(|(own, more)| own + more);
                total.segments.extend(next.segments);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Finished> {
        Ok(match self {
            Self::Nowhere | Self::Cells(_) => Finished::Nothing,
            Self::Blocks(blocks) => Finished::Blocks(blocks),
            Self::Streamed(rows) => Finished::Streamed(rows),
            Self::Accumulator(accumulator) => Finished::Partial(accumulator.into_partial()?),
        })
    }
}

/// Merges chunks in row order, whatever order they finish in.
#[derive(Default)]
pub struct Merger<'a> {
    total: Option<Chunk<'a>>,
    /// The index of the chunk whose turn it is.
    next: usize,
    /// The chunks that finished before their turn.
    early: BTreeMap<usize, Chunk<'a>>,
}

impl<'a> Merger<'a> {
    pub fn accept(&mut self, chunk: Chunk<'a>, stages: &[Stage<'_>]) -> Outcome<()> {
        self.early.insert(chunk.index, chunk);
        while let Some(chunk) = self.early.remove(&self.next) {
            self.next += 1;
            let Some(total) = &mut self.total else {
                self.total = Some(chunk);
                continue;
            };
            for (total, time) in total.times.iter_mut().zip(chunk.times) {
                *total += time;
            }
            for ((total, sink), stage) in total.sinks.iter_mut().zip(chunk.sinks).zip(stages) {
                total.absorb(sink).map_err(stage.blame())?;
            }
        }
        Ok(())
    }

    /// All chunks as one. Each must have been accepted.
    pub fn into_total(self) -> Chunk<'a> {
        self.total.filter(|_| self.early.is_empty()).expect("every chunk has come")
    }
}
