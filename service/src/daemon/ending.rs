//! The ways in which a job can end.

use fedra_common::{Error, ErrorKind};
use fedra_proto::job::State;

use fedra_coordinator::{JobError, exit_status};

/// What a shell reports after Ctrl-C.
pub const CANCELLED_STATUS: u8 = 130;

/// A script can `stop` with a text of any length.
const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Ending {
    pub state: State,
    pub exit_status: u8,
    pub error: String,
    pub stats: String,
}

impl Ending {
    /// `stats` is JSON.
    pub fn done(stats: String) -> Self {
        Self { state: State::Done, exit_status: 0, error: String::new(), stats }
    }

    pub fn failed(failure: impl Into<JobError>) -> Self {
        let failure = failure.into();
        let report = failure.to_string();
        let error = report[..report.floor_char_boundary(MAX_ERROR_BYTES)].into();
        Self { state: State::Failed, exit_status: exit_status(failure.kind), error, stats: String::new() }
    }

    /// By no fault of the script's.
    pub fn broken(what: &str) -> Self {
        Self::failed(Error::new(ErrorKind::Unavailable, what).with_help("the coordinator's log has the details"))
    }

    pub fn cancelled(why: Error) -> Self {
        Self { state: State::Cancelled, exit_status: CANCELLED_STATUS, ..Self::failed(why) }
    }

    pub fn interrupted() -> Self {
        let error = Error::new(ErrorKind::Unavailable, "the job was interrupted: the coordinator stopped while it ran");
        Self { state: State::Interrupted, ..Self::failed(error.with_help("submit it again")) }
    }
}
