//! An open file or folder of part files, as a caller hands it over.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fedra_common::Result;
use fedra_disk::{FileStamp, read_small, unreadable};

use crate::folder::{Folder, Part};
use crate::{Version, has_known_extension};

/// A data file and its `.mtd`, which the caller has opened. No reader in this crate opens a path, but for those of a
/// folder's parts, which cannot lead out of it.
#[derive(Clone)]
pub struct SourceFile {
    /// The file, or a folder's first part that is not empty.
    pub(crate) handle: Arc<File>,
    /// The file's name, which is used only for its extension.
    pub(crate) name: PathBuf,
    /// The text of the `.mtd` file, in which SystemDS describes a data file.
    pub(crate) mtd: Option<String>,
    pub(crate) version: Version,
    pub(crate) folder: Option<Arc<Folder>>,
}

impl SourceFile {
    /// `file` is a regular file, or a folder of part files.
    pub fn new(file: File, name: impl AsRef<Path>, mtd: Option<File>) -> Result<Self> {
        let stamp = |file: &File| file.metadata().map(|metadata| FileStamp::of(&metadata)).map_err(unreadable);
        let (name, mtd_stamp) = (name.as_ref(), mtd.as_ref().map(stamp).transpose()?);
        let mtd = mtd.as_ref().map(read_small).transpose().map_err(|error| error.within("the .mtd file"))?;
        if !file.metadata().map_err(unreadable)?.is_dir() {
            let version = Version::of((stamp(&file)?, mtd_stamp));
            return Ok(Self { handle: Arc::new(file), name: name.into(), mtd, version, folder: None });
        }
        let folder = Arc::new(Folder::list(file)?);
        let (first, version) = (folder.first_filled(), Version::of((&folder.parts, mtd_stamp)));
        let (handle, name) = (Arc::new(folder.open(first)?), name_of_part(first, name));
        Ok(Self { handle, name, mtd, version, folder: Some(folder) })
    }

    /// Opens a path that may lead anywhere, to hand to [`Self::new`].
    pub fn open_handle(path: &Path) -> Result<File> {
        if path.is_dir() { File::open(path).map_err(unreadable) } else { fedra_disk::open(path) }
    }

    /// Opens a path that may lead anywhere, without its `.mtd`.
    pub fn at(path: &Path) -> Result<Self> {
        Self::new(Self::open_handle(path)?, path, None)
    }

    /// The same file as a copy of data that has this version, so that two copies of it count as one.
    pub fn as_copy_of(self, version: Version) -> Self {
        Self { version, ..self }
    }

    /// The file's text from its start, unpacked and with no byte-order mark.
    pub fn text(&self) -> Result<impl Read> {
        fedra_disk::decoded(&self.handle)
    }

    /// The size of the file, or of all the parts.
    pub fn bytes(&self) -> u64 {
        match &self.folder {
            Some(folder) => folder.parts.iter().map(|part| part.bytes).sum(),
            None => self.handle.metadata().map_or(0, |file| file.len()),
        }
    }

    /// The paths of a folder's parts within it. A single file has none.
    pub fn part_paths(&self) -> impl Iterator<Item = &Path> {
        self.folder.iter().flat_map(|folder| &folder.parts).map(|part| &*part.path)
    }

    /// The parts of a folder in their order, each opened when it is reached. A single file is its own only part.
    pub fn parts(&self) -> impl Iterator<Item = Result<Self>> {
        let parts = self.folder.iter().flat_map(|folder| folder.parts.iter().map(|part| self.part(folder, part)));
        parts.chain(self.folder.is_none().then(|| Ok(self.clone())))
    }

    /// One part of a folder, as a file of its own.
    pub(crate) fn part(&self, folder: &Folder, part: &Part) -> Result<Self> {
        let (handle, name) = (Arc::new(folder.open(part)?), name_of_part(part, &self.name));
        Ok(Self { handle, name, folder: None, ..self.clone() })
    }
}

/// The name that tells a part's format: its own if that does, and otherwise that of the `whole`.
fn name_of_part(part: &Part, whole: &Path) -> PathBuf {
    if has_known_extension(&part.path) { part.path.clone() } else { whole.into() }
}
