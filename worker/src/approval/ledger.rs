//! The decisions on one study, and what follows from them.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use fedra_common::table::counted;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::{Scope, VERSION, now};

/// The file `ledger.json`. Its field names are a stored format.
#[derive(Serialize, Deserialize)]
pub struct Ledger {
    v: u32,
    /// Whether its analyst has asked since the last decision.
    pub(super) is_asked: bool,
    /// All decisions, the oldest first.
    pub decisions: Vec<Decision>,
    /// How many of the decisions the audit log has.
    pub(super) logged: usize,
    /// The jobs that have run since the last decision.
    pub runs: u32,
    /// The sizes, as `[rows, people]`, that each data set had when those jobs opened it.
    #[serde(default)]
    pub(super) sizes: BTreeMap<String, BTreeSet<[usize; 2]>>,
    /// The columns of the preview that the steward has seen since the last decision.
    pub previewed: Option<Scope>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    /// The name of the steward who decided, from the page, `--by` or `$USER`.
    pub by: Option<String>,
    pub verdict: Verdict,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved(Terms),
    Rejected { reason: Option<String> },
    Withdrawn,
}

/// The limits of an approval.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    /// The first moment at which the approval no longer holds.
    #[serde(with = "time::serde::rfc3339")]
    pub until: OffsetDateTime,
    pub runs: Option<NonZeroU32>,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApprovalStatus {
    Waiting,
    Approved,
    Expired,
    UsedUp,
    Withdrawn,
    Rejected,
}

impl Ledger {
    /// The ledger of a study that has just been received.
    pub(super) fn new() -> Self {
        Self {
            v: VERSION,
            is_asked: true,
            decisions: Vec::new(),
            logged: 0,
            runs: 0,
            sizes: BTreeMap::new(),
            previewed: None,
        }
    }

    pub fn status(&self) -> ApprovalStatus {
        let lapsed = match self.verdict() {
            None => ApprovalStatus::Waiting,
            Some(Verdict::Rejected { .. }) => return ApprovalStatus::Rejected,
            Some(Verdict::Withdrawn) => ApprovalStatus::Withdrawn,
            Some(Verdict::Approved(terms)) if terms.has_expired() => ApprovalStatus::Expired,
            Some(Verdict::Approved(terms)) if terms.runs.is_some_and(|runs| self.runs >= runs.get()) => {
                ApprovalStatus::UsedUp
            }
            Some(Verdict::Approved(_)) => return ApprovalStatus::Approved,
        };
        if self.is_asked { ApprovalStatus::Waiting } else { lapsed }
    }

    /// The verdict in force, which is the latest.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.decisions.last().map(|decision| &decision.verdict)
    }

    /// How many jobs have run under these terms, such as `1 of 3`.
    pub fn runs_used(&self, terms: &Terms) -> String {
        terms.runs.map_or_else(|| self.runs.to_string(), |limit| format!("{} of {limit}", self.runs))
    }

    pub fn decide(&mut self, verdict: Verdict, by: Option<String>) {
        self.decisions.push(Decision { time: now(), by, verdict });
        (self.is_asked, self.runs, self.previewed) = (false, 0, None);
        self.sizes.clear();
    }
}

impl Terms {
    pub fn runs_allowed(&self) -> String {
        self.runs.map_or("any number of runs".into(), |runs| counted(runs.get() as usize, "run"))
    }

    pub fn has_expired(&self) -> bool {
        OffsetDateTime::now_utc() >= self.until
    }
}

impl ApprovalStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Approved => "approved",
            Self::Expired => "expired",
            Self::UsedUp => "used up",
            Self::Withdrawn => "withdrawn",
            Self::Rejected => "rejected",
        }
    }
}
