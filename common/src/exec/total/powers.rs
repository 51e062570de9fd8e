//! Central moments as totals. Each range turns its own into sums of powers, which add. Those are kept exactly, so a
//! mean that is far larger than the spread costs no digits when the total is centred.
//!
//! An exact total shows the last bits of its terms, so no term may have bits to spare. Each sum of powers is therefore
//! rounded at the last place of the range's own central moment. Where a range has no such place, because its values are
//! all equal or the op is a covariance, a second round takes the sums around the pooled mean and rounds them to doubles.

use rayon::prelude::*;

use super::cells::matrices;
use super::{Exact, Progress, Round, Terms};
use crate::Result;
use crate::exec::Partial;
use crate::kernel::moments;
use crate::kernel::wide::{self, Wide};
use crate::memory::{Buffer, Reservation};
use crate::op::Reduction;

/// The memory of one exact number with its digits.
const NUMBER_BYTES: usize = 128;

/// So many columns' exact numbers take longer than waking a thread.
const COLUMNS_FOR_A_THREAD: usize = 64;

/// The weight and then the sums of the first two or four powers. For a covariance: the weight, the sums of both
/// columns, and the sum of their products.
type Sums = Vec<Exact>;

fn length(reduction: Reduction) -> usize {
    match reduction {
        Reduction::Moments => 5,
        Reduction::Covariance => 4,
        _ => 3,
    }
}

/// How many means a column of the result has, each of which takes a word of the hint.
fn means(reduction: Reduction) -> usize {
    if reduction == Reduction::Covariance { 2 } else { 1 }
}

/// The sums of each column in turn. The flag asks for the second round.
pub fn terms<'a>(round: Round, reduction: Reduction, partials: &[Partial]) -> Result<Terms<'a>> {
    let (cols, length, fields) = (round.result.cols, length(reduction), moments::fields(reduction));
    round.check_hint(cols * means(reduction))?;
    let room = Reservation::of::<[u8; NUMBER_BYTES]>(cols * length)?;
    let (mut numbers, ranges) = (vec![Exact::ZERO; cols * length], matrices(partials)?);
    let add_ranges = |(col, totals): (usize, &mut [Exact])| {
        let centres = round.hint.iter().skip(col * means(reduction)).take(means(reduction));
        let (centres, mut needs_centre) =
            (Vec::from_iter(centres.map(|&bits| Exact::from(f64::from_bits(bits)))), false);
        for cells in &ranges {
            let state = Vec::from_iter((0..fields).map(|field| wide::packed_cell(cells, fields, field, col).into()));
            let (sums, are_whole) = of_range(reduction, &state, &centres);
            needs_centre |= !are_whole;
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total = sum + total;
            }
        }
        needs_centre
    };
    let columns = numbers.par_chunks_exact_mut(length).enumerate().with_min_len(COLUMNS_FOR_A_THREAD);
    let needs_centre = columns.map(add_ranges).reduce(|| false, |a, b| a | b);
    let count = numbers.len();
    let held = (numbers, room);
    let number = move |at: usize| {
        let (numbers, _) = &held;
        numbers[at].clone()
    };
    Ok(Terms { flags: Buffer::copied(&[needs_centre])?, ..Terms::of_numbers(count, number) })
}

/// One range's sums, from its state, and whether it has given them all. `centres` is empty in the first round.
fn of_range(reduction: Reduction, state: &[Exact], centres: &[Exact]) -> (Sums, bool) {
    let (weight, spread, length) = (&state[0], &state[3], length(reduction));
    if state.iter().chain(centres).any(|number| number.non_finite().is_some()) {
        return (vec![f64::NAN.into(); length], true);
    }
    if weight.is_zero() {
        return (Vec::new(), true);
    }
    let distance = |mean: &[Exact], at: usize| &(mean[0].clone() + &mean[1]) - centres.get(at).unwrap_or(&Exact::ZERO);
    let exact = if reduction == Reduction::Covariance {
        let (dx, dy) = (distance(&state[1..], 0), distance(&state[4..], 1));
        vec![weight.clone(), weight * &dx, weight * &dy, &(weight * &dx) * &dy + spread]
    } else if centres.is_empty() && !spread.is_zero() {
        return (rounded_at_own_moments(weight, &distance(&state[1..], 0), &state[3..]), true);
    } else {
        around(weight, &distance(&state[1..], 0), &state[3..])
    };
    let mut sums = Vec::from_iter(exact.iter().map(|sum| Exact::from(sum.round())));
    let is_unrounded = || sums.iter().zip(&exact).all(|(sum, exact)| (sum - exact).is_zero());
    let are_whole = !centres.is_empty() || (reduction != Reduction::Covariance && is_unrounded());
    if !are_whole {
        // NaN is sent as noise, which hides the other ranges' sums too.
        sums[1 + means(reduction)..].fill(f64::NAN.into());
    }
    (sums, are_whole)
}

fn product(factor: f64, others: &[&Exact]) -> Exact {
    others.iter().fold(factor.into(), |product: Exact, other| &product * other)
}

/// The sums of powers of the distances from a point that lies `d` below the mean. `central` has those from the mean,
/// from the second power on.
fn around(w: &Exact, d: &Exact, central: &[Exact]) -> Sums {
    let mut sums = vec![w.clone(), w * d, product(1.0, &[w, d, d]) + &central[0]];
    if let [m2, m3, m4] = central {
        sums.push(product(1.0, &[w, d, d, d]) + &product(3.0, &[d, m2]) + m3);
        sums.push(product(1.0, &[w, d, d, d, d]) + &product(6.0, &[d, d, m2]) + &product(4.0, &[d, m3]) + m4);
    }
    sums
}

/// What the lower sums add to `w^(k-1)` times the sum of the `k`th powers. `lower` has `w^(j-1)` times the sum of the
/// centred `j`th powers, for each `j` from 2 to `k - 1`.
fn off_centre(s1: &Exact, lower: &[Exact]) -> Exact {
    match lower {
        [] => s1 * s1,
        [a2] => product(3.0, &[s1, a2]) + &product(1.0, &[s1, s1, s1]),
        [a2, a3, ..] => product(4.0, &[s1, a3]) + &product(6.0, &[s1, s1, a2]) + &product(1.0, &[s1, s1, s1, s1]),
    }
}

/// The sums of powers around zero. Each is made from the rounded ones before it, so that centring them again gives the
/// range's moments to their last place.
fn rounded_at_own_moments(w: &Exact, mean: &Exact, central: &[Exact]) -> Sums {
    let (weight, second) = (w.magnitude(), central[0].magnitude());
    let least_fourth = 2 * second - weight;
    let fourth = central.get(2).filter(|m4| !m4.is_zero()).map_or(least_fourth, |m4| m4.magnitude().max(least_fourth));
    let last_place = |magnitude: i64| magnitude - i64::from(f64::MANTISSA_DIGITS);

    let s1 = (w * mean).divided(&1.0.into(), last_place((weight + second) / 2));
    let (mut sums, mut lower, mut scale) = (vec![w.clone(), s1.clone()], Vec::new(), w.clone());
    for (moment, magnitude) in central.iter().zip([second, (second + fourth) / 2, fourth]) {
        let offset = off_centre(&s1, &lower);
        let sum = (moment * &scale + &offset).divided(&scale, last_place(magnitude));
        lower.push(&(&sum * &scale) - &offset);
        sums.push(sum);
        scale = &scale * w;
    }
    sums
}

pub fn finish(round: Round, reduction: Reduction, total: &Terms) -> Result<Progress> {
    let (cols, length, fields) = (round.result.cols, length(reduction), moments::fields(reduction));
    let sums = |col: usize| Vec::from_iter((col * length..(col + 1) * length).map(&total.number));
    if total.flags[0] && round.hint.is_empty() {
        let centres = |sums: Sums| (1..=means(reduction)).map(move |at| centre(&sums[at], &sums[0]).to_bits());
        return Ok(Progress::Again((0..cols).map(sums).flat_map(centres).collect()));
    }
    let _room = Reservation::of::<[u8; NUMBER_BYTES]>(cols * length)?;
    let (sums, mut states) = (Vec::from_iter((0..cols).map(sums)), Buffer::filled(cols, [Wide::ZERO; 6])?);
    let columns = states.par_iter_mut().zip(sums).with_min_len(COLUMNS_FOR_A_THREAD);
    columns.for_each(|(state, sums)| *state = centred(reduction, &sums));
    let cells = wide::pack(round.result.with_rows(fields), |field, col| states[col][field])?;
    round.done(&Partial::from_cells(crate::exec::partial::merge_kind(round.op)?, cells)?)
}

/// The mean, or zero where there is none.
fn centre(sum: &Exact, weight: &Exact) -> f64 {
    let has_mean = !weight.is_zero() && weight.non_finite().or(sum.non_finite()).is_none();
    if has_mean { sum.ratio(weight).to_f64() } else { 0.0 }
}

/// The state of all rows together. No result reads its means, so they are left at zero.
fn centred(reduction: Reduction, sums: &[Exact]) -> [Wide; 6] {
    let (w, mut state) = (&sums[0], [Wide::ZERO; 6]);
    if sums.iter().any(|sum| sum.non_finite().is_some()) {
        return [Wide::NAN; 6];
    }
    if w.is_zero() {
        return state;
    }
    state[0] = w.round();
    if reduction == Reduction::Covariance {
        state[3] = (&(w * &sums[3]) - &(&sums[1] * &sums[2])).ratio(w);
        return state;
    }
    let (mut lower, mut scale) = (Vec::new(), w.clone());
    for (order, sum) in sums.iter().enumerate().skip(2) {
        let scaled = &(sum * &scale) - &off_centre(&sums[1], &lower);
        let moment = scaled.ratio(&scale);
        // Rounding must not make an even moment negative.
        state[order + 1] = if order % 2 == 0 && moment.split().0 < 0.0 { Wide::ZERO } else { moment };
        lower.push(scaled);
        scale = &scale * w;
    }
    state
}
