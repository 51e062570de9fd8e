//! The payload of a request or reply: the numbers of its values, and any texts, as a stream of raw chunks.

use std::collections::VecDeque;

use bytemuck::{cast_slice, cast_slice_mut};
use bytes::Bytes;
use bytesize::ByteSize;
use fedra_proto::{self as proto, CHUNK_BYTES};

use crate::data::DistinctValues;
use crate::data::frame::TextList;
use crate::data::matrix::needs_storing;
use crate::exec::{Output, Partial};
use crate::memory::Buffer;
use crate::op::MergeKind;
use crate::protocol::sums::Share;
use crate::protocol::udf::ValueId;
use crate::{Dense, Error, ErrorKind, Matrix, Result, Shape, Sparse, ensure};

const _: () =
    assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")), "cells are sent as they lie in memory");

/// One array of a value, which lends its bytes without a copy.
enum Array {
    /// The number of stored cells in each row of a sparse matrix.
    RowLengths(Vec<u32>),
    Columns(Sparse),
    Cells(Matrix),
    DistinctValues(DistinctValues),
    DistinctCounts(DistinctValues),
    Share(Share),
    Texts(TextList),
}

impl Array {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::RowLengths(lengths) => cast_slice(lengths),
            Self::Columns(sparse) => cast_slice(sparse.columns()),
            Self::Cells(matrix) => cast_slice(matrix.stored()),
            Self::DistinctValues(distinct) => cast_slice(distinct.values()),
            Self::DistinctCounts(distinct) => cast_slice(distinct.counts()),
            Self::Share(share) => cast_slice(&share.0),
            Self::Texts(texts) => &texts.0,
        }
    }
}

/// A payload to send. It yields its chunks one at a time, so that sending never doubles a matrix.
#[derive(Default)]
pub struct Outgoing {
    arrays: VecDeque<Array>,
    /// How many bytes of the first array have been yielded.
    sent_of_first: usize,
}

impl Outgoing {
    /// Appends a matrix, and returns its header.
    pub fn push_matrix(&mut self, id: ValueId, matrix: Matrix) -> proto::Value {
        let Shape { rows, cols } = matrix.shape();
        let stored = matrix.is_sparse().then_some(matrix.stored().len() as u64);
        if let Matrix::Sparse(sparse) = &matrix {
            self.arrays.push_back(Array::RowLengths((0..rows).map(|row| sparse.row(row).0.len() as u32).collect()));
            self.arrays.push_back(Array::Columns(sparse.clone()));
        }
        self.arrays.push_back(Array::Cells(matrix));
        proto::Value { id, rows: rows as u64, cols: cols as u64, stored }
    }

    /// Appends distinct values, and returns their header.
    pub fn push_distinct(&mut self, id: ValueId, distinct: DistinctValues) -> proto::DistinctValues {
        let count = distinct.values().len() as u64;
        self.arrays.extend([Array::DistinctValues(distinct.clone()), Array::DistinctCounts(distinct)]);
        proto::DistinctValues { id, count }
    }

    /// Appends a share, and returns its header.
    pub fn push_share(&mut self, id: ValueId, share: Share) -> proto::Share {
        let words = share.0.len() as u64;
        self.arrays.push_back(Array::Share(share));
        proto::Share { id, words }
    }

    pub fn push_texts(&mut self, texts: TextList) {
        self.arrays.push_back(Array::Texts(texts));
    }
}

impl Iterator for Outgoing {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while let Some(array) = self.arrays.front().filter(|_| chunk.len() < CHUNK_BYTES) {
            let unsent = &array.bytes()[self.sent_of_first..];
            let taken = unsent.len().min(CHUNK_BYTES - chunk.len());
            chunk.extend_from_slice(&unsent[..taken]);
            self.sent_of_first += taken;
            if taken == unsent.len() {
                self.arrays.pop_front();
                self.sent_of_first = 0;
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    }
}

/// Announces one value of a payload.
pub enum Header {
    Matrix(proto::Value),
    Partial(MergeKind, proto::Value),
    Distinct(proto::DistinctValues),
    Share(proto::Share),
}

impl Header {
    /// The value's size in the payload, unless that overflows.
    fn bytes(&self) -> Option<u64> {
        match self {
            Self::Matrix(matrix) | Self::Partial(_, matrix) => match matrix.stored {
                Some(stored) => stored.checked_mul(12)?.checked_add(matrix.rows.checked_mul(4)?),
                None => matrix.rows.checked_mul(matrix.cols)?.checked_mul(8),
            },
            Self::Distinct(distinct) => distinct.count.checked_mul(16),
            Self::Share(share) => share.words.checked_mul(8),
        }
    }
}

/// The arrays of a matrix that is being received.
struct MatrixBuffers {
    shape: Shape,
    /// For a sparse matrix, the lengths of its rows and then its columns.
    positions: Option<[Buffer<u32>; 2]>,
    cells: Buffer<f64>,
}

impl MatrixBuffers {
    fn new(header: &proto::Value) -> Result<Self> {
        let shape = super::shape(header.rows, header.cols)?;
        let (positions, stored) = match header.stored.map(|stored| stored as usize) {
            Some(stored) => (Some([Buffer::filled(shape.rows, 0)?, Buffer::filled(stored, 0)?]), stored),
            None => (None, shape.cells()),
        };
        Ok(Self { shape, positions, cells: Buffer::filled(stored, 0.0)? })
    }

    fn finish(self) -> Result<Matrix> {
        let Some([lengths, columns]) = self.positions else { return Ok(Dense::new(self.shape, self.cells).into()) };
        ensure!(self.cells.iter().all(|&cell| needs_storing(cell)), "a sparse matrix stores a zero");
        let mut starts = Buffer::filled(self.shape.rows + 1, 0)?;
        for (row, &length) in lengths.iter().enumerate() {
            starts[row + 1] = starts[row] + length as usize;
        }
        Ok(Sparse::new(self.shape, starts, columns, self.cells.into())?.into())
    }
}

/// The arrays of a value that is being received, charged to the memory budget. Received bytes are not aligned, so they
/// are copied.
enum Buffers {
    Matrix(MatrixBuffers),
    Partial(MergeKind, MatrixBuffers),
    Distinct(Buffer<f64>, Buffer<u64>),
    Share(Buffer<u64>),
}

impl Buffers {
    fn new(header: &Header) -> Result<(ValueId, Self)> {
        Ok(match header {
            Header::Matrix(matrix) => (matrix.id, Self::Matrix(MatrixBuffers::new(matrix)?)),
            Header::Partial(kind, cells) => (cells.id, Self::Partial(*kind, MatrixBuffers::new(cells)?)),
            &Header::Distinct(proto::DistinctValues { id, count }) => {
                (id, Self::Distinct(Buffer::filled(count as usize, 0.0)?, Buffer::filled(count as usize, 0)?))
            }
            Header::Share(share) => (share.id, Self::Share(Buffer::filled(share.words as usize, 0)?)),
        })
    }

    /// The bytes of its arrays, in the order of the payload.
    fn arrays(&mut self) -> [&mut [u8]; 3] {
        match self {
            Self::Matrix(matrix) | Self::Partial(_, matrix) => match &mut matrix.positions {
                Some([lengths, columns]) => {
                    [cast_slice_mut(lengths), cast_slice_mut(columns), cast_slice_mut(&mut matrix.cells)]
                }
                None => [cast_slice_mut(&mut matrix.cells), &mut [], &mut []],
            },
            Self::Distinct(values, counts) => [cast_slice_mut(values), cast_slice_mut(counts), &mut []],
            Self::Share(words) => [cast_slice_mut(words), &mut [], &mut []],
        }
    }

    /// Copies from `chunk` to the bytes after the first `filled`. Returns how many bytes it took, and whether the value
    /// is now complete.
    fn fill(&mut self, mut filled: usize, chunk: &[u8]) -> (usize, bool) {
        let mut taken = 0;
        for array in self.arrays() {
            let skipped = filled.min(array.len());
            let count = (array.len() - skipped).min(chunk.len() - taken);
            array[skipped..][..count].copy_from_slice(&chunk[taken..][..count]);
            (filled, taken) = (filled - skipped, taken + count);
            if skipped + count < array.len() {
                return (taken, false);
            }
        }
        (taken, true)
    }

    fn finish(self, id: ValueId, received: &mut Received) -> Result<()> {
        let value = match self {
            Self::Matrix(matrix) => Output::Matrix(matrix.finish()?),
            Self::Partial(kind, cells) => Output::Partial(Partial::from_cells(kind, cells.finish()?)?),
            Self::Distinct(values, counts) => Output::Partial(Partial::Distinct(DistinctValues::new(values, counts)?)),
            Self::Share(words) => {
                received.shares.push((id, Share(words.into())));
                return Ok(());
            }
        };
        received.values.push((id, value));
        Ok(())
    }
}

/// All that a payload has brought, but for its texts.
#[derive(Default)]
pub struct Received {
    pub values: Vec<(ValueId, Output)>,
    pub shares: Vec<(ValueId, Share)>,
}

/// The values of a payload that is being received. If they are over a limit, their bytes are counted and dropped, so
/// that the stream stays usable.
pub struct Incoming {
    values: Result<Vec<(ValueId, Buffers)>>,
    /// The position of the value that the next byte belongs to, and how many of its bytes have come.
    current: usize,
    filled: usize,
    /// How many bytes are still to come.
    pub missing: u64,
}

impl Incoming {
    pub fn new(headers: Vec<Header>, max_bytes: u64) -> Result<Self> {
        let missing = headers.iter().try_fold(0u64, |total, header| total.checked_add(header.bytes()?));
        let missing = missing.ok_or_else(|| Error::invalid("the matrices are larger than any stream"))?;
        let values = if missing <= max_bytes {
            headers.iter().map(Buffers::new).collect()
        } else {
            let [size, limit] = [missing, max_bytes].map(|bytes| ByteSize(bytes).display().si());
            let message = format!("a request may bring {limit} of operands (`limits.request`), and this brings {size}");
            Err(Error::new(ErrorKind::TooLarge, message).with_help("send less, or ask its steward to raise the limit"))
        };
        Ok(Self { values, current: 0, filled: 0, missing })
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    pub fn feed(&mut self, mut chunk: &[u8]) -> Result<()> {
        ensure!(chunk.len() as u64 <= self.missing, "the payload is longer than its matrices");
        self.missing -= chunk.len() as u64;
        let Ok(values) = &mut self.values else { return Ok(()) };
        while !chunk.is_empty() {
            let (taken, is_full) = values[self.current].1.fill(self.filled, chunk);
            chunk = &chunk[taken..];
            (self.current, self.filled) =
                if is_full { (self.current + 1, 0) } else { (self.current, self.filled + taken) };
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Received> {
        let mut received = Received::default();
        self.values?.into_iter().try_for_each(|(id, buffers)| buffers.finish(id, &mut received))?;
        Ok(received)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matrices_survive_any_cut_into_chunks() {
        let dense =
            Matrix::from(Dense::from_fn(Shape::new(700, 300), |row, col| ((row * col) % 7 / 6) as f64).unwrap());
        let sparse = Matrix::from(dense.to_sparse().unwrap().into_owned()).slice_rows(3..650);
        let empty = Matrix::zeros(Shape::new(0, 5)).unwrap();
        let sent = [(1, empty.clone()), (2, sparse), (3, dense), (4, empty)];
        for cut in [1021, CHUNK_BYTES] {
            let mut chunks = Outgoing::default();
            let headers = sent.iter().map(|(id, matrix)| Header::Matrix(chunks.push_matrix(*id, matrix.clone())));
            let mut incoming = Incoming::new(headers.collect(), u64::MAX).unwrap();
            for chunk in chunks {
                for piece in chunk.chunks(cut) {
                    incoming.feed(piece).unwrap();
                }
            }
            assert!(incoming.is_complete());
            assert!(incoming.feed(&[0]).is_err());
            for ((id, got), (sent_id, sent)) in incoming.finish().unwrap().values.iter().zip(&sent) {
                let got = got.clone().into_matrix().unwrap();
                assert_eq!((id, got.is_sparse()), (sent_id, sent.is_sparse()));
                let (got, sent) = (got.to_dense().unwrap(), sent.to_dense().unwrap());
                assert_eq!((got.shape(), got.cells()), (sent.shape(), sent.cells()));
            }
        }
    }
}
