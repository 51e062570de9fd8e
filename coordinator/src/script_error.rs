//! An error that ends a script, with the line and the calls that it came from.

use std::ops::Range;
use std::rc::Rc;

use fedra_common::Error;
use fedra_dml::ast::Argument;
use fedra_dml::formula::span_in;
use fedra_dml::{Diagnostic, Span};
use fedra_planner::graph::Failure;

/// The most calls that an error lists, since deep recursion would bury the message under its calls.
const MAX_CALLS_SHOWN: usize = 3;

/// The most bytes in an error message. A message may quote a string of the script, and is copied many times on its way
/// to the analyst.
const MAX_MESSAGE_BYTES: usize = 1 << 16;

pub type ScriptResult<T> = Result<T, Box<ScriptError>>;

#[derive(Debug)]
pub struct ScriptError {
    pub error: Error,
    span: Option<Span>,
    /// The calls that led here, from the innermost. None for the error of a deferred op, whose calls returned long ago.
    calls: Option<Vec<Span>>,
    /// A formula and the bytes of it that are at fault, until they are found in the script.
    formula: Option<(Rc<str>, Range<usize>)>,
}

impl From<Error> for Box<ScriptError> {
    fn from(error: Error) -> Self {
        Box::new(ScriptError { error, span: None, calls: Some(Vec::new()), formula: None })
    }
}

impl From<&Failure> for Box<ScriptError> {
    fn from(failure: &Failure) -> Self {
        Box::new(ScriptError { error: failure.error.clone(), span: Some(failure.span), calls: None, formula: None })
    }
}

impl ScriptError {
    /// Sets the error's span, unless an inner expression has set one.
    pub fn at(mut self: Box<Self>, span: Span) -> Box<Self> {
        self.span.get_or_insert(span);
        self
    }

    /// Marks an error of the script's as one about part of a formula, unless it has a place already.
    pub fn in_formula(mut self: Box<Self>, text: &Rc<str>, place: Range<usize>) -> Box<Self> {
        if self.span.is_none() && !place.is_empty() {
            self.formula.get_or_insert_with(|| (text.clone(), place));
        }
        self
    }

    pub fn is_in_formula(&self) -> bool {
        self.formula.is_some()
    }

    /// Points an error about a formula into the argument that spells it out, if there is one with no escapes.
    pub fn among(mut self: Box<Self>, arguments: &[Argument]) -> Box<Self> {
        let Some((formula, place)) = &self.formula else { return self };
        if let Some(span) = arguments.iter().find_map(|argument| span_in(&argument.value, formula, place)) {
            (self.span, self.formula) = (Some(span), None);
        }
        self
    }

    /// Prefixes the message with `subject`, such as an argument's name, unless the error already has a span or is not
    /// `Invalid`.
    pub fn with_subject(mut self: Box<Self>, subject: impl std::fmt::Display) -> Box<Self> {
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

    /// Adjusts an error that leaves a call to the library, whose lines mean nothing to the script's author. An error
    /// that arose there becomes one of the call, about `function`.
    pub fn hide_library_frames(mut self: Box<Self>, function: &str, is_in_library: impl Fn(Span) -> bool) -> Box<Self> {
        let arose_in_library = self.span.take_if(|span| is_in_library(*span)).is_some();
        if let Some(calls) = &mut self.calls {
            calls.retain(|&call| !arose_in_library && !is_in_library(call));
        }
        if arose_in_library { self.with_subject(format_args!("`{function}`")) } else { self }
    }

    pub fn diagnostic(&self) -> Diagnostic {
        let notes = self.calls.iter().flatten().map(|&call| (call, "called from here".into())).collect();
        let mut message = self.error.to_string();
        if let Some((formula, place)) = &self.formula {
            let character = formula[..place.start].chars().count() + 1;
            message +=
                &format!(" (at `{}`, character {character} of the formula {formula:?})", &formula[place.clone()]);
        }
        if message.len() > MAX_MESSAGE_BYTES {
            message = format!("{} ...", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        }
        Diagnostic { message, span: self.span, help: self.error.help.clone(), notes }
    }
}
