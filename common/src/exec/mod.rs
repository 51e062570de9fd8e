//! Runs ops: the fused pass over blocks of rows, and the partial results that its reductions give.
//!
//! This layer calls the kernels. Nothing in `data`, `op` or `kernel` calls it.

mod accumulator;
mod compressed;
mod dispatch;
mod output;
pub mod partial;
pub mod pipeline;
mod training;

use std::sync::atomic::{AtomicBool, Ordering};

pub use self::output::Output;
pub use self::partial::Partial;
use crate::{Error, ErrorKind, Result};

/// Fails once the job has been cancelled.
fn check_cancelled(cancelled: &AtomicBool) -> Result<()> {
    if cancelled.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Unavailable, "the job was cancelled"));
    }
    Ok(())
}
