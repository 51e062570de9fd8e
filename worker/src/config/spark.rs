//! Reads and checks a data set's `spark` table.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fedra_common::{Error, Result, bail, ensure};
use serde::Deserialize;

use super::file::parse_error;
use super::server::{self, Key};
use crate::data::spark::{ClusterSettings, SparkQuery, quoted_name};

const DEFAULT_PORT: u16 = 15002;
const DEFAULT_REFRESH_SECONDS: u32 = 86_400;
const DEFAULT_TIMEOUT_SECONDS: u32 = 3600;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SparkTable {
    host: String,
    port: Option<NonZeroU16>,
    token_file: Option<PathBuf>,
    token_env: Option<String>,
    authority: Option<PathBuf>,
    tls: Option<bool>,
    work: PathBuf,
    program: Option<PathBuf>,
    tasks: Option<NonZeroU32>,
    table: Option<String>,
    query: Option<String>,
    key: Key,
    refresh_seconds: Option<u32>,
    timeout_seconds: Option<NonZeroU32>,
}

/// The query that a `spark` table states. Its paths are relative to `folder`.
pub(super) fn resolve(stated: toml::Value, folder: &Path) -> Result<SparkQuery> {
    ensure!(stated.is_table(), "`spark` is a table with `host`, `token_file`, `work`, `table` and `key`, and no URL");
    server::refuse_written_secret(&stated, "token")?;
    let table: SparkTable =
        stated.try_into().map_err(|cause| parse_error(&cause, cause.to_string()).within("`spark`"))?;
    ensure!(server::is_host(&table.host), "`host` is a name or an address alone; the port goes in `port`");
    let Some(token) = server::credential("spark", "token", table.token_file, table.token_env, folder)? else {
        bail!("`spark` needs `token_file` or `token_env`, since whoever can reach the cluster can read its work folder")
    };
    let sql = match (table.table, table.query) {
        (Some(name), None) => format!("SELECT * FROM {}", Vec::from_iter(name.split('.').map(quoted_name)).join(".")),
        (None, Some(query)) => query.trim_end_matches(|mark: char| mark == ';' || mark.is_whitespace()).into(),
        _ => bail!("`spark` needs either `table` or `query`"),
    };
    let cluster = ClusterSettings {
        uses_tls: server::uses_tls(&table.host, table.tls, table.authority.is_some())?,
        host: table.host,
        port: table.port.map_or(DEFAULT_PORT, NonZeroU16::get),
        authority: table.authority.map(|file| folder.join(file)),
        token,
        work: plain_path("work", &folder.join(table.work))?,
        program: table.program.map(|program| plain_path("program", &folder.join(program))).transpose()?,
        tasks: table.tasks,
        timeout: Duration::from_secs(table.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get).into()),
    };
    let refresh = Duration::from_secs(table.refresh_seconds.unwrap_or(DEFAULT_REFRESH_SECONDS).into());
    Ok(SparkQuery { cluster, sql, key: table.key.into_names()?, refresh })
}

/// The absolute path, if it means the same to SQL and to a shell without any quoting.
fn plain_path(setting: &str, path: &Path) -> Result<PathBuf> {
    let is_plain = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it));
    let path = std::path::absolute(path).ok().filter(|path| path.to_str().is_some_and(is_plain));
    path.ok_or_else(|| {
        Error::invalid(format!("the path of `{setting}` may have only ASCII letters, digits, `/`, `.`, `_` and `-`"))
    })
}
