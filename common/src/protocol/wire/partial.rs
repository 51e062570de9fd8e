//! The kinds of partial result, as the protocol names them.

use fedra_proto::partial::Kind;

use crate::op::{MergeKind, QuantileQuery, Summand};

/// Makes both directions from one list, so that they cannot disagree, and neither can lack a kind.
macro_rules! kinds {
    ($($wire:ident = $kind:ident $(($parameter:path))?,)*) => {
        /// The protocol's kind for a merge kind. `None` for distinct values, which have a message of their own.
        pub fn encode_kind(kind: MergeKind) -> Option<Kind> {
            match kind {
                $(MergeKind::$kind $(($parameter))? => Some(Kind::$wire),)*
                MergeKind::Distinct => None,
            }
        }

        /// The merge kind for a protocol's kind. `None` if that is unset, or unknown to this version.
        pub fn decode_kind(kind: i32) -> Option<MergeKind> {
            match Kind::try_from(kind).ok()? {
                $(Kind::$wire => Some(MergeKind::$kind $(($parameter))?),)*
                Kind::Unspecified => None,
            }
        }
    };
}

kinds! {
    Sum = Sum,
    Mean = Mean,
    Product = Product,
    Min = Min,
    Max = Max,
    Variance = Variance,
    Moments = Moments,
    Covariance = Covariance,
    CrossProduct = MatrixSum(Summand::CrossProduct),
    Gram = MatrixSum(Summand::Gram),
    Table = MatrixSum(Summand::Table),
    Likelihood = MatrixSum(Summand::Likelihood),
    ModelUpdate = MatrixSum(Summand::ModelUpdate),
    Histogram = MatrixSum(Summand::Histogram),
    FilterGradient = FilterGradient,
    Quantiles = Quantiles(QuantileQuery::Direct),
    QuantileBrackets = Quantiles(QuantileQuery::Bracket),
    QuantileCounts = Quantiles(QuantileQuery::Count),
    QuantileCoarseSample = Quantiles(QuantileQuery::CoarseSample),
    QuantileFineSample = Quantiles(QuantileQuery::FineSample),
    QuantileList = Quantiles(QuantileQuery::List),
}
