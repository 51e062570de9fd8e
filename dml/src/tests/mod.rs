//! Each file tests one layer through one `check` function.

mod files;
mod library;
mod limits;
mod liveness;
mod names;
mod printer;
mod render;
mod shapes;
mod syntax;

use crate::loader::Script;
use crate::{Diagnostic, Program, Sources, check_script, load_files};

/// A line for each error: place, marked text, message and help.
fn summary(errors: &[Diagnostic], sources: &Sources) -> String {
    let line = |error: &Diagnostic| {
        let place = error.span.map(|span| format!("{} `{}`: ", sources.location(span).line, sources.text(span)));
        let help = error.help.as_ref().map(|help| format!(" [{help}]"));
        format!("{}{}{}", place.unwrap_or_default(), error.message, help.unwrap_or_default())
    };
    errors.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The program as `show` prints it, or else its errors.
fn loaded(script: &str, show: impl FnOnce(&Program) -> String) -> String {
    let mut sources = Sources::default();
    match load_files(&[("test.dml", script)], &mut sources) {
        Ok(program) => show(&program),
        Err(errors) => summary(&errors, &sources),
    }
}

/// What `fedra check` finds.
fn checked(script: &str) -> String {
    let mut sources = Sources::default();
    let errors = check_script(Script::InMemory(&[("test.dml", script)]), &mut sources);
    summary(&errors, &sources)
}

/// A fixed sequence, so that a failure repeats.
#[derive(Default)]
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}
