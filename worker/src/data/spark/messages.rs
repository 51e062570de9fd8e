//! The two parcels of a pass: the one that all its tasks read, and the report that each writes.

use std::time::Duration;

use fedra_common::exec::pipeline::{ChunkOutcome, StepResult};
use fedra_common::{Error, ErrorKind, Result};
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
    /// The work folder's quota in bytes, and how much of that is left for all tasks together.
    pub quota: u64,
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
    Partial(PackedMatrix),
    Rows(Option<usize>, Vec<PackedSegment>),
}

impl PackedOutcome {
    pub fn new(ChunkOutcome { index, results }: ChunkOutcome, packer: &Packer) -> Result<Self> {
        let pack = |(result, time)| {
            let result = match result {
                StepResult::Nothing => PackedResult::Nothing,
                StepResult::Partial(cells) => PackedResult::Partial(packer.matrix(&cells.whole()?)?),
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

    pub fn unpack(self, unpacker: &mut Unpacker) -> Result<ChunkOutcome> {
        let unpack = |(result, time)| {
            let result = match result {
                PackedResult::Nothing => StepResult::Nothing,
                PackedResult::Partial(cells) => StepResult::Partial(unpacker.unread(cells)?),
                PackedResult::Rows(entries, segments) => StepResult::Rows(entries, unpacker.segments(segments)?),
            };
            Ok((result, time))
        };
        let results = match self.results {
            Ok(results) => Ok(results.into_iter().map(unpack).collect::<Result<_>>()?),
            Err(Failure { step, is_too_large, message, help }) => {
                let kind = if is_too_large { ErrorKind::TooLarge } else { ErrorKind::Invalid };
                Err((step, Error { help, ..Error::new(kind, message) }))
            }
        };
        Ok(ChunkOutcome { index: self.index, results })
    }
}
