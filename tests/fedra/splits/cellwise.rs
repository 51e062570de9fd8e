//! Functions of single cells, with every kind of broadcasting.

use super::cells::{scalar, seq};
use super::statistics::{max, min};
use super::{Case, Operands, cases};

type Unary = (&'static str, fn(f64) -> f64);
type Binary = (&'static str, fn(f64, f64) -> f64);

const UNARY: &[Unary] = &[
    ("-", |x| -x),
    ("!", |x| (x == 0.0).into()),
    ("abs", f64::abs),
    ("sign", sign),
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("log", f64::ln),
    ("round", |x| (x + 0.5).floor()),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("tanh", f64::tanh),
    ("is.nan", |x| x.is_nan().into()),
    ("is.infinite", |x| x.is_infinite().into()),
];

/// A name is called, and a symbol stands between its operands.
const BINARY: &[Binary] = &[
    ("+", |a, b| a + b),
    ("-", |a, b| a - b),
    ("*", |a, b| a * b),
    ("/", |a, b| a / b),
    ("%%", |a, b| a % b),
    ("%/%", |a, b| (a / b).trunc()),
    ("^", |a, b| if b.is_nan() { b } else { a.powf(b) }),
    ("<", |a, b| (a < b).into()),
    ("<=", |a, b| (a <= b).into()),
    (">", |a, b| (a > b).into()),
    (">=", |a, b| (a >= b).into()),
    ("==", |a, b| (a == b).into()),
    ("!=", |a, b| (a != b).into()),
    ("&", |a, b| (a != 0.0 && b != 0.0).into()),
    ("|", |a, b| (a != 0.0 || b != 0.0).into()),
    ("xor", |a, b| ((a != 0.0) != (b != 0.0)).into()),
    ("min", |a, b| min(&[a, b])),
    ("max", |a, b| max(&[a, b])),
];

pub fn sign(x: f64) -> f64 {
    if x == 0.0 { x } else { x.signum() }
}

pub fn cases(operands: &Operands) -> Vec<Case> {
    let Operands { x, y, v, w, g, h, r, .. } = operands;
    let (n, m) = (x.rows, x.cols);
    let bits = |function: fn(i64, i64) -> i64| g.zip(h, |a, b| function(a as i64, b as i64) as f64);
    let replaced =
        |pattern: f64, new: f64| x.map(|x| if x == pattern || (x.is_nan() && pattern.is_nan()) { new } else { x });
    let mut all = cases![
        "log(X, 2)" => x.map(f64::log2),
        "bitwAnd(g, h)" => bits(|a, b| a & b),
        "bitwOr(g, h)" => bits(|a, b| a | b),
        "bitwXor(g, h)" => bits(|a, b| a ^ b),
        "bitwShiftL(g, h)" => bits(|a, b| a << b),
        "bitwShiftR(g, h)" => bits(|a, b| a >> b),
        "X + Y + v + r + 1 + X" => x.with_places(|i, j, x| x + y.at(i, j) + v.at(i, 0) + r.at(0, j) + 1.0 + x),
        "t(X) + t(Y) + t(v)" => x.with_places(|i, j, x| x + y.at(i, j) + v.at(i, 0)).t(),
        "v + w + X" => x.with_places(|i, _, x| v.at(i, 0) + w.at(i, 0) + x),
        "min(X, Y, 1, v)" => x.with_places(|i, j, x| min(&[x, y.at(i, j), 1.0, v.at(i, 0)])),
        "max(-1, X, max(r, Y))" => x.with_places(|i, j, x| max(&[-1.0, x, r.at(0, j), y.at(i, j)])),
        "X * seq(1, n) + t(seq(1, m))" => x.with_places(|i, j, x| x * (i + 1) as f64 + (j + 1) as f64),
        "X - matrix(sum(w), rows=n, cols=m)" => x.zip(&w.all(|w| w.iter().sum()), |x, total| x - total),
        "X - Y[i, k]" => x.map(|x| x - y.at(operands.rows.start, operands.cols.start)),
        "X - Y[i, ]" => x.with_places(|_, j, x| x - y.at(operands.rows.start, j)),
        "X - Y[, k]" => x.with_places(|i, _, x| x - y.at(i, operands.cols.start)),
        "ifelse(X, Y, 7)" => x.select(y, &scalar(7.0)),
        "ifelse(X > 0, 0, Y)" => x.map(|x| (x > 0.0).into()).select(&scalar(0.0), y),
        "ifelse(w, X, r)" => w.select(x, r),
        "ifelse(sum(w) > n, X, Y)" => if w.values.iter().sum::<f64>() > n as f64 { x } else { y }.clone(),
        "replace(target=X, pattern=0, replacement=NaN)" => replaced(0.0, f64::NAN),
        "replace(target=X, pattern=NaN, replacement=0)" => replaced(f64::NAN, 0.0),
        "replace(target=X, pattern=1.5, replacement=-Inf)" => replaced(1.5, f64::NEG_INFINITY),
        "contains(target=X, pattern=0)" => x.all(|x| x.contains(&0.0).into()),
        "contains(target=X, pattern=NaN)" => x.all(|x| x.iter().any(|x| x.is_nan()).into()),
        "outer(v, r, \"*\")" => v.zip(r, |a, b| a * b),
        "outer(t(r), t(v), \"-\")" => r.t().zip(&v.t(), |a, b| a - b),
        "outer(g, t(seq(1, m)), \"==\")" => g.zip(&seq(m).t(), |a, b| (a == b).into()),
    ];
    all.extend(UNARY.iter().map(|(name, function)| (format!("{name}(X)"), x.map(function))));

    // Each function meets two matrices, and three of the kinds of broadcasting, which change from trial to trial.
    let (two, zero) = (scalar(2.0), scalar(0.0));
    let broadcast = [("v", v), ("2", &two), ("r", r), ("0", &zero)];
    let both_ways: Vec<_> = broadcast.into_iter().flat_map(|other| [[("X", x), other], [other, ("X", x)]]).collect();
    for (position, (name, function)) in BINARY.iter().enumerate() {
        let chosen = both_ways.iter().cycle().skip(position + n).step_by(3).take(3);
        for [(a_name, a), (b_name, b)] in [&[("X", x), ("Y", y)]].into_iter().chain(chosen) {
            let is_call = name.starts_with(char::is_alphabetic);
            let dml = if is_call { format!("{name}({a_name}, {b_name})") } else { format!("{a_name} {name} {b_name}") };
            all.push((dml, a.zip(b, function)));
        }
    }
    all
}
