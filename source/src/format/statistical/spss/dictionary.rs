//! The header and the records that describe a file's variables. Their texts stay bytes, since the record that names the
//! encoding comes last.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::{Range, RangeInclusive};

use fedra_common::Error;

use super::SYSTEM_MISSING;
use super::input::{Input, malformed};
use crate::format::statistical::text::{TextEncoding, unpadded};

/// The widest string that one variable record describes. A wider one is stored as segments, one for each 252 bytes.
const MAX_SEGMENT_BYTES: usize = 255;
const BYTES_PER_SEGMENT: usize = 252;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Bytecode,
    /// Bytecode, within blocks of zlib.
    Zlib,
}

pub struct Dictionary {
    pub is_big_endian: bool,
    pub compression: Compression,
    /// What is taken from a bytecode to give a number.
    pub bias: f64,
    /// `None` if the writer did not know it.
    pub case_count: Option<u64>,
    pub case_bytes: usize,
    pub entries: Vec<Entry>,
    /// Each is a list of codes with their labels.
    pub label_sets: Vec<Vec<(Vec<u8>, Vec<u8>)>>,
    /// The records of type 7, by their subtype.
    extensions: HashMap<i32, Vec<u8>>,
}

/// One variable.
pub struct Entry {
    pub name: Vec<u8>,
    /// Its name of up to eight bytes, in upper case, by which other records know it.
    short_name: Vec<u8>,
    pub is_text: bool,
    /// The number of its display format.
    pub format: u8,
    /// Where its bytes are in a case. Only a very long string has more than one piece.
    pub pieces: Vec<Range<usize>>,
    pub missing_codes: Vec<Vec<u8>>,
    pub missing_range: Option<RangeInclusive<f64>>,
    /// Positions in [`Dictionary::label_sets`].
    pub label_sets: Vec<usize>,
}

/// The subtypes of the extension records that are used.
const MACHINE: i32 = 3;
const LONG_NAMES: i32 = 13;
const VERY_LONG_STRINGS: i32 = 14;
const CASE_COUNT: i32 = 16;
const ENCODING: i32 = 20;
const LONG_STRING_LABELS: i32 = 21;
const LONG_STRING_MISSING: i32 = 22;

impl Dictionary {
    /// Reads up to the first case.
    pub fn read(input: &mut Input<impl Read>) -> io::Result<Self> {
        let mut dictionary = Self::read_header(input)?;
        loop {
            match input.int()? {
                2 => dictionary.read_variable(input)?,
                3 => dictionary.read_labels(input)?,
                // A document, in lines of 80 bytes.
                6 => drop(input.count().and_then(|lines| input.bytes(lines * 80))?),
                7 => {
                    let (subtype, size, count) = (input.int()?, input.count()?, input.count()?);
                    dictionary.extensions.entry(subtype).or_default().extend(input.bytes(size * count)?);
                }
                999 => break,
                other => return Err(malformed(format!("a record has the unknown type {other}"))),
            }
        }
        let _filler = input.int()?;
        let mut pieces = dictionary.entries.iter().flat_map(|entry| &entry.pieces);
        if dictionary.entries.is_empty() || pieces.any(|piece| piece.end > dictionary.case_bytes) {
            return Err(malformed("the variables do not fill a case"));
        }
        dictionary.apply_extensions(input)?;
        Ok(dictionary)
    }

    /// The number in a slot, or NaN for the system's missing value.
    pub fn number(&self, slot: &[u8]) -> f64 {
        let from_bytes = if self.is_big_endian { f64::from_be_bytes } else { f64::from_le_bytes };
        slot.try_into().map(from_bytes).ok().filter(|&number| number != SYSTEM_MISSING).unwrap_or(f64::NAN)
    }

    pub fn encoding(&self) -> TextEncoding {
        if let Some(name) = self.extensions.get(&ENCODING) {
            return TextEncoding::named(&String::from_utf8_lossy(unpadded(name)));
        }
        match self.machine_field(7) {
            // Old versions wrote 2 or 3, whatever the encoding was.
            None | Some(0..=3) => TextEncoding::Western,
            Some(65001) => TextEncoding::named("utf-8"),
            Some(20127) => TextEncoding::named("ascii"),
            Some(page @ 28591..=28606) => TextEncoding::named(&format!("iso-8859-{}", page - 28590)),
            Some(page) => TextEncoding::named(&format!("cp{page}")),
        }
    }

    fn machine_field(&self, position: usize) -> Option<i32> {
        let reader = self.extensions.get(&MACHINE)?.get(position * 4..)?;
        Input { reader, is_big_endian: self.is_big_endian }.int().ok()
    }

    fn read_header(input: &mut Input<impl Read>) -> io::Result<Self> {
        let start: [u8; 64] = input.array()?;
        if start[8..].starts_with(b"ENCRYPTED") {
            let error = Error::invalid("the SPSS file is encrypted").with_help("save it without a password");
            return Err(io::Error::other(error));
        }
        input.is_big_endian = match (&start[..4], input.array()?) {
            (b"$FL2" | b"$FL3", [2 | 3, 0, 0, 0]) => false,
            (b"$FL2" | b"$FL3", [0, 0, 0, 2 | 3]) => true,
            _ => return Err(malformed("it does not start as a system file does")),
        };
        let (_slots, compression, _weight, case_count) = (input.int()?, input.int()?, input.int()?, input.int()?);
        let compression = match compression {
            0 => Compression::None,
            1 => Compression::Bytecode,
            2 => Compression::Zlib,
            _ => return Err(malformed("its compression is unknown")),
        };
        let bias = input.double()?;
        if compression != Compression::None && (bias.fract() != 0.0 || !(0.0..=251.0).contains(&bias)) {
            return Err(malformed("its compression has no sound bias"));
        }
        let _date_time_and_label: [u8; 84] = input.array()?;
        Ok(Self {
            is_big_endian: input.is_big_endian,
            compression,
            bias,
            case_count: case_count.try_into().ok(),
            case_bytes: 0,
            entries: Vec::new(),
            label_sets: Vec::new(),
            extensions: HashMap::new(),
        })
    }

    /// Each slot of a case has a record. Those that continue a string have the width -1.
    fn read_variable(&mut self, input: &mut Input<impl Read>) -> io::Result<()> {
        let (width, has_label, missing_count) = (input.int()?, input.int()?, input.int()?);
        let (print_format, _write_format, name) = (input.int()?, input.int()?, input.array::<8>()?);
        if !(-1..=MAX_SEGMENT_BYTES as i32).contains(&width) || !matches!(missing_count, -3 | -2 | 0..=3) {
            return Err(malformed("a variable has an impossible width or number of missing values"));
        }
        if has_label != 0 {
            input.count().and_then(|length| input.bytes(length.next_multiple_of(4)))?;
        }
        // A negative count says that the first two values are a range.
        let missing_range = if missing_count < 0 { Some(input.double()?..=input.double()?) } else { None };
        let code_count = if missing_count < 0 { -missing_count - 2 } else { missing_count };
        let missing_codes = (0..code_count).map(|_| input.bytes(8)).collect::<io::Result<_>>()?;

        let start = self.case_bytes;
        self.case_bytes += 8;
        let is_continued = self.entries.last().is_some_and(|last| last.pieces[0].end > start);
        if is_continued != (width == -1) {
            return Err(malformed("a string does not have the slots that its width needs"));
        }
        if !is_continued {
            let piece = start..start + if width == 0 { 8 } else { width as usize };
            self.entries.push(Entry {
                name: unpadded(&name).into(),
                short_name: unpadded(&name).to_ascii_uppercase(),
                is_text: width > 0,
                format: (print_format >> 16) as u8,
                pieces: vec![piece],
                missing_codes,
                missing_range,
                label_sets: Vec::new(),
            });
        }
        Ok(())
    }

    /// Reads a set of labels, and the record after it, which lists the first slots of its variables.
    fn read_labels(&mut self, input: &mut Input<impl Read>) -> io::Result<()> {
        let mut labels = Vec::new();
        for _ in 0..input.count()? {
            let (code, [length]) = (input.bytes(8)?, input.array()?);
            let mut label = input.bytes((usize::from(length) + 1).next_multiple_of(8) - 1)?;
            label.truncate(length.into());
            labels.push((code, label));
        }
        if input.int()? != 4 {
            return Err(malformed("labels are not followed by their variables"));
        }
        for _ in 0..input.count()? {
            let end = input.count()? * 8;
            let found = self.entries.binary_search_by_key(&end, |entry| entry.pieces[0].start + 8);
            let at = found.map_err(|_| malformed("labels belong to no variable"))?;
            self.entries[at].label_sets.push(self.label_sets.len());
        }
        self.label_sets.push(labels);
        Ok(())
    }

    fn apply_extensions(&mut self, input: &Input<impl Read>) -> io::Result<()> {
        if self.machine_field(4).is_some_and(|float_format| matches!(float_format, 2 | 3)) {
            return Err(malformed("its numbers are in the form of an IBM or DEC machine"));
        }
        let mut take = |subtype| self.extensions.remove(&subtype).unwrap_or_default();
        let [names, widths, count, labels, missing] =
            [LONG_NAMES, VERY_LONG_STRINGS, CASE_COUNT, LONG_STRING_LABELS, LONG_STRING_MISSING].map(&mut take);
        if let (None, Some(count)) = (self.case_count, count.get(8..)) {
            self.case_count = input.over(count).long()?.try_into().ok();
        }
        self.join_segments(&pairs(&widths))?;
        let long_names = pairs(&names);
        for entry in &mut self.entries {
            if let Some(&name) = long_names.get(&entry.short_name) {
                entry.name = name.into();
            }
        }
        self.read_long_string_labels(input.over(&labels))?;
        self.read_long_string_missing(input.over(&missing))
    }

    /// Makes one variable of the segments of each very long string. All but the last are filled to their 255 bytes.
    fn join_segments(&mut self, widths: &HashMap<Vec<u8>, &[u8]>) -> io::Result<()> {
        let mut rest = std::mem::take(&mut self.entries).into_iter();
        while let Some(mut entry) = rest.next() {
            if let Some(width) = widths.get(&entry.short_name).filter(|_| entry.pieces[0].len() == MAX_SEGMENT_BYTES) {
                let width = str::from_utf8(width).ok().and_then(|it| it.parse::<usize>().ok());
                let width = width.ok_or_else(|| malformed("a very long string has no width"))?;
                let mut left = width.saturating_sub(MAX_SEGMENT_BYTES);
                for _ in 1..width.div_ceil(BYTES_PER_SEGMENT) {
                    let segment = rest.next().filter(|segment| segment.is_text);
                    let piece = &segment.ok_or_else(|| malformed("a very long string lacks a segment"))?.pieces[0];
                    let used = left.min(piece.len());
                    entry.pieces.push(piece.start..piece.start + used);
                    left -= used;
                }
            }
            self.entries.push(entry);
        }
        Ok(())
    }

    /// The labels of strings that are wider than a slot.
    fn read_long_string_labels(&mut self, mut input: Input<&[u8]>) -> io::Result<()> {
        while !input.reader.is_empty() {
            let (name, _width, count) = (input.counted_bytes()?, input.int()?, input.count()?);
            let labels = (0..count).map(|_| Ok((input.counted_bytes()?, input.counted_bytes()?)));
            let (labels, set) = (labels.collect::<io::Result<_>>()?, self.label_sets.len());
            self.string_named(&name)?.label_sets.push(set);
            self.label_sets.push(labels);
        }
        Ok(())
    }

    /// The missing values of strings that are wider than a slot.
    fn read_long_string_missing(&mut self, mut input: Input<&[u8]>) -> io::Result<()> {
        while !input.reader.is_empty() {
            let (name, [count], length) = (input.counted_bytes()?, input.array()?, input.count()?);
            for at in 0..count {
                // Some writers repeat the length before each value.
                if at > 0 && input.over(input.reader).count().is_ok_and(|next| next == length) {
                    input.count()?;
                }
                self.string_named(&name)?.missing_codes.push(input.bytes(length)?);
            }
        }
        Ok(())
    }

    /// Writers refer to a variable by either of its names.
    fn string_named(&mut self, name: &[u8]) -> io::Result<&mut Entry> {
        let find = |name_of: fn(&Entry) -> &[u8]| {
            self.entries.iter().position(|entry| entry.is_text && name_of(entry).eq_ignore_ascii_case(unpadded(name)))
        };
        let at = find(|entry| &entry.name).or_else(|| find(|entry| &entry.short_name));
        Ok(&mut self.entries[at.ok_or_else(|| malformed("labels or missing values belong to no variable"))?])
    }
}

/// The values in a list of `SHORT=value` with tabs between, by their short names.
fn pairs(list: &[u8]) -> HashMap<Vec<u8>, &[u8]> {
    let pair = |item| {
        let at = memchr::memchr(b'=', item)?;
        Some((unpadded(&item[..at]).to_ascii_uppercase(), unpadded(&item[at + 1..])))
    };
    list.split(|&byte| byte == b'\t').filter_map(pair).collect()
}
