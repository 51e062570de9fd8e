//! A hash join, whose rows come in the order of the left side and then of the right.

use std::ops::Range;

use rayon::prelude::*;

use super::by_sorting::{self, or_by_sorting};
use super::numbering::Numbering;
use super::{for_pieces, greatest, position};
use crate::data::Stored;
use crate::data::streamed::{Collector, Spill};
use crate::kernel::pick::{NO_ROW, take_rows_or};
use crate::memory::{Buffer, PREFETCH_BATCH, prefetch};
use crate::op::{Gap, Join, KeyKind, Relationship, Side};
use crate::{Error, Matrix, Result, Shape, ensure};

const ROWS_PER_TASK: usize = 1 << 14;

pub fn match_keys(kinds: &[KeyKind], left: &Stored, right: &Stored, relationship: Relationship) -> Result<Stored> {
    let spill = Spill::of([left, right]);
    let by_sorting =
        |spill: &Spill| by_sorting::number(&Numbering::for_join(kinds, [left, right])?, &[left, right], spill);
    enforce(
        relationship,
        or_by_sorting(match_in_table(kinds, left, right, spill), spill, by_sorting)?,
        left.shape().rows,
    )
}

fn match_in_table(kinds: &[KeyKind], left: &Stored, right: &Stored, spill: Option<&Spill>) -> Result<Stored> {
    let (left_rows, right_rows) = (left.shape().rows, right.shape().rows);
    let mut index = Collector::new(Shape::new(left_rows + right_rows, 1), spill)?;
    let mut numbering = Numbering::for_join(kinds, [left, right])?;
    let add = |numbering: &mut Numbering, keys: &Stored, out: &mut Collector| {
        for_pieces(keys, 0..keys.shape().rows, |_, keys| numbering.add(keys, out.next_rows(keys.shape().rows)?))
    };
    let look_up = |numbering: &Numbering, keys: &Stored, out: &mut Collector| {
        for_pieces(keys, 0..keys.shape().rows, |_, keys| {
            out.next_rows(keys.shape().rows).map(|out| numbering.look_up(keys, out))
        })
    };
    // Only the shorter side's keys need a table.
    if left_rows <= right_rows {
        add(&mut numbering, left, &mut index)?;
        look_up(&numbering, right, &mut index)?;
    } else {
        let mut of_right = Collector::new(Shape::new(right_rows, 1), spill)?;
        add(&mut numbering, right, &mut of_right)?;
        look_up(&numbering, left, &mut index)?;
        for_pieces(&of_right.finish()?, 0..right_rows, |_, numbers| {
            index.next_rows(numbers.shape().rows).map(|out| out.copy_from_slice(numbers.cells()))
        })?;
    }
    index.finish()
}

/// Holds the matches in an index to a relationship.
fn enforce(relationship: Relationship, index: Stored, left_rows: usize) -> Result<Stored> {
    let keys = greatest(&index)?;
    let in_left = rows_with_each_key(&index, 0..left_rows, keys)?;
    let in_right = rows_with_each_key(&index, left_rows..index.shape().rows, keys)?;
    let is_wrong: fn(bool, bool) -> bool = match relationship {
        Relationship::NotManyToMany => |left, right| left && right,
        Relationship::OneToOne => |left, right| left || right,
        Relationship::OneToMany => |left, _| left,
        Relationship::ManyToOne => |_, right| right,
        Relationship::ManyToMany => return Ok(index),
        Relationship::Thinned => return thin(&index, left_rows, &in_right),
    };
    let mut counts = in_left.iter().zip(in_right.iter());
    if counts.any(|(&left, &right)| left > 0 && right > 0 && is_wrong(left > 1, right > 1)) {
        let cause = match relationship {
            Relationship::NotManyToMany => "both tables, so the join is many-to-many",
            _ => "a table in which `relationship` allows it only one",
        };
        return Err(Error::invalid(format!("a key is in several rows of {cause}")).with_help(
            "join by more keys, or `summarise` a table first; to pair all such rows, state \
             `relationship=\"many-to-many\"`",
        ));
    }
    Ok(index)
}

/// Takes the match from each left row but the first, for the keys that repeat on the right.
fn thin(index: &Stored, left_rows: usize, in_right: &[u32]) -> Result<Stored> {
    let (mut is_seen, mut out) =
        (Buffer::filled(in_right.len(), false)?, Collector::new(index.shape(), index.spill())?);
    for_pieces(index, 0..index.shape().rows, |first, numbers| {
        for ((row, &number), out) in (first..).zip(numbers.cells()).zip(out.next_rows(numbers.shape().rows)?) {
            let repeats = |key: usize| in_right[key] > 1 && std::mem::replace(&mut is_seen[key], true);
            *out = if row < left_rows && position(number).is_some_and(repeats) { f64::NAN } else { number };
        }
        Ok(())
    })?;
    out.finish()
}

fn rows_with_each_key(index: &Stored, rows: Range<usize>, keys: usize) -> Result<Buffer<u32>> {
    let mut counts = Buffer::filled(keys, 0)?;
    for_pieces(index, rows, |_, numbers| {
        numbers.cells().iter().filter_map(|&number| position(number)).for_each(|key| counts[key] += 1);
        Ok(())
    })?;
    Ok(counts)
}

/// The number of rows in a join, given the number of right rows with each key.
fn joined_rows(join: Join, left: &[f64], in_right: &[u32]) -> u64 {
    let matches = |&number: &f64| position(number).map_or(0, |key| u64::from(in_right[key]));
    left.iter().map(|number| matches(number).max(join.keeps_unmatched.into())).sum()
}

/// The number of rows in a join, and the number of right rows with each key.
fn count(join: Join, index: &Stored) -> Result<(u64, Buffer<u32>)> {
    let (mut total, in_right) = (0, rows_with_each_key(index, join.left_rows..index.shape().rows, greatest(index)?)?);
    for_pieces(index, 0..join.left_rows, |_, left| {
        total += joined_rows(join, left.cells(), &in_right);
        Ok(())
    })?;
    Ok((total, in_right))
}

pub fn count_pairs(join: Join, index: &Stored) -> Result<Matrix> {
    Matrix::scalar(count(join, index)?.0 as f64)
}

pub fn pair(join: Join, index: &Stored, shape: Shape) -> Result<Stored> {
    let (rows, in_right) = count(join, index)?;
    ensure!(rows == shape.rows as u64, "a join does not have the stated number of rows");

    let (by_key, ends) = sorted_by_key(index, join.left_rows..index.shape().rows, &in_right)?;
    let fill = |first: usize, left: &[f64], pairs: &mut [[f64; 2]]| {
        let mut pairs = pairs.iter_mut();
        for (row, &number) in (first as u32 + 1..).zip(left) {
            let found = position(number).map_or(0..0, |key| (ends[key] - in_right[key]) as usize..ends[key] as usize);
            let no_match = (found.is_empty() && join.keeps_unmatched).then_some(f64::NAN);
            for other in by_key[found].iter().map(|&other| f64::from(other)).chain(no_match) {
                *pairs.next().expect("the rows were counted") = [row.into(), other];
            }
        }
    };
    let mut pairs = Collector::new(shape, index.spill())?;
    for_pieces(index, 0..join.left_rows, |first, left| {
        let tasks = left.cells().chunks(ROWS_PER_TASK);
        let counts = Vec::from_iter(tasks.clone().map(|left| joined_rows(join, left, &in_right) as usize));
        let mut rest = pairs.next_rows(counts.iter().sum())?.as_chunks_mut::<2>().0;
        let shares = counts.iter().map(|&count| rest.split_off_mut(..count).expect("the rows were counted"));
        let tasks = Vec::from_iter(tasks.zip(shares)).into_par_iter().enumerate();
        tasks.for_each(|(task, (left, pairs))| fill(first + task * ROWS_PER_TASK, left, pairs));
        Ok(())
    })?;
    pairs.finish()
}

/// A counting sort of some rows of an index. It gives those that have a key, counted from 1, and where each key's rows
/// end among them.
fn sorted_by_key(index: &Stored, rows: Range<usize>, counts: &[u32]) -> Result<(Buffer<u32>, Buffer<u32>)> {
    // Each key's end starts at its beginning, and moves up as it fills.
    let (mut ends, mut filled) = (Buffer::with_capacity(counts.len())?, 0);
    for &count in counts {
        ends.push(filled)?;
        filled += count;
    }
    let mut by_key = Buffer::filled(filled as usize, 0_u32)?;
    let mut places = Vec::with_capacity(PREFETCH_BATCH);
    for_pieces(index, rows, |first, numbers| {
        for (batch, numbers) in numbers.cells().chunks(PREFETCH_BATCH).enumerate() {
            let rows = ((first + batch * PREFETCH_BATCH) as u32 + 1..).zip(numbers);
            for (row, key) in rows.filter_map(|(row, &number)| Some((row, position(number)?))) {
                places.push((ends[key] as usize, row));
                ends[key] += 1;
            }
            prefetch(places.iter().map(|&(place, _)| by_key[place].into()));
            places.drain(..).for_each(|(place, row)| by_key[place] = row);
        }
        Ok(())
    })?;
    Ok((by_key, ends))
}

pub fn take(pairs: &Matrix, side: Side, table: &Stored, gap: Gap) -> Result<Matrix> {
    let pairs = pairs.to_dense()?;
    let numbers = || pairs.cells().chunks_exact(pairs.shape().cols).map(|pair| pair[side as usize]);
    ensure!(!numbers().any(|number| number > table.shape().rows as f64), "a join is of a table with more rows");
    let rows = Buffer::collect(numbers().map(|number| position(number).map_or(NO_ROW, |row| row as u32)))?;
    take_rows_or(table, &rows, gap.cell())
}
