//! The messages between the daemon and a job's process, as lines of JSON. Both ends are the same binary, so the format
//! is free to change.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use fedra_coordinator::Member;
use serde::{Deserialize, Serialize};

use super::outcome::JobOutcome;
use crate::view::Output;

/// The hidden command that a job's process runs.
pub const JOB_COMMAND: &str = "run-job";

/// The daemon's first line. The job's Submission follows it, in `submission_bytes` of protobuf.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub id: String,
    pub analyst: String,
    pub task: Task,
    pub members: BTreeMap<String, Member>,
    pub grace: Duration,
    pub lineage_bytes: Option<u64>,
    /// The folder of the job's input files.
    pub inputs: OsString,
    /// The folder for the files that it writes.
    pub results: OsString,
    pub max_result_bytes: u64,
    pub max_output_bytes: u64,
    pub max_memory_bytes: usize,
    pub submission_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Task {
    AwaitApproval,
    Run,
}

#[derive(Serialize, Deserialize)]
pub enum ToJob {
    Cancel,
    /// The answer to [`FromJob::Grow`].
    Grown(Result<(), Shortage>),
}

/// Why a job's reservation cannot grow. All fields are in bytes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub held_by_others: usize,
    pub budget: usize,
    pub share: usize,
}

#[derive(Serialize, Deserialize)]
pub enum FromJob {
    Output(Output),
    /// Asks to raise the process's reservation to this many bytes.
    Grow(usize),
    /// Lowers the reservation to this many bytes.
    Shrink(usize),
    Ended(JobOutcome),
}

pub fn to_line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("all keys are text");
    line.push(b'\n');
    line
}
