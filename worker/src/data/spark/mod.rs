//! A data set on the site's own Spark cluster. `docs/guides/spark.md` is the steward's guide.
//!
//! The worker and all executors mount one *work folder*. Spark [stages](stage) the steward's query there, and the worker
//! turns that into a spool. For each pass the worker writes a [`parcel`], and has Spark start this same program as its
//! [`task`]s. All that Spark is ever told is the steward's query, and paths that the worker has made up.

mod connect;
mod job;
mod messages;
mod parcel;
mod stage;
mod task;
mod work;

use std::any::Any;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytesize::ByteSize;
use fedra_common::Result;
use fedra_common::data::Stored;
use fedra_common::data::streamed::{Spill, SpoolFile, Storage};
use fedra_common::exec::pipeline::Home;
use fedra_common::protocol::udf::Medium;
use fedra_source::credentials::Credential;

use self::connect::Client;
pub(crate) use self::job::JobOnSpark;
pub(crate) use self::stage::{Staged, quoted_name};
pub use self::task::{TASK_COMMAND, run_task};
use self::work::{Folder, Workspace};
pub use self::work::{SWEEP_COMMAND, sweep_after_parent};
use crate::data::catalog::fingerprint;
use crate::data::spool::Quota;

/// A steward's query, and where to run it. It never holds the token, so it is safe to print and to hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SparkQuery {
    pub cluster: ClusterSettings,
    /// One statement that gives rows.
    pub sql: String,
    /// The columns that tell the rows apart, and order them.
    pub key: Vec<String>,
    /// How long staged rows may be given to new jobs.
    pub refresh: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClusterSettings {
    /// The address of its Spark Connect server.
    pub host: String,
    pub port: u16,
    pub uses_tls: bool,
    /// The certificates that the server's must come from. `None` is the system's roots.
    pub authority: Option<PathBuf>,
    pub token: Credential,
    /// The work folder, at a path that needs no quoting.
    pub work: PathBuf,
    /// What the executors start. `None` is a copy of the worker's own program.
    pub program: Option<PathBuf>,
    /// The most tasks of one pass. `None` is one for each core of the executors.
    pub tasks: Option<NonZeroU32>,
    /// The limit on one statement.
    pub timeout: Duration,
}

/// The clusters that a site is using.
pub struct Clusters {
    open: Mutex<HashMap<ClusterSettings, Arc<SparkCluster>>>,
    quota: Option<ByteSize>,
    evict: Arc<dyn Fn() + Send + Sync>,
}

/// One cluster, with the worker's part of its work folder.
struct SparkCluster {
    settings: ClusterSettings,
    client: Client,
    workspace: Workspace,
    quota: Arc<Quota>,
}

impl Clusters {
    /// `quota` holds for each work folder, and `evict` makes room in them.
    pub(crate) fn new(quota: Option<ByteSize>, evict: impl Fn() + Send + Sync + 'static) -> Self {
        Self { open: Mutex::default(), quota, evict: Arc::new(evict) }
    }

    fn get(&self, settings: &ClusterSettings) -> Result<Arc<SparkCluster>> {
        let mut open = self.open.lock().expect("never poisoned");
        if let Some(cluster) = open.get(settings) {
            return Ok(cluster.clone());
        }
        let (quota, evict) = (Quota::new(&settings.work, self.quota), self.evict.clone());
        quota.on_shortage(move || evict());
        let (client, workspace) = (Client::new(settings.clone()), Workspace::open(&settings.work)?);
        let cluster = Arc::new(SparkCluster { settings: settings.clone(), client, workspace, quota });
        Ok(open.entry(settings.clone()).or_insert(cluster).clone())
    }

    /// Leaves the clusters on which no rows are staged or spooled.
    pub(crate) fn drop_unused(&self) {
        self.open.lock().expect("never poisoned").retain(|_, cluster| Arc::strong_count(cluster) > 1);
    }

    /// Removes all that the worker has in any work folder, since it is about to end.
    pub(crate) fn close(&self) {
        self.open.lock().expect("never poisoned").values().for_each(|cluster| cluster.workspace.folder().remove());
    }
}

impl SparkCluster {
    /// The cluster whose work folder takes a job's results, if one does.
    fn of(spill: &Spill) -> Option<&Self> {
        (&*spill.storage as &dyn Any).downcast_ref()
    }

    fn new_folder(&self) -> Result<Arc<Folder>> {
        self.workspace.folder().subfolder()
    }
}

impl Storage for SparkCluster {
    fn create(&self) -> Result<Arc<dyn SpoolFile>> {
        self.workspace.folder().create(&self.quota)
    }

    fn room(&self) -> usize {
        self.quota.room() as usize
    }

    fn takes_all(&self) -> bool {
        true
    }
}

/// Where a matrix lies.
pub(crate) fn medium_of(matrix: &Stored) -> Medium {
    match matrix.spill().map(SparkCluster::of) {
        None => Medium::Memory,
        Some(None) => Medium::Disk,
        Some(Some(_)) => Medium::Spark,
    }
}

/// Where the rows of a table, and all that is made from them, may be written.
pub(crate) fn home_of(table: &Stored) -> Home {
    let cluster = table.spill().and_then(SparkCluster::of);
    cluster.map_or(Home::Worker, |cluster| Home::Cluster(fingerprint(&cluster.settings.work)))
}
