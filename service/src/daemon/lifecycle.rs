//! The daemon from its start to its end: it opens its state and its ports, serves, reloads its sites, and drains.

use std::sync::Arc;
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::{ExpectedName, ExpectedPeer, Role};
use fedra_net::health::Health;
use fedra_proto::jobs_server::JobsServer;
use futures_util::{Stream, StreamExt};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::outcome::JobOutcome;
use super::rpc::JobsService;
use super::{Config, Daemon, supervisor};

/// Room for the largest script, with its names and arguments.
const MAX_SUBMISSION_BYTES: usize = 24 << 20;

const DELETE_OLD_JOBS_EVERY: Duration = Duration::from_secs(3600);
const POLL_MEMBERSHIP_EVERY: Duration = Duration::from_secs(1);

/// At a shutdown, how long interrupted jobs have to stop, and then how long clients have to fetch their results.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// The longest gap between a client's last event and its Fetch that a shutdown allows for.
const MAX_DELIVERY_GAP: Duration = Duration::from_secs(1);

/// Serves analysts, and the sites that dial in, until the daemon has drained.
///
/// Each item of `reloads` reads the sites from the configuration again. The first item of `stops` starts the drain,
/// and the second interrupts the jobs that still run.
pub async fn run(
    config: Config,
    mut reloads: impl Stream<Item = ()> + Send + Unpin + 'static,
    mut stops: impl Stream<Item = ()> + Unpin,
) -> Result<()> {
    if let Some(size) = config.memory {
        memory::set_budget(size.0 as usize);
    }
    let warning = match config.credentials() {
        Some(credentials) => credentials.warning(Role::Coordinator),
        None => {
            Some("plain text: anyone who can connect can run jobs, read any job's results, or pose as a site".into())
        }
    };
    if let Some(warning) = warning {
        tracing::warn!("{warning}");
    }

    let (daemon, health) = (Daemon::open(&config)?, Health::default());
    let (listener, address) = fedra_net::listen(&config.listen).await?;
    if let Some(address) = &config.metrics {
        let daemon = daemon.clone();
        fedra_net::metrics::serve(address, move |registry| daemon.register_metrics(registry)).await?;
    }
    if let Some(socket) = &config.health {
        health.serve_on_socket(socket)?;
    }
    tracing::info!("listening on {address}");

    let reloaded = daemon.clone();
    tokio::spawn(async move {
        while reloads.next().await.is_some() {
            reloaded.membership.reload();
        }
    });
    let drained = async {
        stops.next().await;
        health.set_serving(false).await;
        daemon.drain(stops.next()).await;
        tracing::info!("stopped");
    };
    tokio::select! {
        failed = daemon.clone().serve(listener, &health) => failed,
        () = drained => Ok(()),
    }
}

impl Daemon {
    /// Takes up the jobs that the last daemon left queued, and answers calls until the future is dropped.
    async fn serve(self: Arc<Self>, listener: TcpListener, health: &Health) -> Result<()> {
        let failed = |cause: String| Error::new(ErrorKind::Unavailable, format!("cannot serve: {cause}"));
        for job in self.store.queued().map_err(|cause| failed(cause.to_string()))? {
            let permit = self.queue.acquire_over_limit(&job.analyst);
            supervisor::spawn(&self, job, permit);
        }
        tokio::spawn(self.clone().delete_old_jobs());
        tokio::spawn(self.clone().poll_membership());

        let members = ExpectedPeer { roles: &[Role::Analyst, Role::Site], named: ExpectedName::Anyone };
        let server = fedra_proto::server()
            .add_service(health.service())
            .add_service(self.membership.current().switchboard.service())
            .add_service(JobsServer::new(JobsService(self.clone())).max_decoding_message_size(MAX_SUBMISSION_BYTES));
        let connections = fedra_identity::incoming(listener, self.credentials.clone(), members);
        server.serve_with_incoming(connections).await.map_err(|cause| failed(format!("{cause:?}")))
    }

    /// Lets the running jobs end, and interrupts them after `limits.drain_seconds` or once `second_stop` is ready.
    /// Queued jobs stay for the next start. Calls must be served meanwhile.
    async fn drain(&self, second_stop: impl Future) {
        let (had_jobs, seconds) = (!self.queue.running_jobs().is_empty(), self.limits.drain_seconds);
        tracing::info!("draining: running jobs have {seconds} s to end");
        tokio::select! {
            biased;
            () = self.queue.drain() => {}
            _ = timeout(Duration::from_secs(seconds.into()), second_stop) => {
                for job in self.queue.running_jobs() {
                    job.abort(JobOutcome::interrupted());
                }
                drop(timeout(SHUTDOWN_GRACE, self.queue.drain()).await);
            }
        }
        if had_jobs {
            self.note_delivery();
        }
        let clients_are_done = async {
            while self.has_delivered_within(MAX_DELIVERY_GAP) {
                sleep(MAX_DELIVERY_GAP / 10).await;
            }
        };
        drop(timeout(SHUTDOWN_GRACE, clients_are_done).await);
    }

    /// Picks up the sites that are added to the configuration, so that one can dial in before any job asks for it.
    async fn poll_membership(self: Arc<Self>) {
        loop {
            sleep(POLL_MEMBERSHIP_EVERY).await;
            self.membership.current();
        }
    }

    async fn delete_old_jobs(self: Arc<Self>) {
        let days = self.limits.keep_days.get();
        loop {
            drop(self.with_store(move |store| store.delete_older_than(days)).await);
            sleep(DELETE_OLD_JOBS_EVERY).await;
        }
    }
}
