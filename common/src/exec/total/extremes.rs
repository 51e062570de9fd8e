//! A minimum or maximum, found from flags alone. Each round has a ladder of thresholds, and a range sets the flag of each
//! that its own extreme reaches. The total shows only the highest, which narrows the answer by one byte.

use std::ops::RangeInclusive;

use super::cells::matrices;
use super::{Exact, Progress, Round, Terms};
use crate::data::Datum;
use crate::exec::Partial;
use crate::kernel::quantile::{key, value};
use crate::memory::Buffer;
use crate::op::Reduction;
use crate::{Dense, Result};

/// Labels, counts and ages, which the first round finds by itself.
const SMALL_NUMBERS: RangeInclusive<i8> = -1..=i8::MAX;

const ALL_RANKS: [u64; 2] = [0, u64::MAX];

/// An integer that is greatest for the extreme. NaN is the extreme of any values.
fn rank(reduction: Reduction, number: f64) -> u64 {
    match reduction {
        _ if number.is_nan() => u64::MAX,
        Reduction::Min => !key(number),
        _ => key(number),
    }
}

/// For each column, the least and the greatest rank that its extreme can have.
fn intervals(round: Round) -> impl Iterator<Item = [u64; 2]> {
    (0..round.result.cols).map(move |col| round.hint.as_chunks().0.get(col).copied().unwrap_or(ALL_RANKS))
}

fn is_open([low, high]: &[u64; 2]) -> bool {
    low < high
}

/// The thresholds of an open interval. Two lie just at its ends, which finishes a round number early.
fn ladder(reduction: Reduction, [low, high]: [u64; 2]) -> impl Iterator<Item = u64> {
    let small = SMALL_NUMBERS.filter(move |_| [low, high] == ALL_RANKS).map(move |it| rank(reduction, it.into()));
    let shift = (low ^ high).ilog2() / 8 * 8;
    let base = (low >> shift & !0xff) << shift;
    (1..=0xff).map(move |byte| base | byte << shift).chain([low + 1, high]).chain(small.flat_map(|it| [it, it + 1]))
}

pub fn terms<'a>(round: Round, reduction: Reduction, partials: &[Partial]) -> Result<Terms<'a>> {
    round.check_hint(2 * round.result.cols)?;
    let (states, mut flags) = (matrices(partials)?, Buffer::new());
    for (col, interval) in intervals(round).enumerate().filter(|(_, interval)| is_open(interval)) {
        let own = states.iter().map(|state| rank(reduction, state.get(0, col))).max().unwrap_or(0);
        ladder(reduction, interval).try_for_each(|threshold| flags.push(own >= threshold))?;
    }
    Ok(Terms { flags, ..Terms::of_numbers(0, |_| Exact::ZERO) })
}

pub fn finish(round: Round, reduction: Reduction, total: &Terms) -> Result<Progress> {
    let (mut flags, mut intervals) = (total.flags.iter(), Vec::from_iter(intervals(round)));
    for interval in intervals.iter_mut().filter(|interval| is_open(interval)) {
        for (threshold, &is_reached) in ladder(reduction, *interval).zip(flags.by_ref()) {
            let [low, high] = *interval;
            *interval = if is_reached { [low.max(threshold), high] } else { [low, high.min(threshold - 1)] };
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
