//! Reads certificates, revocation lists and keys, however they were saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use fedra_common::{Error, Result};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, CertificateSigningRequestDer, PrivateKeyDer,
};
use x509_parser::prelude::{CertificateRevocationList, FromDer, X509Certificate, X509Error};

use crate::usage;

/// The most bytes of a binary file, which is also the limit on a text file.
const MAX_BYTES: u64 = 16 << 20;

/// The start of the object identifiers of PKCS#7's content types, which PKCS#12 uses too.
const PKCS7: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07";

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let bytes = read_bytes(path);
    split_der::<X509Certificate, _>(&bytes).map_or_else(|| blocks(path, "certificate", "x509"), Ok)
}

pub fn revocation_lists(path: &Path) -> Result<Vec<CertificateRevocationListDer<'static>>> {
    let bytes = read_bytes(path);
    split_der::<CertificateRevocationList, _>(&bytes).map_or_else(|| blocks(path, "revocation list", "crl"), Ok)
}

pub fn key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    Ok(blocks(path, "private key", "pkey")?.remove(0))
}

pub fn request(path: &Path) -> Result<CertificateSigningRequestDer<'static>> {
    Ok(blocks(path, "signing request", "req")?.remove(0))
}

/// The bytes of a file. Empty if it cannot be read, which reading it as text then explains.
fn read_bytes(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
    let is_read = is_small && File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)).is_ok();
    if is_read { bytes } else { Vec::new() }
}

/// Splits DER into its objects. `None` unless the bytes are one or more of this kind, and nothing else.
fn split_der<'a, Kind: FromDer<'a, X509Error>, T: From<Vec<u8>>>(mut bytes: &'a [u8]) -> Option<Vec<T>> {
    let mut objects = Vec::new();
    loop {
        let (rest, _) = Kind::from_der(bytes).ok()?;
        objects.push(bytes[..bytes.len() - rest.len()].to_vec().into());
        if rest.is_empty() {
            return Some(objects);
        }
        bytes = rest;
    }
}

/// The PEM blocks of one kind in a file, of which there must be at least one. Blocks of other kinds are skipped, so one
/// file may hold both a key and its certificate.
fn blocks<T: PemObject>(path: &Path, what: &str, openssl_command: &str) -> Result<Vec<T>> {
    let fault = |cause: &str| usage(format!("cannot read the {what} in {}: {cause}", path.display()));
    let not_pem = |cause: &str| -> Error {
        match other_format(&read_bytes(path)) {
            Some((cause, remedy)) => fault(cause).with_help(remedy),
            None => fault(cause).with_help(format!(
                "the file must be PEM text; `openssl {openssl_command} -inform der -in FILE` converts a binary one"
            )),
        }
    };
    let text = fedra_disk::read_text(path)
        .map_err(|error| if path.is_file() { not_pem(&error.message) } else { fault(&error.message) })?;
    // Pasted text is often indented. Where files were joined, a block may follow a byte-order mark or the last block's
    // end on the same line, and would be skipped without a word.
    let text = text.replace("-----BEGIN ", "\n-----BEGIN ");
    let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let is_paired = text.matches("-----BEGIN ").count() == text.matches("-----END ").count();
    // The cause is not passed on, since it would quote a key.
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(blocks) if is_paired && !blocks.is_empty() => Ok(blocks),
        _ if openssl_command == "pkey" && text.contains("ENCRYPTED") => {
            Err(fault("it has a passphrase")
                .with_help("`openssl pkey -in FILE -out key.pem` writes the key without one"))
        }
        Ok(_) if is_paired => Err(not_pem("the file holds none")),
        _ => Err(fault("the file is damaged or cut short").with_help("copy it again")),
    }
}

/// What a file is, if it is in a format that authorities hand out, and how to convert it.
fn other_format(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let find = |part: &[u8]| bytes.windows(part.len()).position(|window| window == part);
    // Both begin with a sequence's header, of up to five bytes. In PKCS#12 a version and another header follow.
    Some(match find(PKCS7) {
        Some(..=5) => ("it is a PKCS#7 bundle", "`openssl pkcs7 -print_certs -inform der -in FILE` writes it as PEM"),
        Some(..=13) => (
            "it is a PKCS#12 archive",
            "`openssl pkcs12 -noenc -in FILE -out both.pem` writes one file that serves as `certificate` and `key`",
        ),
        _ if find(b"BEGIN PKCS7").is_some() => {
            ("it is a PKCS#7 bundle", "`openssl pkcs7 -print_certs -in FILE` writes the certificates in it")
        }
        _ if find(b"BEGIN TRUSTED CERTIFICATE").is_some() => {
            ("it has OpenSSL's own trust settings", "`openssl x509 -in FILE` writes the certificate without them")
        }
        _ if find(b"CERTIFICATE REQUEST").is_some() => {
            ("it is a signing request", "the authority makes a certificate from it")
        }
        _ => return None,
    })
}
