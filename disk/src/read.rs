//! Opening and reading regular files. A pipe or a device is refused, since it could block or never end.

use std::borrow::Borrow;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use fedra_common::{Error, Result, ensure};
use flate2::read::MultiGzDecoder;

const MAX_SMALL_FILE_BYTES: usize = 1 << 24;

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
/// A gzip file may unpack to this many times its size, or to [`ANY_GZIP_BYTES`] if that is more.
const MAX_GZIP_RATIO: u64 = 200;
const ANY_GZIP_BYTES: u64 = if cfg!(test) { 1 << 16 } else { 1 << 28 };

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

/// The file's text from its start, unpacked if it is gzip, and with no byte-order mark. If the mark says UTF-16, the
/// text is converted to UTF-8.
pub fn decoded(file: &File) -> Result<Box<dyn Read + Send + '_>> {
    decoded_from(file, None)
}

/// As [`decoded`], but a text with no byte-order mark is converted from this encoding.
pub fn decoded_from<'a>(
    file: impl Borrow<File> + Read + Send + 'a,
    encoding: Option<&'static Encoding>,
) -> Result<Box<dyn Read + Send + 'a>> {
    // UTF-8 passes as it is, so that bytes which are not UTF-8 stay an error.
    let encoding = encoding.filter(|&encoding| encoding != UTF_8);
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).utf8_passthru(encoding.is_none()).strip_bom(true);
    Ok(Box::new(decoder.build(unpacked(file)?)))
}

fn unpacked<'a>(handle: impl Borrow<File> + Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
    let (file, mut start): (&File, _) = (handle.borrow(), Vec::new());
    rewound(file)?.take(GZIP_MAGIC.len() as u64).read_to_end(&mut start).map_err(unreadable)?;
    rewound(file)?;
    if start != GZIP_MAGIC {
        return Ok(Box::new(handle));
    }
    let left = file.metadata().map_err(unreadable)?.len().saturating_mul(MAX_GZIP_RATIO).max(ANY_GZIP_BYTES);
    Ok(Box::new(Unpacked { gzip: MultiGzDecoder::new(handle), left }))
}

/// The contents of a gzip file, with a limit on their size.
struct Unpacked<R> {
    gzip: MultiGzDecoder<R>,
    left: u64,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = |_| io::Error::other("it is gzip, and is damaged or cut short");
        let count = self.gzip.read(buffer).map_err(damaged)?;
        self.left = self.left.checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!("it unpacks to over {MAX_GZIP_RATIO} times its size, so unpack it first"))
        })?;
        Ok(count)
    }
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn gzip_may_unpack_only_so_far() {
        let unpack = |bytes: u64| {
            let mut gzip = flate2::write::GzEncoder::new(tempfile::tempfile().unwrap(), flate2::Compression::default());
            gzip.write_all(&vec![b' '; bytes as usize]).unwrap();
            io::copy(&mut decoded(&gzip.finish().unwrap()).unwrap(), &mut io::sink())
        };
        assert_eq!(unpack(ANY_GZIP_BYTES).unwrap(), ANY_GZIP_BYTES);
        assert!(unpack(2 * ANY_GZIP_BYTES).unwrap_err().to_string().contains("unpack it first"));
    }
}
