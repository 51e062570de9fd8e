//! `fedra worker`: a site's daemon from its start to its end. It is opened, serves over its `transport`, follows its
//! configuration on each `reload`, and drains. `check` tries a configuration without serving it.

mod check;
mod reload;
mod transport;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::{Credentials, Role};
use tokio_stream::{Stream, StreamExt};

pub use self::check::{CheckReport, check};
use self::transport::Transport;
use crate::config::Config;
use crate::net::server::Server;
use crate::state::WorkerState;
use crate::steward::Library;
use crate::{console, usage};

/// How often the steward's decisions go into the audit log, so that it has an approval even if no job follows it.
const LOG_DECISIONS_EVERY: Duration = Duration::from_secs(1);

/// How often the files behind spooled tables are looked at, so that no copy long outlasts one that is deleted.
const DROP_WITHDRAWN_EVERY: Duration = Duration::from_secs(5);

/// What the command line adds to the configuration, or overrides in it.
pub struct Options {
    pub listen: Option<String>,
    pub connect: Option<String>,
    /// The name to dial as in plain text.
    pub name: Option<String>,
    pub insecure: bool,
    pub memory: Option<ByteSize>,
    /// How long running jobs have to end once the daemon drains.
    pub drain_seconds: u32,
    /// What the steward's page leaves out of a study's files.
    pub library: Library,
}

/// A worker that has opened its data and its audit log, and takes no jobs yet.
pub struct Daemon {
    state: Arc<WorkerState>,
    transport: Transport,
    /// The site's certificates, or None in plain text.
    credentials: Option<Credentials>,
    budget: BudgetDefaults,
    drain_seconds: u32,
    library: Library,
}

impl Daemon {
    /// Checks the data sets, and logs what the steward should know of them.
    pub async fn open(config: Config, options: Options) -> Result<Self> {
        let budget = BudgetDefaults::new(&options);
        budget.apply(&config);
        let credentials = credentials(&config, options.insecure)?;
        let transport = Transport::choose(&options, &config, credentials.as_ref())?;
        // A start that is retried until the port is free should not read the data, or add to the audit log.
        transport.check_port().await?;

        let signing = cohort_credentials(&config, credentials.as_ref())?;
        let state = WorkerState::new(config, signing)?;
        check::log_findings(&state.config(), credentials.is_some());
        let warning = match &credentials {
            Some(credentials) => credentials.warning(Role::Site),
            None => Some(
                "plain text: anyone who can connect can ask, and anyone on the network can read the answers".into(),
            ),
        };
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
        Ok(Self {
            state,
            transport,
            credentials,
            budget,
            drain_seconds: options.drain_seconds,
            library: options.library,
        })
    }

    /// Serves coordinators until the daemon has drained.
    ///
    /// Each item of `reloads` reads the configuration's file again. The first item of `stops` starts the drain, and
    /// the second cuts it short.
    pub async fn run(
        self,
        reloads: impl Stream<Item = ()> + Send + Unpin + 'static,
        stops: impl Stream<Item = ()> + Unpin,
    ) -> Result<()> {
        let Self { state, transport, credentials, budget, drain_seconds, library } = self;
        let (config, server) = (state.config(), Server::new(state.clone()));
        tokio::spawn(reload::on_each(reloads, state.clone(), budget, credentials.is_some()));
        // A failure to log is reported by the next job that it holds up.
        tokio::spawn(repeat(LOG_DECISIONS_EVERY, state.clone(), |state| drop(state.log_decisions())));
        tokio::spawn(repeat(DROP_WITHDRAWN_EVERY, state.clone(), WorkerState::drop_withdrawn));
        let health = server.health().await;
        if let Some(socket) = &config.health {
            health.serve_on_socket(socket)?;
        }
        if let Some(address) = &config.metrics {
            let state = state.clone();
            fedra_net::metrics::serve(address, move |registry| state.register_metrics(registry)).await?;
        }
        if let Some(address) = &config.console {
            console::serve(address, state.clone(), library, credentials.is_some()).await?;
        }
        let outcome = tokio::select! {
            failed = transport.serve(server.clone(), credentials) => failed,
            () = drain_on(stops, &server, drain_seconds) => Ok(()),
        };
        state.catalog.snapshots.clusters.close();
        outcome
    }
}

/// Reads a site's file. Unlike a simulated site, a real one always keeps an audit log.
pub fn read_config(file: &Path) -> Result<Config> {
    let config = Config::read(file)?;
    Ok(Config { audit: Some(config.audit_log()), ..config })
}

/// Returns after the first stop, once the jobs have ended, their time is up or a second stop comes.
async fn drain_on(mut stops: impl Stream<Item = ()> + Unpin, server: &Server, seconds: u32) {
    stops.next().await;
    let drained = server.drain();
    tracing::info!("draining: no new jobs, and up to {seconds} s for those that run");
    tokio::select! {
        biased;
        () = drained => tracing::info!("drained"),
        _ = tokio::time::timeout(Duration::from_secs(seconds.into()), stops.next()) => {
            tracing::warn!("stopping with jobs still running");
        }
    }
}

async fn repeat(every: Duration, state: Arc<WorkerState>, chore: fn(&WorkerState)) {
    loop {
        let state = state.clone();
        drop(tokio::task::spawn_blocking(move || chore(&state)).await);
        tokio::time::sleep(every).await;
    }
}

/// Loads the site's certificates. Returns None for plain text.
fn credentials(config: &Config, insecure: bool) -> Result<Option<Credentials>> {
    match (config.tls.as_ref().zip(config.origin.as_ref()), insecure) {
        (_, true) if config.names_callers() => {
            Err(usage("`allow` names certificates, and with `--insecure` nobody has one")
                .with_help("leave out `--insecure`, or for a trial the `allow` lists"))
        }
        (_, true) => Ok(None),
        (Some((files, (path, _))), false) => {
            require_allow(config)?;
            files.load(path).map(Some)
        }
        (None, false) => Err(usage("a worker with no certificates does not listen")
            .with_help("give `--config` a file with a `[tls]` table, or for a trial in plain text add `--insecure`")),
    }
}

/// The credentials that the site signs with in its cohort. Even in plain text they are those of `[tls]`.
fn cohort_credentials(config: &Config, for_tls: Option<&Credentials>) -> Result<Option<Credentials>> {
    let Some(cohort) = &config.cohort else { return Ok(for_tls.cloned()) };
    let credentials = match (for_tls, config.tls.as_ref().zip(config.origin.as_ref())) {
        (Some(credentials), _) => credentials.clone(),
        (None, Some((files, (path, _)))) => files.load(path)?,
        (None, None) => return Err(usage("a `cohort` knows its sites by their keys, so it needs a `[tls]` table")),
    };
    cohort.find(&credentials).map_err(|error| Error { kind: ErrorKind::Usage, ..error })?;
    Ok(Some(credentials))
}

/// A coordinator vouches for its analysts' names and scripts, so the steward must say which ones to believe.
fn require_allow(config: &Config) -> Result<()> {
    if config.allow.is_stated() {
        return Ok(());
    }
    Err(usage("a site with certificates must name the coordinators that it trusts")
        .with_help("put `allow = [\"NAME\"]` at the top of the file, with the name in each one's certificate"))
}

/// The sources of the memory budget that a reload does not change.
#[derive(Clone, Copy)]
struct BudgetDefaults {
    /// `--memory`, which overrides the configuration.
    flag: Option<ByteSize>,
    /// The budget if neither the flag nor the configuration states one.
    machine: usize,
}

impl BudgetDefaults {
    fn new(options: &Options) -> Self {
        Self { flag: options.memory, machine: memory::budget() }
    }

    fn apply(self, config: &Config) {
        memory::set_budget(self.flag.or(config.memory).map_or(self.machine, |size| size.0 as usize));
    }
}
