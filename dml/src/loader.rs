//! Reads and parses a script and the files that it sources, and works out which functions each file can name.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;

use crate::ast::{Body, Function, FunctionId, Program};
use crate::builtins::Builtin;
use crate::diagnostic::{Diagnostic, Report};
use crate::in_memory::InMemoryFiles;
use crate::parser::{Import, parse};
use crate::source::Sources;
use crate::{library, limits};

pub enum Script<'a> {
    File(&'a Path),
    /// The names and texts of files, with the script first. No other file can be sourced.
    InMemory(&'a [(&'a str, &'a str)]),
}

/// Returns the program, with its calls not yet resolved, and the number of the script's own file.
pub fn load(script: Script, sources: &mut Sources) -> Result<(Program, u32), Vec<Diagnostic>> {
    let mut loader = Loader {
        sources,
        in_memory: None,
        opened_paths: HashSet::new(),
        report: Report::default(),
        units: Vec::new(),
        by_path: HashMap::new(),
        library_units: HashMap::new(),
        functions: Vec::new(),
        main: None,
        bytes_left: limits::SOURCE_BYTES,
        imported_names: 0,
        imports: 0,
    };
    let (path, loaded) = match script {
        Script::File(path) => (path, loader.open(path)),
        Script::InMemory(files) => {
            let path = Path::new(files.first().map_or("", |(name, _)| name));
            loader.in_memory = Some(InMemoryFiles::new(files));
            (path, loader.open(path))
        }
    };
    loaded.map_err(|error| vec![unreadable(path, &error)])?;

    let mut visible = Vec::new();
    let mut unit = 0;
    // Sourcing a file adds a unit, so this is a queue, and a long chain of files needs no stack.
    while unit < loader.units.len() && !loader.report.is_full() {
        visible.resize_with(loader.units[unit].file as usize, HashMap::new);
        match loader.names_in(unit) {
            Ok(names) => visible.push(names),
            Err(limit) => return Err(vec![limit]),
        }
        unit += 1;
        // `eval` can name any function. It looks among the script's own names last, so the library goes there.
        let is_loaded = |file: &library::File| loader.library_units.contains_key(file.name);
        if unit == loader.units.len() && !library::FILES.iter().all(is_loaded) && loader.calls_eval() {
            let names = &mut visible[loader.units[0].file as usize];
            let exports = loader.library_names(|name| !names.contains_key(name));
            *names = exports.into_iter().chain(names.drain()).collect();
        }
    }
    loader.report.finish()?;
    let library_files = loader.library_units.values().map(|&unit| loader.units[unit].file).collect();
    let program =
        Program { main: loader.main.unwrap_or_default(), functions: loader.functions, visible, library_files };
    Ok((program, loader.units[0].file))
}

struct Loader<'a> {
    sources: &'a mut Sources,
    /// The files that take the place of the disk, if the script came with them.
    in_memory: Option<InMemoryFiles<'a>>,
    /// The paths that have been opened.
    opened_paths: HashSet<PathBuf>,
    report: Report,
    units: Vec<Unit>,
    /// The unit of each canonical path.
    by_path: HashMap<PathBuf, usize>,
    /// The unit of each library file that has been parsed.
    library_units: HashMap<&'static str, usize>,
    functions: Vec<Function>,
    main: Option<Body>,
    bytes_left: usize,
    imported_names: usize,
    /// The `source` statements outside the library that have been followed.
    imports: u32,
}

/// A parsed file.
struct Unit {
    file: u32,
    folder: PathBuf,
    functions: Range<FunctionId>,
    imports: Vec<Import>,
    called: HashSet<String>,
}

impl Loader<'_> {
    /// The unit for a path, which is read only the first time.
    fn open(&mut self, path: &Path) -> io::Result<usize> {
        let unit = match &self.in_memory {
            Some(in_memory) => {
                let (name, text) = in_memory.find(path).ok_or(io::ErrorKind::NotFound)?;
                self.open_in_memory(path, name.clone(), text)?
            }
            None => self.open_on_disk(path)?,
        };
        if self.opened_paths.insert(path.into()) {
            self.sources.paths.push((path.to_string_lossy().into_owned(), self.units[unit].file));
        }
        Ok(unit)
    }

    fn exists(&self, path: &Path) -> bool {
        self.in_memory.as_ref().map_or_else(|| path.exists(), |in_memory| in_memory.find(path).is_some())
    }

    fn open_in_memory(&mut self, path: &Path, canonical: PathBuf, text: &str) -> io::Result<usize> {
        if let Some(&unit) = self.by_path.get(&canonical) {
            return Ok(unit);
        }
        let unit = self.add(path, text)?;
        self.by_path.insert(canonical, unit);
        Ok(unit)
    }

    fn open_on_disk(&mut self, path: &Path) -> io::Result<usize> {
        // Merely opening a pipe can block for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let canonical = fs::canonicalize(path)?;
        if let Some(&unit) = self.by_path.get(&canonical) {
            return Ok(unit);
        }
        let mut bytes = Vec::new();
        DecodeReaderBytes::new(File::open(path)?).take(self.bytes_left as u64 + 1).read_to_end(&mut bytes)?;
        // A comment in a legacy encoding does no harm. Stray bytes in code become a syntax error.
        let unit = self.add(path, &String::from_utf8_lossy(&bytes))?;
        self.by_path.insert(canonical, unit);
        Ok(unit)
    }

    fn add(&mut self, path: &Path, text: &str) -> io::Result<usize> {
        let over_limit = |message| io::Error::new(io::ErrorKind::QuotaExceeded, message);
        if self.units.len() > limits::SOURCED_FILES {
            return Err(over_limit(format!("a script can source at most {} files", limits::SOURCED_FILES)));
        }
        self.bytes_left = self.bytes_left.checked_sub(text.len()).ok_or_else(|| {
            over_limit(format!("a script and its sourced files can hold at most {} MB", limits::SOURCE_BYTES >> 20))
        })?;
        Ok(self.parse(path, text))
    }

    fn parse(&mut self, path: &Path, text: &str) -> usize {
        let (file, text) = self.sources.add(&path.to_string_lossy(), text);
        let module = parse(file, text, &mut self.report);
        // The first file is the script. Of the others, only the functions are used.
        self.main.get_or_insert(module.main);
        let first = self.functions.len();
        self.functions.extend(module.functions);
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        self.units.push(Unit {
            file,
            folder,
            functions: first..self.functions.len(),
            imports: module.imports,
            called: module.called,
        });
        self.units.len() - 1
    }

    fn library_unit(&mut self, file: &'static library::File) -> usize {
        let parsed = self.library_units.get(file.name).copied();
        let unit = parsed.unwrap_or_else(|| self.parse(&Path::new(library::FOLDER).join(file.name), file.text));
        self.library_units.insert(file.name, unit);
        unit
    }

    /// The library's exports that are wanted.
    fn library_names(&mut self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, FunctionId)> {
        let mut names = Vec::new();
        for file in library::FILES {
            for export in file.exports() {
                let name = export.trim_end_matches(library::FORMULA_MARK);
                let Some(unit) = is_wanted(name).then(|| self.library_unit(file)) else { continue };
                let id = self.units[unit].functions.clone().find(|&id| self.functions[id].name == name);
                names.extend(id.map(|id| (export.to_owned(), id)));
            }
        }
        names
    }

    fn calls_eval(&self) -> bool {
        let names = || [Builtin::Eval, Builtin::EvalList].into_iter().flat_map(|builtin| builtin.names());
        self.units.iter().any(|unit| names().any(|&name| unit.called.contains(name)))
    }

    /// The functions that a unit defines or imports. Fails on reaching a limit, and reports other errors.
    fn names_in(&mut self, unit: usize) -> Result<HashMap<String, FunctionId>, Diagnostic> {
        let mut names = self.own_names(unit);
        let called = self.units[unit].called.clone();
        let exports = self.library_names(|name| called.contains(name) && !names.contains_key(name));
        names.extend(exports);
        let mut namespaces = HashMap::new();
        for import in std::mem::take(&mut self.units[unit].imports) {
            if self.report.is_full() {
                break;
            }
            let loaded = self.units.len();
            let Some(sourced) = self.source(&import, unit)? else { continue };
            if !self.library_units.values().any(|&it| it == unit) {
                if sourced < loaded {
                    self.sources.repeats.push((self.imports, self.units[sourced].file));
                }
                self.imports += 1;
            }
            match namespaces.get(&import.namespace) {
                Some(&(earlier, _)) if earlier == sourced => {}
                Some(&(_, earlier)) => self.report.add(
                    Diagnostic::new(format!("the namespace `{}` already names another file", import.namespace))
                        .at(import.span)
                        .with_note(earlier, "first used here"),
                ),
                None => {
                    names.extend(self.imported_names(&import, sourced)?);
                    namespaces.insert(import.namespace, (sourced, import.span));
                }
            }
        }
        Ok(names)
    }

    fn own_names(&mut self, unit: usize) -> HashMap<String, FunctionId> {
        let mut names = HashMap::new();
        for id in self.units[unit].functions.clone() {
            let Function { name, span, .. } = &self.functions[id];
            if let Some(earlier) = names.insert(name.clone(), id) {
                let error = Diagnostic::new(format!("the function `{name}` is defined twice")).at(*span);
                self.report.add(error.with_note(self.functions[earlier].span, "also defined here"));
            }
        }
        names
    }

    fn imported_names(&mut self, import: &Import, sourced: usize) -> Result<Vec<(String, FunctionId)>, Diagnostic> {
        let functions = self.units[sourced].functions.clone();
        self.imported_names += functions.len();
        if self.imported_names > limits::IMPORTED_NAMES {
            let message = format!("a script can import at most {} function names", limits::IMPORTED_NAMES);
            return Err(Diagnostic::new(message).at(import.span));
        }
        Ok(functions.map(|id| (format!("{}::{}", import.namespace, self.functions[id].name), id)).collect())
    }

    /// Finds a sourced file, and gives its unit. It looks in the working folder, as SystemDS does, then beside the
    /// importing file, and last in the library.
    fn source(&mut self, import: &Import, importer: usize) -> Result<Option<usize>, Diagnostic> {
        if self.library_units.values().any(|&unit| unit == importer)
            && let Some(file) = library::FILES.iter().find(|file| file.name == import.path)
        {
            return Ok(Some(self.library_unit(file)));
        }
        let written = Path::new(&import.path);
        let beside = self.units[importer].folder.join(written);
        let path = if !self.exists(written) && self.exists(&beside) { &beside } else { written };
        if let Some(file) = library::nn_file(&import.path).filter(|_| !self.exists(path)) {
            return Ok(Some(self.library_unit(file)));
        }
        let error = match self.open(path) {
            Ok(unit) => return Ok(Some(unit)),
            Err(error) => error,
        };
        let mut diagnostic = unreadable(path, &error).at(import.span);
        match error.kind() {
            io::ErrorKind::QuotaExceeded => return Err(diagnostic),
            io::ErrorKind::NotFound if import.path.contains("nn/") => {
                let names: Vec<_> = library::NN_FILES.iter().map(|file| file.name).collect();
                diagnostic = diagnostic.with_help(format!("these are built in: {}", names.join(", ")));
            }
            io::ErrorKind::NotFound if written.is_relative() => {
                diagnostic = diagnostic.with_help("the path is relative to the working folder, or else to this file");
            }
            _ => {}
        }
        self.report.add(diagnostic);
        Ok(None)
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let reason = if error.kind() == io::ErrorKind::NotFound { "no such file".to_owned() } else { error.to_string() };
    Diagnostic::new(format!("cannot read `{:.300}`: {reason}", path.to_string_lossy()))
}
