//! A script and the files that it sources, taken off the disk so that it can be loaded on another machine.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

/// The only files that a script loaded from it can source.
pub(crate) struct Shelf<'a>(HashMap<PathBuf, &'a str>);

impl<'a> Shelf<'a> {
    /// Of two files with one name, the first counts.
    pub fn new(files: &[(&'a str, &'a str)]) -> Self {
        Self(files.iter().rev().map(|&(name, text)| (plain(Path::new(name)), text)).collect())
    }

    /// The file's one name among all its spellings, and its text.
    pub fn find(&self, path: &Path) -> Option<(&PathBuf, &'a str)> {
        self.0.get_key_value(&plain(path)).map(|(name, &text)| (name, text))
    }
}

/// Without `.`, and with `..` only at the start.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}
