//! Finds the defects that make a certificate unusable, such as a weak key or hash.
//! The TLS library reports most of these as a bad signature.

use tokio_rustls::rustls::pki_types::CertificateDer;
use x509_parser::prelude::{AlgorithmIdentifier, X509Certificate, X509Version};
use x509_parser::public_key::PublicKey;

use crate::certificate::decode;
use crate::subject;

const RSA_BITS: std::ops::RangeInclusive<usize> = 2048..=8192;

/// The extensions that may be critical: key usage, alternative names, basic constraints, name constraints, distribution
/// points and extended key usage.
const SUPPORTED_EXTENSIONS: [&str; 6] = ["2.5.29.15", "2.5.29.17", "2.5.29.19", "2.5.29.30", "2.5.29.31", "2.5.29.37"];

/// The supported curves: P-256, P-384 and P-521.
const CURVES: [&str; 3] = ["1.2.840.10045.3.1.7", "1.3.132.0.34", "1.3.132.0.35"];

/// What is wrong with a member's or an intermediate certificate, worded to follow "the certificate".
pub fn defect(der: &CertificateDer) -> Option<String> {
    let x509 = decode(der).ok()?;
    if x509.version() != X509Version::V3 {
        let version = x509.version().0.saturating_add(1);
        return Some(format!("is of X.509 version {version}, not 3, as when OpenSSL signs one with no extensions"));
    }
    if let Some(hash) = weak_hash(&x509.signature_algorithm) {
        return Some(format!("is signed with {hash}, and needs SHA-256 or stronger"));
    }
    if let Err(webpki::Error::UnsupportedCriticalExtension) = webpki::EndEntityCert::try_from(der) {
        let critical = x509.extensions().iter().filter(|it| it.critical).map(|it| it.oid.to_id_string());
        let unknown: Vec<String> = critical.filter(|oid| !SUPPORTED_EXTENSIONS.contains(&oid.as_str())).collect();
        return Some(format!("has a critical extension that is not supported ({})", unknown.join(", ")));
    }
    key_defect(&x509)
}

/// As [`defect`], for a certificate that depends on these. Of a root only the key matters.
pub fn defect_of_issuers<'a>(issuers: impl IntoIterator<Item = &'a CertificateDer<'a>>) -> Option<String> {
    issuers.into_iter().find_map(|der| {
        let x509 = decode(der).ok()?;
        let is_root = x509.subject().as_raw() == x509.issuer().as_raw();
        let defect = if is_root { key_defect(&x509) } else { defect(der) }?;
        Some(format!("depends on the authority {:?}, whose certificate {defect}", subject::short(x509.subject())))
    })
}

/// The name of a signature's hash function, if it is too weak to be accepted.
pub fn weak_hash(signature: &AlgorithmIdentifier) -> Option<&'static str> {
    match signature.algorithm.to_id_string().as_str() {
        "1.2.840.113549.1.1.4" => Some("MD5"),
        "1.2.840.113549.1.1.5" | "1.3.14.3.2.29" | "1.2.840.10045.4.1" => Some("SHA-1"),
        "1.2.840.113549.1.1.14" | "1.2.840.10045.4.3.1" => Some("SHA-224"),
        _ => None,
    }
}

pub fn key_defect(x509: &X509Certificate) -> Option<String> {
    let key = x509.public_key();
    let kind = match key.algorithm.algorithm.to_id_string().as_str() {
        "1.2.840.113549.1.1.1" => {
            let Ok(PublicKey::RSA(rsa)) = key.parsed() else { return None };
            let bits = 8 * rsa.modulus.iter().skip_while(|&&byte| byte == 0).count();
            return (!RSA_BITS.contains(&bits)).then(|| {
                format!("has an RSA key of {bits} bits, and needs {} to {}", RSA_BITS.start(), RSA_BITS.end())
            });
        }
        "1.2.840.10045.2.1" => {
            let curve = key.algorithm.parameters.as_ref().and_then(|curve| curve.as_oid().ok());
            let is_supported = curve.is_some_and(|curve| CURVES.contains(&curve.to_id_string().as_str()));
            return (!is_supported).then(|| "has a key that is not on the named curve P-256, P-384 or P-521".into());
        }
        "1.2.840.113549.1.1.10" => "an RSA-PSS",
        "1.2.840.10040.4.1" => "a DSA",
        "1.3.101.113" => "an Ed448",
        _ => return None,
    };
    Some(format!("has {kind} key, and needs plain RSA, ECDSA or Ed25519"))
}
