//! What each op computes. A kernel takes one block of rows, runs on one thread, and knows nothing of sites.

mod algebra;
mod arrange;
mod assign;
mod cellwise;
pub(crate) mod cross;
pub(crate) mod elementary;
pub(crate) mod fold;
mod generate;
pub(crate) mod moments;
mod product;
mod simd;
mod sparse_zip;

pub use assign::assign;

use crate::op::{Op, Over, Reduction};
use crate::partial::Partial;
use crate::{Matrix, Result, Shape};

/// Runs `op`, whose [shape rule](Op::shape) gave `shape` for these inputs. A reducing op gives the state of its
/// [`Partial`].
pub(crate) fn run(op: &Op, inputs: &[&Matrix], shape: Shape) -> Result<Matrix> {
    match op {
        Op::Generate { generator, first_row, .. } => generate::generate(*generator, *first_row, shape),
        Op::Map(function) => cellwise::map(*function, inputs[0]),
        Op::Zip(function) => {
            let first = cellwise::zip(*function, inputs[0], inputs[1])?;
            inputs[2..].iter().try_fold(first, |so_far, next| cellwise::zip(*function, &so_far, next))
        }
        Op::Select => cellwise::select(inputs[0], inputs[1], inputs[2], shape),
        Op::Reduce(Reduction::Variance, Over::Cols) => moments::row_variances(inputs[0]),
        Op::Reduce(reduction, Over::Cols) => fold::rows(*reduction, inputs[0]),
        Op::Reduce(_, Over::Rows | Over::All) | Op::Cross { .. } => {
            let mut partial = Partial::new(op, shape)?;
            partial.update(inputs)?;
            Ok(partial.into_state())
        }
        Op::Product => product::product(inputs[0], inputs[1]),
        Op::Transpose => arrange::transpose(inputs[0]),
        Op::Slice(axis, range) => arrange::slice(inputs[0], *axis, range.clone()),
        Op::Assign { row, col } => assign(inputs[0].clone(), *row, *col, inputs[1]),
        Op::Bind(axis) => arrange::bind(*axis, inputs, shape),
        Op::Reshape(_) => arrange::reshape(inputs[0], shape),
        Op::Diagonal { first_col } => arrange::diagonal(inputs[0], *first_col),
        Op::OneHot { .. } => arrange::one_hot(inputs[0], inputs[1], shape),
        Op::Algebra(algebra) => algebra::run(*algebra, inputs),
    }
}
