//! `fedra worker`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use fedra_common::Result;
use fedra_worker::config::{Config, SpoolSettings};
use fedra_worker::daemon::{self, CheckReport, Daemon, Options};
use fedra_worker::{Finding, Severity};

use crate::cli::{Budget, ReleaseName, Switch, folder_policy};
use crate::logging::Logging;
use crate::signals::Signals;

#[derive(Args)]
pub struct Arguments {
    /// The site's data sets, policy and certificates, in TOML. SIGHUP reads it again
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "release", "model_updates", "audit", "spool", "spool_quota"])]
    config: Option<PathBuf>,
    /// Read each data set, say what it holds, and stop
    #[arg(long)]
    check: bool,
    #[arg(long, value_name = "HOST:PORT", required_unless_present_any = ["config", "check", "connect", "init"])]
    listen: Option<String>,
    /// Dial this coordinator, through HTTPS_PROXY if it is set, and open no port
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "listen")]
    connect: Option<String>,
    /// The name to dial as in plain text. Otherwise it is that of the certificate
    #[arg(long, requires = "insecure")]
    name: Option<String>,
    /// How long running jobs have to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    drain: u32,
    /// Without a configuration: serve every file of this folder
    #[arg(long, value_name = "DIR", required_unless_present_any = ["config", "init"])]
    data: Option<PathBuf>,
    /// What may leave that folder [default: aggregates]
    #[arg(long, value_enum)]
    release: Option<ReleaseName>,
    /// Whether models trained on that folder's rows may leave [default: on]
    #[arg(long, value_enum)]
    model_updates: Option<Switch>,
    /// Record who asked for what, and what left that folder
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// Where rows go that do not fit in memory [default: a hidden folder beside the data or the audit log]
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,
    /// The most that the spool may hold; with 0, nothing streams [default: 80% of its disk's free space]
    #[arg(long, value_name = "SIZE")]
    spool_quota: Option<ByteSize>,
    /// Serve in plain text to anyone who can connect, for trials
    #[arg(long)]
    insecure: bool,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    draft: crate::init::InitArguments,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if !arguments.draft.init.is_empty() {
        arguments.budget.apply();
        return crate::init::run(arguments.draft, arguments.config);
    }
    let config = match (&arguments.config, &arguments.data) {
        (Some(file), _) => daemon::read_config(file)?,
        (None, folder) => {
            let policy = folder_policy(arguments.release, arguments.model_updates)?;
            let folder = folder.as_deref().expect("the parser asks for one of the two");
            let spool = SpoolSettings { folder: arguments.spool, quota: arguments.spool_quota };
            Config { audit: arguments.audit, spool, ..Config::of_folder(folder, policy) }
        }
    };
    let options = Options {
        listen: arguments.listen,
        connect: arguments.connect,
        name: arguments.name,
        insecure: arguments.insecure,
        memory: arguments.budget.memory,
        drain_seconds: arguments.drain,
        library: crate::approvals::LIBRARY,
    };
    if arguments.check {
        return print_check(daemon::check(&config, &options)?);
    }

    arguments.logging.start();
    let runtime = fedra_net::runtime()?;
    let outcome = runtime.block_on(async {
        let reloads = if arguments.config.is_some() { Signals::hangups()? } else { Signals::default() };
        // Until the daemon is open, which can take long, SIGTERM ends the process at once.
        let daemon = Daemon::open(config, options).await?;
        daemon.run(reloads, Signals::terminations()?).await
    });
    // Work that outlasts the drain is not waited for.
    runtime.shutdown_background();
    outcome
}

fn print_check(CheckReport { findings, certificate_warning, access, verdict }: CheckReport) -> Result<()> {
    let mut text = String::new();
    for Finding { data_set, severity, text: finding } in findings {
        let mark = if severity == Severity::Fact { "" } else { "warning: " };
        text += &format!("{mark}{}: {finding}\n", data_set.escape_debug());
    }
    if let Some(warning) = certificate_warning {
        text += &format!("warning: {warning}\n");
    }
    if let Some(access) = access {
        text += &format!("{access}\n");
    }
    drop(stdout().write_all(text.as_bytes()));
    verdict
}
