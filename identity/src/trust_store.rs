//! The authorities that a member trusts, and the check that a chain leads to one of them with no revoked link.

use std::cell::Cell;
use std::sync::Arc;

use fedra_common::Result;
use tokio_rustls::rustls::pki_types::{CertificateDer, CertificateRevocationListDer, TrustAnchor, UnixTime};
use tokio_rustls::rustls::{CertificateError, OtherError};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};

use crate::certificate::decode;
use crate::revocations::{Revocations, pack};
use crate::verify::{PROVIDER, PeerSide};
use crate::{Certificate, defects, usage};

#[derive(Debug)]
pub struct TrustStore {
    anchors: Vec<TrustAnchor<'static>>,
    /// The certificate of each anchor.
    anchor_certificates: Vec<Certificate>,
    /// The certificates in `authority` whose issuer is there too. As anchors they would escape their issuer's
    /// constraints, and their own expiry.
    intermediates: Vec<CertificateDer<'static>>,
    /// All the certificates in `authority` and in `certificate`.
    known: Vec<(Certificate, CertificateDer<'static>)>,
    pub revocations: Revocations,
}

/// Why a chain is not trusted.
pub enum Rejection {
    Revoked,
    /// The authority of this name, on which the certificate depends, has been revoked.
    AuthorityRevoked(String),
    /// A certificate has this defect, which [`defects`] found.
    Defect(String),
    Path(webpki::Error),
}

impl TrustStore {
    pub fn new(
        authorities: Vec<CertificateDer<'static>>,
        own_chain: &[CertificateDer<'static>],
        lists: &[CertificateRevocationListDer],
    ) -> Result<Self> {
        let parse = |der: &CertificateDer<'static>| Certificate::parse(der).map(|it| (it, der.clone()));
        let mut known =
            authorities.iter().map(parse).collect::<Result<Vec<_>>>().map_err(|it| it.within("`authority`"))?;
        let (mut anchors, mut anchor_certificates, mut intermediates) = (Vec::new(), Vec::new(), Vec::new());
        for (certificate, der) in &known {
            if !certificate.is_root() && known.iter().any(|(it, _)| it.raw_subject == certificate.raw_issuer) {
                intermediates.push(der.clone());
                continue;
            }
            let anchor = webpki::anchor_from_trusted_cert(der).map_err(|cause| {
                let defect = defects::defect(der).unwrap_or_else(|| format!("is malformed ({cause})"));
                usage(format!("in `authority`, the certificate of {:?} {defect}", certificate.name))
            })?;
            anchors.push(anchor.to_owned());
            anchor_certificates.push(certificate.clone());
        }
        for der in own_chain {
            known.push(parse(der).map_err(|error| error.within("`certificate`"))?);
        }
        let revocations = Revocations::new(lists, &[&authorities, own_chain].concat())?;
        let store = Self { anchors, anchor_certificates, intermediates, known, revocations };
        store.check_no_link_is_missing()?;
        Ok(store)
    }

    /// The certificate, and those known here that lie above it.
    fn with_ancestors<'a>(&'a self, certificate: &'a Certificate) -> Vec<&'a Certificate> {
        let (mut chain, mut next) = (vec![certificate], 0);
        while let Some(&below) = chain.get(next) {
            for (known, _) in &self.known {
                let is_new = !chain.iter().any(|it| it.id == known.id && it.public_key == known.public_key);
                if is_new && !below.is_root() && known.raw_subject == below.raw_issuer {
                    chain.push(known);
                }
            }
            next += 1;
        }
        chain
    }

    /// Fails if a list could revoke an anchor's issuer to no effect, because that issuer's certificate is not here to
    /// show its serial number. A peer need not send it.
    fn check_no_link_is_missing(&self) -> Result<()> {
        let lacks_issuer = |it: &&Certificate| !self.known.iter().any(|(known, _)| known.raw_subject == it.raw_issuer);
        for top in self.anchor_certificates.iter().flat_map(|anchor| self.with_ancestors(anchor)).filter(lacks_issuer) {
            for (signer, der) in &self.known {
                let has_list = self.revocations.lists.iter().any(|list| list.signer.0 == signer.raw_subject);
                let is_below = self.with_ancestors(signer).iter().any(|it| it.raw_subject == top.raw_subject);
                if has_list && !is_below && allows_two_levels(der) {
                    let Certificate { name, issuer, .. } = top;
                    return Err(usage(format!(
                        "the list from {:?} cannot be applied to the authority {name:?}, since the certificate of its \
                         issuer {issuer:?} is missing",
                        signer.name
                    ))
                    .with_help("add it to `authority` if it is to be trusted, or else to `certificate`"));
                }
            }
        }
        Ok(())
    }

    /// Fails if this store would lift a revocation that the earlier one has from an authority which is still known.
    pub fn check_no_rollback(&self, earlier: &Self) -> Result<()> {
        for list in &earlier.revocations.lists {
            if self.known.iter().any(|(known, _)| known.raw_subject == list.signer.0) {
                self.revocations.check_keeps(list)?;
            }
        }
        Ok(())
    }

    /// Verifies a peer's certificate, and returns the chain that vouches for it, packed for
    /// [`Revocations::contains_any`].
    pub fn verify(&self, side: PeerSide, own: &CertificateDer, sent: &[CertificateDer]) -> Result<Vec<u8>, Rejection> {
        let intermediates: Vec<_> = sent.iter().chain(&self.intermediates).map(|der| der[..].into()).collect();
        let purpose = match side {
            PeerSide::Client => KeyUsage::client_auth(),
            PeerSide::Server => KeyUsage::server_auth(),
        };
        // There may be several paths, as when an intermediate has been certified anew. One unrevoked path is enough.
        let (revocation, verified_chain) = (Cell::new(None), Cell::new(Vec::new()));
        let check = |path: &VerifiedPath| {
            let chain = self.revocable(path).ok_or(webpki::Error::BadDer)?;
            if let Some(at) = chain.iter().position(|it| self.revocations.contains(&it.id)) {
                let name = chain[at].name.clone();
                revocation.set(Some(if at == 0 { Rejection::Revoked } else { Rejection::AuthorityRevoked(name) }));
                return Err(webpki::Error::CertRevoked);
            }
            verified_chain.set(pack(chain.iter().map(|it| &it.id[..])));
            Ok(())
        };
        let (algorithms, now) = (PROVIDER.signature_verification_algorithms.all, UnixTime::now());
        let verified = EndEntityCert::try_from(own).and_then(|own| {
            own.verify_for_usage(algorithms, &self.anchors, &intermediates, now, purpose, None, Some(&check)).map(drop)
        });
        match verified {
            Ok(()) => Ok(verified_chain.take()),
            Err(cause) => Err(revocation
                .take()
                .or_else(|| self.defect(own, sent).map(Rejection::Defect))
                .unwrap_or(Rejection::Path(cause))),
        }
    }

    /// The certificates of a path that a list may revoke, from the peer's own upwards.
    fn revocable(&self, path: &VerifiedPath) -> Option<Vec<Certificate>> {
        let mut chain = vec![Certificate::parse(&path.end_entity().der()).ok()?];
        for intermediate in path.intermediate_certificates() {
            chain.push(Certificate::parse(&intermediate.der()).ok()?);
        }
        for (anchor, certificate) in self.anchors.iter().zip(&self.anchor_certificates) {
            if anchor == path.anchor() {
                // A root is not numbered with the certificates that it issues, so it may share a revoked one's number.
                chain.extend(self.with_ancestors(certificate).into_iter().filter(|it| !it.is_root()).cloned());
            }
        }
        Some(chain)
    }

    /// The defect of a peer's certificate, or of one that it depends on.
    fn defect(&self, own: &CertificateDer, sent: &[CertificateDer]) -> Option<String> {
        let chain = std::iter::once(own).chain(sent).filter_map(|der| Certificate::parse(der).ok());
        let chain: Vec<Certificate> = chain.collect();
        let above: Vec<&Certificate> = chain.iter().flat_map(|it| self.with_ancestors(it)).collect();
        let known = self.known.iter().filter(|(known, _)| above.iter().any(|it| it.raw_issuer == known.raw_subject));
        defects::defect(own)
            .or_else(|| defects::defect_of_issuers(sent))
            .or_else(|| defects::defect_of_issuers(known.map(|(_, der)| der)))
    }
}

/// Whether an authority may have two more authorities below it, one under the other.
fn allows_two_levels(der: &CertificateDer) -> bool {
    let limit = decode(der).ok().and_then(|it| it.basic_constraints().ok()??.value.path_len_constraint);
    limit.is_none_or(|levels| levels >= 2)
}

impl Rejection {
    /// The error from which rustls chooses the alert that tells the peer.
    pub fn alert(&self) -> CertificateError {
        use webpki::Error::*;
        match self {
            Self::Revoked | Self::AuthorityRevoked(_) => CertificateError::Revoked,
            Self::Path(
                UnknownIssuer | InvalidSignatureForPublicKey | UnsupportedSignatureAlgorithmForPublicKeyContext(_),
            ) => CertificateError::UnknownIssuer,
            Self::Path(CertExpired { .. } | CertNotValidYet { .. } | InvalidCertValidity) => CertificateError::Expired,
            Self::Path(RequiredEkuNotFoundContext(_) | EmptyEkuExtension) => CertificateError::InvalidPurpose,
            Self::Defect(_) | Self::Path(_) => {
                CertificateError::Other(OtherError(Arc::new(usage("the certificate cannot be used"))))
            }
        }
    }
}
