//! Products and extremes.

use super::simd::{SHORT_ROW, fold_columns, fold_lanes, fold_rows, vectorised};
use crate::memory::Buffer;
use crate::op::{self, Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// How many numbers the state of one result cell has: a value and its power of two.
pub const FIELDS: usize = 2;

/// A product, minimum or maximum. The state is a value and a power of two, which only a product uses.
trait Fold {
    const EMPTY: f64;

    fn add(state: [f64; 2], x: f64) -> [f64; 2];

    #[inline(always)]
    fn join(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
        Self::add([a[0], a[1] + b[1]], b[0])
    }

    #[inline(always)]
    fn total([value, _]: [f64; 2]) -> f64 {
        value + 0.0
    }

    #[inline(always)]
    fn of(values: &[f64], has_more_zeros: bool) -> [f64; 2] {
        let state = fold_lanes(
            [values],
            [Self::EMPTY, 0.0],
            #[inline(always)]
            |state, [x]| Self::add(state, x),
            Self::join,
        );
        if has_more_zeros { Self::add(state, 0.0) } else { state }
    }
}

macro_rules! fold {
    ($name:ident, $empty:expr, |$state:pat_param, $x:ident| $next:expr) => {
        struct $name;

        impl Fold for $name {
            const EMPTY: f64 = $empty;

            #[inline(always)]
            fn add($state: [f64; 2], $x: f64) -> [f64; 2] {
                $next
            }
        }
    };
}

fold!(Min, f64::INFINITY, |[least, _], x| [op::min(least, x), 0.0]);
fold!(Max, f64::NEG_INFINITY, |[most, _], x| [op::max(most, x), 0.0]);

/// A product. With its power of two kept apart, no order of the factors overflows on the way to a result that fits.
struct Product;

impl Fold for Product {
    const EMPTY: f64 = 1.0;

    fn add([fraction, power]: [f64; 2], x: f64) -> [f64; 2] {
        let (factor, its_power) = libm::frexp(x);
        let (fraction, carried) = libm::frexp(fraction * factor);
        // The power is cleared for a zero, infinite or NaN product, or it would disclose the size of the other factors.
        [fraction, if fraction.is_normal() { power + f64::from(its_power + carried) } else { 0.0 }]
    }

    fn total([fraction, power]: [f64; 2]) -> f64 {
        libm::ldexp(fraction, power as i32) + 0.0
    }
}

/// Evaluates `$body` with `$fold` as the type that implements a reduction.
macro_rules! with_fold {
    ($reduction:expr, $fold:ident => $body:expr) => {
        with_fold!($reduction, $fold => $body; Product Min Max)
    };
    ($reduction:expr, $fold:ident => $body:expr; $($name:ident)*) => {
        match $reduction {
            $(Reduction::$name => {
                type $fold = $name;
                $body
            })*
            other @ (Reduction::Sum | Reduction::Mean | Reduction::IndexMin | Reduction::IndexMax)
            | other @ (Reduction::Variance | Reduction::Deviation | Reduction::Moments | Reduction::Covariance) => {
                unreachable!("{other:?} is not a fold")
            }
        }
    };
}

/// The state of `width` folds over nothing: a row of values, then a row of powers.
pub fn empty(reduction: Reduction, width: usize) -> Result<Dense> {
    let empty = with_fold!(reduction, F => F::EMPTY);
    Dense::from_fn(Shape::new(FIELDS, width), |row, _| if row == 0 { empty } else { 0.0 })
}

pub fn update(reduction: Reduction, over: Over, state: &mut [f64], block: &Matrix) -> Result<()> {
    with_fold!(reduction, F => update_as::<F>(over, state, block))
}

fn update_as<F: Fold>(over: Over, state: &mut [f64], block: &Matrix) -> Result<()> {
    let Shape { rows, cols } = block.shape();
    let (values, powers) = state.split_at_mut(state.len() / 2);
    let mut join = |col: usize, part: [f64; 2]| [values[col], powers[col]] = F::join([values[col], powers[col]], part);
    match block {
        _ if over == Over::All || cols == 1 => {
            let stored = block.stored();
            let part = vectorised(
                #[inline(always)]
                || F::of(stored, stored.len() < rows * cols),
            );
            join(0, part);
        }
        Matrix::Dense(dense) => {
            let parts = vectorised(
                #[inline(always)]
                || fold_columns([dense.cells()], cols, |_| [F::EMPTY, 0.0], |state, [x]| F::add(state, x), F::join),
            )?;
            parts.iter().enumerate().for_each(|(col, &part)| join(col, part));
        }
        Matrix::Sparse(sparse) => {
            let mut stored = Buffer::filled(cols, 0_u32)?;
            for (&col, &value) in sparse.columns().iter().zip(sparse.values()) {
                join(col as usize, F::add([F::EMPTY, 0.0], value));
                stored[col as usize] += 1;
            }
            for (col, _) in stored.iter().enumerate().filter(|&(_, &count)| (count as usize) < rows) {
                join(col, [0.0; 2]);
            }
        }
    }
    Ok(())
}

pub fn merge(reduction: Reduction, state: &mut [f64], other: &[f64]) {
    let width = state.len() / 2;
    for (value, power) in (0..width).zip(width..) {
        let parts = ([state[value], state[power]], [other[value], other[power]]);
        [state[value], state[power]] = with_fold!(reduction, F => F::join(parts.0, parts.1));
    }
}

pub fn finish(reduction: Reduction, state: &Dense) -> Result<Dense> {
    let (values, powers, total) = (state.row(0), state.row(1), with_fold!(reduction, F => F::total as fn(_) -> _));
    Dense::from_fn(Shape::new(1, values.len()), |_, col| total([values[col], powers[col]]))
}

/// The product, extreme or position of the extreme of each row.
pub fn rows(reduction: Reduction, block: &Matrix) -> Result<Matrix> {
    let Shape { rows, cols } = block.shape();
    let mut out = Buffer::filled(rows, 0.0)?;
    match reduction {
        Reduction::IndexMin => last_positions(&*block.to_dense()?, &mut out, |x, best| x <= best, f64::INFINITY),
        Reduction::IndexMax => last_positions(&*block.to_dense()?, &mut out, |x, best| x >= best, f64::NEG_INFINITY),
        _ => with_fold!(reduction, F => vectorised(
            #[inline(always)]
            || match block {
                Matrix::Dense(dense) if cols < SHORT_ROW => {
                    fold_rows(dense.cells(), &mut out, [F::EMPTY, 0.0], |state, x, _| F::add(state, x), F::total);
                }
                Matrix::Dense(dense) => {
                    for (out, row) in out.iter_mut().zip(dense.cells().chunks_exact(cols)) {
                        *out = F::total(F::of(row, false));
                    }
                }
                _ => {
                    for (row, out) in out.iter_mut().enumerate() {
                        let stored = block.stored_in_row(row);
                        *out = F::total(F::of(stored, stored.len() < cols));
                    }
                }
            }
        )),
    }
    Ok(Dense::new(Shape::new(rows, 1), out).into())
}

/// The position of each row's last extreme. NaN never wins, and a row with nothing else gives NaN.
fn last_positions(block: &Dense, out: &mut [f64], beats: impl Fn(f64, f64) -> bool, worst: f64) {
    vectorised(
        #[inline(always)]
        || {
            fold_rows(
                block.cells(),
                out,
                [worst, f64::NAN],
                #[inline(always)]
                |[best, place], x, col| {
                    let is_better = beats(x, best);
                    [if is_better { x } else { best }, if is_better { col as f64 + 1.0 } else { place }]
                },
                |[_, place]| place,
            );
        },
    );
}
