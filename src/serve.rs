//! `fedra worker`.

use std::io::ErrorKind::{InvalidInput, PermissionDenied};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result, memory};
use fedra_identity::{Credentials, Role};
use fedra_worker::config::Config;
use fedra_worker::{Coordinator, Finding, Severity, Worker, WorkerState};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind};

use crate::check::{check, check_outputs};
use crate::cli::{WorkerArguments, folder_policy};
use crate::stops::catch;
use crate::{monitor, usage};

/// How much of a folder is checked at start-up. Nobody has chosen its files, and a job may use few of them.
const FOLDER_CHECK_BYTES: u64 = 16 << 20;

/// So that the audit log has an approval even if no job follows it.
const LOG_DECISIONS_EVERY: Duration = Duration::from_secs(1);

pub fn serve(arguments: WorkerArguments) -> Result<()> {
    let config = match (&arguments.config, &arguments.data) {
        (Some(file), _) => read_config(file)?,
        (None, folder) => {
            let policy = folder_policy(arguments.release, arguments.model_updates)?;
            let folder = folder.as_deref().expect("the parser asks for one of the two");
            Config { audit: arguments.audit.clone(), ..Config::of_folder(folder, policy) }
        }
    };
    let budget = Budget { flag: arguments.budget.memory, default: memory::budget() };
    budget.apply(&config);
    if arguments.check {
        return check(&config, arguments.insecure);
    }

    let tls = credentials(&config, arguments.insecure)?;
    let door = Door::new(&arguments, &config, &tls)?;
    arguments.logging.start();
    let runtime = runtime()?;
    let outcome = runtime.block_on(async {
        // From here on a hangup does not end the process.
        let hangups =
            arguments.config.map(|file| catch(SignalKind::hangup(), "SIGHUP").map(|it| (it, file))).transpose()?;
        if let Door::Listen(address) = &door {
            // A start that is retried until the port is free should not read the data, or add to the audit log.
            listen(address).await?;
        }
        let custodian = WorkerState::new(config)?;
        log_findings(&custodian.config(), tls.is_some());
        if let Some((hangups, file)) = hangups {
            tokio::spawn(reload_on(hangups, file, custodian.clone(), budget, tls.is_some()));
        }
        if tls.is_none() {
            tracing::warn!(
                "plain text: anyone who can connect can ask, and anyone on the network can read the answers"
            );
        }
        if let Some(warning) = tls.as_ref().and_then(|credentials| credentials.warning(Role::Site)) {
            tracing::warn!("{warning}");
        }
        let terminations = catch(SignalKind::terminate(), "SIGTERM")?;
        let worker = Worker::new(custodian.clone(), Worker::DEFAULT_LEASE);
        let (config, health) = (custodian.config(), worker.health().await);
        tokio::spawn(log_decisions(custodian.clone()));
        config.health.iter().try_for_each(|socket| monitor::serve_health(socket, health.clone()))?;
        if let Some(address) = &config.metrics {
            let report = move |registry: &mut _| {
                monitor::report_memory(registry, memory::budget().saturating_sub(memory::available()));
                custodian.report_metrics(registry);
            };
            monitor::serve_metrics(address, report).await?;
        }
        tokio::select! {
            failed = door.open(worker.clone(), tls) => failed,
            () = drain_on(terminations, &worker, arguments.drain) => Ok(()),
        }
    });
    // Work that outlasts the drain is not waited for.
    runtime.shutdown_background();
    outcome
}

/// How coordinators reach the worker.
enum Door {
    Listen(String),
    Connect(Box<Coordinator>),
}

impl Door {
    fn new(arguments: &WorkerArguments, config: &Config, tls: &Option<Credentials>) -> Result<Self> {
        let addresses = match (&arguments.listen, &arguments.connect) {
            (None, None) => (&config.listen, &config.connect),
            flags => flags,
        };
        match addresses {
            (Some(address), _) => Ok(Self::Listen(address.clone())),
            (_, Some(_)) if tls.is_none() && arguments.name.is_none() => {
                Err(usage("in plain text, a site that dials out has no certificate to name it")
                    .with_help("add `--name NAME`, with its name in the federation file"))
            }
            (_, Some(address)) => {
                let name = arguments.name.clone().unwrap_or_default();
                Ok(Self::Connect(Box::new(Coordinator::new(address, tls.clone(), name)?)))
            }
            (None, None) => Err(usage("the worker has no address to listen on")
                .with_help("put `listen = \"0.0.0.0:8001\"` at the top of the file, or `connect` to dial out")),
        }
    }

    async fn open(self, worker: Worker, tls: Option<Credentials>) -> Result<()> {
        match self {
            Self::Listen(address) => {
                let (listener, address) = listen(&address).await?;
                tracing::info!("listening on {address}");
                worker.serve(listener, tls).await
            }
            Self::Connect(coordinator) => match worker.join(*coordinator).await {},
        }
    }
}

/// Returns after SIGTERM, once the jobs have ended, their time is up or the signal comes again.
async fn drain_on(mut terminations: Signal, worker: &Worker, seconds: u32) {
    terminations.recv().await;
    let drained = worker.drain();
    tracing::info!("draining: no new jobs, and up to {seconds} s for those that run");
    tokio::select! {
        biased;
        () = drained => tracing::info!("drained"),
        _ = tokio::time::timeout(Duration::from_secs(seconds.into()), terminations.recv()) => {
            tracing::warn!("stopping with jobs still running");
        }
    }
}

/// A real site always keeps an audit log.
fn read_config(file: &Path) -> Result<Config> {
    let config = Config::read(file)?;
    Ok(Config { audit: config.audit.clone().or_else(|| Some(file.with_file_name("audit.jsonl"))), ..config })
}

pub fn credentials(config: &Config, insecure: bool) -> Result<Option<Credentials>> {
    match (config.tls.as_ref().zip(config.origin.as_ref()), insecure) {
        (_, true) if config.names_callers() => {
            Err(usage("`allow` names certificates, and with `--insecure` nobody has one")
                .with_help("leave out `--insecure`, or for a trial the `allow` lists"))
        }
        (_, true) => Ok(None),
        (Some((files, (path, _))), false) => require_allow(config).and_then(|()| files.load(path)).map(Some),
        (None, false) => Err(usage("a worker with no certificates does not listen")
            .with_help("give `--config` a file with a `[tls]` table, or for a trial in plain text add `--insecure`")),
    }
}

/// A coordinator vouches for its analysts' names and scripts, so the steward must say which ones to believe.
fn require_allow(config: &Config) -> Result<()> {
    if config.allow.is_stated() {
        return Ok(());
    }
    Err(usage("a site with certificates must name the coordinators that it trusts")
        .with_help("put `allow = [\"NAME\"]` at the top of the file, with the name in each one's certificate"))
}

/// A file that cannot be read is no reason to keep the other data sets from their users.
fn log_findings(config: &Config, has_certificates: bool) {
    tracing::info!("{}", config.who_gets_what(has_certificates));
    if let Err(error) = check_outputs(config) {
        tracing::warn!(help = error.help, "{error}");
    }
    let max_bytes = if config.origin.is_some() { u64::MAX } else { FOLDER_CHECK_BYTES };
    let findings = config.inspect(max_bytes).inspect_err(|error| tracing::error!("{error}"));
    for Finding { data_set, severity, text } in findings.unwrap_or_default() {
        match severity {
            Severity::Fact => tracing::info!("{}: {text}", data_set.escape_debug()),
            Severity::Warning | Severity::Fault => tracing::warn!("{}: {text}", data_set.escape_debug()),
        }
    }
}

async fn reload_on(
    mut hangups: Signal,
    file: PathBuf,
    custodian: Arc<WorkerState>,
    budget: Budget,
    has_certificates: bool,
) {
    let first = custodian.config();
    while hangups.recv().await.is_some() {
        let is_sound = |config: &Config| if has_certificates { require_allow(config) } else { Ok(()) };
        let config = match read_config(&file).and_then(|config| is_sound(&config).map(|()| config)) {
            Ok(config) => Config { home: first.home.clone(), ..config },
            Err(error) => {
                tracing::error!(help = error.help, "not reloaded, so the old rules stay in force: {error}");
                continue;
            }
        };
        if (&config.listen, &config.connect, &config.tls, &config.audit)
            != (&first.listen, &first.connect, &first.tls, &first.audit)
            || (&config.metrics, &config.health) != (&first.metrics, &first.health)
        {
            tracing::warn!(
                "a change to `listen`, `connect`, `audit`, `metrics`, `health` or `[tls]` takes effect when the worker is restarted"
            );
        }
        budget.apply(&config);
        custodian.replace(config);
        tracing::info!("reloaded {}", file.display());
        let config = custodian.config();
        tokio::task::spawn_blocking(move || log_findings(&config, has_certificates));
    }
}

/// Where the memory budget comes from, apart from the configuration.
#[derive(Clone, Copy)]
struct Budget {
    flag: Option<ByteSize>,
    default: usize,
}

impl Budget {
    fn apply(self, config: &Config) {
        memory::set_budget(self.flag.or(config.memory).map_or(self.default, |size| size.0 as usize));
    }
}

async fn log_decisions(custodian: Arc<WorkerState>) {
    loop {
        let custodian = custodian.clone();
        // A failure is logged by the next job that it holds up.
        drop(tokio::task::spawn_blocking(move || custodian.log_decisions()).await);
        tokio::time::sleep(LOG_DECISIONS_EVERY).await;
    }
}

/// Kernels have threads of their own, so a few are enough for the sockets.
pub fn runtime() -> Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.map_err(|cause| Error::new(ErrorKind::Unavailable, format!("cannot use the network: {cause}")))
}

pub async fn listen(address: &str) -> Result<(TcpListener, std::net::SocketAddr)> {
    let bind = async {
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bind.await.map_err(|cause| {
        // A busy port, or an address that the network has not brought up yet, is worth another try. A service manager
        // tells that by the exit status.
        let is_lasting = matches!(cause.kind(), InvalidInput | PermissionDenied);
        let kind = if is_lasting { ErrorKind::Usage } else { ErrorKind::Unavailable };
        Error::new(kind, format!("cannot listen on {address:?}: {cause}"))
    })
}
