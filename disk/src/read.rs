//! Opening and reading regular files. A pipe or a device is refused, since it could block or never end.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use fedra_common::{Error, Result, ensure};

const MAX_SMALL_FILE_BYTES: usize = 1 << 24;

/// Opens a regular file. Its type is checked first, since opening a pipe waits for the other end.
pub fn open(path: &Path) -> Result<File> {
    let failed = |cause: io::Error| Error::invalid(cause.to_string());
    ensure!(path.metadata().map_err(failed)?.is_file(), "not a regular file");
    File::open(path).map_err(failed)
}

/// The file, positioned at its start. Fails unless it is a regular file.
pub fn rewound(mut file: &File) -> Result<&File> {
    ensure!(file.metadata().map_err(unreadable)?.is_file(), "not a regular file");
    file.rewind().map_err(unreadable)?;
    Ok(file)
}

/// The file from its start, with no byte-order mark. If the mark says UTF-16, the text is converted to UTF-8.
pub fn decoded(file: &File) -> Result<Box<dyn Read + Send + '_>> {
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(rewound(file)?)))
}

/// The whole text of a file of at most 16 MiB.
pub fn read_small(file: &File) -> Result<String> {
    let mut bytes = Vec::new();
    decoded(file)?.take(MAX_SMALL_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    ensure!(bytes.len() <= MAX_SMALL_FILE_BYTES, "the file is over the limit of {} MiB", MAX_SMALL_FILE_BYTES >> 20);
    Ok(utf8(&bytes)?.into())
}

/// The whole text of a small file that a person may have edited, such as a configuration. If all its lines end in a
/// lone CR, they end in LF instead.
pub fn read_text(path: &Path) -> Result<String> {
    let text = read_small(&open(path)?)?;
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid("the text is not UTF-8").with_help("save the file as UTF-8"))
}

pub fn unreadable(cause: io::Error) -> Error {
    Error::invalid(format!("cannot read the file: {cause}"))
}
