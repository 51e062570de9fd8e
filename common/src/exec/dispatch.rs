//! The kernel of each op.
#![deny(clippy::wildcard_enum_match_arm)]

use std::sync::atomic::AtomicBool;

use super::accumulator::Accumulator;
use super::{Output, Partial, training};
use crate::data::Stored;
use crate::kernel::{
    arrange, assign, distinct, elementwise, fold, generate, groups, keyed, labels, moments, numbers, pick, probability,
    product, quantile, reshape, scan, search, sum, survival, trees, window,
};
use crate::op::{ConvOrPool, Op, Over, Reduction, Trees};
use crate::{Matrix, Result, Shape, bail};

/// Runs `op` on one block or range, for which its [shape rule](Op::shape) has given `shape`. The kernel of a reducing
/// op gives the cells of a [`Partial`] of the op's merge kind.
pub fn run(op: &Op, inputs: &[&Matrix], shape: Shape, cancelled: &AtomicBool) -> Result<Output> {
    use Reduction::{Covariance, Deviation, IndexMax, IndexMin, Max, Mean, Min, Moments, Product, Sum, Variance};
    let cells = match op {
        Op::Generate { generator, first_row, .. } => generate::generate(*generator, *first_row, shape),
        Op::Map(function) => elementwise::map(*function, inputs[0]),
        Op::Zip(function) => {
            let first = elementwise::zip(*function, inputs[0], inputs[1])?;
            inputs[2..].iter().try_fold(first, |so_far, next| elementwise::zip(*function, &so_far, next))
        }
        Op::Select => elementwise::select(inputs[0], inputs[1], inputs[2], shape),
        Op::Reduce(reduction @ (Sum | Mean), Over::Cols) => sum::rows(*reduction, inputs),
        Op::Reduce(reduction @ (Variance | Deviation), Over::Cols) => moments::rows(*reduction, inputs),
        Op::Reduce(reduction @ (Product | Min | Max | IndexMin | IndexMax), Over::Cols) => {
            fold::rows(*reduction, inputs[0])
        }
        Op::Reduce(Moments | Covariance, Over::Cols) => bail!("there is no `{op}`"),
        Op::Reduce(_, Over::Rows | Over::All) | Op::Cross { .. } | Op::ConvOrPool(ConvOrPool::FilterGradient, _) => {
            let mut accumulator = Accumulator::new(op, shape)?;
            accumulator.update(inputs)?;
            return accumulator.into_partial().map(Output::Partial);
        }
        Op::Grouped(reduction) => groups::state(*reduction, inputs[0], inputs[1], shape.cols),
        Op::Product => product::product(inputs[0], inputs[1]),
        Op::Transpose => arrange::transpose(inputs[0]),
        Op::Slice(axis, range) => arrange::slice(inputs[0], *axis, range.clone()),
        Op::Assign { row, col } => assign(inputs[0].clone(), *row, *col, inputs[1]),
        Op::Bind(axis) => arrange::bind(*axis, inputs, shape),
        Op::Reshape(_) => reshape::reshape(inputs[0], shape),
        Op::Diagonal { first_col } => arrange::diagonal(inputs[0], *first_col),
        Op::OneHot { .. } => labels::one_hot(inputs[0], inputs[1], shape),
        Op::Lookup => pick::lookup(inputs[0], inputs[1]),
        Op::RowMedians { skips_nan } => quantile::row_medians(inputs[0], *skips_nan),
        Op::Table(_) => labels::table(inputs, shape),
        Op::Reverse(axis) => pick::reverse(inputs[0], *axis),
        Op::Filter { axis, kept } => pick::filter(inputs[0], inputs[1], *axis, *kept),
        Op::Band { from, to } => pick::band(inputs[0], *from, *to),
        Op::Distinct => return Ok(Output::Partial(Partial::Distinct(distinct::of(inputs[0])?))),
        Op::SearchSorted { exact } => search::search_sorted(inputs[0], inputs[1], *exact),
        Op::Numbers { columns, first } => numbers::numbers(inputs[0], inputs[1], *columns, *first),
        Op::Probability(function) => probability::probability(*function, inputs, shape),
        Op::ConvOrPool(kind, window) => window::conv_or_pool(*kind, *window, inputs, shape),
        Op::Trees(Trees::Bin) => trees::bin(inputs[0], inputs[1], shape),
        Op::Trees(Trees::Descend { steps }) => trees::descend(*steps, inputs[0], inputs[1], inputs[2]),
        Op::Scan(..)
        | Op::PartialLikelihood(..)
        | Op::QuantileQuery { .. }
        | Op::Keyed(_)
        | Op::Train(_)
        | Op::Trees(Trees::Histogram(_)) => {
            let inputs = Vec::from_iter(inputs.iter().map(|&input| input.clone().into()));
            return run_on_range(op, &Vec::from_iter(&inputs), shape, cancelled)?.decompress();
        }
    }?;
    output(op, cells)
}

/// As [`run`], for inputs that need not be in memory. These kernels go through them by themselves, and for any other
/// they are read whole.
#[expect(clippy::wildcard_enum_match_arm, reason = "`run` has every op, so a new one only needs more memory here")]
pub fn run_on_range(op: &Op, inputs: &[&Stored], shape: Shape, cancelled: &AtomicBool) -> Result<Output<Stored>> {
    let whole = |inputs: &[&Stored]| inputs.iter().map(|input| input.whole()).collect::<Result<Vec<_>>>();
    let cells = match op {
        Op::Scan(scan, axis) => scan::scan(*scan, *axis, inputs[0], &Vec::from_iter(&whole(&inputs[1..])?), shape)?,
        Op::PartialLikelihood(ties, form) => survival::partial_likelihood(*ties, *form, inputs[0], shape)?.into(),
        &Op::QuantileQuery { query, skips_nan } => quantile::query(query, skips_nan, inputs, shape)?.into(),
        Op::Keyed(op) => keyed::run(op, inputs, shape)?,
        Op::Trees(Trees::Histogram(op)) => trees::histogram(op, inputs, shape, cancelled)?.into(),
        // A training may run for hours, so it checks for cancellation itself.
        Op::Train(training) => training::train(training, inputs, shape, cancelled)?.into(),
        _ => return run(op, &Vec::from_iter(&whole(inputs)?), shape, cancelled).map(Into::into),
    };
    if let Stored::Plain(cells) = cells { output(op, cells).map(Into::into) } else { Ok(Output::Matrix(cells)) }
}

#[inline]
fn output(op: &Op, cells: Matrix) -> Result<Output> {
    Ok(match op.merge_kind() {
        Some(kind) => Output::Partial(Partial::from_cells(kind, cells)?),
        None => Output::Matrix(cells),
    })
}
