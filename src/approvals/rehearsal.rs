//! Rehearses a study on the site's own data, in a process of its own. That process plays coordinator and sites, and
//! writes an audit log into a folder that is deleted afterwards. Only the steward sees what came of it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use fedra_common::{Error, Result, memory};
use fedra_coordinator::folder::Folder;
use fedra_coordinator::{Job, Rehearsal};
use fedra_dml::library;
use fedra_worker::approval::{Approvals, Preview, StudyId};
use fedra_worker::config::Config;
use fedra_worker::{Worker, WorkerState};

use super::Request;
use super::sandbox::{self, Caps};
use crate::{serve, usage};

/// In the rehearsal's folder: what its process says of a failure, and of the branches that it did not take.
const FAILURE_FILE: &str = "failure";
const BRANCHES_FILE: &str = "branches";
const MAX_REPORT_BYTES: u64 = 4000;

/// For the files that the script writes, and for any one file of the rehearsal.
const DISK: ByteSize = ByteSize::gb(4);

const CHECK_EVERY: Duration = Duration::from_millis(10);

pub struct Rehearsed {
    pub preview: Preview,
    /// Why it did not get to the end of the script.
    pub failure: Option<String>,
    /// A line for each branch of the script that did not run.
    pub untaken_branches: String,
}

/// `file` is where `config` was read from.
pub(super) fn run(file: &Path, config: &Config, approvals: &Approvals, request: &Request) -> Result<Rehearsed> {
    let seconds = config.limits.rehearsal_seconds.get();
    let rehearse = || {
        let (folder, _in_use) = approvals.scratch_folder()?;
        let create = |name| File::create(folder.path().join(name));
        let read = |name| {
            let mut bytes = Vec::new();
            File::open(folder.path().join(name))?.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["approvals", "rehearse", request.id.as_str(), "--config"]).arg(std::path::absolute(file)?);
        command.current_dir(folder.path()).env_clear().stdin(Stdio::null());
        command.stdout(create(BRANCHES_FILE)?).stderr(create(FAILURE_FILE)?);
        let status = wait(command.spawn()?, Duration::from_secs(seconds.into()))?;

        let said = read(FAILURE_FILE)?;
        let failure = match status.map(|status| (status.success(), status.signal())) {
            Some((true, _)) => None,
            Some((false, None)) => Some(said),
            Some((false, Some(signal))) => Some(format!(
                "it was ended by signal {signal}, as when it passes its memory (`limits.rehearsal_memory`)\n{said}"
            )),
            None => Some(format!("it was stopped after {seconds} s (`limits.rehearsal_seconds`)")),
        };
        let preview = Preview::read(&folder.path().join(Config::REHEARSAL_LOG), &request.study, config);
        Ok(Rehearsed { preview, failure, untaken_branches: read(BRANCHES_FILE)? })
    };
    rehearse().map_err(|cause: io::Error| usage(format!("cannot start the rehearsal: {cause}")))
}

/// None if the process had to be stopped.
fn wait(mut process: Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < limit {
        if let Some(status) = process.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(CHECK_EVERY);
    }
    process.kill().and_then(|()| process.wait()).map(|_| None)
}

/// The rehearsal's own process. It is confined before it parses the script.
pub(super) fn perform(config: Config, approvals: &Approvals, id: &str) -> Result<()> {
    let id = StudyId::parse(id).ok_or_else(|| usage("`fedra approvals show` runs this command"))?;
    let (study, folder) = (approvals.study(&id)?, std::env::current_dir().map_err(|cause| usage(cause.to_string()))?);
    let inputs = approvals.inputs(&id, &study).unwrap_or_default();
    let site_budget = config.memory.map_or(memory::budget() as u64, |size| size.0);
    let budget = config.limits.rehearsal_memory.map_or(site_budget / 2, |size| size.0);
    memory::set_budget(budget as usize);

    let data = config.data_sets().flat_map(|(_, it)| [it.path.clone(), it.path.with_added_extension("mtd")]);
    let caps = Caps { seconds: config.limits.rehearsal_seconds.get().into(), budget, file_bytes: DISK.0 };
    sandbox::enter(&folder, data.chain(inputs.iter().cloned()), caps)?;

    let worker = Worker::new(WorkerState::new(config.for_rehearsal(&study, &folder))?, Worker::DEFAULT_LEASE);
    let (runtime, (pipes, incoming)) = (serve::runtime()?, tokio::sync::mpsc::unbounded_channel());
    runtime.spawn(worker.serve_pipes(incoming));

    let files = study.files.iter().filter(|file| !library::is_library_name(&file.name));
    let files: Vec<_> = files.map(|file| (file.name.as_str(), file.text.as_str())).collect();
    let stand_ins = study.other_sites.iter().map(|site| &site.name);
    let job = Job {
        analyst: study.analyst.clone(),
        arguments: study.arguments.clone().into_iter().collect(),
        federation: Rehearsal::federation(study.site_name(), study.address.clone(), stand_ins, pipes),
        folder: Folder::for_rehearsal(&folder, study.inputs.iter().map(|it| it.path.as_str()).zip(inputs), DISK)?,
        ..Job::default()
    };
    match job.run_files(&files, &mut io::sink(), &mut io::sink()) {
        Ok(stats) => super::print(&stats.untaken_branches.join("\n")),
        Err(failure) => {
            drop(writeln!(io::stderr(), "{failure}"));
            std::process::exit(fedra_coordinator::exit_status(failure.kind).into());
        }
    }
    if study.files.iter().any(|file| library::is_library_name(&file.name) && !library::has(&file.name, &file.text)) {
        return Err(Error::invalid("it ran with this site's library, and the coordinator has another"));
    }
    Ok(())
}
