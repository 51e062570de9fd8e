//! Reads `coordinator.toml`, which `docs/reference/coordinator.md` describes.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result};
use fedra_coordinator::{Entry, Federation, LinkTimeouts, Security};
use fedra_identity::{Credentials, TlsFiles};
use serde::{Deserialize, Deserializer};

pub struct Config {
    /// The file that the configuration was read from.
    pub(super) file: PathBuf,
    /// The text of that file.
    pub(super) text: String,
    pub(super) listen: String,
    pub(super) state: PathBuf,
    pub(super) metrics: Option<String>,
    pub(super) health: Option<PathBuf>,
    pub(super) memory: Option<ByteSize>,
    pub(super) limits: Limits,
    pub(super) federation: Federation,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    listen: String,
    state: Option<PathBuf>,
    metrics: Option<String>,
    health: Option<PathBuf>,
    memory: Option<Size>,
    #[serde(default)]
    limits: Limits,
    tls: Option<TlsFiles>,
    #[serde(default)]
    links: LinkTimeouts,
    #[serde(default)]
    sites: BTreeMap<String, Entry>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The number of slots: jobs that may run at one time.
    pub running: NonZeroU16,
    /// How many of those slots go only to an analyst who has no job running.
    pub reserved: u16,
    /// The memory of one job. None stands for the whole budget.
    pub job_memory: Option<Size>,
    /// How many jobs one analyst may have waiting.
    pub queued: usize,
    /// The size of one job's script and input files.
    pub upload: Size,
    /// The size of what one job prints and logs.
    pub output: Size,
    /// The size of what one job writes.
    pub results: Size,
    /// The size of one analyst's ended jobs.
    pub stored: Size,
    /// How long a job is kept after its end.
    pub keep_days: NonZeroU32,
    pub run_seconds: NonZeroU32,
    /// How long an attended job goes on while nobody follows it.
    pub abandon_seconds: NonZeroU32,
    /// How long running jobs have to end after SIGTERM.
    pub drain_seconds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        let positive = |number| NonZeroU32::new(number).expect("it is not 0");
        Self {
            running: NonZeroU16::new(8).expect("it is not 0"),
            reserved: 1,
            job_memory: None,
            queued: 100,
            upload: Size(ByteSize::gb(1)),
            output: Size(ByteSize::mb(64)),
            results: Size(ByteSize::gb(4)),
            stored: Size(ByteSize::gb(20)),
            keep_days: positive(30),
            run_seconds: positive(7 * 24 * 3600),
            abandon_seconds: positive(20),
            drain_seconds: 25,
        }
    }
}

/// A number of bytes, which the file must write with its unit.
#[derive(Clone, Copy)]
pub struct Size(pub ByteSize);

impl Size {
    pub fn bytes(self) -> u64 {
        self.0.0
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().si().fmt(out)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let stated = toml::Value::deserialize(input)?;
        let size = stated.as_str().filter(|text| text.ends_with(char::is_alphabetic)).and_then(|it| it.parse().ok());
        size.map(Self).ok_or_else(|| serde::de::Error::custom("expected a size with its unit, such as \"8 GB\""))
    }
}

impl Config {
    /// The coordinator's certificates, or None in plain text.
    pub(super) fn credentials(&self) -> Option<&Credentials> {
        match &self.federation.security {
            Security::Tls(credentials) => Some(credentials),
            Security::PlainText | Security::Unset => None,
        }
    }

    /// Reads the file, to which its paths are relative. With `insecure`, its certificates are left unread.
    pub fn read(path: &Path, insecure: bool) -> Result<Self> {
        let read = || {
            let text = fedra_disk::read_text(path)?;
            let File { listen, state, metrics, health, memory, limits, tls, links, sites } = parse(&text)?;
            let federation =
                Federation { is_closed: true, ..Federation::of_tables(path, tls, links, sites, insecure)? };
            if let Security::Unset = federation.security {
                return Err(Error::invalid("a coordinator with no certificates does not listen")
                    .with_help("add a `[tls]` table, or for a trial in plain text add `--insecure`"));
            }
            let beside = |name: PathBuf| path.parent().unwrap_or(Path::new("")).join(name);
            let (state, health) = (beside(state.unwrap_or("state".into())), health.map(beside));
            Ok(Self {
                file: path.into(),
                text,
                listen,
                state,
                metrics,
                health,
                memory: memory.map(|size| size.0),
                limits,
                federation,
            })
        };
        read().map_err(|error: Error| Error { kind: ErrorKind::Usage, ..error.within(path.display()) })
    }
}

fn parse(text: &str) -> Result<File> {
    toml::from_str(text).map_err(|cause| Error::invalid(cause.to_string().trim_end()))
}

/// The `[sites]` of a configuration, all of which must be well-formed.
pub fn sites_in(text: &str) -> Result<BTreeMap<String, Entry>> {
    parse(text).map(|file| file.sites)
}
