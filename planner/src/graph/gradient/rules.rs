//! The gradient by each input of each op, from that by its output.
#![deny(clippy::wildcard_enum_match_arm)]

use fedra_common::Result;
use fedra_common::op::{Axis, Binary, ConvOrPool, Generator, Number, Op, Over, Reduction, Scan, Unary};

use super::Backward;
use crate::graph::Tensor;

/// Whether an op's result only ever jumps, so that what is made from it alone needs no gradient.
pub(super) fn is_piecewise_constant(op: &Op) -> bool {
    op.is_predicate() || matches!(op, Op::Reduce(Reduction::IndexMin | Reduction::IndexMax, _))
}

impl Backward<'_> {
    /// None if the gradient is zero. For an input that was broadcast it may have the output's shape.
    pub(super) fn by_input(&mut self, position: usize) -> Result<Option<Tensor>> {
        let (inputs, gradient) = (self.inputs, self.gradient.clone());
        let zero = self.graph.scalar(0.0)?;
        Ok(Some(match (self.op, position) {
            (&Op::Map(function), _) => return self.unary(function),
            (&Op::Zip(function), _) => return self.binary(function, position),
            (&Op::Probability(function), _) => self.probability(function, position)?,
            (Op::Select, 1) => self.graph.select(inputs[0].clone(), gradient, zero)?,
            (Op::Select, 2) => self.graph.select(inputs[0].clone(), zero, gradient)?,
            (Op::Numbers { .. }, 0) => gradient,

            (Op::Reduce(Reduction::Sum, _), _) => self.spread(&gradient, &inputs[0])?,
            (&Op::Reduce(Reduction::Min | Reduction::Max, over), _) => self.extreme(over)?,
            (&Op::Reduce(Reduction::Product, over), _) => self.product_of_others(over)?,
            (&Op::Scan(Scan::Sum, axis), 0) => {
                let ops = [Op::Reverse(axis), Op::Scan(Scan::Sum, axis), Op::Reverse(axis)];
                ops.iter().try_fold(gradient, |x, op| self.graph.retrace(op, &[x]))?
            }

            (Op::Product, 0) => self.graph.product(&gradient, &inputs[1].t())?,
            (Op::Product, _) => self.graph.product(&inputs[0].t(), &gradient)?,
            (Op::Cross { .. }, 0) => self.graph.product(&inputs[1], &gradient.t())?,
            (Op::Cross { .. }, _) => self.graph.product(&inputs[0], &gradient)?,
            (&Op::ConvOrPool(kind, window), _) => {
                let (kind, inputs) = match (kind, position) {
                    (ConvOrPool::Convolve, 0) => (ConvOrPool::DataGradient, [gradient, inputs[1].clone()]),
                    (ConvOrPool::Convolve, _) => (ConvOrPool::FilterGradient, [inputs[0].clone(), gradient]),
                    (ConvOrPool::MaxPool, _) => (ConvOrPool::MaxPoolGradient, [inputs[0].clone(), gradient]),
                    (ConvOrPool::MeanPool, _) => (ConvOrPool::MeanPoolGradient, [inputs[0].clone(), gradient]),
                    _ => return Err(self.no_gradient()),
                };
                self.graph.apply(Op::ConvOrPool(kind, window), &inputs)?
            }

            (Op::Transpose | Op::Reverse(_) | Op::Band { .. }, _) => self.graph.retrace(self.op, &[gradient])?,
            (Op::Reshape(_), _) => self.graph.reshape(&gradient, inputs[0].shape())?,
            (Op::Slice(axis, range), _) => {
                let (row, col) = if *axis == Axis::Rows { (range.start, 0) } else { (0, range.start) };
                let zeros = self.spread(&zero, &inputs[0])?;
                self.graph.assign(zeros, row, col, &gradient)?
            }
            (&Op::Bind(axis), _) => {
                let start = inputs[..position].iter().map(|input| axis.length(input.shape())).sum();
                self.graph.slice(&gradient, axis, start..start + axis.length(inputs[position].shape()))?
            }
            (&Op::Assign { row, col }, 0) => {
                let zeros = self.spread(&zero, &inputs[1])?;
                self.graph.assign(gradient, row, col, &zeros)?
            }
            (&Op::Assign { row, col }, _) => {
                let rows = self.graph.slice(&gradient, Axis::Rows, row..row + inputs[1].shape().rows)?;
                self.graph.slice(&rows, Axis::Cols, col..col + inputs[1].shape().cols)?
            }
            (&Op::Diagonal { first_col }, _) => {
                let columns = Generator::Sequence { from: Number(first_col as f64 + 1.0), step: Number(1.0) };
                let columns = self.graph.generate(columns, gradient.shape())?;
                self.graph.one_hot(columns, Some(gradient), inputs[0].shape().cols)?
            }

            (Op::OneHot { .. }, 1) => self.at_labels(&gradient, &inputs[0])?,
            (Op::Lookup, 1) => {
                let picks = self.graph.one_hot(inputs[0].clone(), None, inputs[1].shape().rows)?;
                self.graph.product(&picks.t(), &gradient)?
            }
            (Op::Table(_), 2) => {
                let rows = self.graph.apply(Op::Lookup, &[inputs[0].clone(), gradient])?;
                self.at_labels(&rows, &inputs[1])?
            }

            // Conditions and labels only ever jump.
            (Op::Select | Op::Numbers { .. } | Op::OneHot { .. } | Op::Lookup | Op::Table(_), _) => return Ok(None),
            (Op::SearchSorted { .. }, 0) | (Op::Generate { .. } | Op::Trees(_), _) => return Ok(None),
            (Op::Reduce(..) | Op::Grouped(_) | Op::Scan(..) | Op::Filter { .. } | Op::SearchSorted { .. }, _)
            | (Op::RowMedians { .. } | Op::Distinct | Op::PartialLikelihood(..) | Op::QuantileQuery { .. }, _)
            | (Op::Train(_) | Op::Keyed(_), _) => return Err(self.no_gradient()),
        }))
    }

    /// Cells that tie for an extreme share its gradient.
    fn extreme(&mut self, over: Over) -> Result<Tensor> {
        let holds = self.zip(Binary::Equal, &self.inputs[0], self.output)?;
        let ties = self.graph.reduce(Reduction::Sum, over, std::slice::from_ref(&holds))?;
        let share = self.zip(Binary::Divide, &self.gradient.clone(), &ties)?;
        self.zip(Binary::Term, &holds, &share)
    }

    /// The slope by a factor is the product of the others, which a division by a factor of zero would not give.
    fn product_of_others(&mut self, over: Over) -> Result<Tensor> {
        let is_zero = self.map(Unary::Not, &self.inputs[0])?;
        let factors = self.zip(Binary::Add, &self.inputs[0], &is_zero)?;
        let zeros = self.graph.reduce(Reduction::Sum, over, std::slice::from_ref(&is_zero))?;
        let product = self.graph.reduce(Reduction::Product, over, std::slice::from_ref(&factors))?;
        let (others, has_no_other_zero) =
            (self.zip(Binary::Divide, &product, &factors)?, self.zip(Binary::Equal, &zeros, &is_zero)?);
        let slope = self.zip(Binary::Term, &others, &has_no_other_zero)?;
        self.times(&slope)
    }

    /// Each row's cell in the column that its label names.
    fn at_labels(&mut self, rows: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let picks = self.graph.one_hot(labels.clone(), None, rows.shape().cols)?;
        let picked = self.zip(Binary::Term, rows, &picks)?;
        self.graph.reduce(Reduction::Sum, Over::Cols, &[picked])
    }
}
