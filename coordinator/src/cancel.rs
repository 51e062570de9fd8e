//! Stops a job from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fedra_common::{Error, ErrorKind, Result};

/// A cancellation token, whose clones share one state. A cancelled job stops at its next statement or in its wait for
/// the sites, closes its sessions, and fails.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails if the job has been cancelled.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            Err(Error::new(ErrorKind::Unavailable, "the job was cancelled"))
        } else {
            Ok(())
        }
    }

    /// The flag itself, which kernels poll between blocks.
    pub(crate) fn flag(&self) -> &AtomicBool {
        &self.0
    }
}
