//! The file formats. Each is a module with a [`Source`] and a [`Format`]. To add one, write its module and list it in
//! [`FORMATS`]: `format=`, detection, writing and a site's list of data sets all follow from that table.

mod binary;
pub mod csv;
mod excel;
pub mod federated;
mod libsvm;
mod matrix_market;
mod parquet;
mod scalar;
mod statistical;
mod text;
mod text_frame;

use std::fmt;
use std::io::Read;
use std::path::Path;

use fedra_common::data::frame::Frame;
use fedra_common::{Error, Matrix, Result, ensure};
use fedra_disk::{decoded, rewound, unreadable};
use serde_json::Value;

use crate::child::Decoder;
use crate::folder::Stack;
use crate::output::Output;
use crate::settings::{DataType, Settings};
use crate::source::Source;
use crate::{Contents, SourceFile};

/// All formats, in the order in which messages list them.
pub static FORMATS: &[&Format] = &[
    &csv::FORMAT,
    &text::FORMAT,
    &matrix_market::FORMAT,
    &libsvm::FORMAT,
    &parquet::FORMAT,
    &excel::FORMAT,
    &statistical::stata::FORMAT,
    &statistical::spss::FORMAT,
    &statistical::sas::FORMAT,
    &binary::FORMAT,
    &federated::FORMAT,
];

/// The decoders that a child process can be asked to run.
pub static DECODERS: &[&Decoder] =
    &[&excel::DECODER, &statistical::stata::DECODER, &statistical::spss::DECODER, &statistical::sas::DECODER];

pub struct Format {
    /// The value of the option `format`.
    pub name: &'static str,
    /// The extensions that imply the format, in lower case. In a data folder they also make a file a data set.
    extensions: &'static [&'static str],
    magic: Magic,
    open: fn(SourceFile, Settings) -> Box<dyn Source>,
    /// The writer of matrices. `None` if the format is only read.
    pub write_matrix: Option<WriteMatrix>,
    /// The writer of frames. `None` if the format cannot hold a frame.
    pub write_frame: Option<WriteFrame>,
    pub mtd: Mtd,
}

/// Writes a matrix, given its cells and any column names.
type WriteMatrix = fn(&mut Output, &Matrix, Option<&[String]>, &Settings) -> Result<()>;
type WriteFrame = fn(&mut Output, &Frame, &Settings) -> Result<()>;

/// How every file of a format starts.
enum Magic {
    None,
    Bytes(&'static [u8]),
    /// Compared after decoding, so that it may follow a byte-order mark or be in UTF-16.
    Text(&'static str),
}

const MAX_MAGIC_BYTES: u64 = 16;

/// The `.mtd` file that is written beside a file of some format.
pub enum Mtd {
    /// There is none, since the file describes itself.
    None,
    /// It has the keys that all formats share.
    Standard,
    /// It has these keys as well. One with a standard key's name replaces it.
    Extended(fn(&Contents, &Settings) -> MtdKeys),
}

pub type MtdKeys = Vec<(&'static str, Value)>;

/// Opens a file in the format that is stated, else that of its first bytes, else that of its extension, else the
/// default.
pub fn open(file: SourceFile, settings: Settings) -> Result<Box<dyn Source>> {
    let by_magic = of_magic(&file)?;
    if settings.data_type == Some(DataType::Scalar) {
        ensure!(file.folder.is_none(), "a scalar cannot be read from a folder");
        return Ok(Box::new(scalar::Scalar { file, settings }));
    }
    let default = if settings.infers_layout() { &csv::FORMAT } else { &text::FORMAT };
    let format = settings.format.or(by_magic).or(of_extension(unzipped(&file.name))).unwrap_or(default);
    let Some(folder) = file.folder.clone() else { return Ok(format.open(file, settings)) };
    let first = of_extension(unzipped(&folder.parts[0].path));
    if let Some(stray) = folder.parts.iter().find(|part| of_extension(unzipped(&part.path)) != first) {
        return Err(Error::invalid("the files in the folder are not all of one format")
            .with_help("move out those that are not parts of the table")
            .with_private(format!("{} and {}", folder.parts[0].path.display(), stray.path.display())));
    }
    let whole = format.open(file.clone(), settings.clone());
    if !whole.spans_parts() {
        return Ok(Box::new(Stack { file, folder, format, settings }));
    }
    ensure!(folder.keys.is_empty(), "the format {format:?} has no place for the keys of `key=value` subfolders");
    Ok(whole)
}

/// The format to write in: the one that is stated, else that of the path's extension, else the default.
pub fn for_writing(path: &Path, contents: &Contents, settings: &Settings) -> &'static Format {
    let stated = settings.format.or(of_extension(path));
    match contents {
        Contents::Matrix { .. } => stated.unwrap_or(&text::FORMAT),
        Contents::Frame(_) => stated.unwrap_or(&csv::FORMAT),
        Contents::Scalar { .. } => &text::FORMAT,
    }
}

/// Whether a file's extension implies a format.
pub fn has_known_extension(path: &Path) -> bool {
    of_extension(unzipped(path)).is_some()
}

/// The name of the data set that a file is in a data folder: `d` for `d.csv` and for `d.csv.gz`.
pub fn data_set_name(path: &Path) -> Option<&str> {
    // Excel keeps a lock file `~$d.xlsx` beside a workbook that is open.
    unzipped(path).file_stem()?.to_str().filter(|name| has_known_extension(path) && !name.starts_with("~$"))
}

/// The file's name without a final `.gz`.
pub fn unzipped(path: &Path) -> &Path {
    let is_zipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    path.file_stem().filter(|_| is_zipped).map_or(path, Path::new)
}

fn of_extension(path: &Path) -> Option<&'static Format> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    FORMATS.iter().copied().find(|format| format.extensions.contains(&extension.as_str()))
}

fn of_magic(file: &SourceFile) -> Result<Option<&'static Format>> {
    let (mut bytes, mut text) = (Vec::new(), Vec::new());
    rewound(&file.handle)?.take(MAX_MAGIC_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    // The version byte after `SEQ` tells a Hadoop sequence file from a CSV header that starts with those letters.
    if bytes.starts_with(b"SEQ\x06") {
        return Err(Error::invalid("the file is in SystemDS's own binary format, which fedra does not read").with_help(
            r#"convert it with SystemDS: write(read("old"), "new.csv", format="csv"), or format="mm" if it is sparse"#,
        ));
    }
    if bytes.starts_with(b"HEADER RECORD***") {
        return Err(Error::invalid("the file is a SAS transport file, which fedra does not read")
            .with_help("save the table as a .sas7bdat file, or as CSV"));
    }
    decoded(&file.handle)?.take(MAX_MAGIC_BYTES).read_to_end(&mut text).map_err(unreadable)?;
    Ok(FORMATS.iter().copied().find(|format| match format.magic {
        Magic::None => false,
        Magic::Bytes(magic) => bytes.starts_with(magic),
        Magic::Text(magic) => text.starts_with(magic.as_bytes()),
    }))
}

impl Format {
    pub fn open(&self, file: SourceFile, settings: Settings) -> Box<dyn Source> {
        (self.open)(file, settings)
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_formats_claim_one_name_extension_or_start() {
        let magic = |format: &Format| match format.magic {
            Magic::None => None,
            Magic::Bytes(bytes) => Some(bytes),
            Magic::Text(text) => Some(text.as_bytes()),
        };
        for (at, format) in FORMATS.iter().enumerate() {
            assert!(magic(format).is_none_or(|magic| magic.len() as u64 <= MAX_MAGIC_BYTES), "{format:?}");
            assert!(format.extensions.iter().all(|it| *it == it.to_ascii_lowercase()), "{format:?}");
            for other in &FORMATS[..at] {
                assert_ne!(format, other);
                assert!(!format.extensions.iter().any(|it| other.extensions.contains(it)), "{format:?}, {other:?}");
                if let Some((ours, theirs)) = magic(format).zip(magic(other)) {
                    assert!(!ours.starts_with(theirs) && !theirs.starts_with(ours), "{format:?}, {other:?}");
                }
            }
        }
    }
}
