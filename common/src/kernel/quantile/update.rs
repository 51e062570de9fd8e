//! The coordinator's steps of a search, which update it from the merged replies.

use super::search::Search;
use super::{CompensatedSum, ceil_root, reply, target};
use crate::memory::Buffer;
use crate::op::{BRACKET_FIELDS, Bins, MAX_BINS, QuantileUpdate};
use crate::{Dense, Error, Matrix, Result, Shape, ensure};

/// Below this, sums of whole numbers are exact.
const EXACT_SUMS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Shares that differ by less than this have the same quantile or neighbouring ones.
const CLOSE_SHARES: f64 = 1e-9;

/// The first bins of a search from the mean reach at most the root of this many deviations from it.
const MAX_ODDS: f64 = 100.0;

pub fn run(update: QuantileUpdate, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    let rows = 0..shape.rows;
    match update {
        QuantileUpdate::CheckShares => Ok(Dense::new(shape, checked_shares(inputs[0])?).into()),
        QuantileUpdate::Start { bins } => {
            Search::write_all(shape, rows.map(|row| start(inputs[0], inputs[1], row, bins)))
        }
        QuantileUpdate::StartAtMean { bins } => {
            Search::write_all(shape, rows.map(|row| start_at_mean(inputs, row, bins)))
        }
        QuantileUpdate::Narrow { bins } => {
            let (counts, mut unread) = (inputs[1], 0..inputs[1].shape().cols);
            let read = |_, search: &Search| {
                Buffer::collect(unread.by_ref().take(search.counted_bins().len()).map(|at| counts.get(0, at)))
            };
            Search::write_all(shape, with_replies(inputs[0], read, |search, counts| narrow(search, counts, bins))?)
        }
        QuantileUpdate::Repivot { root } => {
            let read = |row, _: &Search| Buffer::collect_all(reply::entries(inputs[1], row));
            Search::write_all(shape, with_replies(inputs[0], read, |search, listed| repivot(search, listed, root))?)
        }
        QuantileUpdate::Finish => {
            let read = |row, search: &Search| match search.is_open() {
                true => Buffer::collect_all(reply::entries(inputs[1], row)),
                false => Ok(Buffer::new()),
            };
            let mut answers = Buffer::with_capacity(shape.rows)?;
            for answer in with_replies(inputs[0], read, |search, listed| finish(&search, listed))? {
                answers.push(answer?)?;
            }
            Ok(Dense::new(shape, answers).into())
        }
    }
}

/// What `update` makes of each search and the reply that `read` finds for its row. A twin has that of the search before it.
fn with_replies<T: Copy, R>(
    searches: &Matrix,
    mut read: impl FnMut(usize, &Search) -> Result<Buffer<T>>,
    update: impl Fn(Search, &[T]) -> Result<R>,
) -> Result<impl Iterator<Item = Result<R>>> {
    let ((searches, room), mut reply) = (Search::read_all(searches)?, Buffer::new());
    Ok(searches.into_iter().enumerate().map(move |(row, search)| {
        let _held = &room;
        if !search.is_twin {
            reply = read(row, &search)?;
        }
        update(search, &reply)
    }))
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
    // Shares that all but agree get one interval, and so are twins for as long as they lie in one bin.
    let is_close = |other: &usize| (shares.get(*other, 0) - shares.get(share, 0)).abs() < CLOSE_SHARES;
    let close =
        (share.saturating_sub(1)..shares.shape().rows.min(share + 2)).filter(|other| has_answer && is_close(other));
    let bounds = |side: usize| close.clone().map(move |share| brackets.get(col, BRACKET_FIELDS + 2 * share + side));
    let (low, high) = (bounds(0).fold(f64::NAN, f64::min), bounds(1).fold(f64::NAN, f64::max));
    let wanted = target(shares.get(share, 0), total, is_fractional);
    let counts_last_bin = is_fractional || total >= EXACT_SUMS;
    let mut search = Search { col, low, high, wanted, counts_last_bin, pivots: Buffer::new(), is_twin: false };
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
    // Shares that differ by a rounding get the same pivots, so that their searches ask the sites once.
    let share = (share * 1e6).round() / 1e6;
    let odds = (share / (1.0 - share)).clamp(1.0 / MAX_ODDS, MAX_ODDS);
    let (from, to) = (mean - deviation / odds.sqrt(), mean + deviation * odds.sqrt());
    search.add_pivot(from.next_down())?;
    search.cut_evenly(from, to, bins)?;
    search.add_pivot(to)?;
    Ok(search)
}

/// Narrows a search to the bin that holds its answer.
fn narrow(mut search: Search, counts: &[f64], bins: Bins) -> Result<Search> {
    if !search.is_open() {
        return Ok(search);
    }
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

/// Ends the search if the sites have listed all their values. Otherwise cuts the interval at those that they have sent, so
/// that the bins stand for about equally many values.
fn repivot(mut search: Search, listed: &[(f64, f64)], root: u32) -> Result<Search> {
    if !search.is_open() || listed.iter().all(|&(_, weight)| weight > 0.0) {
        let answer = finish(&search, listed)?;
        return Ok(Search { low: answer, high: answer, pivots: Buffer::new(), ..search });
    }
    let samples = Buffer::collect(listed.iter().map(|&(value, weight)| (value, (-weight).max(1.0))))?;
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
fn finish(search: &Search, listed: &[(f64, f64)]) -> Result<f64> {
    if !search.is_open() {
        return Ok(search.low);
    }
    let (mut answer, mut running) = (None, CompensatedSum::default());
    for &(value, weight) in listed {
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
