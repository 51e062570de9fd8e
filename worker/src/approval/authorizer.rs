//! The worker's side of approval: lets approved jobs through, keeps the studies of the others for the steward, and puts
//! the steward's decisions in the audit log.

use std::sync::Arc;

use fedra_common::memory::Buffer;
use fedra_common::{Error, ErrorKind, Result, bail, ensure};
use fedra_proto::{self as proto, unapproved};
use time::OffsetDateTime;

use super::store::FileVersion;
use super::{ApprovalStatus, Approvals, Decision, Ledger, Scope, Study, StudyId, Terms, Verdict};
use crate::audit::{AuditLog, Caller, DecisionRecord, Event, sha256};

/// The most bytes in a study's names, texts and arguments.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_WAITING: usize = 100;
const MAX_WAITING_PER_ANALYST: usize = 20;

pub struct Authorizer {
    approvals: Approvals,
    audit_log: AuditLog,
}

/// An approval, as one job last read it from the ledger.
pub struct CachedApproval {
    ledger: FileVersion,
    until: OffsetDateTime,
    scope: Arc<Scope>,
}

/// A study as a coordinator has sent it.
pub struct Submission {
    pub study: proto::Study,
    /// The bytes of its input files, one file after the other.
    pub inputs: Option<Buffer<u8>>,
}

impl Authorizer {
    pub fn new(approvals: Approvals, audit_log: AuditLog) -> Self {
        Self { approvals, audit_log }
    }

    /// Brings the store and the audit log up to date with what happened while no worker ran.
    pub fn recover(&self) -> Result<()> {
        for fault in self.approvals.upgrade()? {
            tracing::warn!("an approval of an earlier version cannot be read, and allows nothing: {fault}");
        }
        let withdrawn = |script| Event::Withdrawn(DecisionRecord { script, ..DecisionRecord::default() });
        self.approvals.log_old_withdrawals(|script| self.audit_log.record(withdrawn(script)))?;
        self.log_decisions()
    }

    pub fn waiting(&self) -> Vec<StudyId> {
        let is_waiting =
            |id: &StudyId| self.approvals.ledger(id).is_ok_and(|it| it.status() == ApprovalStatus::Waiting);
        self.approvals.all().unwrap_or_default().into_iter().filter(is_waiting).collect()
    }

    /// Puts new decisions in the audit log. A study that cannot be read is passed over: it approves nothing, and the
    /// steward's list shows it.
    pub fn log_decisions(&self) -> Result<()> {
        for id in self.approvals.unlogged()? {
            let _ = self.log(&id);
        }
        Ok(())
    }

    fn log(&self, id: &StudyId) -> Result<()> {
        let Study { peer, analyst, .. } = self.approvals.study(id)?;
        self.approvals.update(id, |ledger| {
            for Decision { by, verdict, .. } in ledger.decisions.iter().skip(ledger.logged).cloned() {
                let (script, peer, analyst) = (id.hash().into(), peer.clone(), Some(analyst.clone()));
                let decided = DecisionRecord { script, peer, analyst, by, ..DecisionRecord::default() };
                self.audit_log.record(match verdict {
                    Verdict::Approved(terms) => Event::Approved(DecisionRecord { terms: Some(terms), ..decided }),
                    Verdict::Rejected { reason } => Event::Rejected(DecisionRecord { reason, ..decided }),
                    Verdict::Withdrawn => Event::Withdrawn(decided),
                })?;
            }
            ledger.logged = ledger.decisions.len();
            Ok(())
        })
    }

    /// The caller's study, if the site has it. A decision is in force only once the audit log has it.
    fn find(&self, caller: &Caller) -> Result<Option<(StudyId, Ledger)>> {
        let Some(id) = id_of(caller).filter(|id| self.approvals.has(id)) else { return Ok(None) };
        let ledger = self.approvals.ledger(&id).map_err(unreadable)?;
        if ledger.logged < ledger.decisions.len() {
            self.log(&id).map_err(unreadable)?;
        }
        Ok(Some((id, ledger)))
    }

    /// Why a new job of this caller's may not run: the status of its study, and whether the site has its input files.
    /// `None` if it is approved.
    pub fn missing_approval(&self, caller: &Caller) -> Result<Option<(unapproved::Status, bool)>> {
        let Some((id, ledger)) = self.find(caller)? else { return Ok(Some((unapproved::Status::NotAsked, false))) };
        let has_inputs = || self.approvals.study(&id).is_ok_and(|study| self.approvals.inputs(&id, &study).is_some());
        Ok(match ledger.status() {
            ApprovalStatus::Approved => None,
            ApprovalStatus::Waiting => Some((unapproved::Status::Waiting, has_inputs())),
            ApprovalStatus::Rejected => Some((unapproved::Status::Rejected, true)),
            ApprovalStatus::Expired | ApprovalStatus::UsedUp | ApprovalStatus::Withdrawn => {
                Some((unapproved::Status::NotAsked, has_inputs()))
            }
        })
    }

    /// The columns that a job's approval covers now. `approval` caches the ledger's entry until the ledger changes.
    pub fn scope(&self, caller: &Caller, approval: &mut Option<CachedApproval>) -> Result<Arc<Scope>> {
        let approval = match approval.take_if(|approval| approval.ledger.is_current()) {
            Some(unchanged) => approval.insert(unchanged),
            None => approval.insert(self.read_approval(caller)?),
        };
        if OffsetDateTime::now_utc() >= approval.until {
            Err(not_approved("its approval has expired"))
        } else {
            Ok(approval.scope.clone())
        }
    }

    fn read_approval(&self, caller: &Caller) -> Result<CachedApproval> {
        // The version is taken first, so that a change during the reading shows at the next request.
        let version = id_of(caller).and_then(|id| self.approvals.ledger_version(&id));
        let decision = self.find(caller)?.and_then(|(_, mut ledger)| ledger.decisions.pop());
        match version.zip(decision.map(|decision| decision.verdict)) {
            Some((ledger, Verdict::Approved(Terms { until, scope, .. }))) => {
                Ok(CachedApproval { ledger, until, scope: scope.into() })
            }
            Some((_, Verdict::Rejected { .. } | Verdict::Withdrawn)) => Err(not_approved("it is no longer approved")),
            None => Err(not_approved("it is not approved")),
        }
    }

    /// Takes one of the approval's runs for a job that begins to compute.
    pub fn count_run(&self, caller: &Caller) -> Result<()> {
        let id = id_of(caller).ok_or_else(|| not_approved("it is not approved"))?;
        let count = |ledger: &mut Ledger| {
            let is_approved = ledger.status() == ApprovalStatus::Approved;
            if is_approved {
                ledger.runs = ledger.runs.saturating_add(1);
            }
            Ok(is_approved)
        };
        if self.approvals.update(&id, count).map_err(unreadable)? {
            Ok(())
        } else {
            Err(not_approved("its approval has no run left"))
        }
    }

    /// Notes the numbers of rows and of people in a data set that a job opens. The same script on two exports that
    /// differ by a few would give their records as the difference of its results, so that takes a new approval.
    pub fn check_size(&self, caller: &Caller, data_set: &str, size: [usize; 2], min_rows: u32) -> Result<()> {
        let id = id_of(caller).ok_or_else(|| not_approved("it is not approved"))?;
        let is_near =
            |earlier: &[usize; 2]| (0..2).any(|at| (1..min_rows as usize).contains(&size[at].abs_diff(earlier[at])));
        let note = |ledger: &mut Ledger| {
            let sizes = ledger.sizes.entry(data_set.into()).or_default();
            let is_safe = !sizes.iter().any(is_near);
            if is_safe {
                sizes.insert(size);
            }
            Ok(is_safe)
        };
        if self.approvals.update(&id, note).map_err(unreadable)? {
            return Ok(());
        }
        let message = format!(
            "{data_set:?} has grown or shrunk so little since this script last ran that the two results would tell of \
             single people (`require_approval`)"
        );
        let remedy =
            format!("wait for more rows, or ask its steward to run `fedra approvals approve {}` again", id.hash());
        Err(Error::new(ErrorKind::Refused, message).with_help(remedy))
    }

    /// Keeps the study for the steward if it can, and gives the refusal that tells the analyst where things stand.
    pub fn refuse(&self, caller: &Caller, submission: Result<Submission>) -> Error {
        let ledger = self.find(caller).ok().flatten().map(|(_, ledger)| ledger);
        let reason = match ledger.as_ref().and_then(Ledger::verdict) {
            Some(Verdict::Rejected { reason }) => {
                let reason = reason.as_ref().map_or("and gave no reason".into(), |reason| format!("saying {reason:?}"));
                return Error::new(ErrorKind::Refused, format!("its steward has rejected this script, {reason}"))
                    .with_help("change the script, or speak to the steward");
            }
            Some(Verdict::Approved(terms)) if terms.has_expired() => "the approval of this script has expired",
            Some(Verdict::Approved(_)) => "the approval of this script has no run left",
            Some(Verdict::Withdrawn) => "the approval of this script was withdrawn",
            None => "it runs only scripts that its steward has approved",
        };
        let remedy = match submission.and_then(|submission| self.enqueue(caller, submission)) {
            Ok(()) => format!(
                "the script now waits there: ask its steward to read it and run `fedra approvals approve {}`",
                caller.script
            ),
            Err(error) => {
                tracing::warn!("a script was not kept for approval: {error}");
                format!("the site could not keep it for its steward: {}", error.message)
            }
        };
        Error::new(ErrorKind::Refused, format!("{reason} (`require_approval`)")).with_help(remedy)
    }

    fn enqueue(&self, caller: &Caller, Submission { study, inputs }: Submission) -> Result<()> {
        let study = Study::new(caller, study);
        ensure!(study.text_bytes() <= MAX_TEXT_BYTES, "it is over {} MiB", MAX_TEXT_BYTES >> 20);
        let Some(id) = id_of(caller).filter(|id| id.hash() == study.hash()) else {
            bail!("its texts do not have the hash that the job stated");
        };
        let inputs = inputs.as_deref().map(|bytes| split(bytes, &study)).transpose()?;

        let (approvals, _lock) = (&self.approvals, self.approvals.lock()?);
        let known = approvals.has(&id).then(|| approvals.ledger(&id)).transpose().map_err(unreadable)?;
        let begins_to_wait = known.as_ref().is_none_or(|ledger| {
            matches!(ledger.status(), ApprovalStatus::Expired | ApprovalStatus::UsedUp | ApprovalStatus::Withdrawn)
        });
        if begins_to_wait {
            self.check_queue_length(&study)?;
        }
        for (number, bytes) in (1..).zip(inputs.into_iter().flatten()) {
            approvals.write_input(&id, number, bytes)?;
        }
        if begins_to_wait {
            // A study that is sent again has the same texts, but the other sites' sizes may be newer.
            approvals.write_study(&id, &study)?;
            let mut ledger = known.unwrap_or_else(Ledger::new);
            ledger.is_asked = true;
            approvals.write_ledger(&id, &ledger)?;
            tracing::info!(script = id.hash(), analyst = study.analyst, "a script waits for approval");
        }
        Ok(())
    }

    fn check_queue_length(&self, study: &Study) -> Result<()> {
        let waiting = self.waiting();
        let is_own =
            |id: &&StudyId| StudyId::new(id.hash(), study.peer.as_deref(), &study.analyst).as_ref() == Some(id);
        ensure!(
            waiting.len() < MAX_WAITING && waiting.iter().filter(is_own).count() < MAX_WAITING_PER_ANALYST,
            "{MAX_WAITING} scripts may wait, {MAX_WAITING_PER_ANALYST} of them from one analyst, so ask the steward to \
             approve or reject some"
        );
        Ok(())
    }
}

fn id_of(caller: &Caller) -> Option<StudyId> {
    StudyId::new(&caller.script, caller.peer.as_deref(), &caller.analyst)
}

/// Cuts the bytes that came with a study into its input files, and checks their hashes.
fn split<'a>(mut bytes: &'a [u8], study: &Study) -> Result<Vec<&'a [u8]>> {
    let files = study.inputs.iter().map(|input| {
        let file = bytes.split_off(..input.bytes as usize).filter(|file| sha256(file) == input.sha256);
        file.ok_or_else(|| Error::invalid("an input file does not have the hash that the job stated"))
    });
    files.collect()
}

fn not_approved(reason: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("it does not run this job's script: {reason} (`require_approval`)"))
        .with_help("run it again, so that it waits there for its steward")
}

/// The refusal for a store that cannot be used. The cause names the site's files, so only its own log has that.
fn unreadable(cause: Error) -> Error {
    tracing::error!("{cause}");
    Error::new(
        ErrorKind::Refused,
        "it cannot read or record its steward's decision on this script (`require_approval`)",
    )
    .with_help("tell its steward, whose log has the cause")
}
