//! Unpacks the cases that follow the dictionary.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use flate2::{Decompress, FlushDecompress, Status};

use super::SYSTEM_MISSING;
use super::dictionary::{Compression, Dictionary};
use super::input::{Input, malformed};

/// The bytecodes that do not stand for a small whole number.
const PADDING: u8 = 0;
const END: u8 = 252;
const LITERAL: u8 = 253;
const BLANKS: u8 = 254;
const MISSING: u8 = 255;

pub struct Cases<'a> {
    reader: Box<dyn BufRead + 'a>,
    dictionary: &'a Dictionary,
    /// The bytecodes come eight at a time, followed by the slots that they do not stand for.
    codes: std::array::IntoIter<u8, 8>,
    case: Vec<u8>,
    count: u64,
}

impl<'a> Cases<'a> {
    pub fn new(mut input: Input<impl BufRead + Seek + 'a>, dictionary: &'a Dictionary) -> io::Result<Self> {
        let reader: Box<dyn BufRead> = if dictionary.compression == Compression::Zlib {
            let (_header_start, index_start, index_bytes) = (input.long()?, input.long()?, input.long()?);
            let (start, end) = (input.reader.stream_position()?, input.reader.seek(SeekFrom::End(0))?);
            if index_start < start as i64 || index_bytes < 0 || index_start.saturating_add(index_bytes) > end as i64 {
                return Err(malformed("the index of its blocks is not within the file"));
            }
            input.reader.seek(SeekFrom::Start(start))?;
            let blocks = input.reader.take(index_start as u64 - start);
            Box::new(BufReader::with_capacity(1 << 16, Inflated { blocks, zlib: Decompress::new(true) }))
        } else {
            Box::new(input.reader)
        };
        Ok(Self { reader, dictionary, codes: [PADDING; 8].into_iter(), case: vec![0; dictionary.case_bytes], count: 0 })
    }

    /// The next case. After the last, it fails unless there were as many as the file states.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        let stated = self.dictionary.case_count;
        match self.fill_case() {
            Ok(true) => {
                self.count += 1;
                Ok(Some(&self.case))
            }
            Ok(false) if stated.is_none_or(|stated| stated == self.count) => Ok(None),
            Ok(false) => Err(malformed(format!("it states {} cases, and has {}", stated.unwrap_or(0), self.count))),
            // Some writers pad a file after its last case.
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof && stated == Some(self.count) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Returns false if the data ends before the case starts.
    fn fill_case(&mut self) -> io::Result<bool> {
        if self.dictionary.compression == Compression::None {
            let has_more = !self.reader.fill_buf()?.is_empty();
            return if has_more { self.reader.read_exact(&mut self.case).map(|()| true) } else { Ok(false) };
        }
        let to_bytes = if self.dictionary.is_big_endian { f64::to_be_bytes } else { f64::to_le_bytes };
        for start in (0..self.case.len()).step_by(8) {
            let code = self.next_code()?;
            let slot = &mut self.case[start..start + 8];
            match code {
                END if start == 0 => return Ok(false),
                END => return Err(io::ErrorKind::UnexpectedEof.into()),
                LITERAL => self.reader.read_exact(slot)?,
                BLANKS => slot.fill(b' '),
                MISSING => slot.copy_from_slice(&to_bytes(SYSTEM_MISSING)),
                code => slot.copy_from_slice(&to_bytes(f64::from(code) - self.dictionary.bias)),
            }
        }
        Ok(true)
    }

    fn next_code(&mut self) -> io::Result<u8> {
        loop {
            if let Some(code) = self.codes.find(|&code| code != PADDING) {
                return Ok(code);
            }
            if self.reader.fill_buf()?.is_empty() {
                return Ok(END);
            }
            self.codes = Input::new(&mut self.reader).array()?.into_iter();
        }
    }
}

/// The contents of zlib streams that follow one another.
struct Inflated<R> {
    blocks: R,
    zlib: Decompress,
}

impl<R: BufRead> Read for Inflated<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let (input, read_before, written_before) =
                (self.blocks.fill_buf()?, self.zlib.total_in(), self.zlib.total_out());
            if out.is_empty() || (input.is_empty() && read_before == 0) {
                return Ok(0);
            }
            let status = self.zlib.decompress(input, out, FlushDecompress::None)?;
            let (read, written) = (self.zlib.total_in() - read_before, self.zlib.total_out() - written_before);
            self.blocks.consume(read as usize);
            if status == Status::StreamEnd {
                self.zlib.reset(true);
            } else if read == 0 && written == 0 {
                return Err(malformed("a compressed block is cut short"));
            }
            if written > 0 {
                return Ok(written as usize);
            }
        }
    }
}
