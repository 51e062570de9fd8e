//! The worker's part of a work folder, which it shares with Spark's executors.
//!
//! These files need names, so the system does not take them back. Instead each worker keeps a lock in a folder of its
//! own, and a folder whose lock is free is swept away: by a process that waits for the worker to end, and by the next
//! worker that starts.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use fedra_common::data::streamed::SpoolFile;
use fedra_common::{Error, ErrorKind, Result};

use crate::data::spool::{self, Charge, Quota, unreadable, unwritable};

/// The hidden subcommand in which the binary must call [`sweep_after_parent`].
pub const SWEEP_COMMAND: &str = "spark-sweep";

/// How the name of each worker's folder begins.
const PREFIX: &str = "fedra-";
const LOCK_FILE: &str = "lock";

/// The executors may run as another user of the folder's group. A folder hands that group on to its files.
const FOLDER_MODE: u32 = 0o2770;
const FILE_MODE: u32 = 0o660;
const PROGRAM_MODE: u32 = 0o750;

pub struct Workspace {
    folder: Arc<Folder>,
    _lock: File,
    sweeper: Child,
    /// The copy of this program, once a pass has needed it.
    program: Mutex<Option<PathBuf>>,
}

impl Workspace {
    pub fn open(work: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| {
            Error::new(ErrorKind::Unavailable, "it cannot use the work folder of its Spark cluster (`work`)")
                .with_private(format!("{}: {cause}", work.display()))
        };
        if fs::metadata(work).map_err(unusable)?.permissions().mode() & 0o007 != 0 {
            return Err(unusable(io::Error::other("it would hold rows, and any user may enter it; use `chmod o=`")));
        }
        let open = || {
            let _turn = sweep(work)?;
            let folder = Folder::make(work.join(format!("{PREFIX}{}", random_name())), None)?;
            let lock = new_file(&folder.path.join(LOCK_FILE))?;
            lock.lock()?;
            // The sweeper has a process group of its own, so that Ctrl-C ends the worker and not it.
            let mut sweeper = Command::new("/proc/self/exe");
            sweeper.arg0("fedra").arg(SWEEP_COMMAND).arg(work).env_clear().process_group(0);
            let sweeper = sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            Ok(Self { folder, _lock: lock, sweeper, program: Mutex::default() })
        };
        open().map_err(unusable)
    }

    pub fn folder(&self) -> &Arc<Folder> {
        &self.folder
    }

    /// A copy of the running program, which the executors can start.
    pub fn program(&self) -> Result<PathBuf> {
        let mut program = self.program.lock().expect("never poisoned");
        if program.is_none() {
            let path = self.folder.path.join("fedra");
            let copied = fs::copy("/proc/self/exe", &path);
            copied
                .and_then(|_| fs::set_permissions(&path, Permissions::from_mode(PROGRAM_MODE)))
                .map_err(unwritable)?;
            *program = Some(path);
        }
        Ok(program.clone().expect("it is there by now"))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.folder.remove();
        drop(self.sweeper.kill());
        drop(self.sweeper.wait());
    }
}

/// Waits until the process at the other end of standard input has ended, and then sweeps the work folder.
pub fn sweep_after_parent(work: &Path) {
    drop(io::stdin().read_to_end(&mut Vec::new()));
    // The system closes the parent's files one by one, and its tasks may still be writing.
    for pause in [50, 500, 2000].map(Duration::from_millis) {
        std::thread::sleep(pause);
        drop(sweep(work));
    }
}

/// Removes the folders of workers that have ended. No other process sweeps while the result is held.
fn sweep(work: &Path) -> io::Result<File> {
    let turn = File::open(work)?;
    turn.lock()?;
    for entry in fs::read_dir(work)?.flatten() {
        let is_workers =
            entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)).is_some_and(is_random_name);
        let is_in_use = || match OpenOptions::new().write(true).open(entry.path().join(LOCK_FILE)) {
            Ok(lock) => lock.try_lock().is_err(),
            Err(cause) => cause.kind() != io::ErrorKind::NotFound,
        };
        if is_workers && !is_in_use() {
            remove_tree(&entry.path());
        }
    }
    Ok(turn)
}

/// Removes a folder in which tasks may still be making files. They know it only by its old name.
fn remove_tree(path: &Path) {
    let renamed = path.with_file_name(format!("{PREFIX}{}", random_name()));
    let path = if fs::rename(path, &renamed).is_ok() { &renamed } else { path };
    if let Err(cause) = fs::remove_dir_all(path)
        && cause.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(folder = ?path, %cause, "cannot remove copies of rows from Spark's work folder");
    }
}

pub fn random_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub fn is_random_name(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Makes a file that the folder's group may use, whatever the process's mask.
pub fn new_file(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).write(true).create_new(true).open(path)?;
    file.set_permissions(Permissions::from_mode(FILE_MODE)).map(|()| file)
}

/// A folder within a work folder.
pub struct Folder {
    pub path: PathBuf,
    /// Whether this process removes it and its files once they are dropped. A task does not.
    is_owned: bool,
    _parent: Option<Arc<Folder>>,
}

impl Folder {
    fn make(path: PathBuf, parent: Option<Arc<Self>>) -> io::Result<Arc<Self>> {
        fs::create_dir(&path)?;
        let folder = Arc::new(Self { path, is_owned: true, _parent: parent });
        fs::set_permissions(&folder.path, Permissions::from_mode(FOLDER_MODE)).map(|()| folder)
    }

    /// A folder that belongs to another process.
    pub fn borrowed(path: PathBuf) -> Arc<Self> {
        Arc::new(Self { path, is_owned: false, _parent: None })
    }

    pub fn subfolder(self: &Arc<Self>) -> Result<Arc<Self>> {
        Self::make(self.path.join(random_name()), Some(self.clone())).map_err(unwritable)
    }

    /// A new, empty file.
    pub fn create(self: &Arc<Self>, quota: &Arc<Quota>) -> Result<Arc<dyn SpoolFile>> {
        let shared = self.file(self.path.join(random_name()), quota.charge());
        let handle = new_file(&shared.path).map_err(unwritable)?;
        if !self.is_owned {
            shared.handle.get_or_init(|| handle);
        }
        Ok(shared)
    }

    /// The file that another process has written at this path.
    pub fn file(self: &Arc<Self>, path: PathBuf, charge: Charge) -> Arc<SharedFile> {
        Arc::new(SharedFile { path, charge, folder: self.clone(), handle: OnceLock::new() })
    }

    pub fn remove(&self) {
        if self.is_owned {
            remove_tree(&self.path);
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.remove();
    }
}

/// A spool's file in a work folder.
pub struct SharedFile {
    pub path: PathBuf,
    charge: Charge,
    folder: Arc<Folder>,
    /// A task keeps its files open. The worker opens one for each use: it may have thousands, and a network file system
    /// shows other machines what was written only once the file is closed.
    handle: OnceLock<File>,
}

impl SpoolFile for SharedFile {
    fn append(&self, parts: &[&[u8]]) -> Result<u64> {
        match self.handle.get() {
            Some(handle) => spool::append(handle, &self.charge, parts),
            None => {
                let handle = OpenOptions::new().write(true).open(&self.path).map_err(unwritable)?;
                spool::append(&handle, &self.charge, parts)
            }
        }
    }

    fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        let read = match self.handle.get() {
            Some(handle) => handle.read_exact_at(out, offset),
            None => File::open(&self.path).and_then(|handle| match self.folder.is_owned {
                true => handle.read_exact_at(out, offset),
                false => self.handle.get_or_init(|| handle).read_exact_at(out, offset),
            }),
        };
        read.map_err(unreadable)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        if self.folder.is_owned {
            drop(fs::remove_file(&self.path));
        }
    }
}
