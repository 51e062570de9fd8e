//! Warnings that depend on the data. Each waits for a round that the job makes anyway, so it costs no round trip.

use std::rc::Rc;

use fedra_common::Result;
use fedra_dml::Span;
use fedra_planner::graph::{Graph, Node, Tensor};

use crate::log::Log;

pub struct DeferredWarnings<'a> {
    undecided: Vec<Warning>,
    log: &'a Log<'a>,
}

struct Warning {
    /// The warning is given if this cell turns out to be NaN.
    test: Rc<Node>,
    span: Span,
    message: String,
}

impl<'a> DeferredWarnings<'a> {
    pub(super) fn new(log: &'a Log<'a>) -> Self {
        Self { undecided: Vec::new(), log }
    }

    /// Warns once about the running line, after the next round, unless all of `x` is finite.
    pub fn warn_unless_finite(&mut self, graph: &mut Graph, x: &Tensor, message: String) -> Result<()> {
        let span = graph.place();
        if self.log.has_warned(span, &message) {
            return Ok(());
        }
        let total = graph.nan_unless_finite(x)?;
        let (test, _) = graph.local(&total)?;
        let is_decided = !test.is_pending();
        self.undecided.push(Warning { test, span, message });
        if is_decided {
            self.emit();
        }
        Ok(())
    }

    /// The nodes that the undecided warnings wait for.
    pub(super) fn needs(&self) -> impl Iterator<Item = Rc<Node>> {
        self.undecided.iter().map(|warning| warning.test.clone())
    }

    /// Gives or drops each warning whose test has run.
    pub(super) fn emit(&mut self) {
        for Warning { test, span, message } in self.undecided.extract_if(.., |warning| !warning.test.is_pending()) {
            if test.part(0).is_some_and(|cell| cell.get(0, 0).is_nan()) {
                self.log.warn_once(span, &message);
            }
        }
    }
}
