//! Where a site keeps rows that do not fit in memory.
//!
//! They are protected rows, so their files have no names. Nothing else can open them, and the system takes them back
//! when the last handle closes, however the process ends.

mod quota;
mod table;

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use fedra_common::data::streamed::{SpoolFile, Storage};
use fedra_common::{Error, ErrorKind, Result};

pub use self::quota::{Charge, Quota};
pub use self::table::TableSpooler;

/// With this variable set to `always`, every table streams however small it is. It is for tests.
const STREAM_VARIABLE: &str = "FEDRA_STREAM";

/// The spool on the worker's own disk.
pub struct LocalSpool {
    folder: PathBuf,
    pub quota: Arc<Quota>,
    is_forced: bool,
}

impl LocalSpool {
    /// The folder is made when it is first needed.
    pub fn new(folder: PathBuf, quota: Option<ByteSize>) -> Arc<Self> {
        let is_forced = std::env::var_os(STREAM_VARIABLE).is_some_and(|value| value == "always");
        Arc::new(Self { quota: Quota::new(&folder, quota), folder, is_forced })
    }
}

/// Makes a folder that only this user can enter, unless it is there.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

impl Storage for LocalSpool {
    fn create(&self) -> Result<Arc<dyn SpoolFile>> {
        let file = make_private_folder(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
        Ok(Arc::new(NamelessFile { file: file.map_err(unwritable)?, charge: self.quota.charge() }))
    }

    fn room(&self) -> usize {
        self.quota.room() as usize
    }

    fn takes_all(&self) -> bool {
        self.is_forced
    }
}

struct NamelessFile {
    file: File,
    charge: Charge,
}

impl SpoolFile for NamelessFile {
    fn append(&self, parts: &[&[u8]]) -> Result<u64> {
        append(&self.file, &self.charge, parts)
    }

    fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(out, offset).map_err(unreadable)
    }
}

/// Adds bytes to a file whose length is its charge, and gives the offset of the first.
pub fn append(file: &File, charge: &Charge, parts: &[&[u8]]) -> Result<u64> {
    let start = charge.add(parts.iter().map(|part| part.len() as u64).sum())?;
    let write = |offset: u64, part: &&[u8]| file.write_all_at(part, offset).map(|()| offset + part.len() as u64);
    parts.iter().try_fold(start, write).map(|_| start).map_err(unwritable)
}

pub fn unwritable(cause: io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let (problem, help) = match cause.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            ("the disk of its spool is full".into(), "ask its steward to make room, or to name another `spool.folder`")
        }
        _ => (format!("it cannot write in its spool: {cause}"), "its steward can name another `spool.folder`"),
    };
    Error::new(ErrorKind::TooLarge, format!("not enough memory for these rows, and {problem}")).with_help(help)
}

pub fn unreadable(cause: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("it cannot read its spool: {cause}"))
}
