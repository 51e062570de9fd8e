//! Passes over weighted columns. One pass serves a strip of neighbouring columns, since their cells lie side by side.

use std::ops::Range;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::coarse::{TILE_COLS, Tile};
use super::keys::key;
use super::survey::{Block, Entry, Findings, Survey};
use crate::data::streamed::{Segment, Spool, SpoolWriter};
use crate::data::{BLOCK_ROWS, Stored, common_pieces, spans};
use crate::kernel::arrange::{slice, transpose};
use crate::kernel::weights::check_weights;
use crate::memory::{self, Buffer, Reservation};
use crate::op::Axis;
use crate::{Dense, Matrix, Result};

/// So many pieces are parted into their columns at once, so that each column has enough for a write.
const PIECES_PER_WRITE: usize = 4;

/// An empty spool takes about as much memory as this many of its segments.
const SEGMENTS_PER_SPOOL: usize = 4;

/// A strip is so wide that a pass keeps about this many bytes, and at most one part in so many of the free budget.
const STRIP_BYTES: usize = 1 << 25;
const FREE_MEMORY_PER_STRIP: usize = 64;

/// Threads share a strip's rows in up to so many chunks, of at least so many rows.
const CHUNKS: usize = 16;
const MIN_CHUNK_ROWS: usize = 1 << 16;

/// The columns of a matrix, with the weights of its rows.
pub struct Columns<'a> {
    x: &'a Stored,
    weights: &'a Stored,
    /// Whether a row whose value or weight is NaN is absent.
    skips_nan: bool,
    /// If `x` is streamed and has several columns, a spool of each. Few columns' values fit in memory together, and each
    /// pass would otherwise read all the others with them.
    apart: Vec<Stored>,
    /// The memory of those spools' lists of segments.
    _room: Reservation,
}

impl<'a> Columns<'a> {
    pub fn new(x: &'a Stored, weights: &'a Stored, skips_nan: bool) -> Result<Self> {
        let (mut apart, mut room) = (Vec::new(), Reservation::default());
        if let Some(spill) = x.spill().filter(|_| x.shape().cols > 1) {
            let writes = spans(0..x.shape().rows, PIECES_PER_WRITE * x.piece_rows());
            room = Reservation::of::<(Segment, usize)>(
                (writes.len() + SEGMENTS_PER_SPOOL).saturating_mul(x.shape().cols),
            )?;
            let (file, mut segments) = (spill.storage.create()?, vec![Vec::new(); x.shape().cols]);
            for rows in writes {
                let by_column = transpose(&x.rows(rows)?)?;
                for (col, segments) in segments.iter_mut().enumerate() {
                    let mut writer = SpoolWriter::new(file.clone(), 1);
                    writer.push(transpose(&by_column.slice_rows(col..col + 1))?)?;
                    segments.extend(writer.finish()?);
                }
            }
            apart = segments.into_iter().map(|it| Spool::new(1, it).into_stored(None, spill)).collect::<Result<_>>()?;
        }
        Ok(Self { x, weights, skips_nan, apart, _room: room })
    }

    pub fn count(&self) -> usize {
        self.x.shape().cols
    }

    pub fn rows(&self) -> usize {
        self.x.shape().rows
    }

    /// What `work` gives for each column, strip by strip. It keeps about this many entries for each.
    pub fn by_strip<T: Send>(
        &self,
        entries: usize,
        work: impl Fn(&Strip, Range<usize>) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let bytes = STRIP_BYTES.min(memory::available() / FREE_MEMORY_PER_STRIP);
        let width = if self.apart.is_empty() { bytes / size_of::<Entry>() / (entries + BLOCK_ROWS) } else { 1 };
        let strips = Vec::from_iter(spans(0..self.count(), width)).into_par_iter().map(|cols| {
            let (x, own) = self.apart.get(cols.start).map_or((self.x, cols.clone()), |alone| (alone, 0..1));
            work(&Strip { x, cols: own, weights: self.weights, skips_nan: self.skips_nan }, cols)
        });
        Ok(strips.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

/// Neighbouring columns of values, with the weights of their rows.
pub struct Strip<'a> {
    x: &'a Stored,
    cols: Range<usize>,
    weights: &'a Stored,
    pub skips_nan: bool,
}

impl Strip<'_> {
    /// For each column, the values and weights in one row of each `stride`. The row varies, so that a pattern in the
    /// order of the rows does not mislead.
    pub fn sample(&self, stride: usize) -> Result<Vec<Buffer<Entry>>> {
        let mut samples = Vec::from_iter(self.cols.clone().map(|_| Buffer::new()));
        let row_of = |draw: usize| draw * stride + xxh3_64(&(draw as u64).to_le_bytes()) as usize % stride;
        let mut drawn = (0..).map(row_of).peekable();
        for rows in common_pieces(&[self.x, self.weights]) {
            let (x, weights) = (self.x.rows(rows.clone())?, self.weights.rows_or_broadcast(rows.clone())?);
            while let Some(row) = drawn.next_if(|&row| row < rows.end).map(|row| row - rows.start) {
                let weight = weights.get(row.min(weights.shape().rows - 1), 0);
                let (cells, first_col) = self.dense(x.slice_rows(row..row + 1))?;
                for (sample, &value) in samples.iter_mut().zip(&cells.cells()[first_col..]) {
                    if weight > 0.0 && !value.is_nan() {
                        sample.push((key(value), weight))?;
                    }
                }
            }
        }
        Ok(samples)
    }

    /// The findings of surveys, each of the column at this position in the strip. They follow from the rows alone, and not
    /// from the threads or the strip's width.
    pub fn survey(&self, surveys: &[(usize, Survey)]) -> Result<Vec<Findings>> {
        let rows = if surveys.is_empty() { 0 } else { self.x.shape().rows };
        let chunks = spans(0..rows, rows.div_ceil(CHUNKS).max(MIN_CHUNK_ROWS).next_multiple_of(BLOCK_ROWS));
        let parts = Vec::from_iter(chunks).into_par_iter().map(|rows| self.survey_rows(surveys, rows));
        let mut parts = parts.collect::<Result<Vec<_>>>()?.into_iter();
        let mut all = parts.next().map_or_else(|| self.survey_rows(surveys, 0..0), Ok)?;
        let mut later = Vec::from_iter(parts.map(Vec::into_iter));
        for first in &mut all {
            first.absorb(later.iter_mut().filter_map(Iterator::next).collect())?;
        }
        Ok(all)
    }

    fn survey_rows(&self, surveys: &[(usize, Survey)], rows: Range<usize>) -> Result<Vec<Findings>> {
        let mut found = surveys.iter().map(|(_, survey)| survey.start()).collect::<Result<Vec<_>>>()?;
        let (mut tile, mut room, mut weights) = (Tile::new(), [0; _], [0.0; BLOCK_ROWS]);
        for piece in spans(rows, self.x.piece_rows().max(BLOCK_ROWS)) {
            let (x, given) = (self.x.rows(piece.clone())?, self.weights.rows_or_broadcast(piece.clone())?);
            // Every pass checks this, since a row that was skipped for its sign would still count towards `min_rows`.
            check_weights(&given)?;
            let given = given.to_dense()?;
            for rows in spans(0..piece.len(), BLOCK_ROWS) {
                let weights = self.weights_of(&given, rows.clone(), &mut weights);
                let (block, first_col) = self.dense(x.slice_rows(rows.clone()))?;
                let mut turned = 0..0;
                for (&(col, ref survey), found) in surveys.iter().zip(&mut found) {
                    if !turned.contains(&col) {
                        turned = col - col % TILE_COLS..self.cols.len().min((col / TILE_COLS + 1) * TILE_COLS);
                        tile.fill(&block, first_col + turned.start, turned.len());
                    }
                    let (coarse, cells) = (tile.column(col % TILE_COLS), &block.cells()[first_col + col..]);
                    survey.add(
                        found,
                        Block { coarse, cells: (cells, block.shape().cols), rows: rows.len(), weights },
                        &mut room,
                    )?;
                }
            }
        }
        Ok(found)
    }

    /// A dense block with the strip's cells, and the first of its columns that is the strip's.
    fn dense(&self, block: Matrix) -> Result<(Dense, usize)> {
        match block {
            Matrix::Dense(block) => Ok((block, self.cols.start)),
            Matrix::Sparse(_) => Ok((slice(&block, Axis::Cols, self.cols.clone())?.to_dense()?.into_owned(), 0)),
        }
    }

    /// The weights of a block of the rows that `given` is for, or None if they are all 1.
    fn weights_of<'w>(&self, given: &Dense, rows: Range<usize>, out: &'w mut [f64]) -> Option<&'w [f64]> {
        let out = &mut out[..rows.len()];
        match given.cells() {
            [1.0] => return None,
            &[common] => out.fill(common),
            each => out.copy_from_slice(&each[rows]),
        }
        out.iter_mut().filter(|weight| self.skips_nan && weight.is_nan()).for_each(|weight| *weight = 0.0);
        Some(out)
    }
}
