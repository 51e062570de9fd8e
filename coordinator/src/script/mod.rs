//! Runs a script: the [`interpreter`] and the [`builtins`] trace ops on [`value`]s, and ask the layer below,
//! [`exec`](crate::exec), for the cells that they need.

mod builtins;
mod compare;
mod context;
mod filter;
pub mod interpreter;
mod onnx;
mod operators;
mod value;

pub use self::context::Context;
