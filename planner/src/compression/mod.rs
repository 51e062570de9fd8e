//! Says which reads are worth holding compressed, from the program alone. The site has the last word, since only it
//! sees the data.

mod analysis;
mod domain;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use fedra_dml::{Program, Sources, Span};

/// What happens to each read's matrix and its compressed descendants, by the span of the read.
#[derive(Debug, Default)]
pub struct Advice {
    uses: BTreeMap<Span, Uses>,
}

/// The uses of one read that decide the advice, each with the first place where it was found.
#[derive(Clone, Copy, Debug, Default)]
struct Uses {
    in_loop: Option<Span>,
    conditional_update: Option<Span>,
    unsupported_op: Option<Span>,
}

impl Advice {
    /// Analyses a program. One that is too involved to analyse quickly gets no recommendation.
    pub fn for_program(program: &Program) -> Self {
        Self { uses: analysis::uses(program).unwrap_or_default() }
    }

    /// Whether the program's uses of a read favour compressing it. The matrix must also not be ultra-sparse, which
    /// shows only when it is opened.
    pub fn recommends(&self, read: Span) -> bool {
        self.uses.get(&read).is_some_and(|uses| {
            uses.in_loop.is_some() && uses.conditional_update.is_none() && uses.unsupported_op.is_none()
        })
    }

    /// Each condition, whether it holds, and the place that decided it.
    pub fn conditions(&self, read: Span, sources: &Sources) -> Vec<(&'static str, bool, String)> {
        let Some(uses) = self.uses.get(&read) else {
            return vec![("can be followed through the program", false, String::new())];
        };
        let place = |span: Option<Span>| span.map(|span| sources.location(span).to_string()).unwrap_or_default();
        vec![
            ("used in a loop", uses.in_loop.is_some(), place(uses.in_loop)),
            ("never updated conditionally", uses.conditional_update.is_none(), place(uses.conditional_update)),
            ("every op is supported", uses.unsupported_op.is_none(), place(uses.unsupported_op)),
        ]
    }
}
