//! The settings that `postgres` and `spark` tables have in common.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use fedra_common::{Error, Result, bail, ensure};
use fedra_source::Options;
use fedra_source::credentials::Credential;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a column's name, or a list of names")]
pub enum Key {
    One(String),
    Several(Vec<String>),
}

impl Key {
    pub fn into_names(self) -> Result<Vec<String>> {
        let names = match self {
            Self::One(name) => vec![name],
            Self::Several(names) => names,
        };
        ensure!(!names.is_empty(), "`key` must name at least one column");
        Ok(names)
    }
}

/// Fails on an option of `read` that describes a file. `table` names the kind of server.
pub fn check_read_options(table: &str, options: &Options) -> Result<()> {
    match options.keys().find(|key| !["naStrings", "dates", "dec", "schema"].contains(&key.as_str())) {
        Some(key) => bail!("`{key}` in `read` is for a file, so it cannot hold for `{table}`"),
        None => Ok(()),
    }
}

/// Fails if the table has the password or token itself.
pub fn refuse_written_secret(table: &toml::Value, noun: &str) -> Result<()> {
    if table.get(noun).is_none() {
        return Ok(());
    }
    Err(Error::invalid(format!("a {noun} may not be written in this file")).with_help(format!(
        "put it in a file that only the worker's user can read and name that as `{noun}_file`, or name a variable of \
         the environment as `{noun}_env`"
    )))
}

pub fn credential(
    table: &str,
    noun: &str,
    file: Option<PathBuf>,
    variable: Option<String>,
    folder: &Path,
) -> Result<Option<Credential>> {
    match (file, variable) {
        (Some(_), Some(_)) => bail!("`{table}` has `{noun}_file` or `{noun}_env`, and not both"),
        (Some(file), None) => Ok(Some(Credential::File(folder.join(file)))),
        (None, variable) => Ok(variable.map(Credential::Variable)),
    }
}

/// Whether a text is a host's name or address alone.
pub fn is_host(text: &str) -> bool {
    let is_name = !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
    is_name || text.parse::<IpAddr>().is_ok()
}

/// Whether a host is reached over TLS, as all are but this machine.
pub fn uses_tls(host: &str, stated: Option<bool>, has_authority: bool) -> Result<bool> {
    if stated != Some(false) {
        return Ok(true);
    }
    ensure!(!has_authority, "with `tls = false` nothing is verified, so `authority` cannot hold");
    ensure!(
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback()),
        "`tls = false` is only for `localhost` or a loopback address, since secrets and rows would cross the network \
         in plain text"
    );
    Ok(false)
}
