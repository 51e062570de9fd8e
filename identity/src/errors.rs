//! The cause and the remedy of each failed handshake. "It" is the other end, whose texts are always quoted.

use std::io;

use fedra_common::{Error, ErrorKind};
use time::OffsetDateTime;
use tokio_rustls::rustls::{self, AlertDescription as Alert, InvalidMessage};

use crate::trust_store::Rejection;
use crate::verify::PeerSide;
use crate::{Certificate, ExpectedName, Role, date};

const SAME_AUTHORITY: &str = "both ends need certificates from an authority that the other has in `authority` under \
                              [tls], with any intermediate ones in `certificate`; `fedra pki show FILE` names the issuer";
const RENEW: &str = "the federation's authority can renew it with `fedra pki renew`; check both machines' clocks too";
const REPLACE: &str = "a revoked member needs a new key and certificate from the federation's authority";
const BOTH_USES: &str = "a certificate needs the extended key usage serverAuth to listen, and clientAuth to dial";
const REISSUE: &str = "its issuer must make a new one; `openssl x509 -text -in FILE` shows what a certificate says";
const ONE_ROLE: &str = "each role needs a certificate of its own, which `fedra pki issue ROLE NAME` makes";

pub fn untrusted(cause: impl Into<String>, remedy: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, cause).with_help(remedy)
}

/// The error for a certificate that this end's trust store has rejected.
pub fn rejected_certificate(theirs: &Certificate, side: PeerSide, rejection: &Rejection) -> Error {
    let (fault, remedy) = match rejection {
        Rejection::Revoked => ("has been revoked".into(), REPLACE),
        Rejection::AuthorityRevoked(name) => {
            (format!("depends on the authority {name:?}, which has been revoked"), REPLACE)
        }
        Rejection::Defect(defect) => (defect.clone(), REISSUE),
        Rejection::Path(cause) => invalid_path(theirs, side, cause),
    };
    untrusted(format!("its certificate, for {:?}, {fault}", theirs.name), remedy)
}

fn invalid_path(theirs: &Certificate, side: PeerSide, cause: &webpki::Error) -> (String, &'static str) {
    use webpki::Error::*;
    match cause {
        UnknownIssuer | InvalidSignatureForPublicKey | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            (format!("is from the authority {:?}, which is not trusted here", theirs.issuer), SAME_AUTHORITY)
        }
        CertExpired { .. } | CertNotValidYet { .. } | InvalidCertValidity => (out_of_date(theirs), RENEW),
        RequiredEkuNotFoundContext(_) | EmptyEkuExtension => {
            let usage = match side {
                PeerSide::Client => "clientAuth",
                PeerSide::Server => "serverAuth",
            };
            (format!("is not meant for this use: it or an intermediate one lacks {usage}"), BOTH_USES)
        }
        CaUsedAsEndEntity => ("is an authority's, not a member's".into(), ONE_ROLE),
        EndEntityUsedAsCa => ("depends on an issuer whose own certificate lacks CA:true".into(), REISSUE),
        PathLenConstraintViolated | MaximumPathDepthExceeded => {
            ("depends on more intermediate certificates than are allowed".into(), REISSUE)
        }
        NameConstraintViolation => ("has a name that its authority's name constraints rule out".into(), REISSUE),
        UnsupportedSignatureAlgorithmContext(_) => {
            ("depends on a signature of a kind that is not supported".into(), REISSUE)
        }
        BadDer | BadDerTime | TrailingData(_) | MalformedExtensions | ExtensionValueInvalid => {
            ("is malformed, or depends on a certificate that is".into(), REISSUE)
        }
        cause => (format!("cannot be used ({cause})"), REISSUE),
    }
}

pub fn malformed() -> Error {
    untrusted("its certificate is malformed", "`fedra pki issue` makes a new one")
}

pub fn wrong_role(theirs: &Certificate, role: Option<Role>, expected: &[Role]) -> Error {
    let (name, wanted) = (&theirs.name, expected.iter().map(Role::to_string).collect::<Vec<_>>().join(" or "));
    match role {
        Some(role) => untrusted(format!("its certificate, for {name:?}, has the role {role}, not {wanted}"), ONE_ROLE),
        None => untrusted(
            format!("its certificate, for {name:?}, states no role"),
            format!("its subject needs OU=fedra-ROLE, or else list {name:?} under [tls.roles] here as a {wanted}"),
        ),
    }
}

pub fn wrong_name(theirs: &Certificate, expected: &ExpectedName) -> Error {
    let name = &theirs.name;
    match expected {
        ExpectedName::Anyone => untrusted("its certificate names nobody", "its subject needs a common name"),
        ExpectedName::Member(expected) => untrusted(
            format!("its certificate is for {name:?}, not {expected:?}"),
            format!("check the address; if this is the right member, give it `certified_name = {name:?}`"),
        ),
        ExpectedName::Host(host) => untrusted(
            format!("its certificate is for {name:?}, and does not cover the host {host:?}"),
            format!("list this address in the federation file, under [sites.{name:?}]"),
        ),
    }
}

/// The error for a handshake that failed for any reason but this end's verdict on the peer.
pub fn failed_handshake(cause: &io::Error, ours: &Certificate) -> Error {
    match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::NoCertificatesPresented) => untrusted(
            "it showed no certificate",
            "every member needs one from the federation's authority, which `fedra pki issue` makes",
        ),
        Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => untrusted(
            "it speaks plain text, and this end TLS",
            "check the address; if it is fedra, it needs certificates under [tls] in place of `--insecure`",
        ),
        Some(rustls::Error::AlertReceived(Alert::ProtocolVersion) | rustls::Error::PeerIncompatible(_)) => {
            untrusted(format!("it does not speak TLS 1.3 as fedra does ({cause})"), "check the address, or upgrade it")
        }
        Some(rustls::Error::AlertReceived(alert)) => refused(*alert, ours),
        _ => hung_up(cause),
    }
}

pub fn hung_up(cause: &io::Error) -> Error {
    untrusted(format!("the handshake broke off: {cause}"), "the other end's log may say why")
}

pub fn speaks_tls() -> Error {
    untrusted(
        "it speaks TLS, and this end plain text",
        "this end needs certificates under [tls] in place of `--insecure`; `fedra pki issue` makes them",
    )
}

/// The error for an alert by which the other end refuses this end's certificate. An alert is only a number, so the
/// details are taken from `ours`.
fn refused(alert: Alert, ours: &Certificate) -> Error {
    let (fault, remedy) = match (alert, ours.role) {
        (Alert::UnknownCA | Alert::DecryptError, _) => {
            (format!("is from the authority {:?}, which is not trusted there", ours.issuer), SAME_AUTHORITY)
        }
        (Alert::CertificateExpired, _) => (out_of_date(ours), RENEW),
        (Alert::CertificateRevoked, _) => ("has been revoked, or depends on an authority that has".into(), REPLACE),
        (Alert::CertificateUnknown, _) => (
            "has a form that it cannot use, or depends on a certificate that has".into(),
            "the other end's log names the cause",
        ),
        (Alert::UnsupportedCertificate, _) => ("is not meant for this use".into(), BOTH_USES),
        (Alert::AccessDenied, Some(role)) => (format!("has the role {role}, and it expects another"), ONE_ROLE),
        (Alert::AccessDenied, None) => (
            "states no role".into(),
            "the subject needs OU=fedra-ROLE, or else the other end must list the name under [tls.roles]",
        ),
        (Alert::BadCertificate, _) => (
            "is not for the name that it expects".into(),
            "the other end must correct the address that it dials, or the `certified_name` that it expects",
        ),
        (alert, _) => return untrusted(format!("it refused the handshake ({alert:?})"), "its log may say why"),
    };
    untrusted(format!("it refused this end's certificate, for {:?}, which {fault}", ours.name), remedy)
}

fn out_of_date(certificate: &Certificate) -> String {
    let (now, starts, expires) = (OffsetDateTime::now_utc(), certificate.starts, certificate.expires);
    if now > expires {
        format!("expired on {}", date(expires))
    } else if now < starts {
        format!("is not valid before {}", date(starts))
    } else {
        "depends on an expired intermediate certificate, or on a wrong clock".into()
    }
}
