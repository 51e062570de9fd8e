//! `--simulate`: a worker on loopback for each folder, reached as real ones are. Certificates made for this run
//! alone keep the machine's other users out.

use std::path::{Path, PathBuf};

use fedra_common::disclosure::Release;
use fedra_common::{Error, ErrorKind, Result};
use fedra_coordinator::{Federation, Member, Security};
use fedra_worker::Worker;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::runtime::Runtime;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use crate::{serve, usage};

const LOOPBACK: &str = "127.0.0.1";

/// The workers run until this is dropped.
pub struct Simulation {
    pub federation: Federation,
    _workers: Runtime,
}

impl Simulation {
    pub fn start(folder: &Path, release: Release, insecure: bool) -> Result<Self> {
        let tls = (!insecure).then(throwaway_tls).transpose();
        let (server, client) = tls
            .map_err(|cause| Error::new(ErrorKind::Unavailable, format!("cannot make certificates: {cause}")))?
            .unzip();
        let security = client.map_or(Security::PlainText, |client| Security::Tls(Box::new(client)));
        let (mut federation, runtime) = (Federation { security, ..Federation::default() }, serve::runtime()?);
        for (name, data) in site_folders(folder)? {
            let worker = Worker::new(&data, release, Worker::DEFAULT_LEASE)?;
            let (listener, address) = runtime.block_on(serve::listen(&format!("{LOOPBACK}:0")))?;
            runtime.spawn(worker.serve(listener, server.clone()));
            federation.members.insert(name, Member { address: address.to_string(), bandwidth: None });
        }
        Ok(Self { federation, _workers: runtime })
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

fn throwaway_tls() -> Result<(ServerTlsConfig, ClientTlsConfig), rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "fedra simulation");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let identity = || {
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new([LOOPBACK.into()])?.signed_by(&key, &authority)?;
        Ok::<_, rcgen::Error>(Identity::from_pem(certificate.pem(), key.serialize_pem()))
    };
    let trusted = Certificate::from_pem(authority.pem());
    let server = ServerTlsConfig::new().identity(identity()?).client_ca_root(trusted.clone());
    Ok((server, ClientTlsConfig::new().identity(identity()?).ca_certificate(trusted)))
}
