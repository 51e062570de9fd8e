//! Element-wise functions, with rows and columns broadcast to fit.
//!
//! No result holds a negative zero: adding `0.0` clears it. Otherwise `-X` could not stay sparse and still equal its
//! dense form.

use super::real::Real;
use super::simd::vectorised;
use super::sparse_zip;
use crate::data::matrix::SparseBuilder;
use crate::memory::Buffer;
use crate::op::{Binary, BinaryLoop, Op, Unary, UnaryLoop};
use crate::{Dense, Matrix, Result, Shape};

/// How many cells a selection goes through at a time.
const SELECTED_CELLS: usize = 1024;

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
    let mut out = Buffer::filled(cells.len(), 0.0)?;
    map_into(function, cells, &mut out);
    Ok(out)
}

pub fn map_into<T: Real>(function: Unary, cells: &[T], out: &mut [T]) {
    struct Loop<'a, T>(&'a [T], &'a mut [T]);

    impl<T: Real> UnaryLoop for Loop<'_, T> {
        fn run(self, function: impl Fn(f64) -> f64 + Copy) {
            vectorised(
                #[inline(always)]
                || map_line(self.1, self.0, function),
            );
        }
    }

    function.run(Loop(cells, out));
}

/// The functions are defined on doubles. For singles the compiler drops the conversions where they change nothing.
#[inline(always)]
fn map_line<T: Real>(out: &mut [T], cells: &[T], function: impl Fn(f64) -> f64) {
    for (out, &x) in out.iter_mut().zip(cells) {
        *out = T::of(function(x.to_f64())) + T::ZERO;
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
    zip_into(function, [&a, &b].map(|input| (input.cells(), input.shape())), shape, &mut out);
    Ok(Dense::new(shape, out).into())
}

pub fn zip_into<T: Real>(function: Binary, inputs: [(&[T], Shape); 2], shape: Shape, out: &mut [T]) {
    function.run(ZipLoop { lines: Lines::new(inputs, shape), out });
}

/// Broadcast inputs, as lines of the result's cells. A line is a row, or all the cells if no input is broadcast
/// along one axis alone. In each line an input has either every cell or a single one.
struct Lines<'a, T, const N: usize> {
    length: usize,
    inputs: [Line<'a, T>; N],
}

/// One input of [`Lines`]. Its stride is zero if every line reads the same cells.
struct Line<'a, T> {
    cells: &'a [T],
    stride: usize,
    length: usize,
}

impl<'a, T, const N: usize> Lines<'a, T, N> {
    fn new(inputs: [(&'a [T], Shape); N], shape: Shape) -> Self {
        let flat = inputs.iter().all(|&(_, own)| own == shape || own == Shape::SCALAR);
        let inputs = inputs.map(|(cells, Shape { rows, cols })| {
            let length = if flat { rows * cols } else { cols };
            Line { cells, stride: if rows == 1 { 0 } else { cols }, length }
        });
        Self { length: if flat { shape.cells() } else { shape.cols }.max(1), inputs }
    }
}

impl<'a, T> Line<'a, T> {
    #[inline(always)]
    fn at(&self, line: usize) -> &'a [T] {
        &self.cells[line * self.stride..][..self.length]
    }
}

struct ZipLoop<'a, T> {
    lines: Lines<'a, T, 2>,
    out: &'a mut [T],
}

impl<T: Real> BinaryLoop for ZipLoop<'_, T> {
    fn run(self, function: impl Fn(f64, f64) -> f64 + Copy) {
        let Lines { length, inputs: [a, b] } = self.lines;
        vectorised(
            #[inline(always)]
            || {
                for (line, out) in self.out.chunks_exact_mut(length).enumerate() {
                    match (a.at(line), b.at(line)) {
                        (a, &[b]) => map_line(out, a, |a| function(a, b.to_f64())),
                        (&[a], b) => map_line(out, b, |b| function(a.to_f64(), b)),
                        (a, b) => {
                            for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                                *out = T::of(function(a.to_f64(), b.to_f64())) + T::ZERO;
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
    let mut out = Buffer::filled(shape.cells(), 0.0)?;
    select_into([&test, &yes, &no].map(|input| (input.cells(), input.shape())), shape, &mut out)?;
    Ok(Dense::new(shape, out).into())
}

pub fn select_into<T: Real>(inputs: [(&[T], Shape); 3], shape: Shape, out: &mut [T]) -> Result<()> {
    let Lines { length, inputs } = Lines::new(inputs, shape);
    // Single cells are repeated into a stretch of a line, so that one loop serves all eight ways of broadcasting.
    let stretch = length.min(SELECTED_CELLS);
    let mut repeated = [Buffer::new(), Buffer::new(), Buffer::new()];
    for (repeated, _) in repeated.iter_mut().zip(&inputs).filter(|(_, input)| input.length < length) {
        *repeated = Buffer::filled(stretch, T::ZERO)?;
    }
    vectorised(
        #[inline(always)]
        || {
            for (line, out) in out.chunks_exact_mut(length).enumerate() {
                for (repeated, input) in repeated.iter_mut().zip(&inputs) {
                    repeated.fill(input.at(line)[0]);
                }
                for (out, first) in out.chunks_mut(stretch).zip((0..).step_by(stretch)) {
                    let [test, yes, no] = [0, 1, 2]
                        .map(|k| if repeated[k].is_empty() { &inputs[k].at(line)[first..] } else { &repeated[k] });
                    for (((out, &test), &yes), &no) in out.iter_mut().zip(test).zip(yes).zip(no) {
                        *out = if test != T::ZERO { yes } else { no } + T::ZERO;
                    }
                }
            }
        },
    );
    Ok(())
}
