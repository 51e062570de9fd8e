//! fedra's own format for matrices and frames: their memory as it is, with a checksum.
//! `docs/reference/files.md` has the layout.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use xxhash_rust::xxh3::Xxh3;

use super::columns::check_width;
use super::input::{rewound, unreadable};
use super::output::{Output, unwritable};
use super::settings::Settings;
use super::{Contents, confirm_size};
use fedra_common::data::frame::{Column, Dictionary, Frame};
use fedra_common::memory::{Buffer, Reservation};
use fedra_common::{Dense, Error, Matrix, Result, Shape, Sparse, ensure};

const _: () = assert!(cfg!(target_endian = "little") && usize::BITS == 64, "arrays are copied as they are in memory");

pub const MAGIC: &[u8] = b"\x89FEDRA\r\n";
const VERSION: usize = 1;

const MATRIX: usize = 0;
const FRAME: usize = 1;
const DENSE: usize = 0;
const SPARSE: usize = 1;

pub fn read(file: &File, settings: &Settings) -> Result<Contents> {
    let left = file.metadata().map_err(unreadable)?.len() as usize;
    let mut reader = Reader { source: BufReader::new(rewound(file)?), left, hash: Xxh3::new() };
    ensure!(reader.array::<u8>(MAGIC.len()).is_ok_and(|start| *start == *MAGIC), "not a fedra binary file");
    let version = reader.word()?;
    if version > VERSION {
        let message =
            format!("the file has version {version} of the binary format, and this fedra reads up to {VERSION}");
        return Err(Error::invalid(message).with_help("upgrade fedra, or have the file written as csv or parquet"));
    }
    let kind = reader.word()?;
    let numbers = reader.matrix()?;
    let shape = numbers.shape();
    let contents = match kind {
        MATRIX => Contents::Matrix { cells: numbers, names: reader.names(shape.cols)? },
        FRAME => Contents::Frame(reader.frame(numbers)?),
        _ => return Err(damaged()),
    };
    let checksum = reader.hash.digest() as usize;
    intact(reader.word()? == checksum && reader.left == 0)?;
    confirm_size(shape, settings)?;
    Ok(contents)
}

fn damaged() -> Error {
    Error::invalid("the binary file is damaged or cut short")
}

fn intact(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(damaged()) }
}

struct Reader<'a> {
    source: BufReader<&'a File>,
    /// The bytes not yet read. No length is believed that needs more.
    left: usize,
    hash: Xxh3,
}

impl Reader<'_> {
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

    /// A text for each column, or none at all.
    fn names(&mut self, cols: usize) -> Result<Option<Vec<String>>> {
        let count = self.word()?;
        intact(count == 0 || count == cols)?;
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
        intact(columns.len() == cols && texts.shape() == numbers.shape())?;
        intact(texts.stored().iter().all(|&code| code == 0.0 || dictionary.get(code).is_some()))?;
        Ok(Frame { columns, numbers, texts, dictionary: Arc::new(dictionary) })
    }
}

pub fn write_matrix(out: &mut Output, cells: &Matrix, names: Option<&[String]>) -> Result<()> {
    let mut writer = Writer::start(out, MATRIX)?;
    writer.matrix(cells)?;
    writer.texts(names.unwrap_or_default().iter())?;
    writer.finish()
}

pub fn write_frame(out: &mut Output, frame: &Frame) -> Result<()> {
    let mut writer = Writer::start(out, FRAME)?;
    writer.matrix(&frame.numbers)?;
    writer.texts(frame.columns.iter().map(|column| &column.name))?;
    writer.texts(frame.columns.iter().map(|column| column.kind.to_string()))?;
    writer.matrix(&frame.texts)?;
    // A slice of a frame shares the whole one's dictionary, and the texts of other rows must not get into the file.
    let _set = Reservation::of::<[&str; 2]>(frame.dictionary.iter().count())?;
    let mut used = BTreeSet::new();
    used.extend(frame.texts.stored().iter().filter_map(|&code| frame.dictionary.get(code)));
    writer.texts(used.into_iter())?;
    writer.finish()
}

struct Writer<W> {
    out: W,
    hash: Xxh3,
}

impl<W: Write> Writer<W> {
    fn start(out: W, kind: usize) -> Result<Self> {
        let mut writer = Self { out, hash: Xxh3::new() };
        writer.array(MAGIC)?;
        writer.array(&[VERSION, kind])?;
        Ok(writer)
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
