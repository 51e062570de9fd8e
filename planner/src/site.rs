//! What the planner knows of the sites.

use fedra_common::policy::Release;
use fedra_common::{Error, ErrorKind};

/// A position in a job's list of sites.
pub type SiteId = usize;

/// The coordinator, which can hold ranges as a site does.
pub const HERE: SiteId = 0;

/// A site's name, release policy and link.
#[derive(Clone, Debug)]
pub struct SiteProfile {
    pub name: String,
    pub release: Release,
    pub member: Option<CohortMember>,
    /// The time of a round trip, in seconds.
    pub latency: f64,
    /// The link's speed, in bytes a second.
    pub bandwidth: f64,
}

/// A site's part in a cohort.
#[derive(Clone, Copy, Debug)]
pub struct CohortMember {
    /// The position of its name among the members', from 0.
    pub place: usize,
    /// The highest threshold of its data sets.
    pub min_rows: u32,
}

impl SiteProfile {
    /// Puts the site's name on one of its errors, as the analyst will see it.
    pub fn attribute(&self, error: Error) -> Error {
        Self::attribute_to(&self.name, error)
    }

    /// As [`attribute`](Self::attribute), for a site that is known only by its name.
    pub fn attribute_to(name: &str, error: Error) -> Error {
        match error.kind {
            ErrorKind::Refused | ErrorKind::TooLarge => {
                Error { kind: ErrorKind::Refused, ..error.within(format_args!("site {name} refuses")) }
            }
            _ => error.within(format_args!("site {name}")),
        }
    }
}
