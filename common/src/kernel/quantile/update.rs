//! The coordinator's steps of a search, which update it from the merged replies.

use super::search::Search;
use super::{CompensatedSum, ceil_root, reply, target};
use crate::memory::Buffer;
use crate::op::{BRACKET_FIELDS, Bins, MAX_BINS, QuantileUpdate};
use crate::{Dense, Error, Matrix, Result, Shape, ensure};

/// Below this, sums of whole numbers are exact.
const EXACT_SUMS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The first bins of a search from the mean reach at most the root of this many deviations from it.
const MAX_ODDS: f64 = 100.0;

pub fn run(update: QuantileUpdate, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let search = |row| Search::read(inputs[0], row);
    match update {
        QuantileUpdate::CheckShares => Ok(Dense::new(shape, checked_shares(inputs[0])?).into()),
        QuantileUpdate::Start { bins } => Search::write_all(shape, |row| start(inputs[0], inputs[1], row, bins)),
        QuantileUpdate::StartAtMean { bins } => Search::write_all(shape, |row| start_at_mean(inputs, row, bins)),
        QuantileUpdate::Narrow { bins } => {
            let mut counts = (0..inputs[1].shape().cols).map(|at| inputs[1].get(0, at));
            Search::write_all(shape, |row| narrow(search(row)?, &mut counts, bins))
        }
        QuantileUpdate::Repivot { root } => Search::write_all(shape, |row| {
            repivot(search(row)?, &Buffer::collect_all(reply::entries(inputs[1], row))?, root)
        }),
        QuantileUpdate::Finish => {
            let mut answers = Buffer::with_capacity(shape.rows)?;
            for row in 0..shape.rows {
                answers.push(finish(&search(row)?, reply::entries(inputs[1], row))?)?;
            }
            Ok(Dense::new(shape, answers).into())
        }
    }
}

pub fn checked_shares(shares: &Matrix) -> Result<Buffer<f64>> {
    let shares = Buffer::copied(shares.to_dense()?.cells())?;
    ensure!(shares.iter().all(|share| (0.0..=1.0).contains(share)), "a quantile must be between 0 and 1");
    Ok(shares)
}

/// The initial search for this row, within the bounds that the sites gave. There is a row for each column and share.
fn start(shares: &Matrix, brackets: &Matrix, row: usize, bins: usize) -> Result<Search> {
    let (col, share) = (row / shares.shape().rows, row % shares.shape().rows);
    let (total, is_fractional) = (brackets.get(col, 0), brackets.get(col, 1) > 0.0);
    let has_answer = total > 0.0 && total.is_finite();
    let [low, high] =
        [0, 1].map(|side| if has_answer { brackets.get(col, BRACKET_FIELDS + 2 * share + side) } else { f64::NAN });
    let wanted = target(shares.get(share, 0), total, is_fractional);
    let counts_last_bin = is_fractional || total >= EXACT_SUMS;
    let mut search = Search { col, low, high, wanted, counts_last_bin, pivots: Buffer::new() };
    if search.is_open() {
        // The weight below the bracket is not known yet, so it is the first bin.
        search.low = f64::NEG_INFINITY;
        if low > search.low {
            search.add_pivot(low.next_down())?;
        }
        search.cut_evenly(low, high, bins)?;
    }
    Ok(search)
}

/// The initial search for this row, from all doubles. Only the part in which Cantelli's inequality puts the quantile is
/// cut up, so that the counts tell nothing of the tails. A mean that is rounded or not finite costs no correctness.
fn start_at_mean(inputs: &[&Matrix], row: usize, bins: usize) -> Result<Search> {
    let &[shares, brackets, sums, squares] = inputs else { unreachable!("the shape rule has counted them") };
    let mut search = Search { counts_last_bin: true, pivots: Buffer::new(), ..start(shares, brackets, row, 0)? };
    let [mean, mean_square] = [sums, squares].map(|total| total.get(0, search.col) / brackets.get(search.col, 0));
    let (share, deviation) = (shares.get(row % shares.shape().rows, 0), (mean_square - mean * mean).max(0.0).sqrt());
    let odds = (share / (1.0 - share)).clamp(1.0 / MAX_ODDS, MAX_ODDS);
    let (from, to) = (mean - deviation / odds.sqrt(), mean + deviation * odds.sqrt());
    search.add_pivot(from.next_down())?;
    search.cut_evenly(from, to, bins)?;
    search.add_pivot(to)?;
    Ok(search)
}

/// Narrows a search to the bin that holds its answer. It takes its bins' weights from `counts`.
fn narrow(mut search: Search, counts: &mut impl Iterator<Item = f64>, bins: Bins) -> Result<Search> {
    if !search.is_open() {
        return Ok(search);
    }
    let counts = Buffer::collect_all(counts.take(search.counted_bins().len()))?;
    // Rounded sums can fall short of the target, and then the last bin with any weight takes what is left.
    let last = if search.counts_last_bin {
        counts.iter().rposition(|&count| count > 0.0).ok_or_else(contradiction)?
    } else {
        counts.len()
    };
    let mut bin = 0;
    while bin < last && (counts[bin] == 0.0 || counts[bin] < search.wanted) {
        search.wanted -= counts[bin];
        bin += 1;
    }
    if bin > 0 {
        search.low = search.pivots[bin - 1].next_up();
    }
    if let Some(&end) = search.pivots.get(bin) {
        search.high = end;
    }
    search.pivots.truncate(0);
    match bins {
        Bins::EqualWidth(bins) => search.cut_evenly(search.low, search.high, bins)?,
        Bins::EqualDoubles { rounds } => search.cut_by_doubles(rounds)?,
    }
    Ok(search)
}

/// Cuts the interval at samples, so that the bins stand for about equally many values. With no samples the bins of
/// equal width stay.
fn repivot(mut search: Search, samples: &[(f64, f64)], root: u32) -> Result<Search> {
    if samples.is_empty() {
        return Ok(search);
    }
    let distinct: f64 = samples.iter().map(|&(_, stands_for)| stands_for).sum();
    let bins = ceil_root((distinct as usize).min(MAX_BINS.pow(root)), root).max(search.pivots.len() + 1);
    search.pivots.truncate(0);
    let (mut samples, mut passed) = (samples.iter().peekable(), 0.0);
    for bin in 1..bins {
        let end = distinct * bin as f64 / bins as f64;
        while let Some((_, stands_for)) = samples.next_if(|&&(_, stands_for)| passed + stands_for < end) {
            passed += stands_for;
        }
        if let Some(&&(value, _)) = samples.peek() {
            search.add_pivot(value)?;
        }
    }
    Ok(search)
}

/// The answer of a search, from the values that the sites listed in its interval.
fn finish(search: &Search, listed: impl Iterator<Item = (f64, f64)>) -> Result<f64> {
    if !search.is_open() {
        return Ok(search.low);
    }
    let (mut answer, mut running) = (None, CompensatedSum::default());
    for (value, weight) in listed {
        answer = Some(value);
        running.add(weight);
        if running.value() >= search.wanted {
            break;
        }
    }
    answer.ok_or_else(contradiction)
}

fn contradiction() -> Error {
    Error::invalid("the sites' replies to a search for quantiles contradict each other")
}
