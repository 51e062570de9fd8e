//! The folder of files that a member is given, and their atomic writing.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fedra_common::{Error, Result};
use fedra_disk::durable;
use rcgen::KeyPair;

use crate::authority::{cannot_make, named};
use crate::{new_key, usage};

pub const AUTHORITY: &str = "authority.pem";
pub const REVOKED: &str = "revoked.pem";
pub const CERTIFICATE: &str = "certificate.pem";
pub const KEY: &str = "key.pem";
const REQUEST: &str = "request.pem";

const MAX_NAME_LENGTH: usize = 64;

pub struct Bundle(pub PathBuf);

impl Bundle {
    /// Makes a key and a signing request for it, and returns the request's path.
    pub fn request(&self, name: &str) -> Result<PathBuf> {
        check_name(name)?;
        self.prepare_for(&[KEY, REQUEST])?;
        let key = new_key()?;
        let request = named(name).serialize_request(&key).and_then(|request| request.pem()).map_err(cannot_make)?;
        self.create_key(KEY, &key)?;
        self.create(REQUEST, &request)?;
        Ok(self.0.join(REQUEST))
    }

    /// Fails if the folder has any of these files, and otherwise makes sure that the folder exists. Call it before the
    /// first write, so that a refusal leaves nothing half done.
    pub(crate) fn prepare_for(&self, names: &[&str]) -> Result<()> {
        match names.iter().map(|name| self.0.join(name)).find(|path| path.symlink_metadata().is_ok()) {
            Some(path) => Err(usage(format!("{} exists already, and is left as it is", path.display()))
                .with_help("name another folder, or move the file away")),
            None => durable::create_folder(&self.0).map_err(|cause| unwritable(&self.0, cause)),
        }
    }

    pub(crate) fn create_key(&self, name: &str, key: &KeyPair) -> Result<()> {
        self.write(name, &key.serialize_pem(), 0o600, false)
    }

    pub(crate) fn create(&self, name: &str, text: &str) -> Result<()> {
        self.write(name, text, 0o644, false)
    }

    pub(crate) fn replace(&self, name: &str, text: &str) -> Result<()> {
        self.write(name, text, 0o644, true)
    }

    /// Writes a file atomically and durably, since a running worker may read it at any moment.
    fn write(&self, name: &str, text: &str, mode: u32, replaces: bool) -> Result<()> {
        let path = self.0.join(name);
        let write = || {
            let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            if replaces { file.persist(&path) } else { file.persist_noclobber(&path) }?;
            durable::sync_parent(&path)
        };
        write().map_err(|cause| unwritable(&path, cause))
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    usage(format!("cannot write {}: {cause}", path.display()))
}

/// Checks a member's name, which also serves as a folder, a key in TOML and a word in logs.
pub fn check_name(name: &str) -> Result<()> {
    let is_valid = name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.@".contains(letter));
    if is_valid {
        return Ok(());
    }
    Err(usage(format!("{name:?} cannot be a name")).with_help(format!(
        "a name has up to {MAX_NAME_LENGTH} of A-Z, a-z, 0-9 and `-_.@`, and starts with a letter or digit"
    )))
}
