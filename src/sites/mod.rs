//! `fedra sites`.

mod compare;
mod json;
mod text;

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::Args;
use fedra_common::data::frame::ColumnType;
use fedra_common::policy::Release;
use fedra_common::protocol::udf::Opened;
use fedra_common::{Error, ErrorKind, Result};
use fedra_coordinator::{Federation, Security, Survey};

use self::compare::Disagreement;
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
    surveys: BTreeMap<&'a str, Result<Survey>>,
    /// For each data set's name, what each site that has it said.
    data_sets: BTreeMap<String, BTreeMap<&'a str, Result<Opened>>>,
    disagreements: Vec<Disagreement>,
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
    let report = Report::new(&federation)?;
    let output = if json { format!("{:#}\n", report.json()) } else { report.to_string() };
    drop(stdout().write_all(output.as_bytes()));
    report.verdict()
}

impl<'a> Report<'a> {
    fn new(federation: &'a Federation) -> Result<Self> {
        let (surveys, mut data_sets) = (federation.survey()?, BTreeMap::<String, BTreeMap<_, _>>::new());
        for (&site, survey) in &surveys {
            for (name, opened) in survey.iter().flat_map(|survey| &survey.data_sets) {
                data_sets.entry(name.clone()).or_default().insert(site, opened.clone());
            }
        }
        let disagreements = data_sets.iter().flat_map(|(name, parts)| compare::columns(name, parts)).collect();
        Ok(Self { federation, surveys, data_sets, disagreements })
    }

    /// Fails as a script over all of the federation's data would.
    fn verdict(&self) -> Result<()> {
        let failed: Vec<&Error> = self.surveys.values().filter_map(|survey| survey.as_ref().err()).collect();
        if !failed.is_empty() {
            let all_refuse = failed.iter().all(|error| error.kind == ErrorKind::Refused);
            let kind = if all_refuse { ErrorKind::Refused } else { ErrorKind::Unavailable };
            return Err(Error::new(kind, format!("{} of {} sites cannot be used", failed.len(), self.surveys.len())));
        }
        if let Some(fault) = self.data_sets.values().flat_map(BTreeMap::values).find_map(|part| part.as_ref().err()) {
            let kind = if fault.kind == ErrorKind::TooLarge { ErrorKind::Refused } else { fault.kind };
            return Err(Error::new(kind, "not every data set can be opened"));
        }
        if !self.disagreements.is_empty() {
            return Err(Error::invalid("the sites' columns disagree")
                .with_help("a script can name the columns that all sites share: `columns=list(...)`"));
        }
        Ok(())
    }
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
