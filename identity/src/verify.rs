//! Decides whether a certificate is the expected peer's. The trust store checks the chain, dates and revocation; the
//! role and name are checked here, within the handshake, so that a refused peer gets an alert that tells it why.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use fedra_common::{Error, Result};
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{self, CertificateError, DigitallySignedStruct, DistinguishedName, SignatureScheme};

use crate::credentials::Snapshot;
use crate::trust_store::TrustStore;
use crate::{Certificate, Peer, Role, errors};

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

/// A placeholder that is never sent. rustls asks for a host name, but a member is known by its own name wherever it
/// runs.
pub fn no_host() -> ServerName<'static> {
    std::net::Ipv4Addr::UNSPECIFIED.into()
}

/// Who may be at the other end.
#[derive(Clone, Debug)]
pub struct ExpectedPeer {
    pub roles: &'static [Role],
    pub named: ExpectedName,
}

#[derive(Clone, Debug)]
pub enum ExpectedName {
    Anyone,
    Member(String),
    /// Any member whose certificate covers this host name or IP address.
    Host(String),
}

/// Which end of the TLS connection the peer is. The client is the one that dialled.
#[derive(Clone, Copy, Debug)]
pub enum PeerSide {
    Client,
    Server,
}

/// Whom a member trusts, and in which roles.
#[derive(Debug)]
pub struct Trust {
    pub store: TrustStore,
    /// By name or subject, the roles of peers whose certificates state none.
    pub roles: BTreeMap<String, Role>,
}

/// Why a peer is refused, for both ends.
pub struct Refusal {
    /// What rustls makes the peer's alert from.
    pub alert: CertificateError,
    /// What this end's user is told.
    pub error: Error,
}

impl Trust {
    /// Checks a peer's chain, role and name.
    pub fn check(
        &self,
        side: PeerSide,
        expected: &ExpectedPeer,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<Peer, Box<Refusal>> {
        let refuse = |alert, error| Box::new(Refusal { alert, error });
        let claims = Certificate::parse(own).map_err(|_| refuse(CertificateError::BadEncoding, errors::malformed()))?;
        let chain = self
            .store
            .verify(side, own, intermediates)
            .map_err(|rejection| refuse(rejection.alert(), errors::rejected_certificate(&claims, side, &rejection)))?;

        let listed = self.roles.get(&claims.subject).or(self.roles.get(&claims.name));
        let role = claims.role.or(listed.copied());
        let Some(role) = role.filter(|role| expected.roles.contains(role)) else {
            let error = errors::wrong_role(&claims, role, expected.roles);
            return Err(refuse(CertificateError::ApplicationVerificationFailure, error));
        };
        let is_named = match &expected.named {
            ExpectedName::Anyone => !claims.name.is_empty(),
            ExpectedName::Member(name) => claims.name == *name,
            ExpectedName::Host(host) => covers(own, host),
        };
        if !is_named {
            return Err(refuse(CertificateError::NotValidForName, errors::wrong_name(&claims, &expected.named)));
        }
        let name = if role == Role::Analyst { claims.analyst_name } else { claims.name };
        Ok(Peer { name, role, expires: claims.expires, certificate: chain })
    }
}

fn covers(certificate: &CertificateDer, host: &str) -> bool {
    let parsed = ParsedCertificate::try_from(certificate).ok().zip(ServerName::try_from(host).ok());
    parsed.is_some_and(|(certificate, host)| verify_server_name(&certificate, &host).is_ok())
}

/// Verifies the peer of one handshake for rustls, and keeps the verdict.
#[derive(Debug)]
pub struct HandshakeVerifier {
    pub snapshot: Arc<Snapshot>,
    pub side: PeerSide,
    pub expected: ExpectedPeer,
    pub verdict: OnceLock<Result<Peer>>,
    /// The name in a site's certificate that was refused as revoked or out of date.
    pub invalid_site: OnceLock<String>,
}

type Verified<T> = Result<T, rustls::Error>;

impl HandshakeVerifier {
    fn verify(&self, own: &CertificateDer, intermediates: &[CertificateDer]) -> Verified<()> {
        let refusal = match self.snapshot.trust.check(self.side, &self.expected, own, intermediates) {
            Ok(peer) => {
                self.verdict.get_or_init(|| Ok(peer));
                return Ok(());
            }
            Err(refusal) => *refusal,
        };
        if let CertificateError::Revoked | CertificateError::Expired = refusal.alert
            && let Ok(Certificate { name, role: Some(Role::Site) | None, .. }) = Certificate::parse(own)
        {
            self.invalid_site.get_or_init(|| name);
        }
        self.verdict.get_or_init(|| Err(refusal.error));
        Err(refusal.alert.into())
    }
}

/// The methods for signatures, which are the same in rustls's two verifier traits.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Verified<HandshakeSignatureValid> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            own: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Verified<HandshakeSignatureValid> {
            rustls::crypto::verify_tls13_signature(message, own, signature, &PROVIDER.signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for HandshakeVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        self.verify(own, intermediates).map(|()| ServerCertVerified::assertion())
    }

    signatures!();
}

impl ClientCertVerifier for HandshakeVerifier {
    /// Names no authorities, so that a peer from another one still shows its certificate and can be told what is wrong
    /// with it.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Verified<ClientCertVerified> {
        self.verify(own, intermediates).map(|()| ClientCertVerified::assertion())
    }

    signatures!();
}
