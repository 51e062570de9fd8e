//! The element-wise functions in ONNX. A truth value is a double there too, as in DML.

use fedra_common::op::{Binary, Unary};
use fedra_proto::onnx::Element;

use super::builder::{Builder, Name, Setting};

impl Builder {
    /// None if ONNX has no such function.
    pub fn unary(&mut self, function: Unary, x: &Name) -> Option<Name> {
        let mut direct = |operator| Some(self.op(operator, &[x]));
        match function {
            Unary::Negate => direct("Neg"),
            Unary::Abs => direct("Abs"),
            Unary::Sqrt => direct("Sqrt"),
            Unary::Exp => direct("Exp"),
            Unary::Log => direct("Log"),
            Unary::Floor => direct("Floor"),
            Unary::Ceil => direct("Ceil"),
            Unary::Sin => direct("Sin"),
            Unary::Cos => direct("Cos"),
            Unary::Tanh => direct("Tanh"),
            Unary::Tan => Some(self.in_floats("Tan", &[x], [])),
            Unary::Asin => Some(self.in_floats("Asin", &[x], [])),
            Unary::Acos => Some(self.in_floats("Acos", &[x], [])),
            Unary::Atan => Some(self.in_floats("Atan", &[x], [])),
            Unary::Sinh => Some(self.in_floats("Sinh", &[x], [])),
            Unary::Cosh => Some(self.in_floats("Cosh", &[x], [])),
            Unary::IsNan => Some(self.truth("IsNaN", &[x])),
            Unary::IsInfinite => Some(self.truth("IsInf", &[x])),
            Unary::Not => {
                let zero = self.number(0.0);
                Some(self.truth("Equal", &[x, &zero]))
            }
            Unary::NotOrMissing => self.unary(Unary::Not, x).map(|not| self.missing_with(&[x], &not)),
            Unary::Sign => direct("Sign").map(|sign| self.missing_with(&[x], &sign)),
            // ONNX rounds halves to even, and DML rounds them up.
            Unary::Round => {
                let (floor, half) = (self.op("Floor", &[x]), self.number(0.5));
                let fraction = self.op("Sub", &[x, &floor]);
                let carry = self.truth("GreaterOrEqual", &[&fraction, &half]);
                Some(self.op("Add", &[&floor, &carry]))
            }
            Unary::Truncate => {
                let (size, sign) = (self.op("Abs", &[x]), self.op("Sign", &[x]));
                let whole = self.op("Floor", &[&size]);
                Some(self.op("Mul", &[&whole, &sign]))
            }
            Unary::Hash => None,
        }
    }

    pub fn binary(&mut self, function: Binary, a: &Name, b: &Name) -> Option<Name> {
        let both = &[a, b];
        Some(match function {
            Binary::Add => self.op("Add", both),
            Binary::Subtract => self.op("Sub", both),
            Binary::Multiply => self.op("Mul", both),
            Binary::Divide => self.op("Div", both),
            Binary::Power => self.op("Pow", both),
            Binary::Min => self.op("Min", both),
            Binary::Max => self.op("Max", both),
            Binary::Remainder => self.op_with("Mod", both, [("fmod", Setting::Integer(1))]),
            Binary::Quotient => self.binary(Binary::Divide, a, b).and_then(|it| self.unary(Unary::Truncate, &it))?,
            Binary::Term => {
                let (product, has_zero) = (self.op("Mul", both), self.either("Equal", both));
                self.number_where(&has_zero, 0.0, &product)
            }
            Binary::Less => self.truth("Less", both),
            Binary::LessOrEqual => self.truth("LessOrEqual", both),
            Binary::Greater => self.truth("Greater", both),
            Binary::GreaterOrEqual => self.truth("GreaterOrEqual", both),
            Binary::Equal => self.truth("Equal", both),
            Binary::NotEqual => {
                let is_equal = self.op("Equal", both);
                self.truth("Not", &[&is_equal])
            }
            Binary::Matches => {
                let [first, second] = both.map(|x| self.op("IsNaN", &[x]));
                let (are_missing, is_equal) = (self.op("And", &[&first, &second]), self.op("Equal", both));
                self.truth("Or", &[&are_missing, &is_equal])
            }
            Binary::And => self.logic("And", both),
            Binary::Or => self.logic("Or", both),
            Binary::Xor => self.logic("Xor", both),
            Binary::AndOrMissing => {
                let (has_false, all) = (self.either("Equal", both), self.logic("And", both));
                let all = self.missing_with(both, &all);
                self.number_where(&has_false, 0.0, &all)
            }
            Binary::OrOrMissing => {
                let [first, second] = both.map(|x| self.op("Abs", &[x]));
                let (has_true, any) = (self.either("Greater", &[&first, &second]), self.logic("Or", both));
                let any = self.missing_with(both, &any);
                self.number_where(&has_true, 1.0, &any)
            }
            Binary::LessOrMissing
            | Binary::LessOrEqualOrMissing
            | Binary::GreaterOrMissing
            | Binary::GreaterOrEqualOrMissing
            | Binary::EqualOrMissing
            | Binary::NotEqualOrMissing
            | Binary::XorOrMissing => {
                let plain =
                    Binary::ALL.iter().find(|&&plain| plain != function && plain.keeping_missing() == function)?;
                self.binary(*plain, a, b).map(|holds| self.missing_with(both, &holds))?
            }
            Binary::BitAnd | Binary::BitOr | Binary::BitXor | Binary::ShiftLeft | Binary::ShiftRight => return None,
        })
    }

    /// The normal distribution's function, at values with this mean and deviation.
    pub fn normal(&mut self, [x, mean, deviation]: [&Name; 3], upper: bool) -> Name {
        let centred = self.op("Sub", &if upper { [mean, x] } else { [x, mean] });
        let z = self.op("Div", &[&centred, deviation]);
        let scaled = self.with_number("Div", &z, std::f64::consts::SQRT_2);
        let erf = self.in_floats("Erf", &[&scaled], []);
        let twice = self.with_number("Add", &erf, 1.0);
        self.with_number("Div", &twice, 2.0)
    }

    /// A boolean for whether each cell is not zero.
    pub fn is_true(&mut self, x: &Name) -> Name {
        let is_zero = self.with_number("Equal", x, 0.0);
        self.op("Not", &[&is_zero])
    }

    /// An operator's booleans as doubles.
    pub fn truth(&mut self, operator: &str, inputs: &[&Name]) -> Name {
        let booleans = self.op(operator, inputs);
        self.cast(&booleans, Element::Double)
    }

    fn logic(&mut self, operator: &str, both: &[&Name; 2]) -> Name {
        let [a, b] = both.map(|x| self.is_true(x));
        self.truth(operator, &[&a, &b])
    }

    /// A boolean for whether either input compares so with zero.
    fn either(&mut self, comparison: &str, both: &[&Name; 2]) -> Name {
        let [a, b] = both.map(|x| self.with_number(comparison, x, 0.0));
        self.op("Or", &[&a, &b])
    }

    /// `x`, but NaN where any of the inputs is.
    fn missing_with(&mut self, inputs: &[&Name], x: &Name) -> Name {
        inputs.iter().fold(x.clone(), |x, input| {
            let is_missing = self.op("IsNaN", &[input]);
            self.number_where(&is_missing, f64::NAN, &x)
        })
    }
}
