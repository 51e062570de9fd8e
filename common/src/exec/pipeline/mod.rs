//! Runs a graph of ops. Chains of row-wise ops and the reductions that end them are fused into passes, which read
//! their inputs once, block by block, across threads, with no full-size intermediate.
//!
//! Blocks and the order of merging follow from the number of rows alone, so the bits of a result do not depend on
//! the threads, nor on which other ops share its pass.

mod pass;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use self::pass::{Outputs, Pass};
use crate::data::compressed::Stored;
use crate::data::compressed::direct::{self, Coding, Gives};
use crate::exec::partial::Partial;
use crate::op::{Cost, Form, Op, Over};
use crate::{Error, ErrorKind, Matrix, Result, Shape, ensure, kernel};

/// With a hundred columns a block takes 200 KB, which leaves room in L2 for a few more.
pub const BLOCK_ROWS: usize = 256;

/// A value of a [`Pipeline`].
pub type Slot = usize;

/// Is shown the inputs of a step, block by block, from any thread, just before the step's kernel. An error makes
/// the step fail.
pub trait Watcher: Send + Sync {
    /// A pass that has to start again shows its blocks again, after [`forget`](Self::forget).
    fn see(&self, rows: Range<usize>, inputs: &[&Matrix]) -> Result<()>;

    fn forget(&self) {}

    /// Once it has, a compressed input is no longer unpacked for its sake.
    fn has_seen_enough(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Block by block, in a pass with other steps.
    Fused,
    /// In a pass of its own, as one block.
    Whole,
    /// On the compressed form.
    Direct,
}

struct Step {
    watchers: Vec<Arc<dyn Watcher>>,
    /// Is shown the step's result in place of its inputs.
    result_watcher: Option<Arc<dyn Watcher>>,
    op: Op,
    inputs: Vec<Slot>,
    method: Method,
    /// For each input, whether it is cut into blocks.
    cut: Vec<bool>,
    rows: usize,
    /// Passes run in the order of their levels.
    level: usize,
}

struct Entry {
    shape: Shape,
    /// Set if the value is compressed.
    coding: Option<Coding>,
    step: Option<Step>,
    wanted: bool,
    value: Option<Result<Stored>>,
    time: Duration,
}

#[derive(Default)]
pub struct Pipeline {
    entries: Vec<Entry>,
}

impl Pipeline {
    pub fn input(&mut self, value: impl Into<Stored>) -> Slot {
        let value = value.into();
        self.push(value.shape(), Coding::of(&value), None, Some(Ok(value)))
    }

    /// Adds an op on earlier slots. The value of a reducing op is the state of its [`Partial`].
    pub fn step(&mut self, op: Op, inputs: Vec<Slot>) -> Result<Slot> {
        let shapes: Vec<Shape> = inputs.iter().map(|&input| self.entries[input].shape).collect();
        let shape = op.shape(&shapes)?;
        let rows = op.rows_spanned(&shapes, shape);
        let codings = inputs.iter().map(|&input| (self.entries[input].shape, self.entries[input].coding));
        let (method, coding) = match direct::gives(&op, &codings.collect::<Vec<_>>()) {
            Some(Gives::Compressed(coding)) => (Method::Direct, Some(coding)),
            Some(Gives::Plain) => (Method::Direct, None),
            None => (if op.is_blocked() { Method::Fused } else { Method::Whole }, None),
        };
        let cut: Vec<bool> = shapes
            .iter()
            .enumerate()
            .map(|(position, &input)| method == Method::Fused && op.cuts(position, input, rows))
            .collect();
        let mut level = 0;
        for (&input, &cut) in inputs.iter().zip(&cut) {
            let Some(source) = &self.entries[input].step else { continue };
            ensure!(source.op.form() != Form::Reducing, "a partial result cannot be an input");
            level = level.max(source.level + usize::from(!cut || source.method != Method::Fused));
        }
        let step = Step { watchers: Vec::new(), result_watcher: None, op, inputs, method, cut, rows, level };
        Ok(self.push(shape, coding, Some(step), None))
    }

    fn push(
        &mut self,
        shape: Shape,
        coding: Option<Coding>,
        step: Option<Step>,
        value: Option<Result<Stored>>,
    ) -> Slot {
        self.entries.push(Entry { shape, coding, step, wanted: false, value, time: Duration::ZERO });
        self.entries.len() - 1
    }

    pub fn shape(&self, slot: Slot) -> Shape {
        self.entries[slot].shape
    }

    /// Asks for a slot's whole value.
    pub fn want(&mut self, slot: Slot) {
        self.entries[slot].wanted = true;
    }

    pub fn watch(&mut self, step: Slot, watchers: Vec<Arc<dyn Watcher>>) {
        self.entries[step].step.as_mut().expect("only steps are watched").watchers.extend(watchers);
    }

    /// For a step that is not reducing.
    pub fn watch_result(&mut self, step: Slot, watcher: Arc<dyn Watcher>) {
        self.entries[step].step.as_mut().expect("only steps are watched").result_watcher = Some(watcher);
    }

    pub fn fail(&mut self, slot: Slot, error: Error) {
        self.entries[slot].value = Some(Err(error));
    }

    /// Roughly how many cells a run touches.
    pub fn work(&self) -> usize {
        self.entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.step.is_some())
            .map(|(slot, _)| self.work_of(slot))
            .fold(0, usize::saturating_add)
    }

    fn work_of(&self, slot: Slot) -> usize {
        let step = self.step_at(slot);
        if matches!(step.op.cost(), Cost::Training(_)) {
            // Its inputs say nothing of how much its body does.
            return usize::MAX;
        }
        let inputs = step.inputs.iter().map(|&input| self.shape(input).cells()).fold(0, usize::saturating_add);
        let reuse =
            if matches!(step.op.cost(), Cost::Product | Cost::Gram) { 1 + self.shape(slot).cols / 8 } else { 1 };
        inputs.saturating_mul(reuse).saturating_add(self.shape(slot).cells())
    }

    /// The value of a wanted slot after [`run`](Self::run), or the error of any slot that failed. A step fails with
    /// its inputs, and takes no other step with it.
    pub fn outcome(&self, slot: Slot) -> Option<&Result<Stored>> {
        self.entries[slot].value.as_ref()
    }

    /// The time that a slot's kernel took, summed over the threads.
    pub fn time(&self, slot: Slot) -> Duration {
        self.entries[slot].time
    }

    fn step_at(&self, slot: Slot) -> &Step {
        self.entries[slot].step.as_ref().expect("only steps are scheduled")
    }

    /// Stops early once `cancelled` is set.
    pub fn run(&mut self, cancelled: &AtomicBool) {
        let mut passes: BTreeMap<(usize, Option<Slot>, usize), Vec<Slot>> = BTreeMap::new();
        let mut readers = vec![0; self.entries.len()];
        for (slot, entry) in self.entries.iter().enumerate() {
            let Some(step) = &entry.step else { continue };
            let alone = (step.method != Method::Fused).then_some(slot);
            passes.entry((step.level, alone, step.rows)).or_default().push(slot);
            step.inputs.iter().for_each(|&input| readers[input] += 1);
        }
        for slots in passes.into_values() {
            let inputs: Vec<Slot> = slots.iter().flat_map(|&slot| self.step_at(slot).inputs.iter().copied()).collect();
            inputs.iter().for_each(|&input| readers[input] -= 1);
            self.run_pass(slots, &readers, cancelled);
            for input in inputs {
                let entry = &mut self.entries[input];
                entry.value.take_if(|value| value.is_ok() && readers[input] == 0 && !entry.wanted);
            }
        }
    }

    /// Failure is rare, so a pass with a failing step simply runs again without it.
    fn run_pass(&mut self, mut slots: Vec<Slot>, later_readers: &[usize], cancelled: &AtomicBool) {
        loop {
            slots.retain(|&slot| {
                let failure = |&input: &Slot| self.outcome(input)?.as_ref().err().cloned();
                let error = self.step_at(slot).inputs.iter().find_map(failure).or_else(|| check(cancelled).err());
                let value = &mut self.entries[slot].value;
                *value = value.take().or(error.map(Err));
                value.is_none()
            });
            if slots.is_empty() {
                return;
            }
            let stored = |slot: Slot| self.entries[slot].wanted || later_readers[slot] > 0;
            let outputs = match self.step_at(slots[0]).method {
                Method::Direct => self.run_direct(slots[0], cancelled).map_err(|error| (slots[0], error)),
                Method::Fused | Method::Whole => Pass::new(self, &slots, stored, cancelled).and_then(|pass| pass.run()),
            };
            match outputs {
                Ok(outputs) => {
                    for (slot, (value, time)) in slots.into_iter().zip(outputs) {
                        (self.entries[slot].value, self.entries[slot].time) = (value.map(Ok), time);
                    }
                    return;
                }
                Err((slot, error)) => self.entries[slot].value = Some(Err(error)),
            }
            for step in slots.iter().map(|&slot| self.step_at(slot)) {
                step.watchers.iter().chain(&step.result_watcher).for_each(|watcher| watcher.forget());
            }
        }
    }

    fn run_direct(&self, slot: Slot, cancelled: &AtomicBool) -> Result<Outputs> {
        let (Step { op, watchers, result_watcher, rows, inputs, .. }, started) = (self.step_at(slot), Instant::now());
        let inputs: Vec<&Stored> = inputs.iter().map(|&input| self.stored(input)).collect();
        // Watchers are shown the same blocks as if the inputs were plain.
        let block_rows = if op.is_blocked() { BLOCK_ROWS } else { *rows }.max(1);
        for first in (0..*rows).step_by(block_rows) {
            if watchers.iter().all(|watcher| watcher.has_seen_enough()) {
                break;
            }
            let block = first..(*rows).min(first + block_rows);
            let unpacked = inputs.iter().enumerate().map(|(position, input)| {
                if op.cuts(position, input.shape(), *rows) { input.rows(block.clone()) } else { input.whole() }
            });
            let unpacked = unpacked.collect::<Result<Vec<_>>>()?;
            watchers.iter().try_for_each(|watcher| watcher.see(block.clone(), &Vec::from_iter(&unpacked)))?;
        }
        let (result, result_rows) = (direct::run(op, &inputs, self.shape(slot), cancelled)?, self.shape(slot).rows);
        for first in (0..result_rows).step_by(BLOCK_ROWS) {
            let Some(watcher) = result_watcher.as_ref().filter(|watcher| !watcher.has_seen_enough()) else { break };
            let block = first..result_rows.min(first + BLOCK_ROWS);
            watcher.see(block.clone(), &[&result.rows(block)?])?;
        }
        Ok(vec![(Some(result), started.elapsed())])
    }

    fn stored(&self, input: Slot) -> &Stored {
        self.outcome(input).and_then(|value| value.as_ref().ok()).expect("an earlier pass stored it")
    }
}

pub(crate) fn check(cancelled: &AtomicBool) -> Result<()> {
    if cancelled.load(Ordering::Relaxed) {
        Err(Error::new(ErrorKind::Unavailable, "the job was cancelled"))
    } else {
        Ok(())
    }
}

/// Billions of rows with no columns take no memory, so a script can have them. No kernel should walk through them.
fn without_cells(op: &Op, inputs: &[&Matrix], shape: Shape) -> Option<Result<Matrix>> {
    let is_tall_and_empty = |input: &&Matrix| input.shape().cols == 0 && input.shape().rows > BLOCK_ROWS;
    match op {
        _ if !inputs.iter().any(is_tall_and_empty) => None,
        _ if shape.cells() == 0 => Some(Matrix::zeros(shape)),
        Op::Reduce(_, Over::All) | Op::Distinct => {
            let none = Vec::from_iter(inputs.iter().map(|input| input.slice_rows(0..0)));
            Some(apply(op, &Vec::from_iter(&none)))
        }
        _ => None,
    }
}

/// Runs one op on whole matrices, to its finished result: the case of a single range.
pub fn apply(op: &Op, inputs: &[&Matrix]) -> Result<Matrix> {
    let shapes: Vec<Shape> = inputs.iter().map(|input| input.shape()).collect();
    let shape = op.shape(&shapes)?;
    if let Some(result) = without_cells(op, inputs, shape) {
        return result;
    }
    let value = if !op.is_blocked() || op.rows_spanned(&shapes, shape) <= BLOCK_ROWS {
        kernel::run(op, inputs, shape)?
    } else {
        let mut pipeline = Pipeline::default();
        let inputs = inputs.iter().map(|&input| pipeline.input(input.clone())).collect();
        let slot = pipeline.step(op.clone(), inputs)?;
        pipeline.want(slot);
        pipeline.run(&AtomicBool::new(false));
        pipeline.entries[slot].value.take().expect("a wanted slot has an outcome")?.whole()?
    };
    if op.form() == Form::Reducing { Partial::combine(op, shape, [&value]) } else { Ok(value) }
}
