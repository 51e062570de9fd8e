//! An authority's folder. It has no format of its own: the certificates issued and the revocation list are the record.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use fedra_common::{Error, Result};
use fedra_disk::read_text;
use rcgen::{PublicKeyData, RevokedCertParams, SerialNumber, SubjectPublicKeyInfo};
use time::OffsetDateTime;
use tokio_rustls::rustls::pki_types::ServerName;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::authority::cannot_make;
use crate::bundle::{AUTHORITY, CERTIFICATE, KEY, REVOKED, check_name};
use crate::{Authority, Bundle, Certificate, CertificateSpec, date, new_key, pem, usage};

const AUTHORITY_KEY: &str = "authority-key.pem";
const ISSUED: &str = "issued";

pub struct Registry {
    folder: Bundle,
    authority: Authority,
    pub certificate: Certificate,
    /// Every certificate that it has issued, sorted by name and then oldest first.
    pub issued: Vec<Issued>,
    /// When each serial number was revoked.
    revoked: BTreeMap<Vec<u8>, OffsetDateTime>,
    /// An exclusive lock on the authority's key, since two commands at once could lose a revocation.
    _lock: File,
}

pub struct Issued {
    pub certificate: Certificate,
    pub revoked: Option<OffsetDateTime>,
}

/// Where a member's key comes from.
pub enum KeySource<'a> {
    New,
    /// A signing request. Nothing but its public key is used.
    Request(&'a Path),
    /// The key of an earlier certificate.
    Same(&'a Certificate),
}

impl Registry {
    pub fn create(folder: &Path, name: &str, days: u16) -> Result<Self> {
        check_name(name)?;
        let bundle = Bundle(folder.into());
        bundle.prepare_for(&[AUTHORITY_KEY, AUTHORITY, REVOKED, ISSUED])?;
        let (authority, certificate) = Authority::new(name, days)?;
        bundle.create_key(AUTHORITY_KEY, authority.issuer.key())?;
        bundle.create(AUTHORITY, &certificate.pem())?;
        bundle.create(REVOKED, &authority.revocation_list(Vec::new())?)?;
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let (certificate, key) = (folder.join(AUTHORITY), folder.join(AUTHORITY_KEY));
        let lock = File::open(&key).and_then(|file| file.lock().map(|()| file)).map_err(|cause| {
            usage(format!("cannot open the authority's key {}: {cause}", key.display()))
                .with_help("`fedra pki init` makes an authority, and `--authority DIR` names its folder")
        })?;
        let list = pem::revocation_lists(&folder.join(REVOKED))?.remove(0);
        let (_, list) = x509_parser::parse_x509_crl(&list).map_err(|_| usage(format!("{REVOKED} is malformed")))?;
        let revoked: BTreeMap<_, _> = list
            .iter_revoked_certificates()
            .map(|entry| (entry.raw_serial().to_vec(), entry.revocation_date.to_datetime()))
            .collect();
        let mut issued = Vec::new();
        for file in pem_files(&folder.join(ISSUED))? {
            let certificate = Certificate::read(&file)?.remove(0);
            issued.push(Issued { revoked: revoked.get(&certificate.serial).copied(), certificate });
        }
        issued.sort_by_key(|it| (it.certificate.name.clone(), it.certificate.starts, it.certificate.expires));
        Ok(Self {
            folder: Bundle(folder.into()),
            authority: Authority::read(&certificate, &key)?,
            certificate: Certificate::read(&certificate)?.remove(0),
            issued,
            revoked,
            _lock: lock,
        })
    }

    /// Whether it was made under this name, to which its certificate adds a random word.
    pub fn is_named(&self, name: &str) -> bool {
        self.certificate.name.rsplit_once(' ').is_some_and(|(given, _)| given == name)
    }

    /// The certificates of this name that are not revoked, oldest first. There is at least one.
    pub fn held_by(&self, name: &str) -> Result<Vec<&Certificate>> {
        let held: Vec<_> = self.unrevoked().filter(|certificate| certificate.name == name).collect();
        if held.is_empty() {
            return Err(usage(format!("{name:?} has no certificate from this authority that is not revoked"))
                .with_help("`fedra pki list` shows the members, and `fedra pki issue` adds one"));
        }
        Ok(held)
    }

    fn unrevoked(&self) -> impl Iterator<Item = &Certificate> {
        self.issued.iter().filter(|it| it.revoked.is_none()).map(|it| &it.certificate)
    }

    /// The certificate in this folder, if it is one of ours for this name, role and hosts, and is not revoked.
    pub fn delivered_to(&self, out: &Bundle, spec: &CertificateSpec) -> Option<&Certificate> {
        let present = Certificate::read(&out.0.join(CERTIFICATE)).ok()?.remove(0);
        let fits = |it: &&Certificate| it.name == spec.name && it.role == Some(spec.role) && it.hosts == spec.hosts;
        self.unrevoked().find(|it| it.serial == present.serial).filter(fits)
    }

    /// Adds a member.
    pub fn issue(&self, spec: CertificateSpec, key: KeySource, out: &Bundle) -> Result<Certificate> {
        check_name(&spec.name)?;
        if let Some(taken) = self.unrevoked().find(|it| it.name.eq_ignore_ascii_case(&spec.name)) {
            return Err(usage(format!("{:?} has a certificate already", taken.name))
                .with_help("`fedra pki renew` gives it a new one, and `fedra pki revoke` frees the name"));
        }
        self.deliver(spec, key, out, false)
    }

    /// Replaces the member's certificate in `out`, if it is there. The old one stays valid.
    pub fn renew(&self, name: &str, days: u16, request: Option<&Path>, out: &Bundle) -> Result<Certificate> {
        let held = self.held_by(name)?;
        let (last, path) = (held[held.len() - 1], out.0.join(CERTIFICATE));
        let present = path.exists().then(|| Certificate::read(&path)).transpose()?.map(|mut all| all.remove(0));
        // The certificate in the folder belongs to the key beside it, which need not be the latest.
        let own = present.and_then(|present| held.iter().copied().find(|it| it.serial == present.serial));
        let role = last.role.ok_or_else(|| usage(format!("the certificate of {name:?} states no role")))?;
        let spec = CertificateSpec { hosts: last.hosts.clone(), ..CertificateSpec::new(role, name, days) };
        match request {
            Some(request) => self.deliver(spec, KeySource::Request(request), out, false),
            None => self.deliver(spec, KeySource::Same(own.unwrap_or(last)), out, own.is_some()),
        }
    }

    fn deliver(&self, mut spec: CertificateSpec, key: KeySource, out: &Bundle, replaces: bool) -> Result<Certificate> {
        if let Some(host) = spec.hosts.iter().find(|host| ServerName::try_from(host.as_str()).is_err()) {
            return Err(usage(format!("{host:?} is not a host name or an IP address")));
        }
        let expires = self.certificate.expires;
        if expires < OffsetDateTime::now_utc() {
            return Err(usage(format!("the authority expired on {}", date(expires)))
                .with_help("`fedra pki init` makes a new one"));
        }
        spec.valid.end = spec.valid.end.min(expires);

        let (public_key, private_key) = match key {
            KeySource::New => new_key().map(|key| (key.subject_public_key_info(), Some(key)))?,
            KeySource::Request(path) => (self.requested_key(path, &spec.name)?, None),
            KeySource::Same(earlier) => (earlier.public_key.clone(), None),
        };
        let certificate =
            self.authority.certify(&spec, &SubjectPublicKeyInfo::from_der(&public_key).map_err(cannot_make)?)?;
        let claims = Certificate::parse(certificate.der())?;

        let trusted = read_text(&self.folder.0.join(AUTHORITY))?;
        let is_ours = read_text(&out.0.join(AUTHORITY)).is_ok_and(|text| text == trusted);
        let new = [(KEY, private_key.is_some()), (CERTIFICATE, !replaces), (AUTHORITY, !is_ours), (REVOKED, !is_ours)];
        let new: Vec<&str> = new.into_iter().filter(|(_, is_new)| *is_new).map(|(name, _)| name).collect();
        // A renewal leaves whom the member trusts as it is.
        out.prepare_for(if replaces { &[] } else { &new })?;

        // The record comes first: a certificate that is not in it could not be revoked.
        let record = Bundle(self.folder.0.join(ISSUED));
        record.prepare_for(&[])?;
        record.create(&format!("{}-{}.pem", claims.name, claims.serial()), &certificate.pem())?;
        if let Some(key) = &private_key {
            out.create_key(KEY, key)?;
        }
        out.replace(CERTIFICATE, &certificate.pem())?;
        if !replaces {
            out.replace(AUTHORITY, &trusted)?;
            out.replace(REVOKED, &read_text(&self.revocation_list())?)?;
        }
        Ok(claims)
    }

    fn requested_key(&self, path: &Path, name: &str) -> Result<Vec<u8>> {
        let refuse = |cause: String| -> Error {
            usage(format!("{}: {cause}", path.display())).with_help("`fedra pki request` makes a new key and request")
        };
        let der = pem::request(path)?;
        let parsed = X509CertificationRequest::from_der(&der).ok().filter(|(_, it)| it.verify_signature().is_ok());
        let (_, request) = parsed.ok_or_else(|| refuse("the request is damaged, or its key is too weak".into()))?;
        let key = request.certification_request_info.subject_pki.raw;
        let is_own = self.unrevoked().any(|it| it.public_key == key && it.name == name);
        match self.issued.iter().find(|it| it.certificate.public_key == key).filter(|_| !is_own) {
            Some(Issued { revoked: Some(_), .. }) => Err(refuse("its key has been revoked".into())),
            Some(Issued { certificate, .. }) => Err(refuse(format!("its key is that of {:?}", certificate.name))),
            None => Ok(key.to_vec()),
        }
    }

    /// Revokes all of a member's certificates, or the one with this serial number. Returns them.
    pub fn revoke(&self, name: &str, serial: Option<&str>) -> Result<Vec<&Certificate>> {
        let mut chosen = self.held_by(name)?;
        if let Some(serial) = serial {
            chosen.retain(|it| it.serial().eq_ignore_ascii_case(serial));
            if chosen.is_empty() {
                return Err(usage(format!("{name:?} has no certificate {serial:?} that is not revoked"))
                    .with_help("`fedra pki list` shows the serial numbers"));
            }
        }
        let now = OffsetDateTime::now_utc();
        let entries = self.revoked.iter().chain(chosen.iter().map(|it| (&it.serial, &now)));
        let entries = entries.map(|(serial, &revocation_time)| RevokedCertParams {
            serial_number: SerialNumber::from_slice(serial),
            revocation_time,
            reason_code: None,
            invalidity_date: None,
        });
        self.folder.replace(REVOKED, &self.authority.revocation_list(entries.collect())?)?;
        Ok(chosen)
    }

    pub fn revocation_list(&self) -> PathBuf {
        self.folder.0.join(REVOKED)
    }
}

/// The `.pem` files in a folder, which does not exist until the first certificate is issued.
fn pem_files(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|cause| usage(format!("cannot read {}: {cause}", folder.display())))?;
    Ok(entries.iter().map(|entry| entry.path()).filter(|path| path.extension() == Some("pem".as_ref())).collect())
}
