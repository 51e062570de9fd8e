//! The folder `approvals`. `docs/reference/approval.md` describes its files.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_disk::{FileStamp, durable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Ledger, Study, VERSION};
use crate::audit::sha256;
use crate::config::Config;

/// The subfolder that has a folder for each study.
const STUDIES: &str = "studies";
const STUDY_FILE: &str = "study.json";
/// The ledger is written last, so a study that has one is whole.
const LEDGER_FILE: &str = "ledger.json";
const INPUTS: &str = "inputs";

/// The subfolder that has an empty file for each study with a decision that the audit log may lack.
const UNLOGGED: &str = "unlogged";

const SCRATCH_PREFIX: &str = "rehearsal-";

const HASH_DIGITS: usize = 64;

/// The shortest prefix of a hash that a command takes. Nobody can find a second script with so long a prefix while the
/// first one waits.
const MIN_DIGITS: usize = 12;

pub struct Approvals {
    pub(super) folder: PathBuf,
}

/// A study's hash, and a hash of who asks for it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct StudyId(String);

impl StudyId {
    /// `None` unless `hash` has the form of a SHA-256.
    pub(crate) fn new(hash: &str, peer: Option<&str>, analyst: &str) -> Option<Self> {
        let asker = sha256(&serde_json::to_vec(&(peer, analyst)).expect("texts are JSON"));
        Self::parse(&format!("{hash}-{asker}"))
    }

    pub fn parse(name: &str) -> Option<Self> {
        name.split_once('-').filter(|(hash, asker)| is_hash(hash) && is_hash(asker)).map(|_| Self(name.into()))
    }

    pub fn hash(&self) -> &str {
        &self.0[..HASH_DIGITS]
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// One version of a file, kept to detect that the file has been replaced or changed.
pub(super) struct FileVersion {
    path: PathBuf,
    stamp: FileStamp,
    /// The file, held open so that no other file can reuse its inode.
    _file: File,
}

impl FileVersion {
    pub(super) fn is_current(&self) -> bool {
        self.path.metadata().is_ok_and(|found| FileStamp::of(&found) == self.stamp)
    }
}

pub(super) fn is_hash(name: &str) -> bool {
    name.len() == HASH_DIGITS && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Approvals {
    pub fn of(config: &Config) -> Self {
        Self { folder: config.home.join("approvals") }
    }

    fn path(&self, id: &StudyId, file: &str) -> PathBuf {
        self.folder.join(STUDIES).join(&id.0).join(file)
    }

    pub(crate) fn has(&self, id: &StudyId) -> bool {
        self.path(id, LEDGER_FILE).exists()
    }

    pub fn all(&self) -> Result<Vec<StudyId>> {
        Ok(self.ids_in(STUDIES)?.into_iter().filter(|id| self.has(id)).collect())
    }

    /// Finds the studies whose hash begins with `start`, one for each analyst who has asked. Fails unless exactly one
    /// hash matches.
    pub fn find(&self, start: &str) -> Result<Vec<StudyId>> {
        let mut found = self.all()?;
        found.retain(|id| id.hash().starts_with(start));
        let fault = match found.first() {
            _ if start.len() < MIN_DIGITS => format!("give at least {MIN_DIGITS} digits of the hash"),
            Some(first) if found.iter().all(|id| id.hash() == first.hash()) => return Ok(found),
            Some(_) => format!("the hashes of several scripts start with {start:?}"),
            None => format!("no script here has the hash {start:?}"),
        };
        Err(Error::new(ErrorKind::Usage, fault).with_help("`fedra approvals list` shows them"))
    }

    /// Reads a study, and checks that it has the hashes in its id.
    pub fn study(&self, id: &StudyId) -> Result<Study> {
        let path = self.path(id, STUDY_FILE);
        let study: Study = read(&path, VERSION)?;
        let found = StudyId::new(&study.hash(), study.peer.as_deref(), &study.analyst);
        ensure!(found.as_ref() == Some(id), "{}: its texts do not have this hash", path.display());
        Ok(study)
    }

    pub fn ledger(&self, id: &StudyId) -> Result<Ledger> {
        read(&self.path(id, LEDGER_FILE), VERSION)
    }

    pub(super) fn ledger_version(&self, id: &StudyId) -> Option<FileVersion> {
        let path = self.path(id, LEDGER_FILE);
        let file = File::open(&path).ok()?;
        Some(FileVersion { path, stamp: FileStamp::of(&file.metadata().ok()?), _file: file })
    }

    /// Where the site keeps each of a study's input files, unless they were too large to send.
    pub fn inputs(&self, id: &StudyId, study: &Study) -> Option<Vec<PathBuf>> {
        let paths = (1..=study.inputs.len()).map(|number| self.path(id, INPUTS).join(number.to_string()));
        paths.map(|path| path.exists().then_some(path)).collect()
    }

    /// A private folder for a rehearsal, on the site's own disk, and a lock that marks it as in use. It is deleted on
    /// drop or, if this process is killed, by the next call.
    pub fn scratch_folder(&self) -> io::Result<(TempDir, File)> {
        let _lock = self.lock().map_err(io::Error::other)?;
        let names = self.names_in("").map_err(io::Error::other)?;
        for old in names.iter().filter(|name| name.starts_with(SCRATCH_PREFIX)).map(|name| self.folder.join(name)) {
            if File::open(&old).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(old);
            }
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(SCRATCH_PREFIX).permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(std::path::absolute(&self.folder)?)?;
        let in_use = File::open(&folder)?;
        in_use.lock().map(|()| (folder, in_use))
    }

    /// Changes a ledger, while no other process or thread can.
    pub fn update<T>(&self, id: &StudyId, change: impl FnOnce(&mut Ledger) -> Result<T>) -> Result<T> {
        let _lock = self.lock()?;
        let mut ledger = self.ledger(id)?;
        let outcome = change(&mut ledger)?;
        self.write_ledger(id, &ledger)?;
        Ok(outcome)
    }

    /// Locks the store against other processes and threads, until the file is dropped.
    pub(super) fn lock(&self) -> Result<File> {
        let lock = || {
            // The worker is the first to lock, so it owns this folder even if the steward later decides as root.
            durable::create_folder(&self.folder.join(UNLOGGED))?;
            let file = File::open(&self.folder)?;
            file.lock().map(|()| file)
        };
        lock().map_err(|cause| self.unusable(cause))
    }

    pub(super) fn write_study(&self, id: &StudyId, study: &Study) -> Result<()> {
        self.write(&self.path(id, STUDY_FILE), &json(study))
    }

    pub(super) fn write_input(&self, id: &StudyId, number: usize, bytes: &[u8]) -> Result<()> {
        self.write(&self.path(id, INPUTS).join(number.to_string()), bytes)
    }

    pub(super) fn write_ledger(&self, id: &StudyId, ledger: &Ledger) -> Result<()> {
        let (marker, is_logged) = (self.folder.join(UNLOGGED).join(&id.0), ledger.logged >= ledger.decisions.len());
        if !is_logged {
            self.write(&marker, &[])?;
        }
        self.write(&self.path(id, LEDGER_FILE), &json(ledger))?;
        if is_logged { self.remove(&marker) } else { Ok(()) }
    }

    pub(super) fn unlogged(&self) -> Result<Vec<StudyId>> {
        self.ids_in(UNLOGGED)
    }

    fn ids_in(&self, subfolder: &str) -> Result<Vec<StudyId>> {
        Ok(self.names_in(subfolder)?.iter().filter_map(|name| StudyId::parse(name)).collect())
    }

    /// The names in a subfolder, sorted. Empty if it does not exist.
    pub(super) fn names_in(&self, subfolder: &str) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.folder.join(subfolder)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| self.unusable(cause))?,
        };
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>().map_err(|cause| self.unusable(cause))?;
        names.sort();
        Ok(names)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let written = durable::create_folder(path.parent().expect("it is within the store"));
        written.and_then(|()| durable::replace(path, bytes)).map_err(|cause| self.unusable(cause))
    }

    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        match fs::remove_file(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| durable::sync_parent(path)).map_err(|cause| self.unusable(cause)),
        }
    }

    fn unusable(&self, cause: io::Error) -> Error {
        Error::new(ErrorKind::Usage, "the folder of approvals cannot be used")
            .with_private(format!("{}: {cause}", self.folder.display()))
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec_pretty(value).expect("all keys are text")
}

pub(super) fn read<T: DeserializeOwned>(path: &Path, version: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u32,
    }
    let read = || {
        let bytes = fs::read(path).map_err(|cause| Error::invalid(cause.to_string()))?;
        let damaged = |cause: serde_json::Error| Error::invalid(format!("it is damaged: {cause}"));
        let Versioned { v } = serde_json::from_slice(&bytes).map_err(damaged)?;
        ensure!(v == version, "it is of version {v}, and this fedra knows version {version}");
        serde_json::from_slice(&bytes).map_err(damaged)
    };
    read().map_err(|error: Error| error.within(path.display()))
}
