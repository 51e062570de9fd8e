//! An error on its way out of a script.

use fedra_common::Error;
use fedra_dml::{Diagnostic, Span};
use fedra_planner::graph::Failure;

/// Deep recursion would bury the message under its calls.
const MAX_CALLS_SHOWN: usize = 3;

pub type Outcome<T> = Result<T, Box<Stop>>;

#[derive(Debug)]
pub struct Stop {
    pub error: Error,
    span: Option<Span>,
    /// From the innermost. None for a late error, whose calls returned long ago.
    calls: Option<Vec<Span>>,
}

impl From<Error> for Box<Stop> {
    fn from(error: Error) -> Self {
        Box::new(Stop { error, span: None, calls: Some(Vec::new()) })
    }
}

impl From<&Failure> for Box<Stop> {
    fn from(failure: &Failure) -> Self {
        Box::new(Stop { error: failure.error.clone(), span: Some(failure.span), calls: None })
    }
}

impl Stop {
    /// Places the error, unless something inside `span` has.
    pub fn at(mut self: Box<Self>, span: Span) -> Box<Self> {
        self.span.get_or_insert(span);
        self
    }

    /// Says what was being converted, unless the error has a place of its own.
    pub fn about(mut self: Box<Self>, subject: impl std::fmt::Display) -> Box<Self> {
        if self.span.is_none() && self.error.kind == fedra_common::ErrorKind::Invalid {
            self.error = self.error.within(subject);
        }
        self
    }

    pub fn called_from(mut self: Box<Self>, call: Span) -> Box<Self> {
        if let Some(calls) = self.calls.as_mut().filter(|calls| calls.len() < MAX_CALLS_SHOWN && !calls.contains(&call))
        {
            calls.push(call);
        }
        self
    }

    pub fn diagnostic(&self) -> Diagnostic {
        let notes = self.calls.iter().flatten().map(|&call| (call, "called from here".into())).collect();
        Diagnostic { message: self.error.to_string(), span: self.span, help: self.error.help.clone(), notes }
    }
}
