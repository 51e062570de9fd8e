//! One pass of fused steps over the rows that they share.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::iter::{ParallelBridge, ParallelIterator};

use super::{Pipeline, Slot, Watcher};
use crate::data::compressed::Stored;
use crate::exec::accumulator::Accumulator;
use crate::exec::{Output, check_cancelled, dispatch};
use crate::kernel::{BLOCK_ROWS, arrange};
use crate::memory::{Buffer, Reservation};
use crate::op::{Axis, Form, Op};
use crate::{Dense, Error, Matrix, Result, Shape};

/// The rows are dealt to the threads in at most this many chunks, each with accumulators of its own.
const MAX_CHUNKS: usize = 64;

/// Below this many cells, waking other threads costs more than they save.
const PARALLEL_WORK: usize = 1 << 18;

/// Reading the clock costs as much as a narrow kernel, so only one block in so many is timed.
const TIMED_BLOCKS: usize = 16;

/// A result whose error names the step that raised it.
type Outcome<T> = Result<T, (Slot, Error)>;

/// For each step, its value if that is stored, and its time.
pub type Outputs = Vec<(Option<Output<Stored>>, Duration)>;

/// Where a stage finds one of its inputs.
enum Source {
    /// The current block of a value that is cut into blocks, as an index among the block's values.
    Block(usize),
    Whole(Matrix),
}

/// A step, as its pass runs it.
struct Stage<'a> {
    slot: Slot,
    op: &'a Op,
    watchers: &'a [Arc<dyn Watcher>],
    result_watcher: Option<&'a dyn Watcher>,
    shape: Shape,
    sources: Vec<Source>,
    /// Whether its whole result is needed after the pass.
    stored: bool,
    /// The blocks that no later stage reads. Dropping them early lets the allocator reuse memory that is in cache.
    last_reads: Vec<usize>,
}

pub struct Pass<'a> {
    rows: usize,
    stages: Vec<Stage<'a>>,
    /// The inputs of the pass that are cut into blocks. A block's values are the stages' results, followed by these,
    /// decompressed if need be.
    cut_inputs: Vec<&'a Stored>,
    parallel: bool,
    cancelled: &'a AtomicBool,
}

/// Where one stage's blocks go within a chunk.
enum Sink<'a> {
    Nowhere,
    Cells(&'a mut [f64]),
    Blocks(Vec<Matrix>),
    Accumulator(Accumulator<'a>),
}

/// Consecutive blocks that one thread takes.
struct Chunk<'a> {
    index: usize,
    rows: Range<usize>,
    sinks: Vec<Sink<'a>>,
    times: Vec<Duration>,
}

impl<'a> Pass<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        slots: &[Slot],
        stored: impl Fn(Slot) -> bool,
        cancelled: &'a AtomicBool,
    ) -> Outcome<Self> {
        let mut places: HashMap<Slot, usize> = slots.iter().copied().zip(0..).collect();
        let (mut stages, mut cut_inputs) = (Vec::with_capacity(slots.len()), Vec::new());
        let mut last_readers: Vec<usize> = (0..slots.len()).collect();
        for (position, &slot) in slots.iter().enumerate() {
            let step = pipeline.step_at(slot);
            let sources = step.inputs.iter().zip(&step.cut).map(|(&input, &cut)| {
                if !cut {
                    return pipeline.stored(input).whole().map(Source::Whole).map_err(|error| (slot, error));
                }
                let place = *places.entry(input).or_insert_with(|| {
                    cut_inputs.push(pipeline.stored(input));
                    last_readers.push(position);
                    last_readers.len() - 1
                });
                last_readers[place] = position;
                Ok(Source::Block(place))
            });
            let (sources, shape) = (sources.collect::<Outcome<_>>()?, pipeline.shape(slot));
            stages.push(Stage {
                slot,
                op: &step.op,
                watchers: &step.watchers,
                result_watcher: step.result_watcher.as_deref(),
                shape,
                sources,
                stored: stored(slot),
                last_reads: Vec::new(),
            });
        }
        for (place, reader) in last_readers.into_iter().enumerate() {
            stages[reader].last_reads.push(place);
        }
        let work = slots.iter().map(|&slot| pipeline.work_of(slot)).fold(0, usize::saturating_add);
        let rows = pipeline.step_at(slots[0]).rows;
        Ok(Self { rows, stages, cut_inputs, parallel: work >= PARALLEL_WORK, cancelled })
    }

    pub fn run(&self) -> Outcome<Outputs> {
        if self.rows <= BLOCK_ROWS || !self.stages[0].op.streams() {
            return self.run_as_one_block();
        }
        let mut dense_outputs = self.allocate()?;
        let chunk_rows = self.rows.div_ceil(BLOCK_ROWS).div_ceil(MAX_CHUNKS) * BLOCK_ROWS;
        let mut unwritten: Vec<Option<&mut [f64]>> =
            dense_outputs.iter_mut().map(|cells| cells.as_deref_mut()).collect();
        let mut chunks = (0..self.rows).step_by(chunk_rows).enumerate().map(|(index, first)| {
            let rows = first..self.rows.min(first + chunk_rows);
            let sinks = self.stages.iter().zip(&mut unwritten).map(|(stage, cells)| match cells {
                Some(cells) => {
                    Sink::Cells(cells.split_off_mut(..rows.len() * stage.shape.cols).expect("a cell for each"))
                }
                None if stage.stored => Sink::Blocks(Vec::new()),
                None => Sink::Nowhere,
            });
            Chunk { index, sinks: sinks.collect(), rows, times: vec![Duration::ZERO; self.stages.len()] }
        });

        let merger = Mutex::new(Merger::default());
        let process = |mut chunk| {
            self.run_chunk(&mut chunk)?;
            merger.lock().expect("a panic ends the pass").accept(chunk, &self.stages)
        };
        if self.parallel { chunks.par_bridge().try_for_each(process) } else { chunks.try_for_each(process) }?;

        let total = merger.into_inner().expect("a panic ends the pass").total.expect("there is a chunk");
        let mut outputs = Vec::with_capacity(self.stages.len());
        for ((stage, sink), time) in self.stages.iter().zip(total.sinks).zip(total.times) {
            outputs.push((sink.finish(stage.shape).map_err(|error| (stage.slot, error))?, time));
        }
        for ((stage, cells), (output, _)) in self.stages.iter().zip(dense_outputs).zip(&mut outputs) {
            if let Some(cells) = cells {
                *output = Some(Output::Matrix(Stored::Plain(Dense::new(stage.shape, cells).into())));
            }
        }
        Ok(outputs)
    }

    fn run_as_one_block(&self) -> Outcome<Outputs> {
        let mut outputs = Vec::with_capacity(self.stages.len());
        self.run_block(0..self.rows, |_, stage, inputs| {
            let started = Instant::now();
            stage.show(0..self.rows, inputs)?;
            let output = dispatch::run(stage.op, inputs, stage.shape, self.cancelled)?;
            if let Output::Matrix(result) = &output {
                stage.show_result(0..result.shape().rows, result)?;
            }
            outputs.push((stage.stored.then(|| output.clone().into()), started.elapsed()));
            Ok(if let Output::Matrix(result) = output { Some(result) } else { None })
        })?;
        Ok(outputs)
    }

    /// Allocates each stored result that a trial on the first rows shows to be dense, so that threads write it in
    /// place. Sparse results are collected block by block.
    fn allocate(&self) -> Outcome<Vec<Option<Buffer<f64>>>> {
        let mut outputs: Vec<_> = self.stages.iter().map(|_| None).collect();
        if self.stages.iter().any(|stage| stage.stored && stage.op.form() == Form::RowWise) {
            self.run_block(0..2, |position, stage, inputs| {
                if stage.op.form() != Form::RowWise {
                    return Ok(None);
                }
                let block = stage.run(inputs, 0..2, self.cancelled)?;
                match &block {
                    Matrix::Dense(_) if stage.stored => {
                        outputs[position] = Some(Buffer::filled(stage.shape.cells(), 0.0)?)
                    }
                    // Fails early if even the row pointers of the result would not fit the memory budget.
                    Matrix::Sparse(_) if stage.stored => drop(Reservation::of::<[usize; 2]>(self.rows)?),
                    _ => {}
                }
                Ok(Some(block))
            })?;
        }
        Ok(outputs)
    }

    fn run_chunk<'c>(&'c self, chunk: &mut Chunk<'c>) -> Outcome<()> {
        for (stage, sink) in
            self.stages.iter().zip(&mut chunk.sinks).filter(|(stage, _)| stage.op.form() == Form::Reducing)
        {
            *sink = Sink::Accumulator(Accumulator::new(stage.op, stage.shape).map_err(|error| (stage.slot, error))?);
        }
        for first in chunk.rows.clone().step_by(BLOCK_ROWS) {
            let rows = first..chunk.rows.end.min(first + BLOCK_ROWS);
            // A timed block stands for those up to the next timed one.
            let stands_for = (first / BLOCK_ROWS)
                .is_multiple_of(TIMED_BLOCKS)
                .then(|| (self.rows - first).div_ceil(BLOCK_ROWS).min(TIMED_BLOCKS));
            self.run_block(rows.clone(), |position, stage, inputs| {
                let timer = stands_for.map(|blocks| (Instant::now(), blocks as u32));
                stage.show(rows.clone(), inputs)?;
                let block = chunk.sinks[position].feed(stage, inputs, rows.clone(), self.cancelled)?;
                chunk.times[position] += timer.map_or(Duration::ZERO, |(started, blocks)| started.elapsed() * blocks);
                Ok(block)
            })?;
        }
        Ok(())
    }

    /// Hands each stage its inputs for these rows, and passes its block on to the stages after it.
    fn run_block(
        &self,
        rows: Range<usize>,
        mut run: impl FnMut(usize, &Stage<'_>, &[&Matrix]) -> Result<Option<Matrix>>,
    ) -> Outcome<()> {
        let mut blocks = vec![None; self.stages.len()];
        for input in &self.cut_inputs {
            blocks.push(Some(input.rows(rows.clone()).map_err(|error| (self.stages[0].slot, error))?));
        }
        for (position, stage) in self.stages.iter().enumerate() {
            let inputs = stage.sources.iter().map(|source| match source {
                Source::Block(place) => blocks[*place].as_ref().expect("an earlier stage made it"),
                Source::Whole(matrix) => matrix,
            });
            let block =
                check_cancelled(self.cancelled).and_then(|()| run(position, stage, &inputs.collect::<Vec<_>>()));
            blocks[position] = block.map_err(|error| (stage.slot, error))?;
            for &place in &stage.last_reads {
                blocks[place] = None;
            }
        }
        Ok(())
    }
}

impl Stage<'_> {
    fn show(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        self.watchers.iter().try_for_each(|watcher| watcher.observe(rows.clone(), inputs))
    }

    fn show_result(&self, rows: Range<usize>, result: &Matrix) -> Result<()> {
        self.result_watcher.map_or(Ok(()), |watcher| watcher.observe(rows, &[result]))
    }

    /// The result of a row-wise op for these rows.
    fn run(&self, inputs: &[&Matrix], rows: Range<usize>, cancelled: &AtomicBool) -> Result<Matrix> {
        let (op, shape) = (self.op.for_rows(rows.start, rows.len()), self.shape.with_rows(rows.len()));
        dispatch::run(&op, inputs, shape, cancelled)?.into_matrix()
    }
}

impl Sink<'_> {
    /// Runs a stage on one block, and returns the block of its result, if it has one.
    fn feed(
        &mut self,
        stage: &Stage<'_>,
        inputs: &[&Matrix],
        rows: Range<usize>,
        cancelled: &AtomicBool,
    ) -> Result<Option<Matrix>> {
        if let Self::Accumulator(accumulator) = self {
            accumulator.update(inputs)?;
            return Ok(None);
        }
        let block = stage.run(inputs, rows.clone(), cancelled)?;
        stage.show_result(rows, &block)?;
        match self {
            Self::Cells(cells) => {
                block.write_cells(cells.split_off_mut(..block.shape().cells()).expect("a cell for each"))
            }
            Self::Blocks(blocks) => blocks.push(block.to_sparse()?.into_owned().into()),
            Self::Nowhere | Self::Accumulator(_) => {}
        }
        Ok(Some(block))
    }

    /// The stage's output after all chunks have merged into this sink, unless it was written in place or dropped.
    fn finish(self, shape: Shape) -> Result<Option<Output<Stored>>> {
        Ok(match self {
            Self::Nowhere | Self::Cells(_) => None,
            Self::Blocks(blocks) => {
                Some(Output::Matrix(arrange::bind(Axis::Rows, &Vec::from_iter(&blocks), shape)?.into()))
            }
            Self::Accumulator(accumulator) => Some(Output::Partial(accumulator.into_partial()?)),
        })
    }
}

/// Merges chunks in row order, whatever order they finish in.
#[derive(Default)]
struct Merger<'a> {
    total: Option<Chunk<'a>>,
    /// The index of the chunk whose turn it is.
    next: usize,
    /// The chunks that finished before their turn.
    early: BTreeMap<usize, Chunk<'a>>,
}

impl<'a> Merger<'a> {
    fn accept(&mut self, chunk: Chunk<'a>, stages: &[Stage<'_>]) -> Outcome<()> {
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
                match (total, sink) {
                    (Sink::Accumulator(total), Sink::Accumulator(next)) => {
                        total.absorb(next).map_err(|error| (stage.slot, error))?
                    }
                    (Sink::Blocks(total), Sink::Blocks(next)) => total.extend(next),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
