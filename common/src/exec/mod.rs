//! Runs ops: the fused pass over blocks of rows, and the partial results that its reductions give.
//!
//! This layer calls the kernels. Nothing in `data`, `op` or `kernel` calls it.

mod accumulator;
mod compressed;
mod dispatch;
mod output;
pub mod partial;
pub mod pipeline;
pub mod streamed;
pub mod total;
pub mod training;

pub use self::output::Output;
pub use self::partial::Partial;
