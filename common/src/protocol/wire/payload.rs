//! The cells of matrices as a stream of raw chunks.

use std::collections::VecDeque;

use bytemuck::{cast_slice, cast_slice_mut};
use bytes::Bytes;
use bytesize::ByteSize;
use fedra_proto::{self as proto, CHUNK_BYTES};

use crate::data::frame::TextList;
use crate::memory::Buffer;
use crate::protocol::udf::ValueId;
use crate::{Dense, Error, ErrorKind, Matrix, Result, Shape, Sparse, ensure};

const _: () =
    assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")), "cells are sent as they lie in memory");

/// One array of a matrix, which lends its bytes without a copy.
enum Array {
    Counts(Vec<u32>),
    Columns(Sparse),
    Values(Matrix),
    Texts(TextList),
}

impl Array {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Counts(counts) => cast_slice(counts),
            Self::Columns(sparse) => cast_slice(sparse.columns()),
            Self::Values(matrix) => cast_slice(matrix.stored()),
            Self::Texts(texts) => &texts.0,
        }
    }
}

/// Yields the chunks one at a time, so that sending never doubles a matrix.
pub struct Outgoing {
    arrays: VecDeque<Array>,
    sent_of_first: usize,
}

impl Outgoing {
    pub fn new(values: Vec<(ValueId, Matrix)>) -> (Vec<proto::Value>, Self) {
        let mut arrays = VecDeque::new();
        let headers = values.into_iter().map(|(id, matrix)| {
            let Shape { rows, cols } = matrix.shape();
            let stored = matrix.is_sparse().then_some(matrix.stored().len() as u64);
            if let Matrix::Sparse(sparse) = &matrix {
                arrays.push_back(Array::Counts((0..rows).map(|row| sparse.row(row).0.len() as u32).collect()));
                arrays.push_back(Array::Columns(sparse.clone()));
            }
            arrays.push_back(Array::Values(matrix));
            proto::Value { id, rows: rows as u64, cols: cols as u64, stored }
        });
        (headers.collect(), Self { arrays, sent_of_first: 0 })
    }

    pub fn followed_by(mut self, texts: TextList) -> Self {
        self.arrays.push_back(Array::Texts(texts));
        self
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

/// A matrix that is being filled. Received bytes are not aligned, so they are copied.
struct Room {
    id: ValueId,
    shape: Shape,
    /// For a sparse matrix, its rows' counts and then its columns.
    positions: Option<[Buffer<u32>; 2]>,
    values: Buffer<f64>,
}

impl Room {
    fn new(header: &proto::Value) -> Result<Self> {
        let shape = super::shape(header.rows, header.cols)?;
        let stored = header.stored.map(|stored| stored as usize);
        let positions =
            stored.map(|stored| Ok::<_, Error>([Buffer::filled(shape.rows, 0)?, Buffer::filled(stored, 0)?]));
        Ok(Self {
            id: header.id,
            shape,
            positions: positions.transpose()?,
            values: Buffer::filled(stored.unwrap_or(shape.cells()), 0.0)?,
        })
    }

    /// Copies from `chunk` to the bytes after the first `filled`. Returns how many it took, and if it is then full.
    fn fill(&mut self, mut filled: usize, chunk: &[u8]) -> (usize, bool) {
        let positions = self.positions.iter_mut().flatten().map(|array| cast_slice_mut::<u32, u8>(array));
        let mut taken = 0;
        for array in positions.chain([cast_slice_mut(&mut self.values)]) {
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

    fn finish(self) -> Result<(ValueId, Matrix)> {
        let Some([counts, columns]) = self.positions else {
            return Ok((self.id, Dense::new(self.shape, self.values).into()));
        };
        ensure!(
            self.values.iter().all(|&value| crate::data::matrix::needs_storing(value)),
            "a sparse matrix stores a zero"
        );
        let mut starts = Buffer::filled(self.shape.rows + 1, 0)?;
        counts.iter().enumerate().for_each(|(row, &count)| starts[row + 1] = starts[row] + count as usize);
        Ok((self.id, Sparse::new(self.shape, starts, columns, self.values.into())?.into()))
    }
}

/// Where the matrices are over a limit, their bytes are counted and dropped, so the stream stays usable.
pub struct Incoming {
    rooms: Result<Vec<Room>>,
    current: usize,
    filled: usize,
    pub missing: u64,
}

impl Incoming {
    pub fn new(headers: &[proto::Value], max_bytes: u64) -> Result<Self> {
        let bytes = |header: &proto::Value| match header.stored {
            Some(stored) => stored.checked_mul(12)?.checked_add(header.rows.checked_mul(4)?),
            None => header.rows.checked_mul(header.cols)?.checked_mul(8),
        };
        let missing = headers.iter().try_fold(0u64, |total, header| total.checked_add(bytes(header)?));
        let missing = missing.ok_or_else(|| Error::invalid("the matrices are larger than any stream"))?;
        let rooms = if missing <= max_bytes {
            headers.iter().map(Room::new).collect()
        } else {
            let [size, limit] = [missing, max_bytes].map(|bytes| ByteSize(bytes).display().si());
            let message = format!("a request may bring {limit} of operands (`limits.request`), and this brings {size}");
            Err(Error::new(ErrorKind::TooLarge, message).with_help("send less, or ask its steward to raise the limit"))
        };
        Ok(Self { rooms, current: 0, filled: 0, missing })
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    pub fn feed(&mut self, mut chunk: &[u8]) -> Result<()> {
        ensure!(chunk.len() as u64 <= self.missing, "the payload is longer than its matrices");
        self.missing -= chunk.len() as u64;
        let Ok(rooms) = &mut self.rooms else { return Ok(()) };
        while !chunk.is_empty() {
            let (taken, is_full) = rooms[self.current].fill(self.filled, chunk);
            chunk = &chunk[taken..];
            (self.current, self.filled) =
                if is_full { (self.current + 1, 0) } else { (self.current, self.filled + taken) };
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<(ValueId, Matrix)>> {
        self.rooms?.into_iter().map(Room::finish).collect()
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
        let sent = vec![(1, empty.clone()), (2, sparse), (3, dense), (4, empty)];
        for cut in [1021, CHUNK_BYTES] {
            let (headers, chunks) = Outgoing::new(sent.clone());
            let mut incoming = Incoming::new(&headers, u64::MAX).unwrap();
            chunks.for_each(|chunk| chunk.chunks(cut).for_each(|piece| incoming.feed(piece).unwrap()));
            assert!(incoming.is_complete());
            assert!(incoming.feed(&[0]).is_err());
            for ((id, got), (sent_id, sent)) in incoming.finish().unwrap().iter().zip(&sent) {
                assert_eq!((id, got.is_sparse()), (sent_id, sent.is_sparse()));
                assert_eq!(got.to_dense().unwrap().view(), sent.to_dense().unwrap().view());
            }
        }
    }
}
