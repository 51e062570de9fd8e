//! The one error type of the engine. It is plain data, so it can cross the wire.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whose problem an error is. The command's exit status follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The script or its data is wrong.
    Invalid,
    /// The work does not fit the memory budget.
    TooLarge,
    /// The command line or a configuration file is wrong.
    Usage,
    /// A site would not do what it was asked.
    Refused,
    /// A site is unreachable, failed, or broke the protocol.
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    /// What went wrong. It never quotes data, so a site can send it.
    pub message: String,
    /// What to do instead.
    pub help: Option<String>,
    /// What the data's owner needs to find the fault, such as a line and its text. It never leaves a site.
    pub private: Option<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None, private: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn with_private(self, private: impl Into<String>) -> Self {
        Self { private: Some(private.into()), ..self }
    }

    /// Says where the error arose, such as a file or a site.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// Fails once the job has been cancelled.
pub fn check_cancelled(cancelled: &AtomicBool) -> Result<()> {
    if cancelled.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Unavailable, "the job was cancelled"));
    }
    Ok(())
}

/// Shows the message and its private part, since whoever can display that part holds the data.
impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        if let Some(private) = &self.private {
            write!(out, " ({private})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Returns an [`ErrorKind::Invalid`] error with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::Error::invalid(format!($($message)*)).into()) };
}

/// Returns an [`ErrorKind::Invalid`] error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($message)*)
        }
    };
}
