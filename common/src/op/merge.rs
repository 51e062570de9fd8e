//! The ways in which partial results merge.

use std::fmt;

use super::{QuantileQuery, Reduction};

/// How the partial results of a reducing op merge, and so what they hold. Each such op declares one in the
/// [table of ops](super::Op::properties). Blocks, threads and sites all merge by it, in the order of their rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeKind {
    /// Compensated sums add.
    Sum,
    /// Compensated sums of the values and of their weights add.
    Mean,
    /// Fractions multiply, and their powers of two add.
    Product,
    Min,
    Max,
    /// Weights, means and sums of centred squares merge by the pairwise formulas.
    Variance,
    /// As a variance, with the centred third and fourth powers too.
    Moments,
    /// Weights, two means and the sums of centred products merge by the pairwise formulas.
    Covariance,
    /// Matrices of the result's shape add element-wise, with no overflow on the way to a sum that fits.
    MatrixSum(Summand),
    /// Gradients of a convolution's filters add element-wise, in plain doubles.
    FilterGradient,
    /// The answers to one round of a search for quantiles are pooled, all ranges at once.
    Quantiles(QuantileQuery),
    /// Sets of distinct values unite, and the counts of equal values add.
    Distinct,
}

/// What the terms of a [`MergeKind::MatrixSum`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summand {
    CrossProduct,
    /// A symmetric cross product, of which only the lower triangle is computed.
    Gram,
    /// A contingency table, which stays sparse while its terms are.
    Table,
    /// Cox's log-likelihood, with its gradient and information matrix.
    Likelihood,
    /// A trained model's parameters, times the weight of its rows.
    ModelUpdate,
    /// A histogram of gradients, in whole numbers.
    Histogram,
}

impl Reduction {
    /// How the partial results of this reduction over rows merge. The shape rule lets no position of an extreme be
    /// taken over rows.
    ///
    /// The kind also chooses the kernel that takes in each block. So two reductions share one only if they gather the
    /// same numbers, as a variance and its square root do.
    pub(super) fn merge_kind(self) -> MergeKind {
        match self {
            Self::Sum => MergeKind::Sum,
            Self::Mean => MergeKind::Mean,
            Self::Product => MergeKind::Product,
            Self::Min | Self::IndexMin => MergeKind::Min,
            Self::Max | Self::IndexMax => MergeKind::Max,
            Self::Variance | Self::Deviation => MergeKind::Variance,
            Self::Moments => MergeKind::Moments,
            Self::Covariance => MergeKind::Covariance,
        }
    }
}

/// What is merged, as in "the partial result of a mean".
impl fmt::Display for MergeKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Sum => "a sum",
            Self::Mean => "a mean",
            Self::Product => "a product",
            Self::Min => "a minimum",
            Self::Max => "a maximum",
            Self::Variance => "a variance",
            Self::Moments => "central moments",
            Self::Covariance => "a covariance",
            Self::MatrixSum(Summand::CrossProduct) => "a cross product",
            Self::MatrixSum(Summand::Gram) => "a Gram matrix",
            Self::MatrixSum(Summand::Table) => "a table",
            Self::MatrixSum(Summand::Likelihood) => "a partial likelihood",
            Self::MatrixSum(Summand::ModelUpdate) => "a model update",
            Self::MatrixSum(Summand::Histogram) => "a histogram of gradients",
            Self::FilterGradient => "a filter gradient",
            Self::Quantiles(query) => return write!(out, "`{}`", query.name()),
            Self::Distinct => "distinct values",
        })
    }
}
