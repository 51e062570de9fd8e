//! `fedra run` and `fedra check`.

use std::fs::File;
use std::io::ErrorKind::IsADirectory;
use std::io::{Write, stderr, stdout};
use std::path::Path;

use fedra_common::{ErrorKind, Result};
use fedra_coordinator::{Failed, Federation, Job, Security};
use fedra_dml::Sources;
use fedra_identity::Role;

use crate::cli::{RunArguments, folder_policy};
use crate::simulate::Simulation;
use crate::usage;

pub fn run(arguments: RunArguments) -> Result<(), Failed> {
    arguments.budget.apply();
    ensure_exists(&arguments.script)?;
    let unwritable = |path: &Path, cause: &dyn std::error::Error| usage(format!("cannot write {path:?}: {cause}"));
    // A wrong path should show before a long job, not after it.
    let stats_file = arguments
        .stats_json
        .as_deref()
        .map(|path| Ok::<_, Failed>((path, File::create(path).map_err(|cause| unwritable(path, &cause))?)))
        .transpose()?;

    let policy = folder_policy(arguments.release, arguments.model_updates)?;
    let simulation =
        arguments.simulate.map(|folder| Simulation::start(&folder, policy, arguments.insecure)).transpose()?;
    let federation = match &simulation {
        Some(simulation) => simulation.federation.clone(),
        None => federation(arguments.federation.as_deref(), arguments.insecure)?,
    };
    let positional = (1..).map(|position: usize| position.to_string()).zip(arguments.args);
    let job = Job {
        arguments: positional.chain(arguments.nvargs).collect(),
        federation,
        strategy: arguments.planner.into(),
        compression: arguments.compress.into(),
        seed: arguments.seed,
        explain: arguments.explain,
    };

    let stats = job.run(&arguments.script, &mut stdout(), &mut stderr())?;
    if arguments.stats {
        drop(write!(stderr(), "{stats}"));
    }
    if let Some((path, file)) = stats_file {
        serde_json::to_writer_pretty(file, &stats).map_err(|cause| unwritable(path, &cause))?;
    }
    Ok(())
}

/// The real sites, with a warning if the way to them is unsafe or about to close.
pub fn federation(file: Option<&Path>, insecure: bool) -> Result<Federation> {
    let federation = match file {
        Some(file) => Federation::read(file, insecure)?,
        None if insecure => Federation { security: Security::PlainText, ..Federation::default() },
        None => Federation::default(),
    };
    let warning = match &federation.security {
        Security::Unset => None,
        Security::PlainText => Some("plain text: anyone on the network can read the answers, or pose as a site".into()),
        Security::Tls(credentials) => credentials.warning(Role::Coordinator),
    };
    warning.into_iter().for_each(|warning| drop(writeln!(stderr(), "warning: {warning}")));
    Ok(federation)
}

pub fn check(script: &Path) -> Result<(), Failed> {
    ensure_exists(script)?;
    let mut sources = Sources::default();
    let errors = fedra_dml::check(script, &mut sources);
    if errors.is_empty() { Ok(()) } else { Err(Failed::with(ErrorKind::Invalid, &errors, &sources)) }
}

/// A script that is not there is a wrong call, and not an error in a script.
fn ensure_exists(script: &Path) -> Result<()> {
    let found = script.metadata().and_then(|it| if it.is_dir() { Err(IsADirectory.into()) } else { Ok(()) });
    found.map_err(|cause| usage(format!("cannot read the script {script:?}: {cause}")))
}
