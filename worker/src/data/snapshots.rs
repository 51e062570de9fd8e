//! The results of the site's queries. A new job gets the latest unless that is too old, and then keeps to the one that
//! it got, so that all it reads lines up however the database changes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use fedra_common::data::streamed::Storage;
use fedra_common::{Error, Result, memory};
use fedra_source::Version;
use fedra_source::postgres::Snapshot;

use crate::config::Origin;
use crate::data::relay::Relay;
use crate::data::spark::{Clusters, Staged};
use crate::data::spool::LocalSpool;

/// What a query gave at one moment.
pub enum QueryRows {
    /// In memory, or in the spool.
    Postgres(Arc<Snapshot>),
    /// In the cluster's work folder.
    Spark(Staged),
}

impl QueryRows {
    /// Runs an origin's query.
    pub fn fetch(query: &Origin, spool: &LocalSpool, clusters: &Clusters, cancelled: &AtomicBool) -> Result<Self> {
        match query {
            Origin::Postgres(query) => Ok(Self::Postgres(Arc::new(query.fetch(spool)?))),
            Origin::Spark(query) => clusters.stage(query, cancelled).map(Self::Spark),
            Origin::File(_) => unreachable!("a file is no query"),
        }
    }

    fn version(&self) -> Version {
        match self {
            Self::Postgres(snapshot) => snapshot.version(),
            Self::Spark(staged) => staged.version(),
        }
    }

    /// The storage that a cluster's tasks can read, if the rows lie on one.
    pub fn storage(&self) -> Option<Arc<dyn Storage>> {
        if let Self::Spark(staged) = self { staged.storage() } else { None }
    }
}

/// How long the rows of a query may be given to new jobs.
fn refresh_of(query: &Origin) -> Duration {
    match query {
        Origin::Postgres(query) => query.refresh,
        Origin::Spark(query) => query.refresh,
        Origin::File(_) => Duration::ZERO,
    }
}

pub struct Snapshots {
    spool: Arc<LocalSpool>,
    pub clusters: Clusters,
    /// Each query's last run. It is locked while the query runs, so that jobs which ask at once share one run.
    last_runs: Mutex<HashMap<Origin, Arc<Mutex<Option<Run>>>>>,
    /// Every result that is the latest of its query or that a job keeps to, oldest first.
    results: Mutex<Vec<Weak<QueryResult>>>,
    /// In a rehearsal, the process that runs the queries.
    pub relay: OnceLock<Relay>,
}

struct Run {
    started: Instant,
    ended: Instant,
    outcome: Result<Arc<QueryResult>>,
}

/// One version of a query's rows.
struct QueryResult {
    query: Origin,
    version: Version,
    /// `None` once they are evicted.
    rows: Mutex<Option<Arc<QueryRows>>>,
}

/// What ties a reading to its job.
#[derive(Default)]
pub struct Pins {
    /// The result of each query that the job has read.
    results: Mutex<HashMap<Origin, Arc<QueryResult>>>,
    /// Set once the job is cancelled.
    pub cancelled: Arc<AtomicBool>,
}

impl Snapshots {
    pub fn new(spool: Arc<LocalSpool>, clusters: Clusters) -> Self {
        Self { spool, clusters, last_runs: Mutex::default(), results: Mutex::default(), relay: OnceLock::new() }
    }

    /// The rows of a query for the job with these pins. They are the same on every call.
    pub fn get(&self, query: &Origin, pins: &Pins) -> Result<Arc<QueryRows>> {
        let (cancelled, mut pins) = (&*pins.cancelled, lock(&pins.results));
        if let Some(pinned) = pins.get(query) {
            return self.rows_of(pinned, cancelled);
        }
        let (result, rows) = self.latest(query, cancelled)?;
        pins.insert(query.clone(), result);
        Ok(rows)
    }

    /// Makes the next job of each query run it again.
    pub fn expire(&self) {
        lock(&self.last_runs).clear();
    }

    /// Whether the last run of a query gave this version. One that is under way, or has failed, may still do so.
    pub fn may_be_latest(&self, query: &Origin, version: Version) -> bool {
        let Some(last_run) = lock(&self.last_runs).get(query).cloned() else { return false };
        let Ok(last_run) = last_run.try_lock() else { return true };
        last_run.as_ref().is_some_and(|run| run.outcome.as_ref().map_or(true, |result| result.version == version))
    }

    /// Forgets the queries that the site no longer serves, and the clusters that only they ran on.
    pub fn keep_only(&self, is_served: impl Fn(&Origin) -> bool) {
        lock(&self.last_runs).retain(|query, _| is_served(query));
        self.clusters.drop_unused();
    }

    fn latest(&self, query: &Origin, cancelled: &AtomicBool) -> Result<(Arc<QueryResult>, Arc<QueryRows>)> {
        let asked = Instant::now();
        let last_run = lock(&self.last_runs).entry(query.clone()).or_default().clone();
        let mut last_run = lock(&last_run);
        match &*last_run {
            // The sites that a rehearsal plays are jobs of their own, and need not each run the query.
            Some(Run { started, outcome: Ok(result), .. })
                if asked <= *started + refresh_of(query) || self.relay.get().is_some() =>
            {
                if let Some(rows) = lock(&result.rows).clone() {
                    return Ok((result.clone(), rows));
                }
            }
            // Otherwise each job that has waited for a silent server would wait for it again, in turn.
            Some(Run { ended, outcome: Err(error), .. }) if asked <= *ended => return Err(error.clone()),
            _ => {}
        }
        // Rows that no job keeps to make room for the new ones.
        *last_run = None;
        let started = Instant::now();
        let fetched = self.fetch(query, cancelled).map(|rows| self.record(query, rows));
        // One job's cancellation is no failure for those that have waited behind it.
        if fetched.is_ok() || !cancelled.load(Ordering::Relaxed) {
            let outcome = fetched.clone().map(|(result, _)| result);
            *last_run = Some(Run { started, ended: Instant::now(), outcome });
        }
        fetched
    }

    /// The result that these rows are: one that a job still keeps to if nothing has changed, or else a new one.
    fn record(&self, query: &Origin, rows: QueryRows) -> (Arc<QueryResult>, Arc<QueryRows>) {
        let version = rows.version();
        let mut results = lock(&self.results);
        results.retain(|result| result.strong_count() > 0);
        let known = results.iter().filter_map(Weak::upgrade).find(|it| it.version == version && it.query == *query);
        let result = known.unwrap_or_else(|| {
            let result = Arc::new(QueryResult { query: query.clone(), version, rows: Mutex::default() });
            results.push(Arc::downgrade(&result));
            result
        });
        drop(results);
        let rows = lock(&result.rows).get_or_insert_with(|| Arc::new(rows)).clone();
        (result, rows)
    }

    /// A result's rows. If they were evicted, the query must give the same ones again.
    fn rows_of(&self, result: &QueryResult, cancelled: &AtomicBool) -> Result<Arc<QueryRows>> {
        let mut held = lock(&result.rows);
        if let Some(rows) = &*held {
            return Ok(rows.clone());
        }
        let rows = self.fetch(&result.query, cancelled)?;
        if rows.version() != result.version {
            return Err(
                Error::invalid("its data has changed since this job first opened it").with_help("run the job again")
            );
        }
        Ok(held.insert(Arc::new(rows)).clone())
    }

    fn fetch(&self, query: &Origin, cancelled: &AtomicBool) -> Result<QueryRows> {
        self.relay.get().map_or_else(
            || QueryRows::fetch(query, &self.spool, &self.clusters, cancelled),
            |relay| relay.fetch(query, &self.spool),
        )
    }

    /// Evicts rows that are not being read, oldest first, until `needed` bytes are free.
    pub fn evict(&self, needed: usize) {
        let results: Vec<_> = lock(&self.results).iter().filter_map(Weak::upgrade).collect();
        for result in results.iter().take_while(|_| memory::available() < needed) {
            if let Ok(mut rows) = result.rows.try_lock() {
                let is_idle =
                    |rows: &mut QueryRows| matches!(rows, QueryRows::Postgres(it) if Arc::strong_count(it) == 1);
                rows.take_if(|rows| Arc::get_mut(rows).is_some_and(is_idle));
            }
        }
    }
}

/// A panic fails only its own job, and leaves these values whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
