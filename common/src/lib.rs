//! What the coordinator and the sites both compute with.

mod error;
pub mod format;
pub mod frame;
pub mod matrix;
pub mod memory;
pub mod text;

pub use error::{Error, ErrorKind, Result};
pub use matrix::{Dense, Matrix, Shape, Sparse};
