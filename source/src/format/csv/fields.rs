//! Splitting CSV text into fields.
//!
//! The `csv` crate drops blank lines, which are missing values in a file of one column, and accepts a quote that is
//! never closed, which swallows rows.

use std::borrow::Cow;

use memchr::memchr;

use super::number::Notation;
use crate::blocks::{split_line, whole_lines};
use crate::typing::dates;
use fedra_common::{Error, Result};

/// A field without its padding and its outer quotes.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub bytes: &'a [u8],
    is_quoted: bool,
}

impl<'a> Field<'a> {
    pub fn trimmed(self) -> &'a [u8] {
        self.bytes.trim_ascii()
    }

    /// The text that was written, with doubled quotes and the guard against formulas undone.
    pub fn unescape(self, text: &'a str) -> Cow<'a, str> {
        let text = text.strip_prefix('\'').filter(|text| needs_formula_guard(text)).unwrap_or(text);
        if self.is_quoted && text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() }
    }
}

/// Whether a text is written after an apostrophe, which stops a spreadsheet from running it. A text that only looks
/// guarded gets one too, so that reading can always take one off.
pub fn needs_formula_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !text.parse().is_ok_and(f64::is_finite)
}

/// A position in a text of whole records.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub rest: &'a [u8],
    separator: u8,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a [u8], separator: u8) -> Self {
        Self { rest: text, separator }
    }

    /// Takes the next field, up to the separator or line break after it.
    #[inline]
    pub fn field(&mut self) -> Result<Field<'a>> {
        self.skip_padding();
        let Some(inside) = self.rest.strip_prefix(b"\"") else {
            let len = self.rest.iter().position(|&byte| ends_field(byte, self.separator)).unwrap_or(self.rest.len());
            let (bytes, rest) = self.rest.split_at(len);
            self.rest = rest;
            return Ok(Field { bytes: bytes.trim_ascii_end(), is_quoted: false });
        };
        let len = closing_quote(inside).ok_or_else(|| Error::invalid("a quote is never closed"))?;
        self.rest = &inside[len + 1..];
        self.skip_padding();
        if self.rest.first().is_some_and(|&byte| !ends_field(byte, self.separator)) {
            return Err(Error::invalid("a quoted field goes on after its closing quote")
                .with_help("double each quote inside a quoted field, and check `sep`"));
        }
        Ok(Field { bytes: &inside[..len], is_quoted: true })
    }

    /// Takes the next field and what ends it, if it is a whole number of under eight bytes. Also tells whether the
    /// record goes on. Such fields are too short to pay for a loop over their digits, so all bytes are read at once.
    #[inline(always)]
    pub fn short_integer(&mut self) -> Option<(f64, bool)> {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        let bytes: &[u8; 8] = self.rest.first_chunk()?;
        let sign = usize::from(bytes[0] == b'-');
        let digits = (u64::from_le_bytes(*bytes) >> (8 * sign)) ^ (EACH_BYTE * u64::from(b'0'));
        let above_nine = (digits.wrapping_add(EACH_BYTE * (0x80 - 10)) | digits) & (EACH_BYTE * 0x80);
        let len = above_nine.trailing_zeros() as usize / 8;
        let end = *bytes.get(sign + len)?;
        if len == 0 || (end != self.separator && end != b'\n') {
            return None;
        }
        self.rest = &self.rest[sign + len + 1..];
        // With zeros in front, neighbours are joined: digits to pairs, pairs to fours, and those to the number.
        let join = |parts: u64, base: u64, bits: u32| parts.wrapping_mul(base).wrapping_add(parts >> bits);
        let pairs = join(digits << (64 - 8 * len), 10, 8) & 0x00ff_00ff_00ff_00ff;
        let fours = join(pairs, 100, 16) & 0x0000_ffff_0000_ffff;
        Some((f64::from(join(fours, 10_000, 32) as u32) * [1.0, -1.0][sign], end == self.separator))
    }

    /// Takes the next field if it is a number and nothing else. This spares most fields a search for their end.
    #[inline]
    pub fn plain_number(&mut self, notation: Notation) -> Option<f64> {
        let quote = usize::from(self.rest.first() == Some(&b'"'));
        let (number, len) = notation.parse_start(&self.rest[quote..])?;
        let rest = &self.rest[quote + len..];
        let rest = if quote == 0 { rest } else { rest.strip_prefix(b"\"")? };
        // Outside quotes, a comma that separates fields is no decimal mark.
        let is_whole_field = rest.first().is_none_or(|&byte| ends_field(byte, self.separator))
            && (quote == 1 || notation.decimal_mark != self.separator);
        if !is_whole_field {
            return None;
        }
        self.rest = rest;
        Some(number)
    }

    /// Takes the next field if it is a date such as `2020-03-01` and nothing else.
    #[inline]
    pub fn plain_date(&mut self) -> Option<f64> {
        let (text, rest) = self.rest.split_first_chunk()?;
        let days = dates::plain(text).filter(|_| rest.first().is_none_or(|&byte| ends_field(byte, self.separator)))?;
        self.rest = rest;
        Some(days)
    }

    /// Whether the next field starts with a zero that a number would not need, as `007` does.
    #[inline]
    pub fn starts_with_spare_zero(&self) -> bool {
        matches!(self.rest, [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])
    }

    /// Steps over what ends a field, and tells whether the record goes on.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let has_more = self.rest.first() == Some(&self.separator);
        self.rest = if has_more { &self.rest[1..] } else { split_line(self.rest).1 };
        has_more
    }

    /// Takes the next line if it is blank or, with `or_empty_fields`, has only empty fields.
    #[inline]
    pub fn skip_empty_line(&mut self, or_empty_fields: bool) -> bool {
        let mut ahead = *self;
        loop {
            ahead.skip_padding();
            if or_empty_fields {
                ahead.rest = ahead.rest.strip_prefix(b"\"\"").unwrap_or(ahead.rest);
            }
            match ahead.rest.first() {
                None | Some(b'\n' | b'\r') => break,
                Some(&byte) if or_empty_fields && byte == self.separator => ahead.rest = &ahead.rest[1..],
                Some(_) => return false,
            }
        }
        self.rest = split_line(ahead.rest).1;
        true
    }

    #[inline]
    fn skip_padding(&mut self) {
        while self.rest.first().is_some_and(|&byte| is_padding(byte, self.separator)) {
            self.rest = &self.rest[1..];
        }
    }
}

/// The length of the whole records at the start of `text`: up to its last line break outside quotes.
pub fn whole_records(text: &[u8], separator: u8) -> Option<usize> {
    // Only quotes need a look, so a text with none takes one search.
    let (mut end, mut at) = (None, 0);
    loop {
        let quote = next_quote(&text[at..]).map_or(text.len(), |len| at + len);
        if text[at..quote] != [separator] {
            end = whole_lines(&text[at..quote]).map(|len| at + len).or(end);
        }
        if quote == text.len() {
            return end;
        }
        at = quote + 1;
        let before = text[..quote].iter().rfind(|&&byte| !is_padding(byte, separator));
        if before.is_none_or(|&byte| ends_field(byte, separator)) {
            let Some(len) = closing_quote(&text[at..]) else { return end };
            at += len + 1;
        }
    }
}

/// The position of the first quote that is not doubled.
#[inline]
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += next_quote(&text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The position of the first quote. Quotes are usually close together, so looking at a few bytes beats a vector search.
#[inline]
fn next_quote(text: &[u8]) -> Option<usize> {
    text.iter().take(16).position(|&byte| byte == b'"').or_else(|| memchr(b'"', text))
}

#[inline]
fn ends_field(byte: u8, separator: u8) -> bool {
    byte == separator || byte == b'\n' || byte == b'\r'
}

#[inline]
fn is_padding(byte: u8, separator: u8) -> bool {
    (byte == b' ' || byte == b'\t') && byte != separator
}
