//! One run of one script.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use fedra_common::{Error, ErrorKind};
use fedra_dml::{Diagnostic, Program, Sources};
use fedra_planner::plan::Strategy;
use fedra_proto::{Script, SourceFile};

use crate::engine::{Compression, Engine, Stats};
use crate::folder::Folder;
use crate::interpreter::{Interpreter, STACK_BYTES};
use crate::sites::Federation;
use crate::stop::Stop;
use crate::{Cancel, Progress};

pub struct Job {
    /// What the sites log the job by.
    pub id: String,
    pub analyst: String,
    pub cancel: Cancel,
    pub progress: Option<Progress>,
    /// The script's `$name` and `$1` arguments.
    pub arguments: HashMap<String, String>,
    pub federation: Federation,
    pub folder: Folder,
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
            analyst: std::env::var("USER").unwrap_or_default(),
            cancel: Cancel::default(),
            progress: None,
            arguments: HashMap::new(),
            federation: Federation::default(),
            folder: Folder::default(),
            strategy: Strategy::default(),
            compression: Compression::default(),
            seed: None,
            explain: false,
        }
    }
}

#[derive(Debug)]
pub struct Failed {
    pub kind: ErrorKind,
    /// Ready to show, with the source line.
    pub report: String,
}

impl Failed {
    pub fn with(kind: ErrorKind, errors: &[Diagnostic], sources: &Sources) -> Self {
        Self { kind, report: errors.iter().map(|error| sources.render(error)).collect::<Vec<_>>().join("\n\n") }
    }

    pub fn exit_status(&self) -> u8 {
        match self.kind {
            ErrorKind::Invalid | ErrorKind::TooLarge => 1,
            ErrorKind::Usage => 2,
            ErrorKind::Refused => 3,
            ErrorKind::Unavailable => 4,
        }
    }
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self::with(error.kind, &[Box::<Stop>::from(error).diagnostic()], &Sources::default())
    }
}

trait Load: FnOnce(&mut Sources) -> Result<Program, Vec<Diagnostic>> + Send {}

impl<F: FnOnce(&mut Sources) -> Result<Program, Vec<Diagnostic>> + Send> Load for F {}

impl Job {
    /// `output` gets what the script prints, and `log` the notices and plans.
    pub fn run(
        &self,
        script: &Path,
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, Failed> {
        self.run_loaded(|sources| fedra_dml::load(script, sources), output, log)
    }

    /// The same for a script and the files that it sources, as names and texts.
    pub(crate) fn run_files(
        &self,
        files: &[(&str, &str)],
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, Failed> {
        self.run_loaded(|sources| fedra_dml::load_files(files, sources), output, log)
    }

    fn run_loaded(
        &self,
        load: impl Load,
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, Failed> {
        let span = tracing::Span::current();
        // Scripts may recurse, so the interpreter gets a stack of known size.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("interpreter".into()).stack_size(STACK_BYTES);
            let started = thread.spawn_scoped(scope, || span.in_scope(|| self.interpret(load, output, log)));
            let running = started
                .map_err(|cause| Error::new(ErrorKind::TooLarge, format!("cannot start the interpreter: {cause}")))?;
            running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The script as a site's steward would read it.
    pub(crate) fn script(&self, sources: &Sources) -> Script {
        let files = sources.files().map(|(name, text)| SourceFile { name: name.into(), text: text.into() });
        Script { files: files.collect(), arguments: self.arguments.clone() }
    }

    fn interpret(&self, load: impl Load, output: &mut dyn Write, log: &mut dyn Write) -> Result<Stats, Failed> {
        let mut sources = Sources::default();
        let program = load(&mut sources).map_err(|errors| Failed::with(ErrorKind::Invalid, &errors, &sources))?;
        let mut engine = Engine::new(self, &program, &sources, output, log);
        let ran = Interpreter::new(&program, &self.arguments, &mut engine).run();
        // What the script printed before an error still comes out, and an error in that is the earlier one.
        let outcome = match (engine.flush(), ran) {
            (Err(again), Err(first)) if again.error == first.error => Err(first),
            (flushed, ran) => flushed.and(ran),
        };
        let stats = engine.finish();
        outcome.map(|()| stats).map_err(|stop| Failed::with(stop.error.kind, &[stop.diagnostic()], &sources))
    }
}
