//! The audit log: who asked, and what left. `docs/reference/audit.md` describes the format.

mod entry;
mod log;
mod log_file;
mod summary;
mod verification;

pub(crate) use entry::{
    Caller, DecisionRecord, Event, OpenedDataSet, ReleasedValue, RequestRecord, StoredFile, UsedColumns, sha256,
};
pub(crate) use log::AuditLog;
pub(crate) use summary::StudyTotals;
pub use verification::Verification;
pub(crate) use verification::{config_in_force, events};
