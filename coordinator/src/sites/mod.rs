//! Carries requests to the sites and replies back, across broken links and restarts. This layer knows sites by their
//! ids and profiles, and nothing of the graph or the script's values. [`Sessions`] is its entry.

pub mod approval;
mod cohort;
mod dial;
mod env;
mod estimator;
mod federation;
mod inventory;
mod lineage;
mod link;
mod reactor;
mod rehearsal;
pub mod relay;
mod replay;
mod sessions;
mod split;
mod stream;
mod study;
mod survey;
mod switchboard;
mod timeouts;

pub use self::cohort::WHOLE_COHORT;
pub use self::env::{JobEnv, JobIdentity, local_user};
pub use self::federation::{Entry, Federation, Member, Security};
pub use self::inventory::{Disagreement, Inventory, Parts, SiteListing, Subject};
pub use self::rehearsal::Rehearsal;
pub use self::sessions::Sessions;
pub use self::stream::{Exchange, malformed_reply};
pub use self::study::StudyBuilder;
pub use self::survey::{SiteCertificate, StatedCohort, Survey};
pub use self::switchboard::Switchboard;
pub use self::timeouts::LinkTimeouts;
