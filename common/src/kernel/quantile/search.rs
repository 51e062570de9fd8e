//! The state of one search, and its form as a row of the sparse matrix that the coordinator sends to the sites.

use super::keys::{key, value};
use crate::data::matrix::SparseBuilder;
use crate::memory::{Buffer, Reservation};
use crate::op::{MAX_BINS, SEARCH_FIELDS};
use crate::{Matrix, Result, Shape, ensure};

/// The search for one quantile of one column.
pub struct Search {
    pub col: usize,
    /// The answer is within `low..=high`. Both are NaN if there is none.
    pub low: f64,
    pub high: f64,
    /// The target: the cumulative weight, counted from `low`, at which the answer lies.
    pub wanted: f64,
    /// Whether the sites count the last bin, as they must if sums of the weights may be rounded, or if no value need
    /// lie there. Otherwise a target that the other bins do not reach is in the last.
    pub counts_last_bin: bool,
    /// The rising ends of all bins but the last, each within `low..high`. A bin includes its end.
    pub pivots: Buffer<f64>,
    /// Whether it asks just what the search before it does, as the second middle value of a median mostly does. The
    /// sites then answer only that one.
    pub is_twin: bool,
}

impl Search {
    /// Reads the search in each row. The rows may come from any client, so all that the kernels rely on is checked.
    pub fn read_all(searches: &Matrix) -> Result<(Vec<Self>, Reservation)> {
        let count = searches.shape().rows;
        let (room, mut all) = (Reservation::of::<(Self, [Buffer<f64>; 2])>(count)?, Vec::<Self>::with_capacity(count));
        for row in 0..count {
            let search = Self::read(searches, row)?;
            let is_twin = all.last().is_some_and(|last| last.question() == search.question());
            all.push(Self { is_twin, ..search });
        }
        Ok((all, room))
    }

    fn question(&self) -> (usize, f64, f64, bool, &[f64]) {
        (self.col, self.low, self.high, self.counts_last_bin, &self.pivots)
    }

    fn read(searches: &Matrix, row: usize) -> Result<Self> {
        let mut fields = [0.0; SEARCH_FIELDS];
        searches.for_entries(row, |at, cell| fields.get_mut(at).into_iter().for_each(|field| *field = cell));
        let [col, low, high, wanted, counts_last_bin, count] = fields;
        ensure!(count <= MAX_BINS as f64, "a search for quantiles has too many pivots");
        let mut pivots = Buffer::filled(count as usize, 0.0)?;
        searches.for_entries(row, |at, cell| {
            pivots.get_mut(at.wrapping_sub(SEARCH_FIELDS)).into_iter().for_each(|pivot| *pivot = cell)
        });
        ensure!(
            pivots.is_sorted_by(|a, b| a < b) && pivots.iter().all(|pivot| (low..high).contains(pivot)),
            "the pivots of a search for quantiles must rise within its interval"
        );
        Ok(Self {
            col: col as usize,
            low,
            high,
            wanted,
            counts_last_bin: counts_last_bin != 0.0,
            pivots,
            is_twin: false,
        })
    }

    /// A matrix with a row for each search.
    pub fn write_all(shape: Shape, searches: impl Iterator<Item = Result<Self>>) -> Result<Matrix> {
        let mut out = SparseBuilder::new(shape, 0)?;
        for search in searches {
            let Self { col, low, high, wanted, counts_last_bin, pivots, .. } = search?;
            let fields: [f64; SEARCH_FIELDS] =
                [col as f64, low, high, wanted, f64::from(counts_last_bin), pivots.len() as f64];
            for (at, &cell) in fields.iter().chain(pivots.iter()).enumerate() {
                out.push(at, cell + 0.0)?;
            }
            out.end_row()?;
        }
        Ok(out.finish()?.into())
    }

    /// Whether the answer is still to be found. The sites tell nothing more for a search that is not open.
    pub fn is_open(&self) -> bool {
        self.low < self.high
    }

    /// Whether the sites answer it.
    pub fn is_asked(&self) -> bool {
        self.is_open() && !self.is_twin
    }

    /// The range of keys in the interval of an open search.
    pub fn keys(&self) -> (u64, u64) {
        (key(self.low), key(self.high) + 1)
    }

    /// The range of keys in each bin that the sites count.
    pub fn counted_bins(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        let count = self.pivots.len() + usize::from(self.is_open() && self.counts_last_bin);
        (0..if self.is_twin { 0 } else { count }).map(|bin| {
            let start = if bin == 0 { key(self.low) } else { key(self.pivots[bin - 1]) + 1 };
            (start, key(*self.pivots.get(bin).unwrap_or(&self.high)) + 1)
        })
    }

    /// Adds a pivot, unless it would leave a bin with no room for a value.
    pub fn add_pivot(&mut self, pivot: f64) -> Result<()> {
        if (self.low..self.high).contains(&pivot) && self.pivots.last().is_none_or(|&last| last < pivot) {
            self.pivots.push(pivot)?;
        }
        Ok(())
    }

    /// Adds the pivots that cut a part of the interval into bins of equal width.
    pub fn cut_evenly(&mut self, from: f64, to: f64, bins: usize) -> Result<()> {
        let (from, to) = (from.max(f64::MIN), to.min(f64::MAX));
        for bin in 1..bins {
            let part = bin as f64 / bins as f64;
            self.add_pivot(from * (1.0 - part) + to * part)?;
        }
        Ok(())
    }

    /// Cuts the interval into [`Bins::EqualDoubles`](crate::op::Bins). Its shortest decimal also gets a bin of its own,
    /// which ends most searches in rounded data early.
    pub fn cut_by_doubles(&mut self, rounds: u32) -> Result<()> {
        if !self.is_open() {
            return Ok(());
        }
        let (first, span) = (key(self.low), u128::from(key(self.high) - key(self.low)));
        let bins = (2..MAX_BINS as u128).find(|bins| bins.pow(rounds) > span).unwrap_or(MAX_BINS as u128);
        let even = (1..bins).map(|bin| value(first + (span * bin / bins) as u64));
        let shortest = self.shortest_decimal();
        let mut pivots = Buffer::collect_all(even.chain([shortest.next_down(), shortest]))?;
        pivots.sort_unstable_by(f64::total_cmp);
        pivots.iter().try_for_each(|&pivot| self.add_pivot(pivot))
    }

    fn shortest_decimal(&self) -> f64 {
        let middle = self.low.max(f64::MIN).midpoint(self.high.min(f64::MAX));
        let rounded = (0..f64::DIGITS as usize).filter_map(|digits| format!("{middle:.digits$e}").parse().ok());
        [0.0].into_iter().chain(rounded).find(|it| (self.low..=self.high).contains(it)).unwrap_or(middle)
    }
}
