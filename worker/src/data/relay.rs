//! Gets a query's rows into a rehearsal, which can open no socket and has no password. It asks its parent, over a
//! socket pair that it inherits. All that it can ask for is one of the site's own queries.
//!
//! A request is a query's fingerprint. The reply is a byte that says whether the query ran, and then its snapshot or
//! the place of its staged rows.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use fedra_common::{Error, ErrorKind, Result};
use fedra_source::postgres::Snapshot;

use crate::config::{Config, Origin};
use crate::data::catalog::fingerprint;
use crate::data::snapshots::QueryRows;
use crate::data::spark::{Clusters, Staged};
use crate::data::spool::LocalSpool;

/// The rehearsal's end.
pub struct Relay(Mutex<BufReader<UnixStream>>);

impl Relay {
    pub fn new(parent: UnixStream) -> Self {
        Self(Mutex::new(BufReader::new(parent)))
    }

    pub fn fetch(&self, query: &Origin, spool: &LocalSpool) -> Result<QueryRows> {
        let mut parent = self.0.lock().expect("never poisoned");
        let mut ask = || {
            parent.get_mut().write_all(&fingerprint(query).to_le_bytes())?;
            let mut has_run = [0];
            parent.read_exact(&mut has_run)?;
            match (has_run, query) {
                ([1], Origin::Spark(_)) => Staged::receive(&mut *parent).map(|staged| Ok(QueryRows::Spark(staged))),
                ([1], _) => Snapshot::receive(&mut *parent, spool).map(|it| Ok(QueryRows::Postgres(it?.into()))),
                _ => Err(io::ErrorKind::Other.into()),
            }
        };
        ask().map_err(|_| Error::new(ErrorKind::Unavailable, "its query did not run"))?
    }
}

/// The parent's end: answers the rehearsal until that ends. `on_failure` hears why a query did not run.
pub fn serve(mut rehearsal: UnixStream, config: &Config, on_failure: impl Fn(Error)) -> io::Result<()> {
    let spool = LocalSpool::new(config.spool_folder(), config.spool.quota);
    let clusters = Clusters::new(config.spool.quota, || ());
    // The rehearsal reads these where they lie, so they last as long as it does.
    let mut all_staged = Vec::new();
    loop {
        let mut asked = [0; 8];
        rehearsal.read_exact(&mut asked)?;
        let is_asked = |origin: &Origin| origin.file().is_none() && fingerprint(origin).to_le_bytes() == asked;
        let fetched = config.data_sets().find(|(_, data_set)| is_asked(&data_set.origin)).map(|(name, data_set)| {
            let rows = QueryRows::fetch(&data_set.origin, &spool, &clusters, &AtomicBool::new(false));
            rows.map_err(|error| error.within(format_args!("data set {name:?}")))
        });
        match fetched.unwrap_or_else(|| Err(Error::invalid("the site's file changed during the rehearsal"))) {
            Ok(QueryRows::Postgres(snapshot)) => {
                rehearsal.write_all(&[1]).and_then(|()| snapshot.send(&mut rehearsal))?
            }
            Ok(QueryRows::Spark(staged)) => {
                rehearsal.write_all(&[1]).and_then(|()| staged.send(&mut rehearsal))?;
                all_staged.push(staged);
            }
            Err(error) => {
                on_failure(error);
                rehearsal.write_all(&[0])?;
            }
        }
    }
}
