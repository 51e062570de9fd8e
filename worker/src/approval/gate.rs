//! The worker's side of approval: keeps what it refuses, and puts the steward's decisions in the audit log.

use std::fs::{self, File};
use std::sync::Mutex;

use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_proto::Script;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Approvals, Record, Standing, Text, VERSION, is_hash};
use crate::audit::{Caller, Event};

/// Has an empty file for each approval that is in the audit log. Only then is it in force.
const LOGGED: &str = "logged";

/// Of names, texts and arguments.
const MAX_SCRIPT_BYTES: usize = 1 << 20;
const MAX_WAITING: usize = 100;
const MAX_WAITING_PER_ANALYST: usize = 20;

pub struct Gate {
    approvals: Approvals,
    /// Held while the folder changes.
    changing: Mutex<()>,
}

impl Gate {
    pub fn new(approvals: Approvals) -> Self {
        Self { approvals, changing: Mutex::default() }
    }

    /// Cheap enough for every request.
    pub fn is_open_to(&self, hash: &str) -> bool {
        is_hash(hash)
            && self.approvals.path(Standing::Approved, hash).exists()
            && self.approvals.folder.join(LOGGED).join(hash).exists()
    }

    pub fn waiting(&self) -> usize {
        self.approvals.hashes(Standing::Waiting.name()).map_or(0, |hashes| hashes.len())
    }

    /// Records the approvals and withdrawals since the last call, be that before a restart.
    pub fn log_decisions(&self, record: impl Fn(Event) -> Result<()>) -> Result<()> {
        let (approvals, _changing) = (&self.approvals, self.changing.lock().expect("never poisoned"));
        let (approved, logged) = (approvals.hashes(Standing::Approved.name())?, approvals.hashes(LOGGED)?);
        let marks = approvals.folder.join(LOGGED);
        for script in logged.iter().filter(|hash| approved.binary_search(hash).is_err()) {
            record(Event::Withdrawn { script: script.clone() })?;
            approvals.remove(&marks.join(script))?;
        }
        for script in approved.iter().filter(|hash| logged.binary_search(hash).is_err()) {
            // A damaged file approves nothing, and the steward's list shows it.
            let Ok(Record { approved_by: by, .. }) = approvals.read(Standing::Approved, script) else { continue };
            fs::create_dir_all(&marks).map_err(|cause| approvals.unusable(cause))?;
            record(Event::Approved { script: script.clone(), by })?;
            File::create(marks.join(script)).map_err(|cause| approvals.unusable(cause))?;
        }
        Ok(())
    }

    /// Keeps the script for the steward if it can, and gives the refusal that tells the analyst what to do.
    pub fn refuse(&self, caller: &Caller, script: Option<Script>) -> Error {
        let hash = &caller.script;
        let remedy = match self.keep(caller, script) {
            Ok(()) => format!(
                "the script now waits there: ask its steward to read it and run `fedra approvals approve {hash}`, \
                 then run it again with the same files and arguments"
            ),
            Err(error) => {
                tracing::warn!("a script was not kept for approval: {error}");
                format!("the site could not keep it for its steward: {}", error.message)
            }
        };
        Error::new(ErrorKind::Refused, "it runs only scripts that its steward has approved (`require_approval`)")
            .with_help(remedy)
    }

    fn keep(&self, caller: &Caller, script: Option<Script>) -> Result<()> {
        let Script { files, arguments } = script.ok_or_else(|| Error::invalid("the coordinator did not send it"))?;
        let pairs = files.iter().map(|file| (&file.name, &file.text)).chain(&arguments);
        // An entry takes room even if it is empty.
        let bytes: usize = pairs.map(|(name, text)| name.len() + text.len() + 64).sum();
        ensure!(bytes <= MAX_SCRIPT_BYTES, "it is over {} MiB", MAX_SCRIPT_BYTES >> 20);
        let now = OffsetDateTime::now_utc().replace_nanosecond(0).expect("0 is in range");
        let record = Record {
            v: VERSION,
            received: now.format(&Rfc3339).expect("the time has every part"),
            peer: caller.peer.clone(),
            analyst: caller.analyst.clone(),
            approved_by: None,
            arguments: arguments.into_iter().collect(),
            files: files.into_iter().map(|file| Text { name: file.name, text: file.text }).collect(),
        };
        ensure!(record.hash() == caller.script, "its texts do not have the hash that the job stated");

        let (approvals, _changing) = (&self.approvals, self.changing.lock().expect("never poisoned"));
        let waiting = approvals.hashes(Standing::Waiting.name())?;
        if waiting.contains(&caller.script) {
            return Ok(());
        }
        let others = waiting.iter().filter_map(|hash| approvals.read(Standing::Waiting, hash).ok());
        let own = others.filter(|other| (&other.peer, &other.analyst) == (&record.peer, &record.analyst));
        ensure!(
            waiting.len() < MAX_WAITING && own.count() < MAX_WAITING_PER_ANALYST,
            "{MAX_WAITING} scripts may wait, {MAX_WAITING_PER_ANALYST} of them from one analyst, so ask the steward to \
             approve or withdraw some"
        );
        approvals.write(Standing::Waiting, &caller.script, &record)
    }
}
