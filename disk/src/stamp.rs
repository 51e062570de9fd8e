//! Noticing that a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// A file's inode, size and times of change. It differs once the file has been written to or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileStamp([i64; 6]);

impl FileStamp {
    pub fn of(file: &Metadata) -> Self {
        Self([file.ino() as i64, file.size() as i64, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
    }
}
