//! One pass of fused steps over the rows that they share.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::iter::{ParallelBridge, ParallelIterator};

use super::results::Destination;
use super::sink::{Chunk, Merger, Sink};
use super::{Home, Pipeline, Slot, Watcher};
use crate::data::matrix::spare;
use crate::data::streamed::Spill;
use crate::data::{BLOCK_ROWS, Stored, spans};
use crate::exec::{Output, dispatch};
use crate::op::{Form, Grain, Op};
use crate::{Error, Matrix, Result, Shape, check_cancelled};

/// The rows are dealt to threads or tasks in chunks, each with accumulators of its own. There are this many, unless
/// each would have more than the most rows.
const CHUNKS: usize = 64;
const MAX_CHUNK_ROWS: usize = 1 << 18;

/// A [batch](Grain::Batch) has about this many cells of its inputs. Merging its result costs as much as that is large, so
/// it has more if the result is: many rows for each row of the result while those fit a cache, and else a few.
const BATCH_CELLS: usize = 1 << 16;
const BATCH_ROWS_PER_RESULT_ROW: [usize; 2] = [8, 128];
const MAX_BATCH_ROWS: usize = 1 << 20;

/// Calling a kernel costs more than running it on a narrow block. So row-wise kernels take up to so many blocks at once,
/// as long as no value then has more than so many cells.
const MAX_STRIDE_BLOCKS: usize = 8;
const STRIDE_CELLS: usize = 24 << 10;

/// Below this many cells, waking other threads costs more than they save.
const PARALLEL_WORK: usize = 1 << 18;

/// Reading the clock costs as much as a narrow kernel, so only one stride in so many is timed.
const TIMED_STRIDES: usize = 16;

/// A result whose error names the step that raised it.
pub type Outcome<T> = Result<T, (Slot, Error)>;

/// For each step, its value if that is stored, and its time.
pub type Outputs = Vec<(Option<Output<Stored>>, Duration)>;

/// Where a stage finds one of its inputs.
pub enum Source {
    /// The current block of a value that is cut into blocks, as an index among the block's values.
    Block(usize),
    Whole(Matrix),
}

/// A step, as its pass runs it.
pub struct Stage<'a> {
    pub slot: Slot,
    pub op: &'a Op,
    pub watchers: &'a [Arc<dyn Watcher>],
    pub result_watcher: Option<&'a Arc<dyn Watcher>>,
    pub shape: Shape,
    pub sources: Vec<Source>,
    /// How often its whole result is likely to be read after the pass.
    pub reads: usize,
    /// The blocks that no later stage reads. Discarding them early lets the next stage write to memory that is in cache.
    last_reads: Vec<usize>,
}

pub struct Pass<'a> {
    pub pipeline: &'a Pipeline,
    pub rows: usize,
    /// How many rows the kernels take at a time.
    pub block_rows: usize,
    pub stages: Vec<Stage<'a>>,
    /// The inputs of the pass that are cut into blocks. A block's values are the stages' results, followed by these,
    /// decompressed or read if need be.
    pub cut_inputs: Vec<&'a Stored>,
    home: Home,
    parallel: bool,
    pub cancelled: &'a AtomicBool,
}

impl<'a> Pass<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        slots: &[Slot],
        reads: impl Fn(Slot) -> usize,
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
                result_watcher: step.result_watcher.as_ref(),
                shape,
                sources,
                reads: reads(slot),
                last_reads: Vec::new(),
            });
        }
        for (place, reader) in last_readers.into_iter().enumerate() {
            stages[reader].last_reads.push(place);
        }
        let work = slots.iter().map(|&slot| pipeline.work_of(slot)).fold(0, usize::saturating_add);
        let rows = pipeline.step_at(slots[0]).rows;
        let block_rows = match stages[0].op.grain() {
            Grain::Batch => batch_rows(pipeline.inputs_of(slots[0]).map(Stored::shape), stages[0].shape),
            Grain::Block | Grain::Range => BLOCK_ROWS,
        };
        let home = Home::of_all(slots.iter().map(|&slot| pipeline.step_at(slot).home));
        Ok(Self { pipeline, rows, block_rows, stages, cut_inputs, home, parallel: work >= PARALLEL_WORK, cancelled })
    }

    /// Where the results of its streamed inputs go, if it has any.
    pub fn spill(&self) -> Option<&'a Spill> {
        let of_inputs = Spill::of(self.cut_inputs.iter().copied())?;
        Some(self.pipeline.spill_for(self.home).unwrap_or(of_inputs))
    }

    /// The rows of each chunk. They follow from shapes alone.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let blocks = self.rows.div_ceil(self.block_rows).div_ceil(CHUNKS).min(MAX_CHUNK_ROWS / self.block_rows);
        spans(0..self.rows, blocks.max(1) * self.block_rows)
    }

    pub fn run(&self) -> Outcome<Outputs> {
        if self.rows == 0 || (self.rows <= self.block_rows && self.spill().is_none()) {
            return self.run_as_one_block();
        }
        let mut destinations = self.destinations()?;
        let Chunk { sinks, times, .. } = match self.run_on_cluster(&destinations)? {
            Some(total) => total,
            None => self.run_chunks(&mut destinations)?,
        };
        let finished = self.stages.iter().zip(sinks).map(|(stage, sink)| sink.finish().map_err(stage.blame()));
        let finished = finished.collect::<Outcome<Vec<_>>>()?;
        let results = self.stages.iter().zip(destinations).zip(finished).zip(times);
        results
            .map(|(((stage, to), finished), time)| Ok((to.result(stage.shape, finished).map_err(stage.blame())?, time)))
            .collect()
    }

    /// Runs all chunks on this machine, and gives them merged into one.
    fn run_chunks<'c>(&'c self, destinations: &'c mut [Destination]) -> Outcome<Chunk<'c>> {
        let mut outlets = Vec::from_iter(destinations.iter_mut().map(Destination::outlet));
        let mut chunks = self.chunks().enumerate().map(|(index, rows)| {
            let sinks =
                self.stages.iter().zip(&mut outlets).map(|(stage, outlet)| outlet.sink(stage.shape, rows.len()));
            Chunk::new(index, rows.clone(), sinks.collect())
        });
        let (merger, stride) = (Mutex::new(Merger::default()), self.stride()?);
        let process = |mut chunk| {
            spare::reusing(|| self.run_chunk(&mut chunk, stride, 0))?;
            merger.lock().expect("a panic ends the pass").accept(chunk, &self.stages)
        };
        if self.parallel { chunks.par_bridge().try_for_each(process) } else { chunks.try_for_each(process) }?;
        Ok(merger.into_inner().expect("a panic ends the pass").into_total())
    }

    /// How many rows the row-wise kernels take at once. Watchers and sums still get single blocks, so no bit depends on it.
    fn stride(&self) -> Outcome<usize> {
        let row_wise = self.stages.iter().filter(|stage| stage.op.form() == Form::RowWise).map(|stage| stage.shape);
        let widest = row_wise.chain(self.cut_inputs.iter().map(|input| input.shape())).map(|shape| shape.cols).max();
        let blocks = (STRIDE_CELLS / BLOCK_ROWS / widest.unwrap_or(1).max(1)).min(MAX_STRIDE_BLOCKS);
        let is_long = self.rows > CHUNKS * BLOCK_ROWS && self.stages[0].op.grain() == Grain::Block;
        if blocks <= 1 || !is_long || self.spill().is_some() {
            return Ok(self.block_rows);
        }
        // Whether a result stays sparse can depend on its neighbouring rows, and the two forms add up in another order.
        let mut has_sparse = false;
        if self.stages.iter().any(|stage| stage.op.aggregate().is_some()) {
            self.run_block(0..2, |_, stage, inputs| {
                has_sparse |= inputs.iter().any(|input| input.is_sparse());
                (stage.op.form() == Form::RowWise).then(|| stage.run(inputs, 0..2, self.cancelled)).transpose()
            })?;
        }
        Ok(if has_sparse { BLOCK_ROWS } else { blocks * BLOCK_ROWS })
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
            outputs.push(((stage.reads > 0).then(|| output.clone().into()), started.elapsed()));
            Ok(if let Output::Matrix(result) = output { Some(result) } else { None })
        })?;
        Ok(outputs)
    }

    /// Runs one chunk into its sinks, `stride` rows at a time. The watchers are shown those from row `first_watched` on.
    pub fn run_chunk<'c>(&'c self, chunk: &mut Chunk<'c>, stride: usize, first_watched: usize) -> Outcome<()> {
        for (stage, sink) in self.stages.iter().zip(&mut chunk.sinks) {
            if stage.op.form() == Form::Reducing && stage.op.grain() == Grain::Block {
                *sink = Sink::accumulating(stage).map_err(stage.blame())?;
            }
        }
        let timed = if self.block_rows == BLOCK_ROWS { TIMED_STRIDES } else { 1 };
        let (mut last_blocks, strides) = (vec![None; self.cut_inputs.len()], chunk.rows.len().div_ceil(stride));
        for (at, rows) in spans(chunk.rows.clone(), stride).enumerate() {
            // A timed stride stands for those up to the next timed one.
            let stands_for = at.is_multiple_of(timed).then(|| (strides - at).min(timed));
            let is_watched = rows.start >= first_watched;
            self.run_first_stages(self.stages.len(), rows.clone(), &mut last_blocks, |position, stage, inputs| {
                let timer = stands_for.map(|blocks| (Instant::now(), blocks as u32));
                if is_watched && stage.watchers.iter().any(|watcher| !watcher.is_done()) {
                    stage.for_blocks(rows.clone(), self.block_rows, inputs, |rows, blocks| stage.show(rows, blocks))?;
                }
                let block = chunk.sinks[position].feed(stage, inputs, rows.clone(), self.cancelled)?;
                if let Some(result) = block.as_ref().filter(|_| is_watched && stage.result_watcher.is_some()) {
                    for own in spans(0..rows.len(), BLOCK_ROWS) {
                        stage.show_result(rows.start + own.start..rows.start + own.end, &result.slice_rows(own))?;
                    }
                }
                chunk.times[position] += timer.map_or(Duration::ZERO, |(started, blocks)| started.elapsed() * blocks);
                Ok(block)
            })?;
        }
        self.stages.iter().zip(&mut chunk.sinks).try_for_each(|(stage, sink)| sink.close().map_err(stage.blame()))
    }

    /// Hands each stage its inputs for these rows, and passes its block on to the stages after it.
    pub fn run_block(
        &self,
        rows: Range<usize>,
        run: impl FnMut(usize, &Stage<'a>, &[&Matrix]) -> Result<Option<Matrix>>,
    ) -> Outcome<()> {
        self.run_first_stages(self.stages.len(), rows, &mut [], run)
    }

    /// As [`run_block`](Self::run_block), for only so many stages. `last_blocks` may have a place for each input, in
    /// which a streamed one keeps its block until the next.
    pub fn run_first_stages(
        &self,
        count: usize,
        rows: Range<usize>,
        last_blocks: &mut [Option<Matrix>],
        mut run: impl FnMut(usize, &Stage<'a>, &[&Matrix]) -> Result<Option<Matrix>>,
    ) -> Outcome<()> {
        let mut blocks = vec![None; self.stages.len()];
        for (at, input) in self.cut_inputs.iter().enumerate() {
            let block = match input.streamed().zip(last_blocks.get_mut(at)) {
                Some((streamed, last)) => streamed.next_block(rows.clone(), last),
                None => input.rows(rows.clone()),
            };
            blocks.push(Some(block.map_err(|error| (self.stages[0].slot, error))?));
        }
        for (position, stage) in self.stages[..count].iter().enumerate() {
            let input = |at: usize| match &stage.sources[at] {
                Source::Block(place) => blocks[*place].as_ref().expect("an earlier stage made it"),
                Source::Whole(matrix) => matrix,
            };
            // A narrow kernel takes less time than allocating a list of its inputs.
            let block = check_cancelled(self.cancelled).and_then(|()| match stage.sources.len() {
                1 => run(position, stage, &[input(0)]),
                2 => run(position, stage, &[input(0), input(1)]),
                count => run(position, stage, &Vec::from_iter((0..count).map(input))),
            });
            blocks[position] = block.map_err(|error| (stage.slot, error))?;
            for &place in &stage.last_reads {
                blocks[place].take().into_iter().for_each(spare::discard);
            }
        }
        Ok(())
    }
}

impl Stage<'_> {
    /// Lays an error at this step's door.
    pub fn blame(&self) -> impl Fn(Error) -> (Slot, Error) + use<> {
        let slot = self.slot;
        move |error| (slot, error)
    }

    /// Visits its inputs for these rows, in blocks of this length.
    pub fn for_blocks(
        &self,
        rows: Range<usize>,
        length: usize,
        inputs: &[&Matrix],
        mut visit: impl FnMut(Range<usize>, &[&Matrix]) -> Result<()>,
    ) -> Result<()> {
        if rows.len() <= length {
            return visit(rows, inputs);
        }
        spans(0..rows.len(), length).try_for_each(|own| {
            let block = |at: usize| match self.sources[at] {
                Source::Block(_) => inputs[at].slice_rows(own.clone()),
                Source::Whole(_) => inputs[at].clone(),
            };
            let rows = rows.start + own.start..rows.start + own.end;
            match inputs.len() {
                1 => visit(rows, &[&block(0)]),
                2 => visit(rows, &[&block(0), &block(1)]),
                count => visit(rows, &Vec::from_iter(&Vec::from_iter((0..count).map(block)))),
            }
        })
    }

    pub fn show(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()> {
        self.watchers.iter().try_for_each(|watcher| watcher.observe(rows.clone(), inputs))
    }

    pub fn show_result(&self, rows: Range<usize>, result: &Matrix) -> Result<()> {
        self.result_watcher.map_or(Ok(()), |watcher| watcher.observe(rows, &[result]))
    }

    /// The result of a row-wise op for these rows.
    #[inline(always)]
    pub fn run(&self, inputs: &[&Matrix], rows: Range<usize>, cancelled: &AtomicBool) -> Result<Matrix> {
        let (op, shape) = (self.op.for_rows(rows.start, rows.len()), self.shape.with_rows(rows.len()));
        dispatch::run(&op, inputs, shape, cancelled)?.into_matrix()
    }
}

/// How many rows an op takes at a time whose grain is a batch. Its last input is the one whose columns its result has.
fn batch_rows(inputs: impl Iterator<Item = Shape>, result: Shape) -> usize {
    let (all_cols, last_cols) =
        inputs.fold((0_usize, 1), |(all, _), input| (all.saturating_add(input.cols), input.cols));
    let [few, many] = BATCH_ROWS_PER_RESULT_ROW.map(|rows| (result.cells() / last_cols.max(1)).saturating_mul(rows));
    let for_result = many.min(BATCH_CELLS / last_cols.max(1)).max(few).min(MAX_BATCH_ROWS);
    (BATCH_CELLS / all_cols.max(1)).max(for_result).max(1).next_multiple_of(BLOCK_ROWS)
}
