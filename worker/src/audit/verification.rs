//! Reads a log back, and follows its chain.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use fedra_common::{Error, ErrorKind, Result};
use flate2::bufread::MultiGzDecoder;
use sha2::{Digest, Sha256};

use super::entry::{ChainLink, Entry, Event, VERSION};
use super::summary::Summary;

const MAX_LINE_BYTES: u64 = 1 << 28;

/// The most remarks of each kind. A file that is no log at all would otherwise have one for each line.
const MAX_REMARKS: usize = 20;

/// The outcome of verifying a log, with a summary of its entries.
#[derive(Default)]
pub struct Verification {
    pub summary: Summary,
    /// Signs that the log is not as it was written.
    pub breaks: Vec<String>,
    /// Remarks that are no sign of tampering, but limit what the chain proves.
    pub notes: Vec<String>,
    last: Option<ChainLink>,
    /// The hash that some entry must have. It becomes None once that entry is found.
    expected_hash: Option<String>,
}

impl Verification {
    /// Verifies the files of one log, given in any order. `expected` is the hash of an entry that must be among them.
    pub fn of(paths: &[PathBuf], expected: Option<&str>) -> Result<Self> {
        let unreadable = |path: &Path, cause: io::Error| {
            Error::new(ErrorKind::Usage, format!("cannot read the audit log {}: {cause}", path.display()))
        };
        let starts = paths.iter().map(|path| Ok((start_of(path).map_err(|cause| unreadable(path, cause))?, path)));
        let mut files = starts.collect::<Result<Vec<_>>>()?;
        files.sort();
        let mut verification = Self { expected_hash: expected.map(str::to_lowercase), ..Self::default() };
        for (_, path) in files {
            verification.read(path).map_err(|cause| unreadable(path, cause))?;
        }
        if let Some(hash) = verification.expected_hash.take() {
            verification.breaks.push(format!("no entry has the hash {hash:?}"));
        }
        Ok(verification)
    }

    /// The number and the hash of the last entry.
    pub fn head(&self) -> Option<(u64, &str)> {
        self.last.as_ref().map(|last| (last.seq, last.hash.as_str()))
    }

    fn read(&mut self, path: &Path) -> io::Result<()> {
        let place = |number: usize| format!("{}:{number}", path.display());
        // The lines since the last entry that are not entries: the number of the first, and their hash.
        let mut stray_lines: Option<(usize, Sha256)> = None;
        let (mut is_first, mut is_finished) = (true, true);
        for (number, line) in (1..).zip(lines(path)?) {
            let line = line?;
            is_finished = line.ends_with(b"\n");
            let Some(link) = ChainLink::of(&line) else {
                stray_lines.get_or_insert((number, Sha256::new())).1.update(&line);
                continue;
            };
            let is_sealed = link.matches_line(&line);
            if is_sealed && !(1..=VERSION).contains(&link.v) {
                let cause = format!("it is of version {}, and this fedra reads up to version {VERSION}", link.v);
                return Err(io::Error::other(cause));
            }
            let entry = serde_json::from_slice::<Entry>(&line).ok();
            match (stray_lines.take(), entry.as_ref().and_then(|entry| entry.torn.as_ref())) {
                (None, None) => {}
                (Some((first, bytes)), Some(torn)) if format!("{:x}", bytes.clone().finalize()) == *torn => {
                    remark(&mut self.notes, place(first), "a write was cut short, and the worker noted that");
                }
                (Some((first, _)), _) => remark(&mut self.breaks, place(first), "this is not an entry"),
                (None, Some(_)) => remark(&mut self.breaks, place(number), "a torn line before this was removed"),
            }
            match &entry {
                Some(entry) if is_sealed => self.follow(entry, is_first, place(number)),
                _ => remark(&mut self.breaks, place(number), "this entry was edited"),
            }
            if let Some(entry) = entry {
                self.summary.add(entry);
            }
            if is_sealed && self.expected_hash.as_ref() == Some(&link.hash) {
                self.expected_hash = None;
            }
            (self.last, is_first) = (Some(link), false);
        }
        match stray_lines {
            Some((first, _)) if is_finished || is_first => {
                remark(&mut self.breaks, place(first), "this is not an entry")
            }
            Some((first, _)) => remark(&mut self.notes, place(first), "the last write was cut short"),
            None => {}
        }
        Ok(())
    }

    /// Adds a note or a break unless the entry directly follows the previous one in the chain.
    fn follow(&mut self, entry: &Entry, starts_file: bool, place: String) {
        let (seq, starts_chain) = (entry.seq, entry.seq == 1 && entry.prev.is_empty());
        let (remarks, text) = match &self.last {
            Some(last) if entry.prev == last.hash && Some(seq) == last.seq.checked_add(1) => return,
            None if starts_chain => return,
            Some(_) if starts_chain && starts_file => {
                (&mut self.notes, "a new chain starts, which does not vouch for the end of the file before".into())
            }
            None if matches!(entry.event, Event::Reopen) => {
                (&mut self.notes, format!("the entries before {seq} are in a file that was not given"))
            }
            None => (&mut self.breaks, format!("the entries before {seq} were removed or moved")),
            Some(last) if Some(seq) == last.seq.checked_add(1) => {
                (&mut self.breaks, "the entry before this one was replaced".into())
            }
            Some(last) => {
                (&mut self.breaks, format!("entry {seq} follows entry {}: some were removed or moved", last.seq))
            }
        };
        remark(remarks, place, &text);
    }
}

fn remark(remarks: &mut Vec<String>, place: String, text: &str) {
    if remarks.len() < MAX_REMARKS {
        remarks.push(format!("{place}: {text}"));
    }
}

/// The time and number of a file's first entry.
fn start_of(path: &Path) -> io::Result<Option<(String, u64)>> {
    Ok(entries(path)?.next().map(|first| (first.time, first.seq)))
}

/// The events that can be read from a file, with no check of its chain.
pub fn events(path: &Path) -> impl Iterator<Item = Event> {
    entries(path).into_iter().flatten().map(|entry| entry.event)
}

/// The hash of the configuration that a running worker follows. `None` if no worker writes this log, or if that entry has
/// been rotated away.
pub fn config_in_force(path: &Path) -> Option<String> {
    if !matches!(File::open(path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return None;
    }
    let stated = |event| match event {
        Event::Start { config, .. } | Event::Reload { config } => config,
        _ => None,
    };
    events(path).filter_map(stated).last()
}

fn entries(path: &Path) -> io::Result<impl Iterator<Item = Entry>> {
    Ok(lines(path)?.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok()))
}

/// The lines of a file, with their line breaks. Log rotation may have compressed it.
fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = BufReader::new(File::open(path)?);
    let mut reader: Box<dyn BufRead> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(BufReader::new(MultiGzDecoder::new(file))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', ..] => {
            return Err(io::Error::other("it is compressed, and not with gzip; unpack it first"));
        }
        _ => Box::new(file),
    };
    Ok(std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        read.map(|count| (count > 0).then_some(line)).transpose()
    }))
}
