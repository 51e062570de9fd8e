//! The secret of the steward's page, and its file, from which `fedra console` prints the link.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use fedra_common::{Error, Result};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::audit::sha256;
use crate::config::Config;
use crate::usage;

/// It lies beside the audit log.
const FILE: &str = ".fedra-console";

const VERSION: u32 = 1;

/// Hex digits, for 128 bits.
const DIGITS: usize = 32;

/// The contents of the file. Its field names are a stored format.
#[derive(Serialize, Deserialize)]
pub struct Secret {
    v: u32,
    secret: String,
    /// Where the worker last served the page.
    address: SocketAddr,
}

impl Secret {
    fn new(address: SocketAddr) -> Self {
        Self { v: VERSION, secret: format!("{:0DIGITS$x}", rand::random::<u128>()), address }
    }

    pub fn link(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/?secret={}", self.secret)
    }

    pub(super) fn is(&self, stated: &str) -> bool {
        are_equal(&self.secret, stated)
    }

    /// The path that all pages lie under. A browser sends a host's cookies to every port, so only a path that no other
    /// server knows keeps the cookie from them.
    pub(super) fn base_path(&self) -> String {
        format!("/{}", &self.derive("path")[..16])
    }

    pub(super) fn cookie(&self) -> String {
        self.derive("cookie")
    }

    fn derive(&self, purpose: &str) -> String {
        sha256(format!("{purpose} {}", self.secret).as_bytes())
    }
}

/// Compares in a time that does not tell where two texts differ.
pub(super) fn are_equal(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

pub struct SecretFile(PathBuf);

impl SecretFile {
    pub fn of(config: &Config) -> Self {
        Self(config.home.join(FILE))
    }

    pub fn read(&self) -> Result<Secret> {
        let bytes = fs::read(&self.0).map_err(|cause| self.unusable(cause))?;
        match serde_json::from_slice::<Secret>(&bytes) {
            Ok(secret) if secret.v == VERSION && secret.secret.len() == DIGITS => Ok(secret),
            _ => Err(usage(format!("{} is damaged, or of a later version", self.0.display()))
                .with_help("delete it and restart the worker, which makes a new secret")),
        }
    }

    /// Notes where the page is served. The secret stays as it is, so that a link lasts over a restart.
    pub(super) fn publish(&self, address: SocketAddr) -> Result<()> {
        let secret = if self.0.exists() { Secret { address, ..self.read()? } } else { Secret::new(address) };
        let replace = || {
            // A temporary file is readable by its owner alone.
            let mut draft = tempfile::NamedTempFile::new_in(fedra_disk::durable::parent(&self.0))?;
            write(draft.as_file_mut(), &secret)?;
            draft.persist(&self.0)?;
            fedra_disk::durable::sync_parent(&self.0)
        };
        replace().map_err(|cause| self.unusable(cause))
    }

    /// Replaces the secret. The file is written over in place, so that the worker still owns it if root does this.
    pub fn renew(&self) -> Result<Secret> {
        let secret = Secret::new(self.read()?.address);
        let file = OpenOptions::new().write(true).truncate(true).open(&self.0);
        file.and_then(|mut file| write(&mut file, &secret)).map_err(|cause| self.unusable(cause))?;
        Ok(secret)
    }

    fn unusable(&self, cause: io::Error) -> Error {
        usage(format!("cannot use the secret of the steward's page, {}: {cause}", self.0.display()))
            .with_help("the worker makes it when it starts, and only the worker's user can read it")
    }
}

fn write(file: &mut fs::File, secret: &Secret) -> io::Result<()> {
    file.write_all(&serde_json::to_vec(secret)?)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_version_1_keeps_its_link() {
        let file = SecretFile(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/console.v1.json").into());
        assert_eq!(file.read().unwrap().link(), "http://127.0.0.1:8002/?secret=000102030405060708090a0b0c0d0e0f");
    }

    #[test]
    fn a_file_with_no_secret_lets_no_one_in() {
        let folder = tempfile::tempdir().unwrap();
        let file = SecretFile(folder.path().join(FILE));
        fs::write(&file.0, r#"{"v":1,"secret":"","address":"127.0.0.1:8002"}"#).unwrap();
        assert!(file.read().is_err() && file.publish(([127, 0, 0, 1], 8002).into()).is_err());
    }
}
