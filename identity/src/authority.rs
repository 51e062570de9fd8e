//! A federation's authority: the key that signs its members' certificates.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use fedra_common::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, PublicKeyData, RevokedCertParams,
    SerialNumber,
};
use time::{Duration, OffsetDateTime};
use tokio_rustls::rustls::pki_types::CertificateDer;

use crate::credentials::Snapshot;
use crate::trust_store::TrustStore;
use crate::verify::Trust;
use crate::{Certificate, Credentials, Role, pem, usage};

/// How far a certificate's start is backdated, since clocks differ.
const CLOCK_SKEW: Duration = Duration::hours(1);

pub struct Authority {
    pub(crate) issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
}

/// What a member's certificate is to say.
pub struct CertificateSpec {
    pub role: Role,
    pub name: String,
    /// Host names and IP addresses, for peers that know the member only by those.
    pub hosts: Vec<String>,
    pub valid: Range<OffsetDateTime>,
}

impl CertificateSpec {
    pub fn new(role: Role, name: &str, days: u16) -> Self {
        Self { role, name: name.into(), hosts: Vec::new(), valid: from_now(days) }
    }
}

impl Authority {
    /// Makes a new authority, and its self-signed certificate for members to trust.
    pub fn new(name: &str, days: u16) -> Result<(Self, rcgen::Certificate)> {
        // No two authorities share a name, so that messages can tell them apart.
        let mut params = params(&format!("{name} {:08x}", rand::random::<u32>()), from_now(days));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = new_key()?;
        let certificate = params.self_signed(&key).map_err(cannot_make)?;
        Ok((Self { issuer: Issuer::new(params, key), certificate: certificate.der().clone() }, certificate))
    }

    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let unusable = |cause| usage(format!("{} cannot sign: {cause}", key.display()));
        let (certificate, key) = (pem::certificates(certificate)?.remove(0), pem::key(key)?);
        let key = KeyPair::try_from(&key).map_err(|cause| unusable(cause.to_string()))?;
        if Certificate::parse(&certificate)?.public_key != key.subject_public_key_info() {
            return Err(unusable("it is not the key of the authority's certificate".into()));
        }
        let issuer = Issuer::from_ca_cert_der(&certificate, key).map_err(|cause| unusable(cause.to_string()))?;
        Ok(Self { issuer, certificate })
    }

    /// Signs a revocation list, in PEM. It holds until a later one replaces it, so that nobody has to renew it.
    pub(crate) fn revocation_list(&self, revoked_certs: Vec<RevokedCertParams>) -> Result<String> {
        let list = CertificateRevocationListParams {
            this_update: OffsetDateTime::now_utc(),
            next_update: Certificate::parse(&self.certificate)?.expires,
            // Nothing ever leaves the list, so its length serves as its number.
            crl_number: (revoked_certs.len() as u64 + 1).into(),
            issuing_distribution_point: None,
            revoked_certs,
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.issuer).and_then(|list| list.pem()).map_err(cannot_make)
    }

    pub fn certify(&self, spec: &CertificateSpec, key: &impl PublicKeyData) -> Result<rcgen::Certificate> {
        let mut params = params(&spec.name, spec.valid.clone());
        params.distinguished_name.push(DnType::OrganizationalUnitName, spec.role.unit());
        params.subject_alt_names = CertificateParams::new(spec.hosts.clone()).map_err(cannot_make)?.subject_alt_names;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        // Any member may listen or dial.
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        params.signed_by(key, &self.issuer).map_err(cannot_make)
    }

    /// Credentials for a member, with a new key that exists only in memory.
    pub fn credentials(&self, spec: &CertificateSpec) -> Result<Credentials> {
        let key = new_key()?;
        let store = TrustStore::new(vec![self.certificate.clone()], &[], &[])?;
        let chain = vec![self.certify(spec, &key)?.into()];
        Snapshot::new(chain, key.into(), Trust { store, roles: BTreeMap::new() }).map(Credentials::fixed)
    }
}

/// Generates an ECDSA key on P-256.
pub fn new_key() -> Result<KeyPair> {
    KeyPair::generate().map_err(cannot_make)
}

pub(crate) fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn params(name: &str, valid: Range<OffsetDateTime>) -> CertificateParams {
    let mut params = named(name);
    (params.not_before, params.not_after) = (valid.start, valid.end);
    // The default serial number depends on the key alone, which a renewed certificate shares with the old one.
    params.serial_number = Some(SerialNumber::from_slice(&rand::random_range(1u128 << 126..1 << 127).to_be_bytes()));
    params
}

fn from_now(days: u16) -> Range<OffsetDateTime> {
    let now = OffsetDateTime::now_utc();
    now - CLOCK_SKEW..now + Duration::days(days.into())
}

pub(crate) fn cannot_make(cause: rcgen::Error) -> Error {
    usage(format!("cannot make the certificate: {cause}"))
}
