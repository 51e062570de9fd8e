//! The handle through which a site writes its audit log, if it keeps one.

use std::path::Path;
use std::sync::Arc;

use fedra_common::{Error, ErrorKind, Result};

use super::entry::Event;
use super::log_file::LogFile;

/// A handle on the audit log, which does nothing if the site keeps none. Clones share one log.
#[derive(Clone)]
pub struct AuditLog(Option<Arc<LogFile>>);

impl AuditLog {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        Ok(Self(path.map(LogFile::open).transpose()?.map(Arc::new)))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Appends an entry, and waits for the disk. If that fails, the error is a refusal that the caller must return in
    /// place of its result.
    pub fn record(&self, event: Event) -> Result<()> {
        let Some(log) = &self.0 else { return Ok(()) };
        log.append(event).map_err(|cause| {
            tracing::error!(%cause, "the audit log cannot be written, so nothing is released");
            Error::new(ErrorKind::Refused, "it cannot write its audit log, and releases nothing until it can")
                .with_help("tell its steward, whose log has the cause")
                .with_private(cause.to_string())
        })
    }
}
