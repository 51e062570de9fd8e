//! Why a job failed, as data. Whoever shows it renders it.

use std::fmt;

use fedra_common::{Error, ErrorKind};
use fedra_dml::{Diagnostic, Sources};

use crate::script_error::ScriptError;

/// The errors that ended a job or kept it from starting. `Display` renders them with their source lines.
#[derive(Debug)]
pub struct JobError {
    pub kind: ErrorKind,
    /// At least one error. Only a script that does not load has several.
    pub diagnostics: Vec<Diagnostic>,
    /// The files that the diagnostics' spans point into.
    pub sources: Sources,
}

impl JobError {
    /// The errors that loading or checking a script found.
    pub fn in_script(diagnostics: Vec<Diagnostic>, sources: Sources) -> Self {
        Self { kind: ErrorKind::Invalid, diagnostics, sources }
    }

    pub(crate) fn at_run_time(error: &ScriptError, sources: Sources) -> Self {
        Self { kind: error.error.kind, diagnostics: vec![error.diagnostic()], sources }
    }
}

/// An error that has no place in a script.
impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::at_run_time(&Box::<ScriptError>::from(error), Sources::default())
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered = Vec::from_iter(self.diagnostics.iter().map(|diagnostic| self.sources.render(diagnostic)));
        out.write_str(&rendered.join("\n\n"))
    }
}

/// The status with which a command or a job exits after an error of this kind.
pub fn exit_status(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Invalid | ErrorKind::TooLarge => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Refused => 3,
        ErrorKind::Unavailable => 4,
    }
}
