//! Partial results of reducing ops. Blocks, threads and sites all merge through this one type, and its state, a
//! small matrix, is exactly what leaves a site.
//!
//! A state in which some number is beyond the range of doubles has twice the rows: see [`wide::with_powers`].

use crate::kernel::cross::{self, CrossSum};
use crate::kernel::wide::{self, Wide};
use crate::kernel::{fold, moments, quantile, sum, window};
use crate::memory::Buffer;
use crate::op::{ConvOrPool, Op, Over, Reduction, Window};
use crate::{Dense, Matrix, Result, Shape, bail, ensure};

#[derive(Clone, Copy)]
enum Kind {
    Fold(Reduction, Over),
    Sums(Reduction, Over),
    Moments(Reduction, Over),
    Cross {
        symmetric: bool,
    },
    FilterGradient(Window),
    /// A matrix that its kernel makes from a whole range, and that adds up.
    Counts,
}

impl Kind {
    fn of(op: &Op) -> Result<Self> {
        use Reduction::*;
        Ok(match *op {
            Op::Reduce(reduction @ (Product | Min | Max), over) => Self::Fold(reduction, over),
            Op::Reduce(reduction @ (Sum | Mean), over) => Self::Sums(reduction, over),
            Op::Reduce(reduction @ (Variance | Deviation | Moments | Covariance), over) => {
                Self::Moments(reduction, over)
            }
            Op::Grouped(reduction) => Self::of(&Op::Reduce(reduction, Over::Rows))?,
            Op::Cross { symmetric } => Self::Cross { symmetric },
            Op::Table(_) | Op::PartialLikelihood(_) | Op::Train(_) => Self::Counts,
            Op::ConvOrPool(ConvOrPool::FilterGradient, window) => Self::FilterGradient(window),
            _ => bail!("`{op}` has no partial result"),
        })
    }

    fn state_shape(self, result: Shape) -> Shape {
        match self {
            Self::Fold(..) => result.with_rows(2),
            Self::Sums(reduction, _) => result.with_rows(sum::fields(reduction)),
            Self::Moments(reduction, _) => result.with_rows(moments::fields(reduction)),
            Self::Cross { .. } | Self::FilterGradient(_) | Self::Counts => result,
        }
    }
}

enum State {
    Fold(Reduction, Over, Matrix),
    /// The numbers of each cell in turn. The values that every mean has taken in without weights are `counted` once for
    /// all, so that a wide sparse block costs only its entries.
    Sums {
        reduction: Reduction,
        over: Over,
        cells: Buffer<Wide>,
        counted: usize,
    },
    /// The numbers of each cell in turn.
    Moments(Reduction, Over, Buffer<Wide>),
    Cross(CrossSum),
    FilterGradient(Window, Matrix),
}

pub struct Partial {
    result: Shape,
    /// The shape of the state as it is sent.
    sent: Shape,
    /// Whether a cell with no weight is zero, as it is for an empty group, or else NaN.
    empty_is_zero: bool,
    state: State,
}

impl Partial {
    /// The state of `op` over no rows, on the way to a result of the given shape.
    pub fn new(op: &Op, result: Shape) -> Result<Self> {
        let kind = Kind::of(op)?;
        let sent = kind.state_shape(result);
        let zeros = || Buffer::filled(sent.cells(), Wide::ZERO);
        let state = match kind {
            Kind::Fold(reduction, over) => State::Fold(reduction, over, fold::empty(reduction, result.cols)?.into()),
            Kind::Sums(reduction, over) => State::Sums { reduction, over, cells: zeros()?, counted: 0 },
            Kind::Moments(reduction, over) => State::Moments(reduction, over, zeros()?),
            Kind::Cross { symmetric } => State::Cross(CrossSum::new(cross::empty(result)?, symmetric)),
            Kind::Counts => State::Cross(CrossSum::new(Matrix::zeros(result)?, false)),
            Kind::FilterGradient(window) => State::FilterGradient(window, cross::empty(result)?),
        };
        Ok(Self { result, sent, empty_is_zero: matches!(op, Op::Grouped(_)), state })
    }

    /// The shape of what a site usually sends for a result of this shape.
    pub fn state_shape(op: &Op, result: Shape) -> Shape {
        Kind::of(op).map_or(result, |kind| kind.state_shape(result))
    }

    /// Whether a site may send a state of the `found` shape in place of the `usual` one. Merging checks it further.
    pub fn allows_shape(op: &Op, usual: Shape, found: Shape) -> bool {
        matches!(op, Op::QuantileQuery(query) if !query.takes_shares()) || found == wide::with_powers(usual)
    }

    /// Takes in one block of rows of the op's inputs.
    pub fn update(&mut self, inputs: &[&Matrix]) -> Result<()> {
        match &mut self.state {
            State::Fold(reduction, over, state) => fold::update(*reduction, *over, state.cells_mut()?, inputs[0]),
            State::Sums { reduction, over, cells, counted } => {
                if let (Reduction::Mean, [x]) = (*reduction, inputs) {
                    *counted += if *over == Over::All { x.shape().cells() } else { x.shape().rows };
                }
                sum::update(*reduction, *over, cells, inputs)
            }
            State::Moments(reduction, over, cells) => moments::update(*reduction, *over, cells, inputs),
            State::Cross(sum) => sum.update(inputs[0], inputs[1]),
            State::FilterGradient(of, sum) => window::add_filter_gradient(sum, *of, inputs[0], inputs[1]),
        }
    }

    /// Takes in the state of the rows that follow this one's.
    pub fn merge(&mut self, next: &Matrix) -> Result<()> {
        let (ours, theirs) = (self.sent, next.shape());
        let takes_powers = !matches!(self.state, State::Fold(..) | State::FilterGradient(..));
        ensure!(
            theirs == ours || (takes_powers && theirs == wide::with_powers(ours)),
            "a partial result is {theirs} where {ours} was expected"
        );
        match &mut self.state {
            State::Fold(reduction, _, state) => fold::merge(*reduction, state.cells_mut()?, next.to_dense()?.cells()),
            State::Sums { cells, .. } => sum::merge(cells, &wide::unpack_columns(next, ours)?),
            State::Moments(reduction, _, cells) => {
                moments::merge(*reduction, cells, &wide::unpack_columns(next, ours)?)
            }
            State::Cross(sum) => sum.merge(next)?,
            State::FilterGradient(_, sum) => cross::merge(sum, next)?,
        }
        Ok(())
    }

    /// As [`merge`](Self::merge), for a partial result of the same op in this process.
    pub fn absorb(&mut self, next: Self) -> Result<()> {
        match (&mut self.state, &next.state) {
            (State::Sums { cells, counted, .. }, State::Sums { cells: theirs, counted: more, .. }) => {
                sum::merge(cells, theirs);
                *counted += more;
            }
            (State::Moments(reduction, _, cells), State::Moments(.., theirs)) => {
                moments::merge(*reduction, cells, theirs)
            }
            _ => self.merge(&next.into_state()?)?,
        }
        Ok(())
    }

    fn with_counts(mut self) -> Self {
        if let State::Sums { reduction: Reduction::Mean, cells, counted, .. } = &mut self.state {
            sum::count(cells, std::mem::take(counted));
        }
        self
    }

    pub fn into_state(self) -> Result<Matrix> {
        let Self { sent, state, .. } = self.with_counts();
        match state {
            State::Fold(.., state) | State::FilterGradient(_, state) => Ok(state),
            State::Sums { cells, .. } | State::Moments(.., cells) => {
                wide::pack(sent, |field, col| cells[col * sent.rows + field])
            }
            State::Cross(sum) => sum.into_state(),
        }
    }

    pub fn finish(self) -> Result<Matrix> {
        let Self { result, sent, empty_is_zero, state } = self.with_counts();
        let fields_of = |col: usize| col * sent.rows..(col + 1) * sent.rows;
        Ok(match state {
            State::Fold(reduction, _, state) => fold::finish(reduction, &*state.to_dense()?)?.into(),
            State::Sums { cells, .. } => Dense::from_fn(result, |_, col| match &cells[fields_of(col)] {
                state if empty_is_zero && sum::is_empty(state) => 0.0,
                state => sum::finish(state),
            })?
            .into(),
            State::Moments(reduction, _, cells) => Dense::from_fn(result, |row, col| match &cells[fields_of(col)] {
                state if empty_is_zero && moments::is_empty(state) => 0.0,
                state => moments::finish(reduction, state, row),
            })?
            .into(),
            State::Cross(sum) => sum.finish()?,
            State::FilterGradient(_, sum) => sum,
        })
    }

    /// The result of `op` from the states of all its ranges, in range order.
    pub fn combine<'a>(op: &Op, result: Shape, states: impl IntoIterator<Item = &'a Matrix>) -> Result<Matrix> {
        if *op == Op::Distinct {
            return crate::levels::merge(states);
        }
        if let Op::QuantileQuery(query) = *op {
            return quantile::merge(query, result, &Vec::from_iter(states));
        }
        let mut partial = Self::new(op, result)?;
        states.into_iter().try_for_each(|state| partial.merge(state))?;
        partial.finish()
    }

    /// A state with NaN for the numbers that are hidden, by their row and column in a state of the `usual` shape.
    /// Whether it has powers depends on the other numbers alone.
    pub fn hide(op: &Op, state: &Matrix, usual: Shape, is_hidden: impl Fn(usize, usize) -> bool) -> Result<Matrix> {
        let cell =
            |row, col| if is_hidden(row, col) { Wide::NAN } else { wide::packed_cell(state, usual.rows, row, col) };
        match op {
            Op::Cross { symmetric: true } if state.shape() != usual => cross::pack_square(usual, cell),
            _ => wide::pack(usual, cell),
        }
    }
}
