//! Appends to the log. An entry is one write, and is on the disk before `append` returns.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fedra_common::{Error, ErrorKind, Result};
use fedra_disk::durable;
use time::OffsetDateTime;
use time::macros::format_description;

use super::entry::{ChainLink, Entry, Event, LINE_START, VERSION, sha256};

/// How many bytes at the end of a file are searched for its last entry.
const MAX_TAIL_BYTES: u64 = 1 << 28;

pub struct LogFile {
    writer: Mutex<Writer>,
    /// The progress of syncing. It is locked during a sync, so that entries written meanwhile share the next one.
    synced: Mutex<Synced>,
}

struct Writer {
    path: PathBuf,
    /// The open log, locked so that no other worker writes it.
    file: Arc<File>,
    /// The file's stamp after this writer's last write, to detect changes by others. None if a write has failed.
    expected_stamp: Option<Stamp>,
    tail: Tail,
    /// Counts the entries that this writer has written.
    written: u64,
}

/// How many entries have reached the disk, counted as in [`Writer::written`].
#[derive(Default)]
struct Synced {
    up_to: u64,
    /// The last entry that a failed sync may have lost. The kernel reports such a failure only once, and drops what it
    /// could not write.
    lost_up_to: u64,
}

/// A file's device, inode and length.
type Stamp = [u64; 3];

/// How the file ends, which the next entry must follow.
#[derive(Default)]
struct Tail {
    last: Option<ChainLink>,
    /// The hash of any partial line after the last entry, taken with its closing line break.
    torn: Option<String>,
    lacks_line_break: bool,
}

impl LogFile {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = Arc::new(locked(path)?);
            let (tail, expected_stamp) = (Tail::of(&file)?, Some(stamp(&file.metadata()?)));
            let writer = Writer { path: path.into(), file, expected_stamp, tail, written: 0 };
            Ok(Self { writer: Mutex::new(writer), synced: Mutex::default() })
        };
        open().map_err(|cause: io::Error| {
            Error::new(ErrorKind::Usage, format!("cannot use the audit log {}: {cause}", path.display()))
        })
    }

    pub fn append(&self, event: Event) -> io::Result<()> {
        let entry = self.writer().append(event)?;
        let mut synced = self.synced.lock().expect("never poisoned");
        if entry > synced.up_to.max(synced.lost_up_to) {
            let (file, written) = {
                let writer = self.writer();
                (writer.file.clone(), writer.written)
            };
            if let Err(cause) = file.sync_data() {
                synced.lost_up_to = self.writer().written;
                return Err(cause);
            }
            synced.up_to = written;
        }
        if entry <= synced.lost_up_to { Err(io::Error::other("the entry did not reach the disk")) } else { Ok(()) }
    }

    /// The log's path, and the hash of the last entry that it is known to have.
    pub fn head(&self) -> (PathBuf, Option<String>) {
        let writer = self.writer();
        (writer.path.clone(), writer.tail.last.as_ref().map(|last| last.hash.clone()))
    }

    fn writer(&self) -> std::sync::MutexGuard<'_, Writer> {
        self.writer.lock().expect("never poisoned")
    }
}

impl Writer {
    /// Writes an entry, and gives its place among those that this writer has written.
    fn append(&mut self, event: Event) -> io::Result<u64> {
        // A file that was rotated or deleted would take entries that nobody will read.
        let found = fs::metadata(&self.path).ok().as_ref().map(stamp);
        if found.is_none() || found != self.expected_stamp {
            self.reopen(found)?;
        }
        self.write(event).map(|()| self.written)
    }

    /// Takes up the file that is now at the path. The chain goes on from this writer's last entry, so that any entries
    /// that the file has lost leave a gap.
    fn reopen(&mut self, found: Option<Stamp>) -> io::Result<()> {
        let own = stamp(&self.file.metadata()?);
        if found.is_none_or(|found| found[..2] != own[..2]) {
            self.file.sync_data()?;
            self.file = Arc::new(locked(&self.path)?);
        }
        let Tail { last, torn, lacks_line_break } = Tail::of(&self.file)?;
        // A write that failed only at its line break has left a whole entry.
        let next = self.tail.last.as_ref().map_or(1, |last| last.seq.saturating_add(1));
        let landed = last.filter(|last| self.expected_stamp.is_none() && last.seq == next);
        self.tail = Tail { last: landed.or(self.tail.last.take()), torn, lacks_line_break };
        self.expected_stamp = Some(stamp(&self.file.metadata()?));
        self.write(Event::Reopen)
    }

    fn write(&mut self, event: Event) -> io::Result<()> {
        let layout = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3]Z");
        let time = OffsetDateTime::now_utc().format(layout).expect("the time has every part");
        let (seq, prev) = self.tail.last.clone().map_or((1, String::new()), |it| (it.seq.saturating_add(1), it.hash));
        let (mut line, hash) = Entry { v: VERSION, seq, time, event, torn: self.tail.torn.clone(), prev }.seal();
        if self.tail.lacks_line_break {
            line.insert(0, b'\n');
        }
        let before = self.expected_stamp.take();
        (&*self.file).write_all(&line)?;
        self.expected_stamp = before.map(|[device, inode, length]| [device, inode, length + line.len() as u64]);
        self.tail = Tail { last: Some(ChainLink { v: VERSION, seq, hash }), ..Tail::default() };
        self.written += 1;
        Ok(())
    }
}

fn locked(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o640).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    match file.try_lock() {
        Ok(()) => durable::sync_parent(path).map(|()| file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another worker is writing it; give each its own")),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

fn stamp(file: &fs::Metadata) -> Stamp {
    [file.dev(), file.ino(), file.len()]
}

impl Tail {
    /// Finds the file's last entry, by reading a growing window at its end.
    fn of(file: &File) -> io::Result<Self> {
        let (length, mut window) = (file.metadata()?.len(), 1 << 16);
        loop {
            let mut bytes = vec![0; length.min(window) as usize];
            file.read_exact_at(&mut bytes, length.saturating_sub(window))?;
            let lacks_line_break = bytes.last().is_some_and(|&last| last != b'\n');
            if lacks_line_break {
                bytes.push(b'\n');
            }

            // The last whole entry, and where it ends.
            let (mut last, mut end) = (None, bytes.len());
            for line in bytes.split_inclusive(|&byte| byte == b'\n').rev() {
                last = ChainLink::of(line);
                if last.is_some() {
                    break;
                }
                end -= line.len();
            }
            let is_ours = bytes.trim_ascii_end().iter().zip(LINE_START).all(|(found, expected)| found == expected);
            match last {
                Some(ChainLink { v: version, .. }) if !(1..=VERSION).contains(&version) => {
                    return Err(io::Error::other(format!(
                        "it is of version {version}, and this fedra writes {VERSION}"
                    )));
                }
                None if window < length.min(MAX_TAIL_BYTES) => window *= 16,
                None if window < length || !is_ours => return Err(io::Error::other("it holds something else")),
                last => {
                    let torn = (end < bytes.len()).then(|| sha256(&bytes[end..]));
                    return Ok(Self { last, torn, lacks_line_break });
                }
            }
        }
    }
}
