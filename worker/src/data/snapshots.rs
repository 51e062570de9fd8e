//! The results of the site's queries. A new job gets the latest unless that is too old, and then keeps to the one that
//! it got, so that all it reads lines up however the database changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Instant;

use fedra_common::{Error, Result, memory};
use fedra_source::Version;
use fedra_source::postgres::{Query, Snapshot};

use crate::data::relay::Relay;

#[derive(Default)]
pub struct Snapshots {
    /// Each query's last run. It is locked while the query runs, so that jobs which ask at once share one run.
    last_runs: Mutex<HashMap<Query, Arc<Mutex<Option<Run>>>>>,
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
    query: Query,
    version: Version,
    /// `None` once they are evicted.
    rows: Mutex<Option<Arc<Snapshot>>>,
}

/// The result of each query that one job has read.
#[derive(Default)]
pub struct Pins(Mutex<HashMap<Query, Arc<QueryResult>>>);

impl Snapshots {
    /// The rows of a query for the job with these pins. They are the same on every call.
    pub fn get(&self, query: &Query, pins: &Pins) -> Result<Arc<Snapshot>> {
        let mut pins = lock(&pins.0);
        if let Some(pinned) = pins.get(query) {
            return self.rows_of(pinned);
        }
        let (result, rows) = self.latest(query)?;
        pins.insert(query.clone(), result);
        Ok(rows)
    }

    /// Makes the next job of each query run it again.
    pub fn expire(&self) {
        lock(&self.last_runs).clear();
    }

    fn latest(&self, query: &Query) -> Result<(Arc<QueryResult>, Arc<Snapshot>)> {
        let asked = Instant::now();
        let last_run = lock(&self.last_runs).entry(query.clone()).or_default().clone();
        let mut last_run = lock(&last_run);
        match &*last_run {
            // The sites that a rehearsal plays are jobs of their own, and need not each run the query.
            Some(Run { started, outcome: Ok(result), .. })
                if asked <= *started + query.refresh || self.relay.get().is_some() =>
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
        let fetched = self.fetch(query).map(|rows| self.record(query, rows));
        *last_run = Some(Run { started, ended: Instant::now(), outcome: fetched.clone().map(|(result, _)| result) });
        fetched
    }

    /// The result that these rows are: one that a job still keeps to if nothing has changed, or else a new one.
    fn record(&self, query: &Query, rows: Snapshot) -> (Arc<QueryResult>, Arc<Snapshot>) {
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
    fn rows_of(&self, result: &QueryResult) -> Result<Arc<Snapshot>> {
        let mut held = lock(&result.rows);
        if let Some(rows) = &*held {
            return Ok(rows.clone());
        }
        let rows = self.fetch(&result.query)?;
        if rows.version() != result.version {
            return Err(
                Error::invalid("its data has changed since this job first opened it").with_help("run the job again")
            );
        }
        Ok(held.insert(Arc::new(rows)).clone())
    }

    fn fetch(&self, query: &Query) -> Result<Snapshot> {
        self.relay.get().map_or_else(|| query.fetch(), |relay| relay.fetch(query))
    }

    /// Evicts rows that are not being read, oldest first, until `needed` bytes are free.
    pub fn evict(&self, needed: usize) {
        let results: Vec<_> = lock(&self.results).iter().filter_map(Weak::upgrade).collect();
        for result in results.iter().take_while(|_| memory::available() < needed) {
            if let Ok(mut rows) = result.rows.try_lock() {
                rows.take_if(|rows| Arc::get_mut(rows).is_some());
            }
        }
    }
}

/// A panic fails only its own job, and leaves these values whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
