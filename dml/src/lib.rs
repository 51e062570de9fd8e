//! The DML language.

pub mod ast;
pub mod builtins;
pub mod source;
