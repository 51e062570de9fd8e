//! The signals that ask a process to stop.

use fedra_common::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::usage;

/// From now on the signal does not end the process.
pub fn catch(kind: SignalKind, name: &str) -> Result<Signal> {
    signal(kind).map_err(|cause| usage(format!("cannot wait for {name}: {cause}")))
}

/// While this exists, SIGTERM and Ctrl-C do not end the process.
pub struct Stops([Signal; 2]);

impl Stops {
    pub fn new() -> Result<Self> {
        Ok(Self([catch(SignalKind::terminate(), "signals")?, catch(SignalKind::interrupt(), "signals")?]))
    }

    pub async fn next(&mut self) {
        let [terminations, interrupts] = &mut self.0;
        tokio::select! {
            _ = terminations.recv() => {}
            _ = interrupts.recv() => {}
        }
    }
}
