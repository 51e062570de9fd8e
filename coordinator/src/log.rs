//! The job's log: the notices, warnings and plans that an analyst sees beside the script's output.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::io::Write;

use fedra_dml::{Sources, Span};

/// Every layer writes to the one log, so it is shared by reference.
pub struct Log<'a> {
    writer: RefCell<&'a mut dyn Write>,
    sources: &'a Sources,
    /// The warnings that a line gives only once, however often it runs.
    warned: RefCell<HashSet<(Span, String)>>,
}

impl<'a> Log<'a> {
    pub fn new(writer: &'a mut dyn Write, sources: &'a Sources) -> Self {
        Self { writer: RefCell::new(writer), sources, warned: RefCell::default() }
    }

    /// The script's files, for turning a span into a file and a line.
    pub fn sources(&self) -> &'a Sources {
        self.sources
    }

    /// Writes a line. A log that cannot be written does not stop the job.
    pub fn line(&self, line: fmt::Arguments<'_>) {
        _ = writeln!(self.writer.borrow_mut(), "{line}");
    }

    pub fn warn(&self, span: Span, message: &str) {
        let place = self.sources.location(span);
        self.line(format_args!("warning: {place}: {}", message.replace(char::is_control, " ")));
    }

    /// Warns, unless this line of the script has already given this warning.
    pub fn warn_once(&self, span: Span, message: &str) {
        if self.warned.borrow_mut().insert((span, message.into())) {
            self.warn(span, message);
        }
    }

    /// Whether [`warn_once`](Self::warn_once) would stay silent.
    pub fn has_warned(&self, span: Span, message: &str) -> bool {
        self.warned.borrow().contains(&(span, message.into()))
    }
}
