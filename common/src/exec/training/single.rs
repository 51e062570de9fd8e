//! Training in single precision, which halves the memory that a step goes through and doubles the width of vectors.
//!
//! The ops that take a network's time run on singles. Any other op, and any op on a sparse matrix, runs its usual kernel
//! on doubles, so the whole vocabulary works.

use std::rc::Rc;

use faer::{Accum, MatMut, MatRef, Par};
use foldhash::HashMap;

use super::{Arithmetic, Batch};
use crate::exec::pipeline::apply;
use crate::kernel::simd::vectorised;
use crate::kernel::{elementwise, window};
use crate::memory::Buffer;
use crate::op::{Binary, Op, Over, Reduction};
use crate::{Dense, Matrix, Result, Shape};

/// The most idle buffers of one length.
const MAX_SPARE: usize = 4;

/// A sparse matrix of up to this many columns is faster as a dense one.
const MAX_DENSE_COLS: usize = 128;

#[derive(Clone)]
pub enum Value {
    Dense(Single),
    /// The transpose of these cells, which a product reads as they are.
    Transposed(Single),
    Sparse(Matrix),
}

#[derive(Clone)]
pub struct Single {
    shape: Shape,
    cells: Rc<Buffer<f32>>,
}

impl Single {
    fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.cells, self.shape.rows, self.shape.cols)
    }

    fn operand(&self) -> (&[f32], Shape) {
        (&self.cells, self.shape)
    }
}

impl Value {
    fn view(&self) -> Option<MatRef<'_, f32>> {
        match self {
            Self::Dense(x) => Some(x.view()),
            Self::Transposed(x) => Some(x.view().transpose()),
            Self::Sparse(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Singles {
    /// The buffers of discarded values, by length. The latest is likely to be in the cache, and needs no clearing.
    spare: HashMap<usize, Vec<Buffer<f32>>>,
}

impl Singles {
    /// A value whose cells `write` overwrites.
    fn make(&mut self, shape: Shape, write: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Value> {
        let spare = self.spare.get_mut(&shape.cells()).and_then(Vec::pop);
        let mut cells = spare.map_or_else(|| Buffer::filled(shape.cells(), 0.0), Ok)?;
        write(&mut cells)?;
        Ok(Value::Dense(Single { shape, cells: Rc::new(cells) }))
    }

    fn product(&mut self, a: MatRef<f32>, b: MatRef<f32>, shape: Shape) -> Result<Value> {
        self.make(shape, |out| {
            let out = MatMut::from_row_major_slice_mut(out, shape.rows, shape.cols);
            faer::linalg::matmul::matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
            Ok(())
        })
    }

    /// The value with its cells row by row, if it is dense.
    fn laid_out(&mut self, value: &Value) -> Result<Value> {
        let Value::Transposed(x) = value else { return Ok(value.clone()) };
        self.make(x.shape.transposed(), |out| {
            MatMut::from_row_major_slice_mut(out, x.shape.cols, x.shape.rows).copy_from(x.view().transpose());
            Ok(())
        })
    }

    /// The result of any other op that has a kernel for singles.
    fn run(&mut self, op: &Op, inputs: &[&Single], shape: Shape) -> Option<Result<Value>> {
        let infallible = |this: &mut Self, write: &dyn Fn(&mut [f32])| {
            this.make(shape, |out| {
                write(out);
                Ok(())
            })
        };
        Some(match (op, inputs) {
            (&Op::Map(function), [x]) => infallible(self, &|out| elementwise::map_into(function, &x.cells, out)),
            (Op::Zip(Binary::Power), [x, power]) if power.cells[..] == [2.0] => {
                return self.run(&Op::Zip(Binary::Multiply), &[x, x], shape);
            }
            (&Op::Zip(function), [a, b]) => {
                self.make(shape, |out| elementwise::zip_into(function, [a.operand(), b.operand()], shape, out))
            }
            (&Op::Zip(function), [a, b, rest @ ..]) => {
                let first = op.shape(&[a.shape, b.shape]).ok()?;
                self.run(op, &[a, b], first)?.and_then(|first| {
                    let rest = Vec::from_iter(rest.iter().map(|&input| Value::Dense(input.clone())));
                    let inputs = Vec::from_iter([&first].into_iter().chain(&rest));
                    let result = self.apply(&Op::Zip(function), &inputs, shape);
                    self.discard(first);
                    result
                })
            }
            (Op::Select, [test, yes, no]) => {
                self.make(shape, |out| elementwise::select_into([test, yes, no].map(|it| it.operand()), shape, out))
            }
            (&Op::Reduce(reduction @ (Reduction::Sum | Reduction::Mean), Over::Rows), [x]) => {
                let divisor = if reduction == Reduction::Mean { x.shape.rows } else { 1 };
                infallible(self, &|out| column_sums(&x.cells, divisor as f32, out))
            }
            (Op::Transpose, [x]) => Ok(Value::Transposed((*x).clone())),
            (Op::Reshape(_), [x]) => Ok(Value::Dense(Single { shape, cells: x.cells.clone() })),
            (&Op::ConvOrPool(kind, window), [first, .., last] | [first @ last]) => {
                self.make(shape, |out| window::run(kind, window, [&first.cells, &last.cells], shape, out))
            }
            _ => return None,
        })
    }
}

impl Arithmetic for Singles {
    type Value = Value;

    fn import(&mut self, matrix: Matrix) -> Result<Value> {
        // A model that starts at zero would otherwise stay on the slow path, and so would one-hot labels.
        if matrix.is_sparse() && !matrix.stored().is_empty() && matrix.shape().cols > MAX_DENSE_COLS {
            return Ok(Value::Sparse(matrix));
        }
        self.make(matrix.shape(), |out| matrix.to_dense().map(|dense| narrow(dense.cells(), out)))
    }

    fn export(&self, value: &Value) -> Result<Matrix> {
        Ok(match value {
            Value::Dense(x) => Dense::new(x.shape, Buffer::collect(x.cells.iter().map(|&cell| cell.into()))?).into(),
            Value::Transposed(x) => apply(&Op::Transpose, &[&self.export(&Value::Dense(x.clone()))?])?,
            Value::Sparse(matrix) => matrix.clone(),
        })
    }

    fn load(&mut self, batch: &Batch, input: usize) -> Result<Value> {
        let Matrix::Dense(source) = &batch.source[input] else { return self.import(batch.matrix(input)?) };
        let shape = source.shape().with_rows(batch.places.len());
        self.make(shape, |out| {
            let rows = out.chunks_exact_mut(shape.cols.max(1)).zip(batch.places);
            rows.for_each(|(out, &place)| narrow(source.row(place as usize), out));
            Ok(())
        })
    }

    fn apply(&mut self, op: &Op, inputs: &[&Value], shape: Shape) -> Result<Value> {
        if let (Op::Product | Op::Cross { .. }, [a, b]) = (op, inputs)
            && let Some((a, b)) = a.view().zip(b.view())
        {
            return self.product(if *op == Op::Product { a } else { a.transpose() }, b, shape);
        }
        let inputs = inputs.iter().map(|input| self.laid_out(input)).collect::<Result<Vec<_>>>()?;
        let dense = inputs.iter().map(|input| if let Value::Dense(single) = input { Some(single) } else { None });
        let dense = dense.collect::<Option<Vec<_>>>().filter(|_| shape.cells() > 0);
        if let Some(result) = dense.and_then(|inputs| self.run(op, &inputs, shape)) {
            return result;
        }
        let doubles = inputs.iter().map(|input| self.export(input)).collect::<Result<Vec<_>>>()?;
        self.import(apply(op, &Vec::from_iter(&doubles))?)
    }

    fn discard(&mut self, value: Value) {
        if let Value::Dense(single) | Value::Transposed(single) = value
            && let Some(cells) = Rc::into_inner(single.cells)
        {
            let spare = self.spare.entry(cells.len()).or_default();
            if spare.len() < MAX_SPARE {
                spare.push(cells);
            }
        }
    }
}

fn narrow(doubles: &[f64], out: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || out.iter_mut().zip(doubles).for_each(|(out, &cell)| *out = cell as f32),
    );
}

fn column_sums(cells: &[f32], divisor: f32, out: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || {
            out.fill(0.0);
            for row in cells.chunks_exact(out.len()) {
                out.iter_mut().zip(row).for_each(|(sum, cell)| *sum += cell);
            }
            out.iter_mut().for_each(|sum| *sum /= divisor);
        },
    );
}
