//! Distributions, decompositions and image ops. A row of `X` is an image one cell high.

use super::cells::Cells;
use super::statistics::max;
use super::{Case, Operands, cases};

pub fn cases(operands: &Operands) -> Vec<Case> {
    let Operands { x, y, g, r, b, rows, .. } = operands;
    let (n, m) = (x.rows, x.cols);
    let positive = |x: f64| if x < 0.0 { 0.0 } else { x };
    let sum = |a: Cells, b: Cells| a.zip(&b, |a, b| a + b);
    // The cell that many columns to the right, or the padding.
    let beside = |x: &Cells, by: isize, padding: f64| {
        x.with_places(|i, j, _| j.checked_add_signed(by).filter(|&j| j < m).map_or(padding, |j| x.at(i, j)))
    };
    let window_sums = |x: &Cells| sum(sum(beside(x, -1, 0.0), x.clone()), beside(x, 1, 0.0));
    let whole = "[n, 1, 1, m], [4, 1, 1, m]";
    let threes = "[n, 1, 1, m], [1, 3], padding=[0, 1]";
    let mut all = cases![
        "pexp(X, rate=g)" => x.zip(g, |x, rate| 1.0 - (-rate * positive(x)).exp()),
        "pchisq(t(X), 2, lower.tail=FALSE)" => x.t().map(|x| (-positive(x) / 2.0).exp()),
        "pt(X, 1)" => x.map(|x| 0.5 + x.atan() / std::f64::consts::PI),
        "qf(g / 5, 2, 2)" => g.map(|g| g / (5.0 - g)),
        "qnorm(pnorm(X, mean=g, sd=4), mean=g, sd=4)" => x.clone(),
        "roll(X, i)" => x.pick((0..n).map(|row| (row + n - (rows.start + 1)) % n)),
        "rowcumsum(X)" => x.t().scan(|a, b| a + b).t(),
        format!("conv2d(X, t(B), {whole})") => x.times(b),
        format!("conv2d_backward_data(t(B), cbind(g, g, g, g), {whole})") =>
            Cells::new(n, 4, |row, _| g.at(row, 0)).times(&b.t()),
        "conv2d_backward_filter(X, Y, [n, 1, 1, m], [m, 1, 1, m])" => y.t().times(x),
        "conv2d(X, matrix(1, 1, 3), [n, 1, 1, m], [1, 1, 1, 3], padding=[0, 1])" => window_sums(x),
        format!("avg_pool(X, {threes})") => window_sums(x).map(|sum| sum / 3.0),
        format!("avg_pool_backward(X, Y, {threes})") => window_sums(y).map(|sum| sum / 3.0),
        format!("max_pool(X, {threes})") =>
            [-1, 1].iter().fold(x.clone(), |best, &by| best.zip(&beside(x, by, f64::NEG_INFINITY), |a, b| max(&[a, b]))),
        "max_pool_backward(X > 0, g, [n, 1, 1, m], [1, m])" => x.with_places(|i, j, _| {
            if j == x.row(i).iter().position(|&cell| cell > 0.0).unwrap_or(0) { g.at(i, 0) } else { 0.0 }
        }),
        "bias_add(X, t(r))" => x.zip(r, |x, bias| x + bias),
        "bias_multiply(X, t(r))" => x.zip(r, |x, bias| x * bias),
    ];
    if x.values.iter().all(|cell| cell.is_finite()) {
        all.extend(cases![
            "[U, D, V] = svd(X); U %*% D %*% t(V)" => x.clone(),
            "[H, R] = qr(X); t(R) %*% R" => x.t().times(x),
            "[e, V] = eigen(t(X) %*% X); V %*% diag(e) %*% t(V)" => x.t().times(x),
        ]);
    }
    all
}
