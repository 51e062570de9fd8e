//! Where an analyst's coordinator is, and the certificates to show it. `docs/guides/jobs.md` describes the file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fedra_common::Result;
use fedra_identity::{Credentials, TlsFiles};
use serde::Deserialize;

use crate::usage;

const CONFIG_VARIABLE: &str = "FEDRA_CONFIG";

#[derive(Clone)]
pub struct Settings {
    pub(super) address: String,
    /// The analyst's certificates, or None in plain text.
    pub(super) credentials: Option<Credentials>,
    /// The name that the coordinator's certificate must have. With None, any coordinator of the federation will do.
    pub(super) certified_name: Option<String>,
    /// How long to try again after a connection has broken.
    pub(super) reconnect_timeout: Duration,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    coordinator: Option<String>,
    certified_name: Option<String>,
    reconnect_seconds: Option<u32>,
    tls: Option<TlsFiles>,
}

impl Settings {
    /// Reads `file`, or else the file that `FEDRA_CONFIG` names, if there is one. `address` overrides the address in
    /// it, and with `insecure` its certificates are left unread.
    pub fn load(file: Option<PathBuf>, address: Option<String>, insecure: bool) -> Result<Self> {
        let from_environment = || std::env::var_os(CONFIG_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = file.or_else(from_environment);
        let File { coordinator, certified_name, reconnect_seconds, tls } =
            path.as_deref().map(read).transpose()?.unwrap_or_default();
        let address = address.or(coordinator).ok_or_else(|| {
            usage("no coordinator is named").with_help(format!(
                "give `--config` or {CONFIG_VARIABLE} a file with `coordinator = \"HOST:PORT\"` and a `[tls]` table"
            ))
        })?;
        let credentials = match tls.zip(path) {
            _ if insecure => None,
            Some((files, path)) => Some(files.load(&path).map_err(|error| error.within(path.display()))?),
            None => {
                return Err(usage("without certificates nothing connects")
                    .with_help("name them under [tls] in a `--config` file, or for a trial add `--insecure`"));
            }
        };
        let reconnect_timeout = Duration::from_secs(reconnect_seconds.unwrap_or(120).into());
        Ok(Self { address, credentials, certified_name, reconnect_timeout })
    }
}

fn read(path: &Path) -> Result<File> {
    let text = fedra_disk::read_text(path).map_err(|error| error.to_string());
    let file = text.and_then(|text| toml::from_str(&text).map_err(|cause| cause.to_string()));
    file.map_err(|cause| usage(cause.trim_end()).within(path.display()))
}
