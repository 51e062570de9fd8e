//! The audit log: who asked, and what left. `docs/reference/audit.md` describes the format.

mod entry;
mod log;
mod recorder;
mod review;
mod summary;

pub(crate) use entry::{Caller, DecisionRecord, Event, Opened, Released, Stored, Traffic, Used, sha256};
pub(crate) use recorder::Recorder;
pub use review::Review;
pub(crate) use review::events;
