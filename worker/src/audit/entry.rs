//! One line of the log. It ends in the hash of all its bytes before that, among them the hash of the line before.

use std::collections::BTreeSet;

use fedra_common::{Error, ErrorKind};
use fedra_proto::Hello;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const VERSION: u32 = 1;

/// How every line starts.
pub const LINE_START: &[u8] = br#"{"v":"#;

const HASH_KEY: &[u8] = br#","hash":""#;

/// Callers choose these texts, and must not be able to fill the disk with them.
const MAX_NAME_CHARS: usize = 64;
const MAX_REASON_CHARS: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub v: u32,
    /// From 1, with no gap.
    pub seq: u64,
    pub time: String,
    #[serde(flatten)]
    pub event: Event,
    /// The hash of what an interrupted write has left between the last entry and this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torn: Option<String>,
    /// The hash of the entry before. Empty in the first.
    pub prev: String,
}

/// What every version of an entry has.
#[derive(Clone, Deserialize)]
pub struct Link {
    pub v: u32,
    pub seq: u64,
    pub hash: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// `config` is the hash of the configuration's text.
    Start {
        version: String,
        config: Option<String>,
    },
    Reload {
        config: Option<String>,
    },
    /// The log's file was moved, emptied or changed by someone else, and the chain goes on here.
    Reopen,
    /// `by` is what the steward's command said.
    Approved {
        script: String,
        by: Option<String>,
    },
    Withdrawn {
        script: String,
    },
    Job(Caller),
    Denied {
        #[serde(flatten)]
        caller: Caller,
        reason: String,
    },
    Request {
        #[serde(flatten)]
        caller: Caller,
        #[serde(flatten)]
        traffic: Traffic,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    /// The name in the certificate. The rest is only what the caller says.
    pub peer: Option<String>,
    pub analyst: String,
    pub job: String,
    pub script: String,
}

/// What came of one request.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub opened: Vec<Opened>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<Released>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stored: Vec<Stored>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub refused: BTreeSet<String>,
    /// Errors that were no decision of the site's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed: BTreeSet<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Opened {
    pub data_set: String,
    pub rows: usize,
    pub cols: usize,
    pub columns: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Released {
    /// The op that made it.
    pub kind: String,
    pub rows: usize,
    pub cols: usize,
    /// Whether it has values for single rows.
    pub row_level: bool,
    pub data_sets: BTreeSet<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub file: String,
    pub data_sets: BTreeSet<String>,
}

impl Entry {
    /// The line, with its line break, and its hash.
    pub fn seal(&self) -> (Vec<u8>, String) {
        let mut line = serde_json::to_vec(self).expect("all keys are text");
        line.pop();
        let hash = sha256(&line);
        line.extend([HASH_KEY, hash.as_bytes(), b"\"}\n"].concat());
        (line, hash)
    }
}

impl Link {
    /// None if the line is not a whole entry.
    pub fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// Whether its line is as it was written.
    pub fn seals(&self, line: &[u8]) -> bool {
        let end = [HASH_KEY, self.hash.as_bytes(), b"\"}"].concat();
        line.trim_ascii_end().strip_suffix(&end[..]).is_some_and(|body| sha256(body) == self.hash)
    }
}

impl Caller {
    pub fn new(peer: Option<String>, hello: &Hello) -> Self {
        let [analyst, job, script] = [&hello.analyst, &hello.job, &hello.script_hash].map(|it| cut(it, MAX_NAME_CHARS));
        Self { peer, analyst, job, script }
    }

    /// For messages.
    pub fn certified(&self) -> String {
        self.peer.as_ref().map_or("a caller with no certificate".into(), |name| format!("{name:?}"))
    }
}

impl Traffic {
    /// Leaves out the error's private part, so that the log holds no data and can be shown to others.
    pub fn note(&mut self, error: &Error) {
        let is_refusal = matches!(error.kind, ErrorKind::Refused | ErrorKind::TooLarge);
        if is_refusal { &mut self.refused } else { &mut self.failed }.insert(cut(&error.message, MAX_REASON_CHARS));
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn cut(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
