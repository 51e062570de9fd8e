//! Runs a script: the interpreter and its built-ins trace ops on values and frames.

pub mod builtins;
pub mod frame;
pub mod interpreter;
pub mod value;
