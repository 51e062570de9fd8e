//! Runs a script. The `interpreter` and its `builtins` trace ops on `value`s; the `engine` plans and runs them when
//! a result is needed; `sites` holds the sessions that carry them.

mod builtins;
mod engine;
mod frame;
mod interpreter;
mod job;
mod sites;
mod stop;
mod value;

pub use engine::{Compression, Stats};
pub use fedra_planner::plan::Strategy;
pub use job::{Failed, Job};
pub use sites::{Federation, Member, Security, Survey};
