//! `--simulate`: a worker on loopback for each folder, reached as real ones are. Certificates made for this run
//! alone keep the machine's other users out.

use std::path::Path;

use fedra_common::policy::Policy;
use fedra_common::{Error, ErrorKind, Result};
use fedra_coordinator::{Federation, Member, Security};
use fedra_identity::{Authority, CertificateSpec, Role};
use fedra_masking::Cohort;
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
    /// With `secure_sums`, all the sites are one cohort.
    pub fn start(folder: &Path, policy: Policy, secure_sums: bool, insecure: bool) -> Result<Self> {
        let (authority, _) = Authority::new("simulation", DAYS)?;
        let credentials = |role, name: &str| authority.credentials(&CertificateSpec::new(role, name, DAYS));
        let security =
            if insecure { Security::PlainText } else { Security::Tls(credentials(Role::Coordinator, "simulation")?) };
        let sites =
            site_folders(folder)?.into_iter().map(|(name, data)| Ok((credentials(Role::Site, &name)?, name, data)));
        let sites = sites.collect::<Result<Vec<_>>>()?;
        let keys = sites.iter().map(|(credentials, name, _)| (name.clone(), credentials.fingerprint()));
        let cohort = secure_sums.then(|| Cohort::new(keys.collect())).transpose();
        let cohort = cohort.map_err(|error| Error { kind: ErrorKind::Usage, ..error.within("`--secure-sums`") })?;

        let (mut federation, runtime) = (Federation { security, ..Federation::default() }, fedra_net::runtime()?);
        for (credentials, name, data) in sites {
            let address = runtime.block_on(start_site(&data, policy, cohort.clone(), credentials, insecure))?;
            let member =
                Member { address: Some(address.to_string()), bandwidth: None, certified_name: Some(name.clone()) };
            federation.members.insert(name, member);
        }
        Ok(Self { federation, _workers: runtime })
    }
}
