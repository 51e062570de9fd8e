//! Conversions between the types of [`crate::view`] and the messages of `jobs.proto`.

use fedra_common::ErrorKind;
use fedra_proto::job_failure::Kind;
use fedra_proto::job_wait::{self, Reason};
use fedra_proto::{self as proto, JobFailure, JobWait, diagnostic};

use crate::view::{Diagnostic, Failure, JobView, Location, Note, Wait};

impl From<proto::Job> for JobView {
    fn from(job: proto::Job) -> Self {
        Self {
            state: job.state(),
            id: job.id,
            analyst: job.analyst,
            script: job.script,
            submitted: job.submitted,
            started: job.started,
            ended: job.ended,
            exit_status: job.exit_status.map(|status| status.try_into().unwrap_or(u8::MAX)),
            stored_bytes: job.stored_bytes,
            stats: serde_json::from_str(&job.stats_json).ok(),
            wait: job.wait.and_then(|wait| wait.reason).map(Wait::from),
            waits_for: non_empty(job.waits_for),
            failure: job.failure.map(Failure::from),
            error: non_empty(job.error),
        }
    }
}

fn non_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

impl From<Wait> for JobWait {
    fn from(wait: Wait) -> Self {
        let reason = match wait {
            Wait::Approval => Reason::Approval(job_wait::Approval {}),
            Wait::Restart => Reason::Restart(job_wait::Restart {}),
            Wait::Slot { slots, taken, taken_by_analyst, own_jobs_ahead } => {
                Reason::Slot(job_wait::Slot { slots, taken, taken_by_analyst, own_jobs_ahead })
            }
        };
        Self { reason: Some(reason) }
    }
}

impl From<Reason> for Wait {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Approval(_) => Self::Approval,
            Reason::Restart(_) => Self::Restart,
            Reason::Slot(job_wait::Slot { slots, taken, taken_by_analyst, own_jobs_ahead }) => {
                Self::Slot { slots, taken, taken_by_analyst, own_jobs_ahead }
            }
        }
    }
}

impl From<Failure> for JobFailure {
    fn from(Failure { kind, diagnostics }: Failure) -> Self {
        let kind = match kind {
            ErrorKind::Invalid => Kind::Invalid,
            ErrorKind::TooLarge => Kind::TooLarge,
            ErrorKind::Usage => Kind::Usage,
            ErrorKind::Refused => Kind::Refused,
            ErrorKind::Unavailable => Kind::Unavailable,
        };
        Self { kind: kind.into(), diagnostics: diagnostics.into_iter().map(Into::into).collect() }
    }
}

impl From<JobFailure> for Failure {
    fn from(failure: JobFailure) -> Self {
        let kind = match failure.kind() {
            Kind::Invalid => ErrorKind::Invalid,
            Kind::TooLarge => ErrorKind::TooLarge,
            Kind::Usage => ErrorKind::Usage,
            Kind::Refused => ErrorKind::Refused,
            Kind::Unavailable => ErrorKind::Unavailable,
        };
        Self { kind, diagnostics: failure.diagnostics.into_iter().map(Into::into).collect() }
    }
}

impl From<Diagnostic> for proto::Diagnostic {
    fn from(Diagnostic { message, help, location, notes }: Diagnostic) -> Self {
        let note = |Note { message, location }| diagnostic::Note { message, location: Some(location.into()) };
        Self { message, help, location: location.map(Into::into), notes: notes.into_iter().map(note).collect() }
    }
}

impl From<proto::Diagnostic> for Diagnostic {
    fn from(proto::Diagnostic { message, help, location, notes }: proto::Diagnostic) -> Self {
        let note =
            |diagnostic::Note { message, location }| Note { message, location: location.unwrap_or_default().into() };
        Self { message, help, location: location.map(Into::into), notes: notes.into_iter().map(note).collect() }
    }
}

impl From<Location> for diagnostic::Location {
    fn from(Location { file, line, column }: Location) -> Self {
        Self { file, line, column }
    }
}

impl From<diagnostic::Location> for Location {
    fn from(diagnostic::Location { file, line, column }: diagnostic::Location) -> Self {
        Self { file, line, column }
    }
}
