//! Turns the traced graph into values. This layer knows tensors and frames, but not the script's values or syntax.
//!
//! | type | its job |
//! | --- | --- |
//! | [`Executor`] | forces the graph: has a batch planned, runs its stages, and emits the effects that are due |
//! | [`Dispatcher`](dispatcher::Dispatcher) | makes one round of requests to the sites, and counts it |
//! | [`EffectQueue`](effects::EffectQueue) | holds prints, writes and assertions until their values are there |
//! | [`FlushPolicy`](flush_policy::FlushPolicy) | says when to force a graph that no branch has asked for |
//! | [`DataOpener`] | opens federated data, and remembers the policies that came with it |
//! | [`StringDictionary`] | the strings behind the codes in frames |
//! | [`SiteOutputs`] | writes per-row results at the sites |
//!
//! None of them owns the graph: each takes it as an argument.

mod audit_notes;
mod dispatcher;
mod effects;
mod executor;
mod flush_policy;
pub mod frame;
mod named_results;
mod open;
mod outputs;
pub mod pairing;
mod stage;
mod stats;
mod strings;
mod warnings;

pub use self::effects::Action;
pub use self::executor::Executor;
pub use self::named_results::{JsonText, NamedResults, OUTPUTS_FILE};
pub use self::open::{Compression, DataOpener, FederatedData, Tile};
pub use self::outputs::SiteOutputs;
pub use self::stats::Stats;
pub use self::strings::StringDictionary;
