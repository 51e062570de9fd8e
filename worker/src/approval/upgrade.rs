//! Moves approvals of version 1 into the store. Each was one file, named by its hash, under `waiting` or `approved`.
//! An empty file under `logged` meant that the audit log had the approval.

use fedra_common::{Result, ensure};
use serde::Deserialize;
use time::OffsetDateTime;

use super::store::{self, is_hash};
use super::{Approvals, Ledger, Scope, Study, StudyId, Terms, VERSION, Verdict, now};

const LOGGED: &str = "logged";

#[derive(Deserialize)]
struct Record {
    approved_by: Option<String>,
    #[serde(flatten)]
    study: Study,
}

impl Approvals {
    /// Moves every approval of version 1 into the store. Gives the errors of the files that had to stay where they are.
    pub fn upgrade(&self) -> Result<Vec<fedra_common::Error>> {
        let mut faults = Vec::new();
        for state in ["approved", "waiting"] {
            for hash in self.names_in(state)?.iter().filter(|name| is_hash(name)) {
                if let Err(fault) = self.upgrade_one(state, hash) {
                    faults.push(fault);
                }
            }
        }
        Ok(faults)
    }

    fn upgrade_one(&self, state: &str, hash: &str) -> Result<()> {
        let (_lock, path, marker) =
            (self.lock()?, self.folder.join(state).join(hash), self.folder.join(LOGGED).join(hash));
        let Record { approved_by, study } = store::read(&path, 1)?;
        ensure!(study.hash() == hash, "{}: its texts do not have this hash", path.display());
        let id = StudyId::new(hash, study.peer.as_deref(), &study.analyst).expect("it is a hash");
        let mut ledger = Ledger::new();
        if state == "approved" {
            // An approval of version 1 names no columns and no date, so it expires now.
            let terms = Terms { until: now(), runs: None, scope: Scope::default() };
            ledger.decide(Verdict::Approved(terms), approved_by);
            if let Ok(written) = path.metadata().and_then(|file| file.modified()) {
                ledger.decisions[0].time = OffsetDateTime::from(written).truncate_to_second();
            }
            ledger.logged = usize::from(marker.exists());
        }
        if !self.has(&id) {
            self.write_study(&id, &Study { v: VERSION, ..study })?;
            self.write_ledger(&id, &ledger)?;
        }
        if state == "approved" {
            self.remove(&marker)?;
        }
        self.remove(&path)
    }

    /// Calls `log` with the hash of each approval of version 1 that was withdrawn while no worker ran.
    pub(super) fn log_old_withdrawals(&self, log: impl Fn(String) -> Result<()>) -> Result<()> {
        for hash in self.names_in(LOGGED)? {
            if is_hash(&hash) && !self.folder.join("approved").join(&hash).exists() {
                log(hash.clone())?;
                self.remove(&self.folder.join(LOGGED).join(hash))?;
            }
        }
        Ok(())
    }
}
