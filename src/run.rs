//! `fedra run` and `fedra check`.

use std::fs::File;
use std::io::ErrorKind::IsADirectory;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::{Path, PathBuf};

use clap::Args;
use fedra_common::Result;
use fedra_common::policy::Release;
use fedra_coordinator::folder::expand_inputs;
use fedra_coordinator::{Federation, Job, JobError, OUTPUTS_FILE, Progress, Security, Stats};
use fedra_dml::Sources;
use fedra_identity::Role;
use tokio::runtime::Runtime;

use crate::cli::{Budget, ReleaseName, ScriptArguments, Switch, folder_policy};
use crate::interrupt::Interrupt;
use crate::simulate::Simulation;
use crate::{events, usage};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    job: ScriptArguments,

    /// Print one JSON object a line, for programs
    #[arg(long)]
    json: bool,

    /// Start a worker on loopback for each folder in DIR, and federate over them
    #[arg(long, value_name = "DIR", conflicts_with = "federation")]
    simulate: Option<PathBuf>,
    /// What simulated sites with no site.toml let leave [default: aggregates]
    #[arg(long, value_enum, requires = "simulate")]
    release: Option<ReleaseName>,
    /// Whether they let models that were trained on their rows leave [default: on]
    #[arg(long, value_enum, requires = "simulate")]
    model_updates: Option<Switch>,
    /// Make the simulated sites one cohort, which releases only masked shares of its totals
    #[arg(long, requires = "simulate")]
    secure_sums: bool,
    /// The sites and this side's certificates, in TOML
    #[arg(long, value_name = "FILE")]
    federation: Option<PathBuf>,
    /// Where its sites that have no address dial this run
    #[arg(long, value_name = "HOST:PORT", requires = "federation")]
    listen: Option<String>,
    /// Connect in plain text, for trials
    #[arg(long)]
    insecure: bool,

    #[command(flatten)]
    budget: Budget,
}

pub fn run(arguments: Arguments) -> Result<(), JobError> {
    let json = arguments.json;
    let outcome = run_job(arguments);
    match &outcome {
        Ok(stats) if json => events::done(stats),
        Err(error) if json => events::error(error),
        _ => {}
    }
    outcome.map(drop)
}

fn run_job(arguments: Arguments) -> Result<Stats, JobError> {
    arguments.budget.apply();
    let script = &arguments.job;
    script.attach()?;
    ensure_exists(&script.script)?;
    let stats_file = StatsFile::create(script)?;

    let policy = folder_policy(arguments.release, arguments.model_updates)?;
    if arguments.secure_sums && policy.release == Release::Rows {
        return Err(usage("`--release rows` lets anything leave, so `--secure-sums` would mask nothing").into());
    }
    let simulation = arguments
        .simulate
        .map(|folder| Simulation::start(&folder, policy, arguments.secure_sums, arguments.insecure))
        .transpose()?;
    let federation = match &simulation {
        Some(simulation) => simulation.federation.clone(),
        None => federation(arguments.federation.as_deref(), arguments.insecure)?,
    };
    let _switchboard = arguments.listen.map(|address| listen_for_sites(&federation, &address)).transpose()?;
    let job = Job {
        arguments: script.values(),
        federation,
        inputs: expand_inputs(&script.input)?.into_iter().collect(),
        outputs_file: script.outputs.clone().unwrap_or(OUTPUTS_FILE.into()),
        waits_for_approval: script.wait,
        strategy: script.planner.into(),
        compression: script.compress.into(),
        seed: script.seed,
        explain: script.explain,
        progress: if arguments.json {
            Some(events::report_progress())
        } else if stderr().is_terminal() {
            Progress::start().ok()
        } else {
            None
        },
        ..Job::default()
    };

    let stats = run_in_foreground(&job, &script.script, arguments.json)?;
    if script.stats {
        drop(write!(stderr(), "{stats}"));
    }
    stats_file.write(&stats)?;
    Ok(stats)
}

/// The file of `--stats-json`. It is made first, since a wrong path should show before a long job and not after it.
pub struct StatsFile<'a>(Option<(&'a Path, File)>);

impl<'a> StatsFile<'a> {
    pub fn create(arguments: &'a ScriptArguments) -> Result<Self> {
        let create = |path| Ok((path, File::create(path).map_err(|cause| unwritable(path, cause))?));
        arguments.stats_json.as_deref().map(create).transpose().map(Self)
    }

    pub fn write(self, stats: &Stats) -> Result<()> {
        let Some((path, mut file)) = self.0 else { return Ok(()) };
        let json = serde_json::to_string_pretty(stats).expect("all keys are text");
        file.write_all(json.as_bytes()).map_err(|cause| unwritable(path, cause))
    }
}

fn unwritable(path: &Path, cause: std::io::Error) -> fedra_common::Error {
    usage(format!("cannot write {path:?}: {cause}"))
}

/// Runs a job with its progress line, if it has one, and cancels it on Ctrl-C.
fn run_in_foreground(job: &Job, script: &Path, json: bool) -> Result<Stats, JobError> {
    let interrupt =
        Interrupt::install(job.cancel.clone()).map_err(|cause| usage(format!("cannot wait for Ctrl-C: {cause}")))?;
    let outcome = match &job.progress {
        _ if json => job.run(script, &mut events::writer(false), &mut events::writer(true)),
        None => job.run(script, &mut stdout(), &mut stderr()),
        Some(line) if stdout().is_terminal() => job.run(script, &mut line.around(stdout()), &mut line.around(stderr())),
        Some(line) => job.run(script, &mut stdout(), &mut line.around(stderr())),
    };
    if let Some(line) = &job.progress {
        line.clear();
    }
    interrupt.exit_if_any();
    outcome
}

/// Lets the sites that dial out join, until the result is dropped.
pub fn listen_for_sites(federation: &Federation, address: &str) -> Result<Runtime> {
    let (runtime, address) = federation.listen(address)?;
    drop(writeln!(stderr(), "listening on {address} for the sites that dial out"));
    Ok(runtime)
}

/// Reads the federation of real sites, and warns of plain text or of a certificate that needs attention.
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
    if let Some(warning) = warning {
        drop(writeln!(stderr(), "warning: {warning}"));
    }
    Ok(federation)
}

pub fn check(script: &Path) -> Result<(), JobError> {
    ensure_exists(script)?;
    let mut sources = Sources::default();
    let errors = fedra_dml::check(script, &mut sources);
    if errors.is_empty() { Ok(()) } else { Err(JobError::in_script(errors, sources)) }
}

/// Fails with a usage error if the script is missing or is a folder, since that is no error in a script.
pub fn ensure_exists(script: &Path) -> Result<()> {
    let found = script.metadata().and_then(|it| if it.is_dir() { Err(IsADirectory.into()) } else { Ok(()) });
    found.map_err(|cause| usage(format!("cannot read the script {script:?}: {cause}")))
}
