//! What each op computes. A kernel knows nothing of sites, nor of the pass that calls it; `exec/dispatch.rs` names
//! the kernel of each op. Most take one block of rows on one thread. The few that take a large range whole share it
//! among the threads themselves.

mod algebra;
pub(crate) mod arrange;
mod assign;
mod coordinator;
mod copy;
pub(crate) mod cross;
pub(crate) mod distinct;
pub(crate) mod elementwise;
pub(crate) mod fold;
pub(crate) mod generate;
pub(crate) mod groups;
pub mod keyed;
pub(crate) mod labels;
mod matvec;
pub(crate) mod moments;
pub(crate) mod numbers;
pub(crate) mod pick;
pub(crate) mod probability;
pub(crate) mod product;
pub mod quantile;
mod real;
pub(crate) mod reshape;
pub(crate) mod scan;
pub(crate) mod search;
pub mod simd;
mod sort;
mod sparse_zip;
pub(crate) mod sum;
pub mod survival;
mod tails;
mod tiles;
pub(crate) mod trees;
mod weights;
pub(crate) mod wide;
pub(crate) mod window;

pub use assign::{DENSE_TARGET_CELLS, assign};
pub use coordinator::run_at_coordinator;
pub use scan::carry;
