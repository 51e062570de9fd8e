//! The state of a running script, apart from its variables.

use std::path::Path;

use fedra_common::Matrix;
use fedra_common::memory::Buffer;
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
    /// Whether a model is being traced for export. Its checks of the data are then left out, since ONNX has no errors.
    pub is_exporting: bool,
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
        if self.is_exporting {
            return Ok(());
        }
        self.executor.queue_effect(&mut self.graph, needs, action)
    }

    /// Writes a file that is no table, in its turn among the script's effects.
    pub fn write_document(&mut self, path: &Path, bytes: Buffer<u8>) -> ScriptResult<()> {
        self.executor.dispatcher.sessions.study.record_write(path);
        let (folder, path) = (self.folder.clone(), path.to_owned());
        let write = move |_: &[Matrix]| {
            let written = folder.write_document(&path, &bytes);
            written.map(|()| None).map_err(|error| error.within(format_args!("cannot write {path:?}")))
        };
        self.executor.queue_write(&mut self.graph, Vec::new(), Box::new(write))
    }

    /// See [`StringDictionary::fetch`].
    pub fn fetch(&mut self, frame: &Frame) -> ScriptResult<FetchedFrame<'_>> {
        self.strings.fetch(&mut self.graph, &mut self.executor, frame)
    }
}
