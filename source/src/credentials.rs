//! What a site needs to reach a server that holds its data: a password or token, and the roots that it trusts.

use std::path::{Path, PathBuf};

use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

/// Where a password or a token is. It is read for each connection, so a new one needs no reload.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Credential {
    File(PathBuf),
    Variable(String),
}

impl Credential {
    /// Reads it. `noun` begins the names of its two settings. The error names neither the file nor the variable, in case
    /// the secret itself was written in their place.
    pub fn read(&self, noun: &str) -> Result<String, String> {
        let (secret, if_empty) = match self {
            Self::File(path) => {
                let text = fedra_disk::read_text(path).map_err(|cause| format!("`{noun}_file`: {}", cause.message))?;
                (text.trim_end_matches(['\r', '\n']).to_owned(), format!("`{noun}_file` is empty"))
            }
            Self::Variable(name) => (
                std::env::var(name).unwrap_or_default(),
                format!("the variable that `{noun}_env` names is not set for this process"),
            ),
        };
        if secret.is_empty() { Err(if_empty) } else { Ok(secret) }
    }
}

/// The certificates in the file `authority` or, with none, the system's own.
pub fn trusted_roots(authority: Option<&Path>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    let Some(file) = authority else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return if roots.is_empty() {
            Err("this system has no root certificates; state `authority`".into())
        } else {
            Ok(roots)
        };
    };
    let unfit = |cause: &dyn std::fmt::Display| format!("`authority` {}: {cause}", file.display());
    let text = fedra_disk::read_text(file).map_err(|cause| unfit(&cause))?;
    for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
        roots.add(certificate.map_err(|cause| unfit(&cause))?).map_err(|cause| unfit(&cause))?;
    }
    if roots.is_empty() { Err(unfit(&"it has no certificate in PEM form")) } else { Ok(roots) }
}
