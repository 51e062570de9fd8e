//! The signals that ask a process to stop.

use fedra_common::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::usage;

/// While this exists, SIGTERM and Ctrl-C do not end the process.
pub struct Stops([Signal; 2]);

impl Stops {
    pub fn new() -> Result<Self> {
        let wait_for = |kind| signal(kind).map_err(|cause| usage(format!("cannot wait for signals: {cause}")));
        Ok(Self([wait_for(SignalKind::terminate())?, wait_for(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminations, interrupts] = &mut self.0;
        tokio::select! {
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
    }
}
