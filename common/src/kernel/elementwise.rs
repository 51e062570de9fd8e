//! Element-wise functions, with rows and columns broadcast to fit.
//!
//! No result holds a negative zero: adding `0.0` clears it. Otherwise `-X` could not stay sparse and still equal its
//! dense form.

use super::real::Real;
use super::simd::{LANES, SHORT_ROW, vectorised};
use super::sparse_zip;
use crate::memory::Buffer;
use crate::op::{Binary, BinaryLoop, Op, Unary, UnaryLoop};
use crate::{Dense, Matrix, Result, Shape};

/// How many cells are gone through at a time where an input is first repeated to fit them.
const STRETCH_CELLS: usize = 1024;

/// Up to this length, the cells that are left after a line's last whole vector are too many to take one by one.
const MAX_OVERLAPPED: usize = 128;

pub fn map(function: Unary, x: &Matrix) -> Result<Matrix> {
    match x {
        Matrix::Sparse(sparse) if function.of(0.0) == 0.0 => {
            let mut values = Buffer::filled(sparse.values().len(), 0.0)?;
            map_into(function, sparse.values(), &mut values);
            Ok(sparse.with_values(values)?.into())
        }
        _ => Dense::written(x.shape(), |out| x.to_dense().map(|x| map_into(function, x.cells(), out))).map(Into::into),
    }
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

/// As [`map_line`], in whole vectors. The last one moves back to fit.
#[inline(always)]
fn map_overlapping<T: Real>(out: &mut [T], cells: &[T], function: impl Fn(f64) -> f64) {
    let (last, cells) = (out.len() - LANES, &cells[..out.len()]);
    for start in (0..out.len().div_ceil(LANES)).map(|vector| (vector * LANES).min(last)) {
        let mut vector = [T::ZERO; LANES];
        map_line(&mut vector, &cells[start..][..LANES], &function);
        out[start..][..LANES].copy_from_slice(&vector);
    }
}

pub fn zip(function: Binary, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    if function == Binary::Power && b.shape() == Shape::SCALAR && b.get(0, 0) == 2.0 {
        return zip(Binary::Multiply, a, a);
    }
    let shape = Op::Zip(function).shape(&[a.shape(), b.shape()])?;
    if (a.is_sparse() || b.is_sparse())
        && let Some(sparse) = sparse_zip::zip(function, a, b, shape)?
    {
        return Ok(sparse.into());
    }
    let (a, b) = (a.to_dense()?, b.to_dense()?);
    let inputs = [(a.cells(), a.shape()), (b.cells(), b.shape())];
    Dense::written(shape, |out| zip_into(function, inputs, shape, out)).map(Into::into)
}

pub fn zip_into<T: Real>(function: Binary, inputs: [(&[T], Shape); 2], shape: Shape, out: &mut [T]) -> Result<()> {
    let run = |lines: Lines<T, 2>, out: &mut [T]| function.run(ZipLoop { lines, out });
    // A row of at least one vector is combined with a single cell as fast as a long line is.
    if shape.cols >= LANES && inputs[1].1.cols == 1 {
        run(Lines::new(inputs, shape), out);
        return Ok(());
    }
    in_long_lines(inputs, shape, out, run)
}

/// Hands `run` the inputs as lines that are long enough for vectors. Short rows are joined into such lines, for which a
/// row or column that is broadcast is first written out.
fn in_long_lines<T: Real, const N: usize>(
    inputs: [(&[T], Shape); N],
    shape: Shape,
    out: &mut [T],
    mut run: impl FnMut(Lines<T, N>, &mut [T]),
) -> Result<()> {
    let (cols, is_spread) = (shape.cols, |own: Shape| own != shape && own != Shape::SCALAR);
    if !(1..SHORT_ROW).contains(&cols) || !inputs.iter().any(|&(_, own)| is_spread(own)) {
        run(Lines::new(inputs, shape), out);
        return Ok(());
    }
    let (height, mut spread) = ((STRETCH_CELLS / cols).clamp(1, shape.rows.max(1)), [(); N].map(|()| Buffer::new()));
    for (spread, (cells, own)) in spread.iter_mut().zip(inputs).filter(|(_, (_, own))| is_spread(*own)) {
        *spread = Buffer::filled(height * cols + SHORT_ROW, T::ZERO)?;
        if own.cols == cols {
            let mut row = [T::ZERO; SHORT_ROW];
            row[..cols].copy_from_slice(cells);
            fill_rows(spread, cols, height, |_, first| row[first..][..LANES].try_into().expect("a vector"));
        }
    }
    for (out, top) in out.chunks_mut(height * cols).zip((0..).step_by(height)) {
        let part = shape.with_rows(out.len() / cols);
        for (spread, (cells, own)) in spread.iter_mut().zip(inputs) {
            if is_spread(own) && own.cols != cols {
                fill_rows(spread, cols, part.rows, |row, _| [cells[top + row]; LANES]);
            }
        }
        let parts = std::array::from_fn(|k| match inputs[k] {
            (cells, own) if own == shape => (&cells[top * cols..][..out.len()], part),
            (_, own) if is_spread(own) => (&spread[k][..out.len()], part),
            scalar => scalar,
        });
        run(Lines::new(parts, part), out);
    }
    Ok(())
}

/// Writes rows in whole vectors, each from its row and first column. A row's last vector runs into the next row.
fn fill_rows<T: Real>(out: &mut [T], cols: usize, rows: usize, vector: impl Fn(usize, usize) -> [T; LANES]) {
    vectorised(
        #[inline(always)]
        || {
            for row in 0..rows {
                let vectors = out[row * cols..][..cols.next_multiple_of(LANES)].as_chunks_mut().0;
                for (at, out) in vectors.iter_mut().enumerate() {
                    *out = vector(row, at * LANES);
                }
            }
        },
    );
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
                if b.length == 1 && a.length == length && (LANES..=MAX_OVERLAPPED).contains(&length) {
                    for (line, out) in self.out.chunks_exact_mut(length).enumerate() {
                        let b = b.at(line)[0].to_f64();
                        map_overlapping(out, a.at(line), |a| function(a, b));
                    }
                    return;
                }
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
    let inputs = [&test, &yes, &no].map(|input| (input.cells(), input.shape()));
    Dense::written(shape, |out| select_into(inputs, shape, out)).map(Into::into)
}

pub fn select_into<T: Real>(inputs: [(&[T], Shape); 3], shape: Shape, out: &mut [T]) -> Result<()> {
    in_long_lines(inputs, shape, out, select_lines)
}

fn select_lines<T: Real>(Lines { length, inputs: [test, yes, no] }: Lines<T, 3>, out: &mut [T]) {
    vectorised(
        #[inline(always)]
        || {
            for (line, out) in out.chunks_exact_mut(length).enumerate() {
                match (test.at(line), yes.at(line), no.at(line)) {
                    (&[test], yes, no) => match if test != T::ZERO { yes } else { no } {
                        &[chosen] => out.fill(chosen + T::ZERO),
                        chosen => map_line(out, chosen, |cell| cell),
                    },
                    (test, &[yes], &[no]) => select_line(out, test, test, test, |_| yes, |_| no),
                    (test, &[yes], no) => select_line(out, test, test, no, |_| yes, |no| no),
                    (test, yes, &[no]) => select_line(out, test, yes, test, |yes| yes, |_| no),
                    (test, yes, no) => select_line(out, test, yes, no, |yes| yes, |no| no),
                }
            }
        },
    );
}

/// Selects between what two functions make of the cells of two lines. One that gives a constant ignores its line.
#[inline(always)]
fn select_line<T: Real>(
    out: &mut [T],
    test: &[T],
    yes: &[T],
    no: &[T],
    of_yes: impl Fn(T) -> T,
    of_no: impl Fn(T) -> T,
) {
    for (((out, &test), &yes), &no) in out.iter_mut().zip(test).zip(yes).zip(no) {
        *out = if test != T::ZERO { of_yes(yes) } else { of_no(no) } + T::ZERO;
    }
}
