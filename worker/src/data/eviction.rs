//! Keeps one job from holding the memory that all the others need. A job may keep nearly the whole budget while no
//! other job runs short, and loses its values when one does.

use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, memory, table};

use crate::net::leases::{Lease, SessionState};
use crate::net::server::ServerState;

/// How long an allocation waits for the running request of a job that is to be evicted. The wait is bounded because the
/// allocation may belong to that very request.
const MAX_WAIT: Duration = Duration::from_secs(2);
const CHECK_EVERY: Duration = Duration::from_millis(1);

/// Whether a job kept more than the budget less the [`reserve`] after its last request. It is locked while the job is
/// being evicted.
#[derive(Default)]
pub struct OverLimit(Mutex<bool>);

/// The part of the budget that no job may keep from the others.
fn reserve() -> usize {
    memory::budget() / 8
}

impl Lease {
    /// Notes after a request whether the job is over the limit. Adding up its values takes time, so that is done only
    /// when memory is short.
    pub fn note_memory(&self, state: &SessionState) {
        let is_over_limit =
            memory::available() < reserve() && state.session.kept_bytes() > memory::budget() - reserve();
        // If the lock is taken, an eviction is waiting for this request to end, so blocking here would stall both.
        if let Ok(mut over_limit) = self.over_limit.0.try_lock() {
            *over_limit = is_over_limit;
        }
    }

    fn evict_if_over_limit(&self) {
        let mut over_limit = self.over_limit.0.lock().expect("never poisoned");
        if !std::mem::take(&mut *over_limit) {
            return;
        }
        let Some(mut state) = wait_briefly(self.session_state.lock()) else { return };
        let kept = state.session.kept_bytes();
        if kept > memory::budget() - reserve() {
            let [kept, budget] = [kept, memory::budget()].map(|bytes| table::bytes(bytes as f64));
            let message =
                format!("not enough memory: the job kept {kept} of the {budget} budget, and left others too little");
            tracing::warn!("a job loses its values: {message}");
            state.session.forget_values();
            state.eviction = Some(Error::new(ErrorKind::TooLarge, message));
        }
    }
}

/// Polls a future for up to [`MAX_WAIT`]. It uses no runtime, since allocations happen on any thread, async ones too.
fn wait_briefly<T>(future: impl Future<Output = T>) -> Option<T> {
    let (mut future, started) = (std::pin::pin!(tokio::task::unconstrained(future)), Instant::now());
    while started.elapsed() < MAX_WAIT {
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
            for lease in &leases {
                lease.evict_if_over_limit();
            }
        }
    }
}
