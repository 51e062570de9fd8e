//! Runs ops: the fused pass over blocks of rows, and the partial results that its reductions give.

pub mod partial;
pub mod pipeline;
