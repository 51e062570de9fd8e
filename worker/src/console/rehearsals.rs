//! The previews that the page has asked for. Each is made by the steward's own command in a process of its own, so the
//! worker still parses no script, and a rehearsal's queries and memory are not the worker's.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, mem};

use time::OffsetDateTime;
use tokio::sync::{Semaphore, SetOnce};

use super::page::minute;
use crate::approval::{StudyId, escape_unprintable, now};
use crate::config::Config;
use crate::steward::{OWN_PROGRAM, RehearsalReport, Request};

/// More than can wait at a site.
const MAX_KEPT: usize = 128;

/// After this long a study is rehearsed anew when it is opened, since the data may have changed.
const MAX_AGE: Duration = Duration::from_secs(3600);

pub struct Rehearsals {
    kept: Mutex<BTreeMap<StudyId, Arc<Rehearsal>>>,
    /// One runs at a time, since each may take half of the site's memory.
    turn: Arc<Semaphore>,
}

pub struct Rehearsal {
    /// A form names the preview that its page showed by this.
    pub token: String,
    started: OffsetDateTime,
    /// The hash of the site's configuration, and the number of decisions on the study, when it began.
    config: String,
    decisions: usize,
    process: Mutex<Process>,
    /// The report, or the lines that say why there is none.
    pub outcome: SetOnce<Result<RehearsalReport, Vec<String>>>,
}

enum Process {
    Queued,
    Running(Child),
    Ended,
}

impl Default for Rehearsals {
    fn default() -> Self {
        Self { kept: Mutex::default(), turn: Arc::new(Semaphore::new(1)) }
    }
}

impl Rehearsals {
    /// The study's latest rehearsal, unless the rules have changed or a decision was taken since it began. Such a one
    /// is stopped, so that it holds up no other.
    pub fn current(&self, request: &Request, config: &Config) -> Option<Arc<Rehearsal>> {
        let latest = self.kept().get(&request.id)?.clone();
        if config.hash() == Some(&latest.config) && latest.decisions == request.ledger.decisions.len() {
            return Some(latest);
        }
        latest.stop();
        None
    }

    pub fn recent_or_new(&self, request: &Request, config: &Config) -> Arc<Rehearsal> {
        let recent = self.current(request, config).filter(|it| now() - it.started < MAX_AGE);
        recent.unwrap_or_else(|| self.start(request, config))
    }

    /// Starts a rehearsal in the background, in place of any earlier one of this study.
    pub fn start(&self, request: &Request, config: &Config) -> Arc<Rehearsal> {
        let (file, hash) = config.origin.clone().unwrap_or_default();
        let rehearsal = Arc::new(Rehearsal {
            token: format!("{:016x}", rand::random::<u64>()),
            started: now(),
            config: hash,
            decisions: request.ledger.decisions.len(),
            process: Mutex::new(Process::Queued),
            outcome: SetOnce::new(),
        });
        let mut kept = self.kept();
        let oldest = kept.iter().min_by_key(|(_, it)| it.started).map(|(id, _)| id.clone());
        let evicted = oldest.filter(|_| kept.len() >= MAX_KEPT).and_then(|id| kept.remove(&id));
        for replaced in evicted.into_iter().chain(kept.insert(request.id.clone(), rehearsal.clone())) {
            replaced.stop();
        }

        let (id, turn, own) = (request.id.clone(), self.turn.clone(), rehearsal.clone());
        tokio::spawn(async move {
            let turn = turn.acquire_owned().await;
            tokio::task::spawn_blocking(move || {
                let outcome =
                    own.run(&file, &id).map_err(|cause| cause.to_string().lines().map(escape_unprintable).collect());
                drop(own.outcome.set(outcome));
                drop(turn);
            });
        });
        rehearsal
    }

    fn kept(&self) -> MutexGuard<'_, BTreeMap<StudyId, Arc<Rehearsal>>> {
        self.kept.lock().expect("never poisoned")
    }
}

impl Rehearsal {
    pub fn start_time(&self) -> String {
        minute(self.started)
    }

    pub fn is_queued(&self) -> bool {
        matches!(*self.process(), Process::Queued)
    }

    fn run(&self, config_file: &Path, id: &StudyId) -> io::Result<RehearsalReport> {
        let (mut reader, writer) = io::pipe()?;
        {
            let mut process = self.process();
            if !matches!(*process, Process::Queued) {
                return Err(io::Error::other("it was stopped"));
            }
            let mut command = Command::new(OWN_PROGRAM);
            command.args(["approvals", "preview", id.as_str(), &self.config, "--config"]).arg(config_file);
            *process =
                Process::Running(command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?);
        }
        let printed = io::read_to_string(&mut reader);
        self.stop();
        // The report is the last line, after any warnings. Without one, all that was printed says why.
        let printed = printed?;
        let report = printed.lines().last().and_then(|line| serde_json::from_str(line).ok());
        report.ok_or_else(|| io::Error::other(if printed.is_empty() { "it was stopped" } else { &printed }))
    }

    /// Ends the command. The confined process that it has started ends with it.
    fn stop(&self) {
        if let Process::Running(mut child) = mem::replace(&mut *self.process(), Process::Ended) {
            drop(child.kill());
            drop(child.wait());
        }
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().expect("never poisoned")
    }
}
