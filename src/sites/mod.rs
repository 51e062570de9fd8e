//! `fedra sites`, and `fedra synthesize`, which gets its dictionaries in the same way.

pub mod synthesize;
mod text;

use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::Args;
use fedra_common::Result;
use fedra_coordinator::{Inventory, Security};
use fedra_service::client::Client;

use self::text::Report;
pub use self::text::escaped;
use crate::cli::folder_policy;
use crate::jobs::{SettingsArguments, print_warning};
use crate::simulate::Simulation;
use crate::{run, usage};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    sites: SiteArguments,
    /// Print JSON, for programs and for `fedra synthesize`
    #[arg(long)]
    json: bool,
}

// Which sites to ask, and by what way. A doc comment would replace the commands' own.
#[derive(Args)]
struct SiteArguments {
    /// Ask the sites in this file directly, and not through your coordinator
    #[arg(long, value_name = "FILE", conflicts_with_all = ["config", "coordinator"])]
    federation: Option<PathBuf>,
    /// Start a worker on loopback for each folder in DIR, and ask those
    #[arg(long, value_name = "DIR", conflicts_with_all = ["federation", "config", "coordinator"])]
    simulate: Option<PathBuf>,
    /// Make the simulated sites one cohort
    #[arg(long, requires = "simulate")]
    secure_sums: bool,
    /// Where the federation's sites that have no address dial this command
    #[arg(long, value_name = "HOST:PORT", requires = "federation")]
    listen: Option<String>,
    #[command(flatten)]
    settings: SettingsArguments,
}

pub fn run(Arguments { sites, json }: Arguments) -> Result<()> {
    let inventory = sites.inventory()?;
    let output = if json { inventory.to_json() + "\n" } else { Report(&inventory).to_string() };
    drop(stdout().write_all(output.as_bytes()));
    inventory.verdict()
}

impl SiteArguments {
    fn inventory(self) -> Result<Inventory> {
        let Self { federation, simulate, secure_sums, listen, settings } = self;
        if let Some(folder) = simulate {
            let simulation = Simulation::start(&folder, folder_policy(None, None)?, secure_sums, settings.insecure)?;
            return Inventory::of(&simulation.federation);
        }
        let Some(file) = federation else { return ask_coordinator(settings) };
        let federation = run::federation(Some(&file), settings.insecure)?;
        if federation.members.is_empty() {
            return Err(usage("the federation file lists no sites").with_help("add [sites.NAME] with its `address`"));
        }
        if matches!(federation.security, Security::Unset) {
            return Err(Security::unset());
        }
        let _switchboard = listen.map(|address| run::listen_for_sites(&federation, &address)).transpose()?;
        Inventory::of(&federation)
    }
}

fn ask_coordinator(settings: SettingsArguments) -> Result<Inventory> {
    let settings = settings.load().map_err(|mut error| {
        if let Some(help) = &mut error.help {
            *help += "; `--federation FILE` or `--simulate DIR` asks the sites directly";
        }
        error
    })?;
    let inventory =
        fedra_net::runtime()?.block_on(async { Client::connect(settings, print_warning).await?.sites().await })?;
    if inventory.sites.is_empty() {
        return Err(usage("the coordinator has no sites").with_help("its operator adds them under [sites.NAME]"));
    }
    Ok(inventory)
}
