//! One run of one script.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;

use fedra_common::{Error, ErrorKind};
use fedra_dml::{Diagnostic, Sources};
use fedra_planner::plan::Strategy;
use sha2::{Digest, Sha256};

use crate::engine::{Compression, Engine, Stats};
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
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self::with(error.kind, &[Box::<Stop>::from(error).diagnostic()], &Sources::default())
    }
}

impl Job {
    /// `output` gets what the script prints, and `log` the notices and plans.
    pub fn run(
        &self,
        script: &Path,
        output: &mut (dyn Write + Send),
        log: &mut (dyn Write + Send),
    ) -> Result<Stats, Failed> {
        // Scripts may recurse, so the interpreter gets a stack of known size.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("interpreter".into()).stack_size(STACK_BYTES);
            let started = thread.spawn_scoped(scope, || self.interpret(script, output, log));
            let running = started
                .map_err(|cause| Error::new(ErrorKind::TooLarge, format!("cannot start the interpreter: {cause}")))?;
            running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// What sites know the script by. File names are left out, so it is the same on any machine. `docs/audit.md`
    /// states the layout.
    pub(crate) fn script_hash(&self, sources: &Sources) -> String {
        let arguments = BTreeMap::from_iter(&self.arguments).into_iter().flat_map(|(name, value)| [name, value]);
        let mut hash = Sha256::new_with_prefix(format!("{}\n", sources.texts().len()));
        for text in sources.texts().chain(arguments.map(String::as_str)) {
            hash.update(format!("{}\n{text}", text.len()));
        }
        format!("{:x}", hash.finalize())
    }

    fn interpret(&self, script: &Path, output: &mut dyn Write, log: &mut dyn Write) -> Result<Stats, Failed> {
        let mut sources = Sources::default();
        let program = fedra_dml::load(script, &mut sources)
            .map_err(|errors| Failed::with(ErrorKind::Invalid, &errors, &sources))?;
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
