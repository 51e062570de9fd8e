//! The limits that a steward puts on an approval.

use std::num::NonZeroU32;

use fedra_common::Result;
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::{Date, Duration, OffsetDateTime, UtcOffset};

use crate::approval::{Ledger, Scope, Terms, Verdict, now};
use crate::config::Config;
use crate::usage;

const DEFAULT_LENGTH: Duration = Duration::days(30);

/// The terms that a steward states. The others come from the last approval, or else from the defaults.
#[derive(Default)]
pub struct StatedTerms {
    pub until: Option<OffsetDateTime>,
    pub runs: Option<NonZeroU32>,
    /// Data sets, each with columns to cover beside those of the preview. An empty list stands for all.
    pub columns: Vec<(String, Vec<String>)>,
}

impl StatedTerms {
    pub(super) fn check(&self, config: &Config) -> Result<()> {
        if self.until.is_some_and(|until| until <= now()) {
            return Err(usage("the end of the approval is in the past"));
        }
        for (name, columns) in &self.columns {
            let data_set = config.data_set(name).ok_or_else(|| usage(format!("the site has no data set {name:?}")))?;
            if let Some(hidden) = data_set.first_hidden(columns) {
                return Err(usage(format!("{hidden:?} is not among the `columns` of the data set {name:?}")));
            }
        }
        Ok(())
    }

    /// The terms of an approval of the `previewed` columns. What is not stated stays as the last approval has it, so
    /// that adding a column lifts no limit.
    pub(crate) fn resolve(&self, previewed: Scope, ledger: &Ledger) -> Terms {
        let mut terms = Terms { until: now() + DEFAULT_LENGTH, runs: None, scope: previewed };
        if let Some(Verdict::Approved(earlier)) = ledger.verdict() {
            terms.scope.include(&earlier.scope);
            if !earlier.has_expired() {
                terms.until = earlier.until;
            }
            terms.runs =
                earlier.runs.map(|runs| NonZeroU32::new(runs.get().saturating_sub(ledger.runs)).unwrap_or(runs));
        }
        for (data_set, columns) in &self.columns {
            terms.scope.allow_using(data_set, columns);
        }
        Terms { until: self.until.unwrap_or(terms.until), runs: self.runs.or(terms.runs), ..terms }
    }
}

/// The end of an approval, from its last day in UTC or from a time.
pub fn parse_end(text: &str) -> Result<OffsetDateTime, &'static str> {
    let day_after = Date::parse(text, format_description!("[year]-[month]-[day]")).ok().and_then(Date::next_day);
    let end = day_after.map(|day| day.midnight().assume_utc()).or_else(|| OffsetDateTime::parse(text, &Rfc3339).ok());
    end.and_then(|end| end.checked_to_offset(UtcOffset::UTC))
        .filter(|end| end.year() > 0)
        .ok_or("it must be a date such as 2031-03-31")
}

/// A data set with some of its columns, from `visits=age,bmi`, or with none from `visits`.
pub fn parse_columns(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let Some((data_set, columns)) = text.split_once('=') else { return Ok((text.trim().into(), Vec::new())) };
    let columns: Vec<String> = columns.split(',').map(|name| name.trim().into()).collect();
    if columns.iter().any(String::is_empty) {
        Err("a column has no name")
    } else {
        Ok((data_set.trim().into(), columns))
    }
}
