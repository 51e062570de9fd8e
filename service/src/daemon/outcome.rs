//! How a job ended. The outcome is made in the job's process or by its supervisor, and goes from there to the store.

use fedra_common::{Error, ErrorKind};
use fedra_coordinator::{JobError, Stats};
use serde::{Deserialize, Serialize};

use crate::view::JobState;
use crate::{CANCELLED_STATUS, ErrorReport};

#[derive(Clone, Serialize, Deserialize)]
pub enum JobOutcome {
    /// The task succeeded. A process that has only waited for approval has no statistics.
    Done(Option<Box<Stats>>),
    Failed(ErrorReport),
    Cancelled(ErrorReport),
    /// The coordinator stopped while the job ran.
    Interrupted(ErrorReport),
}

impl JobOutcome {
    pub fn failed(error: impl Into<JobError>) -> Self {
        Self::Failed(ErrorReport::new(&error.into()))
    }

    /// A failure of the coordinator, and not of the script.
    pub fn internal_error(message: &str) -> Self {
        Self::failed(Error::new(ErrorKind::Unavailable, message).with_help("the coordinator's log has the details"))
    }

    pub fn cancelled(reason: Error) -> Self {
        Self::Cancelled(ErrorReport::new(&reason.into()))
    }

    pub fn interrupted() -> Self {
        let error = Error::new(ErrorKind::Unavailable, "the job was interrupted: the coordinator stopped while it ran");
        Self::Interrupted(ErrorReport::new(&error.with_help("submit it again").into()))
    }

    pub fn state(&self) -> JobState {
        match self {
            Self::Done(_) => JobState::Done,
            Self::Failed(_) => JobState::Failed,
            Self::Cancelled(_) => JobState::Cancelled,
            Self::Interrupted(_) => JobState::Interrupted,
        }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Done(_) => 0,
            Self::Failed(report) | Self::Interrupted(report) => fedra_coordinator::exit_status(report.failure.kind),
            Self::Cancelled(_) => CANCELLED_STATUS,
        }
    }

    pub fn stats(&self) -> Option<&Stats> {
        match self {
            Self::Done(stats) => stats.as_deref(),
            Self::Failed(_) | Self::Cancelled(_) | Self::Interrupted(_) => None,
        }
    }

    pub fn error(&self) -> Option<&ErrorReport> {
        match self {
            Self::Done(_) => None,
            Self::Failed(report) | Self::Cancelled(report) | Self::Interrupted(report) => Some(report),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_that_are_not_finite_survive_the_way_to_the_daemon() {
        let mut stats = Stats::default();
        stats.plans.estimated_seconds = f64::INFINITY;
        stats.compression.entry("X".into()).or_default().insert("north".into(), f64::NAN);
        let sent = serde_json::to_string(&JobOutcome::Done(Some(Box::new(stats)))).unwrap();
        let received: JobOutcome = serde_json::from_str(&sent).unwrap();
        assert_eq!(serde_json::to_string(&received).unwrap(), sent);
    }
}
