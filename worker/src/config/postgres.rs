//! Reads and checks a data set's `postgres` table.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fedra_common::{Result, ensure};
use fedra_source::postgres::{Query, Server};
use serde::Deserialize;

use super::file::parse_error;
use super::server::{self, Key};

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_REFRESH_SECONDS: u32 = 3600;
const DEFAULT_TIMEOUT_SECONDS: u32 = 300;
const MAX_TIMEOUT_SECONDS: u32 = 86_400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PostgresTable {
    host: String,
    port: Option<NonZeroU16>,
    database: String,
    user: String,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    authority: Option<PathBuf>,
    tls: Option<bool>,
    query: String,
    key: Key,
    refresh_seconds: Option<u32>,
    timeout_seconds: Option<NonZeroU32>,
}

/// The query that a `postgres` table states. Its paths are relative to `folder`.
pub(super) fn resolve(stated: toml::Value, folder: &Path) -> Result<Query> {
    ensure!(stated.is_table(), "`postgres` is a table with `host`, `database`, `user`, `query` and `key`, and no URL");
    server::refuse_written_secret(&stated, "password")?;
    let table: PostgresTable =
        stated.try_into().map_err(|cause| parse_error(&cause, cause.to_string()).within("`postgres`"))?;
    let server = table.server(folder)?;
    let password = server::credential("postgres", "password", table.password_file, table.password_env, folder)?;
    let key = table.key.into_names()?;
    let timeout = table.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get);
    ensure!(timeout <= MAX_TIMEOUT_SECONDS, "`timeout_seconds` may be {MAX_TIMEOUT_SECONDS} at most");
    Ok(Query {
        server,
        port: table.port.map_or(DEFAULT_PORT, NonZeroU16::get),
        database: table.database,
        user: table.user,
        password,
        sql: table.query,
        key,
        timeout: Duration::from_secs(timeout.into()),
        refresh: Duration::from_secs(table.refresh_seconds.unwrap_or(DEFAULT_REFRESH_SECONDS).into()),
    })
}

impl PostgresTable {
    fn server(&self, folder: &Path) -> Result<Server> {
        let host = self.host.clone();
        if host.starts_with('/') {
            // A steward who asks for TLS believes that the server is verified.
            ensure!(self.authority.is_none() && self.tls != Some(true), "a Unix socket has no `tls` or `authority`");
            return Ok(Server::Socket(host.into()));
        }
        ensure!(
            server::is_host(&host),
            "`host` is a name or an address alone, or the absolute path of a socket's folder; the port goes in `port`"
        );
        Ok(match server::uses_tls(&host, self.tls, self.authority.is_some())? {
            true => Server::Tls { host, authority: self.authority.as_ref().map(|file| folder.join(file)) },
            false => Server::Plain { host },
        })
    }
}
