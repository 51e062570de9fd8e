//! Runs the chunks of a pass in other processes. Both ends are here: the one that hands out an [`Assignment`] and merges
//! what comes back, and the one that runs some of its chunks. A [`Cluster`] carries things between them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::pass::{Outcome, Pass, Stage};
use super::results::Destination;
use super::sink::{Chunk, Finished, Merger, Sink, StreamedRows};
use super::{Pipeline, Watcher};
use crate::data::streamed::{Segment, Spill, SpoolWriter};
use crate::data::{DistinctValues, Stored, spans};
use crate::exec::Partial;
use crate::exec::accumulator::Accumulator;
use crate::exec::streamed::Chain;
use crate::memory::Buffer;
use crate::op::{Form, MergeKind, Op};
use crate::{Error, ErrorKind, Matrix, Result, Shape, bail, ensure};

/// Other machines that can read a site's spools.
pub trait Cluster: Send + Sync {
    /// Whether its tasks can read all inputs of these steps, and write to this storage.
    fn can_run(&self, steps: &Chain, spill: &Spill) -> bool;

    /// Whether its tasks can do a watcher's work.
    fn can_watch(&self, watcher: &Arc<dyn Watcher>) -> bool;

    /// Runs every chunk, and gives their outcomes in any order. By then the assignment's watchers have taken in what
    /// their copies in the tasks saw.
    fn run(&self, assignment: &Assignment, cancelled: &AtomicBool) -> Result<Vec<ChunkOutcome>>;
}

/// Where the rows behind a step may be written. Whoever can read a cluster's folder has a right only to the data sets
/// that lie on that cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// No data set is behind it.
    Anywhere,
    /// All its data sets lie on the cluster with this number.
    Cluster(u64),
    Worker,
}

impl Home {
    /// The home of what is made from values with these homes.
    pub fn of_all(homes: impl IntoIterator<Item = Self>) -> Self {
        let bound = homes.into_iter().filter(|&home| home != Self::Anywhere);
        bound.reduce(|all, next| if all == next { all } else { Self::Worker }).unwrap_or(Self::Anywhere)
    }
}

/// A pass, as the tasks of a cluster get it.
pub struct Assignment {
    pub steps: Chain,
    pub rows: usize,
    pub chunks: usize,
    /// The storage that holds its spools.
    pub spill: Spill,
    /// For each step whose rows are kept: whether they are sparse, and whether they are spooled.
    pub kept: Vec<Option<(bool, bool)>>,
    /// All have seen the first block.
    pub watchers: Vec<StepWatcher>,
}

/// The position of a step, whether its result is watched in place of its inputs, and the watcher.
type StepWatcher = (usize, bool, Arc<dyn Watcher>);

pub struct ChunkOutcome {
    pub index: usize,
    /// The result and the time of each step, or else the first step that failed.
    pub results: Result<Vec<(StepResult, Duration)>, (usize, Error)>,
}

/// What one step gives for one chunk.
pub enum StepResult {
    Nothing,
    /// The cells of a partial result. They stay on disk until it is their turn to merge.
    Partial(Stored),
    /// The rows' number of entries if they are sparse, and their segments if they are spooled.
    Rows(Option<usize>, Vec<Segment>),
}

impl Pass<'_> {
    /// Runs the pass on the cluster that holds its rows, and gives its chunks merged into one. `None` if there is no such
    /// cluster.
    pub(super) fn run_on_cluster(&self, destinations: &[Destination]) -> Outcome<Option<Chunk<'_>>> {
        let Some((cluster, spill)) = self.pipeline.cluster.as_ref().zip(self.spill()) else { return Ok(None) };
        let blame = self.stages[0].blame();
        let steps = self.chain(&Vec::from_iter(0..self.stages.len())).map_err(&blame)?;
        let is_in_memory = |to: &Destination| matches!(to, Destination::Cells(_) | Destination::Blocks);
        if !cluster.can_run(&steps, spill) || destinations.iter().any(is_in_memory) {
            return Ok(None);
        }
        let kept = destinations.iter().map(|destination| match *destination {
            Destination::Spool { is_sparse, .. } => Some((is_sparse, true)),
            Destination::Recomputed { is_sparse, .. } => Some((is_sparse, false)),
            Destination::Nowhere | Destination::Cells(_) | Destination::Blocks => None,
        });
        let (watchers, chunks) = (self.watch_here(&**cluster)?, self.chunks().len());
        let assignment =
            Assignment { steps, rows: self.rows, chunks, spill: spill.clone(), kept: kept.collect(), watchers };
        let mut outcomes = cluster.run(&assignment, self.cancelled).map_err(&blame)?;
        outcomes.sort_by_key(|outcome| outcome.index);
        // A task stops at a failing step, so its later chunks are rightly missing.
        if let Some((step, error)) = outcomes.iter().find_map(|outcome| outcome.results.as_ref().err()) {
            return Err((self.stages.get(*step).unwrap_or(&self.stages[0]).slot, error.clone()));
        }
        ensure_each_once(&outcomes, chunks).map_err(&blame)?;

        let mut merger = Merger::default();
        for (outcome, rows) in outcomes.into_iter().zip(self.chunks()) {
            let results = outcome.results.expect("none has failed");
            if results.len() != self.stages.len() {
                return Err(blame(Error::new(ErrorKind::Unavailable, "a task gave no result for some step")));
            }
            let (results, times): (Vec<_>, Vec<_>) = results.into_iter().unzip();
            let sinks = self.stages.iter().zip(results).zip(&assignment.kept);
            let sinks =
                sinks.map(|((stage, result), kept)| sink_of(stage, result, kept.is_some()).map_err(stage.blame()));
            let sinks = sinks.collect::<Outcome<_>>()?;
            merger.accept(Chunk { index: outcome.index, rows, sinks, times }, &self.stages)?;
        }
        Ok(Some(merger.into_total()))
    }

    /// Shows all watchers the first block, which is all that most need. It goes on for those whose work the tasks cannot
    /// do, and returns the others that need more.
    fn watch_here(&self, cluster: &dyn Cluster) -> Outcome<Vec<StepWatcher>> {
        let mut watchers = Vec::new();
        for (position, stage) in self.stages.iter().enumerate() {
            watchers.extend(stage.watchers.iter().map(|watcher| (position, false, watcher.clone())));
            watchers.extend(stage.result_watcher.map(|watcher| (position, true, watcher.clone())));
        }
        let mut handed_over = Vec::new();
        for rows in spans(0..self.rows, self.block_rows) {
            let Some(&(last, ..)) = watchers.last() else { break };
            self.run_first_stages(last + 1, rows.clone(), &mut [], |position, stage, inputs| {
                let show = |of_result: bool, blocks: &[&Matrix]| {
                    let mut own = watchers.iter().filter(|watched| (watched.0, watched.1) == (position, of_result));
                    own.try_for_each(|(.., watcher)| watcher.observe(rows.clone(), blocks))
                };
                show(false, inputs)?;
                if stage.op.form() == Form::Reducing {
                    return Ok(None);
                }
                let block = stage.run(inputs, rows.clone(), self.cancelled)?;
                show(true, &[&block]).map(|()| Some(block))
            })?;
            watchers.retain(|(.., watcher)| !watcher.is_done());
            if rows.start == 0 && rows.end < self.rows {
                (handed_over, watchers) = watchers.into_iter().partition(|(.., watcher)| cluster.can_watch(watcher));
            }
        }
        Ok(handed_over)
    }
}

/// The sink that a task had for a stage at the end of a chunk.
fn sink_of<'a>(stage: &Stage<'a>, result: StepResult, is_kept: bool) -> Result<Sink<'a>> {
    match result {
        StepResult::Partial(cells) => {
            Accumulator::resume(stage.op, stage.shape, &partial_of(stage.op, cells.whole()?)?).map(Sink::Accumulator)
        }
        StepResult::Rows(entries, segments) if is_kept => Ok(Sink::Streamed(StreamedRows::written(entries, segments))),
        StepResult::Nothing if !is_kept && stage.op.form() != Form::Reducing => Ok(Sink::Nowhere),
        _ => bail!("a task gave the wrong kind of result for a step"),
    }
}

/// A task that ends early loses rows without any error, and one that is run twice may add them twice.
fn ensure_each_once(sorted: &[ChunkOutcome], chunks: usize) -> Result<()> {
    let problem = match sorted.iter().enumerate().find(|(at, outcome)| outcome.index != *at) {
        None if sorted.len() == chunks => return Ok(()),
        Some((at, outcome)) if outcome.index < at => "gave a chunk of the rows twice",
        None if sorted.len() > chunks => "gave a chunk of rows that do not exist",
        _ => "left out a chunk of the rows",
    };
    Err(Error::new(ErrorKind::Unavailable, format!("its cluster {problem}")).with_help("run the job again"))
}

/// The task's end: runs the chunks with these indices, up to the first that fails, and reports each as it ends.
pub fn run_assignment(
    assignment: &Assignment,
    indices: &[usize],
    mut report: impl FnMut(ChunkOutcome) -> Result<()>,
) -> Result<()> {
    let (Assignment { steps, spill, .. }, mut pipeline) = (assignment, Pipeline::default());
    for input in steps.inputs() {
        pipeline.input(input.clone());
    }
    let slots = steps.steps().iter().map(|step| pipeline.step(step.op.clone(), step.inputs.clone()));
    let slots = slots.collect::<Result<Vec<_>>>()?;
    for (step, of_result, watcher) in assignment.watchers.iter().cloned() {
        if of_result { pipeline.watch_result(slots[step], watcher) } else { pipeline.watch(slots[step], vec![watcher]) }
    }
    let pass = Pass::new(&pipeline, &slots, |_| 0, &spill.cancelled).map_err(|(_, error)| error)?;
    let chunks = Vec::from_iter(pass.chunks());
    ensure!(chunks.len() == assignment.chunks, "the task and its worker cut the rows into different chunks");
    let file_for =
        |kept: &Option<(bool, bool)>| kept.filter(|(_, is_spooled)| *is_spooled).map(|_| spill.storage.create());
    let files = assignment.kept.iter().map(|kept| file_for(kept).transpose()).collect::<Result<Vec<_>>>()?;

    for &index in indices {
        ensure!(index < chunks.len(), "there is no chunk {index}");
        let sinks = pass.stages.iter().zip(&assignment.kept).zip(&files).map(|((stage, kept), file)| {
            let writer = file.clone().map(|file| SpoolWriter::new(file, stage.shape.cols));
            kept.map_or(Sink::Nowhere, |(is_sparse, _)| Sink::Streamed(StreamedRows::new(is_sparse, writer)))
        });
        let results = results_of(&pass, Chunk::new(index, chunks[index].clone(), sinks.collect()));
        let results = results.map_err(|(slot, error)| (slot - slots[0], error));
        let has_failed = results.is_err();
        report(ChunkOutcome { index, results })?;
        if has_failed {
            break;
        }
    }
    Ok(())
}

fn results_of<'a>(pass: &'a Pass, mut chunk: Chunk<'a>) -> Outcome<Vec<(StepResult, Duration)>> {
    pass.run_chunk(&mut chunk, pass.block_rows, pass.block_rows)?;
    let results = pass.stages.iter().zip(chunk.sinks).zip(chunk.times).map(|((stage, sink), time)| {
        let result = match sink.finish().map_err(stage.blame())? {
            Finished::Partial(partial) => StepResult::Partial(cells_of(&partial).map_err(stage.blame())?.into()),
            Finished::Streamed(rows) => StepResult::Rows(rows.sparse_entries, rows.segments),
            Finished::Nothing | Finished::Blocks(_) => StepResult::Nothing,
        };
        Ok((result, time))
    });
    results.collect()
}

/// A partial result as a matrix. Distinct values are a row above a row of their counts.
fn cells_of(partial: &Partial) -> Result<Matrix> {
    let Partial::Distinct(distinct) = partial else { return partial.cells().cloned() };
    let cells = distinct.values().iter().copied().chain(distinct.counts().iter().map(|&count| count as f64));
    Matrix::from_cells(Shape::new(2, distinct.values().len()), &Buffer::collect_all(cells)?)
}

fn partial_of(op: &Op, cells: Matrix) -> Result<Partial> {
    match op.merge_kind() {
        Some(MergeKind::Distinct) => {
            ensure!(cells.shape().rows == 2, "these are no distinct values");
            let counts = Buffer::collect(cells.stored_in_row(1).iter().map(|&count| count as u64))?;
            DistinctValues::new(Buffer::copied(cells.stored_in_row(0))?, counts).map(Partial::Distinct)
        }
        Some(kind) => Partial::from_cells(kind, cells),
        None => bail!("`{op}` has no partial result"),
    }
}
