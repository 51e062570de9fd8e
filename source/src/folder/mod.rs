//! A table that is stored as a folder of part files, as Spark, Dask, Arrow and SystemDS write one.

mod joined;
mod scan;
mod stack;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use fedra_common::{Error, ErrorKind, Result, ensure};
use fedra_disk::{FileStamp, unreadable};
use percent_encoding::percent_decode_str;

pub use self::joined::joined_text;
pub use self::stack::Stack;

const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 16;

/// The value of a key in the name of a folder whose rows have none.
const MISSING_KEY: &str = "__HIVE_DEFAULT_PARTITION__";

/// The logs of Delta Lake and Hudi. Their tables keep deleted rows in old parts, which only the log tells apart.
const TABLE_LOGS: [&str; 2] = ["_delta_log", ".hoodie"];

pub struct Folder {
    /// Every part is opened through this handle, which the kernel keeps from leaving the folder.
    handle: Dir,
    /// The columns that the names of `key=value` subfolders give.
    pub keys: Vec<String>,
    /// At least one part, in natural order.
    pub parts: Vec<Part>,
}

#[derive(Hash)]
pub struct Part {
    /// The path within the folder. It may hold values, so it belongs in an error's private part.
    pub path: PathBuf,
    pub bytes: u64,
    /// The value of each key, which is empty if it is missing.
    values: Vec<String>,
    stamp: FileStamp,
}

impl Folder {
    pub fn list(handle: File) -> Result<Self> {
        let mut folder = Self { handle: Dir::from_std_file(handle), keys: Vec::new(), parts: Vec::new() };
        let has = |name| folder.handle.exists(name);
        if TABLE_LOGS.into_iter().any(has) {
            return Err(Error::invalid("the folder is a Delta Lake or Hudi table, whose parts may hold deleted rows")
                .with_help("export the table as plain Parquet"));
        }
        if has("_temporary") && !has("_SUCCESS") {
            return Err(Error::invalid("the job that writes the folder has not finished (it still has `_temporary`)"));
        }
        folder.add_parts(Path::new(""), &mut Vec::new(), &mut 0)?;
        ensure!(!folder.parts.is_empty(), "it is a folder with no part files");
        Ok(folder)
    }

    /// Adds the parts below `path`, whose subfolders so far have given the keys and values of `pairs`.
    fn add_parts(&mut self, path: &Path, pairs: &mut Vec<(String, String)>, entries: &mut usize) -> Result<()> {
        ensure!(pairs.len() <= MAX_DEPTH, "the folder's subfolders are over the limit of {MAX_DEPTH} levels");
        let mut names = Vec::new();
        for entry in self.handle.read_dir(Path::new(".").join(path)).map_err(refused)? {
            *entries += 1;
            ensure!(*entries <= MAX_ENTRIES, "the folder is over the limit of {MAX_ENTRIES} files");
            let name = entry.map_err(unreadable)?.file_name().into_string();
            let name = name.map_err(|_| Error::invalid("the name of a part is not UTF-8"))?;
            names.extend(is_data(&name).then_some(name));
        }
        names.sort_by(|one, other| natural_order(one, other));
        for name in names {
            let path = path.join(&name);
            let at_path = |error: Error| error.with_private(path.display().to_string());
            if self.handle.metadata(&path).map_err(refused).map_err(at_path)?.is_dir() {
                pairs.push(key_and_value(&name).map_err(at_path)?);
                self.add_parts(&path, pairs, entries)?;
                pairs.pop();
            } else {
                self.add_part(&path, pairs).map_err(at_path)?;
            }
        }
        Ok(())
    }

    fn add_part(&mut self, path: &Path, pairs: &[(String, String)]) -> Result<()> {
        let (keys, values) = pairs.iter().cloned().unzip();
        if self.parts.is_empty() {
            self.keys = keys;
        } else {
            ensure!(self.keys == keys, "the parts do not all lie in subfolders with the same keys");
        }
        let metadata = self.open_path(path)?.metadata().map_err(unreadable)?;
        self.parts.push(Part { path: path.into(), bytes: metadata.len(), values, stamp: FileStamp::of(&metadata) });
        Ok(())
    }

    /// The first part that is not empty, or else the first.
    pub fn first_filled(&self) -> &Part {
        self.parts.iter().find(|part| part.bytes > 0).unwrap_or(&self.parts[0])
    }

    /// Opens a part, which must be as it was listed. Parts are not kept open, since there may be thousands.
    pub fn open(&self, part: &Part) -> Result<File> {
        let file = self.open_path(&part.path)?;
        let stamp = FileStamp::of(&file.metadata().map_err(unreadable)?);
        ensure!(stamp == part.stamp, "the file changed while it was read; run the job again");
        Ok(file)
    }

    fn open_path(&self, path: &Path) -> Result<File> {
        // Opening a pipe would wait for its other end.
        ensure!(self.handle.metadata(path).map_err(refused)?.is_file(), "a part is not a regular file");
        Ok(self.handle.open(path).map_err(refused)?.into_std())
    }
}

/// Whether a name is that of a part or a subfolder, and not of a writer's notes, such as `_SUCCESS` or a checksum.
fn is_data(name: &str) -> bool {
    let is_note = name.starts_with('_') && !name.contains('=');
    !is_note
        && !name.starts_with('.')
        && !name.starts_with("~$")
        && ![".crc", ".mtd", "_$folder$"].iter().any(|end| name.ends_with(end))
}

fn key_and_value(name: &str) -> Result<(String, String)> {
    let Some((key, value)) = name.split_once('=') else {
        return Err(Error::invalid("the folder has a subfolder that is not named `key=value`")
            .with_help("move it out, or have the table written with Hive's names for partitions"));
    };
    let decoded = |text| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(Error::invalid("the name of a subfolder is not UTF-8")),
    };
    Ok((decoded(key)?, if value == MISSING_KEY { String::new() } else { decoded(value)? }))
}

/// Compares names with their runs of digits as numbers, so that `part.2` comes before `part.10`.
fn natural_order(one: &str, other: &str) -> Ordering {
    fn runs(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
            (digits.len(), digits)
        })
    }
    runs(one).cmp(runs(other)).then_with(|| one.cmp(other))
}

fn refused(cause: io::Error) -> Error {
    // The handle reports an escape as a denial that does not come from the system.
    if cause.kind() == io::ErrorKind::PermissionDenied && cause.raw_os_error().is_none() {
        return Error::new(ErrorKind::Refused, "a link among the parts leads outside their folder")
            .with_help("put the part itself into the folder");
    }
    unreadable(cause)
}
