//! What a steward does with the studies that analysts have sent: find, rehearse, approve, reject and withdraw them.
//! A `listing` is what there is to read of one, a `rehearsal` runs in a process that `sandbox` confines, and `terms`
//! settles the limits of an approval.
//!
//! The steward's commands and the steward's page both go through here, and share only the files of the approval store
//! with the rest of the daemon.

mod listing;
mod rehearsal;
mod sandbox;
mod terms;

use std::path::PathBuf;
use std::sync::Arc;

use fedra_common::Result;

pub use self::listing::{InputContents, Library, ListedFile, ListedInput, Listing};
pub(crate) use self::rehearsal::OWN_PROGRAM;
pub use self::rehearsal::{RehearsalReport, RehearsalSite};
pub use self::terms::{StatedTerms, parse_columns, parse_end};
use crate::approval::{ApprovalStatus, Approvals, Ledger, Scope, Study, StudyId, Terms, Verdict, escape_unprintable};
use crate::config::Config;
use crate::{audit, usage};

/// The longest reason for a rejection. It travels to the analyst in a header, which has little room.
pub(crate) const MAX_REASON_CHARS: usize = 500;

/// One site's approvals, with its configuration.
pub struct Steward {
    /// The file that `config` was read from.
    file: PathBuf,
    config: Arc<Config>,
    approvals: Approvals,
}

/// Picks the requests for one script.
pub struct Selector {
    /// The script's hash, or its first digits.
    pub hash: String,
    pub analyst: Option<String>,
    pub coordinator: Option<String>,
}

/// One analyst's request, through one coordinator, to run a script.
pub struct Request {
    pub id: StudyId,
    pub study: Study,
    pub ledger: Ledger,
}

impl Steward {
    /// Reads a site's configuration, which must require approval.
    pub fn open(file: PathBuf) -> Result<Self> {
        Self::of(Config::read(&file)?.into())
    }

    pub(crate) fn of(config: Arc<Config>) -> Result<Self> {
        let file = config.origin.as_ref().map(|(file, _)| file.clone()).unwrap_or_default();
        if !config.require_approval {
            return Err(usage(format!("{} does not require approval, so any script may run", file.display()))
                .with_help("take `require_approval = false` out of the file"));
        }
        Ok(Self { approvals: Approvals::of(&config), config, file })
    }

    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// The selected requests, of which there is at least one. Those that wait come first.
    pub fn requests(&self, Selector { hash, analyst, coordinator }: &Selector) -> Result<Vec<Request>> {
        let read = |id| Request::read(&self.approvals, id);
        let mut requests = self.approvals.find(hash)?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        requests.retain(|Request { study, .. }| {
            analyst.as_ref().is_none_or(|name| *name == study.analyst)
                && (coordinator.is_none() || *coordinator == study.peer)
        });
        requests.sort_by_key(|request| request.ledger.status());
        if requests.is_empty() {
            return Err(usage("this script has not come from that analyst and coordinator")
                .with_help("`fedra approvals list` shows who has sent it"));
        }
        Ok(requests)
    }

    pub fn only_request(&self, selector: &Selector) -> Result<Request> {
        let mut requests = self.requests(selector)?;
        if requests.len() > 1 {
            let senders: Vec<_> = requests.iter().map(Request::sender).collect();
            return Err(usage(format!("this script has come from {}", senders.join(", and from "))).with_help(
                "a decision holds for one analyst: say which with `--analyst NAME` or `--coordinator NAME`",
            ));
        }
        Ok(requests.remove(0))
    }

    /// Rehearses a request and has `show` present the report. The next approval covers the columns that it shows.
    pub fn preview(&self, request: &Request, show: impl FnOnce(&RehearsalReport)) -> Result<()> {
        let scope = self.rehearse_and_show(request, show)?;
        self.approvals.update(&request.id, |ledger| {
            ledger.previewed = Some(scope);
            Ok(())
        })
    }

    /// Returns the columns that the rehearsal used.
    fn rehearse_and_show(&self, request: &Request, show: impl FnOnce(&RehearsalReport)) -> Result<Scope> {
        let report = self.rehearse(request, audit::config_in_force(&self.config.audit_log()).as_deref())?;
        show(&report);
        Ok(report.preview.scope)
    }

    /// The columns that an approval is to cover: those of the last preview. A request that has had none is rehearsed
    /// first, and `show` gets the report.
    pub fn previewed(&self, request: &Request, show: impl FnOnce(&RehearsalReport)) -> Result<Scope> {
        match (&request.ledger.previewed, request.ledger.verdict()) {
            (Some(previewed), _) => Ok(previewed.clone()),
            // The earlier approval's columns are carried over, so there is nothing to rehearse.
            (None, Some(Verdict::Approved(earlier))) if earlier.scope != Scope::default() => Ok(Scope::default()),
            (None, _) => self.rehearse_and_show(request, show),
        }
    }

    /// Approves one request in the name of `by`, on the columns that `previewed` gives, and returns the terms now in force.
    /// One that was rejected needs `overrule`.
    pub fn approve(
        &self,
        request: &Request,
        by: Option<String>,
        stated: &StatedTerms,
        overrule: bool,
        previewed: impl FnOnce() -> Result<Scope>,
    ) -> Result<Terms> {
        let check_status = |ledger: &Ledger| match ledger.status() {
            ApprovalStatus::Rejected if !overrule => Err(usage("this script has been rejected")
                .with_help("`fedra approvals show` tells by whom and why; `--overrule` approves it all the same")),
            _ => Ok(()),
        };
        check_status(&request.ledger)?;
        stated.check(&self.config)?;
        let scope = previewed()?;
        self.approvals.update(&request.id, |ledger| {
            check_status(ledger)?;
            check_no_decision_since(request.ledger.decisions.len(), ledger)?;
            let terms = stated.resolve(scope, ledger);
            ledger.decide(Verdict::Approved(terms.clone()), by);
            Ok(terms)
        })
    }

    /// Rejects one request in the name of `by`.
    pub fn reject(&self, request: &Request, by: Option<String>, reason: Option<String>) -> Result<()> {
        if reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON_CHARS) {
            return Err(usage(format!("a reason may have {MAX_REASON_CHARS} characters")));
        }
        self.decide(request, Verdict::Rejected { reason }, by)
    }

    /// Takes back each selected approval or, if there is none, rejects a request that waits. `on_decision` gets each
    /// decision once it is stored.
    pub fn withdraw(
        &self,
        selector: &Selector,
        by: Option<String>,
        mut on_decision: impl FnMut(&Request, &Verdict),
    ) -> Result<()> {
        let requests = self.requests(selector)?;
        let approved: Vec<_> = requests.iter().filter(|request| request.can_be_withdrawn()).collect();
        if approved.is_empty() {
            let status = requests[0].ledger.status();
            if status != ApprovalStatus::Waiting {
                return Err(usage(format!("there is nothing to withdraw: this script is {}", status.name())));
            }
            let request = self.only_request(selector)?;
            self.reject(&request, by, None)?;
            on_decision(&request, &Verdict::Rejected { reason: None });
            return Ok(());
        }
        for request in approved {
            self.decide(request, Verdict::Withdrawn, by.clone())?;
            on_decision(request, &Verdict::Withdrawn);
        }
        Ok(())
    }

    pub(crate) fn decide(&self, request: &Request, verdict: Verdict, by: Option<String>) -> Result<()> {
        self.approvals.update(&request.id, |ledger| {
            check_no_decision_since(request.ledger.decisions.len(), ledger)?;
            ledger.decide(verdict, by);
            Ok(())
        })
    }
}

/// Fails unless the ledger has just the decisions that the steward has seen.
pub(crate) fn check_no_decision_since(seen: usize, ledger: &Ledger) -> Result<()> {
    if ledger.decisions.len() == seen {
        return Ok(());
    }
    Err(usage("another decision on this script was taken in the meantime").with_help("`fedra approvals show` tells it"))
}

impl Request {
    pub fn read(approvals: &Approvals, id: StudyId) -> Result<Self> {
        Ok(Self { study: approvals.study(&id)?, ledger: approvals.ledger(&id)?, id })
    }

    /// An approval whose runs are used up still can, since the job that took the last run may be running.
    pub(crate) fn can_be_withdrawn(&self) -> bool {
        matches!(self.ledger.verdict(), Some(Verdict::Approved(terms)) if !terms.has_expired())
    }

    /// The analyst and the coordinator, as messages name them.
    pub fn sender(&self) -> String {
        let coordinator = self.study.peer.as_deref().map_or("with no certificate".into(), one_line);
        format!("the analyst {} at the coordinator {coordinator}", one_line(&self.study.analyst))
    }
}

/// Escapes an analyst's text so that it stays on one line. Unlike [`escape_unprintable`], it escapes tabs too.
pub fn one_line(text: &str) -> String {
    escape_unprintable(text).replace('\t', "\\t")
}
