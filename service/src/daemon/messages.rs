//! What the daemon and a job's process tell each other, as lines of JSON. Both are one binary, so this is no interface.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use fedra_coordinator::Member;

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
    /// The job's folders.
    pub inputs: OsString,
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
    /// The answer to [`FromJob::Borrow`].
    Lent(Result<(), Shortage>),
}

/// Why the daemon lends a job no more memory. All are bytes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub held_by_others: usize,
    pub budget: usize,
    pub share: usize,
}

#[derive(Serialize, Deserialize)]
pub enum FromJob {
    Output {
        is_log: bool,
        text: String,
    },
    /// Asks to hold this many bytes in all.
    Borrow(usize),
    /// Holds only this many from now on.
    Keep(usize),
    Ended {
        exit_status: u8,
        error: String,
        stats: String,
    },
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("all keys are text");
    line.push(b'\n');
    line
}
