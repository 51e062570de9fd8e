//! Signs that a job's results may tell of single people, for the audit log and so for the steward's preview. A flag
//! refuses nothing, and no flag reaches the analyst. `docs/reference/approval.md` says what each does and does not
//! catch.
//!
//! A `probe` puts watchers on a step: `sums` on a sum, `small_group` and `membership` on a condition, and `extremes` on
//! a minimum or maximum. The job's `monitor` reads them afterwards, and compares the `profile` of each sum and set of
//! rows with the earlier ones.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod extremes;
mod membership;
mod monitor;
mod persons;
mod probe;
mod profile;
mod row_set;
mod small_group;
mod sums;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub(super) use self::extremes::{ExtremeHolders, ExtremesSpec};
pub use self::monitor::{Disposition, Monitor};
pub use self::persons::Persons;
pub(super) use self::probe::OneInput;
pub use self::probe::Probe;
pub(super) use self::small_group::{SmallGroupSpec, SmallGroupWatcher};
pub(super) use self::sums::{ProfilerSpec, SumProfiler};

/// A sign that a result may tell of single people, with the data that it concerns. The audit log stores it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Flag {
    #[serde(rename = "flag")]
    pub kind: Kind,
    pub data_sets: BTreeSet<String>,
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    SingleValues,
    Differencing,
    Dominance,
    SmallGroup,
    Volume,
    SiteAlone,
    ModelUpdates,
}

impl Flag {
    /// Where it was raised, such as `visits: age, bmi`. None for a flag on the whole job.
    pub fn place(&self) -> Option<String> {
        let data_sets = Vec::from_iter(self.data_sets.iter().map(String::as_str)).join(", ");
        match self.columns.join(", ") {
            _ if data_sets.is_empty() => None,
            columns if columns.is_empty() => Some(data_sets),
            columns => Some(format!("{data_sets}: {columns}")),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::SingleValues => "single values: values of single people leave, such as extremes or quantiles",
            Self::Differencing => "differencing: two sums or sets of rows differ by fewer than `min_rows` people",
            Self::Dominance => "dominance: one or two people make up over 90% of a sum, or of its spread",
            Self::SmallGroup => "small group: a condition or position picks out fewer than `min_rows` people",
            Self::Volume => "volume: more numbers leave than the columns hold",
            Self::SiteAlone => "site alone: the analyst gets a result for this site alone",
            Self::ModelUpdates => "model updates: a model that was trained on the rows leaves",
        })
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some(place) => write!(out, "{} ({place})", self.kind),
            None => self.kind.fmt(out),
        }
    }
}
