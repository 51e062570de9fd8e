//! Warnings that depend on the data. Each waits for a round that the job makes anyway, so it costs no round trip.

use fedra_common::Result;
use fedra_dml::Span;
use fedra_planner::graph::{Graph, Handle, Tensor};

use crate::log::Log;

pub struct DeferredWarnings<'a> {
    undecided: Vec<Warning>,
    log: &'a Log<'a>,
}

struct Warning {
    /// The warning is given if this cell turns out to be NaN.
    test: Handle,
    span: Span,
    message: String,
}

impl<'a> DeferredWarnings<'a> {
    pub(super) fn new(log: &'a Log<'a>) -> Self {
        Self { undecided: Vec::new(), log }
    }

    /// Warns once about the running line, after the next round, unless all of `x` is finite.
    pub fn warn_unless_finite(&mut self, graph: &mut Graph, x: &Tensor, message: String) -> Result<()> {
        let span = graph.reported_span();
        if self.log.has_warned(span, &message) {
            return Ok(());
        }
        let total = graph.nan_unless_finite(x)?;
        let (test, _) = graph.local(&total)?;
        let is_decided = !graph.is_pending(&test);
        self.undecided.push(Warning { test, span, message });
        if is_decided {
            self.emit(graph);
        }
        Ok(())
    }

    /// The nodes that the undecided warnings wait for.
    pub(super) fn needs(&self) -> impl Iterator<Item = &Handle> {
        self.undecided.iter().map(|warning| &warning.test)
    }

    /// Gives or drops each warning whose test has run.
    pub(super) fn emit(&mut self, graph: &Graph) {
        for Warning { test, span, message } in self.undecided.extract_if(.., |warning| !graph.is_pending(&warning.test))
        {
            if graph.cells(&test, 0).is_some_and(|cell| cell.get(0, 0).is_nan()) {
                self.log.warn_once(span, &message);
            }
        }
    }
}
