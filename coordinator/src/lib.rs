//! Runs a script. The `interpreter` and its `builtins` trace ops on `value`s; the `engine` plans and runs them when
//! a result is needed; `sites` holds the sessions that carry them, and shows the `study` to stewards.

mod cancel;
mod exec;
pub mod folder;
mod job;
mod job_error;
mod progress;
mod refusals;
mod script;
mod script_error;
mod sites;
mod study;

pub use cancel::Cancel;
pub use exec::{Compression, Stats};
pub use fedra_planner::plan::Strategy;
pub use job::Job;
pub use job_error::{JobError, exit_status};
pub use progress::Progress;
pub use sites::{Entry, Federation, LinkTimeouts, Member, Rehearsal, Security, Survey, Switchboard, relay};
