//! Cuts that part each column into bins of about equally many people.
//!
//! Exact quantiles would take a search for each cut, and tell the values of single rows. Here each round counts the
//! people between some probes, and the next puts its probes into the intervals that are still too full. No probe comes
//! from a row.

use std::ops::Range;

use fedra_common::memory::Reservation;
use fedra_common::op::{BIN_FIELDS, CUT_FIELDS, MAX_CUTS, Op, Trees};
use fedra_common::{Dense, Matrix, Result, Shape, ensure};
use fedra_planner::graph::Tensor;

use super::histograms;
use crate::script::Context;
use crate::script_error::ScriptResult;

/// Each round narrows an interval up to 255 times, so these part values that differ in their twelfth digit.
const MAX_ROUNDS: usize = 6;

const MAX_LEVELS: f64 = 1e5;

/// A number as a whole one that sorts alike. Equal steps in it are equal within a power of two, and grow across them.
type Key = i64;

fn key(number: f64) -> Key {
    let size = number.abs().to_bits() as i64;
    if number < 0.0 { -size } else { size }
}

fn number(key: Key) -> f64 {
    f64::from_bits(key.unsigned_abs()).copysign(key as f64)
}

/// Some values of a column, and how many people have them.
#[derive(Clone)]
struct Interval {
    keys: Range<Key>,
    people: f64,
}

impl Interval {
    fn width(&self) -> u64 {
        self.keys.end.abs_diff(self.keys.start)
    }
}

/// The table of cuts. A column with `levels` holds the codes of categories, each of which gets a bin of its own.
pub fn find(cx: &mut Context, x: &Tensor, levels: &[f64], bins: usize, least: f64) -> ScriptResult<Matrix> {
    ensure!(levels.iter().all(|count| (0.0..=MAX_LEVELS).contains(count)), "a column may have {MAX_LEVELS} levels");
    let numeric = Vec::from_iter((0..levels.len()).filter(|&col| levels[col] == 0.0));
    let _room = Reservation::of::<Interval>(numeric.len() * MAX_ROUNDS * CUT_FIELDS)?;
    // For each column, its intervals that are not empty.
    let all = Interval { keys: key(f64::NEG_INFINITY)..key(f64::INFINITY) + 1, people: 0.0 };
    let mut found = vec![vec![all]; levels.len()];
    let mut probes = Vec::from_iter(numeric.iter().map(|&col| (col, first_probes())));
    for _ in 0..MAX_ROUNDS {
        if probes.is_empty() {
            break;
        }
        let counts = count(cx, x, &probes)?;
        let mut counts = counts.cells().chunks_exact(BIN_FIELDS).map(|sums| sums[BIN_FIELDS - 1]);
        for (col, probes) in &mut probes {
            // The first bin is that of the missing values.
            let between = Vec::from_iter(counts.by_ref().take(probes.len() + 2).skip(1));
            found[*col] = refined(&found[*col], probes, &between);
            *probes = next_probes(&found[*col], bins, least);
        }
        probes.retain(|(_, probes)| !probes.is_empty());
    }
    let features = levels.iter().enumerate().flat_map(|(col, &levels)| {
        let cuts = if levels == 0.0 { vec![cuts(&found[col], bins, least)] } else { between_codes(levels as usize) };
        cuts.into_iter().map(move |cuts| (col, cuts))
    });
    Ok(table(&Vec::from_iter(features))?)
}

fn table(features: &[(usize, Vec<f64>)]) -> Result<Matrix> {
    let cell = |row: usize, field: usize| match field {
        0 => features[row].0 as f64,
        _ => features[row].1.get(field - 1).copied().unwrap_or(f64::NAN),
    };
    Ok(Dense::from_fn(Shape::new(features.len(), CUT_FIELDS), cell)?.into())
}

/// A histogram of all rows, with the probes as cuts.
fn count(cx: &mut Context, x: &Tensor, probes: &[(usize, Vec<Key>)]) -> ScriptResult<Dense> {
    let features = probes.iter().map(|(col, keys)| (*col, keys.iter().copied().map(number).collect()));
    let (graph, cuts) = (&mut cx.graph, table(&Vec::from_iter(features))?);
    let (cuts, zero) = (graph.constant(cuts), graph.scalar(0.0)?);
    let bins = graph.apply(Op::Trees(Trees::Bin), &[x.clone(), cuts])?;
    let counts = probes.iter().map(|(_, keys)| keys.len() + 2);
    let sums = histograms(graph, &bins, [zero.clone(), zero.clone(), zero], counts, vec![0], [1.0; 2])?;
    drop(bins);
    Ok(cx.cells(&sums)?.to_dense()?.into_owned())
}

/// The powers of two that data usually lies between, and an interval for zero alone.
fn first_probes() -> Vec<Key> {
    let powers = || (-62..64).map(|power| key(2_f64.powi(power)));
    powers().rev().map(|key| -key).chain([0, 1]).chain(powers()).collect()
}

/// Parts the intervals at the probes, given the people below the first probe, between each two, and from the last on.
fn refined(intervals: &[Interval], probes: &[Key], between: &[f64]) -> Vec<Interval> {
    let (mut parts, mut next, mut passed) = (Vec::new(), 0, 0.0);
    // A count also takes in the whole intervals before, back to the last probe. `passed` has those people.
    for Interval { keys, people } in intervals {
        let (mut start, mut left) = (keys.start, if intervals.len() == 1 { between.iter().sum() } else { *people });
        while let Some(&probe) = probes.get(next).filter(|&&probe| probe < keys.end) {
            let people = between[next] - std::mem::take(&mut passed);
            parts.push(Interval { keys: start..probe, people });
            (start, left, next) = (probe, left - people, next + 1);
        }
        parts.push(Interval { keys: start..keys.end, people: left });
        passed += left;
    }
    parts.retain(|part| part.people > 0.0);
    parts
}

/// Probes for the intervals that are too full for one bin, with more for the fuller. An interval of a few people is left
/// as it is, since no leaf could part them.
fn next_probes(intervals: &[Interval], bins: usize, least: f64) -> Vec<Key> {
    let divisible = || intervals.iter().filter(|interval| interval.width() > 1);
    let share = divisible().map(|interval| interval.people).sum::<f64>() / bins as f64;
    let full = Vec::from_iter(divisible().filter(|it| it.people > 1.5 * share && it.people >= 2.0 * least));
    let (people, spare) = (full.iter().map(|interval| interval.people).sum::<f64>(), (MAX_CUTS - full.len()) as f64);
    let probes = full.into_iter().flat_map(|interval| {
        let wanted = (spare * interval.people / people).min(2.0 * interval.people / least) as u64;
        let parts = (2 + wanted).min(interval.width());
        (1..parts).map(move |part| interval.keys.start.strict_add_unsigned(interval.width() / parts * part))
    });
    probes.take(MAX_CUTS).collect()
}

/// Joins intervals into the finest bins that are few enough. A cut lies in the middle of the gap between two.
fn cuts(intervals: &[Interval], bins: usize, least: f64) -> Vec<f64> {
    let total: f64 = intervals.iter().map(|interval| interval.people).sum();
    let firsts_of_bins = |size: f64| {
        let (mut firsts, mut in_bin, mut before) = (Vec::new(), 0.0, 0.0);
        for (at, Interval { people, .. }) in intervals.iter().enumerate() {
            if in_bin >= least && total - before >= least && in_bin + people / 2.0 > size {
                firsts.push(at);
                in_bin = 0.0;
            }
            (in_bin, before) = (in_bin + people, before + people);
        }
        firsts
    };
    let (mut too_small, mut size) = (0.0, total);
    for _ in 0..40 {
        let middle = (too_small + size) / 2.0;
        *(if firsts_of_bins(middle).len() < bins { &mut size } else { &mut too_small }) = middle;
    }
    let cut = |at: usize| {
        let [below, above] = [intervals[at - 1].keys.end, intervals[at].keys.start].map(number);
        below.midpoint(above).clamp(below, above)
    };
    firsts_of_bins(size).into_iter().map(cut).collect()
}

/// Cuts between the codes 1, 2, 3 and so on. Codes that do not fit one feature go on in further ones.
fn between_codes(levels: usize) -> Vec<Vec<f64>> {
    let cuts = Vec::from_iter((1..levels.max(2)).map(|code| code as f64 + 0.5));
    // The last cut of a feature is the first of the next, so that each code has a bin to itself in one of them.
    let firsts = (0..(cuts.len() - 1).max(1)).step_by(MAX_CUTS - 1);
    firsts.map(|first| cuts[first..cuts.len().min(first + MAX_CUTS)].to_vec()).collect()
}
