//! Keeps one job from holding the memory that all the others need. A job may keep nearly the whole budget while no other
//! job runs short, and loses its values when one does.

use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, memory, table};

use crate::net::leases::{Lease, SessionState};
use crate::net::server::ServerState;

/// How long an allocation waits for the request that the hoarder is running. It may be the hoarder's own.
const PATIENCE: Duration = Duration::from_secs(2);
const CHECK_EVERY: Duration = Duration::from_millis(1);

/// Whether a job kept more than its due after its last request. It is locked while the job is being evicted.
#[derive(Default)]
pub struct Hoarding(Mutex<bool>);

/// The part of the budget that no job may keep from the others.
fn reserve() -> usize {
    memory::budget() / 8
}

impl Lease {
    /// To be called after each request. Adding up its values takes time, so that is done only when memory is short.
    pub fn note_memory(&self, progress: &SessionState) {
        let is_hoarding =
            memory::available() < reserve() && progress.session.kept_bytes() > memory::budget() - reserve();
        // Whoever holds the lock waits for this request to end.
        if let Ok(mut hoarding) = self.hoarding.0.try_lock() {
            *hoarding = is_hoarding;
        }
    }

    fn evict_if_hoarding(&self) {
        let mut hoarding = self.hoarding.0.lock().expect("never poisoned");
        if !std::mem::take(&mut *hoarding) {
            return;
        }
        let Some(mut progress) = wait_briefly(self.session_state.lock()) else { return };
        let kept = progress.session.kept_bytes();
        if kept > memory::budget() - reserve() {
            let [kept, budget] = [kept, memory::budget()].map(|bytes| table::bytes(bytes as f64));
            let message =
                format!("not enough memory: the job kept {kept} of the {budget} budget, and left others too little");
            tracing::warn!("a job loses its values: {message}");
            progress.session.forget_values();
            progress.eviction = Some(Error::new(ErrorKind::TooLarge, message));
        }
    }
}

/// Allocations happen on any thread, async ones too, so this needs no runtime.
fn wait_briefly<T>(future: impl Future<Output = T>) -> Option<T> {
    let (mut future, started) = (std::pin::pin!(tokio::task::unconstrained(future)), Instant::now());
    while started.elapsed() < PATIENCE {
        if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Some(outcome);
        }
        std::thread::sleep(CHECK_EVERY);
    }
    None
}

impl memory::Cache for ServerState {
    fn shrink(&self, needed: usize) {
        let leases = self.leases.all();
        if leases.len() > 1 && needed <= reserve() && needed > memory::available() {
            leases.iter().for_each(|lease| lease.evict_if_hoarding());
        }
    }
}
