//! Reads the integers and byte strings of a file in either byte order.

use std::io::{self, Read};

pub struct Input<R> {
    pub reader: R,
    pub is_big_endian: bool,
}

impl<R: Read> Input<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, is_big_endian: false }
    }

    /// An input over some bytes of this one.
    pub fn over<'a>(&self, bytes: &'a [u8]) -> Input<&'a [u8]> {
        Input { reader: bytes, is_big_endian: self.is_big_endian }
    }

    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn int(&mut self) -> io::Result<i32> {
        self.array().map(if self.is_big_endian { i32::from_be_bytes } else { i32::from_le_bytes })
    }

    pub fn long(&mut self) -> io::Result<i64> {
        self.array().map(if self.is_big_endian { i64::from_be_bytes } else { i64::from_le_bytes })
    }

    pub fn double(&mut self) -> io::Result<f64> {
        self.array().map(if self.is_big_endian { f64::from_be_bytes } else { f64::from_le_bytes })
    }

    pub fn count(&mut self) -> io::Result<usize> {
        usize::try_from(self.int()?).map_err(|_| malformed("a count is negative"))
    }

    /// Memory is taken as the bytes come, so a false length takes no more than the file has.
    pub fn bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(length as u64).read_to_end(&mut bytes)?;
        if bytes.len() == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Bytes that follow their own length.
    pub fn counted_bytes(&mut self) -> io::Result<Vec<u8>> {
        let length = self.count()?;
        self.bytes(length)
    }
}

pub fn malformed(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
