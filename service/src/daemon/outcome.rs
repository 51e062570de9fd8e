//! How a job ended. The outcome is made in the job's process or by its supervisor, and goes from there to the store.

use fedra_common::{Error, ErrorKind};
use fedra_coordinator::{JobError, Stats};
use fedra_dml::{Sources, Span};
use serde::{Deserialize, Serialize};

use crate::CANCELLED_STATUS;
use crate::view::{Diagnostic, Failure, JobState, Location, Note};

/// The most text that is kept of a failure, in each of its two forms. A script can `stop` with a text of any length.
const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub enum JobOutcome {
    /// The task succeeded. A process that has only waited for approval has no statistics.
    Done(Option<Box<Stats>>),
    Failed(ErrorReport),
    Cancelled(ErrorReport),
    /// The coordinator stopped while the job ran.
    Interrupted(ErrorReport),
}

/// A [`JobError`] without the script's sources, and of bounded size.
#[derive(Clone, Serialize, Deserialize)]
pub struct ErrorReport {
    pub failure: Failure,
    /// The failure with the lines of the script that it points to, for the `error` field of `jobs.proto`.
    pub rendered: String,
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

impl ErrorReport {
    fn new(error: &JobError) -> Self {
        let (mut budget, mut diagnostics) = (TextBudget(MAX_ERROR_BYTES), Vec::new());
        for diagnostic in &error.diagnostics {
            if budget.0 == 0 {
                break;
            }
            diagnostics.push(locate(diagnostic, &error.sources, &mut budget));
        }
        let rendered = TextBudget(MAX_ERROR_BYTES).take(&error.to_string());
        Self { failure: Failure { kind: error.kind, diagnostics }, rendered }
    }
}

/// Replaces a diagnostic's spans by files, lines and columns.
fn locate(diagnostic: &fedra_dml::Diagnostic, sources: &Sources, budget: &mut TextBudget) -> Diagnostic {
    let location = |span: Span| {
        let fedra_dml::Location { file, line, column } = sources.location(span);
        Location { file: file.into(), line: line as u64, column: column as u64 }
    };
    let message = budget.take(&diagnostic.message);
    let help = diagnostic.help.as_deref().map(|help| budget.take(help));
    let notes =
        diagnostic.notes.iter().map(|(span, note)| Note { message: budget.take(note), location: location(*span) });
    Diagnostic { message, help, location: diagnostic.span.map(location), notes: notes.collect() }
}

/// The bytes of text that may still be kept.
struct TextBudget(usize);

impl TextBudget {
    /// As much of the start of `text` as fits. A text that does not fit uses up the budget.
    fn take(&mut self, text: &str) -> String {
        let kept = &text[..text.floor_char_boundary(self.0)];
        self.0 = self.0.saturating_sub(text.len());
        kept.into()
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

    #[test]
    fn long_errors_are_cut_in_both_forms() {
        let diagnostics = vec![fedra_dml::Diagnostic::new("€".repeat(20_000)); 20];
        let ErrorReport { failure, rendered } = ErrorReport::new(&JobError::in_script(diagnostics, Sources::default()));
        let lengths = Vec::from_iter(failure.diagnostics.iter().map(|diagnostic| diagnostic.message.len()));
        assert_eq!(lengths, [60_000, 5_535]);
        assert!(rendered.starts_with("error: €") && rendered.len() <= MAX_ERROR_BYTES);
    }
}
