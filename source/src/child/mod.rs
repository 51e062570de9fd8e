//! Runs a format's decoder in a child process. A library that aborts on a damaged file, as it does when it allocates by
//! a size that the file states, then ends only that process.
//!
//! The child is this same binary, started with [`COMMAND`]. Its standard input is the open file. Its standard output is
//! a socket, on which it takes a [`Request`] and gives back rows in the messages of `wire`.

mod process;
mod serve;
#[cfg(test)]
mod tests;
mod wire;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fedra_common::data::frame::Column;
use fedra_common::{Error, Result};
use fedra_disk::rewound;
use serde::{Deserialize, Serialize};

pub use self::serve::serve;
use crate::builder::{RowSink, Value};
use crate::columns::pick;
use crate::format::DECODERS;

/// The hidden subcommand in which the binary must call [`serve`].
pub const COMMAND: &str = "decode-file";

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Sets whether decoders run in child processes. Only a binary that has [`COMMAND`] can turn this on.
pub fn set_enabled(is_enabled: bool) {
    IS_ENABLED.store(is_enabled, Relaxed);
}

/// The part of a format that reads a file's bytes. It must be listed in `DECODERS`.
pub(crate) struct Decoder {
    /// The format's name in messages.
    pub name: &'static str,
    /// Reads a file from its start.
    pub decode: fn(&File, &Request, &mut dyn RowSink) -> Result<()>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    /// The columns to read, by name and in order. `None` is all of them.
    pub columns: Option<Vec<String>>,
    /// Whether the decoder is to stop once it has declared the columns.
    pub names_only: bool,
    /// Whatever else the decoder needs, in a form of its own.
    pub options: serde_json::Value,
}

impl Request {
    /// The position among `names` of each column to read.
    pub fn pick(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        self.columns.as_ref().map_or_else(|| Ok((0..names.len()).collect()), |wanted| pick(names, wanted))
    }
}

impl Decoder {
    /// Gives the file's table to `sink`. After an error the sink holds part of a table, and must not be used.
    pub fn run(&self, file: &File, request: &Request, sink: &mut dyn RowSink) -> Result<()> {
        let (file, mut start) = (rewound(file)?, [0; 2]);
        if file.read_exact_at(&mut start, 0).is_ok() && start == [0x1f, 0x8b] {
            return Err(Error::invalid(format!("the {} file is packed with gzip", self.name)).with_help("unpack it"));
        }
        if IS_ENABLED.load(Relaxed) {
            process::run(self, file, request, sink)
        } else {
            (self.decode)(file, request, sink)
        }
    }

    /// The names of all the file's columns.
    pub fn column_names(&self, file: &File, options: serde_json::Value) -> Result<Vec<String>> {
        let mut names = Names(Vec::new());
        self.run(file, &Request { columns: None, names_only: true, options }, &mut names)?;
        Ok(names.0)
    }

    pub fn damaged(&self, cause: impl ToString) -> Error {
        Error::invalid(format!("the {} file is damaged or cut short, or uses a feature that fedra lacks", self.name))
            .with_help("copy the file again, or open it in the program that wrote it and save it anew")
            .with_private(cause.to_string())
    }

    fn named(name: &str) -> Option<&'static Self> {
        DECODERS.iter().copied().find(|decoder| decoder.name == name)
    }
}

struct Names(Vec<String>);

impl RowSink for Names {
    fn columns(&mut self, columns: Vec<Column>) -> Result<()> {
        self.0 = columns.into_iter().map(|column| column.name).collect();
        Ok(())
    }

    fn row(&mut self, _: &[Value]) -> Result<()> {
        Ok(())
    }
}

/// What the parent sends to the child, as JSON.
#[derive(Serialize, Deserialize)]
struct Assignment {
    decoder: String,
    request: Request,
    /// The id of the parent's process.
    parent: u32,
    limits: Limits,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Limits {
    memory_bytes: u64,
    processor_seconds: u64,
}

/// One of the sizes in a process's `/proc` status, in bytes.
fn status_bytes(process: u32, key: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.split_once(key)?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
