//! Reads PEM files, however they were saved.

use std::path::Path;

use fedra_common::Result;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, CertificateSigningRequestDer, PrivateKeyDer,
};

use crate::usage;

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    blocks(path, "certificate", "x509")
}

pub fn revocation_lists(path: &Path) -> Result<Vec<CertificateRevocationListDer<'static>>> {
    blocks(path, "revocation list", "crl")
}

pub fn key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    Ok(blocks(path, "private key", "pkey")?.remove(0))
}

pub fn request(path: &Path) -> Result<CertificateSigningRequestDer<'static>> {
    Ok(blocks(path, "signing request", "req")?.remove(0))
}

/// At least one. Blocks of other kinds are skipped, so one file may hold both a key and its certificate.
fn blocks<T: PemObject>(path: &Path, what: &str, openssl_command: &str) -> Result<Vec<T>> {
    let fault = |cause: String| usage(format!("cannot read the {what} in {}: {cause}", path.display()));
    let not_pem = |cause: String| {
        fault(cause).with_help(format!(
            "the file must be PEM text; `openssl {openssl_command} -inform der -in FILE` converts a binary one"
        ))
    };
    let text = fedra_common::format::read_text(path)
        .map_err(|error| if path.is_file() { not_pem(error.message) } else { fault(error.message) })?;
    // Text that was pasted from a message is often indented.
    let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    // The cause is not passed on, since it would quote a key.
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(blocks) if !blocks.is_empty() => Ok(blocks),
        _ if openssl_command == "pkey" && text.contains("ENCRYPTED") => Err(fault("it has a passphrase".into())
            .with_help("`openssl pkey -in FILE -out key.pem` writes the key without one")),
        Ok(_) => Err(not_pem("the file holds none".into())),
        Err(_) => Err(fault("the file is damaged or cut short".into()).with_help("copy it again")),
    }
}
