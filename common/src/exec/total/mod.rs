//! The result of a reducing op over several ranges, as an exact total of what each range adds to it.
//!
//! Such a total does not depend on the order or the grouping of its terms. So it has the same bits whether the
//! coordinator adds up the sites' partial results, or the sites send their terms under masks that cancel.
//!
//! Some results take several rounds. In each, a *hint* tells the ranges what the totals so far have shown.

mod cells;
mod counts;
mod exact;
mod extremes;
mod powers;
#[cfg(test)]
mod tests;

pub use self::exact::Exact;
use super::partial::{self, Partial};
use crate::data::Datum;
use crate::memory::Buffer;
use crate::op::{MergeKind, Op, QuantileQuery, Reduction, Summand};
use crate::{Error, ErrorKind, Result, Shape, ensure};

/// What some ranges add to one round of a total.
pub struct Terms<'a> {
    /// How many numbers there are.
    pub count: usize,
    /// The number at each position. The ranges' numbers add.
    pub number: Box<dyn Fn(usize) -> Exact + 'a>,
    /// A flag is set in the total if it is set in any range.
    pub flags: Buffer<bool>,
    pub claims: Buffer<Claim>,
}

/// A word that some ranges put forward. A total shows it only if they all agree, and never how many they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    None,
    Agreed(u64),
    Disputed,
}

impl<'a> Terms<'a> {
    pub fn of_numbers(count: usize, number: impl Fn(usize) -> Exact + 'a) -> Self {
        Self { count, number: Box::new(number), flags: Buffer::new(), claims: Buffer::new() }
    }

    /// The terms of both, which are of the same round.
    pub fn plus(mut self, other: Self) -> Self {
        self.flags.iter_mut().zip(other.flags.iter()).for_each(|(own, theirs)| *own |= theirs);
        for (own, &theirs) in self.claims.iter_mut().zip(other.claims.iter()) {
            *own = match (*own, theirs) {
                (Claim::None, only) | (only, Claim::None) => only,
                (both, same) if both == same => both,
                _ => Claim::Disputed,
            };
        }
        Self { number: Box::new(move |at| (self.number)(at) + &(other.number)(at)), ..self }
    }
}

/// What follows from the total of one round.
pub enum Progress {
    Done(Datum),
    /// The ranges must be asked again, with this hint.
    Again(Vec<u64>),
}

/// One round of a total.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub op: &'a Op,
    /// The shape of the finished result.
    pub result: Shape,
    /// Empty in the first round, except for counts near a quantile and for distinct values.
    pub hint: &'a [u64],
}

/// How one kind of partial result becomes terms, and their total a result.
enum Method {
    Sums(Reduction),
    Cells { is_gram: bool },
    Powers(Reduction),
    Extremes(Reduction),
    Weights,
    Bins,
    Categories,
}

impl Method {
    fn of(op: &Op) -> Result<Self> {
        Ok(match partial::merge_kind(op)? {
            MergeKind::Sum => Self::Sums(Reduction::Sum),
            MergeKind::Mean => Self::Sums(Reduction::Mean),
            MergeKind::MatrixSum(summand) => Self::Cells { is_gram: summand == Summand::Gram },
            MergeKind::FilterGradient => Self::Cells { is_gram: false },
            MergeKind::Variance => Self::Powers(Reduction::Variance),
            MergeKind::Moments => Self::Powers(Reduction::Moments),
            MergeKind::Covariance => Self::Powers(Reduction::Covariance),
            MergeKind::Min => Self::Extremes(Reduction::Min),
            MergeKind::Max => Self::Extremes(Reduction::Max),
            MergeKind::Quantiles(QuantileQuery::Bracket) => Self::Weights,
            MergeKind::Quantiles(QuantileQuery::Count) => Self::Bins,
            MergeKind::Distinct => Self::Categories,
            MergeKind::Product | MergeKind::Quantiles(_) => {
                let reason = format!("it releases only shares of sums (`cohort`), and `{op}` is no sum");
                return Err(Error::new(ErrorKind::Refused, reason).with_help("for a product, sum the logarithms"));
            }
        })
    }
}

/// Fails unless the op's result can be had as a total.
pub fn check(op: &Op) -> Result<()> {
    Method::of(op).map(drop)
}

impl<'a> Round<'a> {
    /// The terms of these ranges together. With no ranges they are all zero, and show how many a share must have.
    pub fn terms(self, partials: &'a [Partial]) -> Result<Terms<'a>> {
        partials.iter().try_for_each(|partial| partial.check(self.op, self.result))?;
        match Method::of(self.op)? {
            Method::Sums(reduction) => cells::sum_terms(self, reduction, partials),
            Method::Cells { is_gram } => cells::matrix_terms(self, is_gram, partials),
            Method::Powers(reduction) => powers::terms(self, reduction, partials),
            Method::Extremes(reduction) => extremes::terms(self, reduction, partials),
            Method::Weights => counts::weight_terms(self, partials),
            Method::Bins => counts::bin_terms(self, partials),
            Method::Categories => counts::category_terms(self, partials),
        }
    }

    /// Reads the total of all ranges' terms.
    pub fn finish(self, total: &Terms) -> Result<Progress> {
        match Method::of(self.op)? {
            Method::Sums(reduction) => cells::finish_sums(self, reduction, total),
            Method::Cells { is_gram } => cells::finish_matrix(self, is_gram, total),
            Method::Powers(reduction) => powers::finish(self, reduction, total),
            Method::Extremes(reduction) => extremes::finish(self, reduction, total),
            Method::Weights => counts::finish_weights(self, total),
            Method::Bins => counts::finish_bins(self, total),
            Method::Categories => counts::finish_categories(self, total),
        }
    }

    /// Fails unless the hint is empty or has this many words.
    fn check_hint(self, words: usize) -> Result<()> {
        ensure!([0, words].contains(&self.hint.len()), "this is no hint for `{}`", self.op);
        Ok(())
    }

    /// The result, if all the rows together give this partial result.
    fn done(self, whole: &Partial) -> Result<Progress> {
        partial::merge(self.op, self.result, [whole]).map(Progress::Done)
    }
}

/// The result of `op`, which has the shape `result`, from the partial results of all its ranges in range order.
pub fn of(op: &Op, result: Shape, partials: &[Partial]) -> Result<Datum> {
    match Method::of(op) {
        // Whole numbers add with no rounding.
        _ if op.merge_kind() == Some(MergeKind::MatrixSum(Summand::Histogram)) => partial::merge(op, result, partials),
        // The sum of two doubles is rounded once anyway.
        Ok(Method::Cells { .. }) if partials.len() <= 2 => partial::merge(op, result, partials),
        Ok(Method::Cells { .. }) if cells::are_sparse(result, partials) => {
            partials.iter().try_for_each(|partial| partial.check(op, result))?;
            partial::merge(op, result, [&cells::sparse_total(result, partials)?])
        }
        Ok(Method::Sums(_) | Method::Cells { .. } | Method::Powers(_)) => in_rounds(op, result, Vec::new(), partials),
        // These merge with no rounding, or are no totals.
        Ok(Method::Extremes(_) | Method::Weights | Method::Bins | Method::Categories) | Err(_) => {
            partial::merge(op, result, partials)
        }
    }
}

fn in_rounds(op: &Op, result: Shape, mut hint: Vec<u64>, partials: &[Partial]) -> Result<Datum> {
    loop {
        let round = Round { op, result, hint: &hint };
        let progress = round.finish(&round.terms(partials)?)?;
        match progress {
            Progress::Done(result) => return Ok(result),
            Progress::Again(next) => hint = next,
        }
    }
}
