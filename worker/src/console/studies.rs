//! The list of studies, and the page on which a steward reads one.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use axum::response::Response;

use super::Console;
use super::decisions::DecisionForm;
use super::page::{Base, HASH_DIGITS, PageError, approval_end, blocking, coordinator_name, minute, render};
use super::rehearsals::Rehearsal;
use crate::approval::{
    ApprovalStatus, Approvals, Decision, Ledger, Preview, StudyId, Terms, Verdict, escape_unprintable,
};
use crate::config::Config;
use crate::steward::{InputContents, Listing, MAX_REASON_CHARS, RehearsalReport, Request, StatedTerms, one_line};

/// How long a study's page waits for its preview before it is shown without.
const WAIT_FOR_PREVIEW: Duration = Duration::from_secs(8);

/// What both pages say of a study, with the analyst's texts escaped.
struct Heading {
    id: StudyId,
    hash: String,
    name: String,
    analyst: String,
    coordinator: String,
    received: String,
    status: ApprovalStatus,
    /// Whether its analyst's scripts now run with no approval, so that its status has no effect.
    is_exempt: bool,
    /// The end of its approval and the runs so far, if its last decision is one.
    terms: Option<(String, String)>,
}

impl Heading {
    fn of(Request { id, study, ledger }: &Request, config: &Config) -> Self {
        Self {
            id: id.clone(),
            hash: id.hash()[..HASH_DIGITS].into(),
            name: one_line(study.files.first().map_or("", |file| &file.name)),
            analyst: one_line(&study.analyst),
            coordinator: coordinator_name(study.peer.as_deref()),
            received: minute(study.received),
            status: ledger.status(),
            is_exempt: !config.needs_approval(&study.analyst),
            terms: match ledger.verdict() {
                Some(Verdict::Approved(terms)) => Some((approval_end(terms.until), ledger.runs_used(terms))),
                _ => None,
            },
        }
    }

    fn is_waiting(&self) -> bool {
        self.status == ApprovalStatus::Waiting && !self.is_exempt
    }

    fn state(&self) -> &'static str {
        if self.is_exempt { "needs no approval" } else { self.status.name() }
    }
}

#[derive(Template)]
#[template(path = "studies.html")]
struct StudiesPage {
    base: String,
    requires_approval: bool,
    trusted: String,
    waiting: Vec<Heading>,
    decided: Vec<Heading>,
    /// Why each study that cannot be read cannot.
    damaged: Vec<String>,
}

pub async fn list(
    State(console): State<Arc<Console>>,
    Extension(Base(base)): Extension<Base>,
) -> Result<Response, PageError> {
    blocking(move || {
        let config = console.worker.config();
        let approvals = Approvals::of(&config);
        let (mut studies, mut damaged) = (Vec::new(), Vec::new());
        for id in approvals.all()? {
            match Request::read(&approvals, id) {
                Ok(request) => studies.push((request.study.received, Heading::of(&request, &config))),
                Err(error) => damaged.push(one_line(&error.to_string())),
            }
        }
        studies.sort_by_key(|(received, _)| Reverse(*received));
        let (waiting, decided) = studies.into_iter().map(|(_, it)| it).partition(Heading::is_waiting);
        let (requires_approval, trusted) = (config.require_approval, config.trusted.join(", "));
        Ok(render(&StudiesPage { base, requires_approval, trusted, waiting, decided, damaged }))
    })
    .await
}

#[derive(Template)]
#[template(path = "study.html")]
struct StudyPage<'a> {
    base: String,
    heading: Heading,
    ledger: &'a Ledger,
    listing: Listing,
    history: Vec<PastDecision>,
    rehearsal: Option<&'a Rehearsal>,
    can_be_withdrawn: bool,
    /// Why the form that was just sent was not taken, and what it held.
    complaint: Option<String>,
    form: DecisionForm,
}

struct PastDecision {
    time: String,
    by: String,
    verdict: String,
    details: Vec<String>,
}

impl PastDecision {
    fn of(Decision { time, by, verdict }: &Decision) -> Self {
        let (verdict, details) = match verdict {
            Verdict::Approved(terms) => (
                format!("Approved until {}, for {}", approval_end(terms.until), terms.runs_allowed()),
                terms.scope.lines(),
            ),
            Verdict::Rejected { reason } => ("Rejected".into(), reason.iter().cloned().collect()),
            Verdict::Withdrawn => ("Withdrawn".into(), Vec::new()),
        };
        let details = details.iter().map(|line| one_line(line)).collect();
        Self { time: minute(*time), by: one_line(by.as_deref().unwrap_or_default()), verdict, details }
    }
}

pub async fn show(
    State(console): State<Arc<Console>>,
    Extension(Base(base)): Extension<Base>,
    Path((_, id)): Path<(String, String)>,
) -> Result<Response, PageError> {
    study_page(console, base, &id, None, DecisionForm::default()).await
}

/// A study that waits is rehearsed as soon as it is opened, and any other only on request.
pub async fn study_page(
    console: Arc<Console>,
    base: String,
    id: &str,
    complaint: Option<String>,
    form: DecisionForm,
) -> Result<Response, PageError> {
    let (request, config) = (find(&console, id).await?, console.worker.config());
    let heading = Heading::of(&request, &config);
    let rehearsal = if heading.is_waiting() {
        Some(console.rehearsals.recent_or_new(&request, &config))
    } else {
        console.rehearsals.current(&request, &config)
    };
    if let Some(rehearsal) = &rehearsal {
        drop(tokio::time::timeout(WAIT_FOR_PREVIEW, rehearsal.outcome.wait()).await);
    }
    blocking(move || {
        Ok(render(&StudyPage {
            base,
            heading,
            ledger: &request.ledger,
            listing: Listing::of(&request, &Approvals::of(&config), console.library),
            history: request.ledger.decisions.iter().map(PastDecision::of).collect(),
            rehearsal: rehearsal.as_deref(),
            can_be_withdrawn: request.can_be_withdrawn(),
            complaint,
            form,
        }))
    })
    .await
}

impl StudyPage<'_> {
    /// The terms of an approval for which the steward states none. There can be none before the preview.
    fn default_terms(&self) -> Option<Terms> {
        let report = self.rehearsal?.outcome.get()?.as_ref().ok()?;
        Some(StatedTerms::default().resolve(report.preview.scope.clone(), self.ledger))
    }

    fn lines(&self, text: &str) -> Vec<String> {
        text.lines().map(escape_unprintable).collect()
    }
}

pub async fn find(console: &Console, id: &str) -> Result<Request, PageError> {
    let (approvals, id) = (Approvals::of(&console.worker.config()), StudyId::parse(id));
    blocking(move || match id.filter(|id| approvals.has(id)) {
        Some(id) => Ok(Request::read(&approvals, id)?),
        None => Err(PageError::not_found()),
    })
    .await
}
