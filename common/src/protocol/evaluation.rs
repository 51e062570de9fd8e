//! Runs the steps of a UDF, at a site or for the coordinator's own share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::udf::{Step, ValueId};
use crate::data::Stored;
use crate::exec::Output;
use crate::exec::pipeline::{Home, Pipeline, Slot, Watcher};
use crate::{Error, Result, Shape, bail, ensure};

/// A [`Pipeline`] whose values go by their ids.
#[derive(Default)]
pub struct Evaluation {
    pipeline: Pipeline,
    slots: HashMap<ValueId, Slot>,
}

impl Evaluation {
    pub fn new(pipeline: Pipeline) -> Self {
        Self { pipeline, slots: HashMap::new() }
    }

    /// Adds a step, and returns the shape of its result. `stored` gives the inputs that are not earlier steps.
    pub fn add<T: Into<Stored>>(&mut self, step: &Step, stored: impl Fn(ValueId) -> Option<T>) -> Result<Shape> {
        let inputs = step.inputs.iter().map(|&id| {
            if let Some(&slot) = self.slots.get(&id) {
                return Ok(slot);
            }
            let Some(matrix) = stored(id) else { bail!("there is no value {id}") };
            let slot = self.pipeline.input(matrix);
            self.slots.insert(id, slot);
            Ok(slot)
        });
        let inputs = inputs.collect::<Result<_>>()?;
        let slot = self.pipeline.step(step.op.clone(), inputs)?;
        ensure!(self.slots.insert(step.id, slot).is_none(), "value {} is defined twice", step.id);
        Ok(self.pipeline.shape(slot))
    }

    /// Makes a step fail without running, and with it the steps that use it.
    pub fn forbid(&mut self, step: ValueId, reason: Error) {
        self.pipeline.fail(self.slots[&step], reason);
    }

    pub fn watch(&mut self, step: ValueId, watchers: Vec<Arc<dyn Watcher>>) {
        self.pipeline.watch(self.slots[&step], watchers);
    }

    pub fn watch_result(&mut self, step: ValueId, watcher: Arc<dyn Watcher>) {
        self.pipeline.watch_result(self.slots[&step], watcher);
    }

    pub fn set_home(&mut self, step: ValueId, home: Home) {
        self.pipeline.set_home(self.slots[&step], home);
    }

    /// Asks for a step's whole value.
    pub fn want(&mut self, step: ValueId) {
        self.pipeline.want(self.slots[&step]);
    }

    /// Roughly how many cells a run touches.
    pub fn work(&self) -> usize {
        self.pipeline.work()
    }

    pub fn run(&mut self, cancelled: &AtomicBool) {
        self.pipeline.run(cancelled);
    }

    /// The value of a wanted step, or the error of any step that failed.
    pub fn outcome(&self, step: ValueId) -> Option<&Result<Output<Stored>>> {
        self.pipeline.outcome(self.slots[&step])
    }

    pub fn time(&self, step: ValueId) -> Duration {
        self.pipeline.time(self.slots[&step])
    }
}
