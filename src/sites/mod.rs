//! `fedra sites`.

mod json;
mod text;

use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::Args;
use fedra_common::Result;
use fedra_common::data::frame::ColumnType;
use fedra_common::policy::Release;
use fedra_common::protocol::udf::Opened;
use fedra_coordinator::{Federation, Inventory, Security};

use crate::cli::folder_policy;
use crate::simulate::Simulation;
use crate::{run, usage};

#[derive(Args)]
pub struct Arguments {
    /// The sites and this side's certificates, in TOML
    #[arg(long, value_name = "FILE", required_unless_present = "simulate")]
    federation: Option<PathBuf>,
    /// Start a worker on loopback for each folder in DIR, and check those
    #[arg(long, value_name = "DIR", conflicts_with = "federation")]
    simulate: Option<PathBuf>,
    /// Where its sites that have no address dial this check
    #[arg(long, value_name = "HOST:PORT", requires = "federation")]
    listen: Option<String>,
    /// Connect in plain text, for trials
    #[arg(long)]
    insecure: bool,
    /// Print JSON, for programs
    #[arg(long)]
    json: bool,
}

struct Report<'a> {
    federation: &'a Federation,
    inventory: Inventory<'a>,
}

pub fn run(Arguments { federation, simulate, listen, insecure, json }: Arguments) -> Result<()> {
    let simulation =
        simulate.map(|folder| Simulation::start(&folder, folder_policy(None, None)?, insecure)).transpose()?;
    let federation = match &simulation {
        Some(simulation) => simulation.federation.clone(),
        None => run::federation(federation.as_deref(), insecure)?,
    };
    if federation.members.is_empty() {
        return Err(usage("the federation file lists no sites").with_help("add [sites.NAME] with its `address`"));
    }
    if matches!(federation.security, Security::Unset) {
        return Err(Security::unset());
    }
    let _switchboard = listen.map(|address| run::listen_for_sites(&federation, &address)).transpose()?;
    let report = Report { federation: &federation, inventory: Inventory::of(&federation)? };
    let output = if json { format!("{:#}\n", report.json()) } else { report.to_string() };
    drop(stdout().write_all(output.as_bytes()));
    report.inventory.verdict()
}

fn holds_text(part: &Opened, column: usize) -> bool {
    part.column_types.get(column) == Some(&ColumnType::String)
}

fn release_name(release: Release) -> &'static str {
    match release {
        Release::Rows => "rows",
        Release::Aggregates => "aggregates",
    }
}
