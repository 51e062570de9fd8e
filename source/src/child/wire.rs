//! The messages from the child: the columns, a message for each row, and then the end or an error. Each is a byte for
//! its kind, a 32-bit length and a body. Both ends are one binary, so the format has no version.

use std::io::{self, BufWriter, Read, Write};

use fedra_common::data::frame::Column;
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Error, ErrorKind, Result};

use crate::builder::{RowSink, Value};
use crate::columns::check_width;

pub const BUFFER_BYTES: usize = 1 << 16;

const MAX_MESSAGE_BYTES: usize = 128 << 20;
const MAX_ERROR_BYTES: usize = 1 << 16;

/// The kinds of message.
const COLUMNS: u8 = b'C';
const ROW: u8 = b'R';
const END: u8 = b'.';
const ERROR: u8 = b'!';

pub struct Sender<W: Write> {
    out: BufWriter<W>,
    body: Vec<u8>,
}

impl<W: Write> Sender<W> {
    pub fn new(out: W) -> Self {
        Self { out: BufWriter::with_capacity(BUFFER_BYTES, out), body: Vec::new() }
    }

    /// Sends the last message.
    pub fn finish(mut self, outcome: Result<()>) -> io::Result<()> {
        self.body.clear();
        let Err(error) = outcome else { return self.send(END).and_then(|()| self.out.flush()) };
        self.body.push(u8::from(error.kind == ErrorKind::TooLarge));
        for text in [error.message, error.help.unwrap_or_default(), error.private.unwrap_or_default()] {
            self.push_text(&text[..text.floor_char_boundary(MAX_ERROR_BYTES / 4)]);
        }
        self.send(ERROR).and_then(|()| self.out.flush())
    }

    fn push_value(&mut self, value: Value) {
        match value {
            Value::Missing => self.push(b'-', &[]),
            Value::Number(number) => self.push(b'n', &number.to_le_bytes()),
            Value::Single(single) => self.push(b's', &single.to_le_bytes()),
            Value::Integer(integer) => self.push(b'i', &integer.to_le_bytes()),
            Value::Boolean(truth) => self.push(b'b', &[truth.into()]),
            Value::Date(days) => self.push(b'd', &days.to_le_bytes()),
            Value::Duration(days) => self.push(b'u', &days.to_le_bytes()),
            Value::Text(text) => {
                self.push(b't', &[]);
                self.push_text(text);
            }
            Value::Labelled(code, label) => {
                self.push(b'l', &code.to_le_bytes());
                self.push_text(label);
            }
        }
    }

    fn push(&mut self, tag: u8, bytes: &[u8]) {
        self.body.push(tag);
        self.body.extend_from_slice(bytes);
    }

    fn push_text(&mut self, text: &str) {
        self.body.extend_from_slice(&(text.len() as u32).to_le_bytes());
        self.body.extend_from_slice(text.as_bytes());
    }

    fn send_part(&mut self, kind: u8) -> Result<()> {
        if self.body.len() > MAX_MESSAGE_BYTES {
            let message = format!("a row is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.send(kind).map_err(|cause| Error::invalid(format!("cannot send a row: {cause}")))
    }

    fn send(&mut self, kind: u8) -> io::Result<()> {
        self.out.write_all(&[kind])?;
        self.out.write_all(&(self.body.len() as u32).to_le_bytes())?;
        self.out.write_all(&self.body)?;
        self.body.clear();
        Ok(())
    }
}

impl<W: Write> RowSink for Sender<W> {
    fn columns(&mut self, columns: Vec<Column>) -> Result<()> {
        for column in columns {
            self.push_text(&column.name);
            self.push_text(&column.kind.to_string());
        }
        self.send_part(COLUMNS)
    }

    fn row(&mut self, cells: &[Value]) -> Result<()> {
        cells.iter().for_each(|&cell| self.push_value(cell));
        self.send_part(ROW)
    }
}

/// Why a table did not arrive whole.
pub enum Failure {
    /// The error of the child, of the sink or of the budget.
    Stated(Error),
    Malformed,
    /// The input failed, or ended before its last message.
    Io(io::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Stated(error)
    }
}

/// Reads messages up to the last, and gives their table to `sink`. Nothing in them is trusted.
pub fn receive(mut input: impl Read, sink: &mut dyn RowSink) -> Result<(), Failure> {
    let (mut buffer, mut width, mut _names_and_row) = (Buffer::new(), None, Reservation::default());
    loop {
        let mut head = [0; 5];
        input.read_exact(&mut head).map_err(Failure::Io)?;
        let [kind, length @ ..] = head;
        let length = u32::from_le_bytes(length) as usize;
        if length > if matches!(kind, COLUMNS | ROW) { MAX_MESSAGE_BYTES } else { MAX_ERROR_BYTES } {
            return Err(Failure::Malformed);
        }
        if length > buffer.len() {
            buffer = Buffer::filled(length, 0)?;
        }
        input.read_exact(&mut buffer[..length]).map_err(Failure::Io)?;
        let mut body = Body(&buffer[..length]);
        match (kind, width) {
            (COLUMNS, None) => {
                // A column takes at least 12 bytes here, and at most 8 times that as a `Column` and a `Value`.
                _names_and_row = Reservation::of::<u64>(length)?;
                let columns = body.columns().ok_or(Failure::Malformed)?;
                check_width(columns.len())?;
                width = Some(columns.len());
                sink.columns(columns)?;
            }
            (ROW, Some(width @ 1..)) => sink.row(&body.row(width).ok_or(Failure::Malformed)?)?,
            (END, Some(_)) => return Ok(()),
            (ERROR, _) => return Err(body.error().map_or(Failure::Malformed, Failure::Stated)),
            _ => return Err(Failure::Malformed),
        }
    }
}

/// What is left of a message's body. Its methods give `None` if it is malformed.
struct Body<'a>(&'a [u8]);

impl<'a> Body<'a> {
    fn columns(&mut self) -> Option<Vec<Column>> {
        let mut columns = Vec::new();
        while !self.0.is_empty() {
            columns.push(Column { name: self.text()?.into(), kind: self.text()?.parse().ok()? });
        }
        Some(columns)
    }

    fn row(&mut self, width: usize) -> Option<Vec<Value<'a>>> {
        let mut cells = Vec::with_capacity(width);
        for _ in 0..width {
            cells.push(self.value()?);
        }
        self.0.is_empty().then_some(cells)
    }

    fn error(&mut self) -> Option<Error> {
        let kind = if self.bytes()? == [1] { ErrorKind::TooLarge } else { ErrorKind::Invalid };
        let optional = |text: &str| (!text.is_empty()).then(|| text.into());
        Some(Error {
            kind,
            message: self.text()?.into(),
            help: optional(self.text()?),
            private: optional(self.text()?),
        })
    }

    #[inline]
    fn value(&mut self) -> Option<Value<'a>> {
        Some(match &self.bytes()? {
            b"-" => Value::Missing,
            b"n" => Value::Number(f64::from_le_bytes(self.bytes()?)),
            b"s" => Value::Single(f32::from_le_bytes(self.bytes()?)),
            b"i" => Value::Integer(i64::from_le_bytes(self.bytes()?)),
            b"b" => Value::Boolean(self.bytes()? != [0]),
            b"d" => Value::Date(f64::from_le_bytes(self.bytes()?)),
            b"u" => Value::Duration(f64::from_le_bytes(self.bytes()?)),
            b"t" => Value::Text(self.text()?),
            b"l" => Value::Labelled(f64::from_le_bytes(self.bytes()?), self.text()?),
            _ => return None,
        })
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = u32::from_le_bytes(self.bytes()?) as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    #[inline]
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}
