//! The previews that the page has asked for. Each is made by the steward's own command in a process of its own, so the
//! worker still parses no script, and a rehearsal's queries and memory are not the worker's.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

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
    basis: (String, usize),
    /// The report, or the lines that say why there is none.
    pub outcome: SetOnce<Result<RehearsalReport, Vec<String>>>,
}

impl Rehearsal {
    pub fn start_time(&self) -> String {
        minute(self.started)
    }
}

impl Default for Rehearsals {
    fn default() -> Self {
        Self { kept: Mutex::default(), turn: Arc::new(Semaphore::new(1)) }
    }
}

impl Rehearsals {
    /// The study's latest rehearsal, unless the rules have changed or a decision was taken since it began.
    pub fn current(&self, request: &Request, config: &Config) -> Option<Arc<Rehearsal>> {
        self.kept().get(&request.id).filter(|it| it.basis == basis(request, config)).cloned()
    }

    pub fn recent_or_new(&self, request: &Request, config: &Config) -> Arc<Rehearsal> {
        let recent = self.current(request, config).filter(|it| now() - it.started < MAX_AGE);
        recent.unwrap_or_else(|| self.start(request, config))
    }

    /// Starts a rehearsal in the background, unless one is under way.
    pub fn start(&self, request: &Request, config: &Config) -> Arc<Rehearsal> {
        let (mut kept, basis) = (self.kept(), basis(request, config));
        if let Some(running) = kept.get(&request.id).filter(|it| it.basis == basis && !it.outcome.initialized()) {
            return running.clone();
        }
        let oldest = kept.iter().min_by_key(|(_, it)| it.started).map(|(id, _)| id.clone());
        if let Some(oldest) = oldest.filter(|_| kept.len() >= MAX_KEPT) {
            kept.remove(&oldest);
        }
        let token = format!("{:016x}", rand::random::<u64>());
        let rehearsal = Arc::new(Rehearsal { token, started: now(), basis, outcome: SetOnce::new() });
        kept.insert(request.id.clone(), rehearsal.clone());

        let file = config.origin.as_ref().map(|(file, _)| file.clone()).unwrap_or_default();
        let (id, turn, own) = (request.id.clone(), self.turn.clone(), rehearsal.clone());
        tokio::spawn(async move {
            let turn = turn.acquire_owned().await;
            tokio::task::spawn_blocking(move || {
                let lines = |failure: String| failure.lines().map(escape_unprintable).collect();
                drop(own.outcome.set(run_command(&file, &id).map_err(lines)));
                drop(turn);
            });
        });
        rehearsal
    }

    fn kept(&self) -> MutexGuard<'_, BTreeMap<StudyId, Arc<Rehearsal>>> {
        self.kept.lock().expect("never poisoned")
    }
}

fn basis(request: &Request, config: &Config) -> (String, usize) {
    (config.origin.as_ref().map(|(_, hash)| hash.clone()).unwrap_or_default(), request.ledger.decisions.len())
}

fn run_command(config_file: &Path, id: &StudyId) -> Result<RehearsalReport, String> {
    let mut command = Command::new(OWN_PROGRAM);
    command.args(["approvals", "preview", id.as_str(), "--config"]).arg(config_file).stdin(Stdio::null());
    let ran = command.output().map_err(|cause| format!("cannot start the rehearsal: {cause}"))?;
    if !ran.status.success() {
        return Err(format!("{}({})", String::from_utf8_lossy(&ran.stderr), ran.status));
    }
    serde_json::from_slice(&ran.stdout).map_err(|cause| format!("cannot read the rehearsal's report: {cause}"))
}
