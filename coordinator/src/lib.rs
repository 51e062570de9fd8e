//! Runs a script over federated data. A [`Job`] puts together three layers, each of which imports only those below it:
//!
//! 1. `script` interprets the syntax tree, and traces ops into the planner's graph.
//! 2. `exec` forces that graph: it has it planned, runs the plan, and lets the script's output out in order.
//! 3. `sites` carries requests to the sites and replies back.
//!
//! The other modules are leaves, which any layer may use and which import none.

mod cancel;
mod exec;
pub mod folder;
mod job;
mod job_error;
mod log;
mod progress;
mod refusals;
mod script;
mod script_error;
mod sites;

pub use cancel::Cancel;
pub use exec::{Compression, OUTPUTS_FILE, Stats};
pub use fedra_planner::plan::Strategy;
pub use job::Job;
pub use job_error::{JobError, exit_status};
pub use progress::{Progress, Round};
pub use sites::{
    Disagreement, Entry, Federation, Inventory, LinkTimeouts, Member, Parts, Rehearsal, Security, SiteListing, Subject,
    Survey, Switchboard, relay,
};
