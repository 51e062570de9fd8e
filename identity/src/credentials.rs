//! A member's own certificate and key, and whom it trusts. They follow their files.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fedra_common::{Error, Result};
use serde::Deserialize;
use time::{Duration, OffsetDateTime};
use tokio_rustls::rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, InconsistentKeys};

use crate::verify::{PROVIDER, Trust};
use crate::{Certificate, Role, date, pem, usage};

/// How long before a certificate expires its holder is told.
const NOTICE: Duration = Duration::days(30);

/// The `[tls]` table of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    /// The certificates of the authorities to trust.
    pub authority: PathBuf,
    /// This member's certificate, and any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The authorities' revocation lists.
    pub revoked: Option<PathBuf>,
    /// By name, the roles of peers whose certificates state none.
    #[serde(default)]
    pub roles: BTreeMap<String, Role>,
}

impl Files {
    /// Relative paths start from the folder of `configuration`, the file that holds the table.
    pub fn load(&self, configuration: &Path) -> Result<Credentials> {
        let beside = |path: &PathBuf| configuration.parent().unwrap_or(Path::new("")).join(path);
        let files = Self {
            authority: beside(&self.authority),
            certificate: beside(&self.certificate),
            key: beside(&self.key),
            revoked: self.revoked.as_ref().map(beside),
            roles: self.roles.clone(),
        };
        let (version, loaded) = (files.version(), Arc::new(files.read()?));
        Ok(Credentials(Arc::new(Mutex::new(State { files: Some((files, version)), loaded }))))
    }

    fn version(&self) -> Version {
        [Some(&self.authority), Some(&self.certificate), Some(&self.key), self.revoked.as_ref()].map(|path| {
            let it = path?.metadata().ok()?;
            Some([it.ino() as i64, it.size() as i64, it.ctime(), it.ctime_nsec()])
        })
    }

    fn read(&self) -> Result<Loaded> {
        let (authorities, chain) = (pem::certificates(&self.authority)?, pem::certificates(&self.certificate)?);
        let revoked = self.revoked.as_deref().map(pem::revocation_lists).transpose()?.unwrap_or_default();
        Loaded::new(authorities, chain, pem::key(&self.key)?, revoked, self.roles.clone())
            .map_err(|error| error.within("[tls]"))
    }
}

/// The identity, size and time of change of each file.
type Version = [Option<[i64; 4]>; 4];

#[derive(Clone)]
pub struct Credentials(Arc<Mutex<State>>);

struct State {
    files: Option<(Files, Version)>,
    loaded: Arc<Loaded>,
}

/// The files' contents at one moment.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub own: Certificate,
    pub key: Arc<CertifiedKey>,
    pub trust: Trust,
}

impl Credentials {
    pub(crate) fn fixed(loaded: Loaded) -> Self {
        Self(Arc::new(Mutex::new(State { files: None, loaded: Arc::new(loaded) })))
    }

    /// Reads the files again if they have changed. A copy in progress leaves the last good ones in force.
    pub(crate) fn current(&self) -> Arc<Loaded> {
        let State { files, loaded } = &mut *self.0.lock().expect("never poisoned");
        if let Some((files, known)) = files
            && let version = files.version()
            && std::mem::replace(known, version) != version
        {
            let follows = |new: Loaded| new.trust.revocations.check_follows(&loaded.trust.revocations).map(|()| new);
            match files.read().and_then(follows) {
                Ok(new) => {
                    tracing::info!(expires = %date(new.own.expires), "certificates read again");
                    *loaded = Arc::new(new);
                }
                Err(error) => tracing::warn!("the certificates read before stay in force: {error}"),
            }
        }
        loaded.clone()
    }

    pub fn certificate(&self) -> Certificate {
        self.current().own.clone()
    }

    /// Of a [`crate::Peer`]'s certificate.
    pub fn has_revoked(&self, certificate: &[u8]) -> bool {
        self.current().trust.revocations.contains(certificate)
    }

    /// Why peers will refuse these credentials in this role, now or soon.
    pub fn warning(&self, role: Role) -> Option<String> {
        let Certificate { name, role: stated, expires, id, .. } = self.certificate();
        let left = expires - OffsetDateTime::now_utc();
        match stated {
            _ if self.has_revoked(&id) => {
                Some(format!("the certificate of {name:?} has been revoked; ask for a new one"))
            }
            Some(stated) if stated != role => Some(format!(
                "the certificate of {name:?} has the role {stated}, not {role}; `fedra pki issue {role} NAME` makes one"
            )),
            _ => (left < NOTICE).then(|| {
                let tense = if left.is_negative() { "expired" } else { "expires" };
                format!("the certificate of {name:?} {tense} on {}; ask for `fedra pki renew`", date(expires))
            }),
        }
    }
}

impl Loaded {
    pub fn new(
        authorities: Vec<CertificateDer<'static>>,
        mut chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
        revoked: Vec<CertificateRevocationListDer<'static>>,
        roles: BTreeMap<String, Role>,
    ) -> Result<Self> {
        // Bundles come in either order, and TLS wants the holder's own certificate first.
        chain.sort_by_cached_key(|der| Certificate::parse(der).is_ok_and(|it| it.is_authority));
        let own = Certificate::parse(&chain[0]).map_err(|error| error.within("`certificate`"))?;
        let trust = Trust::new(authorities, &chain[1..], revoked, roles)?;
        let key = CertifiedKey::from_der(chain, key, &PROVIDER).map_err(|cause| unusable(cause, &own))?;
        Ok(Self { own, key: Arc::new(key), trust })
    }
}

fn unusable(cause: rustls::Error, own: &Certificate) -> Error {
    match cause {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
            usage(format!("`key` does not belong to the certificate of {:?}", own.name))
                .with_help("name the key that was made with this certificate, or with its signing request")
        }
        cause => usage(format!("`certificate` and `key` cannot be used: {cause}"))
            .with_help("they must be X.509 version 3, and RSA of 2048 bits or more, ECDSA or Ed25519"),
    }
}
