//! What has left the site, by its audit log.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use axum::response::Response;

use super::Console;
use super::page::{Base, HASH_DIGITS, PageError, blocking, coordinator_name, logged_minute, render};
use crate::approval::{Approvals, Preview, StudyId};
use crate::audit::{StudyTotals, sha256};
use crate::steward::one_line;

/// One analyst's script, with the texts that its caller chose escaped.
struct Row {
    /// What its page's address ends in.
    key: String,
    name: String,
    hash: String,
    /// The study, if the site has kept its script. It keeps none of a trusted analyst.
    study: Option<StudyId>,
    analyst: String,
    coordinator: String,
    latest: String,
    data_sets: String,
    totals: StudyTotals,
}

impl Row {
    fn of(totals: StudyTotals, approvals: &Approvals) -> Self {
        let StudyTotals { peer, analyst, script, .. } = &totals;
        let study = StudyId::new(script, peer.as_deref(), analyst).filter(|id| approvals.has(id));
        let kept = study.as_ref().and_then(|id| approvals.study(id).ok());
        Self {
            key: key_of(&totals),
            name: match kept.as_ref().and_then(|study| study.files.first()) {
                Some(file) => one_line(&file.name),
                None if script.is_empty() => "The data dictionary".into(),
                None => "A script that was not kept".into(),
            },
            hash: one_line(&String::from_iter(script.chars().take(HASH_DIGITS))),
            study,
            analyst: one_line(analyst),
            coordinator: coordinator_name(peer.as_deref()),
            latest: logged_minute(&totals.latest),
            data_sets: one_line(&Vec::from_iter(totals.data_sets.iter().cloned()).join(", ")),
            totals,
        }
    }
}

fn key_of(StudyTotals { peer, analyst, script, .. }: &StudyTotals) -> String {
    sha256(&serde_json::to_vec(&(peer, analyst, script)).expect("texts are JSON"))
}

#[derive(Template)]
#[template(path = "releases.html")]
struct ReleasesPage {
    base: String,
    /// The number and the hash of the last entry.
    head: Option<(u64, String)>,
    since: String,
    breaks: Vec<String>,
    notes: Vec<String>,
    rows: Vec<Row>,
}

pub async fn list(
    State(console): State<Arc<Console>>,
    Extension(Base(base)): Extension<Base>,
) -> Result<Response, PageError> {
    blocking(move || {
        let (verification, approvals) = (console.worker.audit_log.verify()?, Approvals::of(&console.worker.config()));
        Ok(render(&ReleasesPage {
            base,
            since: logged_minute(verification.summary.since()),
            head: verification.head().map(|(number, hash)| (number, one_line(hash))),
            rows: verification.summary.by_study().into_iter().map(|totals| Row::of(totals, &approvals)).collect(),
            breaks: verification.breaks,
            notes: verification.notes,
        }))
    })
    .await
}

#[derive(Template)]
#[template(path = "release.html")]
struct ReleasePage {
    base: String,
    row: Row,
    preview: Preview,
    since: String,
    is_chain_broken: bool,
}

pub async fn show(
    State(console): State<Arc<Console>>,
    Extension(Base(base)): Extension<Base>,
    Path((_, key)): Path<(String, String)>,
) -> Result<Response, PageError> {
    blocking(move || {
        let (log, approvals) = (&console.worker.audit_log, Approvals::of(&console.worker.config()));
        let verification = log.verify()?;
        let totals = verification.summary.by_study().into_iter().find(|totals| key_of(totals) == key);
        let row = Row::of(totals.ok_or_else(PageError::not_found)?, &approvals);
        let StudyTotals { peer, analyst, script, .. } = &row.totals;
        let preview =
            Preview::of_real_jobs(&log.files()?, |it| (&it.peer, &it.analyst, &it.script) == (peer, analyst, script));
        let since = logged_minute(verification.summary.since());
        Ok(render(&ReleasePage { base, row, preview, since, is_chain_broken: !verification.breaks.is_empty() }))
    })
    .await
}
