//! The values of given ranks among one range's rows, in the manner of Floyd and Rivest (1975).
//!
//! A sample shows a window of values in which each is very likely to lie. One pass lists the values in the windows and
//! weighs the rest, so little is left to choose among. A column whose window has missed is tried again with a wider one.

use rayon::prelude::*;

use super::columns::{Columns, Strip};
use super::keys::{Keys, NUMBERS, value};
use super::survey::{Entry, Findings, Survey};
use super::{CompensatedSum, ceil_root};
use crate::Result;
use crate::memory::Buffer;

/// A window first reaches this many of the sample's standard errors to each side. About one in 2,000 then misses.
const MARGIN: f64 = 3.5;

/// A column of up to this many rows is listed whole.
const UNSAMPLED_ROWS: usize = 512;

/// A column's weight, and the values that were selected from it.
pub struct Selected {
    /// It is NaN if a NaN has weight, or if it is infinite.
    pub total: f64,
    pub is_fractional: bool,
    /// A value for each target, or none unless the total is positive.
    pub values: Buffer<f64>,
}

/// For each column and each of its targets, the least value with that much weight at or below it, or else the greatest
/// value. `targets` makes them from the column's total and whether any weight is fractional. Each must be close to one of
/// the `shares` of the total.
pub fn select(
    columns: &Columns,
    shares: &[f64],
    targets: impl Fn(f64, bool) -> Result<Buffer<f64>> + Sync,
) -> Result<Vec<Selected>> {
    let (rows, stride) = (columns.rows(), ceil_root(columns.rows(), 3));
    let in_window = (MARGIN * ((rows * stride) as f64).sqrt()) as usize;
    let entries = rows.min(shares.len().saturating_mul(in_window)) + rows / stride;
    columns.by_strip(entries, |strip, cols| {
        let no_samples = || Ok(cols.clone().map(|_| Buffer::new()).collect());
        let mut samples = if rows > UNSAMPLED_ROWS { strip.sample(stride) } else { no_samples() }?;
        samples.par_iter_mut().for_each(|sample| sample.sort_unstable_by_key(|&(key, _)| key));
        let (mut selected, mut margin) = (Vec::from_iter(cols.map(|_| None)), MARGIN);
        while selected.iter().any(Option::is_none) {
            let open = (0..selected.len()).filter(|&col| selected[col].is_none());
            let surveys = open.map(|col| Ok((col, windows(&samples[col], shares, margin)?)));
            let surveys = surveys.collect::<Result<Vec<_>>>()?;
            let found = surveys.par_iter().zip(strip.survey(&surveys)?);
            let chosen = found.map(|((col, survey), found)| Ok((*col, choose(strip, survey, found, &targets)?)));
            for (col, chosen) in chosen.collect::<Result<Vec<_>>>()? {
                selected[col] = chosen;
            }
            margin *= 4.0;
        }
        Ok(selected.into_iter().flatten().collect())
    })
}

/// The survey of a window around each share of a sorted sample. A wide enough margin gives a window of all values.
fn windows(sample: &[Entry], shares: &[f64], margin: f64) -> Result<Survey> {
    let (total, mut so_far) = (sample.iter().map(|&(_, weight)| weight).sum::<f64>(), 0.0);
    if !total.is_normal() {
        return Survey::of_windows(&[NUMBERS], &[]);
    }
    let ranks = Buffer::collect(sample.iter().map(|&(_, weight)| {
        so_far += weight / total;
        so_far
    }))?;
    // This is one over the number of values, or more if their weights differ.
    let grain: f64 = sample.iter().map(|&(_, weight)| (weight / total).powi(2)).sum();
    let (mut windows, mut frequent) = (Buffer::<Keys>::new(), Buffer::new());
    for share in shares {
        let reach = margin * ((share * (1.0 - share) * grain).sqrt() + 2.0 * grain);
        let mut ends = [NUMBERS.0, NUMBERS.1];
        for (side, rank) in [share - reach, share + reach].into_iter().enumerate() {
            let at = ranks.partition_point(|&reached| reached < rank);
            let Some(&(key, _)) = sample.get(at).filter(|_| rank > 0.0) else { continue };
            // A value that recurs at the end of a window may be most of the column, so it is weighed and not listed.
            let recurs =
                [at.wrapping_sub(1), at + 1].iter().any(|&next| sample.get(next).is_some_and(|it| it.0 == key));
            if recurs {
                frequent.push((key, key + 1))?;
            }
            ends[side] = key + u64::from(recurs == (side == 0));
        }
        if ends[0] < ends[1] {
            windows.push(ends.into())?;
        }
    }
    Survey::of_windows(&windows, &frequent)
}

/// What the findings select, or None if some target lies among values that are not listed.
fn choose(
    strip: &Strip,
    survey: &Survey,
    mut found: Findings,
    targets: impl Fn(f64, bool) -> Result<Buffer<f64>>,
) -> Result<Option<Selected>> {
    let has_total = found.total.value().is_finite() && (strip.skips_nan || !found.has_nan);
    let (total, is_fractional) = (if has_total { found.total.value() } else { f64::NAN }, found.is_fractional);
    let mut values = if total > 0.0 { targets(total, is_fractional)? } else { Buffer::new() };
    let mut rising = Buffer::collect(values.iter().copied().enumerate())?;
    rising.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));

    let filled = Buffer::collect_all((0..found.weights.len()).filter(|&at| found.weights[at].value() > 0.0))?;
    let (mut left, mut running) = (&rising[..], CompensatedSum::default());
    for &segment in filled.iter() {
        let before = running;
        running.absorb(found.weights[segment]);
        let is_last = filled.last() == Some(&segment);
        let here =
            left.split_off(..left.partition_point(|it| is_last || it.1 <= running.value())).expect("they are there");
        match survey.segments.keys(&(segment..segment + 1)) {
            _ if survey.is_listed(segment) => find(&mut found.lists[segment], before, here, &mut values),
            (start, end) if end - start == 1 => here.iter().for_each(|&(at, _)| values[at] = value(start)),
            _ if here.is_empty() => {}
            _ => return Ok(None),
        }
    }
    Ok(Some(Selected { total, is_fractional, values }))
}

/// Writes the value of each rising target to its place in `out`. The entries follow the weight that lies `before` them.
fn find(entries: &mut [Entry], before: CompensatedSum, targets: &[(usize, f64)], out: &mut [f64]) {
    if targets.is_empty() || entries.len() == 1 {
        return targets.iter().for_each(|&(at, _)| out[at] = value(entries[0].0));
    }
    let (middle, mut reached) = (entries.len() / 2, before);
    entries.select_nth_unstable_by_key(middle, |&(key, _)| key);
    let (lower, upper) = entries.split_at_mut(middle);
    lower.iter().for_each(|&(_, weight)| reached.add(weight));
    let (early, late) = targets.split_at(targets.partition_point(|&(_, target)| target <= reached.value()));
    find(lower, before, early, out);
    find(upper, reached, late, out);
}
