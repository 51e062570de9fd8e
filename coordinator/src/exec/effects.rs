//! The queue of what a script prints, writes and asserts. Effects wait for their values without forcing the graph,
//! so the aggregates of many statements share a round trip, and they come out in the script's order.

use std::collections::VecDeque;
use std::io::Write;

use fedra_common::memory::Reservation;
use fedra_common::{Error, Matrix, Result};
use fedra_dml::Span;
use fedra_planner::graph::{Failure, Graph, Handle};

use crate::refusals;
use crate::script_error::ScriptResult;

/// What an effect does. It takes the cells of the nodes that it waited for, and gives the line to print, if any.
pub type Action = Box<dyn FnOnce(&[Matrix]) -> Result<Option<String>>>;

struct Effect {
    /// The graph's serial number when the script asked for the effect.
    serial: u64,
    span: Span,
    needs: Vec<Handle>,
    action: Action,
    _reservation: Reservation,
}

pub struct EffectQueue<'a> {
    queue: VecDeque<Effect>,
    /// Whether a write has been queued since the script last read a file.
    pub has_writes: bool,
    output: &'a mut dyn Write,
}

impl<'a> EffectQueue<'a> {
    pub fn new(output: &'a mut dyn Write) -> Self {
        Self { queue: VecDeque::new(), has_writes: false, output }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The nodes that the queued effects wait for.
    pub fn needs(&self) -> Vec<Handle> {
        self.queue.iter().flat_map(|effect| effect.needs.iter().cloned()).collect()
    }

    /// Queues an effect, and runs it at once if it has nothing to wait for.
    pub fn push(&mut self, graph: &mut Graph, needs: Vec<Handle>, action: Action) -> ScriptResult<()> {
        let may_be_due = self.is_empty() || needs.iter().any(|node| graph.failure(node).is_some());
        let bytes = 2 * size_of::<Effect>() + size_of_val(&*action) + size_of_val(&needs[..]);
        let _reservation = Reservation::of::<u8>(bytes)?;
        self.queue.push_back(Effect {
            serial: graph.progress().next_serial,
            span: graph.reported_span(),
            needs,
            action,
            _reservation,
        });
        if may_be_due { self.emit(graph, &[], false) } else { Ok(()) }
    }

    /// Runs the effects that are due. A late error comes before any later output, so an effect also waits for older
    /// results that may yet fail, unless those will never be needed (`is_last`).
    ///
    /// If a queued effect or a `needed` node has failed, gives the earliest such error.
    pub fn emit(&mut self, graph: &mut Graph, needed: &[Handle], is_last: bool) -> ScriptResult<()> {
        let awaited = self.queue.iter().flat_map(|effect| &effect.needs).chain(needed);
        let failures = Vec::from_iter(awaited.filter_map(|node| graph.failure(node).cloned()));
        if let Some(first) = failures.iter().min_by_key(|failure| failure.serial) {
            self.queue.retain(|effect| effect.serial <= first.serial);
            // Some steps have a node for each site, as the counts of a filter do.
            let others = failures.iter().filter(|other| other.span == first.span).map(|other| &other.error);
            let error = refusals::with_alike(&first.error, others);
            return Err((&Failure { error, span: first.span, serial: first.serial }).into());
        }
        if self.is_empty() {
            return Ok(());
        }
        let first_pending = graph.pending().into_iter().find(|op| !is_last && op.is_local_result());
        self.run_up_to(graph, first_pending.map_or(u64::MAX, |op| op.node.serial))
    }

    /// Runs effects from the front, while they have their values and were queued by `serial`.
    pub fn run_up_to(&mut self, graph: &Graph, serial: u64) -> ScriptResult<()> {
        let cells = |effect: &Effect| effect.needs.iter().map(|node| graph.cells(node, 0)).collect::<Option<Vec<_>>>();
        while let Some(cells) = self.queue.front().filter(|effect| effect.serial <= serial).and_then(cells) {
            let Effect { span, action, .. } = self.queue.pop_front().expect("there is a front");
            if let Err(error) = self.run(action, &cells) {
                self.queue.clear();
                return Err((&Failure { error, span, serial }).into());
            }
        }
        Ok(())
    }

    fn run(&mut self, action: Action, cells: &[Matrix]) -> Result<()> {
        if let Some(line) = action(cells)? {
            writeln!(self.output, "{line}").map_err(|cause| Error::invalid(format!("cannot print: {cause}")))?;
        }
        Ok(())
    }
}
