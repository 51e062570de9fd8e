//! The slopes of the element-wise functions.
#![deny(clippy::wildcard_enum_match_arm)]

use fedra_common::Result;
use fedra_common::op::{Binary, Distribution, Probability, Unary};

use super::Backward;
use crate::graph::Tensor;

impl Backward<'_> {
    pub(super) fn unary(&mut self, function: Unary) -> Result<Option<Tensor>> {
        let (x, y) = (&self.inputs[0], self.output);
        let slope = match function {
            Unary::Negate => return self.map(Unary::Negate, &self.gradient.clone()).map(Some),
            Unary::Abs => self.map(Unary::Sign, x)?,
            Unary::Sqrt => self.over(0.5, y)?,
            Unary::Exp => y.clone(),
            Unary::Log => self.over(1.0, x)?,
            Unary::Sin => self.map(Unary::Cos, x)?,
            Unary::Cos => self.map(Unary::Sin, x).and_then(|sine| self.map(Unary::Negate, &sine))?,
            Unary::Tan => self.one_and_square(Binary::Add, y)?,
            Unary::Asin | Unary::Acos => {
                let root = self.one_and_square(Binary::Subtract, x).and_then(|it| self.map(Unary::Sqrt, &it))?;
                self.over(if function == Unary::Asin { 1.0 } else { -1.0 }, &root)?
            }
            Unary::Atan => self.one_and_square(Binary::Add, x).and_then(|sum| self.over(1.0, &sum))?,
            Unary::Sinh => self.map(Unary::Cosh, x)?,
            Unary::Cosh => self.map(Unary::Sinh, x)?,
            Unary::Tanh => self.one_and_square(Binary::Subtract, y)?,
            Unary::Not | Unary::NotOrMissing | Unary::IsNan | Unary::IsInfinite | Unary::Hash => return Ok(None),
            Unary::Sign | Unary::Round | Unary::Floor | Unary::Ceil | Unary::Truncate => return Ok(None),
        };
        self.times(&slope).map(Some)
    }

    pub(super) fn binary(&mut self, function: Binary, position: usize) -> Result<Option<Tensor>> {
        let (a, b, y, is_first) = (&self.inputs[0], &self.inputs[1], self.output, position == 0);
        let gradient = self.gradient.clone();
        let slope = match function {
            Binary::Add => return Ok(Some(gradient)),
            Binary::Subtract | Binary::Remainder if is_first => return Ok(Some(gradient)),
            Binary::Subtract => return self.map(Unary::Negate, &gradient).map(Some),
            Binary::Remainder => self.zip(Binary::Quotient, a, b).and_then(|whole| self.map(Unary::Negate, &whole))?,
            Binary::Multiply | Binary::Term => self.inputs[1 - position].clone(),
            Binary::Divide if is_first => self.over(1.0, b)?,
            Binary::Divide => self.over(-1.0, b).and_then(|factor| self.zip(Binary::Multiply, y, &factor))?,
            Binary::Power if is_first => {
                let lower = match self.graph.cells(&b.node, 0) {
                    // Squares are by far the most frequent, and a power of 1 would be slow.
                    Some(power) if power.stored() == [2.0] && power.shape().cells() == 1 => a.clone(),
                    _ => {
                        self.with_number(b, Binary::Subtract, 1.0).and_then(|less| self.zip(Binary::Power, a, &less))?
                    }
                };
                self.zip(Binary::Term, &lower, b)?
            }
            Binary::Power => self.map(Unary::Log, a).and_then(|log| self.zip(Binary::Term, y, &log))?,
            // A tie goes to the second input, so `max(x, 0)` has a slope of 0 at 0.
            Binary::Max => self.zip(if is_first { Binary::Greater } else { Binary::LessOrEqual }, a, b)?,
            Binary::Min => self.zip(if is_first { Binary::Less } else { Binary::GreaterOrEqual }, a, b)?,
            Binary::Quotient | Binary::BitAnd | Binary::BitOr | Binary::BitXor => return Ok(None),
            Binary::ShiftLeft | Binary::ShiftRight | Binary::Matches => return Ok(None),
            Binary::Less | Binary::LessOrEqual | Binary::Greater | Binary::GreaterOrEqual => return Ok(None),
            Binary::Equal | Binary::NotEqual | Binary::And | Binary::Or | Binary::Xor => return Ok(None),
            Binary::LessOrMissing | Binary::LessOrEqualOrMissing | Binary::GreaterOrMissing => return Ok(None),
            Binary::GreaterOrEqualOrMissing | Binary::EqualOrMissing | Binary::NotEqualOrMissing => return Ok(None),
            Binary::AndOrMissing | Binary::OrOrMissing | Binary::XorOrMissing => return Ok(None),
        };
        self.times(&slope).map(Some)
    }

    /// The inputs are values or probabilities, the mean and the deviation.
    pub(super) fn probability(&mut self, function: Probability, position: usize) -> Result<Tensor> {
        let (Distribution::Normal, [first, mean, deviation]) = (function.distribution, self.inputs) else {
            return Err(self.no_gradient());
        };
        let centred = self.zip(Binary::Subtract, if function.inverse { self.output } else { first }, mean)?;
        let z = self.zip(Binary::Divide, &centred, deviation)?;
        let exponent =
            self.zip(Binary::Multiply, &z, &z).and_then(|square| self.with_number(&square, Binary::Multiply, -0.5))?;
        let bell = self.map(Unary::Exp, &exponent).and_then(|bell| self.zip(Binary::Divide, &bell, deviation))?;
        let sign = if function.upper { -1.0 } else { 1.0 };
        let density = self.with_number(&bell, Binary::Multiply, sign / std::f64::consts::TAU.sqrt())?;
        let slope = match (function.inverse, position) {
            (false, 0) => density,
            (false, 1) => self.map(Unary::Negate, &density)?,
            (true, 0) => self.over(1.0, &density)?,
            (true, 1) => return Ok(self.gradient.clone()),
            _ => return Err(self.no_gradient()),
        };
        self.times(&slope)
    }

    fn over(&mut self, number: f64, x: &Tensor) -> Result<Tensor> {
        let number = self.graph.scalar(number)?;
        self.zip(Binary::Divide, &number, x)
    }

    /// 1 plus or minus the square of `x`.
    fn one_and_square(&mut self, function: Binary, x: &Tensor) -> Result<Tensor> {
        let (one, square) = (self.graph.scalar(1.0)?, self.zip(Binary::Multiply, x, x)?);
        self.zip(function, &one, &square)
    }
}
