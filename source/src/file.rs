//! An open file, as a caller hands it over.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fedra_common::Result;
use fedra_disk::{FileStamp, read_small, unreadable};

use crate::Version;

/// A data file and its `.mtd`, which the caller has opened. No reader in this crate opens a path.
pub struct SourceFile {
    pub(crate) handle: Arc<File>,
    /// The file's name, which is used only for its extension.
    pub(crate) name: PathBuf,
    /// The text of the `.mtd` file, in which SystemDS describes a data file.
    pub(crate) mtd: Option<String>,
    pub(crate) version: Version,
}

impl SourceFile {
    pub fn new(file: File, name: impl AsRef<Path>, mtd: Option<File>) -> Result<Self> {
        let stamp = |file: &File| file.metadata().map(|metadata| FileStamp::of(&metadata)).map_err(unreadable);
        let version = Version { file: stamp(&file)?, mtd: mtd.as_ref().map(stamp).transpose()? };
        let mtd = mtd.as_ref().map(read_small).transpose().map_err(|error| error.within("the .mtd file"))?;
        Ok(Self { handle: Arc::new(file), name: name.as_ref().into(), mtd, version })
    }
}
