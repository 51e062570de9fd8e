//! One line of the log. It ends in the hash of all its bytes before that, among them the hash of the line before.

use std::collections::BTreeSet;

use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_proto::Hello;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::approval::Terms;
use crate::release::flags::Flag;

/// The format version of new entries. Version 2 only adds to version 1, so one chain may hold both.
pub const VERSION: u32 = 2;

/// How every line starts.
pub const LINE_START: &[u8] = br#"{"v":"#;

const HASH_KEY: &[u8] = br#","hash":""#;

/// Limits on the texts that callers choose, since they must not be able to fill the disk with them.
const MAX_ID_CHARS: usize = 64;
const MAX_NAME_CHARS: usize = 1024;
const MAX_REASON_CHARS: usize = 500;

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub v: u32,
    /// The entry's number, from 1 and with no gap.
    pub seq: u64,
    pub time: String,
    #[serde(flatten)]
    pub event: Event,
    /// The hash of any partial line that an interrupted write left between the previous entry and this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torn: Option<String>,
    /// The hash of the entry before. Empty in the first.
    pub prev: String,
}

/// The fields that chain an entry to the next, which every version has.
#[derive(Clone, Deserialize)]
pub struct ChainLink {
    pub v: u32,
    pub seq: u64,
    pub hash: String,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The worker has started. `config` is the hash of the configuration's text.
    Start {
        version: String,
        config: Option<String>,
    },
    Reload {
        config: Option<String>,
    },
    /// The log's file was moved, emptied or changed by someone else, and the chain goes on here.
    Reopen,
    Approved(DecisionRecord),
    Rejected(DecisionRecord),
    Withdrawn(DecisionRecord),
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
        record: Box<RequestRecord>,
    },
}

/// A steward's decision on a study.
#[derive(Default, Serialize, Deserialize)]
pub struct DecisionRecord {
    pub script: String,
    pub peer: Option<String>,
    pub analyst: Option<String>,
    /// The name of the steward who decided, from `--by` or `$USER`.
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    pub terms: Option<Terms>,
}

/// Who a job is from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    /// The name in the coordinator's certificate. The other fields are only what the caller says.
    pub peer: Option<String>,
    pub analyst: String,
    pub job: String,
    pub script: String,
    /// What the coordinator calls this site.
    #[serde(default)]
    pub site: String,
}

/// The audit record of one request: what it opened, used, released and was refused.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestRecord {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub opened: Vec<OpenedDataSet>,
    /// The columns that the job computes on for the first time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<UsedColumns>,
    /// The sets of rows that it works on for the first time, in words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub row_sets: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<ReleasedValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stored: Vec<StoredFile>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub refused: BTreeSet<String>,
    /// Errors that were no decision of the site's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed: BTreeSet<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct OpenedDataSet {
    pub data_set: String,
    pub rows: usize,
    pub cols: usize,
    pub columns: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct UsedColumns {
    pub data_set: String,
    /// The columns by name. Empty for all columns of a file that is too wide to name them.
    pub columns: Vec<String>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReleasedValue {
    /// The name of the op that made the value.
    pub kind: String,
    pub rows: usize,
    pub cols: usize,
    /// Whether it has values for single rows.
    pub row_level: bool,
    pub data_sets: BTreeSet<String>,
    /// The columns that it was computed from.
    pub columns: Vec<String>,
    /// How many numbers the value reveals. A partial result may have more cells than that.
    pub numbers: usize,
    /// Whether some of its cells were withheld.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
    /// Whether it left only as a masked share of its cohort's total.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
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

impl ChainLink {
    /// Parses the link out of a line. `None` if the line is not a whole entry.
    pub fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// Whether the line has the hash that it states.
    pub fn matches_line(&self, line: &[u8]) -> bool {
        let end = [HASH_KEY, self.hash.as_bytes(), b"\"}"].concat();
        line.trim_ascii_end().strip_suffix(&end[..]).is_some_and(|body| sha256(body) == self.hash)
    }
}

impl Caller {
    pub fn new(peer: Option<String>, hello: &Hello) -> Result<Self> {
        // Cutting the name could make two analysts one, who would then share their approvals.
        ensure!(
            hello.analyst.chars().count() <= MAX_NAME_CHARS,
            "an analyst's name may have {MAX_NAME_CHARS} characters"
        );
        let [job, script] = [&hello.job, &hello.script_hash].map(|id| truncated(id, MAX_ID_CHARS));
        Ok(Self { peer, analyst: hello.analyst.clone(), job, script, site: truncated(&hello.site, MAX_NAME_CHARS) })
    }

    /// The caller's certified name, worded for a message.
    pub fn certified(&self) -> String {
        self.peer.as_ref().map_or("a caller with no certificate".into(), |name| format!("{name:?}"))
    }
}

impl RequestRecord {
    /// Records an error without its private part, so that the log holds no data and can be shown to others.
    pub fn note(&mut self, error: &Error) {
        let is_refusal = matches!(error.kind, ErrorKind::Refused | ErrorKind::TooLarge);
        let reasons = if is_refusal { &mut self.refused } else { &mut self.failed };
        reasons.insert(truncated(&error.message, MAX_REASON_CHARS));
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn truncated(text: &str, chars: usize) -> String {
    text.chars().take(chars).collect()
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
