//! The limits that a steward puts on an approval.

use std::num::NonZeroU32;

use fedra_common::Result;
use time::{Duration, OffsetDateTime};

use crate::approval::{Ledger, Scope, Terms, Verdict, now};
use crate::config::Config;
use crate::usage;

const DEFAULT_LENGTH: Duration = Duration::days(30);

/// The terms that a steward states. The others come from the last approval, or else from the defaults.
pub struct StatedTerms {
    pub until: Option<OffsetDateTime>,
    pub runs: Option<NonZeroU32>,
    /// Data sets, each with columns to cover beside those of the preview. An empty list stands for all.
    pub columns: Vec<(String, Vec<String>)>,
}

impl StatedTerms {
    pub(super) fn check(&self, config: &Config) -> Result<()> {
        if self.until.is_some_and(|until| until <= now()) {
            return Err(usage("`--until` is in the past"));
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
    pub(super) fn resolve(&self, previewed: Scope, ledger: &Ledger) -> Terms {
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
