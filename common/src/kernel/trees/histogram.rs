//! Sums of gradients by node, feature and bin.
//!
//! The sums of one node are too many for the nearest cache, and its rows lie scattered. So the rows are first sorted by
//! node, a run at a time. Then each task adds one cell's features for one node, and reads only consecutive memory.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;

use super::whole;
use crate::data::{Stored, common_pieces, spans};
use crate::kernel::simd::vectorised;
use crate::memory::Buffer;
use crate::op::{BIN_FIELDS, BINS_PER_CELL, Histogram, ONE_PERSON};
use crate::{Dense, Matrix, Result, Shape, check_cancelled};

/// The rows that one thread sorts at a time.
const RUN_ROWS: usize = 1 << 13;

/// About how many cells are held in sorted runs at once.
const SORTED_CELLS: usize = 1 << 20;

/// What a row adds to a bin, padded to the width of a vector.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Terms([f64; 4]);

/// The rows of a run that are at any of the nodes, in the order of those.
struct SortedRun {
    /// Where each node's rows begin, and last where they all end.
    starts: Buffer<u32>,
    terms: Buffer<Terms>,
    /// The rows' bins, cell by cell.
    bins: Buffer<u64>,
}

pub fn histogram(op: &Histogram, inputs: &[&Stored], shape: Shape, cancelled: &AtomicBool) -> Result<Matrix> {
    // A row at none of the nodes gets the position after the last.
    let mut positions = Buffer::filled(op.nodes[op.nodes.len() - 1] as usize + 2, op.nodes.len() as u32)?;
    op.nodes.iter().zip(0..).for_each(|(&node, position)| positions[node as usize] = position);
    let mut sums = Buffer::filled(shape.cells(), 0.0)?;
    let sorted_rows = (SORTED_CELLS / (inputs[0].shape().cols + 4)).max(1);
    for rows in common_pieces(inputs).flat_map(|piece| spans(piece, sorted_rows)) {
        check_cancelled(cancelled)?;
        let dense = |input: &&Stored| Ok(input.rows_or_broadcast(rows.clone())?.to_dense()?.into_owned());
        let piece = inputs.iter().map(dense).collect::<Result<Vec<_>>>()?;
        let runs = Vec::from_iter(spans(0..rows.len(), RUN_ROWS)).into_par_iter();
        let runs = runs.map(|run| SortedRun::of(op, &positions, &piece, run)).collect::<Result<Vec<_>>>()?;
        sums.par_chunks_mut(shape.cols).enumerate().for_each(|(node, mut sums)| {
            if runs.iter().all(|run| run.rows_at(node).is_empty()) {
                return;
            }
            let parts = op.bins.chunks(BINS_PER_CELL).map(|bins| {
                let length = BIN_FIELDS * bins.iter().sum::<u32>() as usize;
                (bins, sums.split_off_mut(..length).expect("the shape rule has counted the bins"))
            });
            let parts = Vec::from_iter(parts).into_par_iter().enumerate();
            parts.for_each(|(cell, (bins, sums))| add_cell(&runs, node, cell, bins, sums));
        });
    }
    Ok(Dense::new(shape, sums).into())
}

impl SortedRun {
    fn of(op: &Histogram, positions: &[u32], piece: &[Dense], rows: Range<usize>) -> Result<Self> {
        // A single cell stands for all rows.
        let column = |input: usize| {
            let cells = piece.get(input).map_or(&[ONE_PERSON][..], Dense::cells);
            move |row: usize| cells[row.min(cells.len() - 1)]
        };
        let (node, count) = (column(1), op.nodes.len());
        let position = |row| positions[(whole(node(row)) as usize).min(positions.len() - 1)];

        // Whether a row is wanted is as good as random, so it is listed without a branch.
        let (mut wanted, mut length) = (Buffer::filled(rows.len(), (0, 0))?, 0);
        for row in rows {
            wanted[length] = (row as u32, position(row));
            length += usize::from((wanted[length].1 as usize) < count);
        }
        let mut starts = Buffer::filled(count + 2, 0)?;
        wanted[..length].iter().for_each(|&(_, position)| starts[position as usize + 2] += 1);
        (1..count + 2).for_each(|position| starts[position] += starts[position - 1]);

        let (cells, cols) = (piece[0].cells(), piece[0].shape().cols);
        let (mut terms, mut bins) = (Buffer::filled(length, Terms([0.0; 4]))?, Buffer::filled(length * cols, 0)?);
        let (gradient, curvature, person, [for_gradients, for_curvatures]) =
            (column(2), column(3), column(4), op.scales);
        let (wanted, next, sorted_terms, sorted_bins) = (&wanted[..length], &mut starts[1..], &mut *terms, &mut *bins);
        vectorised(
            #[inline(always)]
            || {
                for &(row, position) in wanted {
                    let (row, place) = (row as usize, next[position as usize] as usize);
                    next[position as usize] += 1;
                    let scaled = [gradient(row) * for_gradients.0, curvature(row) * for_curvatures.0, person(row), 0.0];
                    sorted_terms[place] = Terms(scaled.map(f64::round_ties_even));
                    for (cell, &packed) in cells[row * cols..][..cols].iter().enumerate() {
                        sorted_bins[cell * length + place] = whole(packed);
                    }
                }
            },
        );
        Ok(Self { starts, terms, bins })
    }

    fn rows_at(&self, node: usize) -> Range<usize> {
        self.starts[node] as usize..self.starts[node + 1] as usize
    }
}

/// Adds a node's rows to the sums of the features in one cell, which have so many `bins`.
fn add_cell(runs: &[SortedRun], node: usize, cell: usize, bins: &[u32], mut sums: &mut [f64]) {
    let mut own = [[Terms([0.0; 4]); 256]; BINS_PER_CELL];
    vectorised(
        #[inline(always)]
        || {
            for run in runs {
                let (rows, packed) = (run.rows_at(node), &run.bins[cell * run.terms.len()..]);
                for (&Terms(terms), packed) in run.terms[rows.clone()].iter().zip(&packed[rows]) {
                    for (feature, bin) in own.iter_mut().zip(packed.to_le_bytes()).take(bins.len()) {
                        let Terms(sum) = &mut feature[usize::from(bin)];
                        *sum = crate::kernel::simd::plus(*sum, terms);
                    }
                }
            }
        },
    );
    for (feature, &count) in own.iter().zip(bins) {
        let sums = sums.split_off_mut(..BIN_FIELDS * count as usize).expect("there are sums for each feature");
        for (sums, Terms(own)) in sums.as_chunks_mut::<BIN_FIELDS>().0.iter_mut().zip(feature) {
            sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
        }
    }
}
