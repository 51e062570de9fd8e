//! The texts of a folder's parts as one text, for the formats in which a part is no table by itself.

use std::io::{self, Read};

use encoding_rs::Encoding;
use fedra_common::Result;
use fedra_disk::decoded_from;

use crate::SourceFile;

type Text = Box<dyn Read + Send>;

/// The decoded text of a file, or of a folder's parts one after the other.
pub fn joined_text<'a>(file: &'a SourceFile, encoding: Option<&'static Encoding>) -> Result<Box<dyn Read + Send + 'a>> {
    if file.folder.is_none() {
        return decoded_from(&*file.handle, encoding);
    }
    let parts = file.parts().map(move |part| decoded_from(part?.handle, encoding));
    Ok(Box::new(Joined { parts, current: Box::new(io::empty()), is_line_open: false }))
}

struct Joined<I> {
    parts: I,
    current: Text,
    /// Whether the last byte that was read ends no line.
    is_line_open: bool,
}

impl<I: Iterator<Item = Result<Text>>> Read for Joined<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let count = self.current.read(buffer)?;
            if let Some(last) = buffer[..count].last() {
                self.is_line_open = !b"\r\n".contains(last);
                return Ok(count);
            }
            self.current = if self.is_line_open {
                Box::new(&b"\n"[..])
            } else if let Some(part) = self.parts.next() {
                part.map_err(|error| io::Error::other(error.message))?
            } else {
                break;
            };
        }
        Ok(0)
    }
}
