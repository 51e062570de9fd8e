//! Element-wise functions, with rows and columns broadcast to fit.
//!
//! No result holds a negative zero: adding `0.0` clears it. Otherwise `-X` could not stay sparse and still equal its
//! dense form.

use super::simd::vectorised;
use super::sparse_zip;
use crate::data::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::op::{Binary, BinaryLoop, Op, Unary, UnaryLoop};
use crate::{Dense, Matrix, Result, Shape};

pub fn map(function: Unary, x: &Matrix) -> Result<Matrix> {
    match x {
        Matrix::Sparse(sparse) if function.of(0.0) == 0.0 => {
            let mut values = map_cells(function, sparse.values())?.into_parts().0.into_iter();
            let mut out = SparseBuilder::new(sparse.shape(), values.len())?;
            for row in 0..sparse.shape().rows {
                sparse.entries(row).zip(&mut values).try_for_each(|((col, _), value)| out.push(col, value))?;
                out.end_row()?;
            }
            Ok(out.finish()?.into())
        }
        _ => Ok(Dense::new(x.shape(), map_cells(function, x.to_dense()?.cells())?).into()),
    }
}

fn map_cells(function: Unary, cells: &[f64]) -> Result<Buffer<f64>> {
    struct Loop<'a>(&'a [f64], &'a mut [f64]);

    impl UnaryLoop for Loop<'_> {
        fn run(self, function: impl Fn(f64) -> f64 + Copy) {
            vectorised(
                #[inline(always)]
                || map_into(self.1, self.0, function),
            );
        }
    }

    let mut out = Buffer::filled(cells.len(), 0.0)?;
    function.run(Loop(cells, &mut out));
    Ok(out)
}

#[inline(always)]
fn map_into(out: &mut [f64], cells: &[f64], function: impl Fn(f64) -> f64) {
    for (out, &x) in out.iter_mut().zip(cells) {
        *out = function(x) + 0.0;
    }
}

pub fn zip(function: Binary, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    if function == Binary::Power && b.shape() == Shape::SCALAR && b.get(0, 0) == 2.0 {
        return zip(Binary::Multiply, a, a);
    }
    let shape = Op::Zip(function).shape(&[a.shape(), b.shape()])?;
    if let Some(sparse) = sparse_zip::zip(function, a, b, shape)? {
        return Ok(sparse.into());
    }
    let (a, b) = (a.to_dense()?, b.to_dense()?);
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    function.run(ZipLoop { lines: Lines::new([&a, &b], shape), out: &mut out });
    Ok(Dense::new(shape, out).into())
}

/// Broadcast inputs, as lines of the result's cells. A line is a row, or all the cells if no input is broadcast
/// along one axis alone. In each line an input has either every cell or a single one.
struct Lines<'a, const N: usize> {
    length: usize,
    inputs: [Line<'a>; N],
}

/// One input of [`Lines`]. Its stride is zero if every line reads the same cells.
struct Line<'a> {
    cells: &'a [f64],
    stride: usize,
    length: usize,
}

impl<'a, const N: usize> Lines<'a, N> {
    fn new(inputs: [&'a Dense; N], shape: Shape) -> Self {
        let flat = inputs.iter().all(|input| input.shape() == shape || input.shape() == Shape::SCALAR);
        let inputs = inputs.map(|input| {
            let Shape { rows, cols } = input.shape();
            let length = if flat { rows * cols } else { cols };
            Line { cells: input.cells(), stride: if rows == 1 { 0 } else { cols }, length }
        });
        Self { length: if flat { shape.cells() } else { shape.cols }.max(1), inputs }
    }
}

impl<'a> Line<'a> {
    #[inline(always)]
    fn at(&self, line: usize) -> &'a [f64] {
        &self.cells[line * self.stride..][..self.length]
    }
}

struct ZipLoop<'a> {
    lines: Lines<'a, 2>,
    out: &'a mut [f64],
}

impl BinaryLoop for ZipLoop<'_> {
    fn run(self, function: impl Fn(f64, f64) -> f64 + Copy) {
        let Lines { length, inputs: [a, b] } = self.lines;
        vectorised(
            #[inline(always)]
            || {
                for (line, out) in self.out.chunks_exact_mut(length).enumerate() {
                    match (a.at(line), b.at(line)) {
                        (a, &[b]) => map_into(out, a, |a| function(a, b)),
                        (&[a], b) => map_into(out, b, |b| function(a, b)),
                        (a, b) => {
                            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                                *out = function(a, b) + 0.0;
                            }
                        }
                    }
                }
            },
        );
    }
}

pub fn select(test: &Matrix, yes: &Matrix, no: &Matrix, shape: Shape) -> Result<Matrix> {
    if let Some(sparse) = sparse_zip::select(test, yes, no, shape)? {
        return Ok(sparse.into());
    }
    let (test, yes, no) = (test.to_dense()?, yes.to_dense()?, no.to_dense()?);
    let Lines { length, inputs } = Lines::new([&test, &yes, &no], shape);
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    // Single cells are repeated into a line, so that one loop serves all eight ways of broadcasting.
    let mut repeated = [Buffer::new(), Buffer::new(), Buffer::new()];
    for (repeated, _) in repeated.iter_mut().zip(&inputs).filter(|(_, input)| input.length < length) {
        *repeated = Buffer::filled(length, 0.0)?;
    }
    vectorised(
        #[inline(always)]
        || {
            for (line, out) in out.chunks_exact_mut(length).enumerate() {
                for (repeated, input) in repeated.iter_mut().zip(&inputs) {
                    repeated.fill(input.at(line)[0]);
                }
                let [test, yes, no] =
                    [0, 1, 2].map(|k| if repeated[k].is_empty() { inputs[k].at(line) } else { &repeated[k] });
                for (((out, &test), &yes), &no) in out.iter_mut().zip(test).zip(yes).zip(no) {
                    *out = if test != 0.0 { yes } else { no } + 0.0;
                }
            }
        },
    );
    Ok(Dense::new(shape, out).into())
}
