//! A script and the files that it sources, taken off the disk so that it can be loaded on another machine.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

/// Texts by their paths. A script that is loaded from these can source no other file.
pub(crate) struct InMemoryFiles<'a>(HashMap<PathBuf, &'a str>);

impl<'a> InMemoryFiles<'a> {
    /// Indexes the files by path. Of two files with one path, the first counts.
    pub fn new(files: &[(&'a str, &'a str)]) -> Self {
        Self(files.iter().rev().map(|&(name, text)| (normalised(Path::new(name)), text)).collect())
    }

    /// The normalised path and the text of a file.
    pub fn find(&self, path: &Path) -> Option<(&PathBuf, &'a str)> {
        self.0.get_key_value(&normalised(path)).map(|(name, &text)| (name, text))
    }
}

/// The path without `.`, and with `..` only at the start.
fn normalised(path: &Path) -> PathBuf {
    let mut normalised = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normalised.file_name().is_some() => {
                normalised.pop();
            }
            _ => normalised.push(component),
        }
    }
    normalised
}
