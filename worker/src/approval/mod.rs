//! The scripts that a site's steward has approved, and those that wait. Each is a file named by its hash, so the
//! steward's commands and the worker need no other channel. The texts are there to be read, and are never parsed or run.

mod gate;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_proto::{Script, SourceFile};
use serde::{Deserialize, Serialize};

pub(crate) use self::gate::Gate;
use crate::audit::sha256;
use crate::config::Config;

const VERSION: u32 = 1;

/// Too many for anyone to find a second script whose hash starts so while the first one waits.
const MIN_DIGITS: usize = 12;

pub struct Approvals {
    folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Waiting,
    Approved,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    v: u32,
    pub received: String,
    /// The coordinator, as its certificate names it.
    pub peer: Option<String>,
    pub analyst: String,
    pub approved_by: Option<String>,
    pub arguments: BTreeMap<String, String>,
    pub files: Vec<Text>,
}

#[derive(Serialize, Deserialize)]
pub struct Text {
    /// No part of the hash.
    pub name: String,
    pub text: String,
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Approved => "approved",
        }
    }
}

impl Record {
    fn hash(&self) -> String {
        let files = self.files.iter().map(|file| SourceFile { name: String::new(), text: file.text.clone() });
        let script = Script { files: files.collect(), arguments: self.arguments.clone().into_iter().collect() };
        sha256(script.hashed_text().as_bytes())
    }
}

impl Approvals {
    pub fn of(config: &Config) -> Self {
        Self { folder: config.home.join("approvals") }
    }

    fn path(&self, standing: Standing, hash: &str) -> PathBuf {
        self.folder.join(standing.name()).join(hash)
    }

    /// Those that wait come first.
    pub fn all(&self) -> Result<Vec<(Standing, String)>> {
        let mut all = Vec::new();
        for standing in [Standing::Waiting, Standing::Approved] {
            all.extend(self.hashes(standing.name())?.into_iter().map(|hash| (standing, hash)));
        }
        Ok(all)
    }

    fn hashes(&self, subfolder: &str) -> Result<Vec<String>> {
        let names = match fs::read_dir(self.folder.join(subfolder)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => {
                entries.and_then(|it| it.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect())
            }
        };
        let mut hashes: Vec<String> = names.map_err(|cause| self.unusable(cause))?;
        hashes.retain(|name| is_hash(name));
        hashes.sort();
        Ok(hashes)
    }

    /// The only script whose hash starts so.
    pub fn find(&self, start: &str) -> Result<(Standing, String)> {
        let mut found = self.all()?;
        found.retain(|(_, hash)| hash.starts_with(start));
        let fault = match found.pop() {
            _ if start.len() < MIN_DIGITS => format!("give at least {MIN_DIGITS} digits of the hash"),
            Some(last) if found.iter().all(|(_, hash)| *hash == last.1) => return Ok(last),
            Some(_) => format!("the hashes of several scripts start with {start:?}"),
            None => format!("no script here has the hash {start:?}"),
        };
        Err(Error::new(ErrorKind::Usage, fault).with_help("`fedra approvals list` shows them"))
    }

    /// What this gives is what the hash stands for.
    pub fn read(&self, standing: Standing, hash: &str) -> Result<Record> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        let path = self.path(standing, hash);
        let read = || {
            let bytes = fs::read(&path).map_err(|cause| Error::invalid(cause.to_string()))?;
            let damaged = |cause: serde_json::Error| Error::invalid(format!("it is damaged: {cause}"));
            let Versioned { v } = serde_json::from_slice(&bytes).map_err(damaged)?;
            ensure!(v == VERSION, "it is of version {v}, and this fedra knows version {VERSION}");
            let record: Record = serde_json::from_slice(&bytes).map_err(damaged)?;
            ensure!(record.hash() == hash, "its texts do not have this hash");
            Ok(record)
        };
        read().map_err(|error: Error| error.within(path.display()))
    }

    /// Gives the whole hash.
    pub fn approve(&self, start: &str, by: Option<String>) -> Result<String> {
        let (standing, hash) = self.find(start)?;
        let record = Record { approved_by: by, ..self.read(standing, &hash)? };
        if standing == Standing::Waiting {
            self.write(Standing::Approved, &hash, &record)?;
        }
        self.remove(&self.path(Standing::Waiting, &hash))?;
        Ok(hash)
    }

    pub fn withdraw(&self, start: &str) -> Result<(Standing, String)> {
        let (standing, hash) = self.find(start)?;
        self.remove(&self.path(standing, &hash))?;
        Ok((standing, hash))
    }

    fn write(&self, standing: Standing, hash: &str, record: &Record) -> Result<()> {
        let path = self.path(standing, hash);
        let write = || {
            fs::create_dir_all(self.folder.join(standing.name()))?;
            let draft = path.with_added_extension("draft");
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec_pretty(record)?)?;
            file.sync_all()?;
            fs::rename(draft, &path)
        };
        write().map_err(|cause| self.unusable(cause))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match fs::remove_file(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(self.unusable(cause)),
            _ => Ok(()),
        }
    }

    fn unusable(&self, cause: io::Error) -> Error {
        Error::new(ErrorKind::Usage, "the folder of approvals cannot be used")
            .with_private(format!("{}: {cause}", self.folder.display()))
    }
}

fn is_hash(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Spells out each character that could steer a terminal, reorder a line or go unseen.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\t' | ' '..='~' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
