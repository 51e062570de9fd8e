//! `fedra coordinator`: runs the jobs that analysts submit. `lifecycle` starts and stops the daemon, and `rpc` answers
//! its calls. `upload` takes a job in, `queue` gives it a slot, its `supervisor` takes it to its `outcome`, and `store`
//! keeps it. Each job runs the code of `child` in a `process` of its own, on memory from the `memory_pool`. So the
//! crash of one job harms neither the daemon nor the others.

mod child;
mod config;
mod lifecycle;
mod membership;
mod memory_pool;
mod messages;
mod metrics;
mod outcome;
mod output;
mod process;
mod queue;
mod rpc;
mod site_list;
mod store;
mod supervisor;
mod upload;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fedra_common::{Result, memory};
use fedra_identity::Credentials;
use tokio::sync::Semaphore;
use tonic::Status;

pub use self::child::run_job;
pub use self::config::Config;
use self::config::Limits;
pub use self::lifecycle::run;
use self::membership::Membership;
use self::memory_pool::MemoryPool;
pub use self::messages::JOB_COMMAND;
use self::metrics::Metrics;
use self::queue::Queue;
use self::store::{Store, StoreResult};
use crate::usage;

/// What all of the daemon's tasks share.
struct Daemon {
    membership: Membership,
    /// The coordinator's certificates, or None in plain text.
    credentials: Option<Credentials>,
    limits: Limits,
    store: Store,
    queue: Queue,
    memory: MemoryPool,
    metrics: Metrics,
    /// A permit for each listing of the sites that may run at one time.
    listings: Semaphore,
    /// When the output or the results of an ended job were last sent. A shutdown waits for such clients.
    last_delivery: Mutex<Option<Instant>>,
}

impl Daemon {
    fn open(config: &Config) -> Result<Arc<Self>> {
        let Config { state, limits, .. } = config;
        let store = Store::open(state)
            .map_err(|cause| usage(format!("cannot use the state folder {}: {cause}", state.display())))?;
        Ok(Arc::new(Self {
            membership: Membership::new(config),
            credentials: config.credentials().cloned(),
            limits: *limits,
            store,
            queue: Queue::new(*limits),
            memory: MemoryPool::new(memory::budget(), limits.running.get().into(), memory::capacity()),
            metrics: Metrics::new(),
            listings: Semaphore::new(site_list::MAX_AT_ONCE),
            last_delivery: Mutex::default(),
        }))
    }

    fn note_delivery(&self) {
        *self.last_delivery.lock().expect("never poisoned") = Some(Instant::now());
    }

    fn has_delivered_within(&self, time: Duration) -> bool {
        self.last_delivery.lock().expect("never poisoned").is_some_and(|at| at.elapsed() < time)
    }

    /// Uses the store on a thread that may block. The cause of a failure may name a path, so only the log has it.
    async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> StoreResult<T> + Send + 'static,
    ) -> Result<T, Status> {
        let daemon = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&daemon.store)).await;
        outcome.unwrap_or_else(|panic| Err(panic.into())).map_err(|cause| {
            tracing::error!("cannot use the state folder: {cause}");
            Status::internal("it cannot use its state folder; its log has the cause")
        })
    }
}
