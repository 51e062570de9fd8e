//! The steps of a [search for quantiles](crate::kernel::quantile), and their shapes.

use super::Density;
use crate::data::matrix::MAX_DIMENSION;
use crate::{Result, Shape, bail, ensure};

/// Fractional weights reach a share if they come within this part of it, since their sum is rounded.
pub const SHARE_TOLERANCE: f64 = 1e-13;

/// The most bins into which one round cuts a search's interval. Five rounds of these tell all 2^64 doubles apart.
pub(crate) const MAX_BINS: usize = 8192;

/// The cells before the pivots in a search's row.
pub(crate) const SEARCH_FIELDS: usize = 6;

/// The width of a matrix of searches. It is sparse, so unused room for pivots costs nothing.
pub const SEARCH_WIDTH: usize = SEARCH_FIELDS + MAX_BINS;

/// The cells before the bounds in a column's row of brackets.
pub(crate) const BRACKET_FIELDS: usize = 2;

/// The estimated density of a matrix of searches, or of their counts.
const SEARCH_DENSITY: Density = Density::Fixed(0.01);

/// What a site is asked. The inputs are values, weights, and either a column of shares or the searches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QuantileQuery {
    /// The quantiles of values that are all in one range: a row for each column, and a column for each share.
    Direct,
    /// Each column's total weight, and bounds on its quantiles at this site.
    Bracket,
    /// The weight in each bin of each search's interval.
    Count,
    /// As `List` where an interval has few distinct values, and else about their cube root, evenly spaced by rank.
    CoarseSample,
    /// As the coarse sample, with the square root.
    FineSample,
    /// The distinct values in each interval, with their weights.
    List,
}

/// How a search's interval is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bins {
    /// Into so many bins of equal width.
    EqualWidth(usize),
    /// Into bins that each span equally many doubles, and enough of them that counts alone end the search in this many
    /// rounds.
    EqualDoubles { rounds: u32 },
}

/// What the coordinator does before and between the queries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QuantileUpdate {
    /// The shares as a column, unless one is out of range.
    CheckShares,
    /// From shares and brackets, a search for each column and share, with its interval cut into bins.
    Start { bins: usize },
    /// As `Start`, where the brackets have only weights. Two more inputs have each column's weighted sum and sum of squares, which
    /// say where to cut.
    StartAtMean { bins: usize },
    /// From searches and counts, each search narrowed to the bin that holds its answer, and cut up likewise.
    Narrow { bins: Bins },
    /// From searches and samples of `n` values in all, each interval cut at samples into this root of `n` bins. A
    /// search whose values are all listed ends.
    Repivot { root: u32 },
    /// From searches and lists, a column of the answers.
    Finish,
}

impl QuantileQuery {
    #[cfg(test)]
    pub(crate) const ALL: [Self; 6] =
        [Self::Direct, Self::Bracket, Self::Count, Self::CoarseSample, Self::FineSample, Self::List];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Direct => "quantiles",
            Self::Bracket => "the site's own quantiles",
            Self::Count => "counts near a quantile",
            Self::CoarseSample | Self::FineSample => "values near a quantile",
            Self::List => "values next to a quantile",
        }
    }

    pub(super) fn density(self) -> Density {
        match self {
            Self::Direct | Self::Bracket => Density::Fixed(1.0),
            Self::Count => SEARCH_DENSITY,
            Self::CoarseSample | Self::FineSample | Self::List => Density::FewValues,
        }
    }

    /// Whether the third input is a column of shares. If not, it is the searches.
    pub fn takes_shares(self) -> bool {
        matches!(self, Self::Direct | Self::Bracket)
    }

    pub(super) fn shape(self, [x, weights, asked]: [Shape; 3]) -> Result<Shape> {
        let fits = weights == Shape::SCALAR || weights == Shape::new(x.rows, 1);
        ensure!(fits, "a {x} matrix needs a column of {} weights, not {weights}", x.rows);
        if self.takes_shares() {
            ensure!(asked.cols == 1, "the shares of quantiles must be a column, not {asked}");
        } else {
            ensure!(asked.cols == SEARCH_WIDTH, "a {asked} matrix does not hold searches for quantiles");
        }
        // Counts, samples and lists merge into sparse matrices with room for the worst case.
        Ok(match self {
            Self::Direct => Shape::new(x.cols, asked.rows),
            Self::Bracket => Shape::new(x.cols, BRACKET_FIELDS + 2 * asked.rows),
            Self::Count => Shape::new(1, asked.cells().min(MAX_DIMENSION)),
            Self::CoarseSample | Self::FineSample | Self::List => {
                Shape::new(asked.rows, (2 * x.rows).min(MAX_DIMENSION))
            }
        })
    }
}

impl QuantileUpdate {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::CheckShares => "quantile shares",
            Self::Start { .. }
            | Self::StartAtMean { .. }
            | Self::Narrow { .. }
            | Self::Repivot { .. }
            | Self::Finish => "search for quantiles",
        }
    }

    pub(super) fn density(self) -> Density {
        match self {
            Self::CheckShares | Self::Finish => Density::Fixed(1.0),
            Self::Start { .. } | Self::StartAtMean { .. } | Self::Narrow { .. } | Self::Repivot { .. } => {
                SEARCH_DENSITY
            }
        }
    }

    pub(super) fn shape(self, inputs: &[Shape]) -> Result<Shape> {
        Ok(match (self, inputs) {
            (Self::CheckShares, [shares]) => Shape::new(shares.cells(), 1),
            (Self::Start { .. }, [shares, brackets]) | (Self::StartAtMean { .. }, [shares, brackets, _, _]) => {
                Shape::new(shares.rows.saturating_mul(brackets.rows), SEARCH_WIDTH)
            }
            (Self::Narrow { .. } | Self::Repivot { .. }, &[searches, _]) => searches,
            (Self::Finish, [searches, _]) => Shape::new(searches.rows, 1),
            _ => bail!("`{}` does not take {} inputs", self.name(), inputs.len()),
        })
    }
}
