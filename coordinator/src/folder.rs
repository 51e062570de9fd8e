//! Where a script's `read` and `write` go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_proto::{CHUNK_BYTES, FilePiece};
use fedra_source::{Contents, Options, SourceFile};
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::io::AsyncReadExt;

/// The most files among a job's inputs, and likewise among its results.
pub const MAX_FILES: usize = 10_000;

const MAX_PATH_BYTES: usize = 1024;
const MAX_PATH_PARTS: usize = 16;

#[derive(Clone, Default)]
pub enum Folder {
    /// The script may use any path that the process can reach.
    #[default]
    Anywhere,
    Own(Arc<OwnFolder>),
}

/// A submitted job's folder. A script sees its results and its inputs as one folder, in which a result hides an input
/// of the same name.
pub struct OwnFolder {
    inputs: PathBuf,
    results: PathBuf,
    limit: ByteSize,
    /// Whether it stands in for a whole machine, so that any path has its place within it.
    takes_any_path: bool,
    /// The bytes and the number of the results.
    used: Mutex<(u64, usize)>,
}

impl Folder {
    pub fn own(inputs: PathBuf, results: PathBuf, limit: ByteSize) -> Self {
        Self::Own(Arc::new(OwnFolder { inputs, results, limit, takes_any_path: false, used: Mutex::default() }))
    }

    /// A folder under `root` for rehearsing a script that may name any path. It gets a copy of each file, at the path
    /// that the script reads it by.
    pub fn for_rehearsal<'a>(
        root: &Path,
        files: impl Iterator<Item = (&'a str, PathBuf)>,
        limit: ByteSize,
    ) -> Result<Self> {
        let (inputs, results) = (root.join("inputs"), root.join("results"));
        for (path, file) in files {
            let place = confine(&inputs, &contained(Path::new(path)))?;
            let copied = fs::create_dir_all(place.parent().expect("it is within the folder"))
                .and_then(|()| fs::copy(file, place));
            copied.map_err(|cause| Error::invalid(format!("cannot copy the input {path:?}: {cause}")))?;
        }
        Ok(Self::Own(Arc::new(OwnFolder { inputs, results, limit, takes_any_path: true, used: Mutex::default() })))
    }

    /// The files that a script can read here and did not write, by their paths in the script and on the disk. For
    /// `Anywhere`, these are the files of `named` that exist, each with its `.mtd` and any parts.
    pub(crate) fn inputs(&self, named: impl Iterator<Item = PathBuf>) -> io::Result<BTreeMap<PathBuf, PathBuf>> {
        match self {
            Self::Own(own) if !own.inputs.exists() => Ok(BTreeMap::new()),
            Self::Own(own) => {
                // A script can read a hidden input too.
                let files = walk(&own.inputs, |_| true)?.into_iter();
                Ok(files.map(|(path, _)| (path.clone(), own.inputs.join(path))).collect())
            }
            Self::Anywhere => {
                let files = named.flat_map(|path| files_of_table(&path)).filter(|path| path.is_file());
                Ok(files.map(|path| (plain(&path), path)).collect())
            }
        }
    }

    /// Opens the file that a script reads by this path, with its `.mtd` if it has one.
    pub fn open(&self, path: &Path) -> Result<SourceFile> {
        let [data, mtd] = match self {
            Self::Anywhere => [path.into(), path.with_added_extension("mtd")],
            Self::Own(own) => own.find(path)?,
        };
        let data = SourceFile::open_handle(&data)?;
        let mtd = if mtd.exists() { Some(fedra_disk::open(&mtd)?) } else { None };
        SourceFile::new(data, path, mtd)
    }

    pub fn write(&self, path: &Path, contents: &Contents, options: &Options) -> Result<()> {
        self.store(path, |place, room| fedra_source::write_with_quota(place, contents, options, room))
    }

    pub fn write_document(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.store(path, |place, room| fedra_source::write_document(place, bytes, room))
    }

    /// Has a file written at its place on the disk, within the bytes that the job has left.
    fn store(&self, path: &Path, write: impl FnOnce(&Path, &mut Option<u64>) -> Result<()>) -> Result<()> {
        let Self::Own(own) = self else { return write(path, &mut Some(u64::MAX)) };
        let path = &own.place_of(path);
        result_path(&own.results, path)?;
        let files = with_mtd(&own.results, path)?;
        let measure = || {
            let found = files.iter().filter_map(|file| file.metadata().ok()).filter(|it| it.is_file());
            found.fold((0, 0), |(bytes, count), file| (bytes + file.len(), count + 1))
        };
        let (mut used, replaced) = (own.used.lock().expect("never poisoned"), measure());
        let (bytes, count) = (used.0.saturating_sub(replaced.0), used.1.saturating_sub(replaced.1));
        ensure!(count + files.len() <= MAX_FILES, "a job may write {MAX_FILES} files");

        let mut room = own.limit.0.checked_sub(bytes);
        let outcome = write(&files[0], &mut room);
        let written = measure();
        *used = (bytes + written.0, count + written.1);
        outcome.map_err(|error| match room {
            // The error's private part would reveal where the coordinator keeps its state.
            Some(_) => Error { private: None, ..error },
            None => Error::new(
                ErrorKind::TooLarge,
                format!("a job's results may take {} (`limits.results`)", own.limit.display().si()),
            ),
        })
    }
}

impl OwnFolder {
    /// Where a file and its `.mtd` are on the disk. A result hides the input of the same name.
    fn find(&self, path: &Path) -> Result<[PathBuf; 2]> {
        let path = &self.place_of(path);
        let ([result, result_mtd], [input, input_mtd]) =
            (with_mtd(&self.results, path)?, with_mtd(&self.inputs, path)?);
        if result.exists() {
            Ok([result, result_mtd])
        } else if input.exists() {
            Ok([input, if result_mtd.exists() { result_mtd } else { input_mtd }])
        } else {
            Err(Error::invalid("the job has no such file").with_help("send it along with `--input FILE`"))
        }
    }

    fn place_of(&self, path: &Path) -> PathBuf {
        if self.takes_any_path { contained(path) } else { path.into() }
    }
}

/// The paths that a read of `path` may open: itself, its `.mtd`, and its parts if it is a folder.
fn files_of_table(path: &Path) -> Vec<PathBuf> {
    let table = SourceFile::at(path);
    let parts = table.iter().flat_map(SourceFile::part_paths).map(|part| path.join(part));
    parts.chain([path.with_added_extension("mtd"), path.into()]).collect()
}

/// Maps any path to a relative one with no `..` and no hidden name, by putting `%` before such components. The others
/// keep their names, which in a folder of parts have a meaning.
fn contained(path: &Path) -> PathBuf {
    let part = |part: Component| match part.as_os_str().to_string_lossy() {
        name if name.starts_with(['.', '/', '%']) => format!("%{}", name.trim_start_matches('/')),
        name => name.into_owned(),
    };
    plain(path).components().map(part).collect()
}

/// The path without any `.` as a part.
pub fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn with_mtd(root: &Path, path: &Path) -> Result<[PathBuf; 2]> {
    Ok([confine(root, path)?, confine(root, &path.with_added_extension("mtd"))?])
}

/// `path` within `root`, unless its spelling or a link would lead elsewhere.
pub fn confine(root: &Path, path: &Path) -> Result<PathBuf> {
    ensure!(
        path.as_os_str().len() <= MAX_PATH_BYTES && path.components().count() <= MAX_PATH_PARTS,
        "a path may have {MAX_PATH_BYTES} bytes and {MAX_PATH_PARTS} parts"
    );
    ensure!(!path.as_os_str().as_encoded_bytes().contains(&0), "the path has a NUL character");
    let mut place = root.to_owned();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        let Component::Normal(name) = part else {
            return Err(Error::invalid("a submitted job stays within its own folder")
                .with_help("use a relative path with no `..`"));
        };
        place.push(name);
        let is_inside = || Some(place.canonicalize().ok()?.starts_with(root.canonicalize().ok()?));
        ensure!(!place.is_symlink() || is_inside() == Some(true), "{name:?} is a link that leads out of the folder");
    }
    ensure!(place != root, "the path does not name a file");
    Ok(place)
}

/// The place of a result within `root`, as by [`confine`]. Hidden files configure shells and other tools, so no result
/// may take the place of one.
pub fn result_path(root: &Path, path: &Path) -> Result<PathBuf> {
    let place = confine(root, path)?;
    let hides = |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b"."));
    ensure!(!path.components().any(hides), "no name in the path of a result may start with a dot");
    Ok(place)
}

/// The regular files at any depth that are not hidden, in order, relative to `root` and with their sizes.
pub fn files_in(root: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    walk(root, |name| !name.starts_with(b"."))
}

/// Removes the hidden files, which are those that a killed job was writing.
pub fn remove_unfinished(root: &Path) -> io::Result<()> {
    for (file, _) in walk(root, |_| true)? {
        if file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            fs::remove_file(root.join(file))?;
        }
    }
    Ok(())
}

/// As [`files_in`], through the files and folders whose names are wanted.
fn walk(root: &Path, is_wanted: impl Fn(&[u8]) -> bool) -> io::Result<Vec<(PathBuf, u64)>> {
    let (mut files, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let (name, path) = (entry.file_name(), entry.path());
            if !is_wanted(name.as_encoded_bytes()) {
                continue;
            }
            if entry.file_type()?.is_dir() {
                folders.push(folder.join(name));
            } else if path.is_file() {
                files.push((folder.join(name), path.metadata()?.len()));
            }
        }
    }
    files.sort();
    Ok(files)
}

/// The files that `--input` names: each file, all the files of each folder, and the `.mtd` of either.
pub fn expand_inputs(paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for path in paths {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Usage, format!("cannot use the input {path:?}: {cause}"))
        };
        let kind = path.metadata().map_err(|cause| unusable(&cause))?;
        let found = if kind.is_dir() {
            let files = files_in(path).map_err(|cause| unusable(&cause))?.into_iter();
            files.map(|(file, _)| path.join(file)).chain([path.with_added_extension("mtd")]).collect()
        } else if kind.is_file() {
            vec![path.clone(), path.with_added_extension("mtd")]
        } else {
            return Err(unusable(&"it is not a regular file"));
        };
        files.extend(found.iter().filter(|file| file.is_file()).map(|file| plain(file)));
    }
    Ok(files)
}

/// Reads a file as messages that carry `name`. An empty file gives one piece.
pub fn pieces_of(file: PathBuf, name: PathBuf) -> BoxStream<'static, io::Result<FilePiece>> {
    let path = name.to_string_lossy().into_owned();
    let read = |file: Option<tokio::fs::File>| async {
        let (Some(mut file), mut data) = (file, Vec::new()) else { return Ok(None) };
        let is_full = (&mut file).take(CHUNK_BYTES as u64).read_to_end(&mut data).await? == CHUNK_BYTES;
        Ok(Some((data, is_full.then_some(file))))
    };
    let chunks = stream::once(tokio::fs::File::open(file))
        .map_ok(move |file| stream::try_unfold(Some(file), read))
        .try_flatten();
    chunks.map_ok(move |data| FilePiece { path: path.clone(), data: data.into() }).boxed()
}
