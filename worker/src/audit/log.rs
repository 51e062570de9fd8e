//! Appends to the log. An entry is one write, which is with the kernel before the reply is sent, and on the disk
//! about a second later.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use fedra_common::{Error, ErrorKind, Result};
use time::OffsetDateTime;
use time::macros::format_description;

use super::entry::{Entry, Event, LINE_START, Link, VERSION, sha256};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// How far from its end a file must have an entry.
const MAX_TAIL_BYTES: u64 = 1 << 28;

pub struct Log(Arc<Mutex<Writer>>);

struct Writer {
    path: PathBuf,
    /// Locked, so that no other worker writes it.
    file: Arc<File>,
    /// The file as this writer left it. None if a write has failed.
    left_as: Option<Stamp>,
    tail: Tail,
    is_synced: bool,
    /// Why entries that were written have not reached the disk.
    sync_failure: Option<io::Error>,
}

/// A file's device, inode and length.
type Stamp = [u64; 3];

#[derive(Default)]
struct Tail {
    last: Option<Link>,
    /// The hash of what follows the last entry, once that ends in a line break.
    torn: Option<String>,
    lacks_line_break: bool,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let file = Arc::new(locked(path)?);
            let (tail, left_as) = (Tail::of(&file)?, Some(stamp(&file.metadata()?)));
            let writer = Writer { path: path.into(), file, left_as, tail, is_synced: true, sync_failure: None };
            let writer = Arc::new(Mutex::new(writer));
            let watched = Arc::downgrade(&writer);
            std::thread::Builder::new().name("audit".into()).spawn(move || keep_synced(&watched))?;
            Ok(Self(writer))
        };
        open().map_err(|cause: io::Error| {
            Error::new(ErrorKind::Usage, format!("cannot use the audit log {}: {cause}", path.display()))
        })
    }

    pub fn append(&self, event: Event) -> io::Result<()> {
        let mut writer = self.0.lock().expect("never poisoned");
        writer.sync_failure.take().map_or(Ok(()), Err)?;
        // A file that was rotated or deleted would take entries that nobody will read.
        let found = fs::metadata(&writer.path).ok().as_ref().map(stamp);
        if found.is_none() || found != writer.left_as {
            writer.reopen(found)?;
        }
        writer.write(event)
    }
}

impl Writer {
    /// The chain goes on from this writer's last entry, so that any that the file has lost leave a gap.
    fn reopen(&mut self, found: Option<Stamp>) -> io::Result<()> {
        let own = stamp(&self.file.metadata()?);
        if found.is_none_or(|found| found[..2] != own[..2]) {
            let file = locked(&self.path)?;
            std::mem::replace(&mut self.file, Arc::new(file)).sync_data()?;
        }
        let Tail { last, torn, lacks_line_break } = Tail::of(&self.file)?;
        // A write that failed only at its line break has left a whole entry.
        let next = self.tail.last.as_ref().map_or(1, |last| last.seq.saturating_add(1));
        let landed = last.filter(|last| self.left_as.is_none() && last.seq == next);
        self.tail = Tail { last: landed.or(self.tail.last.take()), torn, lacks_line_break };
        self.left_as = Some(stamp(&self.file.metadata()?));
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
        let before = self.left_as.take();
        (&*self.file).write_all(&line)?;
        self.left_as = before.map(|[device, inode, length]| [device, inode, length + line.len() as u64]);
        self.tail = Tail { last: Some(Link { v: VERSION, seq, hash }), ..Tail::default() };
        self.is_synced = false;
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        drop(self.file.sync_data());
    }
}

fn keep_synced(writer: &Weak<Mutex<Writer>>) {
    loop {
        std::thread::sleep(SYNC_INTERVAL);
        let Some(writer) = writer.upgrade() else { return };
        let lock = || writer.lock().expect("never poisoned");
        let unsynced = {
            let mut writer = lock();
            (!std::mem::replace(&mut writer.is_synced, true)).then(|| writer.file.clone())
        };
        if let Some(Err(cause)) = unsynced.map(|file| file.sync_data()) {
            lock().sync_failure = Some(cause);
        }
    }
}

fn locked(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o640).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another worker is writing it; give each its own")),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

fn stamp(file: &fs::Metadata) -> Stamp {
    [file.dev(), file.ino(), file.len()]
}

impl Tail {
    /// Reads ever more of the file's end, until that holds an entry.
    fn of(file: &File) -> io::Result<Self> {
        let (length, mut window) = (file.metadata()?.len(), 1 << 16);
        loop {
            let mut bytes = vec![0; length.min(window) as usize];
            file.read_exact_at(&mut bytes, length.saturating_sub(window))?;
            let lacks_line_break = bytes.last().is_some_and(|&last| last != b'\n');
            bytes.extend(lacks_line_break.then_some(b'\n'));

            let mut end = bytes.len();
            let last = bytes.split_inclusive(|&byte| byte == b'\n').rev().find_map(|line| {
                Link::of(line).or_else(|| {
                    end -= line.len();
                    None
                })
            });
            let is_ours = bytes.trim_ascii_end().iter().zip(LINE_START).all(|(found, expected)| found == expected);
            match last {
                Some(Link { v: version @ (0 | 2..), .. }) => {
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
