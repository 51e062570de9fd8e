//! What a site answers in each round.

use super::columns::Columns;
use super::keys::{Keys, value};
use super::search::Search;
use super::select::select;
use super::survey::{Entry, Findings, Survey};
use super::{COARSE_ROOT, FINE_ROOT, ceil_root, reply, target, update};
use crate::data::Stored;
use crate::memory::Buffer;
use crate::op::{BRACKET_FIELDS, QuantileQuery, SHARE_TOLERANCE};
use crate::{Dense, Matrix, Result, Shape, ensure};

/// In place of a sample, a site lists its values if they are at most this many, or twice the cube root of its rows.
const ALWAYS_LISTED: usize = 16;

/// A list of numbers for each search.
type Answers = Vec<Buffer<f64>>;

pub fn run(query: QuantileQuery, skips_nan: bool, inputs: &[&Stored], shape: Shape) -> Result<Matrix> {
    let (x, asked) = (&Columns::new(inputs[0], inputs[1], skips_nan)?, &inputs[2].whole()?);
    let few = ALWAYS_LISTED.max(2 * ceil_root(x.rows(), 3));
    let lists = |answer: &(dyn Fn(&[Entry]) -> Result<Buffer<f64>> + Sync)| {
        reply::lists(&by_search(x, asked, intervals, |searches, _, found| from_distinct(searches, found, answer))?)
    };
    match query {
        QuantileQuery::Direct | QuantileQuery::Bracket => by_share(x, asked, shape, query == QuantileQuery::Bracket),
        QuantileQuery::Count => reply::counts(&by_search(x, asked, |it| Survey::of_bins(&bins(it)?), count)?),
        QuantileQuery::CoarseSample => lists(&|values| sample(values, few, COARSE_ROOT)),
        QuantileQuery::FineSample => lists(&|values| sample(values, few, FINE_ROOT)),
        QuantileQuery::List => lists(&list),
    }
}

/// A row for each column with its quantiles. A bracket has its total weight, whether any weight is fractional, and then a
/// lower and an upper bound for each.
fn by_share(x: &Columns, shares: &Matrix, shape: Shape, is_bracket: bool) -> Result<Matrix> {
    let shares = update::checked_shares(shares)?;
    let mut out = Buffer::filled(shape.cells(), f64::NAN)?;
    let selected = select(x, &shares, |total, is_fractional| {
        if is_bracket {
            Buffer::collect_all(shares.iter().flat_map(|&share| bounding_targets(share, total, is_fractional)))
        } else {
            Buffer::collect(shares.iter().map(|&share| target(share, total, is_fractional)))
        }
    })?;
    for (row, column) in out.chunks_exact_mut(shape.cols.max(1)).zip(selected) {
        let (fields, values) = row.split_at_mut(if is_bracket { BRACKET_FIELDS } else { 0 });
        fields.copy_from_slice(&[column.total, f64::from(column.is_fractional)][..fields.len()]);
        values[..column.values.len()].copy_from_slice(&column.values);
    }
    Ok(Dense::new(shape, out).into())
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

/// The answers to all searches. Those of one column share a survey, from whose findings `answer` makes them.
fn by_search(
    x: &Columns,
    searches: &Matrix,
    survey: impl Fn(&[Search]) -> Result<Survey> + Sync,
    answer: impl Fn(&[Search], &Survey, Findings) -> Result<Answers> + Sync,
) -> Result<Answers> {
    let (searches, _room) = Search::read_all(searches)?;
    ensure!(searches.iter().all(|search| search.col < x.count()), "a search for quantiles names no column");
    ensure!(
        searches.is_sorted_by_key(|search| search.col),
        "searches for quantiles must be in the order of their columns"
    );
    let first_of = |col: usize| searches.partition_point(|search| search.col < col);
    let pivots = searches.iter().map(|search| search.pivots.len()).sum::<usize>();
    x.by_strip(8 * pivots / x.count().max(1), |strip, cols| {
        let columns = || searches[first_of(cols.start)..first_of(cols.end)].chunk_by(|a, b| a.col == b.col);
        let is_asked = |own: &&[Search]| own.iter().any(Search::is_asked);
        let surveys = columns().filter(is_asked).map(|own| Ok((own[0].col - cols.start, survey(own)?)));
        let surveys = surveys.collect::<Result<Vec<_>>>()?;
        let (mut found, mut answers) = (surveys.iter().zip(strip.survey(&surveys)?), Answers::new());
        for own in columns() {
            match is_asked(&own).then(|| found.next()).flatten() {
                Some(((_, survey), found)) => answers.extend(answer(own, survey, found)?),
                None => answers.extend(own.iter().map(|_| Buffer::new())),
            }
        }
        Ok(answers)
    })
}

fn bins(searches: &[Search]) -> Result<Buffer<Keys>> {
    Buffer::collect_all(searches.iter().flat_map(Search::counted_bins))
}

fn count(searches: &[Search], survey: &Survey, found: Findings) -> Result<Answers> {
    let weights = survey.weights_in(&found, &bins(searches)?)?;
    let mut weights = weights.iter().copied();
    searches.iter().map(|search| Buffer::collect(weights.by_ref().take(search.counted_bins().len()))).collect()
}

fn intervals(searches: &[Search]) -> Result<Survey> {
    Survey::of_values(&Buffer::collect_all(searches.iter().filter(|search| search.is_asked()).map(Search::keys))?)
}

/// What `answer` makes of the distinct values in each search's interval.
fn from_distinct(
    searches: &[Search],
    found: Findings,
    answer: impl Fn(&[Entry]) -> Result<Buffer<f64>>,
) -> Result<Answers> {
    let distinct = found.into_distinct()?;
    let below = |bound: u64| distinct.partition_point(|&(key, _)| key < bound);
    let of_keys = |(start, end): Keys| answer(&distinct[below(start)..below(end)]);
    searches.iter().map(|search| if search.is_asked() { of_keys(search.keys()) } else { Ok(Buffer::new()) }).collect()
}

/// Each value, followed by its weight.
fn list(values: &[Entry]) -> Result<Buffer<f64>> {
    Buffer::collect_all(values.iter().flat_map(|&(key, weight)| [value(key), weight]))
}

/// The list of the values, if they are `few`. Otherwise those that cut them into this root of their number of equal
/// parts, each followed by the negated number of values that it stands for.
fn sample(values: &[Entry], few: usize, root: u32) -> Result<Buffer<f64>> {
    if values.len() <= few {
        return list(values);
    }
    let parts = ceil_root(values.len(), root);
    let cuts = (1..parts).map(|part| value(values[part * values.len() / parts - 1].0));
    Buffer::collect_all(cuts.flat_map(|cut| [cut, -(values.len() as f64) / (parts - 1) as f64]))
}
