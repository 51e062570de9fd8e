//! What each op computes. A kernel knows nothing of sites. Most take one block of rows on one thread; the few
//! that take a large range whole share it among the threads themselves.

mod algebra;
mod arrange;
mod assign;
mod cellwise;
mod coordinator;
pub(crate) mod cross;
pub(crate) mod elementary;
pub(crate) mod fold;
mod generate;
mod groups;
mod labels;
mod lines;
mod matvec;
pub(crate) mod moments;
mod numbers;
mod pick;
mod probability;
pub(crate) mod product;
pub mod quantile;
mod reshape;
pub(crate) mod scan;
mod search;
pub mod simd;
mod sparse_zip;
pub(crate) mod sum;
pub mod survival;
mod tails;
mod tiles;
pub(crate) mod training;
pub(crate) mod wide;
pub(crate) mod window;

use std::sync::atomic::AtomicBool;

pub use assign::{DENSE_TARGET_CELLS, assign};
pub use coordinator::run_at_coordinator;
pub use scan::carry;

use crate::exec::partial::Partial;
use crate::op::{ConvOrPool, Op, Over, Reduction};
use crate::{Matrix, Result, Shape, levels};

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
        Op::Reduce(reduction @ (Reduction::Sum | Reduction::Mean), Over::Cols) => sum::rows(*reduction, inputs),
        Op::Reduce(reduction @ (Reduction::Variance | Reduction::Deviation), Over::Cols) => {
            moments::rows(*reduction, inputs)
        }
        Op::Reduce(reduction, Over::Cols) => fold::rows(*reduction, inputs[0]),
        Op::Reduce(_, Over::Rows | Over::All) | Op::Cross { .. } | Op::ConvOrPool(ConvOrPool::FilterGradient, _) => {
            let mut partial = Partial::new(op, shape)?;
            partial.update(inputs)?;
            partial.into_state()
        }
        Op::Grouped(reduction) => groups::state(*reduction, inputs[0], inputs[1], Partial::state_shape(op, shape)),
        Op::Product => product::product(inputs[0], inputs[1]),
        Op::Transpose => arrange::transpose(inputs[0]),
        Op::Slice(axis, range) => arrange::slice(inputs[0], *axis, range.clone()),
        Op::Assign { row, col } => assign(inputs[0].clone(), *row, *col, inputs[1]),
        Op::Bind(axis) => arrange::bind(*axis, inputs, shape),
        Op::Reshape(_) => reshape::reshape(inputs[0], shape),
        Op::Diagonal { first_col } => arrange::diagonal(inputs[0], *first_col),
        Op::OneHot { .. } => labels::one_hot(inputs[0], inputs[1], shape),
        Op::Lookup => pick::lookup(inputs[0], inputs[1]),
        Op::Table(_) => labels::table(inputs, shape),
        Op::Scan(scan, axis) => scan::scan(*scan, *axis, inputs[0], &inputs[1..], shape),
        Op::Reverse(axis) => pick::reverse(inputs[0], *axis),
        Op::Filter { axis, kept } => pick::filter(inputs[0], inputs[1], *axis, *kept),
        Op::Band { from, to } => pick::band(inputs[0], *from, *to),
        Op::Distinct => levels::of(inputs[0]),
        Op::SearchSorted { exact } => search::search(inputs[0], inputs[1], *exact),
        Op::Numbers { columns, first } => numbers::numbers(inputs[0], inputs[1], *columns, *first),
        Op::PartialLikelihood(ties) => survival::partial_likelihood(*ties, inputs[0], shape),
        Op::QuantileQuery(query) => quantile::query(*query, inputs, shape),
        Op::Probability(function) => probability::probability(*function, inputs, shape),
        Op::ConvOrPool(sweep, window) => window::sweep(*sweep, *window, inputs, shape),
        Op::Train(training) => training::train(training, inputs, shape, &AtomicBool::new(false)),
    }
}
