//! What the coordinator and the sites both compute with: matrices, the ops and their kernels, the rules of
//! disclosure and the wire. It opens no socket, and no file but those that state the memory limits.
//!
//! Its layers run one way, and each imports only those before it: `data`, `op`, `kernel`, `exec`, `protocol`.

pub mod data;
mod error;
pub mod exec;
pub mod kernel;
pub mod memory;
pub mod op;
pub mod policy;
pub mod protocol;
pub mod table;
pub mod text;

pub use data::matrix::{Dense, Matrix, Shape, Sparse};
pub use error::{Error, ErrorKind, Result, check_cancelled};
