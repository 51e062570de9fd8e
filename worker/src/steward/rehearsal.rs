//! Rehearses a study on the site's own data, in a process of its own. That process plays coordinator and sites, and
//! writes an audit log into a folder that is deleted afterwards. Only the steward sees what came of it. Its standard
//! input is the [`relay`] by which it gets the rows of the site's queries.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result, memory};
use serde::{Deserialize, Serialize};
use tokio::io::DuplexStream;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use super::sandbox::{self, ResourceLimits};
use super::{Request, Steward};
use crate::approval::{Preview, Study, StudyId};
use crate::config::Config;
use crate::data::relay::{self, Relay};
use crate::data::spool::{Quota, make_private_folder};
use crate::net::server::Server;
use crate::state::WorkerState;
use crate::usage;

/// Unlike the path that this program was started by, this still leads to it after an upgrade.
pub(crate) const OWN_PROGRAM: &str = "/proc/self/exe";

/// The files in the rehearsal's folder that take its process's standard error and standard output.
const FAILURE_FILE: &str = "failure";
const BRANCHES_FILE: &str = "branches";
const MAX_REPORT_BYTES: u64 = 4000;

/// The limit on all the files that the script writes, and on any one file of the rehearsal but a spool.
const MAX_DISK: ByteSize = ByteSize::gb(4);

const CHECK_EVERY: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub struct RehearsalReport {
    pub preview: Preview,
    /// Why the rehearsal did not get to the end of the script.
    pub failure: Option<String>,
    /// A line for each branch of the script that did not run.
    pub untaken_branches: String,
}

impl RehearsalReport {
    /// What a steward is told with every preview.
    pub const LIMITS: &str = "\
This is one run on this site's data, with its own rows standing in for other sites'. A script can act otherwise on the
pooled data, and can do harm without a flag, so read it too. The coordinator sees all that leaves unmasked.";

    /// What a steward is told after the failure of a rehearsal, and before its untaken branches.
    pub const UNFINISHED: &str =
        "Nothing is known of the rest of the script, which has raised no flag because it has not run.";
    pub const UNTAKEN: &str =
        "These branches did not run, so the preview says nothing of them. On the pooled data they may:";
}

/// The site's half of a rehearsal, inside its confined process. The caller runs the study against it.
pub struct RehearsalSite {
    pub study: Study,
    /// The only folder that the process can write in.
    pub folder: PathBuf,
    /// Where the study's inputs are kept, in their order. It is empty if they were not sent.
    pub inputs: Vec<PathBuf>,
    pub max_result_bytes: ByteSize,
    /// Takes the worker's end of each new connection.
    pub pipes: mpsc::UnboundedSender<DuplexStream>,
    /// The worker serves until this is dropped.
    pub runtime: Runtime,
}

impl Steward {
    /// Runs `fedra approvals rehearse` on a request, and reads what it leaves in its folder. `in_force` is the hash of the
    /// configuration that the worker follows, if one is running.
    pub fn rehearse(&self, request: &Request, in_force: Option<&str>) -> Result<RehearsalReport> {
        let cannot_start = |cause: io::Error| usage(format!("cannot start the rehearsal: {cause}"));
        let file = std::path::absolute(&self.file).map_err(cannot_start)?;
        // Read by the same path as the rehearsal reads it, so that the two know each query by the same fingerprint.
        let config = Config::read(&file)?;
        if in_force.is_some_and(|in_force| config.hash() != Some(in_force)) {
            return Err(usage(format!(
                "{} has changed, and the worker still follows the old rules",
                self.file.display()
            ))
            .with_help("reload the worker with SIGHUP, so that the preview shows what a job could do"));
        }
        memory::set_budget(rehearsal_budget(&config) as usize);
        let (ours, theirs) = UnixStream::pair().map_err(cannot_start)?;
        let (failed, failures) = std::sync::mpsc::channel();
        // The thread is not waited for, since a query may outlast the rehearsal's time.
        std::thread::spawn(move || relay::serve(ours, &config, |error| drop(failed.send(error))));

        let report = self.run_process(request, &file, theirs).map_err(cannot_start)?;
        // A preview without the rows would show that nothing leaves.
        match failures.try_recv() {
            Ok(error) => Err(Error { kind: ErrorKind::Usage, ..error.within("cannot rehearse the script") }),
            Err(_) => Ok(report),
        }
    }

    fn run_process(&self, request: &Request, config_file: &Path, relay: UnixStream) -> io::Result<RehearsalReport> {
        let seconds = self.config.limits.rehearsal_seconds.get();
        let (folder, _in_use) = self.approvals.scratch_folder()?;
        let create = |name| File::create(folder.path().join(name));
        let read = |name| {
            let mut bytes = Vec::new();
            File::open(folder.path().join(name))?.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let mut command = Command::new(OWN_PROGRAM);
        command.args(["approvals", "rehearse", request.id.as_str(), "--config"]).arg(config_file);
        command.current_dir(folder.path()).env_clear().stdin(OwnedFd::from(relay));
        command.stdout(create(BRANCHES_FILE)?).stderr(create(FAILURE_FILE)?);
        let status = wait_or_kill(command.spawn()?, Duration::from_secs(seconds.into()))?;

        let stderr = read(FAILURE_FILE)?;
        let failure = match status.map(|status| (status.success(), status.signal())) {
            Some((true, _)) => None,
            Some((false, None)) if stderr.contains("not enough memory") => {
                Some(format!("{stderr}A rehearsal has a budget of its own (`limits.rehearsal_memory`)."))
            }
            Some((false, None)) => Some(stderr),
            Some((false, Some(signal))) => Some(format!(
                "it was ended by signal {signal}, as when it passes its memory (`limits.rehearsal_memory`)\n{stderr}"
            )),
            None => Some(format!("it was stopped after {seconds} s (`limits.rehearsal_seconds`)")),
        };
        let preview = Preview::read(&folder.path().join(Config::REHEARSAL_LOG), &request.study, &self.config);
        Ok(RehearsalReport { preview, failure, untaken_branches: read(BRANCHES_FILE)? })
    }

    /// The start of `fedra approvals rehearse`: confines this process to its working folder for good, and starts a
    /// worker in it. The process must have one thread.
    pub fn enter_rehearsal(self, study_id: &str) -> Result<RehearsalSite> {
        let (config, approvals) = (Arc::into_inner(self.config).expect("this process has one thread"), self.approvals);
        let id = StudyId::parse(study_id).ok_or_else(|| usage("`fedra approvals show` runs this command"))?;
        let study = approvals.study(&id)?;
        let folder = std::env::current_dir().map_err(|cause| usage(cause.to_string()))?;
        let inputs = approvals.inputs(&id, &study).unwrap_or_default();
        let parent = io::stdin().as_fd().try_clone_to_owned().map_err(|cause| usage(cause.to_string()))?;
        let budget = rehearsal_budget(&config);
        memory::set_budget(budget as usize);

        let files = config.data_sets().filter_map(|(_, it)| it.origin.file());
        let data = files.flat_map(|file| [file.to_owned(), file.with_added_extension("mtd")]);
        let data = data.chain(config.data_sets().filter_map(|(_, it)| it.origin.work_folder().map(Path::to_owned)));
        let seconds = config.limits.rehearsal_seconds.get().into();
        // If the folder cannot be made, only a rehearsal that needs it fails.
        let spool = config.spool_folder();
        drop(make_private_folder(&spool));
        let file_bytes = MAX_DISK.0.max(Quota::new(&spool, config.spool.quota).limit());
        let limits = ResourceLimits { seconds, budget, file_bytes };
        sandbox::enter(&[&folder, &spool], data.chain(inputs.iter().cloned()), limits)?;

        let state = WorkerState::new(config.for_rehearsal(&study, &folder)?, None)?;
        state.catalog.snapshots.relay.get_or_init(|| Relay::new(parent.into()));
        let server = Server::new(state);
        let (runtime, (pipes, incoming)) = (fedra_net::runtime()?, mpsc::unbounded_channel());
        runtime.spawn(server.serve_pipes(incoming));
        Ok(RehearsalSite { study, folder, inputs, max_result_bytes: MAX_DISK, pipes, runtime })
    }
}

/// The memory budget of a rehearsal, and of the steward's process while that runs a query for it.
fn rehearsal_budget(config: &Config) -> u64 {
    // Read before any rehearsal has lowered it.
    static MACHINE_BUDGET: LazyLock<u64> = LazyLock::new(|| memory::budget() as u64);
    let site_budget = config.memory.map_or(*MACHINE_BUDGET, |size| size.0);
    config.limits.rehearsal_memory.map_or(site_budget / 2, |size| size.0)
}

/// Waits for the process for up to `limit`. Returns None if it had to be killed.
fn wait_or_kill(mut process: Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < limit {
        if let Some(status) = process.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(CHECK_EVERY);
    }
    process.kill()?;
    process.wait()?;
    Ok(None)
}
