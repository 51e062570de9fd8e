//! Warnings about a line of the script. Those that depend on the data cost no round trip of their own.

use std::collections::HashSet;
use std::rc::Rc;

use fedra_common::Result;
use fedra_dml::Span;
use fedra_planner::graph::{Node, Tensor};

use super::Engine;

#[derive(Default)]
pub struct Warnings {
    /// Those that a line gives only once, however often it runs.
    given: HashSet<(Span, String)>,
    /// Each is given if its node turns out to be NaN.
    undecided: Vec<(Rc<Node>, (Span, String))>,
}

impl Warnings {
    pub fn needs(&self) -> impl Iterator<Item = Rc<Node>> {
        self.undecided.iter().map(|(node, _)| node.clone())
    }
}

impl Engine<'_> {
    /// Logs a remark on the line that is running.
    pub fn warn(&mut self, message: &str) {
        self.warn_at(self.graph.place(), message);
    }

    fn warn_at(&mut self, span: Span, message: &str) {
        let place = self.sources.location(span);
        self.note(format_args!("warning: {place}: {}", message.replace(char::is_control, " ")));
    }

    /// As [`warn`](Self::warn), unless this line has had that warning.
    pub fn warn_once(&mut self, message: &str) {
        if self.warnings.given.insert((self.graph.place(), message.into())) {
            self.warn(message);
        }
    }

    /// Warns once, after the next round, unless all of `x` is finite.
    pub fn warn_unless_finite(&mut self, x: &Tensor, message: String) -> Result<()> {
        let warning = (self.graph.place(), message);
        if !self.warnings.given.contains(&warning) {
            let total = self.graph.nan_unless_finite(x)?;
            self.warnings.undecided.push((self.graph.local(&total)?.0, warning));
            if self.warnings.undecided.last().is_some_and(|(node, _)| !node.is_pending()) {
                self.decide_warnings();
            }
        }
        Ok(())
    }

    pub(super) fn decide_warnings(&mut self) {
        let decided: Vec<_> = self.warnings.undecided.extract_if(.., |(node, _)| !node.is_pending()).collect();
        for (node, (span, message)) in decided {
            let holds = node.part(0).is_some_and(|cell| cell.get(0, 0).is_nan());
            if holds && self.warnings.given.insert((span, message.clone())) {
                self.warn_at(span, &message);
            }
        }
    }
}
