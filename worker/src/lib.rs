//! The daemon beside a site's data. It opens the files that its steward names, runs UDFs on them for many jobs at once, and
//! decides what leaves. It never parses or runs script text, and trusts nothing that a coordinator says about a value.

mod access;
pub mod approval;
pub mod audit;
pub mod config;
mod data;
mod metrics;
mod net;
mod release;
mod session;
mod stand_in;
mod state;

pub use data::inspect::{Finding, Severity};
pub use net::join::Coordinator;
pub use net::server::Worker;
pub use state::WorkerState;
