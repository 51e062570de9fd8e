//! Partial results: what a reducing op gives for one range of rows, and exactly what leaves a site.
//!
//! To add an aggregate, give it a [`MergeKind`] and a variant here. The compiler then asks for its accumulator and its
//! name on the wire.

use super::accumulator::Accumulator;
use crate::data::{Datum, DistinctValues};
use crate::kernel::wide::{self, Wide};
use crate::kernel::{cross, fold, moments, sum};
use crate::op::{MergeKind, Op, QuantileQuery, Reduction, Summand};
use crate::{Dense, Error, Matrix, Result, Shape, bail, ensure};

/// The state of a reducing op after some rows. There is a variant for each [`MergeKind`]. Cloning shares the cells.
///
/// Sums, products, extremes and moments have a column for each column of the result, and a row for each of the
/// numbers that are listed here. Sums, moments and matrix sums that hold a number beyond the range of doubles have
/// as many rows again, for the [powers of two](wide::with_powers).
#[derive(Clone, Debug)]
pub enum Partial {
    /// The sum, and its rounding error.
    Sum(Matrix),
    /// The sum of the values and that of the weights, each with its rounding error.
    Mean(Matrix),
    /// A fraction, and its power of two.
    Product(Matrix),
    /// The least value, and a zero.
    Min(Matrix),
    /// The greatest value, and a zero.
    Max(Matrix),
    /// The weight, the mean in two parts, and the sum of the centred squares.
    Variance(Matrix),
    /// The numbers of a variance, then the sums of the centred third and fourth powers.
    Moments(Matrix),
    /// The weight, the first mean in two parts, the sum of the centred products, and the second mean in two parts.
    Covariance(Matrix),
    /// One term of a sum of matrices.
    MatrixSum(Summand, Matrix),
    FilterGradient(Matrix),
    /// A range's answer to one query of a [search for quantiles](crate::kernel::quantile).
    Quantiles(QuantileQuery, Matrix),
    Distinct(DistinctValues),
}

impl Partial {
    /// The partial result of this kind that has these cells. Its shape is [checked](Self::check) when it merges.
    pub fn from_cells(kind: MergeKind, cells: Matrix) -> Result<Self> {
        Ok(match kind {
            MergeKind::Sum => Self::Sum(cells),
            MergeKind::Mean => Self::Mean(cells),
            MergeKind::Product => Self::Product(cells),
            MergeKind::Min => Self::Min(cells),
            MergeKind::Max => Self::Max(cells),
            MergeKind::Variance => Self::Variance(cells),
            MergeKind::Moments => Self::Moments(cells),
            MergeKind::Covariance => Self::Covariance(cells),
            MergeKind::MatrixSum(summand) => Self::MatrixSum(summand, cells),
            MergeKind::FilterGradient => Self::FilterGradient(cells),
            MergeKind::Quantiles(query) => Self::Quantiles(query, cells),
            MergeKind::Distinct => bail!("{kind} are not a matrix"),
        })
    }

    pub fn kind(&self) -> MergeKind {
        match *self {
            Self::Sum(_) => MergeKind::Sum,
            Self::Mean(_) => MergeKind::Mean,
            Self::Product(_) => MergeKind::Product,
            Self::Min(_) => MergeKind::Min,
            Self::Max(_) => MergeKind::Max,
            Self::Variance(_) => MergeKind::Variance,
            Self::Moments(_) => MergeKind::Moments,
            Self::Covariance(_) => MergeKind::Covariance,
            Self::MatrixSum(summand, _) => MergeKind::MatrixSum(summand),
            Self::FilterGradient(_) => MergeKind::FilterGradient,
            Self::Quantiles(query, _) => MergeKind::Quantiles(query),
            Self::Distinct(_) => MergeKind::Distinct,
        }
    }

    /// The numbers of the partial result. Distinct values are not a matrix, and give an error.
    pub fn cells(&self) -> Result<&Matrix> {
        match self {
            Self::Sum(cells) | Self::Mean(cells) | Self::Product(cells) | Self::Min(cells) | Self::Max(cells) => {
                Ok(cells)
            }
            Self::Variance(cells) | Self::Moments(cells) | Self::Covariance(cells) => Ok(cells),
            Self::MatrixSum(_, cells) | Self::FilterGradient(cells) | Self::Quantiles(_, cells) => Ok(cells),
            Self::Distinct(_) => bail!("{} are not a matrix", self.kind()),
        }
    }

    /// Fails unless this is of the kind and shape that `op` gives on the way to a result of the shape `result`.
    pub fn check(&self, op: &Op, result: Shape) -> Result<()> {
        let (expected, found) = (merge_kind(op)?, self.kind());
        ensure!(found == expected, "the partial result of {expected} was expected, and this is that of {found}");
        let Some(expected) = fixed_shape(found, result) else { return Ok(()) };
        let (shape, may_have_powers) = (self.cells()?.shape(), layout(found).may_have_powers);
        ensure!(
            shape == expected || (may_have_powers && shape == wide::with_powers(expected)),
            "a partial result is {shape} where {expected} was expected"
        );
        Ok(())
    }

    /// A copy with NaN for every number that goes into a withheld cell of the finished result. `is_withheld` has an
    /// entry for each cell of that result, row by row, or for each column whose quantiles they are. Whether the copy has
    /// powers depends only on the numbers that remain.
    pub fn withhold(&self, is_withheld: &[bool]) -> Result<Self> {
        let (kind, cells) = (self.kind(), self.cells()?);
        if let MergeKind::Quantiles(_) = kind {
            let cell = |row: usize, col| if is_withheld[row] { f64::NAN } else { cells.get(row, col) };
            return Self::from_cells(kind, Dense::from_fn(cells.shape(), cell)?.into());
        }
        let (cols, fields) = (cells.shape().cols, layout(kind).fields);
        let shape = Shape::new(fields.unwrap_or(is_withheld.len() / cols.max(1)), cols);
        let is_gram = kind == MergeKind::MatrixSum(Summand::Gram);
        let cell = |row: usize, col: usize| {
            let is_withheld = match fields {
                Some(_) => is_withheld[col],
                None => is_withheld[row * cols + col] || (is_gram && is_withheld[col * cols + row]),
            };
            if is_withheld { Wide::NAN } else { wide::packed_cell(cells, shape.rows, row, col) }
        };
        let has_both_triangles = is_gram && cells.shape() != shape;
        Self::from_cells(
            kind,
            if has_both_triangles { cross::pack_square(shape, cell) } else { wide::pack(shape, cell) }?,
        )
    }
}

/// The result of `op`, which has the shape `result`, from the partial results of all its ranges in range order.
pub fn merge<'a>(op: &Op, result: Shape, partials: impl IntoIterator<Item = &'a Partial>) -> Result<Datum> {
    let mut total = Accumulator::new(op, result)?;
    for partial in partials {
        total.merge(partial)?;
    }
    total.finish()
}

/// The shape, without powers, of each partial result on the way to a result of the shape `result`. It is `None` for
/// the kinds whose size depends on the data.
pub fn fixed_shape(kind: MergeKind, result: Shape) -> Option<Shape> {
    let Layout { is_fixed, fields, .. } = layout(kind);
    is_fixed.then(|| result.with_rows(fields.unwrap_or(result.rows)))
}

pub(super) fn merge_kind(op: &Op) -> Result<MergeKind> {
    op.merge_kind().ok_or_else(|| Error::invalid(format!("`{op}` has no partial result")))
}

/// How the numbers of one kind of partial result are arranged.
struct Layout {
    /// Whether the result's shape decides the partial result's.
    is_fixed: bool,
    /// How many numbers lie behind each column of the result. With `None` there is one for each cell.
    fields: Option<usize>,
    may_have_powers: bool,
}

fn layout(kind: MergeKind) -> Layout {
    let (is_fixed, fields, may_have_powers) = match kind {
        MergeKind::Sum => (true, Some(sum::fields(Reduction::Sum)), true),
        MergeKind::Mean => (true, Some(sum::fields(Reduction::Mean)), true),
        MergeKind::Product | MergeKind::Min | MergeKind::Max => (true, Some(fold::FIELDS), false),
        MergeKind::Variance => (true, Some(moments::fields(Reduction::Variance)), true),
        MergeKind::Moments => (true, Some(moments::fields(Reduction::Moments)), true),
        MergeKind::Covariance => (true, Some(moments::fields(Reduction::Covariance)), true),
        MergeKind::MatrixSum(_) => (true, None, true),
        MergeKind::FilterGradient => (true, None, false),
        MergeKind::Quantiles(query) => (query.takes_shares(), None, false),
        MergeKind::Distinct => (false, None, false),
    };
    Layout { is_fixed, fields, may_have_powers }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::distinct;
    use crate::op::{ConvOrPool, CoxForm, Over, Ties, Window};

    fn ones(rows: usize, cols: usize) -> Matrix {
        Dense::filled(Shape::new(rows, cols), 1.0).unwrap().into()
    }

    fn reducing_ops() -> Vec<Op> {
        use Reduction::{Covariance, Max, Mean, Min, Moments, Product, Sum, Variance};
        let window = Window { channels: 1, image: [1, 2], size: [1, 2], stride: [1, 1], padding: [0, 0] };
        let reductions = [Sum, Mean, Product, Min, Max, Variance, Moments, Covariance];
        let mut ops = Vec::from(reductions.map(|reduction| Op::Reduce(reduction, Over::Rows)));
        ops.extend([false, true].map(|symmetric| Op::Cross { symmetric }));
        ops.extend([Op::Table(Shape::new(2, 2)), Op::PartialLikelihood(Ties::Efron, CoxForm::Plain), Op::Distinct]);
        ops.push(Op::ConvOrPool(ConvOrPool::FilterGradient, window));
        ops.extend(QuantileQuery::ALL.map(|query| Op::QuantileQuery { query, skips_nan: false }));
        ops
    }

    fn example(kind: MergeKind, shape: Shape) -> Partial {
        match kind {
            MergeKind::Distinct => Partial::Distinct(distinct::of(&ones(2, 2)).unwrap()),
            _ => Partial::from_cells(kind, ones(shape.rows, shape.cols)).unwrap(),
        }
    }

    #[test]
    fn a_partial_result_of_another_kind_does_not_merge_even_if_its_shape_fits() {
        let result = Shape::new(2, 2);
        for (op, other) in reducing_ops().iter().flat_map(|op| reducing_ops().into_iter().map(move |other| (op, other)))
        {
            let (kind, found) = (op.merge_kind().unwrap(), other.merge_kind().unwrap());
            let partial = example(found, fixed_shape(kind, result).unwrap_or(result));
            assert_eq!(partial.kind(), found);
            if kind == found {
                partial.check(op, result).unwrap();
            } else {
                let error = merge(op, result, [&partial]).unwrap_err();
                assert!(error.message.contains(&format!("{kind} was expected")), "{error}");
            }
        }
    }

    #[test]
    fn a_partial_result_of_another_shape_does_not_merge() {
        let result = Shape::new(2, 2);
        for op in reducing_ops() {
            let kind = op.merge_kind().unwrap();
            let Some(expected) = fixed_shape(kind, result) else { continue };
            for shape in (0..14).flat_map(|rows| (0..4).map(move |cols| Shape::new(rows, cols))) {
                let fits = shape == expected || (layout(kind).may_have_powers && shape == wide::with_powers(expected));
                let partial = example(kind, shape);
                assert_eq!(partial.check(&op, result).is_ok(), fits, "{op}: {shape}");
                assert!(fits || merge(&op, result, [&partial]).is_err(), "{op}: {shape}");
            }
        }
    }
}
