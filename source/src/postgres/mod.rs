//! A PostgreSQL query as a source. `docs/reference/postgresql.md` describes it for stewards.
//!
//! A table can change between two reads, so a [`Query`] is fetched whole into a [`Snapshot`], and readers read that.
//! An error's message says only which step failed. The server's address and its words go in the private part.

mod connect;
mod fetch;
mod snapshot;
mod source;
mod types;

use std::path::PathBuf;
use std::time::Duration;

pub use self::snapshot::Snapshot;
pub(crate) use self::source::SnapshotSource;
use crate::credentials::Credential;

/// A steward's query, and where to run it. It never holds the password, so it is safe to print and to hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub server: Server,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: Option<Credential>,
    /// One statement that gives rows.
    pub sql: String,
    /// The columns that tell the rows apart, and order them.
    pub key: Vec<String>,
    /// The limit on running the query and receiving all of its rows.
    pub timeout: Duration,
    /// How long a snapshot may be given to new jobs.
    pub refresh: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Server {
    /// A host whose certificate must bear its name, and come from `authority` or else from the system's roots.
    Tls { host: String, authority: Option<PathBuf> },
    /// A host that is reached in plain text.
    Plain { host: String },
    /// The folder of a Unix socket.
    Socket(PathBuf),
}
