//! `fedra coordinator`.

use std::path::PathBuf;

use clap::Args;
use fedra_common::{Result, memory};
use fedra_coordinator::Security;
use fedra_identity::Role;
use fedra_service::daemon::{Config, Daemon};
use tokio::signal::unix::SignalKind;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::monitor::{self, Logging};
use crate::serve;
use crate::stops::{Stops, catch};

#[derive(Args)]
pub struct Arguments {
    /// The address, state folder, limits, certificates and sites, in TOML. SIGHUP reads the sites again
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Serve in plain text to anyone who can connect, and reach the sites so, for trials
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    logging: Logging,
}

pub fn coordinate(arguments: Arguments) -> Result<()> {
    let config = Config::read(&arguments.config, arguments.insecure)?;
    config.memory.into_iter().for_each(|size| memory::set_budget(size.0 as usize));
    arguments.logging.start();
    let warning = match &config.federation.security {
        Security::Tls(credentials) => credentials.warning(Role::Coordinator),
        _ => Some("plain text: anyone who can connect can run jobs, read any job's results, or pose as a site".into()),
    };
    warning.into_iter().for_each(|warning| tracing::warn!("{warning}"));

    let runtime = serve::runtime()?;
    let outcome = runtime.block_on(serve_until_stopped(config));
    runtime.shutdown_background();
    outcome
}

async fn serve_until_stopped(config: Config) -> Result<()> {
    let mut stops = Stops::new()?;
    let mut hangups = catch(SignalKind::hangup(), "SIGHUP")?;
    let (address, metrics, socket) = (config.listen.clone(), config.metrics.clone(), config.health.clone());
    let (daemon, health) = (Daemon::open(config)?, HealthReporter::new());
    let (listener, address) = serve::listen(&address).await?;
    if let Some(metrics) = metrics {
        let daemon = daemon.clone();
        let report = move |registry: &mut _| {
            monitor::report_memory(registry, daemon.memory_used());
            daemon.report_metrics(registry);
        };
        monitor::serve_metrics(&metrics, report).await?;
    }
    socket.iter().try_for_each(|socket| monitor::serve_health(socket, health.clone()))?;
    tracing::info!("listening on {address}");

    let reloaded = daemon.clone();
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            reloaded.reload();
        }
    });
    let drained = async {
        stops.next().await;
        health.set_service_status("", ServingStatus::NotServing).await;
        daemon.drain(stops.next()).await;
        tracing::info!("stopped");
    };
    tokio::select! {
        broken = daemon.clone().serve(listener, health.clone()) => broken,
        () = drained => Ok(()),
    }
}
