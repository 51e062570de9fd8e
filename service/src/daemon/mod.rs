//! `fedra coordinator`: runs the jobs that analysts submit. `service` answers their calls, `upload` takes a job in,
//! `queue` gives it its turn, `supervise` sees it through, and `store` keeps it. Each job runs in a `process` of its own,
//! whose inside is `child`, on memory from the `pool`. So whatever befalls one job, the daemon and the others go on.

mod child;
mod config;
mod ending;
mod messages;
mod metrics;
mod pool;
mod process;
mod queue;
mod roster;
mod service;
mod spool;
mod store;
mod supervise;
mod upload;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::{Expected, Named, Role};
use fedra_proto::Job;
use fedra_proto::job::State;
use fedra_proto::jobs_server::JobsServer;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

pub use self::child::run_job;
pub use self::config::Config;
use self::config::Limits;
pub use self::ending::CANCELLED_STATUS;
use self::ending::Ending;
pub use self::messages::JOB_COMMAND;
use self::metrics::Metrics;
use self::pool::Pool;
use self::queue::Queue;
use self::roster::Roster;
use self::service::Service;
use self::store::{Store, Stored};
use fedra_coordinator::Security;

/// Room for the largest script, with its names and arguments.
const MAX_SUBMISSION_BYTES: usize = 24 << 20;

const EXPIRE_EVERY: Duration = Duration::from_secs(3600);
const LOOK_FOR_SITES_EVERY: Duration = Duration::from_secs(1);

/// After the last job, how long interrupted ones have to stop, and then their followers to collect what is theirs.
const LAST_CALL: Duration = Duration::from_secs(2);

/// The longest gap between a follower's last event and its Fetch that a shutdown allows for.
const QUIET: Duration = Duration::from_secs(1);

pub struct Daemon {
    roster: Roster,
    security: Security,
    limits: Limits,
    store: Store,
    queue: Queue,
    pool: Pool,
    metrics: Metrics,
    /// When an ended job's output or results were last sent.
    served_at: Mutex<Option<Instant>>,
}

impl Daemon {
    pub fn open(Config { file, text, state, limits, federation, .. }: Config) -> Result<Arc<Self>> {
        let store = Store::open(&state).map_err(|cause| {
            Error::new(ErrorKind::Usage, format!("cannot use the state folder {}: {cause}", state.display()))
        })?;
        let (queue, metrics) = (Queue::new(limits), Metrics::new());
        let pool = Pool::new(memory::budget(), limits.running.get().into(), memory::capacity());
        let (security, roster) = (federation.security.clone(), Roster::new(file, text, federation));
        Ok(Arc::new(Self { roster, security, limits, store, queue, pool, metrics, served_at: Mutex::default() }))
    }

    /// Serves analysts, and the sites that dial in, until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, health: HealthReporter) -> Result<()> {
        let failed = |cause: String| Error::new(ErrorKind::Unavailable, format!("cannot serve: {cause}"));
        for (id, owner) in self.store.queued().map_err(|cause| failed(cause.to_string()))? {
            let place = self.queue.place(&owner.analyst);
            self.supervise(id, owner, place);
        }
        tokio::spawn(self.clone().expire());
        tokio::spawn(self.clone().look_for_sites());

        let credentials = match &self.security {
            Security::Tls(credentials) => Some(credentials.clone()),
            Security::PlainText | Security::Unset => None,
        };
        let members = Expected { roles: &[Role::Analyst, Role::Site], named: Named::Anyone };
        let server = fedra_proto::server()
            .add_service(HealthServer::new(HealthService::from_health_reporter(health)))
            .add_service(self.roster.current().switchboard.service())
            .add_service(JobsServer::new(Service(self.clone())).max_decoding_message_size(MAX_SUBMISSION_BYTES));
        let served = server.serve_with_incoming(fedra_identity::incoming(listener, credentials, members)).await;
        served.map_err(|cause| failed(format!("{cause:?}")))
    }

    /// Lets the running jobs end, and interrupts them after `limits.drain_seconds` or once `hurry` is ready. Queued
    /// jobs stay for the next start. Calls must be served meanwhile.
    pub async fn drain(&self, hurry: impl Future) {
        let (had_jobs, seconds) = (!self.queue.jobs().0.is_empty(), self.limits.drain_seconds);
        tracing::info!("draining: running jobs have {seconds} s to end");
        tokio::select! {
            biased;
            () = self.queue.drain() => {}
            _ = timeout(Duration::from_secs(seconds.into()), hurry) => {
                self.queue.jobs().0.iter().for_each(|job| job.halt(Ending::interrupted()));
                drop(timeout(LAST_CALL, self.queue.drain()).await);
            }
        }
        if had_jobs {
            self.served();
        }
        let is_busy = || self.served_at.lock().expect("never poisoned").is_some_and(|at| at.elapsed() < QUIET);
        let collected = async {
            while is_busy() {
                sleep(QUIET / 10).await;
            }
        };
        drop(timeout(LAST_CALL, collected).await);
    }

    /// Reads the sites from the configuration again, and drops those that it no longer lists.
    pub fn reload(&self) {
        self.roster.reload();
    }

    /// So that a new site can dial in before any job asks for it.
    async fn look_for_sites(self: Arc<Self>) {
        loop {
            sleep(LOOK_FOR_SITES_EVERY).await;
            self.roster.current();
        }
    }

    /// The memory that the jobs hold now, in bytes.
    pub fn memory_used(&self) -> usize {
        self.pool.lent()
    }

    /// Adds what the store does not know of a job.
    fn with_wait(&self, job: Job) -> Job {
        Job { waits_for: self.queue.waits_for(&job.id).filter(|_| job.ended.is_none()).unwrap_or_default(), ..job }
    }

    fn served(&self) {
        *self.served_at.lock().expect("never poisoned") = Some(Instant::now());
    }

    async fn expire(self: Arc<Self>) {
        let days = self.limits.keep_days.get();
        loop {
            drop(self.with_store(move |store| store.delete_older_than(days)).await);
            sleep(EXPIRE_EVERY).await;
        }
    }

    /// Off the async threads. The cause of a failure may name a path, so only the log has it.
    async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> Stored<T> + Send + 'static,
    ) -> Result<T, Status> {
        let daemon = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&daemon.store)).await;
        outcome.unwrap_or_else(|panic| Err(panic.into())).map_err(|cause| {
            tracing::error!("cannot use the state folder: {cause}");
            Status::internal("it cannot use its state folder; its log has the cause")
        })
    }
}

/// As users see it.
pub fn state_name(state: State) -> &'static str {
    match state {
        State::Queued => "queued",
        State::Running => "running",
        State::Done => "done",
        State::Failed => "failed",
        State::Cancelled => "cancelled",
        State::Interrupted => "interrupted",
    }
}
