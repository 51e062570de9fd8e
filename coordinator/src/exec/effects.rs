//! The queue of what a script prints, writes and asserts. Effects wait for their values without forcing the graph,
//! so the aggregates of many statements share a round trip, and they come out in the script's order.

use std::collections::VecDeque;
use std::io::Write;
use std::rc::Rc;

use fedra_common::memory::Reservation;
use fedra_common::{Error, Matrix, Result};
use fedra_dml::Span;
use fedra_planner::graph::{Failure, Node};

use super::Engine;
use crate::refusals;
use crate::script_error::{ScriptError, ScriptResult};

/// Takes the cells of the nodes that it waited for, and gives the line to print, if any.
pub type Action = Box<dyn FnOnce(&[Matrix]) -> Result<Option<String>>>;

struct Effect {
    /// The graph's serial number when the script asked for it.
    serial: u64,
    span: Span,
    needs: Vec<Rc<Node>>,
    action: Action,
    _room: Reservation,
}

pub struct Effects<'a> {
    queue: VecDeque<Effect>,
    has_writes: bool,
    output: &'a mut dyn Write,
}

impl<'a> Effects<'a> {
    pub fn new(output: &'a mut dyn Write) -> Self {
        Self { queue: VecDeque::new(), has_writes: false, output }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn needs(&self) -> Vec<Rc<Node>> {
        self.queue.iter().flat_map(|effect| effect.needs.iter().cloned()).collect()
    }

    /// Carries out effects from the front, while they have their values and were queued by `serial`.
    pub fn run_up_to(&mut self, serial: u64) -> ScriptResult<()> {
        let cells = |effect: &Effect| effect.needs.iter().map(|node| node.part(0)).collect::<Option<Vec<_>>>();
        while let Some(cells) = self.queue.front().filter(|effect| effect.serial <= serial).and_then(cells) {
            let Effect { span, action, .. } = self.queue.pop_front().expect("there is a front");
            let print = |line: String| {
                writeln!(self.output, "{line}").map_err(|cause| Error::invalid(format!("cannot print: {cause}")))
            };
            if let Err(error) = action(&cells).and_then(|line| line.map(print).transpose()) {
                self.queue.clear();
                return Err(Box::<ScriptError>::from(&Failure { error, span, serial }));
            }
        }
        Ok(())
    }
}

impl Engine<'_> {
    /// Queues an effect that waits for `needs`, which are in one piece.
    pub fn effect(&mut self, needs: Vec<Rc<Node>>, action: Action) -> ScriptResult<()> {
        self.ensure_not_in_batch()?;
        let is_decided = self.effects.is_empty() || needs.iter().any(|node| node.failure().is_some());
        let _room = Reservation::of::<u8>(2 * size_of::<Effect>() + size_of_val(&*action) + size_of_val(&needs[..]))?;
        let (serial, span) = (self.graph.now(), self.graph.place());
        self.effects.queue.push_back(Effect { serial, span, needs, action, _room });
        if is_decided { self.emit(&[], false) } else { Ok(()) }
    }

    /// Queues an effect that a later `read` must see.
    pub fn write_effect(&mut self, needs: Vec<Rc<Node>>, action: Action) -> ScriptResult<()> {
        self.effects.has_writes = true;
        self.effect(needs, action)
    }

    pub fn finish_writes(&mut self) -> ScriptResult<()> {
        if std::mem::take(&mut self.effects.has_writes) { self.flush() } else { Ok(()) }
    }

    /// Lets out the effects that are due. A late error comes before any later output, so an effect also waits for
    /// older results that may yet fail, unless those will never be needed (`is_last`).
    ///
    /// If a queued effect or a `needed` node has failed, gives the earliest such error.
    pub(super) fn emit(&mut self, needed: &[Rc<Node>], is_last: bool) -> ScriptResult<()> {
        let awaited = self.effects.queue.iter().flat_map(|effect| &effect.needs).chain(needed);
        let failures = Vec::from_iter(awaited.filter_map(|node| node.failure().cloned()));
        if let Some(first) = failures.iter().min_by_key(|failure| failure.serial) {
            self.effects.queue.retain(|effect| effect.serial <= first.serial);
            // Some steps have a node for each site, as the counts of a filter do.
            let others = failures.iter().filter(|other| other.span == first.span).map(|other| &other.error);
            let error = refusals::with_alike(&first.error, others);
            return Err((&Failure { error, span: first.span, serial: first.serial }).into());
        }
        if self.effects.is_empty() {
            return Ok(());
        }
        let unsettled =
            self.graph.pending().into_iter().find(|node| !is_last && node.is_result()).map(|node| node.serial);
        self.effects.run_up_to(unsettled.unwrap_or(u64::MAX))
    }
}
