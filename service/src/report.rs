//! A job's error as plain data, which the daemon stores and a client gets.

use fedra_coordinator::JobError;
use fedra_dml::{Sources, Span};
use serde::{Deserialize, Serialize};

use crate::view::{Diagnostic, Failure, Location, Note};

/// The most text that is kept of a failure, in each of its two forms. A script can `stop` with a text of any length.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// A [`JobError`] without the script's sources, and of bounded size.
#[derive(Clone, Serialize, Deserialize)]
pub struct ErrorReport {
    pub failure: Failure,
    /// The failure with the lines of the script that it points to, for the `error` field of `jobs.proto`.
    pub rendered: String,
}

impl ErrorReport {
    pub fn new(error: &JobError) -> Self {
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
    fn long_errors_are_cut_in_both_forms() {
        let diagnostics = vec![fedra_dml::Diagnostic::new("€".repeat(20_000)); 20];
        let ErrorReport { failure, rendered } = ErrorReport::new(&JobError::in_script(diagnostics, Sources::default()));
        let lengths = Vec::from_iter(failure.diagnostics.iter().map(|diagnostic| diagnostic.message.len()));
        assert_eq!(lengths, [60_000, 5_535]);
        assert!(rendered.starts_with("error: €") && rendered.len() <= MAX_ERROR_BYTES);
    }
}
