//! Products on the compressed form, at one look-up for each row and group.
//!
//! `X %*% V` multiplies each dictionary by `V`, and then every row gathers its entries' products. `t(X) %*% U` adds up
//! the rows of `U` by code, and then multiplies those sums by each dictionary. A plain factor with several columns is
//! taken in strips of one vector's width.
//!
//! Both add their terms in an order of their own, so what is not finite is worked out again from decompressed blocks.

use std::array;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;

use crate::check_cancelled;
use crate::data::BLOCK_ROWS;
use crate::data::Stored;
use crate::data::compressed::{BYTE_CODES, Codes, Compressed, Group};
use crate::exec::Partial;
use crate::exec::accumulator::Accumulator;
use crate::exec::pipeline::apply;
use crate::kernel::simd::{LANES, are_within, plus, vectorised};
use crate::memory::Buffer;
use crate::op::{Axis, Op};
use crate::{Dense, Matrix, Result, Shape};

/// How many cells of the plain factor are taken at a time, so that they stay in L1 beside the tables.
const SPAN_CELLS: usize = 2048;

/// How many byte-wide groups are taken at a time. They share one read of the plain factor, and their look-ups overlap.
const GROUPS_AT_ONCE: usize = 4;

/// The rows of a sum are split among the threads in at most `MAX_PARTS` parts. All but the last have at least
/// `LEAST_PART_ROWS` rows.
const MAX_PARTS: usize = 16;
const LEAST_PART_ROWS: usize = 1 << 15;

static CROSS: Op = Op::Cross { symmetric: false };

/// For each entry of a group's dictionary, `K` numbers.
struct Table<'a, const K: usize> {
    group: &'a Group,
    /// There are never fewer entries than a byte can name, so that byte-wide codes need no bounds check.
    entries: Buffer<[f64; K]>,
}

impl<'a, const K: usize> Table<'a, K> {
    fn zeros(group: &'a Group) -> Result<Self> {
        Ok(Self { group, entries: Buffer::filled(group.dictionary.shape().rows.max(BYTE_CODES), [0.0; K])? })
    }
}

/// The codes of these rows, if they are bytes.
fn bytes_of(group: &Group, rows: Range<usize>) -> Option<&[u8]> {
    let (codes, first) = group.codes.as_ref()?;
    if let Codes::Bytes(codes) = &**codes { Some(&codes[*first..][rows]) } else { None }
}

/// Puts the byte-wide groups first, and says how many they are.
fn byte_wide_first<const K: usize>(tables: &mut [Table<'_, K>]) -> usize {
    tables.sort_by_key(|table| bytes_of(table.group, 0..0).is_none());
    tables.partition_point(|table| bytes_of(table.group, 0..0).is_some())
}

/// The codes of byte-wide groups, with lengths that the compiler can see, so that it drops the bounds checks.
#[inline(always)]
fn codes_of<'a, const K: usize, const N: usize>(
    tables: &[Table<'a, K>; N],
    first: usize,
    rows: usize,
) -> [&'a [u8]; N] {
    let mut codes = [&[] as &[u8]; N];
    for next in 0..N {
        codes[next] = &bytes_of(tables[next].group, first..first + rows).expect("byte-wide groups come first")[..rows];
    }
    codes
}

/// Runs a loop over a strip of `K` columns, with wide vectors if `K` is above 1. For a single column they would bring
/// gather instructions, which are slower than loads. Each loop is a function of its own, so that it has the
/// registers to itself.
#[inline(never)]
fn for_width<const K: usize>(body: impl FnOnce()) {
    if K == 1 { body() } else { vectorised(body) }
}

/// `x %*% v`.
pub fn product(x: &Compressed, v: &Dense) -> Result<Matrix> {
    let shape = Shape::new(x.shape.rows, v.shape().cols);
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    if shape.cols == 1 {
        write_strip::<1>(x, v, 0, &mut out)?;
    } else {
        (0..shape.cols).step_by(LANES).try_for_each(|first| write_strip::<LANES>(x, v, first, &mut out))?;
    }
    if !are_within(&out, f64::MAX) {
        let v = Matrix::from(v.clone());
        let blocks = out.par_chunks_mut(BLOCK_ROWS * shape.cols).enumerate();
        blocks.filter(|(_, out)| !are_within(out, f64::MAX)).try_for_each(|(index, out)| {
            let rows = index * BLOCK_ROWS..index * BLOCK_ROWS + out.len() / shape.cols;
            apply(&Op::Product, &[&x.decompress(rows)?, &v]).map(|block| block.write_cells(out))
        })?;
    }
    Ok(Dense::new(shape, out).into())
}

/// Writes up to `K` columns of the product, from column `first` on.
fn write_strip<const K: usize>(x: &Compressed, v: &Dense, first: usize, out: &mut [f64]) -> Result<()> {
    let (width, span) = (v.shape().cols, SPAN_CELLS / K);
    let (mut tables, mut plain) = (Vec::new(), Vec::new());
    for group in x.groups.iter() {
        let factor = |at: usize, k: usize| v.row(group.columns[at]).get(first + k).copied().unwrap_or(0.0);
        let factors = Matrix::from(Dense::from_fn(Shape::new(group.columns.len(), K), factor)?);
        if group.codes.is_none() {
            plain.push((group, factors));
            continue;
        }
        let (mut table, products) =
            (Table::<K>::zeros(group)?, apply(&Op::Product, &[&group.dictionary.clone().into(), &factors])?);
        products.write_cells(&mut table.entries.as_flattened_mut()[..products.shape().cells()]);
        tables.push(table);
    }
    let byte_wide = byte_wide_first(&mut tables);

    out.par_chunks_mut(span * width).enumerate().with_min_len(8).try_for_each(|(index, out)| {
        let rows = index * span..index * span + out.len() / width;
        let mut sums = Buffer::filled(rows.len(), [0.0; K])?;
        gather(&tables, byte_wide, rows.clone(), &mut sums);
        for (group, factors) in &plain {
            let part = apply(&Op::Product, &[&group.rows(rows.clone())?, factors])?;
            sums.as_flattened_mut().iter_mut().zip(part.stored()).for_each(|(sum, part)| *sum += part);
        }
        for (out, sums) in out.chunks_exact_mut(width).zip(sums.iter()) {
            out[first..].iter_mut().zip(sums).for_each(|(out, sum)| *out = *sum);
        }
        Ok(())
    })
}

/// Adds to each row's sums the entries that its codes name.
fn gather<const K: usize>(tables: &[Table<'_, K>], byte_wide: usize, rows: Range<usize>, sums: &mut [[f64; K]]) {
    let (batches, rest) = tables[..byte_wide].as_chunks::<GROUPS_AT_ONCE>();
    for tables in batches {
        gather_bytes(tables, rows.start, sums);
    }
    for table in rest {
        gather_bytes(array::from_ref(table), rows.start, sums);
    }
    for Table { group, entries } in &tables[byte_wide..] {
        group.visit(
            rows.clone(),
            #[inline(always)]
            |run, code| {
                let entry = entries[code];
                for sum in &mut sums[run] {
                    *sum = plus(*sum, entry);
                }
            },
        );
    }
}

fn gather_bytes<const K: usize, const N: usize>(tables: &[Table<'_, K>; N], first: usize, sums: &mut [[f64; K]]) {
    for_width::<K>(
        #[inline(always)]
        || {
            let (codes, rows) = (codes_of(tables, first, sums.len()), 0..sums.len());
            let entries = tables.each_ref().map(|table| table.entries.first_chunk::<BYTE_CODES>().expect("padded"));
            for at in rows {
                let mut total = sums[at];
                for next in 0..N {
                    total = plus(total, entries[next][usize::from(codes[next][at])]);
                }
                sums[at] = total;
            }
        },
    );
}

/// `t(x) %*% u`. Of a `symmetric` result only the lower triangle is sure to be there.
pub fn cross(x: &Compressed, u: &Stored, symmetric: bool, cancelled: &AtomicBool) -> Result<Matrix> {
    let (rows, shape) = (x.shape.rows, Shape::new(x.shape.cols, u.shape().cols));
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    let part_rows = rows.div_ceil(MAX_PARTS).max(LEAST_PART_ROWS);
    for first in (0..shape.cols).step_by(LANES) {
        let columns = first..shape.cols.min(first + LANES);
        let strip = match u {
            _ if shape.cols <= LANES => u.clone(),
            Stored::Plain(_) | Stored::Streamed(_) => apply(&Op::Slice(Axis::Cols, columns), &[&u.whole()?])?.into(),
            Stored::Compressed(u) => Stored::Compressed(u.slice_columns(columns)?),
        };
        let is_needed = |group: &&Group| !symmetric || group.columns.iter().any(|&col| col >= first);
        let groups: Vec<&Group> = x.groups.iter().filter(is_needed).collect();
        let parts = (0..rows).into_par_iter().step_by(part_rows).map(|start| {
            check_cancelled(cancelled)?;
            let rows = start..rows.min(start + part_rows);
            if shape.cols == 1 {
                sum_part::<1>(&groups, &strip, rows)
            } else {
                sum_part::<LANES>(&groups, &strip, rows)
            }
        });
        for (group, sums) in parts.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            for (at, &col) in group.columns.iter().enumerate() {
                let out = &mut out[col * shape.cols..][first..shape.cols];
                out.iter_mut().zip(sums.stored_in_row(at)).for_each(|(out, sum)| *out += sum);
            }
        }
    }
    Ok(Dense::new(shape, out).into())
}

/// The partial result of `op`, a cross product, from decompressed blocks.
pub fn cross_by_blocks(op: &Op, [a, b]: [&Stored; 2], shape: Shape, cancelled: &AtomicBool) -> Result<Partial> {
    let (rows, mut sum) = (a.shape().rows, Accumulator::new(op, shape)?);
    for first in (0..rows).step_by(BLOCK_ROWS) {
        check_cancelled(cancelled)?;
        let block = first..rows.min(first + BLOCK_ROWS);
        sum.update(&[&a.rows(block.clone())?, &b.rows(block)?])?;
    }
    sum.into_partial()
}

/// Each group's share of `t(x) %*% strip` over these rows, `K` columns wide.
fn sum_part<'a, const K: usize>(
    groups: &[&'a Group],
    strip: &Stored,
    rows: Range<usize>,
) -> Result<Vec<(&'a Group, Matrix)>> {
    let (mut tables, mut uncoded) = (Vec::new(), Vec::new());
    for &group in groups {
        // An infinity times a sum is not the sum of its products with each term.
        if group.codes.is_some() && group.dictionary.cells().iter().all(|value| value.is_finite()) {
            tables.push(Table::<K>::zeros(group)?);
        } else {
            uncoded.push((group, Accumulator::new(&CROSS, Shape::new(group.columns.len(), K))?));
        }
    }
    let byte_wide = byte_wide_first(&mut tables);

    for first in rows.clone().step_by(SPAN_CELLS / K) {
        let span = first..rows.end.min(first + SPAN_CELLS / K);
        let mut terms = strip.rows(span.clone())?.to_dense()?.into_owned();
        if terms.shape().cols < K {
            terms = Dense::from_fn(Shape::new(span.len(), K), |row, k| terms.row(row).get(k).copied().unwrap_or(0.0))?;
        }
        scatter(&mut tables, byte_wide, span.clone(), terms.cells().as_chunks().0);
        let terms = Matrix::from(terms);
        uncoded.iter_mut().try_for_each(|(group, sum)| sum.update(&[&group.rows(span.clone())?, &terms]))?;
    }

    let coded = tables.iter().map(|Table { group, entries }| {
        let shape = Shape::new(group.dictionary.shape().rows, K);
        let sums = Matrix::from_cells(shape, &entries.as_flattened()[..shape.cells()])?;
        Ok((*group, apply(&CROSS, &[&group.dictionary.clone().into(), &sums])?))
    });
    coded.chain(uncoded.into_iter().map(|(group, sum)| Ok((group, sum.finish()?.into_matrix()?)))).collect()
}

/// Adds each row's terms to the entries that its codes name.
fn scatter<const K: usize>(tables: &mut [Table<'_, K>], byte_wide: usize, rows: Range<usize>, terms: &[[f64; K]]) {
    let (bytes, others) = tables.split_at_mut(byte_wide);
    let (batches, rest) = bytes.as_chunks_mut::<GROUPS_AT_ONCE>();
    for tables in batches {
        scatter_bytes(tables, rows.start, terms);
    }
    for table in rest {
        scatter_bytes(array::from_mut(table), rows.start, terms);
    }
    for Table { group, entries } in others {
        group.visit(
            rows.clone(),
            #[inline(always)]
            |run, code| {
                let mut sum = entries[code];
                for &term in &terms[run] {
                    sum = plus(sum, term);
                }
                entries[code] = sum;
            },
        );
    }
}

fn scatter_bytes<const K: usize, const N: usize>(tables: &mut [Table<'_, K>; N], first: usize, terms: &[[f64; K]]) {
    for_width::<K>(
        #[inline(always)]
        || {
            let (codes, rows) = (codes_of(tables, first, terms.len()), 0..terms.len());
            let entries = tables.each_mut().map(|table| table.entries.first_chunk_mut::<BYTE_CODES>().expect("padded"));
            for at in rows {
                let term = terms[at];
                for next in 0..N {
                    let entry = &mut entries[next][usize::from(codes[next][at])];
                    *entry = plus(*entry, term);
                }
            }
        },
    );
}
