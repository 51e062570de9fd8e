//! Values in memory: dense, sparse and compressed matrices, and frames.

pub mod compressed;
pub mod frame;
pub mod matrix;
