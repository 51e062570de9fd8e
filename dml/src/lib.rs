//! The DML language: from the text of a script to a checked [`Program`].
//!
//! `loader` reads a script and the files that it sources, and `parser` turns each into the tree of [`ast`].
//! The other passes work on that tree in place: `resolve` binds calls and checks names, and `liveness` marks where
//! each value dies. `infer` serves only [`check`]. Nothing here runs a script or opens a data file.

pub mod ast;
mod binding;
pub mod builtins;
mod diagnostic;
pub mod formula;
mod hints;
mod in_memory;
mod infer;
mod lexer;
pub mod library;
mod limits;
mod liveness;
mod loader;
mod parser;
mod references;
mod render;
mod resolve;
mod signature;
pub mod source;
mod spelling;
mod suggest;
#[cfg(test)]
mod tests;
mod walk;

use std::path::Path;

pub use ast::{Function, Operator, Program, Type};
pub use binding::FormalParameter;
pub use builtins::Builtin;
pub use diagnostic::Diagnostic;
use loader::Script;
pub use references::{FederatedCall, References};
use resolve::Coverage;
pub use source::{Location, Sources, Span};
pub use suggest::closest;

/// Prepares the script at `path` for running. Its text goes into `sources`, which can then render any errors.
pub fn load(path: &Path, sources: &mut Sources) -> Result<Program, Vec<Diagnostic>> {
    compile(Script::File(path), sources, Coverage::Reachable)
}

/// Like [`load`], for what [`Sources::opened`] gave: names and texts, the script's first. It reads no file.
pub fn load_files(files: &[(&str, &str)], sources: &mut Sources) -> Result<Program, Vec<Diagnostic>> {
    compile(Script::InMemory(files), sources, Coverage::Reachable)
}

/// Finds what [`load`] finds, and also errors in sourced functions that nothing calls and in kinds and shapes.
pub fn check(path: &Path, sources: &mut Sources) -> Vec<Diagnostic> {
    check_script(Script::File(path), sources)
}

fn check_script(script: Script, sources: &mut Sources) -> Vec<Diagnostic> {
    compile(script, sources, Coverage::Everything).and_then(|program| infer::check(&program)).err().unwrap_or_default()
}

fn compile(script: Script, sources: &mut Sources, coverage: Coverage) -> Result<Program, Vec<Diagnostic>> {
    let (mut program, main_file) = loader::load(script, sources)?;
    resolve::resolve(&mut program, main_file, coverage)?;
    liveness::annotate(&mut program);
    Ok(program)
}
