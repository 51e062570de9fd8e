//! The state of a running script, apart from its variables.

use fedra_common::Matrix;
use fedra_planner::graph::{Graph, Handle, Tensor};
use rand_chacha::ChaCha8Rng;

use super::value::{FromValue, Value};
use crate::exec::frame::{FetchedFrame, Frame};
use crate::exec::{Action, DataOpener, Executor, NamedResults, SiteOutputs, StringDictionary};
use crate::folder::Folder;
use crate::log::Log;
use crate::script_error::ScriptResult;

/// What the interpreter and the built-ins work on. Each part has its own job and its own methods. The few methods here
/// only save the most frequent callers from passing the graph.
pub struct Context<'a> {
    /// The ops traced so far.
    pub graph: Graph,
    pub executor: Executor<'a>,
    pub opener: DataOpener<'a>,
    pub outputs: SiteOutputs<'a>,
    pub results: NamedResults,
    pub strings: StringDictionary,
    /// The source of seeds for the calls of `rand` and `sample` that have none of their own.
    pub seeds: ChaCha8Rng,
    pub folder: &'a Folder,
    pub log: &'a Log<'a>,
}

impl Context<'_> {
    /// Converts a value to a Rust type, which forces a pending number or string.
    pub fn get<T: FromValue>(&mut self, value: Value) -> ScriptResult<T> {
        T::from_value(value, self)
    }

    /// See [`Executor::cells`].
    pub fn cells(&mut self, tensor: &Tensor) -> ScriptResult<Matrix> {
        self.executor.cells(&mut self.graph, tensor)
    }

    /// See [`Executor::materialise`].
    pub fn materialise(&mut self, nodes: &[Handle]) -> ScriptResult<()> {
        self.executor.materialise(&mut self.graph, nodes)
    }

    /// See [`Executor::resolve`].
    pub fn resolve(&mut self, nodes: Vec<Handle>) -> ScriptResult<Vec<Matrix>> {
        self.executor.resolve(&mut self.graph, nodes)
    }

    /// See [`Executor::queue_effect`].
    pub fn queue_effect(&mut self, needs: Vec<Handle>, action: Action) -> ScriptResult<()> {
        self.executor.queue_effect(&mut self.graph, needs, action)
    }

    /// See [`StringDictionary::fetch`].
    pub fn fetch(&mut self, frame: &Frame) -> ScriptResult<FetchedFrame<'_>> {
        self.strings.fetch(&mut self.graph, &mut self.executor, frame)
    }
}
