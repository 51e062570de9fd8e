//! A hash join, whose rows come in the order of the left side and then of the right.

use rayon::prelude::*;

use super::numbering::Numbering;
use super::{greatest, position};
use crate::kernel::pick::{NO_ROW, take_rows_or};
use crate::memory::{Buffer, PREFETCH_BATCH, prefetch};
use crate::op::{Gap, Join, KeyKind, Relationship, Side};
use crate::{Dense, Error, Matrix, Result, Shape, ensure};

const ROWS_PER_TASK: usize = 1 << 14;

pub fn match_keys(kinds: &[KeyKind], left: &Matrix, right: &Matrix, relationship: Relationship) -> Result<Matrix> {
    let (left, right) = (left.to_dense()?, right.to_dense()?);
    let mut index = Buffer::filled(left.shape().rows + right.shape().rows, 0.0)?;
    let (of_left, of_right) = index.split_at_mut(left.shape().rows);
    let mut numbering = Numbering::for_join(kinds, [&left, &right])?;
    let mut sides = [(left, &mut *of_left), (right, &mut *of_right)];
    // Only the shorter side's keys need a table.
    sides.sort_by_key(|(keys, _)| keys.shape().rows);
    let [(short, of_short), (long, of_long)] = sides;
    numbering.add(&short, of_short)?;
    numbering.look_up(&long, of_long);
    enforce(relationship, of_left, of_right, numbering.count())?;
    Ok(Dense::new(Shape::new(index.len(), 1), index).into())
}

/// Holds the matches of these many keys to a relationship.
fn enforce(relationship: Relationship, left: &mut [f64], right: &[f64], keys: usize) -> Result<()> {
    let (in_left, in_right) = (rows_with_each_key(left, keys)?, rows_with_each_key(right, keys)?);
    let is_wrong: fn(bool, bool) -> bool = match relationship {
        Relationship::NotManyToMany => |left, right| left && right,
        Relationship::OneToOne => |left, right| left || right,
        Relationship::OneToMany => |left, _| left,
        Relationship::ManyToOne => |_, right| right,
        Relationship::ManyToMany => return Ok(()),
        Relationship::Thinned => return thin(left, &in_right),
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
    Ok(())
}

/// Takes the match from each left row but the first, for the keys that repeat on the right.
fn thin(left: &mut [f64], in_right: &[u32]) -> Result<()> {
    let mut is_seen = Buffer::filled(in_right.len(), false)?;
    for number in left {
        if position(*number).is_some_and(|key| in_right[key] > 1 && std::mem::replace(&mut is_seen[key], true)) {
            *number = f64::NAN;
        }
    }
    Ok(())
}

fn rows_with_each_key(numbers: &[f64], keys: usize) -> Result<Buffer<u32>> {
    let mut counts = Buffer::filled(keys, 0)?;
    for key in numbers.iter().filter_map(|&number| position(number)) {
        counts[key] += 1;
    }
    Ok(counts)
}

/// The number of rows in a join, given the number of right rows with each key.
fn joined_rows(join: Join, left: &[f64], in_right: &[u32]) -> u64 {
    let matches = |&number: &f64| position(number).map_or(0, |key| u64::from(in_right[key]));
    left.iter().map(|number| matches(number).max(join.keeps_unmatched.into())).sum()
}

pub fn count_pairs(join: Join, index: &Matrix) -> Result<Matrix> {
    let index = index.to_dense()?;
    let (left, right) = index.cells().split_at(join.left_rows);
    Matrix::scalar(joined_rows(join, left, &rows_with_each_key(right, greatest(index.cells())?)?) as f64)
}

pub fn pair(join: Join, index: &Matrix, shape: Shape) -> Result<Matrix> {
    let index = index.to_dense()?;
    let (left, right) = index.cells().split_at(join.left_rows);
    let in_right = rows_with_each_key(right, greatest(index.cells())?)?;
    ensure!(joined_rows(join, left, &in_right) == shape.rows as u64, "a join does not have the stated number of rows");

    let (by_key, ends) = sorted_by_key(right, &in_right)?;
    let mut pairs = Buffer::filled(shape.cells(), 0.0)?;
    let mut rest = pairs.as_chunks_mut::<2>().0;
    let tasks = left.chunks(ROWS_PER_TASK).map(|left| {
        (left, rest.split_off_mut(..joined_rows(join, left, &in_right) as usize).expect("the rows were counted"))
    });
    Vec::from_iter(tasks).into_par_iter().enumerate().for_each(|(task, (left, pairs))| {
        let mut pairs = pairs.iter_mut();
        for (row, &number) in ((task * ROWS_PER_TASK) as u32 + 1..).zip(left) {
            let found = position(number).map_or(0..0, |key| (ends[key] - in_right[key]) as usize..ends[key] as usize);
            let no_match = (found.is_empty() && join.keeps_unmatched).then_some(f64::NAN);
            for other in by_key[found].iter().map(|&other| f64::from(other)).chain(no_match) {
                *pairs.next().expect("the rows were counted") = [row.into(), other];
            }
        }
    });
    Ok(Dense::new(shape, pairs).into())
}

/// A counting sort. It gives the rows that have a key, counted from 1, and where each key's rows end among them.
fn sorted_by_key(numbers: &[f64], counts: &[u32]) -> Result<(Buffer<u32>, Buffer<u32>)> {
    // Each key's end starts at its beginning, and moves up as it fills.
    let (mut ends, mut filled) = (Buffer::with_capacity(counts.len())?, 0);
    for &count in counts {
        ends.push(filled)?;
        filled += count;
    }
    let mut by_key = Buffer::filled(filled as usize, 0_u32)?;
    let mut places = Vec::with_capacity(PREFETCH_BATCH);
    for (batch, numbers) in numbers.chunks(PREFETCH_BATCH).enumerate() {
        let rows = ((batch * PREFETCH_BATCH) as u32 + 1..).zip(numbers);
        for (row, key) in rows.filter_map(|(row, &number)| Some((row, position(number)?))) {
            places.push((ends[key] as usize, row));
            ends[key] += 1;
        }
        prefetch(places.iter().map(|&(place, _)| by_key[place].into()));
        places.drain(..).for_each(|(place, row)| by_key[place] = row);
    }
    Ok((by_key, ends))
}

pub fn take(pairs: &Matrix, side: Side, table: &Matrix, gap: Gap) -> Result<Matrix> {
    let pairs = pairs.to_dense()?;
    let numbers = || pairs.cells().as_chunks::<2>().0.iter().map(|pair| pair[side as usize]);
    ensure!(!numbers().any(|number| number > table.shape().rows as f64), "a join is of a table with more rows");
    let rows = Buffer::collect(numbers().map(|number| position(number).map_or(NO_ROW, |row| row as u32)))?;
    take_rows_or(table, &rows, gap.cell())
}
