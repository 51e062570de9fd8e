//! The form of a site's replies, and how they merge. Counts, samples and lists take only the cells that they need,
//! so that the shape in a site's audit log says how much left.

use super::CompensatedSum;
use crate::data::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::op::{BRACKET_FIELDS, QuantileQuery};
use crate::{Dense, Error, Matrix, Result, Shape};

/// Encodes all searches' counts as one column or, if that is shorter, as a row of position and count for each that is
/// not zero.
pub fn counts(answers: &[Buffer<f64>]) -> Result<Matrix> {
    let all = Buffer::collect_all(answers.iter().flat_map(|counts| counts.iter().copied()))?;
    let non_zeros = all.iter().enumerate().filter(|&(_, &count)| count != 0.0);
    let pairs = Buffer::collect_all(non_zeros.flat_map(|(at, &count)| [at as f64, count]))?;
    Ok(if pairs.len() < all.len() { in_rows_of(2, pairs) } else { in_rows_of(1, all) })
}

/// Encodes lists as one column: the length of each search's list, and then the lists. It has no cells if all are empty.
pub fn lists(answers: &[Buffer<f64>]) -> Result<Matrix> {
    if answers.iter().all(|list| list.is_empty()) {
        return Ok(in_rows_of(1, Buffer::new()));
    }
    let lengths = answers.iter().map(|list| list.len() as f64);
    Ok(in_rows_of(1, Buffer::collect_all(lengths.chain(answers.iter().flat_map(|list| list.iter().copied())))?))
}

fn in_rows_of(cols: usize, cells: Buffer<f64>) -> Matrix {
    Dense::new(Shape::new(cells.len() / cols, cols), cells).into()
}

/// The result of a query from the replies of all ranges, in range order.
pub fn merge(query: QuantileQuery, shape: Shape, replies: &[&Matrix]) -> Result<Matrix> {
    match query {
        QuantileQuery::Direct => match replies {
            [only] if only.shape() == shape => Ok((*only).clone()),
            _ => Err(malformed()),
        },
        QuantileQuery::Bracket => merge_brackets(shape, replies),
        QuantileQuery::Count => merge_counts(shape, replies),
        QuantileQuery::CoarseSample | QuantileQuery::FineSample | QuantileQuery::List => merge_lists(shape, replies),
    }
}

fn malformed() -> Error {
    Error::invalid("a site's reply does not fit the search for quantiles")
}

fn merge_brackets(shape: Shape, replies: &[&Matrix]) -> Result<Matrix> {
    if replies.iter().any(|reply| reply.shape() != shape) {
        return Err(malformed());
    }
    let merged = Dense::from_fn(shape, |row, col| {
        let cells = replies.iter().map(|reply| reply.get(row, col));
        // A site with no weight has NaN for its bounds, which `min` and `max` pass over.
        match col.checked_sub(BRACKET_FIELDS) {
            None => {
                let mut sum = CompensatedSum::default();
                cells.for_each(|cell| sum.add(cell));
                sum.value()
            }
            Some(bound) if bound % 2 == 0 => cells.fold(f64::NAN, f64::min),
            Some(_) => cells.fold(f64::NAN, f64::max),
        }
    });
    Ok(merged?.into())
}

fn merge_counts(shape: Shape, replies: &[&Matrix]) -> Result<Matrix> {
    let mut sums = Buffer::new();
    for reply in replies {
        for row in 0..reply.shape().rows {
            let (at, count) = match reply.shape().cols {
                1 => (row, reply.get(row, 0)),
                2 => (reply.get(row, 0) as usize, reply.get(row, 1)),
                _ => return Err(malformed()),
            };
            if at >= shape.cols {
                return Err(malformed());
            }
            while sums.len() <= at {
                sums.push(CompensatedSum::default())?;
            }
            sums[at].add(count);
        }
    }
    let mut out = SparseBuilder::new(shape, sums.len())?;
    for (at, sum) in sums.iter().enumerate() {
        out.push(at, sum.value())?;
    }
    Ok(out.finish()?.into())
}

/// A row for each search, with the values of the sites' lists in rising order, each followed by its weight.
fn merge_lists(shape: Shape, replies: &[&Matrix]) -> Result<Matrix> {
    let mut entries = Buffer::new();
    for reply in replies.iter().filter(|reply| reply.shape().cells() > 0) {
        let reply = reply.to_dense()?;
        let (lengths, mut rest) = reply.cells().split_at_checked(shape.rows).ok_or_else(malformed)?;
        for (search, &length) in lengths.iter().enumerate() {
            let list = rest.split_off(..length as usize).ok_or_else(malformed)?;
            let (pairs, []) = list.as_chunks() else { return Err(malformed()) };
            entries.extend(pairs.iter().map(|&[value, weight]| (search, value, weight)))?;
        }
        if !rest.is_empty() {
            return Err(malformed());
        }
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2)));
    let mut out = SparseBuilder::new(shape, 2 * entries.len())?;
    for list in entries.chunk_by(|a, b| a.0 == b.0) {
        if 2 * list.len() > shape.cols {
            return Err(malformed());
        }
        out.skip_to(list[0].0)?;
        for (at, &(_, value, weight)) in list.iter().enumerate() {
            out.push(2 * at, value)?;
            out.push(2 * at + 1, weight)?;
        }
    }
    Ok(out.finish()?.into())
}

/// Each value and its weight in one search's row of merged samples or lists. A sampled value's weight is negative.
pub fn entries(merged: &Matrix, search: usize) -> impl Iterator<Item = (f64, f64)> {
    let pairs =
        (0..merged.shape().cols / 2).map(move |at| (merged.get(search, 2 * at), merged.get(search, 2 * at + 1)));
    pairs.take_while(|&(_, weight)| weight.abs() > 0.0)
}
