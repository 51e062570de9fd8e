//! The audit log: who asked, and what left. `docs/audit.md` describes the format.

mod entry;
mod log;
mod review;
mod summary;

pub(crate) use entry::{Caller, Event, Opened, Released, Stored, Traffic, sha256};
pub(crate) use log::Log;
pub use review::Review;
