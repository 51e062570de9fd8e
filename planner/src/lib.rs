//! The graph of ops that a script traces, and the choice of where each runs. No I/O and no async.
//!
//! [`graph`] decides *how* an op divides over ranges of rows, from the structure alone. [`plan`] decides *where*
//! those ranges run, from costs. So a plan can change the time of a script, but not a bit of its results.

pub mod compression;
pub mod graph;
pub mod plan;
mod site;

pub use site::{FederationMap, HERE, Range, SiteId, SiteProfile};
