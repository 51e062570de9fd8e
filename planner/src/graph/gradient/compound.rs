//! Ops that go on the tape as several simpler ones, and so need no rule of their own.

use fedra_common::op::{Axis, Binary, Generator, Number, Op, Over, Reduction, Unary};
use fedra_common::{Result, Shape};

use super::{Id, Tape};

impl Tape<'_> {
    /// The op's result by way of simpler ops, or None if it goes on the tape as it is.
    pub(super) fn in_simpler_ops(&mut self, op: &Op, inputs: &[Id], varies: bool) -> Result<Option<Id>> {
        use Reduction::{Covariance, Deviation, Mean, Moments, Sum, Variance};
        let id = match *op {
            Op::Filter { axis, kept } => return self.filter(axis, kept, inputs[0], inputs[1]),
            _ if !varies => return Ok(None),
            Op::Zip(function) if inputs.len() > 2 => {
                return inputs[1..].iter().try_fold(inputs[0], |a, &b| self.zip(function, a, b)).map(Some);
            }
            Op::Reduce(Mean, over) => self.mean(over, inputs[0], inputs.get(1).copied())?,
            Op::Reduce(Variance, over) => self.covariance(over, [inputs[0]; 2], inputs.get(1).copied())?,
            Op::Reduce(Covariance, over) => self.covariance(over, [inputs[0], inputs[1]], inputs.get(2).copied())?,
            Op::Reduce(Moments, _) => self.moments(inputs[0], inputs.get(1).copied())?,
            Op::Reduce(Deviation, over) => self.root_of(Op::Reduce(Variance, over), inputs)?,
            Op::Grouped(Deviation) => self.root_of(Op::Grouped(Variance), inputs)?,
            Op::Grouped(reduction @ (Sum | Mean | Variance)) => self.grouped(reduction, inputs[0], inputs[1])?,
            _ => return Ok(None),
        };
        // The simpler ops give the gradient. The value is the op's own, which is more careful with rounding.
        let values = Vec::from_iter(inputs.iter().map(|&input| self.entries[input].value.clone()));
        self.entries[id].value = self.graph.retrace(op, &values)?;
        Ok(Some(id))
    }

    fn shape(&self, id: Id) -> Shape {
        self.entries[id].value.shape()
    }

    fn zip(&mut self, function: Binary, a: Id, b: Id) -> Result<Id> {
        self.push(Op::Zip(function), &[a, b])
    }

    fn root_of(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        let square = self.push(op, inputs)?;
        self.push(Op::Map(Unary::Sqrt), &[square])
    }

    /// The weighted sum of `x`, over the total weight less `lost`.
    fn average(&mut self, over: Over, x: Id, weights: Option<Id>, lost: f64) -> Result<Id> {
        let terms = weights.map_or(Ok(x), |weights| self.zip(Binary::Term, x, weights))?;
        let sum = self.push(Op::Reduce(Reduction::Sum, over), &[terms])?;
        let weight = match weights {
            Some(weights) => self.push(Op::Reduce(Reduction::Sum, over), &[weights])?,
            None => self.constant((self.shape(x).cells() / self.shape(sum).cells().max(1)) as f64)?,
        };
        let lost = self.constant(lost)?;
        let divisor = self.zip(Binary::Subtract, weight, lost)?;
        self.zip(Binary::Divide, sum, divisor)
    }

    fn mean(&mut self, over: Over, x: Id, weights: Option<Id>) -> Result<Id> {
        self.average(over, x, weights, 0.0)
    }

    fn centred(&mut self, over: Over, x: Id, weights: Option<Id>) -> Result<Id> {
        let mean = self.mean(over, x, weights)?;
        self.zip(Binary::Subtract, x, mean)
    }

    fn covariance(&mut self, over: Over, [x, y]: [Id; 2], weights: Option<Id>) -> Result<Id> {
        let first = self.centred(over, x, weights)?;
        let second = if x == y { first } else { self.centred(over, y, weights)? };
        let products = self.zip(Binary::Multiply, first, second)?;
        self.average(over, products, weights, 1.0)
    }

    fn moments(&mut self, x: Id, weights: Option<Id>) -> Result<Id> {
        let centred = self.centred(Over::All, x, weights)?;
        let (mut power, mut moments) = (centred, Vec::new());
        for _ in 2..=4 {
            power = self.zip(Binary::Multiply, power, centred)?;
            moments.push(self.mean(Over::All, power, weights)?);
        }
        self.push(Op::Bind(Axis::Rows), &moments)
    }

    fn grouped(&mut self, reduction: Reduction, members: Id, x: Id) -> Result<Id> {
        let sums = self.push(Op::Cross { symmetric: false }, &[members, x])?;
        let mut result = sums;
        if reduction != Reduction::Sum {
            let sizes = self.push(Op::Reduce(Reduction::Sum, Over::Rows), &[members])?;
            let sizes = self.push(Op::Transpose, &[sizes])?;
            // A group with no weight has a mean of 0.
            let is_empty = self.push(Op::Map(Unary::Not), &[sizes])?;
            let divisors = self.zip(Binary::Add, sizes, is_empty)?;
            result = self.zip(Binary::Divide, sums, divisors)?;
            if reduction == Reduction::Variance {
                let (squares, one) = (self.zip(Binary::Multiply, x, x)?, self.constant(1.0)?);
                let squares = self.push(Op::Cross { symmetric: false }, &[members, squares])?;
                let explained = self.zip(Binary::Multiply, result, sums)?;
                let (rest, freedom) =
                    (self.zip(Binary::Subtract, squares, explained)?, self.zip(Binary::Subtract, sizes, one)?);
                result = self.zip(Binary::Divide, rest, freedom)?;
            }
        }
        self.push(Op::Reshape(Shape::new(1, self.shape(result).cells())), &[result])
    }

    /// A filter is a look-up of the positions that it keeps. Its mask is a constant, or its size could not be known.
    fn filter(&mut self, axis: Axis, kept: usize, x: Id, mask: Id) -> Result<Option<Id>> {
        if axis == Axis::Cols {
            let [x, mask] = [self.push(Op::Transpose, &[x])?, self.push(Op::Transpose, &[mask])?];
            let positions = self.kept_positions(kept, mask)?;
            let one = self.constant(1.0)?;
            let picks = self.push(Op::OneHot { cols: self.shape(x).rows }, &[positions, one])?;
            let rows = self.push(Op::Product, &[picks, x])?;
            return self.push(Op::Transpose, &[rows]).map(Some);
        }
        let positions = self.kept_positions(kept, mask)?;
        self.push(Op::Lookup, &[positions, x]).map(Some)
    }

    fn kept_positions(&mut self, kept: usize, mask: Id) -> Result<Id> {
        let generator = Generator::Sequence { from: Number(1.0), step: Number(1.0) };
        let all = self.push(Op::Generate { generator, first_row: 0, shape: self.shape(mask) }, &[])?;
        let inputs = [all, mask].map(|id| self.entries[id].value.clone());
        self.entries[all].value = self.graph.apply(Op::Filter { axis: Axis::Rows, kept }, &inputs)?;
        Ok(all)
    }
}
