//! Reading a text file in bounded blocks of whole records, and naming the line of an error.

use std::io::{self, Read};

use encoding_rs::Encoding;
use memchr::{memchr, memchr_iter, memchr2, memrchr2};

use fedra_common::memory::Buffer;
use fedra_common::{Error, Result};
use fedra_disk::unreadable;

use crate::SourceFile;
use crate::folder::joined_text;

/// The size of a block, which is small enough to stay in a core's cache between being read and parsed. In tests it is
/// tiny, so that their files have many.
pub const BLOCK_BYTES: usize = if cfg!(test) { 1 << 10 } else { 1 << 18 };
const MAX_LINE_BYTES: usize = if cfg!(test) { 1 << 20 } else { 1 << 27 };

/// Adds what only the data's owner may see: the line and the start of the offending text.
pub fn at_line(error: Error, line: usize, text: &[u8]) -> Error {
    let start = String::from_utf8_lossy(&text[..text.len().min(60)]);
    error.with_private(format!("line {line}: {start:?}"))
}

/// The first line and what follows it. A line ends with LF, CRLF or CR.
pub fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = text.split_at(memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
    (line, rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default())
}

pub fn count_line_breaks(text: &[u8]) -> usize {
    let lone_returns = memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    memchr_iter(b'\n', text).count() + lone_returns.count()
}

/// The length of `text` up to and including its last line break.
pub fn whole_lines(text: &[u8]) -> Option<usize> {
    memrchr2(b'\n', b'\r', text).map(|at| at + 1)
}

/// A run of whole records.
pub struct Block {
    pub text: Buffer<u8>,
    /// The position in the decoded file.
    pub offset: usize,
    pub first_line: usize,
    line_breaks: usize,
}

impl Block {
    /// The number of lines, a last one with no line break included.
    pub fn lines(&self) -> usize {
        self.line_breaks + self.missing_line_break()
    }

    /// The length that the text would have if its last line were ended.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.missing_line_break()
    }

    fn missing_line_break(&self) -> usize {
        self.text.last().is_some_and(|last| !b"\r\n".contains(last)).into()
    }

    pub fn truncate(&mut self, len: usize) {
        self.line_breaks -= count_line_breaks(self.text.get(len..).unwrap_or_default());
        self.text.truncate(len);
    }
}

/// A place in a decoded file.
#[derive(Clone, Copy)]
pub struct Position {
    pub offset: usize,
    /// The line that the offset lies on, counted from 1.
    pub line: usize,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };
}

/// Gives the length of the whole records at the start of a text, if it holds any.
type WholeRecords = dyn Fn(&[u8]) -> Option<usize> + Send;

/// Cuts a file into blocks that can be parsed independently. It moves the file's cursor, so only one can be in use at a
/// time.
pub struct Blocks<'a> {
    source: Box<dyn Read + Send + 'a>,
    whole_records: Box<WholeRecords>,
    /// What was read past the end of the last block.
    carry: Buffer<u8>,
    offset: usize,
    line: usize,
    ended: bool,
}

impl<'a> Blocks<'a> {
    pub fn new(
        file: &'a SourceFile,
        encoding: Option<&'static Encoding>,
        Position { offset, line }: Position,
        whole_records: impl Fn(&[u8]) -> Option<usize> + Send + 'static,
    ) -> Result<Self> {
        let mut source = joined_text(file, encoding)?;
        io::copy(&mut source.by_ref().take(offset as u64), &mut io::sink()).map_err(unreadable)?;
        Ok(Self { source, whole_records: Box::new(whole_records), carry: Buffer::new(), offset, line, ended: false })
    }

    fn read_block(&mut self) -> Result<Block> {
        let mut text = std::mem::take(&mut self.carry);
        let end = loop {
            text = self.extended(&text)?;
            if self.ended {
                break text.len();
            }
            // A final CR may be the first half of a CRLF.
            if let Some(end) = (self.whole_records)(text.strip_suffix(b"\r").unwrap_or(&text)) {
                break end;
            }
            if text.len() >= MAX_LINE_BYTES {
                let message = format!("a line is over {} MiB long, or a quote is never closed", MAX_LINE_BYTES >> 20);
                return Err(at_line(Error::invalid(message), self.line, &text));
            }
        };
        self.carry = Buffer::copied(&text[end..])?;
        text.truncate(end);
        let block = Block { line_breaks: count_line_breaks(&text), text, offset: self.offset, first_line: self.line };
        self.offset += end;
        self.line += block.line_breaks;
        Ok(block)
    }

    /// A buffer that holds `start`, and then at least as much again from the file.
    fn extended(&mut self, start: &[u8]) -> Result<Buffer<u8>> {
        let mut len = start.len();
        let mut text = Buffer::filled(BLOCK_BYTES.max(2 * len), 0)?;
        text[..len].copy_from_slice(start);
        while len < text.len() && !self.ended {
            let count = self.source.read(&mut text[len..]).map_err(unreadable)?;
            self.ended = count == 0;
            len += count;
        }
        text.truncate(len);
        if memchr(0, &text).is_some() {
            return Err(Error::invalid("the file has a NUL byte, so it is not text")
                .with_help("it may be an archive or a workbook; if it is UTF-16, state its `encoding`"));
        }
        Ok(text)
    }
}

impl Iterator for Blocks<'_> {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Result<Block>> {
        if self.ended {
            return None;
        }
        let block = self.read_block();
        self.ended |= block.is_err();
        Some(block)
    }
}

/// Visits each line that is not blank, trimmed, and adds it to any error.
pub fn for_each_line(file: &SourceFile, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    for block in Blocks::new(file, None, Position::START, whole_lines)? {
        let block = block?;
        let (mut rest, mut number) = (&block.text[..], block.first_line);
        while !rest.is_empty() {
            let (line, after) = split_line(rest);
            let line = line.trim_ascii();
            if !line.is_empty() {
                visit(line).map_err(|error| at_line(error, number, line))?;
            }
            (rest, number) = (after, number + 1);
        }
    }
    Ok(())
}
