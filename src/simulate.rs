//! `--simulate`: a worker on loopback for each folder, reached as real ones are. Certificates made for this run
//! alone keep the machine's other users out.

use std::path::{Path, PathBuf};

use fedra_common::Result;
use fedra_common::policy::Policy;
use fedra_coordinator::{Federation, Member, Security};
use fedra_identity::{Authority, Grant, Role};
use fedra_worker::config::Config;
use fedra_worker::{Worker, WorkerState};
use tokio::runtime::Runtime;

use crate::{serve, usage};

const LOOPBACK: &str = "127.0.0.1";

/// Longer than any run. The keys end with the process.
const DAYS: u16 = 365;

/// The workers run until this is dropped.
pub struct Simulation {
    pub federation: Federation,
    _workers: Runtime,
}

impl Simulation {
    pub fn start(folder: &Path, policy: Policy, insecure: bool) -> Result<Self> {
        let authority = (!insecure).then(|| Authority::new("simulation", DAYS)).transpose()?;
        let credentials = |role, name: &str| {
            authority.as_ref().map(|(authority, _)| authority.credentials(&Grant::new(role, name, DAYS))).transpose()
        };
        let security = credentials(Role::Coordinator, "simulation")?.map_or(Security::PlainText, Security::Tls);
        let (mut federation, runtime) = (Federation { security, ..Federation::default() }, serve::runtime()?);
        for (name, data) in site_folders(folder)? {
            let worker = Worker::new(WorkerState::new(site_config(&data, policy)?)?, Worker::DEFAULT_LEASE);
            let (listener, address) = runtime.block_on(serve::listen(&format!("{LOOPBACK}:0")))?;
            runtime.spawn(worker.serve(listener, credentials(Role::Site, &name)?));
            let member =
                Member { address: Some(address.to_string()), bandwidth: None, certified_name: Some(name.clone()) };
            federation.members.insert(name, member);
        }
        Ok(Self { federation, _workers: runtime })
    }
}

/// A folder's `site.toml` lets an analyst rehearse that site's rules. Those on callers name real certificates.
fn site_config(folder: &Path, policy: Policy) -> Result<Config> {
    let file = folder.join("site.toml");
    if file.symlink_metadata().is_ok() {
        Ok(Config::read(&file)?.open_to_all())
    } else {
        Ok(Config::of_folder(folder, policy))
    }
}

fn site_folders(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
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
