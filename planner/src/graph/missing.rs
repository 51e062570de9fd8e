//! Missing values. In a named data set NaN means that a value is missing, and ops follow R: an answer that depends on
//! a missing value is missing too. Elsewhere NaN is a number that fails every comparison, as in SystemDS.

use fedra_common::op::{Axis, Binary, Op, Over, Reduction, Unary};
use fedra_common::{Result, bail};

use super::{Graph, Tensor};

impl Graph {
    /// An element-wise function, by the rules for NaN that its operands follow.
    pub fn zip_with_missing(&mut self, function: Binary, inputs: Vec<Tensor>) -> Result<Tensor> {
        let keeps_missing = inputs.iter().any(Tensor::keeps_missing);
        self.zip(if keeps_missing { function.keeping_missing() } else { function }, inputs)
    }

    /// `x`, but missing wherever `source` is. A `source` that follows SystemDS's rules changes nothing.
    pub fn missing_where(&mut self, source: &Tensor, x: Tensor) -> Result<Tensor> {
        if !source.keeps_missing() {
            return Ok(x);
        }
        let source = source.clone().with_names(None);
        let one_or_missing = self.zip(Binary::EqualOrMissing, vec![source.clone(), source])?;
        self.zip(Binary::Multiply, vec![x, one_or_missing])
    }

    /// `x` with this number in place of NaN.
    pub fn nan_as(&mut self, x: &Tensor, number: f64) -> Result<Tensor> {
        let (is_nan, number) = (self.map(Unary::IsNan, x)?, self.scalar(number)?);
        self.select(is_nan, number, x.clone())
    }

    /// The weights, by default 1, with 0 wherever one of them or of the `values` is NaN.
    fn weights_of_present(&mut self, values: &[Tensor], weights: Option<&Tensor>) -> Result<Tensor> {
        let mut absent = self.map(Unary::IsNan, &values[0])?;
        for other in values[1..].iter().chain(weights) {
            let is_nan = self.map(Unary::IsNan, other)?;
            absent = self.zip(Binary::Or, vec![absent, is_nan])?;
        }
        let present = self.map(Unary::Not, &absent)?;
        match weights {
            Some(weights) => self.zip(Binary::Term, vec![present, weights.clone()]),
            None => Ok(present),
        }
    }

    /// A reduction, by the rules for NaN that its inputs follow. The variance of a single value is NaN in R, and 0 in
    /// SystemDS.
    pub fn reduce_with_missing(&mut self, reduction: Reduction, over: Over, inputs: &[Tensor]) -> Result<Tensor> {
        let result = self.reduce(reduction, over, inputs)?;
        let is_of_one_value = inputs[0].shape() == result.shape();
        if matches!(reduction, Reduction::Variance | Reduction::Deviation) && is_of_one_value && result.keeps_missing()
        {
            let none = self.scalar(f64::NAN)?;
            return self.zip(Binary::Multiply, vec![result, none]);
        }
        Ok(result)
    }

    /// As [`reduce`](Self::reduce), over the cells that are not NaN. With none, all but a sum or product is NaN.
    pub fn reduce_present(&mut self, reduction: Reduction, over: Over, inputs: &[Tensor]) -> Result<Tensor> {
        let neutral = match reduction {
            Reduction::Sum => 0.0,
            Reduction::Product => 1.0,
            Reduction::Min => f64::INFINITY,
            Reduction::Max => f64::NEG_INFINITY,
            Reduction::IndexMin | Reduction::IndexMax => bail!("the position of an extreme cannot skip missing values"),
            Reduction::Mean
            | Reduction::Variance
            | Reduction::Deviation
            | Reduction::Moments
            | Reduction::Covariance => {
                let (values, weights) = inputs.split_at(if reduction == Reduction::Covariance { 2 } else { 1 });
                // The ops that make the weights would broadcast inputs that do not fit.
                Op::Reduce(reduction, over).shape(&Vec::from_iter(inputs.iter().map(Tensor::shape)))?;
                let weights = self.weights_of_present(values, weights.first())?;
                let result = self.reduce(reduction, over, &[values, std::slice::from_ref(&weights)].concat())?;
                if !matches!(reduction, Reduction::Variance | Reduction::Deviation) {
                    return Ok(result);
                }
                let count = self.reduce(Reduction::Sum, over, &[weights])?;
                return self.nan_if_too_few(&count, 1.0, result);
            }
        };
        let filled = self.nan_as(&inputs[0], neutral)?;
        let result = self.reduce(reduction, over, &[filled])?;
        if neutral.is_finite() {
            return Ok(result);
        }
        let present = self.weights_of_present(inputs, None)?;
        let count = self.reduce(Reduction::Sum, over, &[present])?;
        self.nan_if_too_few(&count, 0.0, result)
    }

    /// Applies a weighted statistic to each column of `x`, with weight 0 for the cells that are NaN. The columns are
    /// traced one by one, and still share their round trips.
    pub fn by_column_skipping_nan(
        &mut self,
        x: &Tensor,
        weights: Option<&Tensor>,
        statistic: impl Fn(&mut Self, &Tensor, Option<&Tensor>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let columns = (0..x.shape().cols).map(|col| {
            let column = self.slice(x, Axis::Cols, col..col + 1)?;
            let weights = self.weights_of_present(std::slice::from_ref(&column), weights)?;
            statistic(self, &column, Some(&weights))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if columns.is_empty() { statistic(self, x, weights) } else { self.bind(Axis::Cols, &columns) }
    }

    /// A statistic, but NaN where the count behind it is too small to define it. A withheld count leaves it as it is.
    pub fn nan_if_too_few(&mut self, count: &Tensor, too_few: f64, statistic: Tensor) -> Result<Tensor> {
        let [too_few, none] = [self.scalar(too_few)?, self.scalar(f64::NAN)?];
        let is_undefined = self.zip(Binary::LessOrEqual, vec![count.clone().with_names(None), too_few])?;
        self.select(is_undefined, none, statistic)
    }

    /// A 1 x 1 matrix that is NaN unless all of `x` is finite. Every row adds to it, so it is never a small cell that a
    /// site would refuse.
    pub fn nan_unless_finite(&mut self, x: &Tensor) -> Result<Tensor> {
        let stored = if x.is_transposed() { x.t() } else { x.clone() };
        let zeros = self.times_zero(stored)?;
        let zeros = if zeros.shape().cols == 1 { zeros } else { self.reduce(Reduction::Sum, Over::Cols, &[zeros])? };
        self.count_unless_nan(zeros, Over::All)
    }

    /// As [`nan_unless_finite`](Self::nan_unless_finite), with a cell for each column.
    pub fn nan_unless_finite_by_column(&mut self, x: &Tensor) -> Result<Tensor> {
        let zeros = self.times_zero(x.clone())?;
        self.count_unless_nan(zeros, Over::Rows)
    }

    fn times_zero(&mut self, x: Tensor) -> Result<Tensor> {
        let zero = self.scalar(0.0)?;
        self.zip(Binary::Multiply, vec![x, zero])
    }

    fn count_unless_nan(&mut self, zeros: Tensor, over: Over) -> Result<Tensor> {
        let one = self.scalar(1.0)?;
        let ones = self.zip(Binary::Add, vec![zeros, one])?;
        self.reduce(Reduction::Sum, over, &[ones])
    }
}
