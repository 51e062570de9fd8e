//! The hidden command by which `fedra coordinator` runs each job in a process of its own.

use std::{fs, io};

use fedra_common::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::usage;

pub fn run_job() -> Result<()> {
    // If the machine runs short, the kernel is to end a job and not the daemon.
    drop(fs::write("/proc/self/oom_score_adj", "1000"));
    drop(fs::write("/proc/self/comm", "fedra-job"));
    let outcome = ignore_stops().and_then(|()| fedra_service::daemon::run_job());
    outcome.map_err(|cause| usage(format!("cannot run a job, which only `fedra coordinator` may ask for: {cause}")))
}

/// A service manager sends these to every process of a service, and the daemon decides when its jobs end.
fn ignore_stops() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _context = runtime.enter();
    // A handler stays when its listener is dropped.
    [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()]
        .into_iter()
        .try_for_each(|it| signal(it).map(drop))
}
