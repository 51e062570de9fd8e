//! What a site answers in each round.

use rayon::prelude::*;

use super::column::{self, Column, Columns};
use super::search::Search;
use super::{COARSE_ROOT, FINE_ROOT, ceil_root, reply, target, update};
use crate::data::Stored;
use crate::memory::{Buffer, Reservation};
use crate::op::{BRACKET_FIELDS, QuantileQuery, SHARE_TOLERANCE};
use crate::{Dense, Matrix, Result, Shape, ensure};

/// The factor by which each round of counts is assumed to reduce a site's values in the interval. A site sends no
/// sample if the remaining rounds would leave it one value.
const THINNING_PER_COUNT: usize = 4;

/// A list of numbers for each search.
type Answers = Vec<Buffer<f64>>;

pub fn run(query: QuantileQuery, inputs: &[&Stored], shape: Shape) -> Result<Matrix> {
    let (x, asked) = (&Columns::new(inputs[0], inputs[1])?, &inputs[2].whole()?);
    match query {
        QuantileQuery::Direct => by_column(x, asked, shape, direct),
        QuantileQuery::Bracket => by_column(x, asked, shape, bracket),
        QuantileQuery::Count => by_search(x, asked, count, reply::counts),
        QuantileQuery::CoarseSample => by_search(x, asked, sample::<COARSE_ROOT>, reply::lists),
        QuantileQuery::FineSample => by_search(x, asked, sample::<FINE_ROOT>, reply::lists),
        QuantileQuery::List => by_search(x, asked, list, reply::lists),
    }
}

/// A matrix with a row for each column, which `answer` fills from the shares.
fn by_column(
    x: &Columns,
    shares: &Matrix,
    shape: Shape,
    answer: fn(Column, &[f64], &mut [f64]) -> Result<()>,
) -> Result<Matrix> {
    let shares = update::checked_shares(shares)?;
    let mut out = Buffer::filled(shape.cells(), f64::NAN)?;
    let rows = out.par_chunks_mut(shape.cols.max(1)).enumerate();
    rows.try_for_each(|(col, row)| answer(x.get(col), &shares, row))?;
    Ok(Dense::new(shape, out).into())
}

fn direct(column: Column, shares: &[f64], out: &mut [f64]) -> Result<()> {
    let (total, is_fractional) = column.total()?;
    if total > 0.0 {
        let targets = Buffer::collect(shares.iter().map(|&share| target(share, total, is_fractional)))?;
        out.copy_from_slice(&column.select(&targets)?);
    }
    Ok(())
}

/// The total weight, whether any weight is fractional, and a lower and an upper bound for each share.
fn bracket(column: Column, shares: &[f64], out: &mut [f64]) -> Result<()> {
    let (total, is_fractional) = column.total()?;
    let (fields, bounds) = out.split_at_mut(BRACKET_FIELDS);
    fields.copy_from_slice(&[total, f64::from(is_fractional)]);
    if total > 0.0 {
        let targets =
            Buffer::collect_all(shares.iter().flat_map(|&share| bounding_targets(share, total, is_fractional)))?;
        bounds.copy_from_slice(&column.select(&targets)?);
    }
    Ok(())
}

/// This site's lower and upper target weights for a share. The pooled target is above the sum of the sites' lower
/// targets and at most the sum of their upper ones, however each product rounds and whether or not another site has
/// fractional weights. The two select different values only where the share falls on the edge between two values.
fn bounding_targets(share: f64, total: f64, is_fractional: bool) -> [f64; 2] {
    let own = share * total;
    let upper = if is_fractional {
        own * (1.0 - SHARE_TOLERANCE / 2.0)
    } else if share.mul_add(total, -own) > 0.0 {
        own.next_up()
    } else {
        target(share, total, false)
    };
    [own * (1.0 - 2.0 * SHARE_TOLERANCE), upper]
}

/// The reply that `encode` makes of the answers. `answer` is handed the searches of one column at a time.
fn by_search(
    x: &Columns,
    searches: &Matrix,
    answer: fn(Column, &[Search]) -> Result<Answers>,
    encode: fn(&[Buffer<f64>]) -> Result<Matrix>,
) -> Result<Matrix> {
    let count = searches.shape().rows;
    let _room = Reservation::of::<(Search, [Buffer<f64>; 2])>(count)?;
    let searches = (0..count).map(|row| Search::read(searches, row)).collect::<Result<Vec<_>>>()?;
    ensure!(searches.iter().all(|search| search.col < x.count()), "a search for quantiles names no column");
    let columns = searches.par_chunk_by(|a, b| a.col == b.col);
    let answers = columns.map(|searches| answer(x.get(searches[0].col), searches));
    encode(&answers.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Answers>())
}

fn count(column: Column, searches: &[Search]) -> Result<Answers> {
    let weights = column.weigh(&Buffer::collect_all(searches.iter().flat_map(Search::counted_bins))?)?;
    let mut weights = weights.iter().copied();
    searches.iter().map(|search| Buffer::collect(weights.by_ref().take(search.counted_bins().len()))).collect()
}

/// For each search, the number `n` of distinct values in its interval, then the values that cut those into `n^(1/ROOT)`
/// equal parts.
fn sample<const ROOT: u32>(column: Column, searches: &[Search]) -> Result<Answers> {
    from_distinct(column, searches, |values| {
        if values.len() <= THINNING_PER_COUNT.pow(ROOT - 1) {
            return Ok(Buffer::new());
        }
        let parts = ceil_root(values.len(), ROOT);
        let cuts = (1..parts).map(|part| column::value(values[part * values.len() / parts - 1].0));
        Buffer::collect_all([values.len() as f64].into_iter().chain(cuts))
    })
}

/// Each distinct value in the interval, followed by its weight.
fn list(column: Column, searches: &[Search]) -> Result<Answers> {
    from_distinct(column, searches, |values| {
        Buffer::collect_all(values.iter().flat_map(|&(key, weight)| [column::value(key), weight]))
    })
}

/// What `answer` makes of the distinct values in each search's interval.
fn from_distinct(
    column: Column,
    searches: &[Search],
    answer: impl Fn(&[(u64, f64)]) -> Result<Buffer<f64>>,
) -> Result<Answers> {
    let open = searches.iter().filter(|search| search.is_open());
    let distinct = column.distinct(&Buffer::collect_all(open.map(Search::keys))?)?;
    let answers = searches.iter().map(|search| {
        if search.is_open() { answer(column::slice(&distinct, search.keys())) } else { Ok(Buffer::new()) }
    });
    answers.collect()
}
