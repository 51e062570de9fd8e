//! The handle through which a site writes its audit log, if it keeps one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fedra_common::{Error, ErrorKind, Result};

use super::Verification;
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

    /// The log's file and those beside it that it was rotated to, such as `audit.jsonl.1` or `audit.jsonl-20310331.gz`.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let Some((path, _)) = self.0.as_deref().map(LogFile::head) else { return Ok(Vec::new()) };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A copy such as `audit.jsonl.1.bak` would be counted twice.
        let is_rotation =
            |ending: &str| ending.trim_end_matches(".gz").chars().all(|it| matches!(it, '0'..='9' | '.' | '-'));
        let list = || {
            let mut files = Vec::new();
            for entry in fedra_disk::durable::parent(&path).read_dir()? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().strip_prefix(&*name).is_some_and(is_rotation) {
                    files.push(entry.path());
                }
            }
            Ok(files)
        };
        list().map_err(|cause: io::Error| crate::usage(format!("cannot list the folder of the audit log: {cause}")))
    }

    /// Verifies those files. They must have the last entry that this worker wrote, so a log that was cut short or written
    /// anew while it ran does not pass.
    pub fn verify(&self) -> Result<Verification> {
        let last_hash = self.0.as_ref().and_then(|log| log.head().1);
        Verification::of(&self.files()?, last_hash.as_deref())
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
