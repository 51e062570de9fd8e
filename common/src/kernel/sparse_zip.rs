//! Element-wise functions of several inputs, where the result can stay sparse.

use super::elementwise::zip_into;
use super::simd::are_within;
use crate::data::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::op::Binary;
use crate::{Dense, Matrix, Result, Shape, Sparse};

/// The sparse result, or `None` if the function turns zeros into something else.
pub fn zip(function: Binary, a: &Matrix, b: &Matrix, shape: Shape) -> Result<Option<Sparse>> {
    match [a, b].map(|input| driver(input, shape)) {
        [None, None] => Ok(None),
        [Some(sparse), None] => with_one_driver(function, sparse, &*b.to_dense()?, false),
        [None, Some(sparse)] => with_one_driver(function, sparse, &*a.to_dense()?, true),
        [Some(_), Some(_)] => at_stored_cells([a, b], shape, |[a, b]| function.of(a, b)),
    }
}

/// The input, if it is sparse and has the result's shape.
fn driver(input: &Matrix, shape: Shape) -> Option<&Sparse> {
    match input {
        Matrix::Sparse(sparse) if sparse.shape() == shape => Some(sparse),
        _ => None,
    }
}

/// The result has only the driver's cells, so the dense loops can compute it from lists of values.
fn with_one_driver(function: Binary, driver: &Sparse, other: &Dense, is_second: bool) -> Result<Option<Sparse>> {
    let apply = |own: &[f64], others: &[f64], count: usize| {
        let mut inputs = [own, others].map(|cells| (cells, Shape::new(1, cells.len())));
        inputs.rotate_left(usize::from(is_second));
        let mut out = Buffer::filled(count, 0.0)?;
        zip_into(function, inputs, Shape::new(1, count), &mut out).map(|()| out)
    };
    if !are_within(&apply(&[0.0], other.cells(), other.cells().len())?, 0.0) {
        return Ok(None);
    }
    let (Shape { rows, cols }, cells, values) = (other.shape(), other.cells(), driver.values());
    if other.shape() == Shape::SCALAR {
        return driver.with_values(apply(values, cells, values.len())?).map(Some);
    }
    let (down, across) = (if rows == 1 { 0 } else { cols }, usize::from(cols > 1));
    let mut partners = Buffer::filled(values.len(), 0.0)?;
    let mut unwritten = partners.iter_mut();
    for row in 0..driver.shape().rows {
        for (&col, partner) in driver.row(row).0.iter().zip(&mut unwritten) {
            *partner = cells[row * down + col as usize * across];
        }
    }
    driver.with_values(apply(values, &partners, values.len())?).map(Some)
}

pub fn select(test: &Matrix, yes: &Matrix, no: &Matrix, shape: Shape) -> Result<Option<Sparse>> {
    at_stored_cells([test, yes, no], shape, |[test, yes, no]| if test != 0.0 { yes } else { no })
}

/// Applies `function` wherever a full-size sparse input stores a cell, provided that it is zero everywhere else.
fn at_stored_cells<const N: usize>(
    inputs: [&Matrix; N],
    shape: Shape,
    function: impl Fn([f64; N]) -> f64,
) -> Result<Option<Sparse>> {
    let drivers = inputs.map(|input| driver(input, shape));
    if drivers.iter().all(Option::is_none) || !keeps_zero(inputs, drivers, &function) {
        return Ok(None);
    }

    let stored = drivers.iter().flatten().map(|driver| driver.values().len()).max().unwrap_or(0);
    let mut out = SparseBuilder::new(shape, stored)?;
    for row in 0..shape.rows {
        let mut unread = drivers.map(|driver| driver.map(|driver| driver.row(row)));
        while let Some(&col) = unread.iter().flatten().filter_map(|(columns, _)| columns.first()).min() {
            let cells = std::array::from_fn(|k| match &mut unread[k] {
                Some((columns, values)) if columns.first() == Some(&col) => {
                    let value = values[0];
                    (*columns, *values) = (&columns[1..], &values[1..]);
                    value
                }
                Some(_) => 0.0,
                None => broadcast_cell(inputs[k], row, col as usize),
            });
            out.push(col as usize, function(cells) + 0.0)?;
        }
        out.end_row()?;
    }
    out.finish().map(Some)
}

/// Whether `function` is zero where all the full-size sparse inputs, the `drivers`, are. It is tried on every value of
/// the one other input that is not a scalar, so a NaN there, or a zero divisor, makes the result dense, as it should.
fn keeps_zero<const N: usize>(
    inputs: [&Matrix; N],
    drivers: [Option<&Sparse>; N],
    function: impl Fn([f64; N]) -> f64,
) -> bool {
    let is_scalar = |k: usize| drivers[k].is_none() && inputs[k].shape() == Shape::SCALAR;
    let mut cells = std::array::from_fn(|k| if is_scalar(k) { inputs[k].get(0, 0) } else { 0.0 });
    let mut varying = (0..N).filter(|&k| drivers[k].is_none() && !is_scalar(k));
    match (varying.next(), varying.next()) {
        (None, _) => function(cells) == 0.0,
        (Some(k), None) => inputs[k].stored().iter().chain(inputs[k].is_sparse().then_some(&0.0)).all(|&value| {
            cells[k] = value;
            function(cells) == 0.0
        }),
        _ => false,
    }
}

/// The cell of an input that is broadcast to reach this row and column.
fn broadcast_cell(input: &Matrix, row: usize, col: usize) -> f64 {
    let Shape { rows, cols } = input.shape();
    input.get(if rows == 1 { 0 } else { row }, if cols == 1 { 0 } else { col })
}
