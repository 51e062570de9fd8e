//! Runs a graph of ops. Chains of row-wise ops and the reductions that end them are fused into passes, which read
//! their inputs once, block by block, across threads, with no full-size intermediate.
//!
//! Blocks and the order of merging follow from the number of rows alone, so the bits of a result do not depend on
//! the threads, nor on which other ops share its pass.

mod cluster;
mod pass;
mod range;
mod results;
mod sink;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use self::cluster::{Assignment, ChunkOutcome, Cluster, Home, StepResult, run_assignment};
use self::pass::{Outcome, Outputs, Pass};
pub use self::watcher::{Watcher, WholeRange};
use super::compressed::{self, ResultForm};
use super::{Output, dispatch, partial};
use crate::data::compressed::Coding;
use crate::data::streamed::Spill;
use crate::data::{BLOCK_ROWS, Datum, Stored};
use crate::op::{Cost, Form, Grain, Keyed, Op, Over};
use crate::{Error, ErrorKind, Matrix, Result, Shape, check_cancelled, ensure};

/// How often a result that outlasts its pipeline is taken to be read. Most are read in a loop.
const READS_OF_WANTED: usize = 6;

/// The index of a value in a [`Pipeline`].
pub type Slot = usize;

/// How a step runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Block by block, in a pass with other steps.
    Fused,
    /// In a pass of its own, many blocks at a time.
    Batched,
    /// In a pass of its own, on all its rows at once.
    Whole,
    /// In a pass of its own, on the compressed form of its inputs.
    Compressed,
}

struct Step {
    watchers: Vec<Arc<dyn Watcher>>,
    /// A watcher that is shown the step's result in place of its inputs.
    result_watcher: Option<Arc<dyn Watcher>>,
    op: Op,
    inputs: Vec<Slot>,
    method: Method,
    /// For each input, whether it is cut into blocks.
    cut: Vec<bool>,
    /// The number of rows that the step runs over.
    rows: usize,
    /// Steps of one level can share a pass, and lower levels run first.
    level: usize,
    home: Home,
}

impl Step {
    fn all_watchers(&self) -> impl Iterator<Item = &Arc<dyn Watcher>> {
        self.watchers.iter().chain(&self.result_watcher)
    }

    fn reset_watchers(&self) {
        self.all_watchers().for_each(|watcher| watcher.reset());
    }
}

/// An input or a step, with its value once that is known.
struct Entry {
    shape: Shape,
    /// The value's coding, if it is compressed.
    coding: Option<Coding>,
    step: Option<Step>,
    wanted: bool,
    /// The slots of the steps that read it.
    readers: Vec<Slot>,
    value: Option<Result<Output<Stored>>>,
    time: Duration,
}

/// A graph of ops, which is built step by step and then [run](Self::run) once.
#[derive(Default)]
pub struct Pipeline {
    entries: Vec<Entry>,
    /// Where a result goes that does not fit in memory, although its inputs do. With none, its step fails.
    spill: Option<Spill>,
    cluster: Option<Arc<dyn Cluster>>,
    /// Whether results of streamed rows are spooled, even if computing them again would cost less.
    spools_results: bool,
    has_streamed_input: bool,
}

impl Pipeline {
    /// A pipeline whose results may outgrow memory, and whose passes may run on a cluster.
    pub fn at_site(spill: Spill, cluster: Arc<dyn Cluster>) -> Self {
        Self { spill: Some(spill), cluster: Some(cluster), ..Self::default() }
    }

    pub fn input(&mut self, value: impl Into<Stored>) -> Slot {
        let value = value.into();
        self.has_streamed_input |= value.spill().is_some();
        self.push(value.shape(), Coding::of(&value), None, Some(Ok(Output::Matrix(value))))
    }

    /// Adds an op on earlier slots. A reducing op gives a partial result, which no later step can read.
    pub fn step(&mut self, op: Op, inputs: Vec<Slot>) -> Result<Slot> {
        let shapes: Vec<Shape> = inputs.iter().map(|&input| self.entries[input].shape).collect();
        let shape = op.shape(&shapes)?;
        let rows = op.rows_spanned(&shapes, shape);
        let codings = inputs.iter().map(|&input| (self.entries[input].shape, self.entries[input].coding));
        let (method, coding) = match compressed::result_form(&op, &codings.collect::<Vec<_>>()) {
            Some(ResultForm::Compressed(coding)) => (Method::Compressed, Some(coding)),
            Some(ResultForm::Plain) => (Method::Compressed, None),
            None => match op.grain() {
                Grain::Block => (Method::Fused, None),
                Grain::Batch => (Method::Batched, None),
                Grain::Range => (Method::Whole, None),
            },
        };
        let cut: Vec<bool> = shapes
            .iter()
            .enumerate()
            .map(|(position, &input)| {
                matches!(method, Method::Fused | Method::Batched) && op.cuts(position, input, rows)
            })
            .collect();
        let mut level = 0;
        for (&input, &cut) in inputs.iter().zip(&cut) {
            let Some(source) = &self.entries[input].step else { continue };
            ensure!(source.op.form() != Form::Reducing, "a partial result cannot be an input");
            level = level
                .max(source.level + usize::from(!cut || source.method != Method::Fused || method != Method::Fused));
        }
        let home = Home::Anywhere;
        let step = Step { watchers: Vec::new(), result_watcher: None, op, inputs, method, cut, rows, level, home };
        let slot = self.entries.len();
        step.inputs.iter().for_each(|&input| self.entries[input].readers.push(slot));
        Ok(self.push(shape, coding, Some(step), None))
    }

    fn push(
        &mut self,
        shape: Shape,
        coding: Option<Coding>,
        step: Option<Step>,
        value: Option<Result<Output<Stored>>>,
    ) -> Slot {
        self.entries.push(Entry {
            shape,
            coding,
            step,
            wanted: false,
            readers: Vec::new(),
            value,
            time: Duration::ZERO,
        });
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

    /// Shows a watcher the result of a step, which must not be a reducing one.
    pub fn watch_result(&mut self, step: Slot, watcher: Arc<dyn Watcher>) {
        self.entries[step].step.as_mut().expect("only steps are watched").result_watcher = Some(watcher);
    }

    pub fn set_home(&mut self, step: Slot, home: Home) {
        self.entries[step].step.as_mut().expect("only steps have a home").home = home;
    }

    /// The site's own spool, if the results of steps with this home must go there whatever their inputs' storage.
    fn spill_for(&self, home: Home) -> Option<&Spill> {
        self.spill.as_ref().filter(|_| home == Home::Worker)
    }

    /// Makes a slot fail without running, and with it the steps that read it.
    pub fn fail(&mut self, slot: Slot, error: Error) {
        self.entries[slot].value = Some(Err(error));
    }

    /// Roughly how many cells a run touches. One that waits for a disk or a cluster can take any time.
    pub fn work(&self) -> usize {
        if self.has_streamed_input {
            return usize::MAX;
        }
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
            // The size of a training's inputs says nothing of how much work its body does.
            return usize::MAX;
        }
        let inputs = step.inputs.iter().map(|&input| self.shape(input).cells()).fold(0, usize::saturating_add);
        let reuse =
            if matches!(step.op.cost(), Cost::Product | Cost::Gram) { 1 + self.shape(slot).cols / 8 } else { 1 };
        inputs.saturating_mul(reuse).saturating_add(self.shape(slot).cells())
    }

    /// The value of a wanted slot after [`run`](Self::run), or the error of any slot that failed. A failure spreads
    /// only to the steps that read the failed slot.
    pub fn outcome(&self, slot: Slot) -> Option<&Result<Output<Stored>>> {
        self.entries[slot].value.as_ref()
    }

    /// The time that a slot's kernel took, summed over the threads.
    pub fn time(&self, slot: Slot) -> Duration {
        self.entries[slot].time
    }

    fn step_at(&self, slot: Slot) -> &Step {
        self.entries[slot].step.as_ref().expect("only steps are scheduled")
    }

    /// Runs all steps, pass by pass. Once `cancelled` is set, those that remain fail.
    pub fn run(&mut self, cancelled: &AtomicBool) {
        let mut passes: BTreeMap<(usize, Option<Slot>, usize), Vec<Slot>> = BTreeMap::new();
        let mut readers = Vec::from_iter(self.entries.iter().map(|entry| entry.readers.len()));
        for (slot, entry) in self.entries.iter().enumerate() {
            let Some(step) = &entry.step else { continue };
            let alone = (step.method != Method::Fused).then_some(slot);
            passes.entry((step.level, alone, step.rows)).or_default().push(slot);
        }
        for slots in passes.into_values() {
            let inputs: Vec<Slot> = slots.iter().flat_map(|&slot| self.step_at(slot).inputs.iter().copied()).collect();
            for &input in &inputs {
                readers[input] -= 1;
            }
            self.run_pass(slots, &readers, cancelled);
            for input in inputs {
                let entry = &mut self.entries[input];
                if readers[input] == 0 && !entry.wanted && matches!(entry.value, Some(Ok(_))) {
                    entry.value = None;
                }
            }
        }
    }

    /// Runs one pass. Failure is rare, so a pass with a failing step simply runs again without it.
    fn run_pass(&mut self, mut slots: Vec<Slot>, later_readers: &[usize], cancelled: &AtomicBool) {
        loop {
            slots.retain(|&slot| {
                let failure = |&input: &Slot| self.outcome(input)?.as_ref().err().cloned();
                let error =
                    self.step_at(slot).inputs.iter().find_map(failure).or_else(|| check_cancelled(cancelled).err());
                let value = &mut self.entries[slot].value;
                *value = value.take().or(error.map(Err));
                value.is_none()
            });
            let alone = slots.iter().position(|&slot| self.joins_streamed_table(slot)).map(|at| [slots[at]]);
            let running = alone.as_ref().map_or(&slots[..], |alone| alone);
            if running.is_empty() {
                return;
            }
            let reads = |slot: Slot| {
                let by_this_pass = usize::from(alone.is_some());
                later_readers[slot] + by_this_pass + if self.entries[slot].wanted { READS_OF_WANTED } else { 0 }
            };
            match self.run_steps(running, alone.is_some(), reads, cancelled) {
                Ok(outputs) => {
                    for (&slot, (value, time)) in running.iter().zip(outputs) {
                        (self.entries[slot].value, self.entries[slot].time) = (value.map(Ok), time);
                    }
                    if alone.is_none() {
                        return;
                    }
                }
                // No step is to blame for a disk or a cluster that fails, and each would wait for it again.
                Err((_, error)) if error.kind == ErrorKind::Unavailable => {
                    running.iter().for_each(|&slot| self.entries[slot].value = Some(Err(error.clone())));
                }
                Err((slot, error)) => {
                    self.entries[slot].value = Some(Err(self.explain(slot, running, error)));
                    running.iter().for_each(|&slot| self.step_at(slot).reset_watchers());
                }
            }
        }
    }

    /// Whether a step takes rows from all over a table that is not in memory. It then runs before the rest of its pass.
    fn joins_streamed_table(&self, slot: Slot) -> bool {
        let Step { op: Op::Keyed(Keyed::Take { .. }), inputs, .. } = self.step_at(slot) else { return false };
        self.outcome(inputs[0]).is_some() && self.stored(inputs[1]).spill().is_some()
    }

    fn run_steps(
        &self,
        slots: &[Slot],
        is_alone: bool,
        reads: impl Fn(Slot) -> usize,
        cancelled: &AtomicBool,
    ) -> Outcome<Outputs> {
        let (first, method) = (slots[0], self.step_at(slots[0]).method);
        if matches!(method, Method::Fused | Method::Batched) && !is_alone {
            return Pass::new(self, slots, reads, cancelled)?.run();
        }
        let started = Instant::now();
        let output = match method {
            Method::Compressed => self.run_compressed(first, cancelled),
            _ => self.run_on_range(first, reads(first), cancelled),
        };
        Ok(vec![(Some(output.map_err(|error| (first, error))?), started.elapsed())])
    }

    /// Names the op in an error for lack of memory, if the rows of its pass are streamed and so are not the cause.
    fn explain(&self, slot: Slot, pass: &[Slot], error: Error) -> Error {
        let (op, mut inputs) = (&self.step_at(slot).op, pass.iter().flat_map(|&step| &self.step_at(step).inputs));
        let is_streamed =
            |&input: &Slot| matches!(self.outcome(input), Some(Ok(Output::Matrix(x))) if x.spill().is_some());
        if error.kind == ErrorKind::TooLarge && error.help.is_none() && inputs.any(is_streamed) {
            return error.within(format_args!("`{op}` cannot stream these rows"));
        }
        error
    }

    fn inputs_of(&self, slot: Slot) -> impl Iterator<Item = &Stored> {
        self.step_at(slot).inputs.iter().map(|&input| self.stored(input))
    }

    fn stored(&self, input: Slot) -> &Stored {
        match self.outcome(input) {
            Some(Ok(Output::Matrix(stored))) => stored,
            _ => unreachable!("an earlier pass has stored each input, and none is a partial result"),
        }
    }

    /// Adds a last step, runs all, and gives that step's result.
    fn finish_with(mut self, op: Op, inputs: Vec<Slot>, cancelled: &AtomicBool) -> Result<Output<Stored>> {
        let slot = self.step(op, inputs)?;
        self.want(slot);
        self.run(cancelled);
        self.entries[slot].value.take().expect("a wanted slot has an outcome")
    }
}

/// Runs one op that is not a reducing one, on matrices that need not be in memory.
pub fn apply_to_stored(op: Op, inputs: &[&Stored]) -> Result<Stored> {
    let mut pipeline = Pipeline::default();
    let inputs = inputs.iter().map(|&input| pipeline.input(input.clone())).collect();
    pipeline.finish_with(op, inputs, &AtomicBool::new(false))?.into_matrix()
}

/// Runs one op on whole matrices, to its finished result: the case of a single range.
pub fn evaluate(op: &Op, inputs: &[&Matrix]) -> Result<Datum> {
    let shapes: Vec<Shape> = inputs.iter().map(|input| input.shape()).collect();
    let shape = op.shape(&shapes)?;
    // Billions of rows with no columns take no memory, so a script can have them. No kernel should walk through them.
    if shapes.iter().any(|input| input.cols == 0 && input.rows > BLOCK_ROWS) {
        if matches!(op, Op::Reduce(_, Over::All) | Op::Distinct) {
            let no_rows = Vec::from_iter(inputs.iter().map(|input| input.slice_rows(0..0)));
            return evaluate(op, &Vec::from_iter(&no_rows));
        }
        if shape.cells() == 0 {
            return Matrix::zeros(shape).map(Datum::Matrix);
        }
    }
    let never_cancelled = AtomicBool::new(false);
    let output = if op.grain() == Grain::Range || op.rows_spanned(&shapes, shape) <= BLOCK_ROWS {
        dispatch::run(op, inputs, shape, &never_cancelled)?
    } else {
        let mut pipeline = Pipeline::default();
        let inputs = inputs.iter().map(|&input| pipeline.input(input.clone())).collect();
        pipeline.finish_with(op.clone(), inputs, &never_cancelled)?.decompress()?
    };
    match output {
        Output::Matrix(matrix) => Ok(Datum::Matrix(matrix)),
        Output::Partial(partial) => partial::merge(op, shape, [&partial]),
    }
}

/// [Evaluates](evaluate) an op whose result is a matrix, as all but [`Op::Distinct`] give.
pub fn apply(op: &Op, inputs: &[&Matrix]) -> Result<Matrix> {
    evaluate(op, inputs)?.into_matrix()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Dense;
    use crate::op::Reduction;

    #[test]
    fn a_cell_of_no_weight_is_absent_along_any_axis() {
        let shape = Shape::new(300, 5);
        let weight = |row: usize, col: usize| ((row * 7 + col * 3) % 4) as f64;
        let value = |row: usize, col: usize| match weight(row, col) {
            0.0 => [f64::NAN, f64::INFINITY, 1e300][row % 3],
            _ => ((row * row + 5 * col) % 11) as f64,
        };
        let [x, w] = [Dense::from_fn(shape, value), Dense::from_fn(shape, weight)].map(|it| Matrix::from(it.unwrap()));
        for over in [Over::Rows, Over::Cols, Over::All] {
            let [means, variances, deviations] = [Reduction::Mean, Reduction::Variance, Reduction::Deviation]
                .map(|reduction| apply(&Op::Reduce(reduction, over), &[&x, &w]).unwrap());
            for at in 0..means.shape().cells() {
                let cells = (0..shape.rows).flat_map(|row| (0..shape.cols).map(move |col| (row, col)));
                let own =
                    cells.filter(|&(row, col)| over == Over::All || at == if over == Over::Rows { col } else { row });
                let repeated: Vec<f64> =
                    own.flat_map(|(row, col)| vec![value(row, col); weight(row, col) as usize]).collect();
                let count = repeated.len() as f64;
                let mean = repeated.iter().sum::<f64>() / count;
                let variance = repeated.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0);
                assert_eq!(means.stored()[at], mean);
                assert!((variances.stored()[at] - variance).abs() < 1e-11, "{over:?} {at}");
                assert_eq!(deviations.stored()[at], variances.stored()[at].sqrt());
            }
        }
    }
}
