//! The running state of a reducing op. Blocks and threads all merge through this one type.

use super::partial::{self, Partial};
use crate::data::Datum;
use crate::kernel::cross::{self, CrossSum};
use crate::kernel::wide::{self, Wide};
use crate::kernel::{distinct, fold, moments, quantile, sum, window};
use crate::memory::Buffer;
use crate::op::{MergeKind, Op, Over, QuantileQuery, Reduction, Summand};
use crate::{Dense, Matrix, Result, Shape, bail};

/// Takes in blocks of rows or [partial results](Partial), in the order of their rows. It ends as the partial result
/// of them all, or as the op's finished result.
pub struct Accumulator<'a> {
    op: &'a Op,
    result: Shape,
    state: State,
    /// Sparse blocks that wait to be taken in together. The variances of a block cost as much as it has columns.
    waiting: Vec<Matrix>,
}

/// Sparse blocks wait until they have this many entries for each column, or are this many.
const ENTRIES_PER_COLUMN: usize = 16;
const MAX_WAITING: usize = 256;

/// The state for each kind of merge. Sums and moments store their numbers column by column.
enum State {
    /// Products or extremes.
    Fold(Reduction, Matrix),
    /// Sums or means. The values that every mean has taken in without weights are counted once for all columns, in
    /// `unweighted`, so that a wide sparse block costs only its entries.
    Sums {
        reduction: Reduction,
        numbers: Buffer<Wide>,
        unweighted: usize,
    },
    Moments(Reduction, Buffer<Wide>),
    MatrixSum(CrossSum),
    FilterGradient(Matrix),
    /// Each range's answer. All of them merge at once, at the end.
    Quantiles(QuantileQuery, Vec<Matrix>),
    Distinct(distinct::Union),
}

impl<'a> Accumulator<'a> {
    /// The state of `op` over no rows, on the way to a result of the shape `result`.
    pub fn new(op: &'a Op, result: Shape) -> Result<Self> {
        let zeros = |fields: usize| Buffer::filled(result.with_rows(fields).cells(), Wide::ZERO);
        let fold = |reduction| fold::empty(reduction, result.cols).map(|empty| State::Fold(reduction, empty.into()));
        let sums =
            |reduction| zeros(sum::fields(reduction)).map(|numbers| State::Sums { reduction, numbers, unweighted: 0 });
        let moments = |reduction| zeros(moments::fields(reduction)).map(|numbers| State::Moments(reduction, numbers));
        let state = match partial::merge_kind(op)? {
            MergeKind::Sum => sums(Reduction::Sum)?,
            MergeKind::Mean => sums(Reduction::Mean)?,
            MergeKind::Product => fold(Reduction::Product)?,
            MergeKind::Min => fold(Reduction::Min)?,
            MergeKind::Max => fold(Reduction::Max)?,
            MergeKind::Variance => moments(Reduction::Variance)?,
            MergeKind::Moments => moments(Reduction::Moments)?,
            MergeKind::Covariance => moments(Reduction::Covariance)?,
            MergeKind::MatrixSum(summand) => {
                let zeros = match summand {
                    Summand::CrossProduct | Summand::Gram => cross::empty(result)?,
                    Summand::Table | Summand::Likelihood | Summand::ModelUpdate | Summand::Histogram => {
                        Matrix::zeros(result)?
                    }
                };
                State::MatrixSum(CrossSum::new(zeros, summand == Summand::Gram))
            }
            MergeKind::FilterGradient => State::FilterGradient(cross::empty(result)?),
            MergeKind::Quantiles(query) => State::Quantiles(query, Vec::new()),
            MergeKind::Distinct => State::Distinct(distinct::Union::default()),
        };
        Ok(Self { op, result, state, waiting: Vec::new() })
    }

    /// The state that gave this partial result, which another process may have computed.
    pub fn resume(op: &'a Op, result: Shape, partial: &Partial) -> Result<Self> {
        let mut resumed = Self::new(op, result)?;
        if let State::Sums { numbers, .. } | State::Moments(_, numbers) = &mut resumed.state {
            partial.check(op, result)?;
            *numbers = wide::unpack_columns(partial.cells()?, result.with_rows(numbers.len() / result.cols.max(1)))?;
        } else {
            resumed.merge(partial)?;
        }
        Ok(resumed)
    }

    /// Takes in one block of rows of the inputs of an op whose [grain](crate::op::Grain) is a block.
    pub fn update(&mut self, inputs: &[&Matrix]) -> Result<()> {
        let (State::Moments(..), Op::Reduce(_, Over::Rows), [block @ Matrix::Sparse(_)]) =
            (&self.state, self.op, inputs)
        else {
            return self.catch_up().and_then(|()| self.take_in(inputs));
        };
        self.waiting.push((*block).clone());
        let entries: usize = self.waiting.iter().map(|block| block.stored().len()).sum();
        if entries >= ENTRIES_PER_COLUMN * self.result.cols || self.waiting.len() == MAX_WAITING {
            self.catch_up()?;
        }
        Ok(())
    }

    /// Takes in the blocks that wait.
    #[inline]
    pub fn catch_up(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let blocks = Matrix::stacked(&std::mem::take(&mut self.waiting), self.result.cols, true)?;
        self.take_in(&[&blocks])
    }

    fn take_in(&mut self, inputs: &[&Matrix]) -> Result<()> {
        match (&mut self.state, self.op) {
            (State::Fold(reduction, state), &Op::Reduce(_, over)) => {
                fold::update(*reduction, over, state.cells_mut()?, inputs[0])
            }
            (State::Sums { reduction, numbers, unweighted }, &Op::Reduce(_, over)) => {
                if let (Reduction::Mean, [x]) = (*reduction, inputs) {
                    *unweighted += if over == Over::All { x.shape().cells() } else { x.shape().rows };
                }
                sum::update(*reduction, over, numbers, inputs)
            }
            (State::Moments(reduction, numbers), &Op::Reduce(_, over)) => {
                moments::update(*reduction, over, numbers, inputs)
            }
            (State::MatrixSum(sum), Op::Cross { .. }) => sum.update(inputs[0], inputs[1]),
            (State::FilterGradient(sum), &Op::ConvOrPool(kind, window)) => {
                cross::merge(sum, &window::conv_or_pool(kind, window, inputs, self.result)?)
            }
            (_, op) => bail!("`{op}` does not run block by block"),
        }
    }

    /// Takes in the partial result of the rows that follow. One of another kind or shape is an error.
    pub fn merge(&mut self, next: &Partial) -> Result<()> {
        next.check(self.op, self.result)?;
        self.catch_up()?;
        let unpack = |fields| wide::unpack_columns(next.cells()?, self.result.with_rows(fields));
        match &mut self.state {
            State::Fold(reduction, state) => {
                fold::merge(*reduction, state.cells_mut()?, next.cells()?.to_dense()?.cells())
            }
            State::Sums { reduction, numbers, .. } => sum::merge(numbers, &unpack(sum::fields(*reduction))?),
            State::Moments(reduction, numbers) => {
                moments::merge(*reduction, numbers, &unpack(moments::fields(*reduction))?)
            }
            State::MatrixSum(sum) => sum.merge(next.cells()?)?,
            State::FilterGradient(sum) => cross::merge(sum, next.cells()?)?,
            State::Quantiles(_, answers) => answers.push(next.cells()?.clone()),
            State::Distinct(union) => {
                if let Partial::Distinct(values) = next {
                    union.add(values.clone())?;
                }
            }
        }
        Ok(())
    }

    /// Takes in another thread's accumulator for the rows that follow. Sums and moments merge without being packed.
    pub fn absorb(&mut self, mut next: Self) -> Result<()> {
        self.catch_up()?;
        next.catch_up()?;
        match (&mut self.state, &next.state) {
            (State::Sums { numbers, unweighted, .. }, State::Sums { numbers: theirs, unweighted: more, .. }) => {
                sum::merge(numbers, theirs);
                *unweighted += more;
            }
            (State::Moments(reduction, numbers), State::Moments(_, theirs)) => {
                moments::merge(*reduction, numbers, theirs)
            }
            _ => self.merge(&next.into_partial()?)?,
        }
        Ok(())
    }

    /// The partial result of all that it has taken in.
    pub fn into_partial(self) -> Result<Partial> {
        let (kind, result) = (partial::merge_kind(self.op)?, self.result);
        let pack = |numbers: &[Wide], fields: usize| {
            wide::pack(result.with_rows(fields), |field, col| numbers[col * fields + field])
        };
        let cells = match self.into_state()? {
            State::Fold(_, cells) | State::FilterGradient(cells) => cells,
            State::Sums { reduction, numbers, .. } => pack(&numbers, sum::fields(reduction))?,
            State::Moments(reduction, numbers) => pack(&numbers, moments::fields(reduction))?,
            State::MatrixSum(sum) => sum.into_state()?,
            State::Quantiles(..) => bail!("the partial results of {kind} merge only into a finished result"),
            State::Distinct(union) => return union.finish().map(Partial::Distinct),
        };
        Partial::from_cells(kind, cells)
    }

    /// The op's result over all that it has taken in.
    pub fn finish(self) -> Result<Datum> {
        let (op, result) = (self.op, self.result);
        // A group with no weight gives zeros, where any other mean or moment of no rows is NaN.
        let empty_is_zero = matches!(op, Op::Grouped(_));
        let matrix = match self.into_state()? {
            State::Fold(reduction, state) => fold::finish(reduction, &*state.to_dense()?)?.into(),
            State::Sums { reduction, numbers, .. } => {
                let fields = sum::fields(reduction);
                let cell = |_, col: usize| match &numbers[col * fields..][..fields] {
                    state if empty_is_zero && sum::is_empty(state) => 0.0,
                    state => sum::finish(state),
                };
                Dense::from_fn(result, cell)?.into()
            }
            State::Moments(merged_as, numbers) => {
                // A deviation merges as a variance, and differs only in how it ends.
                let reduction = if let Op::Reduce(own, _) | Op::Grouped(own) = *op { own } else { merged_as };
                let fields = moments::fields(reduction);
                let cell = |row, col: usize| match &numbers[col * fields..][..fields] {
                    state if empty_is_zero && moments::is_empty(state) => 0.0,
                    state => moments::finish(reduction, state, row),
                };
                Dense::from_fn(result, cell)?.into()
            }
            State::MatrixSum(sum) => sum.finish()?,
            State::FilterGradient(sum) => sum,
            State::Quantiles(query, answers) => quantile::merge(query, result, &Vec::from_iter(&answers))?,
            State::Distinct(union) => return union.finish().map(Datum::Distinct),
        };
        Ok(Datum::Matrix(matrix))
    }

    /// The state, with the count of unweighted values added to the weight of each mean.
    fn into_state(mut self) -> Result<State> {
        self.catch_up()?;
        if let State::Sums { reduction: Reduction::Mean, numbers, unweighted } = &mut self.state {
            sum::count(numbers, std::mem::take(unweighted));
        }
        Ok(self.state)
    }
}
