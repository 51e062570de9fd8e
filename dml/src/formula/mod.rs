//! Model formulas in the notation of Wilkinson and Rogers (1973), as R writes it. A script gives one as a string, so it
//! gets its meaning when the script runs.

mod parser;
mod terms;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

pub use self::terms::Formula;
pub use self::tree::{Kind, Node};
use crate::Span;
use crate::ast::{Expr, ExprKind, Literal};

/// The column that every table has.
pub const SITE: &str = "site";

pub fn is_site(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case(SITE)
}

/// Where some bytes of a formula are in the script, if this expression spells the formula out with no escapes.
pub fn span_in(literal: &Expr, formula: &str, place: &Range<usize>) -> Option<Span> {
    let span = literal.span;
    let spells_it = matches!(&literal.kind, ExprKind::Literal(Literal::String(text)) if text == formula)
        && (span.end - span.start) as usize == formula.len() + 2;
    let [start, end] = [place.start, place.end].map(|byte| span.start + 1 + byte as u32);
    spells_it.then_some(Span { start, end, ..span })
}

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
