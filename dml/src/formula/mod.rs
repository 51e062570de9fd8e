//! Model formulas in the notation of Wilkinson and Rogers (1973), as R writes it. A script gives one as a string, so it
//! is parsed when the script runs.

mod parser;
mod terms;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

pub use self::terms::Formula;
pub use self::tree::{Kind, Node};

/// What is wrong with a formula, and at which of its bytes.
#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    pub help: Option<String>,
    pub place: Range<usize>,
}

impl Mistake {
    pub fn new(place: &Range<usize>, message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: place.clone() }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
