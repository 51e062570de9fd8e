//! Element-wise functions of several inputs, where the result can stay sparse.

use crate::data::matrix::SparseBuilder;
use crate::op::Binary;
use crate::{Matrix, Result, Shape, Sparse};

/// The sparse result, or `None` if the function turns zeros into something else.
pub fn zip(function: Binary, a: &Matrix, b: &Matrix, shape: Shape) -> Result<Option<Sparse>> {
    at_stored_cells([a, b], shape, |[a, b]| function.of(a, b))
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
    let drivers = inputs.map(|input| match input {
        Matrix::Sparse(sparse) if sparse.shape() == shape => Some(sparse),
        _ => None,
    });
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
pub fn broadcast_cell(input: &Matrix, row: usize, col: usize) -> f64 {
    let Shape { rows, cols } = input.shape();
    input.get(if rows == 1 { 0 } else { row }, if cols == 1 { 0 } else { col })
}
