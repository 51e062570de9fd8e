//! The graph of ops that a script traces, and the choice of where each runs. No I/O and no async.
//!
//! | module | its job |
//! | --- | --- |
//! | [`placement`] | the rules for *how* an op divides over ranges of rows, from the structure alone |
//! | [`graph`] | traces ops by those rules, and stores what is known of each node as the job runs |
//! | [`plan`] | decides *where* the ranges run, from costs. It reads plain data and does not know the graph |
//! | [`compression`] | advises which reads to hold compressed, from the program's text |
//!
//! So a plan can change the time of a script, but not a bit of its results.

pub mod compression;
mod federation_map;
mod fingerprint;
pub mod graph;
mod media;
mod node;
mod node_op;
mod pending;
pub mod placement;
pub mod plan;
mod site;

pub use federation_map::{FederationMap, Range};
pub use media::Media;
pub use node::{MAX_RANGES, Node};
pub use node_op::NodeOp;
pub use pending::{Pattern, PendingOp, Task};
pub use site::{CohortMember, HERE, SiteId, SiteProfile};
