//! The closed vocabulary of ops: all that a coordinator can ask a site to compute.
//!
//! An op has four rules, each an exhaustive `match`: its [shape](Op::shape), how it divides over ranges of rows
//! ([form](Op::form)), what it [discloses](crate::policy) and its [kernel](crate::kernel).

mod algebra;
mod cell;
mod form;
mod probability;
mod quantile;
mod shape;
mod training;
mod window;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

pub use algebra::Algebra;
pub use cell::{Binary, Unary};
pub(crate) use cell::{BinaryLoop, UnaryLoop, max, min};
pub use form::Form;
pub use probability::{Distribution, Probability};
pub(crate) use quantile::{BRACKET_FIELDS, MAX_BINS, SEARCH_FIELDS};
pub use quantile::{QuantileQuery, QuantileUpdate, SEARCH_WIDTH, SHARE_TOLERANCE};
pub use training::{BATCHED_INPUTS, Body, Instruction, Stage, Training};
pub use window::{ConvOrPool, Window};

use crate::Shape;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `shape.rows` rows of a generated matrix, from `first_row` on.
    Generate {
        generator: Generator,
        first_row: usize,
        shape: Shape,
    },
    Map(Unary),
    /// Folds two or more inputs from the left, cell by cell. An axis of length 1 is stretched.
    Zip(Binary),
    /// The second input where the first is not zero, else the third; stretched as for `Zip`.
    Select,
    /// The inputs are the values (two for a covariance), then perhaps their weights, all of one shape. A value of weight
    /// zero is absent, even if it is NaN.
    Reduce(Reduction, Over),
    /// Reduces each column of the second input under each column of weights in the first, which has one for each group
    /// of rows. The result has the columns of one group after another, and zeros for a group with no weight.
    Grouped(Reduction),
    /// `A %*% B`. In all products a term with a zero factor is zero, even if the other is NaN.
    Product,
    /// `t(A) %*% B`. Only the lower triangle of a `symmetric` result is computed.
    Cross {
        symmetric: bool,
    },
    Transpose,
    Slice(Axis, Range<usize>),
    /// The first input, with the second written over it from this cell on.
    Assign {
        row: usize,
        col: usize,
    },
    /// Joins any number of inputs, so that the axis grows.
    Bind(Axis),
    /// The same cells, read and written row by row.
    Reshape(Shape),
    /// A column of each row's cell on the diagonal that starts in this column.
    Diagonal {
        first_col: usize,
    },
    /// Rows of zeros, but for the second input's value in the column that the first names, from 1.
    /// A label that is larger, or NaN, leaves its row empty.
    OneHot {
        cols: usize,
    },
    /// For each label of the first input, that row of the second: `OneHot` and `Product` in one step.
    Lookup,
    /// Adds the third input's weights to the cells that the first two inputs' labels name.
    Table(Shape),
    /// Running values along an axis. Down the rows, further inputs are what earlier ranges ended with: a row, or
    /// the rows of a `Carry` one by one.
    Scan(Scan, Axis),
    /// Where a running sum or product stands after some ranges, unrounded: the merged partial results of its total.
    /// Only the coordinator runs it.
    Carry(Scan),
    Reverse(Axis),
    /// The rows or columns at which the second input is not zero, of which there must be `kept`.
    Filter {
        axis: Axis,
        kept: usize,
    },
    /// The cells whose column less their row is within `from..=to`; the others become zero.
    Band {
        from: i64,
        to: i64,
    },
    /// The [distinct values](crate::levels), each with the number of rows that hold it.
    Distinct,
    /// Looks each cell up in the second input, a row of rising keys above a row of their values. It takes the equal
    /// key or, unless `exact`, the next above it. Where there is none the result is NaN.
    Search {
        exact: bool,
    },
    /// A frame's numbers, unless its codes, the second input, show a text that is no number. The error names the
    /// frame's column, and those run along this axis from `first` on.
    Numbers {
        columns: Axis,
        first: usize,
    },
    /// The row numbers, from 1, that sort the input. Only the coordinator runs it.
    Order {
        decreasing: bool,
    },
    /// Cox's partial likelihood with its derivatives. The input's columns are stratum, time, event and score, and
    /// then features. Each range is sorted and scanned on its own, so it is a stratum too.
    PartialLikelihood(Ties),
    /// A site's step of a search for quantiles.
    QuantileQuery(QuantileQuery),
    /// The coordinator's step of such a search.
    QuantileUpdate(QuantileUpdate),
    Algebra(Algebra),
    /// The inputs are values or probabilities, then the law's parameters; stretched as for `Zip`.
    Probability(Probability),
    /// Convolution, pooling or one of their gradients.
    ConvOrPool(ConvOrPool, Window),
    /// A graph, folded over the mini-batches of a range.
    Train(Arc<Training>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    Rows,
    Cols,
}

/// What a reduction collapses. `Rows` gives one value for each column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Over {
    Rows,
    Cols,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    /// The position of the last smallest value, from 1.
    IndexMin,
    IndexMax,
    Mean,
    Variance,
    /// The square root of the variance, which may be in range where that is not.
    Deviation,
    /// A column of the central moments of orders 2, 3 and 4.
    Moments,
    Covariance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    Sum,
    Product,
    Min,
    Max,
    /// `z[i] = y[i] + w[i] * z[i - 1]`, from the two columns `y` and `w`.
    Recurrence,
}

/// How a partial likelihood treats events at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ties {
    Efron,
    Breslow,
    /// As Breslow, but the events of a time are drawn without replacement. With scores of zero, the gradient and the
    /// information are those of the log-rank test.
    Hypergeometric,
}

/// The columns before the features in the input of a partial likelihood.
pub(crate) const COX_FIELDS: usize = 4;

/// A rule that gives each cell from its position alone, so that any site can make any range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generator {
    Fill(Number),
    /// `from + step * row`
    Sequence {
        from: Number,
        step: Number,
    },
    /// The numbers 1 to `range` in a random order, down one column.
    Permutation {
        range: u64,
        seed: u64,
    },
    /// Each cell is drawn with probability `density`, and otherwise zero.
    Random {
        distribution: RandomDistribution,
        density: Number,
        seed: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RandomDistribution {
    Uniform { min: Number, max: Number },
    Normal,
    Poisson { mean: Number },
}

/// A double that is compared by its bits, so that equal ops can be found.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub f64);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl Op {
    /// Whether this is `rand`, into whose seed a site may mix its secret.
    pub fn is_random(&self) -> bool {
        matches!(self, Self::Generate { generator: Generator::Random { .. }, .. })
    }
}

impl Axis {
    pub fn other(self) -> Self {
        match self {
            Self::Rows => Self::Cols,
            Self::Cols => Self::Rows,
        }
    }

    pub fn length(self, shape: Shape) -> usize {
        match self {
            Self::Rows => shape.rows,
            Self::Cols => shape.cols,
        }
    }

    /// `shape` with this axis at another length.
    pub fn resize(self, shape: Shape, length: usize) -> Shape {
        match self {
            Self::Rows => Shape::new(length, shape.cols),
            Self::Cols => Shape::new(shape.rows, length),
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Cols => "columns",
        }
    }
}

impl Scan {
    /// The reduction that gives the last running value. A recurrence has none, and is summed only where it ends.
    pub fn total(self) -> Reduction {
        match self {
            Self::Sum | Self::Recurrence => Reduction::Sum,
            Self::Product => Reduction::Product,
            Self::Min => Reduction::Min,
            Self::Max => Reduction::Max,
        }
    }

    /// The rows of a carry: a sum and its rounding error, or a product, and below them their powers of two.
    pub fn carry_rows(self) -> usize {
        match self {
            Self::Sum => 4,
            Self::Product => 2,
            Self::Min | Self::Max | Self::Recurrence => 1,
        }
    }
}

impl Over {
    pub fn transposed(self) -> Self {
        match self {
            Self::Rows => Self::Cols,
            Self::Cols => Self::Rows,
            Self::All => Self::All,
        }
    }
}

/// The op's name in plans and statistics.
impl fmt::Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lower = |name: &dyn fmt::Debug| format!("{name:?}").to_lowercase();
        match self {
            Self::Generate { generator: Generator::Fill(_), .. } => out.write_str("fill"),
            Self::Generate { generator: Generator::Sequence { .. }, .. } => out.write_str("seq"),
            Self::Generate { generator: Generator::Random { .. }, .. } => out.write_str("rand"),
            Self::Generate { generator: Generator::Permutation { .. }, .. } => out.write_str("sample"),
            Self::Map(function) => out.write_str(function.name()),
            Self::Zip(function) => out.write_str(function.name()),
            Self::Select => out.write_str("ifelse"),
            Self::Reduce(reduction, Over::Rows) => write!(out, "column {}", lower(reduction)),
            Self::Reduce(reduction, Over::Cols) => write!(out, "row {}", lower(reduction)),
            Self::Reduce(reduction, Over::All) => out.write_str(&lower(reduction)),
            Self::Grouped(reduction) => write!(out, "group {}", lower(reduction)),
            Self::Product => out.write_str("A %*% B"),
            Self::Cross { symmetric: false } => out.write_str("t(A) %*% B"),
            Self::Cross { symmetric: true } => out.write_str("Gram matrix"),
            Self::Transpose => out.write_str("transpose"),
            Self::Slice(axis, _) => write!(out, "slice {}", axis.noun()),
            Self::Assign { .. } => out.write_str("assign"),
            Self::Bind(Axis::Rows) => out.write_str("rbind"),
            Self::Bind(Axis::Cols) => out.write_str("cbind"),
            Self::Reshape(_) => out.write_str("reshape"),
            Self::Diagonal { .. } => out.write_str("diagonal"),
            Self::OneHot { .. } => out.write_str("one-hot"),
            Self::Lookup => out.write_str("look up rows"),
            Self::Table(_) => out.write_str("table"),
            Self::Scan(scan, _) => write!(out, "running {}", lower(scan)),
            Self::Carry(scan) => write!(out, "carried {}", lower(scan)),
            Self::Reverse(axis) => write!(out, "reverse {}", axis.noun()),
            Self::Filter { axis, .. } => write!(out, "filter {}", axis.noun()),
            Self::Band { .. } => out.write_str("triangle"),
            Self::Distinct => out.write_str("distinct values"),
            Self::Search { .. } => out.write_str("search"),
            Self::Numbers { .. } => out.write_str("as.matrix"),
            Self::Order { .. } => out.write_str("order"),
            Self::PartialLikelihood(_) => out.write_str("partial likelihood"),
            Self::QuantileQuery(query) => out.write_str(query.name()),
            Self::QuantileUpdate(update) => out.write_str(update.name()),
            Self::Algebra(algebra) => out.write_str(algebra.name()),
            Self::Probability(Probability { distribution, inverse, .. }) => {
                write!(out, "{} {}", distribution.name(), if *inverse { "icdf" } else { "cdf" })
            }
            Self::ConvOrPool(sweep, _) => out.write_str(sweep.name()),
            Self::Train(_) => out.write_str("model update"),
        }
    }
}
