//! What the coordinator and the sites both compute with.

mod error;
pub mod matrix;
pub mod memory;

pub use error::{Error, ErrorKind, Result};
pub use matrix::{Dense, Matrix, Shape, Sparse};
