//! The sites of `--simulate`: a worker on loopback for each folder, in the process of the run.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use fedra_common::Result;
use fedra_common::policy::Policy;
use fedra_identity::Credentials;
use fedra_masking::Cohort;

use crate::config::Config;
use crate::net::server::Server;
use crate::state::WorkerState;
use crate::usage;

/// The name and the folder of each site in `folder`. There is at least one.
pub fn site_folders(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|cause| usage(format!("cannot read the folder {folder:?}: {cause}")))?;
    let named = entries.into_iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    let sites: Vec<_> = named.filter(|(name, path)| path.is_dir() && !name.starts_with('.')).collect();
    if sites.is_empty() {
        return Err(usage(format!("{folder:?} holds no folders"))
            .with_help("`--simulate` takes a folder with one folder of data for each site"));
    }
    Ok(sites)
}

/// Serves one site's folder until the runtime is dropped, and returns its address.
///
/// A `site.toml` in the folder takes the place of `policy`, so that an analyst can try that site's rules. Its rules on
/// callers do not apply, nor does its cohort, since they name real certificates.
pub async fn start_site(
    folder: &Path,
    policy: Policy,
    cohort: Option<Cohort>,
    credentials: Credentials,
    insecure: bool,
) -> Result<SocketAddr> {
    let file = folder.join("site.toml");
    let config = if file.symlink_metadata().is_ok() {
        Config::read(&file)?.open_to_all()
    } else {
        Config::of_folder(folder, policy)
    };
    let server = Server::new(WorkerState::new(Config { cohort, ..config }, Some(credentials.clone()))?);
    let (listener, address) = fedra_net::listen("127.0.0.1:0").await?;
    tokio::spawn(server.serve(listener, (!insecure).then_some(credentials)));
    Ok(address)
}
