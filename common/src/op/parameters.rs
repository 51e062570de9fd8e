//! The small types that parameterise ops.

use std::hash::{Hash, Hasher};

use crate::Shape;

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
    /// The standard deviation. It can fit a double even where the variance overflows.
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

/// What a partial likelihood takes before its features, and what it gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CoxForm {
    /// Stratum, time, event and score.
    Plain,
    /// Stratum, time, event, entry, weight, mark and score. The terms of each time are multiplied by the mean mark of
    /// its events.
    General,
    /// The same columns, with each row's cluster as its mark. In place of the information it gives the sum of the
    /// clusters' squared score residuals, and the other cells are 0.
    Residuals,
}

impl CoxForm {
    /// The number of columns before the features.
    pub const fn fields(self) -> usize {
        if matches!(self, Self::Plain) { 4 } else { 7 }
    }
}

/// A rule that gives each cell from its position alone, so that any site can make any range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generator {
    Fill(Number),
    /// The position of the site in its cohort, from 1. Every member is sent the same op, and fills in its own.
    Site,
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

impl Generator {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Fill(_) => "fill",
            Self::Site => "site",
            Self::Sequence { .. } => "seq",
            Self::Permutation { .. } => "sample",
            Self::Random { .. } => "rand",
        }
    }

    /// The expected share of cells that are not zero.
    pub(super) fn density(&self) -> f64 {
        match self {
            Self::Fill(value) => f64::from(value.0 != 0.0),
            Self::Random { density, .. } => density.0,
            Self::Site | Self::Sequence { .. } | Self::Permutation { .. } => 1.0,
        }
    }
}

impl Axis {
    pub const BOTH: [Self; 2] = [Self::Rows, Self::Cols];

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

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
            Self::IndexMin => "indexmin",
            Self::IndexMax => "indexmax",
            Self::Mean => "mean",
            Self::Variance => "variance",
            Self::Deviation => "deviation",
            Self::Moments => "moments",
            Self::Covariance => "covariance",
        }
    }

    /// Whether the result can show what one row holds, however many rows go into it, as an extreme or its position
    /// does. A site's `single_values` setting decides whether such a result may leave, and no training may use one.
    pub fn gives_single_values(self) -> bool {
        match self {
            Self::Min | Self::Max | Self::IndexMin | Self::IndexMax => true,
            Self::Sum | Self::Product | Self::Mean | Self::Variance | Self::Deviation => false,
            Self::Moments | Self::Covariance => false,
        }
    }
}

impl Scan {
    pub fn name(self) -> &'static str {
        if self == Self::Recurrence { "recurrence" } else { self.total().name() }
    }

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
