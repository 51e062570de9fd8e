//! Signatures with a member's key outside TLS, and the fingerprints by which others pin that key.

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use fedra_common::Result;
use tokio_rustls::rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;

use crate::verify::PROVIDER;
use crate::{Certificate, Credentials, usage};

const FINGERPRINT_PREFIX: &str = "SHA256:";

impl Certificate {
    /// A hash of its public key, which stays the same when the certificate is renewed.
    pub fn fingerprint(&self) -> String {
        format!("{FINGERPRINT_PREFIX}{}", BASE64_STANDARD_NO_PAD.encode(digest(&SHA256, &self.public_key)))
    }
}

/// Whether a text has the form of a [fingerprint](Certificate::fingerprint).
pub fn is_fingerprint(text: &str) -> bool {
    let hash = text.strip_prefix(FINGERPRINT_PREFIX).and_then(|hash| BASE64_STANDARD_NO_PAD.decode(hash).ok());
    hash.is_some_and(|hash| hash.len() == SHA256_OUTPUT_LEN)
}

/// A signature, with the certificate of the key that made it.
pub struct Signed {
    pub certificate: Vec<u8>,
    pub signature: Vec<u8>,
}

impl Credentials {
    /// The [fingerprint](Certificate::fingerprint) of the member's key.
    pub fn fingerprint(&self) -> String {
        self.current().own.fingerprint()
    }

    /// Signs a message. It must start with a prefix that no other use of the key has.
    pub fn sign(&self, message: &[u8]) -> Result<Signed> {
        let key = self.current().key.clone();
        let signer = key.key.choose_scheme(&PROVIDER.signature_verification_algorithms.supported_schemes());
        let signature = signer.and_then(|signer| signer.sign(message).ok());
        let signature = signature.ok_or_else(|| usage("[tls]: `key` cannot sign"))?;
        Ok(Signed { certificate: key.cert[0].to_vec(), signature })
    }
}

impl Signed {
    /// The fingerprint of the key that has signed this message. None if the signature is not of this message.
    pub fn signer_of(&self, message: &[u8]) -> Option<String> {
        let der = CertificateDer::from(&self.certificate[..]);
        let certificate = EndEntityCert::try_from(&der).ok()?;
        let mut algorithms = PROVIDER.signature_verification_algorithms.all.iter();
        algorithms.find(|&&algorithm| certificate.verify_signature(algorithm, message, &self.signature).is_ok())?;
        Some(Certificate::parse(&der).ok()?.fingerprint())
    }
}
