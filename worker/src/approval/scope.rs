//! The data sets and columns that an approval covers.

use std::collections::{BTreeMap, BTreeSet};

use fedra_common::text::folded;
use serde::{Deserialize, Serialize};

/// The columns that are covered, by data set.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope(BTreeMap<String, Columns>);

/// The covered columns of one data set, by their folded names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Columns {
    /// The columns that a job may open, which reveals only their shape.
    opened: BTreeSet<String>,
    /// The columns that a job may also compute on.
    used: BTreeSet<String>,
    /// Whether a job may compute on every column, whatever its name.
    all: bool,
}

impl Scope {
    pub fn allow_opening(&mut self, data_set: &str, columns: &[String]) {
        self.0.entry(data_set.into()).or_default().opened.extend(columns.iter().map(|name| folded(name)));
    }

    /// Lets a job compute on these columns, or on all of them if none are given.
    pub fn allow_using(&mut self, data_set: &str, columns: &[String]) {
        let allowed = self.0.entry(data_set.into()).or_default();
        allowed.all |= columns.is_empty();
        allowed.used.extend(columns.iter().map(|name| folded(name)));
    }

    pub fn include(&mut self, other: &Self) {
        for (data_set, more) in &other.0 {
            let own = self.0.entry(data_set.clone()).or_default();
            own.opened.extend(more.opened.iter().cloned());
            own.used.extend(more.used.iter().cloned());
            own.all |= more.all;
        }
    }

    pub(crate) fn has_data_set(&self, data_set: &str) -> bool {
        self.0.contains_key(data_set)
    }

    pub(crate) fn may_open(&self, data_set: &str, column: &str) -> bool {
        self.may_use(data_set, column) || self.0.get(data_set).is_some_and(|it| it.opened.contains(&folded(column)))
    }

    pub(crate) fn may_use(&self, data_set: &str, column: &str) -> bool {
        self.may_use_all(data_set) || self.0.get(data_set).is_some_and(|it| it.used.contains(&folded(column)))
    }

    pub(crate) fn may_use_all(&self, data_set: &str) -> bool {
        self.0.get(data_set).is_some_and(|columns| columns.all)
    }

    /// A line for each data set, such as `visits: age, bmi`.
    pub fn lines(&self) -> Vec<String> {
        let used = |columns: &Columns| match Vec::from_iter(columns.used.iter().map(String::as_str)) {
            _ if columns.all => "every column".into(),
            names if names.is_empty() => "no column, only its size".into(),
            names => names.join(", "),
        };
        self.0.iter().map(|(data_set, columns)| format!("{data_set}: {}", used(columns))).collect()
    }
}
