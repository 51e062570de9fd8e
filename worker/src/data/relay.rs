//! Gets a query's rows into a rehearsal, which can open no socket and has no password. It asks its parent, over a
//! socket pair that it inherits. All that it can ask for is one of the site's own queries, and no file is written.
//!
//! A request is a query's fingerprint. The reply is a byte that says whether the query ran, and then its snapshot.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use fedra_common::{Error, ErrorKind, Result};
use fedra_source::postgres::{Query, Snapshot};

use crate::config::{Config, Origin};
use crate::data::catalog::fingerprint;

/// The rehearsal's end.
pub struct Relay(Mutex<BufReader<UnixStream>>);

impl Relay {
    pub fn new(parent: UnixStream) -> Self {
        Self(Mutex::new(BufReader::new(parent)))
    }

    pub fn fetch(&self, query: &Query) -> Result<Snapshot> {
        let mut parent = self.0.lock().expect("never poisoned");
        let mut ask = || {
            parent.get_mut().write_all(&fingerprint(query).to_le_bytes())?;
            let mut has_run = [0];
            parent.read_exact(&mut has_run)?;
            if has_run == [1] { Snapshot::receive(&mut *parent) } else { Err(io::ErrorKind::Other.into()) }
        };
        ask().map_err(|_| Error::new(ErrorKind::Unavailable, "its query did not run"))?
    }
}

/// The parent's end: answers the rehearsal until that ends. `on_failure` hears why a query did not run.
pub fn serve(mut rehearsal: UnixStream, config: &Config, on_failure: impl Fn(Error)) -> io::Result<()> {
    loop {
        let mut asked = [0; 8];
        rehearsal.read_exact(&mut asked)?;
        let fetched = config.data_sets().find_map(|(name, data_set)| match &data_set.origin {
            Origin::Postgres(query) if fingerprint(query).to_le_bytes() == asked => {
                Some(query.fetch().map_err(|error| error.within(format_args!("data set {name:?}"))))
            }
            Origin::Postgres(_) | Origin::File(_) => None,
        });
        match fetched.unwrap_or_else(|| Err(Error::invalid("the site's file changed during the rehearsal"))) {
            Ok(snapshot) => rehearsal.write_all(&[1]).and_then(|()| snapshot.send(&mut rehearsal))?,
            Err(error) => {
                on_failure(error);
                rehearsal.write_all(&[0])?;
            }
        }
    }
}
