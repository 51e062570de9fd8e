//! What a site's steward has decided. `docs/reference/site-config.md` describes the file that it comes from.

mod file;
mod postgres;
mod published;
mod server;
mod spark;
mod summary;
mod writer;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use fedra_common::Result;
use fedra_common::policy::Policy;
use fedra_common::text::folded;
use fedra_identity::TlsFiles;
use fedra_masking::Cohort;
use fedra_source::ReadOptions;
use fedra_source::postgres::Query;
use serde::Deserialize;

pub(crate) use self::file::check_read_options;
pub use self::published::Published;
pub(crate) use self::writer::{DataSetDraft, comment};
use crate::approval::Study;
use crate::data::spark::SparkQuery;
use crate::stand_in::{StandIn, StandIns};

pub struct Config {
    /// The file that it was read from, and the SHA-256 of its text.
    pub origin: Option<(PathBuf, String)>,
    pub listen: Option<String>,
    /// The coordinator to dial, in place of listening.
    pub connect: Option<String>,
    pub tls: Option<TlsFiles>,
    pub allow: Allowed,
    /// Whether only the scripts that the steward has approved may run.
    pub require_approval: bool,
    /// The analysts whose scripts need no approval.
    pub trusted: Vec<String>,
    /// The sites with which it sums securely. It then releases what it protects in no other way.
    pub cohort: Option<Cohort>,
    /// The address to serve the steward's page on.
    pub console: Option<String>,
    /// The address to serve metrics on.
    pub metrics: Option<String>,
    /// The Unix socket to serve health checks on.
    pub health: Option<PathBuf>,
    pub memory: Option<ByteSize>,
    pub spool: SpoolSettings,
    pub audit: Option<PathBuf>,
    pub limits: Limits,
    pub data: Data,
    /// Where the site keeps its secret and its approvals. For [`Data::Folder`], that folder.
    pub home: PathBuf,
    /// The other sites that this worker plays, in a rehearsal.
    pub stand_ins: Option<StandIns>,
}

pub enum Data {
    /// Every file of one folder, under one policy.
    Folder(Policy),
    Named(BTreeMap<String, DataSet>),
}

/// Where a table's rows come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    File(PathBuf),
    Postgres(Arc<Query>),
    Spark(Arc<SparkQuery>),
}

impl Origin {
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Postgres(_) | Self::Spark(_) => None,
        }
    }

    /// The folder that its cluster shares with the worker, if it has one.
    pub fn work_folder(&self) -> Option<&Path> {
        if let Self::Spark(query) = self { Some(&query.cluster.work) } else { None }
    }
}

pub struct DataSet {
    pub origin: Origin,
    pub read_options: ReadOptions,
    /// The only columns that a script can reach, if any are hidden.
    pub visible: Option<Vec<String>>,
    /// The column that says who each row is about.
    pub person: Option<String>,
    pub allow: Allowed,
    pub policy: Policy,
    pub output: Option<PathBuf>,
    pub published: Published,
}

/// Where rows go that do not fit in memory, and how many may.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpoolSettings {
    /// `None` is a hidden folder in the site's [home](Config::home).
    pub folder: Option<PathBuf>,
    /// `None` is most of the room that is free on the folder's disk.
    #[serde(deserialize_with = "file::size")]
    pub quota: Option<ByteSize>,
}

/// An `allow` list: the certificate names that are admitted. With no list, all are.
#[derive(Default, Deserialize)]
pub struct Allowed(Option<Vec<String>>);

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most jobs at one time.
    pub jobs: usize,
    /// The most steps in one request.
    pub steps: usize,
    /// The most values that one job keeps.
    pub values: usize,
    /// The size of the operands of one request. The memory budget bounds them as well.
    #[serde(deserialize_with = "file::size")]
    pub request: Option<ByteSize>,
    /// The most cells that one job writes to output folders.
    pub output_cells: usize,
    /// The size of the input files that the site keeps with one study.
    #[serde(deserialize_with = "file::stated_size")]
    pub inputs: ByteSize,
    pub rehearsal_seconds: NonZeroU32,
    /// The memory budget of a rehearsal. `None` is half of the site's.
    #[serde(deserialize_with = "file::size")]
    pub rehearsal_memory: Option<ByteSize>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            jobs: 256,
            steps: 1 << 16,
            values: 1 << 18,
            request: None,
            output_cells: 1_000_000_000,
            inputs: ByteSize::mb(100),
            rehearsal_seconds: NonZeroU32::new(120).expect("it is not 0"),
            rehearsal_memory: None,
        }
    }
}

impl Config {
    /// The name of the audit log in a rehearsal's folder.
    pub const REHEARSAL_LOG: &str = "audit.jsonl";

    /// Serves all of one folder to anyone who can connect.
    pub fn of_folder(folder: &Path, policy: Policy) -> Self {
        Self {
            origin: None,
            listen: None,
            connect: None,
            tls: None,
            allow: Allowed::default(),
            require_approval: false,
            trusted: Vec::new(),
            cohort: None,
            console: None,
            metrics: None,
            health: None,
            memory: None,
            spool: SpoolSettings::default(),
            audit: None,
            limits: Limits::default(),
            data: Data::Folder(policy),
            home: folder.into(),
            stand_ins: None,
        }
    }

    /// Drops the `allow` lists and the need for approval. It is for simulated sites, whose callers have no real
    /// certificates.
    pub fn open_to_all(mut self) -> Self {
        (self.allow, self.require_approval) = (Allowed::default(), false);
        if let Data::Named(data_sets) = &mut self.data {
            for data_set in data_sets.values_mut() {
                data_set.allow = Allowed::default();
            }
        }
        self
    }

    /// Adapts the configuration for rehearsing a study. Every file that the site would write goes into `folder`.
    pub fn for_rehearsal(mut self, study: &Study, folder: &Path) -> Result<Self> {
        let files = self.data_sets().filter_map(|(_, it)| fedra_source::SourceFile::at(it.origin.file()?).ok());
        let own_bytes = files.map(|file| file.bytes()).sum();
        let mut stand_ins = StandIns::new(study.other_sites.clone(), own_bytes);
        self.cohort = self.cohort.map(|cohort| stand_ins.play(&cohort, study.site_name())).transpose()?;
        self.limits.jobs = usize::MAX;
        let decided = |allow: &Allowed| Allowed((!allow.admits(study.peer.as_deref())).then(Vec::new));
        if let Data::Named(data_sets) = &mut self.data {
            for data_set in data_sets.values_mut() {
                data_set.allow = decided(&data_set.allow);
                // Data sets that share an output folder must still do so, and the others must not.
                let name = |output: &PathBuf| crate::data::catalog::fingerprint(output).to_string();
                data_set.output = data_set.output.as_ref().map(|output| folder.join("output").join(name(output)));
            }
        }
        let (allow, audit) = (decided(&self.allow), Some(folder.join(Self::REHEARSAL_LOG)));
        let spool = SpoolSettings { folder: Some(self.spool_folder()), ..self.spool };
        Ok(Self {
            allow,
            require_approval: false,
            spool,
            audit,
            home: folder.into(),
            stand_ins: Some(stand_ins),
            ..self
        })
    }

    /// The SHA-256 of the text that it was read from.
    pub fn hash(&self) -> Option<&str> {
        self.origin.as_ref().map(|(_, hash)| hash.as_str())
    }

    /// Where a real site's audit log is, which it always keeps.
    pub fn audit_log(&self) -> PathBuf {
        self.audit.clone().unwrap_or_else(|| self.home.join("audit.jsonl"))
    }

    pub fn spool_folder(&self) -> PathBuf {
        self.spool.folder.clone().unwrap_or_else(|| self.home.join(".fedra-spool"))
    }

    /// In a rehearsal, the other site that a job calls by this name.
    pub(crate) fn stand_in(&self, site: &str) -> Option<StandIn<'_>> {
        self.stand_ins.as_ref()?.get(site)
    }

    pub fn needs_approval(&self, analyst: &str) -> bool {
        self.require_approval && !self.trusted.iter().any(|name| name == analyst)
    }

    /// Whether any `allow` list is stated, so that a caller's certificate matters.
    pub fn names_callers(&self) -> bool {
        self.allow.0.is_some() || self.data_sets().any(|(_, data_set)| data_set.allow.0.is_some())
    }

    pub fn data_sets(&self) -> impl Iterator<Item = (&String, &DataSet)> {
        self.named().into_iter().flatten()
    }

    pub fn data_set(&self, name: &str) -> Option<&DataSet> {
        self.named()?.get(name)
    }

    fn named(&self) -> Option<&BTreeMap<String, DataSet>> {
        match &self.data {
            Data::Folder(_) => None,
            Data::Named(data_sets) => Some(data_sets),
        }
    }

    /// The strictest policy of all data sets, which applies to the site's random numbers. Random numbers that one job
    /// has seen could single out the rows of any data set in the next.
    pub fn strictest(&self) -> Policy {
        match self.data {
            Data::Folder(policy) => policy,
            Data::Named(_) => {
                self.data_sets().map(|(_, data_set)| data_set.policy).fold(Policy::OPEN, Policy::stricter)
            }
        }
    }
}

impl DataSet {
    /// The first of these columns that a script cannot reach.
    pub fn first_hidden<'a>(&self, columns: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
        let visible: std::collections::HashSet<String> =
            self.visible.as_ref()?.iter().map(|name| folded(name)).collect();
        columns.into_iter().find(|name| !visible.contains(&folded(name)))
    }
}

impl Allowed {
    pub fn names(&self) -> Option<&[String]> {
        self.0.as_deref()
    }

    pub fn is_stated(&self) -> bool {
        self.0.is_some()
    }

    /// Whether the peer of this name is let in. A list admits nobody who has no certificate.
    pub fn admits(&self, peer: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|names| names.iter().any(|name| Some(name.as_str()) == peer))
    }
}
