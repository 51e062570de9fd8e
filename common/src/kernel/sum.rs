//! Compensated sums, and means as the quotient of two. A block is added up in doubles, and again in [wide](Wide)
//! numbers only if that leaves their range.

use super::simd::{SHORT_ROW, fold_columns, fold_lanes, fold_rows, vectorised};
use super::weights::check_weights;
use super::wide::Wide;
use crate::memory::Buffer;
use crate::op::{Over, Reduction, two_sum};
use crate::{Dense, Matrix, Result, Shape};

/// The least size at which a sum of products is unaffected by terms that underflowed.
const LEAST_TRUSTED: f64 = 1e-250;

/// A sum, and the rounding error that it has collected.
pub type Sum = [Wide; 2];

pub const EMPTY: Sum = [Wide::ZERO; 2];

#[inline(always)]
fn add_doubles([sum, error]: [f64; 2], [term, its_error]: [f64; 2]) -> [f64; 2] {
    let (sum, lost) = two_sum(sum, term);
    [sum, (error + its_error) + lost]
}

/// Adds a term that has no rounding error. Its error is passed as -0.0, since the compiler drops the addition of that.
#[inline(always)]
fn add_double(sum: [f64; 2], term: f64) -> [f64; 2] {
    add_doubles(sum, [term, -0.0])
}

#[inline(always)]
fn as_doubles([sum, error]: Sum) -> Option<[f64; 2]> {
    Some([sum.as_f64()?, error.as_f64()?])
}

/// Widens a sum that was computed in doubles, or gives `None` if it must be computed again in wide numbers. Its error
/// is NaN after an overflow, and after any term that is not finite.
#[inline(always)]
fn trusted([sum, error]: [f64; 2]) -> Option<Sum> {
    (sum + error).is_finite().then(|| [sum.into(), error.into()])
}

#[inline(always)]
pub fn add(a: Sum, b: Sum) -> Sum {
    add_if_in_range(a, b).unwrap_or_else(|| add_wide(a, b))
}

/// As [`add`], in place, for loops over single cells. Each branch stores its own result. If they shared one, it would
/// pass through the stack and stall every iteration.
#[inline(always)]
fn add_to(total: &mut Sum, part: Sum) {
    #[cold]
    #[inline(never)]
    fn add_wide_to(total: &mut Sum, part: Sum) {
        *total = add_wide(*total, part);
    }
    match add_if_in_range(*total, part) {
        Some(sum) => *total = sum,
        None => add_wide_to(total, part),
    }
}

#[inline(always)]
fn add_if_in_range(a: Sum, b: Sum) -> Option<Sum> {
    trusted(add_doubles(as_doubles(a)?, as_doubles(b)?))
}

#[cold]
fn add_wide([a, a_error]: Sum, [b, b_error]: Sum) -> Sum {
    let sum = a + b;
    if !sum.is_finite() {
        return [sum, Wide::ZERO];
    }
    let b_part = sum - a;
    [sum, (a_error + b_error) + ((a - (sum - b_part)) + (b - b_part))]
}

#[inline(always)]
pub fn term(value: f64) -> Sum {
    [value.into(), Wide::ZERO]
}

#[inline(always)]
pub fn total([sum, error]: Sum) -> f64 {
    (sum + error).to_f64()
}

/// Sums in wide numbers. It stops early at NaN, which is the usual reason why the sum in doubles was rejected.
#[cold]
fn sum_wide(terms: impl Iterator<Item = Sum>) -> Sum {
    let mut sum = EMPTY;
    for term in terms {
        sum = add(sum, term);
        if sum[0].is_nan() {
            break;
        }
    }
    sum
}

/// The sum of values for which a sum in doubles was rejected. If any are not finite, they alone decide it.
#[cold]
fn sum_again(values: impl Iterator<Item = f64> + Clone) -> Sum {
    let mut beyond = 0.0;
    for value in values.clone() {
        beyond += if value.is_finite() { 0.0 } else { value };
        if beyond.is_nan() {
            break;
        }
    }
    if beyond == 0.0 { sum_wide(values.map(term)) } else { term(beyond) }
}

/// A sum and its rounding error. Either is not finite if the sum has left the range of doubles.
#[inline(always)]
pub fn in_doubles(values: &[f64]) -> [f64; 2] {
    fold_lanes(
        [values],
        [0.0; 2],
        #[inline(always)]
        |sum, [x]| add_double(sum, x),
        add_doubles,
    )
}

#[inline(always)]
fn of(values: &[f64]) -> Sum {
    trusted(in_doubles(values)).unwrap_or_else(|| sum_again(values.iter().copied()))
}

/// Adds a value times its weight, with no rounding of the product, to a sum, its error and the size of its values. A
/// value with no weight is absent, even if it is NaN.
#[inline(always)]
fn add_product([sum, error, size]: [f64; 3], [x, w]: [f64; 2]) -> [f64; 3] {
    let x = if w == 0.0 { 0.0 } else { x };
    let [sum, error] = add_doubles([sum, error], [x * w, x.mul_add(w, -(x * w))]);
    [sum, error, size + x.abs()]
}

#[inline(always)]
fn join_products(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    let [sum, error] = add_doubles([a[0], a[1]], [b[0], b[1]]);
    [sum, error, a[2] + b[2]]
}

/// Widens a sum of products, or computes it again from its values and weights.
#[inline(always)]
fn checked_products(sum: [f64; 3], factors: impl Iterator<Item = (f64, f64)>) -> Sum {
    let again = || sum_wide(factors.filter(|&(_, w)| w != 0.0).map(|(x, w)| Wide::two_product(x, w)));
    trusted_products(sum).unwrap_or_else(again)
}

#[inline(always)]
fn trusted_products([sum, error, size]: [f64; 3]) -> Option<Sum> {
    trusted([sum, error]).filter(|_| size == 0.0 || sum.abs() >= LEAST_TRUSTED)
}

/// Writes the state of a sum or a mean, from a sum of products with the size of its values, and the sum of the weights.
/// Gives whether it can be trusted.
pub fn write_products(state: &mut [Wide], products: [f64; 3], weights: [f64; 2]) -> bool {
    let sums = trusted_products(products).zip(trusted(weights));
    sums.map(|(sum, weights)| state.copy_from_slice(&[sum, weights].as_flattened()[..state.len()])).is_some()
}

/// The sum of the values times their weights.
#[inline(always)]
fn of_weighted(values: &[f64], weights: &[f64]) -> Sum {
    let sum = fold_lanes([values, weights], [0.0; 3], add_product, join_products);
    checked_products(sum, values.iter().copied().zip(weights.iter().copied()))
}

/// Divides two sums. One step of long division takes in both errors, so that the mean of equal values is that value.
#[inline(always)]
fn divide_doubles([sum, error]: [f64; 2], [weight, its_error]: [f64; 2]) -> f64 {
    let first = (sum + error) / (weight + its_error);
    let rest = ((-first).mul_add(weight, sum) + error) - first * its_error;
    if first.is_finite() { first + rest / weight } else { first }
}

#[inline(always)]
fn mean(sum: Sum, weight: Sum) -> f64 {
    let in_doubles = as_doubles(sum).zip(as_doubles(weight)).map(|(sum, weight)| divide_doubles(sum, weight));
    in_doubles.filter(|mean| mean.is_finite()).unwrap_or_else(|| mean_wide(sum, weight)) + 0.0
}

#[cold]
fn mean_wide(sum: Sum, weight: Sum) -> f64 {
    let [(sum, above), (weight, below)] = [sum, weight].map(|[sum, error]| {
        let parts = add([sum, Wide::ZERO], [error, Wide::ZERO]);
        let (_, power) = parts[0].split();
        (parts.map(|part| part.times_two_to(-power).to_f64()), power)
    });
    Wide::new(divide_doubles(sum, weight), above - below).to_f64()
}

/// How many numbers the state of one result cell has: two for the sum, and for a mean two more for the sum of the
/// weights.
pub fn fields(reduction: Reduction) -> usize {
    if reduction == Reduction::Mean { 4 } else { 2 }
}

/// Adds a block, and its weights if there is a second input, to the state. For an unweighted mean the caller must also
/// [`count`] the values.
pub fn update(reduction: Reduction, over: Over, state: &mut [Wide], inputs: &[&Matrix]) -> Result<()> {
    let (sums, stride) = (state.as_chunks_mut::<2>().0, fields(reduction) / 2);
    match inputs {
        [x] if over == Over::All || x.shape().cols == 1 => {
            let part = vectorised(
                #[inline(always)]
                || of(x.stored()),
            );
            sums[0] = add(sums[0], part);
        }
        [Matrix::Dense(x)] => update_columns(sums.iter_mut().step_by(stride), x)?,
        [Matrix::Sparse(x)] => {
            for (&col, &value) in x.columns().iter().zip(x.values()) {
                add_to(&mut sums[col as usize * stride], term(value));
            }
        }
        _ => {
            check_weights(inputs[1])?;
            let (x, weights) = (inputs[0].to_dense()?, inputs[1].to_dense()?);
            if over == Over::All || x.shape().cols == 1 {
                add_weighted(state, x.cells(), weights.cells());
            } else {
                update_weighted_columns(sums.iter_mut().step_by(stride), &x, &weights)?;
                update_columns(sums.iter_mut().skip(1).step_by(stride), &weights)?;
            }
        }
    }
    Ok(())
}

/// Adds weighted values to the state of one result cell.
fn add_weighted(state: &mut [Wide], values: &[f64], weights: &[f64]) {
    let parts = vectorised(
        #[inline(always)]
        || [of_weighted(values, weights), of(weights)],
    );
    state.as_chunks_mut::<2>().0.iter_mut().zip(parts).for_each(|(sum, part)| add_to(sum, part));
}

fn update_columns<'a>(totals: impl Iterator<Item = &'a mut Sum>, block: &Dense) -> Result<()> {
    let sums = vectorised(
        #[inline(always)]
        || fold_columns([block.cells()], block.shape().cols, |_| [0.0; 2], |sum, [x]| add_double(sum, x), add_doubles),
    )?;
    for (col, total) in totals.enumerate().filter(|(_, total)| !total[0].is_nan()) {
        add_to(total, trusted(sums[col]).unwrap_or_else(|| sum_again(block.column(col))));
    }
    Ok(())
}

fn update_weighted_columns<'a>(totals: impl Iterator<Item = &'a mut Sum>, x: &Dense, weights: &Dense) -> Result<()> {
    let sums = vectorised(
        #[inline(always)]
        || fold_columns([x.cells(), weights.cells()], x.shape().cols, |_| [0.0; 3], add_product, join_products),
    )?;
    for (col, total) in totals.enumerate() {
        add_to(total, checked_products(sums[col], x.column(col).zip(weights.column(col))));
    }
    Ok(())
}

/// Adds these rows of `x`, each with its weight, to the states of all columns. Zero cells are skipped.
pub fn add_rows(reduction: Reduction, state: &mut [Wide], x: &Matrix, rows: impl Iterator<Item = (usize, f64)>) {
    let (sums, stride, mut weights) = (state.as_chunks_mut::<2>().0, fields(reduction) / 2, EMPTY);
    for (row, weight) in rows.filter(|&(_, weight)| weight != 0.0) {
        weights = add(weights, term(weight));
        x.for_non_zeros(row, |col, value| {
            let product = if weight == 1.0 { term(value) } else { Wide::two_product(value, weight) };
            add_to(&mut sums[col * stride], product);
        });
    }
    if reduction == Reduction::Mean {
        sums.iter_mut().skip(1).step_by(2).for_each(|total| *total = add(*total, weights));
    }
}

/// Whether this is the state of a mean whose total weight is zero.
pub fn is_empty(state: &[Wide]) -> bool {
    state.get(2) == Some(&Wide::ZERO)
}

/// Adds the number of unweighted values to the total weight of every mean.
pub fn count(means: &mut [Wide], values: usize) {
    for weight in means.as_chunks_mut::<2>().0.iter_mut().skip(1).step_by(2) {
        *weight = add(*weight, term(values as f64));
    }
}

pub fn merge(state: &mut [Wide], next: &[Wide]) {
    for (sum, &next) in state.as_chunks_mut::<2>().0.iter_mut().zip(next.as_chunks().0) {
        *sum = add(*sum, next);
    }
}

/// The result for the state of one cell.
pub fn finish(state: &[Wide]) -> f64 {
    match *state.as_chunks().0 {
        [sum, weight] => mean(sum, weight),
        ref sums => total(sums[0]),
    }
}

/// One sum or mean for each row.
pub fn rows(reduction: Reduction, inputs: &[&Matrix]) -> Result<Matrix> {
    let Shape { rows, cols } = inputs[0].shape();
    let mut out = Buffer::filled(rows, 0.0)?;
    if let [_, weights] = inputs {
        check_weights(weights)?;
        let (x, weights) = (inputs[0].to_dense()?, weights.to_dense()?);
        vectorised(
            #[inline(always)]
            || {
                for (row, out) in out.iter_mut().enumerate() {
                    *out = mean(of_weighted(x.row(row), weights.row(row)), of(weights.row(row)));
                }
            },
        );
    } else if reduction == Reduction::Mean {
        let count = cols as f64;
        finish_rows(
            inputs[0],
            &mut out,
            #[inline(always)]
            |sum| divide_doubles(sum, [count, 0.0]),
            #[inline(always)]
            |sum| mean(sum, term(count)),
        );
    } else {
        finish_rows(inputs[0], &mut out, |[sum, error]| sum + error, total);
    }
    Ok(Dense::new(Shape::new(rows, 1), out).into())
}

/// Finishes each row's sum. The sums of short rows are first tried in doubles, which `quick` finishes.
fn finish_rows(block: &Matrix, out: &mut [f64], quick: impl Fn([f64; 2]) -> f64, finish: impl Fn(Sum) -> f64) {
    let are_short = !block.is_sparse() && block.shape().cols < SHORT_ROW;
    vectorised(
        #[inline(always)]
        || {
            if are_short {
                fold_rows(block.stored(), out, [0.0; 2], |sum, x, _| add_double(sum, x), |sum| quick(sum) + 0.0);
            }
            for (row, out) in out.iter_mut().enumerate() {
                if !are_short || !out.is_finite() {
                    *out = finish(of(block.stored_in_row(row)));
                }
            }
        },
    );
}
