//! Errors in scripts, as plain data. [`Sources::render`](crate::Sources::render) shows them.

use crate::limits;
use crate::source::Span;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub message: String,
    pub span: Option<Span>,
    /// A likely fix.
    pub help: Option<String>,
    /// Other places that matter, such as the calls that led here.
    pub notes: Vec<(Span, String)>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic { message: message.into(), span: None, help: None, notes: Vec::new() }
    }

    pub fn at(self, span: Span) -> Self {
        Diagnostic { span: Some(span), ..self }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        self.with_optional_help(Some(help))
    }

    pub fn with_optional_help(self, help: Option<impl Into<String>>) -> Self {
        Diagnostic { help: help.map(Into::into), ..self }
    }

    pub fn with_note(mut self, span: Span, note: impl Into<String>) -> Self {
        self.notes.push((span, note.into()));
        self
    }
}

/// The first [`limits::ERRORS`] errors of a pass.
#[derive(Default)]
pub(crate) struct Report {
    errors: Vec<Diagnostic>,
}

impl Report {
    pub fn add(&mut self, error: Diagnostic) {
        if !self.is_full() {
            self.errors.push(error);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.errors.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.errors.len() >= limits::ERRORS
    }

    /// The errors in reading order, if there are any.
    pub fn finish(mut self) -> Result<(), Vec<Diagnostic>> {
        self.errors.sort_by_key(|error| error.span);
        if self.is_empty() { Ok(()) } else { Err(self.errors) }
    }
}

/// A count with its noun, as in `1 result` and `2 results`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
