//! Reads and checks a data set's `postgres` table.

use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fedra_common::{Error, Result, bail, ensure};
use fedra_source::Options;
use fedra_source::postgres::{Password, Query, Server};
use serde::Deserialize;

use super::file::parse_error;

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

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a column's name, or a list of names")]
enum Key {
    One(String),
    Several(Vec<String>),
}

/// Fails on an option of `read` that describes a file.
pub(super) fn check_read_options(options: &Options) -> Result<()> {
    match options.keys().find(|key| !["naStrings", "dates", "dec", "schema"].contains(&key.as_str())) {
        Some(key) => bail!("`{key}` in `read` is for a file, so it cannot hold for `postgres`"),
        None => Ok(()),
    }
}

/// The query that a `postgres` table states. Its paths are relative to `folder`.
pub(super) fn resolve(stated: toml::Value, folder: &Path) -> Result<Query> {
    ensure!(stated.is_table(), "`postgres` is a table with `host`, `database`, `user`, `query` and `key`, and no URL");
    if stated.get("password").is_some() {
        return Err(Error::invalid("a password may not be written in this file").with_help(
            "put it in a file that only the worker's user can read and name that as `password_file`, or name a \
             variable of the environment as `password_env`",
        ));
    }
    let table: PostgresTable =
        stated.try_into().map_err(|cause| parse_error(&cause, cause.to_string()).within("`postgres`"))?;
    let server = table.server(folder)?;
    let password = match (table.password_file, table.password_env) {
        (Some(_), Some(_)) => bail!("`postgres` has `password_file` or `password_env`, and not both"),
        (Some(file), None) => Some(Password::File(folder.join(file))),
        (None, variable) => variable.map(Password::Variable),
    };
    let key = match table.key {
        Key::One(name) => vec![name],
        Key::Several(names) => names,
    };
    ensure!(!key.is_empty(), "`key` must name at least one column");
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
        let address = host.parse::<IpAddr>().ok();
        let is_name = !host.is_empty() && host.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
        ensure!(
            is_name || address.is_some(),
            "`host` is a name or an address alone, or the absolute path of a socket's folder; the port goes in `port`"
        );
        if self.tls != Some(false) {
            return Ok(Server::Tls { host, authority: self.authority.as_ref().map(|file| folder.join(file)) });
        }
        ensure!(self.authority.is_none(), "with `tls = false` nothing is verified, so `authority` cannot hold");
        ensure!(
            host == "localhost" || address.is_some_and(|it| it.is_loopback()),
            "`tls = false` is only for `localhost` or a loopback address, since the rows would cross the network in \
             plain text"
        );
        Ok(Server::Plain { host })
    }
}
