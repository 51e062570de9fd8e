//! Totals of counts: those of a search for quantiles, and those of categories.

use super::cells::matrices;
use super::{Exact, Progress, Round, Terms};
use crate::data::{Datum, DistinctValues};
use crate::exec::{Partial, partial};
use crate::memory::Buffer;
use crate::op::{BRACKET_FIELDS, QuantileQuery};
use crate::{Dense, Error, ErrorKind, Result, Shape, bail, ensure};

/// For each column its weight, and then an infinity if some weight is fractional. A range's own quantiles stay behind.
pub fn weight_terms<'a>(round: Round, partials: &'a [Partial]) -> Result<Terms<'a>> {
    round.check_hint(0)?;
    let brackets = matrices(partials)?;
    Ok(Terms::of_numbers(BRACKET_FIELDS * round.result.rows, move |at| {
        let (col, field) = (at / BRACKET_FIELDS, at % BRACKET_FIELDS);
        let cells = brackets.iter().map(|bracket| bracket.get(col, field));
        cells.map(|cell| Exact::from(if field > 0 && cell > 0.0 { f64::INFINITY } else { cell })).sum()
    }))
}

/// Brackets that hold every number.
pub fn finish_weights(round: Round, total: &Terms) -> Result<Progress> {
    let cell = |col: usize, field: usize| match field.checked_sub(BRACKET_FIELDS) {
        None => (total.number)(BRACKET_FIELDS * col + field).round().to_f64(),
        Some(bound) => [f64::NEG_INFINITY, f64::INFINITY][bound % 2],
    };
    Ok(Progress::Done(Datum::Matrix(Dense::from_fn(round.result, cell)?.into())))
}

/// The weight in each bin. The hint is the number of bins.
pub fn bin_terms<'a>(round: Round, partials: &[Partial]) -> Result<Terms<'a>> {
    let &[bins] = round.hint else { bail!("this is no hint for `{}`", round.op) };
    ensure!(bins <= round.result.cols as u64, "a search for quantiles has no room for {bins} bins");
    let weights = partial::merge(round.op, round.result, partials)?.into_matrix()?;
    Ok(Terms::of_numbers(bins as usize, move |bin| weights.get(0, bin).into()))
}

pub fn finish_bins(round: Round, total: &Terms) -> Result<Progress> {
    let weights = Dense::from_fn(Shape::new(total.count, 1), |bin, _| (total.number)(bin).round().to_f64())?;
    round.done(&Partial::Quantiles(QuantileQuery::Count, weights.into()))
}

/// The number of rows that hold each value of the hint, and then a zero. If a range has some other value they are all
/// NaN, since the rows that they leave out could be counted.
pub fn category_terms<'a>(round: Round, partials: &[Partial]) -> Result<Terms<'a>> {
    let asked = Buffer::collect(round.hint.iter().map(|&bits| f64::from_bits(bits)))?;
    ensure!(asked.is_sorted_by(|a, b| a < b), "the categories to count must rise");
    let mut counts = Buffer::filled(asked.len() + 1, 0.0)?;
    if let Datum::Distinct(own) = partial::merge(round.op, round.result, partials)? {
        for (value, count) in own.iter() {
            let at = asked.partition_point(|&other| other < value);
            if asked.get(at) != Some(&value) {
                counts.fill(f64::NAN);
                break;
            }
            counts[at] = count as f64;
        }
    }
    Ok(Terms::of_numbers(counts.len(), move |at| counts[at].into()))
}

pub fn finish_categories(round: Round, total: &Terms) -> Result<Progress> {
    if (0..total.count).any(|at| (total.number)(at).non_finite().is_some()) {
        let reason = "some rows hold a category that is too rare at each site for it to name (`min_rows`)";
        return Err(Error::new(ErrorKind::Refused, reason).with_help(
            "for a subgroup, first take `unique` of the column on all rows; or ask a steward to list its `categories`, \
             count one with `x == \"name\"`, or merge rare ones with `replace`",
        ));
    }
    let (mut values, mut counts) = (Buffer::new(), Buffer::new());
    for (at, &bits) in round.hint.iter().enumerate() {
        let count = (total.number)(at).round().to_f64() as u64;
        if count > 0 {
            values.push(f64::from_bits(bits))?;
            counts.push(count)?;
        }
    }
    Ok(Progress::Done(Datum::Distinct(DistinctValues::new(values, counts)?)))
}
