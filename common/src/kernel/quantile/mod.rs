//! Exact pooled quantiles, for which the sites disclose only counts and values near each quantile.
//!
//! A pooled quantile lies between the least and the greatest of the sites' own. A search starts with that interval
//! and only shrinks it, so no later reply tells apart values outside it. The sites count the weight in a few bins of
//! the interval, and the coordinator keeps the bin in which the share is reached. After two such rounds the sites list
//! what is left, which makes the answer exact however well the bins were chosen.
//!
//! Bins of equal width need no one's value, but can leave most rows in one bin. So a site that still has many values in
//! the interval sends a sample in place of its list, evenly spaced by rank, and the next bins end at those. That happens
//! at most twice. Once no search is open, the remaining rounds are not made.
//!
//! The sites of a cohort send no values and no quantiles of their own. Their search starts at the pooled mean, and has
//! only rounds of counts.

mod coarse;
mod columns;
mod keys;
mod query;
mod reply;
mod rows;
mod search;
mod segments;
mod select;
mod survey;
#[cfg(test)]
mod tests;
mod update;

pub(crate) use keys::{key, value};
pub(crate) use query::run as query;
pub(crate) use reply::merge;
pub(crate) use rows::row_medians;
pub(super) use update::run as update;

use crate::data::Stored;
use crate::memory::Buffer;
use crate::op::{Bins, QuantileQuery, QuantileUpdate, SHARE_TOLERANCE, two_sum};
use crate::{Matrix, Result};

/// The middle value of a column, or the lesser of its two middle values. It is 0 for no rows, or if one is NaN.
pub(super) fn lower_median(x: &Stored) -> Result<f64> {
    let weight = Matrix::scalar(1.0)?.into();
    let columns = columns::Columns::new(x, &weight, false)?;
    let selected = select::select(&columns, &[0.5], |total, _| Buffer::copied(&[total / 2.0]))?;
    Ok(selected[0].values.first().copied().unwrap_or(0.0))
}

/// The rounds of a search that follow the brackets, each with the coordinator's step after it.
pub fn rounds(bins: usize) -> [(QuantileQuery, QuantileUpdate); 7] {
    let count = (QuantileQuery::Count, QuantileUpdate::Narrow { bins: Bins::EqualWidth(bins) });
    let coarse = (QuantileQuery::CoarseSample, QuantileUpdate::Repivot { root: COARSE_ROOT });
    let fine = (QuantileQuery::FineSample, QuantileUpdate::Repivot { root: FINE_ROOT });
    [count, count, coarse, count, fine, count, (QuantileQuery::List, QuantileUpdate::Finish)]
}

/// The number of bins of equal width in a round: the cube root of the mean rows per range. Two rounds of counts then
/// leave at most about that many values at a site.
pub fn bins(rows: usize, ranges: usize) -> usize {
    ceil_root(rows.div_ceil(ranges), 3).max(3)
}

/// The start of a search in a cohort, and its rounds. Two have few bins, and leave about the cube root of the rows. Only
/// those are then told apart by the fine bins that end the search. After the last round no search is open.
pub fn rounds_in_cohort(rows: usize) -> (QuantileUpdate, [(QuantileQuery, QuantileUpdate); 7]) {
    let (few, fine) = (ceil_root(rows, 3).max(3), |rounds| Bins::EqualDoubles { rounds });
    let next_bins = [Bins::EqualWidth(few), fine(5), fine(4), fine(3), fine(2), fine(1), fine(1)];
    (
        QuantileUpdate::StartAtMean { bins: few },
        next_bins.map(|bins| (QuantileQuery::Count, QuantileUpdate::Narrow { bins })),
    )
}

/// The number of bins that a site counts for these searches.
pub fn counted_bins(searches: &Matrix) -> Result<u64> {
    Ok(search::Search::read_all(searches)?.0.iter().map(|search| search.counted_bins().len() as u64).sum())
}

/// For each of so many columns, whether these searches leave it open. A site tells nothing of any other.
pub fn open_columns(searches: &Matrix, cols: usize) -> Result<Buffer<bool>> {
    let mut is_open = Buffer::filled(cols, false)?;
    for search in search::Search::read_all(searches)?.0 {
        is_open.get_mut(search.col).into_iter().for_each(|is_open| *is_open |= search.is_open());
    }
    Ok(is_open)
}

/// Of `n` values in an interval, the coarse sample leaves about `n^(2/3)`, and the fine sample the root of that.
const COARSE_ROOT: u32 = 3;
const FINE_ROOT: u32 = 2;

/// The `root`th root of `n`, rounded up.
fn ceil_root(n: usize, root: u32) -> usize {
    let mut base = 1_usize;
    while base.saturating_pow(root) < n {
        base += 1;
    }
    base
}

/// The weight that must lie at or below the quantile of a share.
fn target(share: f64, total: f64, is_fractional: bool) -> f64 {
    if is_fractional {
        share * total * (1.0 - SHARE_TOLERANCE)
    } else if share == 1.0 {
        // A target that is never reached gives the greatest value, even if its weight is lost in a rounded total.
        f64::INFINITY
    } else {
        share * total
    }
}

/// A sum that keeps its rounding errors.
#[derive(Clone, Copy, Default)]
struct CompensatedSum {
    sum: f64,
    error: f64,
}

impl CompensatedSum {
    #[inline]
    fn add(&mut self, term: f64) {
        let (sum, lost) = two_sum(self.sum, term);
        (self.sum, self.error) = (sum, self.error + lost);
    }

    #[inline]
    fn absorb(&mut self, other: Self) {
        self.add(other.sum);
        self.error += other.error;
    }

    #[inline]
    fn value(self) -> f64 {
        self.sum + self.error
    }
}
