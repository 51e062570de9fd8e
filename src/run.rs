//! `fedra run` and `fedra check`.

use std::fs::File;
use std::io::ErrorKind::IsADirectory;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::Path;

use fedra_common::Result;
use fedra_coordinator::folder::expand_inputs;
use fedra_coordinator::{Federation, Job, JobError, Progress, Security, Stats};
use fedra_dml::Sources;
use fedra_identity::{Expected, Named, Role};
use tokio::runtime::Runtime;

use crate::cli::{RunArguments, ScriptArguments, folder_policy};
use crate::interrupt::Interrupt;
use crate::simulate::Simulation;
use crate::{serve, usage};

pub fn run(arguments: RunArguments) -> Result<(), JobError> {
    arguments.budget.apply();
    let script = &arguments.job;
    ensure_exists(&script.script)?;
    let stats_file = StatsFile::create(script)?;

    let policy = folder_policy(arguments.release, arguments.model_updates)?;
    let simulation =
        arguments.simulate.map(|folder| Simulation::start(&folder, policy, arguments.insecure)).transpose()?;
    let federation = match &simulation {
        Some(simulation) => simulation.federation.clone(),
        None => federation(arguments.federation.as_deref(), arguments.insecure)?,
    };
    let _switchboard = arguments.listen.map(|address| take_calls(&federation, &address)).transpose()?;
    let job = Job {
        arguments: script.values(),
        federation,
        inputs: expand_inputs(&script.input)?.into_iter().collect(),
        waits_for_approval: script.wait,
        strategy: script.planner.into(),
        compression: script.compress.into(),
        seed: script.seed,
        explain: script.explain,
        progress: stderr().is_terminal().then(Progress::start).and_then(Result::ok),
        ..Job::default()
    };

    let stats = attend(&job, &script.script)?;
    if script.stats {
        drop(write!(stderr(), "{stats}"));
    }
    Ok(stats_file.write(&serde_json::to_string_pretty(&stats).expect("all keys are text"))?)
}

/// Made first, since a wrong path should show before a long job and not after it.
pub struct StatsFile<'a>(Option<(&'a Path, File)>);

impl<'a> StatsFile<'a> {
    pub fn create(arguments: &'a ScriptArguments) -> Result<Self> {
        let create = |path| Ok((path, File::create(path).map_err(|cause| unwritable(path, cause))?));
        arguments.stats_json.as_deref().map(create).transpose().map(Self)
    }

    pub fn write(self, json: &str) -> Result<()> {
        self.0
            .map_or(Ok(()), |(path, mut file)| file.write_all(json.as_bytes()).map_err(|cause| unwritable(path, cause)))
    }
}

fn unwritable(path: &Path, cause: std::io::Error) -> fedra_common::Error {
    usage(format!("cannot write {path:?}: {cause}"))
}

/// Runs a job for someone who may watch it, and may stop it.
fn attend(job: &Job, script: &Path) -> Result<Stats, JobError> {
    let interrupt =
        Interrupt::cancels(job.cancel.clone()).map_err(|cause| usage(format!("cannot wait for Ctrl-C: {cause}")))?;
    let outcome = match &job.progress {
        None => job.run(script, &mut stdout(), &mut stderr()),
        Some(line) if stdout().is_terminal() => job.run(script, &mut line.around(stdout()), &mut line.around(stderr())),
        Some(line) => job.run(script, &mut stdout(), &mut line.around(stderr())),
    };
    job.progress.iter().for_each(Progress::clear);
    interrupt.exit_if_any();
    outcome
}

/// Lets the sites that dial out join, until the result is dropped.
pub fn take_calls(federation: &Federation, address: &str) -> Result<Runtime> {
    let tls = match &federation.security {
        Security::Unset => return Err(Security::unset()),
        Security::PlainText => None,
        Security::Tls(credentials) => Some(credentials.clone()),
    };
    let (runtime, service) = (serve::runtime()?, federation.switchboard.service());
    let (listener, address) = runtime.block_on(serve::listen(address))?;
    runtime.spawn(async move {
        let sites = fedra_identity::incoming(listener, tls, Expected { roles: &[Role::Site], named: Named::Anyone });
        fedra_proto::server().serve_with_incoming(service, sites).await
    });
    drop(writeln!(stderr(), "listening on {address} for the sites that dial out"));
    Ok(runtime)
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

pub fn check(script: &Path) -> Result<(), JobError> {
    ensure_exists(script)?;
    let mut sources = Sources::default();
    let errors = fedra_dml::check(script, &mut sources);
    if errors.is_empty() { Ok(()) } else { Err(JobError::in_script(errors, sources)) }
}

/// A script that is not there is a wrong call, and not an error in a script.
pub fn ensure_exists(script: &Path) -> Result<()> {
    let found = script.metadata().and_then(|it| if it.is_dir() { Err(IsADirectory.into()) } else { Ok(()) });
    found.map_err(|cause| usage(format!("cannot read the script {script:?}: {cause}")))
}
