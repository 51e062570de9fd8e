//! fedra's own format for matrices and frames: their memory as it is, with a checksum.
//! `docs/reference/files.md` has the layout.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use xxhash_rust::xxh3::Xxh3;

use super::{Format, Magic, Mtd};
use crate::columns::{check_width, select};
use crate::output::{Output, unwritable};
use crate::settings::Settings;
use crate::source::{Projection, Source};
use crate::{Contents, SourceFile, Version};
use fedra_common::data::frame::{Column, ColumnType, Dictionary, Frame};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Dense, Error, Matrix, Result, Shape, Sparse, ensure};
use fedra_disk::{rewound, unreadable};

const _: () = assert!(cfg!(target_endian = "little") && usize::BITS == 64, "arrays are copied as they are in memory");

const MAGIC: &[u8] = b"\x89FEDRA\r\n";
/// Version 2 adds the column types that SystemDS lacks. A file that has none of them is written as version 1.
const VERSION: usize = 2;

const MATRIX: usize = 0;
const FRAME: usize = 1;
const DENSE: usize = 0;
const SPARSE: usize = 1;

pub static FORMAT: Format = Format {
    name: "binary",
    extensions: &[],
    magic: Magic::Bytes(MAGIC),
    open: |file, settings| Box::new(Binary { file, settings }),
    write_matrix: Some(|out, cells, names, _| write_matrix(out, cells, names)),
    write_frame: Some(|out, frame, _| write_frame(out, frame)),
    mtd: Mtd::Standard,
};

struct Binary {
    file: SourceFile,
    settings: Settings,
}

impl Source for Binary {
    fn version(&self) -> Version {
        self.file.version
    }

    /// The names follow the cells, so this reads the whole file.
    fn column_names(&self) -> Result<Vec<String>> {
        Ok(match self.read(None)? {
            Contents::Matrix { names, .. } => names.unwrap_or_default(),
            Contents::Frame(frame) => frame.columns.into_iter().map(|column| column.name).collect(),
            Contents::Scalar { .. } => Vec::new(),
        })
    }

    fn read(&self, columns: Projection) -> Result<Contents> {
        select(read(&self.file.handle, &self.settings)?, columns)
    }
}

fn read(file: &File, settings: &Settings) -> Result<Contents> {
    let left = file.metadata().map_err(unreadable)?.len() as usize;
    let mut decoder = Decoder { source: BufReader::new(rewound(file)?), left, hash: Xxh3::new() };
    ensure!(decoder.array::<u8>(MAGIC.len()).is_ok_and(|start| *start == *MAGIC), "not a fedra binary file");
    let version = decoder.word()?;
    if version > VERSION {
        let message =
            format!("the file has version {version} of the binary format, and this fedra reads up to {VERSION}");
        return Err(Error::invalid(message).with_help("upgrade fedra, or have the file written as csv or parquet"));
    }
    let kind = decoder.word()?;
    let numbers = decoder.matrix()?;
    let shape = numbers.shape();
    let contents = match kind {
        MATRIX => Contents::Matrix { cells: numbers, names: decoder.names(shape.cols)? },
        FRAME => Contents::Frame(decoder.frame(numbers)?),
        _ => return Err(damaged()),
    };
    let checksum = decoder.hash.digest() as usize;
    ensure_intact(decoder.word()? == checksum && decoder.left == 0)?;
    settings.confirm_size(shape)?;
    Ok(contents)
}

fn damaged() -> Error {
    Error::invalid("the binary file is damaged or cut short")
}

fn ensure_intact(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(damaged()) }
}

struct Decoder<'a> {
    source: BufReader<&'a File>,
    /// The number of bytes not yet read. A stated length that needs more is damage, and is never allocated.
    left: usize,
    hash: Xxh3,
}

impl Decoder<'_> {
    fn array<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        self.left = self.left.checked_sub(len.saturating_mul(size_of::<T>())).ok_or_else(damaged)?;
        let mut values = Buffer::filled(len, T::zeroed())?;
        self.source.read_exact(cast_slice_mut(&mut values)).map_err(unreadable)?;
        self.hash.update(cast_slice(&values));
        Ok(values)
    }

    fn word(&mut self) -> Result<usize> {
        Ok(self.array(1)?[0])
    }

    fn text(&mut self) -> Result<String> {
        let len = self.word()?;
        Ok(str::from_utf8(&self.array(len)?).map_err(|_| damaged())?.into())
    }

    /// Reads a list that has a text for each column, or is empty.
    fn names(&mut self, cols: usize) -> Result<Option<Vec<String>>> {
        let count = self.word()?;
        ensure_intact(count == 0 || count == cols)?;
        check_width(count)?;
        (count > 0).then(|| (0..count).map(|_| self.text()).collect()).transpose()
    }

    fn matrix(&mut self) -> Result<Matrix> {
        let form = self.word()?;
        let shape = Shape::new(self.word()?, self.word()?).checked().map_err(|_| damaged())?;
        let matrix: Matrix = match form {
            DENSE => Dense::new(shape, self.array(shape.cells())?).into(),
            SPARSE => {
                let starts = self.array(shape.rows + 1)?;
                let stored = starts[shape.rows];
                Sparse::new(shape, starts, self.array(stored)?, self.array(stored)?.into())
                    .map_err(|_| damaged())?
                    .into()
            }
            _ => return Err(damaged()),
        };
        matrix.by_density()
    }

    fn frame(&mut self, numbers: Matrix) -> Result<Frame> {
        let cols = numbers.shape().cols;
        let (names, kinds) = (self.names(cols)?.unwrap_or_default(), self.names(cols)?.unwrap_or_default());
        let column = |(name, kind): (String, String)| Ok(Column { name, kind: kind.parse().map_err(|_| damaged())? });
        let columns: Vec<_> = names.into_iter().zip(kinds).map(column).collect::<Result<_>>()?;
        let texts = self.matrix()?;
        let mut dictionary = Dictionary::default();
        for _ in 0..self.word()? {
            dictionary.insert(&self.text()?)?;
        }
        ensure_intact(columns.len() == cols && texts.shape() == numbers.shape())?;
        ensure_intact(texts.stored().iter().all(|&code| code == 0.0 || dictionary.get(code).is_some()))?;
        Ok(Frame { columns, numbers, texts, dictionary: Arc::new(dictionary) })
    }
}

fn write_matrix(out: &mut Output, cells: &Matrix, names: Option<&[String]>) -> Result<()> {
    let mut encoder = Encoder::start(out, 1, MATRIX)?;
    encoder.matrix(cells)?;
    encoder.texts(names.unwrap_or_default().iter())?;
    encoder.finish()
}

fn write_frame(out: &mut Output, frame: &Frame) -> Result<()> {
    use ColumnType::{Boolean, Fp32, Fp64, Int32, Int64, String};
    let is_in_version_1 = |column: &Column| matches!(column.kind, String | Int64 | Int32 | Fp64 | Fp32 | Boolean);
    let version = if frame.columns.iter().all(is_in_version_1) { 1 } else { VERSION };
    let mut encoder = Encoder::start(out, version, FRAME)?;
    encoder.matrix(&frame.numbers)?;
    encoder.texts(frame.columns.iter().map(|column| &column.name))?;
    encoder.texts(frame.columns.iter().map(|column| column.kind.to_string()))?;
    encoder.matrix(&frame.texts)?;
    // A slice of a frame shares the whole one's dictionary, and the texts of other rows must not get into the file.
    let _set = Reservation::of::<[&str; 2]>(frame.dictionary.iter().count())?;
    let mut used = BTreeSet::new();
    used.extend(frame.texts.stored().iter().filter_map(|&code| frame.dictionary.get(code)));
    encoder.texts(used.into_iter())?;
    encoder.finish()
}

struct Encoder<W> {
    out: W,
    hash: Xxh3,
}

impl<W: Write> Encoder<W> {
    fn start(out: W, version: usize, kind: usize) -> Result<Self> {
        let mut encoder = Self { out, hash: Xxh3::new() };
        encoder.array(MAGIC)?;
        encoder.array(&[version, kind])?;
        Ok(encoder)
    }

    fn array<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        self.hash.update(cast_slice(values));
        self.out.write_all(cast_slice(values)).map_err(unwritable)
    }

    fn texts(&mut self, mut texts: impl ExactSizeIterator<Item: AsRef<str>>) -> Result<()> {
        self.array(&[texts.len()])?;
        texts.try_for_each(|text| {
            self.array(&[text.as_ref().len()])?;
            self.array(text.as_ref().as_bytes())
        })
    }

    fn matrix(&mut self, matrix: &Matrix) -> Result<()> {
        let Shape { rows, cols } = matrix.shape();
        self.array(&[if matrix.is_sparse() { SPARSE } else { DENSE }, rows, cols])?;
        if let Matrix::Sparse(sparse) = matrix {
            let mut start = 0;
            for row in 0..rows {
                self.array(&[start])?;
                start += sparse.row(row).0.len();
            }
            self.array(&[start])?;
            self.array(sparse.columns())?;
        }
        self.array(matrix.stored())
    }

    fn finish(mut self) -> Result<()> {
        self.array(&[self.hash.digest()])
    }
}
