//! The element-wise functions. Scalars and matrices share these definitions, and so give the same bits.

use xxhash_rust::xxh3::xxh3_64;

use super::elementary;

/// Declares an enum of functions from a table of `Variant "name" => formula`, and a trait for loops over them.
macro_rules! element_wise_functions {
    ($kind:ident $arguments:tt $closure:tt $body:ident { $($variant:ident $name:literal => $formula:expr,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind { $($variant),* }

        /// A loop that is compiled once for each function, so that the function is inlined and vectorised.
        pub(crate) trait $body {
            fn run(self, function: impl Fn $closure -> f64 + Copy);
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            element_wise_functions!(@of $arguments { $($variant => $formula,)* });

            pub(crate) fn run(self, body: impl $body) {
                match self { $(Self::$variant => body.run(element_wise_functions!(@closure $arguments $formula))),* }
            }
        }
    };
    (@of ($($argument:ident),*) { $($variant:ident => $formula:expr,)* }) => {
        pub fn of(self, $($argument: f64),*) -> f64 {
            match self { $(Self::$variant => $formula),* }
        }
    };
    (@closure ($($argument:ident),*) $formula:expr) => { #[inline(always)] |$($argument: f64),*| $formula };
}

element_wise_functions! { Unary (x) (f64) UnaryLoop {
    Negate "negate" => -x,
    Not "!" => truth(x == 0.0),
    NotOrMissing "! or missing" => if x.is_nan() { x } else { truth(x == 0.0) },
    Abs "abs" => x.abs(),
    Sign "sign" => if x.is_nan() { x } else { truth(x > 0.0) - truth(x < 0.0) },
    Sqrt "sqrt" => x.sqrt(),
    Exp "exp" => elementary::exp(x),
    Log "log" => elementary::log(x),
    // Halves go up. Adding a half before the floor would also round up the double just below 0.5.
    Round "round" => x.floor() + truth(x - x.floor() >= 0.5),
    Floor "floor" => x.floor(),
    Ceil "ceil" => x.ceil(),
    Truncate "truncate" => x.trunc(),
    Sin "sin" => x.sin(),
    Cos "cos" => x.cos(),
    Tan "tan" => x.tan(),
    Asin "asin" => x.asin(),
    Acos "acos" => x.acos(),
    Atan "atan" => x.atan(),
    Sinh "sinh" => x.sinh(),
    Cosh "cosh" => x.cosh(),
    Tanh "tanh" => x.tanh(),
    IsNan "is.nan" => truth(x.is_nan()),
    IsInfinite "is.infinite" => truth(x.is_infinite()),
    // A whole number below 2^53.
    Hash "hash" => if x.is_nan() { x } else { (xxh3_64(&(x + 0.0).to_le_bytes()) >> 11) as f64 },
}}

element_wise_functions! { Binary (a, b) (f64, f64) BinaryLoop {
    Add "+" => a + b,
    Subtract "-" => a - b,
    Multiply "*" => a * b,
    // As in a matrix product, where a factor of zero wins even over NaN.
    Term "term" => if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b },
    Divide "/" => a / b,
    Remainder "%%" => a % b,
    Quotient "%/%" => (a / b).trunc(),
    Power "^" => if b == 2.0 { a * a } else if b.is_nan() { b } else { a.powf(b) },
    Min "min" => min(a, b),
    Max "max" => max(a, b),
    Less "<" => truth(a < b),
    LessOrEqual "<=" => truth(a <= b),
    Greater ">" => truth(a > b),
    GreaterOrEqual ">=" => truth(a >= b),
    Equal "==" => truth(a == b),
    NotEqual "!=" => truth(a != b),
    Matches "matches" => truth((a == b) | (a.is_nan() & b.is_nan())),
    And "&" => truth((a != 0.0) & (b != 0.0)),
    Or "|" => truth((a != 0.0) | (b != 0.0)),
    Xor "xor" => truth((a != 0.0) ^ (b != 0.0)),
    // R's rules, under which the answer is missing if it depends on a missing operand.
    LessOrMissing "< or missing" => truth_or_missing(a < b, a, b),
    LessOrEqualOrMissing "<= or missing" => truth_or_missing(a <= b, a, b),
    GreaterOrMissing "> or missing" => truth_or_missing(a > b, a, b),
    GreaterOrEqualOrMissing ">= or missing" => truth_or_missing(a >= b, a, b),
    EqualOrMissing "== or missing" => truth_or_missing(a == b, a, b),
    NotEqualOrMissing "!= or missing" => truth_or_missing(a != b, a, b),
    AndOrMissing "& or missing" => if (a == 0.0) | (b == 0.0) { 0.0 } else { truth_or_missing(true, a, b) },
    OrOrMissing "| or missing" => if (a.abs() > 0.0) | (b.abs() > 0.0) { 1.0 } else { truth_or_missing(false, a, b) },
    XorOrMissing "xor or missing" => truth_or_missing((a != 0.0) ^ (b != 0.0), a, b),
    BitAnd "bitwAnd" => bits(a, b, |a, b| a & b),
    BitOr "bitwOr" => bits(a, b, |a, b| a | b),
    BitXor "bitwXor" => bits(a, b, |a, b| a ^ b),
    ShiftLeft "bitwShiftL" => a.trunc() * b.trunc().exp2(),
    ShiftRight "bitwShiftR" => (a.trunc() / b.trunc().exp2()).floor(),
}}

impl Unary {
    /// Whether the result is a truth value, and so a boolean for scalars.
    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Not | Self::NotOrMissing | Self::IsNan | Self::IsInfinite)
    }

    /// The function that a script means by this one where NaN is a missing value.
    pub fn keeping_missing(self) -> Self {
        if self == Self::Not { Self::NotOrMissing } else { self }
    }
}

impl Binary {
    /// Each predicate of the language, with its form for missing values.
    const PREDICATES: [[Self; 2]; 9] = [
        [Self::Less, Self::LessOrMissing],
        [Self::LessOrEqual, Self::LessOrEqualOrMissing],
        [Self::Greater, Self::GreaterOrMissing],
        [Self::GreaterOrEqual, Self::GreaterOrEqualOrMissing],
        [Self::Equal, Self::EqualOrMissing],
        [Self::NotEqual, Self::NotEqualOrMissing],
        [Self::And, Self::AndOrMissing],
        [Self::Or, Self::OrOrMissing],
        [Self::Xor, Self::XorOrMissing],
    ];

    /// Whether the result is a truth value, and so a boolean for scalars.
    pub fn is_predicate(self) -> bool {
        self == Self::Matches || Self::PREDICATES.as_flattened().contains(&self)
    }

    /// The function that a script means by this one where NaN is a missing value.
    pub fn keeping_missing(self) -> Self {
        Self::PREDICATES.iter().find(|[plain, _]| *plain == self).map_or(self, |[_, keeping]| *keeping)
    }
}

#[inline(always)]
fn truth_or_missing(holds: bool, a: f64, b: f64) -> f64 {
    if a.is_nan() | b.is_nan() { f64::NAN } else { truth(holds) }
}

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

/// The smaller of two values. Unlike `f64::min`, it gives NaN if either is NaN.
#[inline(always)]
pub(crate) fn min(a: f64, b: f64) -> f64 {
    if (b < a) | b.is_nan() { b } else { a }
}

#[inline(always)]
pub(crate) fn max(a: f64, b: f64) -> f64 {
    if (b > a) | b.is_nan() { b } else { a }
}

#[inline(always)]
fn bits(a: f64, b: f64, operation: impl Fn(i64, i64) -> i64) -> f64 {
    if a.is_finite() && b.is_finite() { operation(a as i64, b as i64) as f64 } else { f64::NAN }
}
