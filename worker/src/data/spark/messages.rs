//! The two parcels of a pass: the one that all its tasks read, and the report that each writes.

use std::time::Duration;

use fedra_common::data::DistinctValues;
use fedra_common::exec::Partial;
use fedra_common::exec::pipeline::{ChunkOutcome, StepResult};
use fedra_common::memory::Buffer;
use fedra_common::op::{Instruction, MergeKind};
use fedra_common::{Error, ErrorKind, Matrix, Result, Shape, bail, ensure};
use serde::{Deserialize, Serialize};

use super::parcel::{PackedChain, PackedMatrix, PackedSegment, PackedValue, Packer, Unpacker};
use crate::release::delegated::WatcherSpec;

/// The name of a pass's parcel in its folder. The pass is cancelled once that is gone.
pub const PASS_FILE: &str = "pass.json";

/// An [`Assignment`](fedra_common::exec::pipeline::Assignment).
#[derive(Serialize, Deserialize)]
pub struct PackedPass {
    pub values: Vec<PackedValue>,
    pub steps: PackedChain,
    pub rows: usize,
    pub chunks: usize,
    pub kept: Vec<Option<(bool, bool)>>,
    pub watchers: Vec<PackedWatcher>,
    /// How many bytes a task may write.
    pub room: u64,
}

#[derive(Serialize, Deserialize)]
pub struct PackedWatcher {
    pub step: usize,
    pub of_result: bool,
    pub spec: WatcherSpec,
    /// The value that lists the person at each position, unless each is a person of its own.
    pub persons: Option<usize>,
}

/// All that one task gives back.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub chunks: Vec<PackedOutcome>,
    /// The tally of each watcher, over all those chunks.
    pub tallies: Vec<Vec<PackedMatrix>>,
}

#[derive(Serialize, Deserialize)]
pub struct PackedOutcome {
    index: usize,
    results: Result<Vec<(PackedResult, Duration)>, Failure>,
}

/// A step's error. One that is not the script's fault fails the task instead, so that Spark tries it again.
#[derive(Serialize, Deserialize)]
struct Failure {
    step: usize,
    is_too_large: bool,
    message: String,
    help: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum PackedResult {
    Nothing,
    /// The cells of a partial result. Distinct values are a row above a row of their counts.
    Partial(PackedMatrix),
    Rows(Option<usize>, Vec<PackedSegment>),
}

impl PackedOutcome {
    pub fn new(ChunkOutcome { index, results }: ChunkOutcome, packer: &Packer) -> Result<Self> {
        let pack = |(result, time)| {
            let result = match result {
                StepResult::Nothing => PackedResult::Nothing,
                StepResult::Partial(partial) => PackedResult::Partial(packer.matrix(&cells_of(&partial)?)?),
                StepResult::Rows(entries, segments) => PackedResult::Rows(entries, Packer::segments(&segments)),
            };
            Ok((result, time))
        };
        let results = match results {
            Ok(results) => Ok(results.into_iter().map(pack).collect::<Result<_>>()?),
            Err((step, Error { kind: kind @ (ErrorKind::Invalid | ErrorKind::TooLarge), message, help, .. })) => {
                Err(Failure { step, is_too_large: kind == ErrorKind::TooLarge, message, help })
            }
            Err((_, error)) => return Err(error),
        };
        Ok(Self { index, results })
    }

    pub fn unpack(self, steps: &[Instruction], unpacker: &mut Unpacker) -> Result<ChunkOutcome> {
        let unpack = |((result, time), step): (_, &Instruction)| {
            let result = match result {
                PackedResult::Nothing => StepResult::Nothing,
                PackedResult::Partial(cells) => StepResult::Partial(partial_of(step, unpacker.matrix(cells)?)?),
                PackedResult::Rows(entries, segments) => StepResult::Rows(entries, unpacker.segments(segments)?),
            };
            Ok((result, time))
        };
        let results = match self.results {
            Ok(results) => Ok(results.into_iter().zip(steps).map(unpack).collect::<Result<_>>()?),
            Err(Failure { step, is_too_large, message, help }) => {
                let kind = if is_too_large { ErrorKind::TooLarge } else { ErrorKind::Invalid };
                Err((step, Error { help, ..Error::new(kind, message) }))
            }
        };
        Ok(ChunkOutcome { index: self.index, results })
    }
}

fn cells_of(partial: &Partial) -> Result<Matrix> {
    let Partial::Distinct(distinct) = partial else { return partial.cells().cloned() };
    let cells = distinct.values().iter().copied().chain(distinct.counts().iter().map(|&count| count as f64));
    Matrix::from_cells(Shape::new(2, distinct.values().len()), &Buffer::collect_all(cells)?)
}

fn partial_of(step: &Instruction, cells: Matrix) -> Result<Partial> {
    match step.op.merge_kind() {
        Some(MergeKind::Distinct) => {
            ensure!(cells.shape().rows == 2, "these are no distinct values");
            let counts = Buffer::collect(cells.stored_in_row(1).iter().map(|&count| count as u64))?;
            DistinctValues::new(Buffer::copied(cells.stored_in_row(0))?, counts).map(Partial::Distinct)
        }
        Some(kind) => Partial::from_cells(kind, cells),
        None => bail!("`{}` has no partial result", step.op),
    }
}
