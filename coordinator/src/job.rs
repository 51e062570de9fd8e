//! One run of one script.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use fedra_common::{Error, ErrorKind};
use fedra_dml::{Diagnostic, Program, Sources};
use fedra_planner::graph::Graph;
use fedra_planner::plan::Strategy;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::exec::{
    Compression, DataOpener, Executor, NamedResults, OUTPUTS_FILE, SiteOutputs, Stats, StringDictionary,
};
use crate::folder::Folder;
use crate::log::Log;
use crate::script::Context;
use crate::script::interpreter::{BranchCoverage, Interpreter, STACK_BYTES};
use crate::script_error::ScriptResult;
use crate::sites::{Federation, JobEnv, JobIdentity, Sessions, StudyBuilder, approval, local_user};
use crate::{Cancel, JobError, Progress};

/// A script's settings, and its ways to the sites and to files.
pub struct Job {
    /// The id that the sites log the job under.
    pub id: String,
    pub analyst: String,
    pub cancel: Cancel,
    pub progress: Option<Progress>,
    /// The script's `$name` and `$1` arguments.
    pub arguments: HashMap<String, String>,
    pub federation: Federation,
    pub folder: Folder,
    /// Files that the script reads by a path which it computes. An approval must cover them too.
    pub inputs: Vec<PathBuf>,
    /// Where the results go that the script names with `output`.
    pub outputs_file: PathBuf,
    /// Whether to wait for the stewards who have not approved the script yet.
    pub waits_for_approval: bool,
    pub strategy: Strategy,
    pub compression: Compression,
    /// Makes `rand` without a seed of its own repeatable.
    pub seed: Option<u64>,
    /// Whether to log each distinct plan.
    pub explain: bool,
}

/// A new job of this process's user.
impl Default for Job {
    fn default() -> Self {
        Self {
            id: format!("{:016x}", rand::random::<u64>()),
            analyst: local_user(),
            cancel: Cancel::default(),
            progress: None,
            arguments: HashMap::new(),
            federation: Federation::default(),
            folder: Folder::default(),
            inputs: Vec::new(),
            outputs_file: OUTPUTS_FILE.into(),
            waits_for_approval: false,
            strategy: Strategy::default(),
            compression: Compression::default(),
            seed: None,
            explain: false,
        }
    }
}

trait Load: FnOnce(&mut Sources) -> Result<Program, Vec<Diagnostic>> + Send {}

impl<F: FnOnce(&mut Sources) -> Result<Program, Vec<Diagnostic>> + Send> Load for F {}

impl Job {
    /// Runs the script at this path. `output` gets what the script prints, and `log` the notices and plans.
    pub fn run(
        &self,
        script: &Path,
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, JobError> {
        self.run_loaded(|sources| fedra_dml::load(script, sources), output, log)
    }

    /// Like [`run`](Self::run), for a script and the files that it sources, as names and texts.
    pub fn run_files(
        &self,
        files: &[(&str, &str)],
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, JobError> {
        self.run_loaded(|sources| fedra_dml::load_files(files, sources), output, log)
    }

    /// Waits until the sites' stewards have approved such a script, and does not run it.
    pub fn await_approval(&self, files: &[(&str, &str)], log: &mut (dyn Write + Send)) -> Result<(), JobError> {
        let wait = |program: &Program, sources: &Sources| {
            Ok(approval::wait(self.env(&Log::new(log, sources)), &self.study(program, sources))?)
        };
        with_program(|sources| fedra_dml::load_files(files, sources), wait)
    }

    fn study(&self, program: &Program, sources: &Sources) -> StudyBuilder {
        StudyBuilder::new(program, sources, &self.arguments, &self.inputs, &self.folder)
    }

    fn env<'a>(&'a self, log: &'a Log<'a>) -> JobEnv<'a> {
        JobEnv {
            identity: JobIdentity { id: &self.id, analyst: &self.analyst },
            federation: &self.federation,
            folder: &self.folder,
            cancel: &self.cancel,
            progress: self.progress.as_ref(),
            log,
        }
    }

    fn run_loaded(
        &self,
        load: impl Load,
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, JobError> {
        with_program(load, |program, sources| self.interpret(program, sources, output, log))
    }

    fn interpret(
        &self,
        program: &Program,
        sources: &Sources,
        output: &mut dyn Write,
        log: &mut dyn Write,
    ) -> ScriptResult<Stats> {
        let log = &Log::new(log, sources);
        let (env, study) = (self.env(log), self.study(program, sources));
        if self.waits_for_approval {
            approval::wait(env, &study)?;
        }
        let mut cx = Context {
            graph: Graph::new(fedra_common::memory::budget()),
            executor: Executor::new(Sessions::new(env, study), self.strategy, self.explain, output),
            opener: DataOpener::new(program, self.compression, self.explain, log),
            outputs: SiteOutputs::new(log),
            results: NamedResults::default(),
            strings: StringDictionary::default(),
            seeds: ChaCha8Rng::seed_from_u64(self.seed.unwrap_or_else(rand::random)),
            is_exporting: false,
            folder: &self.folder,
            log,
        };
        let mut branches = self.federation.rehearsal.is_some().then(BranchCoverage::default);
        let ran = Interpreter::new(program, &self.arguments, &mut cx).with_coverage(branches.as_mut()).run();
        // What the script printed before an error still comes out, and an error in that is the earlier one.
        let outcome = match (cx.executor.flush(&mut cx.graph), ran) {
            (Err(again), Err(first)) if again.error == first.error => Err(first),
            (flushed, ran) => flushed.and(ran),
        };
        let mut stats = cx.executor.finish(&mut cx.graph, outcome.as_ref().err().map(|error| &error.error));
        stats.untaken_branches = branches.map_or_else(Vec::new, |branches| branches.untaken(program, sources));
        let kept = self.keep_outputs(&cx.results);
        outcome.and(kept.map_err(Into::into)).map(|()| stats)
    }

    /// The results that a script named before it failed are kept, as the files that it wrote are.
    fn keep_outputs(&self, results: &NamedResults) -> Result<(), Error> {
        let Some(document) = results.document() else { return Ok(()) };
        let path = &self.outputs_file;
        self.folder
            .write_document(path, document.as_bytes())
            .map_err(|error| error.within(format_args!("cannot write {path:?}")))
    }
}

/// Loads a program and does `work` with it, on a thread of its own: scripts may nest and recurse, so the stack must
/// have a known size.
fn with_program<T: Send>(
    load: impl Load,
    work: impl FnOnce(&Program, &Sources) -> ScriptResult<T> + Send,
) -> Result<T, JobError> {
    let span = tracing::Span::current();
    let load_and_work = || {
        let mut sources = Sources::default();
        match load(&mut sources) {
            Ok(program) => work(&program, &sources).map_err(|error| JobError::at_run_time(&error, sources)),
            Err(diagnostics) => Err(JobError::in_script(diagnostics, sources)),
        }
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("interpreter".into()).stack_size(STACK_BYTES);
        let started = thread.spawn_scoped(scope, || span.in_scope(load_and_work));
        let running = started
            .map_err(|cause| Error::new(ErrorKind::TooLarge, format!("cannot start the interpreter: {cause}")))?;
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
