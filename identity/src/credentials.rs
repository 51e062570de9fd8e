//! A member's own certificate and key, and whom it trusts. All are reloaded when their files change.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use fedra_common::{Error, Result};
use fedra_disk::FileStamp;
use serde::Deserialize;
use time::{Duration, OffsetDateTime};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, InconsistentKeys};

use crate::trust_store::{Rejection, TrustStore};
use crate::verify::{PROVIDER, PeerSide, Trust};
use crate::{Certificate, Role, date, defects, pem, usage};

/// How long before a certificate expires its holder is told.
const EXPIRY_NOTICE: Duration = Duration::days(30);

/// How often a daemon looks for something to warn of, and how long it waits before it says the same again.
const WATCH_EVERY: std::time::Duration = std::time::Duration::from_secs(1);
const REPEAT_AFTER: Duration = Duration::DAY;

/// The most refusals that are remembered. It is bounded, since anyone can show an expired certificate with any name.
const MAX_REFUSALS: usize = 1024;

/// The `[tls]` table of a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    /// The certificates of the authorities to trust.
    pub authority: PathBuf,
    /// This member's certificate, and any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The authorities' revocation lists.
    pub revoked: Option<PathBuf>,
    /// By name or subject, the roles of peers whose certificates state none.
    #[serde(default)]
    pub roles: BTreeMap<String, Role>,
}

impl TlsFiles {
    /// Reads the files. Relative paths start from the folder of `configuration`, the file that holds the table.
    pub fn load(&self, configuration: &Path) -> Result<Credentials> {
        let beside = |path: &PathBuf| configuration.parent().unwrap_or(Path::new("")).join(path);
        let files = Self {
            authority: beside(&self.authority),
            certificate: beside(&self.certificate),
            key: beside(&self.key),
            revoked: self.revoked.as_ref().map(beside),
            roles: self.roles.clone(),
        };
        let (version, snapshot) = (files.version(), files.read()?);
        Ok(Credentials::new(Some((files, version)), snapshot))
    }

    fn version(&self) -> Version {
        [Some(&self.authority), Some(&self.certificate), Some(&self.key), self.revoked.as_ref()]
            .map(|path| Some(FileStamp::of(&path?.metadata().ok()?)))
    }

    fn read(&self) -> Result<Snapshot> {
        let chain = pem::certificates(&self.certificate)?;
        let trust = self.read_trust(&chain)?;
        Snapshot::new(chain, pem::key(&self.key)?, trust).map_err(|error| error.within("[tls]"))
    }

    /// Reads the authorities and revocation lists. `chain` is this member's own, which may hold the issuers of
    /// revocation lists.
    fn read_trust(&self, chain: &[CertificateDer<'static>]) -> Result<Trust> {
        let authorities = pem::certificates(&self.authority)?;
        let revoked = self.revoked.as_deref().map(pem::revocation_lists).transpose()?.unwrap_or_default();
        let store = TrustStore::new(authorities, chain, &revoked).map_err(|error| error.within("[tls]"))?;
        Ok(Trust { store, roles: self.roles.clone() })
    }
}

/// The stamp of each of the four files that exists.
type Version = [Option<FileStamp>; 4];

/// A member's identity and trust, as its files have them now. Clones share one state.
#[derive(Clone)]
pub struct Credentials(Arc<Mutex<State>>);

struct State {
    files: Option<(TlsFiles, Version)>,
    snapshot: Arc<Snapshot>,
    /// Why the last reload of the files failed, if it did.
    reload_failure: Option<String>,
    /// When each warning was last given.
    warned: HashMap<String, Instant>,
    /// The last refusal of each site that dialled with a revoked or expired certificate, by the site's name.
    refusals: HashMap<String, Error>,
}

impl State {
    /// Reads the files again if they have changed. A copy in progress leaves the last good ones in force.
    fn refresh(&mut self) {
        let Some((files, known)) = &mut self.files else { return };
        let version = files.version();
        if std::mem::replace(known, version) == version {
            return;
        }
        let old = self.snapshot.clone();
        let follows = |new: Snapshot| new.trust.store.check_no_rollback(&old.trust.store).map(|()| new);
        match files.read().and_then(follows) {
            Ok(new) => {
                tracing::info!(expires = %date(new.own.expires), "certificates read again");
                (self.snapshot, self.reload_failure) = (Arc::new(new), None);
            }
            Err(error) => {
                // A revocation must not wait for this member's own key and certificate to fit together.
                let with_old_key = |trust| Snapshot { own: old.own.clone(), key: old.key.clone(), trust };
                if let Ok(new) = files.read_trust(&old.key.cert).map(with_old_key).and_then(follows) {
                    self.snapshot = Arc::new(new);
                }
                let warning = format!("the certificates read before stay in force: {error}");
                tracing::warn!(help = error.help, "{warning}");
                self.warned.insert(warning.clone(), Instant::now());
                self.reload_failure = Some(warning);
            }
        }
    }

    /// The warnings that hold now, whatever the member's role.
    fn warnings(&self) -> Vec<String> {
        let Snapshot { own: Certificate { name, expires, .. }, key, trust } = &*self.snapshot;
        let mut warnings = Vec::from_iter(self.reload_failure.clone());
        if let Some(invalidity) = self.snapshot.invalidity() {
            warnings.push(invalidity);
        } else if *expires - OffsetDateTime::now_utc() < EXPIRY_NOTICE {
            warnings
                .push(format!("the certificate of {name:?} expires on {}; ask for `fedra pki renew`", date(*expires)));
        }
        if let Some(defect) = defects::defect_of_issuers(&key.cert[1..]) {
            warnings.push(format!("the certificate of {name:?} {defect}"));
        }
        warnings.extend(trust.store.revocations.overdue());
        warnings
    }
}

/// The files' contents at one moment.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub own: Certificate,
    pub key: Arc<CertifiedKey>,
    pub trust: Trust,
}

impl Credentials {
    fn new(files: Option<(TlsFiles, Version)>, snapshot: Snapshot) -> Self {
        let state = State {
            files,
            snapshot: Arc::new(snapshot),
            reload_failure: None,
            warned: HashMap::new(),
            refusals: HashMap::new(),
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(crate) fn fixed(snapshot: Snapshot) -> Self {
        Self::new(None, snapshot)
    }

    fn refreshed(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().expect("never poisoned");
        state.refresh();
        state
    }

    pub(crate) fn current(&self) -> Arc<Snapshot> {
        self.refreshed().snapshot.clone()
    }

    /// Whether a [`crate::Peer`]'s certificate has been revoked, or one that it depends on.
    pub fn has_revoked(&self, certificate: &[u8]) -> bool {
        self.current().trust.store.revocations.contains_any(certificate)
    }

    /// Why the site of this name is turned away when it dials, if its certificate is revoked or out of date.
    pub fn last_refusal_of_site(&self, name: &str) -> Option<Error> {
        self.refreshed().refusals.get(name).cloned()
    }

    pub(crate) fn note_refusal(&self, site: &str, refusal: Error) {
        let refusals = &mut self.0.lock().expect("never poisoned").refusals;
        if refusals.len() >= MAX_REFUSALS {
            refusals.clear();
        }
        refusals.insert(site.into(), refusal);
    }

    pub(crate) fn forget_refusal(&self, site: &str) {
        self.0.lock().expect("never poisoned").refusals.remove(site);
    }

    /// Fails if peers refuse these credentials in this role now.
    pub fn check(&self, role: Role) -> Result<()> {
        let snapshot = self.current();
        match snapshot.invalidity().or_else(|| snapshot.wrong_role(role)) {
            Some(fault) => Err(usage(fault)),
            None => Ok(()),
        }
    }

    /// Why peers will refuse these credentials in this role, now or soon, and which revocation lists are out of date.
    pub fn warning(&self, role: Role) -> Option<String> {
        let mut state = self.refreshed();
        let mut warnings = state.warnings();
        state.warned.extend(warnings.iter().map(|warning| (warning.clone(), Instant::now())));
        warnings.extend(state.snapshot.wrong_role(role));
        (!warnings.is_empty()).then(|| warnings.join("; and "))
    }

    /// Logs each warning as it arises and daily after that, for as long as the credentials are in use. Needs a runtime.
    pub fn log_warnings(&self) {
        let state = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            while let Some(state) = state.upgrade() {
                Self(state).log_new_warnings();
                tokio::time::sleep(WATCH_EVERY).await;
            }
        });
    }

    fn log_new_warnings(&self) {
        let mut state = self.refreshed();
        state.warned.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        for warning in state.warnings() {
            if let Entry::Vacant(unwarned) = state.warned.entry(warning) {
                tracing::warn!("{}", unwarned.key());
                unwarned.insert(Instant::now());
            }
        }
    }
}

impl Snapshot {
    pub fn new(mut chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>, trust: Trust) -> Result<Self> {
        // Bundles come in either order, and TLS wants the holder's own certificate first.
        chain.sort_by_cached_key(|der| Certificate::parse(der).is_ok_and(|it| it.is_authority));
        let own = Certificate::parse(&chain[0]).map_err(|error| error.within("`certificate`"))?;
        if let Some(defect) = defects::defect(&chain[0]) {
            return Err(usage(format!("the certificate of {:?} {defect}", own.name))
                .with_help("every peer would refuse it, so its issuer must make a new one"));
        }
        let key = CertifiedKey::from_der(chain, key, &PROVIDER).map_err(|cause| unusable(cause, &own))?;
        Ok(Self { own, key: Arc::new(key), trust })
    }

    /// Why the member's own certificate is not in force, if it is not.
    fn invalidity(&self) -> Option<String> {
        let (Certificate { name, starts, expires, .. }, now) = (&self.own, OffsetDateTime::now_utc());
        let invalidity = if self.trust.store.revocations.contains(&self.own.id) {
            "has been revoked; ask for a new one".into()
        } else if let Some(authority) = self.revoked_authority() {
            format!("depends on the authority {authority:?}, which has been revoked; ask for a new one")
        } else if *expires < now {
            format!("expired on {}; ask for `fedra pki renew`", date(*expires))
        } else if now < *starts {
            format!("is not valid before {}; check this machine's clock", date(*starts))
        } else {
            return None;
        };
        Some(format!("the certificate of {name:?} {invalidity}"))
    }

    /// The name of the authority whose revocation leaves the member's own certificate with no way to a trusted
    /// authority.
    fn revoked_authority(&self) -> Option<String> {
        let (own, issuers) = self.key.cert.split_first()?;
        let mut verdicts =
            [PeerSide::Client, PeerSide::Server].into_iter().map(|it| self.trust.store.verify(it, own, issuers));
        verdicts
            .find_map(|verdict| if let Err(Rejection::AuthorityRevoked(name)) = verdict { Some(name) } else { None })
    }

    fn wrong_role(&self, role: Role) -> Option<String> {
        let (name, stated) = (&self.own.name, self.own.role.filter(|stated| *stated != role)?);
        Some(format!(
            "the certificate of {name:?} has the role {stated}, not {role}; `fedra pki issue {role} NAME` makes one"
        ))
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
