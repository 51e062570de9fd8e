//! The forms on a study's page.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use fedra_common::{Result, bail, ensure};
use serde::Deserialize;

use super::page::{Base, PageError, blocking};
use super::{Console, studies};
use crate::approval::{StudyId, Verdict};
use crate::steward::{Request, StatedTerms, Steward, check_no_decision_since, one_line, parse_columns, parse_end};
use crate::usage;

const MAX_NAME_CHARS: usize = 200;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Approve,
    Reject,
    Withdraw,
    Rehearse,
}

/// The fields of all the forms, as they were typed.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct DecisionForm {
    pub by: String,
    pub reason: String,
    pub until: String,
    pub runs: String,
    /// A line for each data set.
    pub columns: String,
    overrule: bool,
    /// How many decisions the page showed, and which preview.
    decisions: usize,
    preview: String,
}

/// Where a browser is after a form that was not taken, if it loads that address anew.
pub async fn back_to_study(
    Extension(Base(base)): Extension<Base>,
    Path((_, id, _)): Path<(String, String, Action)>,
) -> Response {
    match StudyId::parse(&id) {
        Some(id) => Redirect::to(&format!("{base}/studies/{}", id.as_str())).into_response(),
        None => PageError::not_found().into_response(),
    }
}

pub async fn take(
    State(console): State<Arc<Console>>,
    Extension(Base(base)): Extension<Base>,
    Path((_, id, action)): Path<(String, String, Action)>,
    Form(form): Form<DecisionForm>,
) -> Result<Response, PageError> {
    let request = studies::find(&console, &id).await?;
    let (own, sent) = (console.clone(), form.clone());
    match blocking(move || Ok(act(&own, request, action, &sent))).await? {
        Ok(()) => Ok(Redirect::to(&format!("{base}/studies/{id}")).into_response()),
        Err(error) => {
            let page = studies::study_page(console, base, &id, Some(one_line(&error.to_string())), form).await?;
            Ok((StatusCode::UNPROCESSABLE_ENTITY, page).into_response())
        }
    }
}

fn act(console: &Console, request: Request, action: Action, form: &DecisionForm) -> Result<()> {
    let config = console.worker.config();
    ensure!(config.needs_approval(&request.study.analyst), "this analyst's scripts now run with no approval");
    let steward = Steward::of(config.clone())?;
    match action {
        Action::Rehearse => drop(console.rehearsals.start(&request, &config)),
        Action::Approve => {
            let by = form.decider(&request)?;
            // The approval covers the columns that this steward saw, whatever another preview has found since.
            let shown = console.rehearsals.current(&request, &config).filter(|it| it.token == form.preview);
            let Some(Ok(report)) = shown.as_ref().and_then(|it| it.outcome.get()) else {
                bail!("the preview has changed since you opened this page; read it again")
            };
            steward.approve(&request, Some(by), &form.terms()?, form.overrule, || Ok(report.preview.scope.clone()))?;
        }
        Action::Reject => {
            let reason = form.reason.split_whitespace().collect::<Vec<_>>().join(" ");
            ensure!(!reason.is_empty(), "give the analyst a reason");
            steward.reject(&request, Some(form.decider(&request)?), Some(reason))?;
        }
        Action::Withdraw => {
            let by = form.decider(&request)?;
            ensure!(request.can_be_withdrawn(), "no approval of this study is in force");
            steward.decide(&request, Verdict::Withdrawn, Some(by))?;
        }
    }
    // A failure to log is reported by the next job that it holds up.
    drop(console.worker.log_decisions());
    Ok(())
}

impl DecisionForm {
    /// The steward's name. Fails if the page did not show the study as it now stands.
    fn decider(&self, request: &Request) -> Result<String> {
        check_no_decision_since(self.decisions, &request.ledger)?;
        let name = self.by.trim();
        ensure!(
            (1..=MAX_NAME_CHARS).contains(&name.chars().count()),
            "give your name, in up to {MAX_NAME_CHARS} letters"
        );
        Ok(name.into())
    }

    fn terms(&self) -> Result<StatedTerms> {
        let until = filled(&self.until).map(parse_end).transpose();
        let runs = filled(&self.runs).map(str::parse).transpose();
        let columns: Result<_, _> = self.columns.lines().filter_map(filled).map(parse_columns).collect();
        Ok(StatedTerms {
            until: until.map_err(|cause| usage(cause).within("the last day"))?,
            runs: runs.map_err(|_| usage("the number of runs must be a whole number from 1"))?,
            columns: columns.map_err(usage)?,
        })
    }
}

fn filled(field: &str) -> Option<&str> {
    Some(field.trim()).filter(|text| !text.is_empty())
}
