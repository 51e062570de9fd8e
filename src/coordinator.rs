//! `fedra coordinator`.

use std::path::PathBuf;

use clap::Args;
use fedra_common::Result;
use fedra_service::daemon::{self, Config};

use crate::logging::Logging;
use crate::signals::Signals;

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

pub fn run(arguments: Arguments) -> Result<()> {
    let config = Config::read(&arguments.config, arguments.insecure)?;
    arguments.logging.start();
    let runtime = fedra_net::runtime()?;
    let outcome = runtime.block_on(async {
        let stops = Signals::terminations_and_interrupts()?;
        daemon::run(config, Signals::hangups()?, stops).await
    });
    runtime.shutdown_background();
    outcome
}
