//! `--simulate`: a worker on loopback for each folder, reached as real ones are. Certificates made for this run
//! alone keep the machine's other users out.

use std::path::Path;

use fedra_common::Result;
use fedra_common::policy::Policy;
use fedra_coordinator::{Federation, Member, Security};
use fedra_identity::{Authority, CertificateSpec, Role};
use fedra_worker::simulate::{site_folders, start_site};
use tokio::runtime::Runtime;

/// How long the certificates last, which is longer than any run. Their keys end with the process.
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
            authority
                .as_ref()
                .map(|(authority, _)| authority.credentials(&CertificateSpec::new(role, name, DAYS)))
                .transpose()
        };
        let security = credentials(Role::Coordinator, "simulation")?.map_or(Security::PlainText, Security::Tls);
        let (mut federation, runtime) = (Federation { security, ..Federation::default() }, fedra_net::runtime()?);
        for (name, data) in site_folders(folder)? {
            let address = runtime.block_on(start_site(&data, policy, credentials(Role::Site, &name)?))?;
            let member =
                Member { address: Some(address.to_string()), bandwidth: None, certified_name: Some(name.clone()) };
            federation.members.insert(name, member);
        }
        Ok(Self { federation, _workers: runtime })
    }
}
