//! Jobs as a client sees them: plain data that serialises. `wire` converts it to and from the messages of `jobs.proto`.

use std::fmt;

use fedra_common::ErrorKind;
pub use fedra_coordinator::Stats;
pub use fedra_proto::job::State as JobState;
use serde::{Deserialize, Serialize, Serializer};

/// A job at one moment. Times are in seconds since 1970.
#[derive(Clone, Debug, Serialize)]
pub struct JobView {
    pub id: String,
    pub analyst: String,
    /// The name of the script's first file.
    pub script: String,
    #[serde(serialize_with = "serialize_state")]
    pub state: JobState,
    pub submitted: i64,
    pub started: Option<i64>,
    pub ended: Option<i64>,
    /// The status that `fedra submit` exits with, once the job has ended.
    pub exit_status: Option<u8>,
    /// The size of the job's script, output and results at the coordinator.
    pub stored_bytes: u64,
    /// The statistics of a job that is done. A list of jobs leaves them out.
    pub stats: Option<Stats>,
    /// Why a queued job has not started.
    pub wait: Option<Wait>,
    /// `wait` as text. A coordinator of an earlier version sends only this.
    pub waits_for: Option<String>,
    /// Why a job that has ended is not done. A list of jobs leaves it out.
    pub failure: Option<Failure>,
    /// `failure` as text, with the script's lines. A job that ended under an earlier version has only this.
    pub error: Option<String>,
}

/// A piece of a job's output. It need not end at the end of a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Whether it is notices, plans or statistics, and not what the script printed.
    pub is_log: bool,
    pub text: String,
}

/// Why a job failed, or was cancelled or interrupted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(with = "SerdeErrorKind")]
    pub kind: ErrorKind,
    /// At least one error. Only a script that does not load has several.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    /// A likely fix.
    pub help: Option<String>,
    /// None for an error that has no place in the script.
    pub location: Option<Location>,
    pub notes: Vec<Note>,
}

/// Another place that matters to a diagnostic, such as a call that led to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub message: String,
    pub location: Location,
}

/// A place in a script. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u64,
    pub column: u64,
}

/// What a queued job waits for. `Display` completes the sentence "the job waits for".
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum Wait {
    /// Some site's steward has not approved the script.
    Approval,
    /// The coordinator is shutting down, and starts no job.
    Restart,
    /// Each of the coordinator's `slots` is taken, or kept for other analysts.
    Slot { slots: u64, taken: u64, taken_by_analyst: u64, own_jobs_ahead: u64 },
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Approval => out.write_str("approval"),
            Self::Restart => out.write_str("the coordinator's restart"),
            Self::Slot { slots, taken, taken_by_analyst, own_jobs_ahead } => {
                write!(out, "a slot: {taken} of {slots} taken, {taken_by_analyst} by you")?;
                if taken < slots {
                    write!(out, ", {} kept for other analysts", slots - taken)?;
                }
                if own_jobs_ahead > 0 {
                    write!(out, "; {own_jobs_ahead} of your jobs ahead")?;
                }
                Ok(())
            }
        }
    }
}

/// A state's name in output, logs and metrics.
pub fn state_name(state: JobState) -> &'static str {
    match state {
        JobState::Queued => "queued",
        JobState::Running => "running",
        JobState::Done => "done",
        JobState::Failed => "failed",
        JobState::Cancelled => "cancelled",
        JobState::Interrupted => "interrupted",
    }
}

fn serialize_state<S: Serializer>(state: &JobState, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(state_name(*state))
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind", rename_all = "snake_case")]
enum SerdeErrorKind {
    Invalid,
    TooLarge,
    Usage,
    Refused,
    Unavailable,
}
