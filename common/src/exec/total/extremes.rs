//! A minimum or maximum, found with no range's own. Each round has a ladder of thresholds, and a range sets the flag of
//! each that its own extreme reaches. The total shows only the highest, which narrows the answer. Once that is within
//! 0.4%, the ranges that are still in the running also [claim](Claim) it, and most often only one is.

use super::cells::matrices;
use super::{Claim, Exact, Progress, Round, Terms};
use crate::data::Datum;
use crate::exec::Partial;
use crate::kernel::quantile::{key, value};
use crate::memory::Buffer;
use crate::op::Reduction;
use crate::{Dense, Result};

/// Up to this many columns, the first round also finds a label, a small count or an age by itself.
const FEW_COLUMNS: usize = 32;

/// A claim that fails shows that two ranges have extremes in the interval, so there is none in a wider one than this.
const CLAIMED_WIDTH: u64 = 1 << 44;

/// The least and the greatest rank that an extreme can have.
type Interval = [u64; 2];

const ALL_RANKS: Interval = [0, u64::MAX];

/// An integer that is greatest for the extreme. NaN is the extreme of any values.
fn rank(reduction: Reduction, number: f64) -> u64 {
    match reduction {
        _ if number.is_nan() => u64::MAX,
        Reduction::Min => !key(number),
        _ => key(number),
    }
}

fn intervals(round: Round) -> impl Iterator<Item = Interval> {
    (0..round.result.cols).map(move |col| round.hint.as_chunks().0.get(col).copied().unwrap_or(ALL_RANKS))
}

fn is_open([low, high]: &Interval) -> bool {
    low < high
}

fn is_claimed([low, high]: Interval) -> bool {
    high - low < CLAIMED_WIDTH
}

/// The thresholds of an open interval: at first the usual powers of two, and then each value of the next few bits.
/// Two lie just at its ends, which finishes a round number early.
fn ladder(round: Round, reduction: Reduction, [low, high]: Interval) -> Vec<u64> {
    let mut rungs = vec![low + 1, high];
    if [low, high] == ALL_RANKS {
        let powers = std::iter::successors(Some(1.0 / 65_536.0), |power| Some(power * 2.0)).take(48).map(key);
        rungs.extend(powers.flat_map(|rank| [rank, rank.wrapping_neg()]));
        let whole_numbers = if round.result.cols <= FEW_COLUMNS { -1..=i8::MAX } else { 0..=0 };
        rungs.extend(whole_numbers.map(|number| rank(reduction, number.into())).flat_map(|rank| [rank, rank + 1]));
    } else {
        // The first claim seldom fails, so the ladder beside it is short.
        let bits = if (CLAIMED_WIDTH / 16..CLAIMED_WIDTH).contains(&(high - low)) { 4 } else { 8 };
        let shift = ((low ^ high).ilog2() + 1).saturating_sub(bits);
        rungs.extend((1..1 << bits).map(|next| (low >> shift >> bits << bits | next) << shift));
    }
    rungs
}

pub fn terms<'a>(round: Round, reduction: Reduction, partials: &[Partial]) -> Result<Terms<'a>> {
    round.check_hint(2 * round.result.cols)?;
    let (states, mut terms) = (matrices(partials)?, Terms::of_numbers(0, |_| Exact::ZERO));
    for (col, interval) in intervals(round).enumerate().filter(|(_, interval)| is_open(interval)) {
        let own = states.iter().map(|state| rank(reduction, state.get(0, col))).max().unwrap_or(0);
        let reached = ladder(round, reduction, interval).into_iter().map(|threshold| own >= threshold);
        terms.flags.extend_from_slice(&Buffer::collect(reached)?)?;
        if is_claimed(interval) {
            terms.claims.push(match own {
                _ if states.is_empty() || own < interval[0] => Claim::None,
                // An interval that misses the answer must not show the extreme of some other range.
                _ if own > interval[1] => Claim::Disputed,
                _ => Claim::Agreed(own),
            })?;
        }
    }
    Ok(terms)
}

pub fn finish(round: Round, reduction: Reduction, total: &Terms) -> Result<Progress> {
    let (mut flags, mut claims) = (total.flags.iter(), total.claims.iter());
    let mut intervals = Vec::from_iter(intervals(round));
    for interval in intervals.iter_mut().filter(|interval| is_open(interval)) {
        let claim = if is_claimed(*interval) { claims.next() } else { None };
        for (threshold, &is_reached) in ladder(round, reduction, *interval).into_iter().zip(flags.by_ref()) {
            let [low, high] = *interval;
            *interval = if is_reached { [low.max(threshold), high] } else { [low, high.min(threshold - 1)] };
        }
        if let Some(&Claim::Agreed(rank)) = claim {
            *interval = [rank; 2];
        }
    }
    if intervals.iter().any(is_open) {
        return Ok(Progress::Again(intervals.into_flattened()));
    }
    let extreme = |_, col: usize| match (intervals[col][0], reduction) {
        (u64::MAX, _) => f64::NAN,
        (rank, Reduction::Min) => value(!rank),
        (rank, _) => value(rank),
    };
    Ok(Progress::Done(Datum::Matrix(Dense::from_fn(round.result, extreme)?.into())))
}
