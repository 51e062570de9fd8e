//! Exact pooled quantiles, from what lies next to them.
//!
//! A pooled quantile lies between the least and the greatest of the sites' own. A search starts with that interval
//! and only shrinks it, so no later reply tells apart values outside it. The sites count the weight in a few bins of
//! the interval, and the coordinator keeps the bin in which the share is reached. Bins of equal width need no one's
//! value, but can leave most rows in one bin. So twice a site that still has many values in the interval sends a
//! sample of them, evenly spaced by rank, and the next bins end at those. Last, the sites list what is left, which
//! makes the answer exact however well the bins were chosen.

mod column;
mod query;
mod reply;
mod search;
#[cfg(test)]
mod tests;
mod update;

pub(crate) use query::run as query;
pub(crate) use reply::merge;
pub(super) use update::run as update;

use super::simd::two_sum;
use crate::op::{QuantileQuery, QuantileUpdate, SHARE_TOLERANCE};

/// The rounds of a search that follow the brackets, each with the coordinator's step after it.
pub fn rounds(bins: usize) -> [(QuantileQuery, QuantileUpdate); 7] {
    let count = (QuantileQuery::Count, QuantileUpdate::Narrow { bins });
    let coarse = (QuantileQuery::CoarseSample, QuantileUpdate::Repivot { root: COARSE_ROOT });
    let fine = (QuantileQuery::FineSample, QuantileUpdate::Repivot { root: FINE_ROOT });
    [count, count, coarse, count, fine, count, (QuantileQuery::List, QuantileUpdate::Finish)]
}

/// The number of bins of equal width in a round. Four rounds leave a site of average size about as many values.
pub fn bins(rows: usize, ranges: usize) -> usize {
    root_above(rows.div_ceil(ranges), 5).max(3)
}

/// Of `n` values in an interval, the coarse sample leaves about `n^(2/3)`, and the fine sample the root of that.
const COARSE_ROOT: u32 = 3;
const FINE_ROOT: u32 = 2;

/// The least whole number whose power reaches `n`.
fn root_above(n: usize, root: u32) -> usize {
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

    fn value(self) -> f64 {
        self.sum + self.error
    }
}
